"""Batch reports and lecturer statistics."""
