"""Schedules and work pools. Internal: the name is too generic to import from elsewhere."""

import flows  # noqa: F401  (turns telemetry off before Prefect is imported)
