"""Event metrics. Times are in seconds, and each list of spans belongs to one recording."""
