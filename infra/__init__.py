"""The multi-machine set-up."""
