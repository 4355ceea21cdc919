"""Probing and decoding with PyAV. Times are seconds from the start that a player displays."""
