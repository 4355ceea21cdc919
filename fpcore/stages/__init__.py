"""Cached computations on recordings. They read and write no lecture state.

A stage maps a pure function over fixed chunks, so its result does not depend on the number of
workers. When its output changes, increase its version in `fpcore.store.artifacts`.
"""
