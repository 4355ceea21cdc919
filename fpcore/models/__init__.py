"""Model lookup and storage. The subdirectories contain the bundled models."""
