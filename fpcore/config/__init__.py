"""The settings file and its environment variables."""
