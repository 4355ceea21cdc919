"""Synthetic lectures with known ground truth, for the tests, the benchmarks and the example.

Their speech and handwriting exercise the pipeline. They don't measure accuracy on real recordings.
"""
