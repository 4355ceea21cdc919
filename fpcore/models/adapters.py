"""The append-only history of each lecturer's adapter. A rollback is an entry too."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from fpcore.core.errors import UnhemError
from fpcore.core.name_matching import normalize_name
from fpcore.detectors.base import LinearAdapter
from fpcore.filesystem import files
from fpcore.store.layout import Store


class AdapterVersion(BaseModel):
    format: Literal[1] = 1
    lecturer: str
    base: str = ""  # the digest of the default model that it corrects; empty in a rollback
    correction: LinearAdapter | None = None
    logistic: tuple[float, ...] = ()  # the correction of an earlier default model
    taught: str = ""  # the key of the decisions that it was fitted on
    about: dict[str, Any] = {}
    saved: datetime | None = Field(default=None, exclude=True)  # from its file's name


def _get_directory(lecturer: str, store: Store) -> str:
    return store.get_adapters_url(normalize_name(lecturer))


def list_versions(lecturer: str, store: Store) -> list[AdapterVersion]:
    directory = _get_directory(lecturer, store)
    names = sorted(name for name in files.list_files(directory) if name.endswith(".json"))
    try:
        return [_read_version(directory, name) for name in names]
    except ValueError:
        raise UnhemError(
            f"{directory} is damaged or from a newer unhem; upgrade or remove it"
        ) from None


def _read_version(directory: str, name: str) -> AdapterVersion:
    version = AdapterVersion.model_validate_json(files.read_bytes(f"{directory}/{name}"))
    version.saved = datetime.fromtimestamp(int(name.removesuffix(".json")) / 1e9)
    return version


def _apply_rollbacks(versions: Iterable[AdapterVersion]) -> list[AdapterVersion]:
    stack: list[AdapterVersion] = []
    for version in versions:
        stack = [*stack, version] if version.base else stack[:-1]
    return stack


def find_active_version(lecturer: str, base: str, store: Store) -> AdapterVersion | None:
    stack = _apply_rollbacks(list_versions(lecturer, store))
    return stack[-1] if stack and stack[-1].base == base and stack[-1].correction else None


def list_version_states(lecturer: str, base: str, store: Store) -> list[tuple[AdapterVersion, str]]:
    """Return every version with its state, oldest first."""
    versions = list_versions(lecturer, store)
    stack = _apply_rollbacks(versions)

    def get_state(version: AdapterVersion) -> str:
        if version not in stack:
            return "rolled back"
        if version.base != base:
            return "not used: fitted to another default model"
        return "in use" if version == stack[-1] else "replaced"

    return [(version, get_state(version)) for version in versions if version.base]


def append_version(version: AdapterVersion, store: Store) -> None:
    """Save `version` under a name that sorts last, even if the system clock is behind."""
    directory = _get_directory(version.lecturer, store)
    stems = (name.removesuffix(".json") for name in files.list_files(directory))
    number = max([time.time_ns(), *(int(stem) + 1 for stem in stems if stem.isdecimal())])
    files.write_bytes(f"{directory}/{number}.json", version.model_dump_json().encode())
