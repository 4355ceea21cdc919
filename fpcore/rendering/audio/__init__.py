"""Editing and encoding audio streams."""
