"""The Prefect flows. Internal: the name is too generic to import from elsewhere."""

import tasks  # noqa: F401 (sets the environment that Prefect reads when it is imported)
