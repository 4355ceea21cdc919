"""Pruning the cache and erasing lectures."""
