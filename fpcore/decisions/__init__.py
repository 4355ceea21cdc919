"""Users' decisions on cuts, and their effect on a plan. This package does no I/O."""
