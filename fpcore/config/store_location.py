"""Chooses the store of a command or an API call."""

import os

from fpcore.filesystem.files import Location
from fpcore.store.format import open_store
from fpcore.store.layout import Store

CONFIG_VARIABLE = "UNHEM_CONFIG"


def resolve_store(location: Location | None = None, config: Location | None = None) -> Store:
    """Open the store at `location`, else that of the settings, else the user's default store."""
    if not location and (config or os.environ.get(CONFIG_VARIABLE)):
        from fpcore.config.settings import load_settings  # slow to import

        location = load_settings(config).store
    return open_store(location)
