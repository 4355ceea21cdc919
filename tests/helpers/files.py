"""Read and update file modification times."""

import os
import time
from pathlib import Path


def touch_file(path):
    """Set the mtime of `path` precisely, since the filesystem's clock can't order rapid writes."""
    os.utime(path, ns=(now := time.time_ns(), now))
    return path


def read_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*") if path.is_file()}
