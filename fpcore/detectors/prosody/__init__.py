"""The prosodic detector (Reichel et al.)."""
