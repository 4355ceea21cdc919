"""Rendering of cleaned audio and video from a cut list."""
