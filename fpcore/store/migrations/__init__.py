"""Upgrades of older stores. They read no recording, and can be repeated after an interruption."""

from fpcore.store.layout import Store
from fpcore.store.migrations import format_1, format_2


def migrate_store(store: Store, stored_format: int) -> None:
    if stored_format < 2:
        format_1.migrate_store(store)
    format_2.migrate_store(store)
