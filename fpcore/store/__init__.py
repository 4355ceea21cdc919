"""The Parquet store: cached results, current tables, labels and models."""
