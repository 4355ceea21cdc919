"""Value types and pure functions without I/O."""
