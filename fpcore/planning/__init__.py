"""From fillers and the gate to a cut list."""
