"""Adapters to Prefect and Dask. Internal: the name is too generic to import from elsewhere."""

import os

HEARTBEAT_SECONDS = 30

# Prefect and Dask read these when they are imported. A user's own choice wins.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
os.environ.setdefault("DASK_DISTRIBUTED__LOGGING__DISTRIBUTED", "warning")
# This one is no choice: the watchdog marks any run with a slower heartbeat as Crashed.
os.environ["PREFECT_FLOWS_HEARTBEAT_FREQUENCY"] = str(HEARTBEAT_SECONDS)
