"""Finds, resolves and commits lectures. No other package writes their records, logs or outputs."""
