"""The neural detector, which is the default."""
