"""Path and file handling in which Windows and macOS differ from Linux."""

import glob
import ntpath
import os
import posixpath
import re
import time
import unicodedata
from collections.abc import Callable
from contextlib import suppress

ON_WINDOWS = os.name == "nt"
_RETRY_DELAYS_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def to_forward_slashes(path: str) -> str:
    return path.replace("\\", "/") if ON_WINDOWS else path


def canonicalize_path(path: str) -> str:
    """Return the canonical absolute form of `path`, so that paths can be compared as strings.

    Symbolic links are not resolved. A drive or a share is "E:" or "//server/share": like any other
    directory, it has no trailing slash.
    """
    if ON_WINDOWS:
        canonical, remainder = _split_windows_drive(path)
    else:
        canonical, remainder = "", posixpath.abspath(posixpath.expanduser(path))
    for name in filter(None, remainder.split("/")):
        canonical += f"/{_get_stored_name(canonical, name)}"
    return canonical or "/"


def _split_windows_drive(path: str) -> tuple[str, str]:
    """Return the drive or share of `path` in canonical case, and the absolute remainder."""
    path = re.sub(r"(?i)^//\?/UNC/", "//", to_forward_slashes(ntpath.expanduser(path)))
    path = re.sub(r"^(//\?)?/(?=[A-Za-z]:)", "", path)  # \\?\C:\... and file:///C:/...
    if path.endswith(":"):
        path += "/"  # a bare drive letter means the working directory on that drive
    drive, remainder = ntpath.splitdrive(to_forward_slashes(ntpath.abspath(path)))
    return drive.upper() if drive.endswith(":") else drive.lower(), remainder


def _get_stored_name(directory: str, name: str) -> str:
    """Return `name` as the listing of `directory` spells it.

    The default file systems of Windows and macOS ignore letter case, and that of macOS also
    ignores the Unicode normalization form.
    """
    variants = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))}
    if any(os.path.lexists(f"{directory}/{variant}") for variant in variants - {name}):
        with suppress(OSError):
            entries = os.listdir(f"{directory}/")
            if name not in entries and os.path.lexists(f"{directory}/{name}"):
                folded = _fold_name(name)
                return next((entry for entry in entries if _fold_name(entry) == folded), name)
    return name


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFD", name).upper().lower()


def expand_wildcards(path: str) -> list[str]:
    """Return the sorted matches of * and ? in `path` on Windows, whose shells don't expand them.

    Brackets are literal. Return `[path]` on other systems, for a URL, or if nothing matches.
    """
    if not (ON_WINDOWS and re.search(r"[*?]", path)) or "://" in path:
        return [path]
    return sorted(glob.glob(os.path.expanduser(path).replace("[", "[[]"))) or [path]


def retry_on_permission_error[T](operation: Callable[[], T]) -> T:
    """Return the result of `operation`, retrying it after a `PermissionError` on Windows.

    Windows refuses to replace or delete an open file, and to open one that is being replaced.
    Another thread, the review server or a virus scanner usually holds the file only briefly.
    """
    if ON_WINDOWS:
        for delay_seconds in _RETRY_DELAYS_SECONDS:
            with suppress(PermissionError):
                return operation()
            time.sleep(delay_seconds)
    return operation()
