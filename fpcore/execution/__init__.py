"""Executors, progress reporting, and the context in which stages run."""
