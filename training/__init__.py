"""The recipes of the bundled models. Not shipped, and the only package that imports torch."""
