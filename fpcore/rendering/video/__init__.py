"""Retiming and encoding video streams."""
