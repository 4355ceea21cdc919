"""Measurements that docs/ quotes. Run each with `python -m benchmarks.NAME`."""
