"""Writes files outside the store: never to a source, and never over another's file."""
