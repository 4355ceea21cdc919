"""Access to local paths and S3 URLs."""
