"""Train sets, training, adaptation and evaluation runs."""
