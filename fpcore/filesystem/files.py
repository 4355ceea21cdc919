"""Reads and atomic writes for local paths and S3 URLs.

Only a missing file or directory counts as absent. Every other failure raises.
"""

import datetime
import errno
import mimetypes
import os
import socket
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import fsspec
import psutil
import xxhash

from fpcore.core.errors import UnhemError, UsageError
from fpcore.filesystem import platform_paths

Location = str | os.PathLike[str]
TEMPORARY_PREFIX = ".unhem-"  # name prefix of a file that is being written
STALE_TEMPORARY_SECONDS = 3600  # a temporary file that is older was left by a crash
active_temporary_paths: set[Path] = set()  # this process's temporary files, which Ctrl-C deletes
_HOST_PREFIX = f"{TEMPORARY_PREFIX}{xxhash.xxh32_hexdigest(socket.gethostname().encode())}-"
_MAX_CONCURRENT_REQUESTS = 16
_HASH_BLOCK_BYTES = 1 << 23
# EINVAL: Windows forbids the name.
_ABSENT_ERRNOS = (errno.ENOTDIR, errno.ELOOP, errno.EINVAL)
# The types that `mimetypes` lacks or maps differently.
_SUFFIXES_BY_CONTENT_TYPE = {
    "video/mp4": ".m4v",
    "video/x-matroska": ".mkv",
    "video/x-flv": ".flv",
    "video/x-ms-wmv": ".wmv",
    "video/mp2t": ".ts .mts .m2ts",
    "video/ogg": ".ogv",
    "video/3gpp": ".3gp",
    "audio/mp4": ".m4a",
    "audio/x-matroska": ".mka",
    "audio/flac": ".flac",
    "audio/x-ms-wma": ".wma",
    "audio/ogg": ".ogg .oga .opus",
    "audio/wav": ".wav",
    "application/x-subrip": ".srt",
}


@dataclass(frozen=True)
class Stat:
    size: int
    signature: str  # changes on a write, but not on a move or a restore from a backup
    inode: str  # also changes when another file of the same size and mtime replaces this one
    modified: float  # mtime, in seconds since the epoch
    last_write_time: float | None  # the later of mtime and ctime; None where uploads are atomic

    @property
    def source_signature(self) -> str:
        return self.signature + self.inode

    @property
    def date(self) -> datetime.date:
        return datetime.date.fromtimestamp(self.modified)

    @classmethod
    def from_info(cls, info: Mapping[str, Any]) -> Stat:
        size = info["size"]
        if "mtime" not in info:
            return cls(size, f"{size}:{info['ETag']}", "", info["LastModified"].timestamp(), None)
        mtime, ctime = info["mtime"], info["created"]
        return cls(size, f"{size}:{mtime}", f":{info['ino']}:{ctime}", mtime, max(mtime, ctime))


type StatFunction = Callable[[str], Stat | None]


def is_remote(url: str) -> bool:
    return "://" in url


def normalize_url(location: Location) -> str:
    """Return an absolute URL with forward slashes, in the letter case of the file system."""
    url = os.fspath(location).removeprefix("file://")
    if not is_remote(url):
        return platform_paths.canonicalize_path(url)
    if not url.startswith("s3://") or "@" in url.split("/")[2]:
        # The message omits the URL, which may contain a password.
        raise UsageError("a URL must be s3://BUCKET/PATH, with its keys in the AWS_* variables")
    return url.rstrip("/")


def get_name(url: str) -> str:
    return PurePath(url).name


def get_parent(url: str) -> str:
    """Return the parent directory of `url`, with a trailing slash."""
    return url.removesuffix(get_name(url))


def to_utf8(text: str) -> str:
    """Replace the undecodable bytes of a file name, which Parquet and JSON cannot hold."""
    return text.encode(errors="replace").decode()


def strip_suffix(url: str) -> str:
    return url.removesuffix(PurePath(url).suffix)


def is_within(url: str, directory: str) -> bool:
    return f"{url}/".startswith(f"{directory.rstrip('/')}/")


def rebase_on_roots(url: str, roots: Sequence[str]) -> str:
    """Return `url` below one of `roots`, if it reaches that root by a link or a drive letter."""
    if is_remote(url) or any(is_within(url, root) for root in roots):
        return url
    ancestor = url
    while ancestor:
        for root in roots:
            if is_same_file(f"{ancestor}/", f"{root}/"):
                return root + url.removeprefix(ancestor)
        ancestor = ancestor.rpartition("/")[0].rstrip("/")
    return url


def get_filesystem(url: str) -> Any:
    if is_remote(url):
        return fsspec.filesystem("s3", use_listings_cache=False, default_block_size=1 << 20)
    return fsspec.filesystem("file")


def _is_absence(error: OSError) -> bool:
    return isinstance(error, FileNotFoundError) or error.errno in _ABSENT_ERRNOS


def _get_info(url: str) -> Any:
    """Return fsspec's info, or None. fsspec's `exists` and `isfile` hide every error."""
    try:
        return get_filesystem(url).info(url)
    except OSError as error:
        if not _is_absence(error):
            raise
        return None


def stat(url: str) -> Stat | None:
    """Return the metadata of the regular file at `url`, or None if there is none."""
    info = _get_info(url)
    return Stat.from_info(info) if info and info["type"] == "file" else None


def exists(url: str) -> bool:
    return _get_info(url) is not None


def get_stat_signature(url: str) -> str | None:
    file_stat = stat(url)
    return file_stat.signature if file_stat else None


def get_source_signature(url: str) -> str | None:
    file_stat = stat(url)
    return file_stat.source_signature if file_stat else None


def list_names(directory: str) -> list[str]:
    """Return the sorted names of the direct children of `directory`."""
    try:
        if is_remote(directory):
            return sorted(map(get_name, get_filesystem(directory).ls(directory, detail=False)))
        return sorted(os.listdir(f"{directory}/"))
    except OSError as error:
        if not _is_absence(error):
            raise
        return []


def list_files(
    directory: str, on_error: Callable[[OSError], None] | None = None
) -> dict[str, Stat]:
    """Return the files below `directory`, by relative path, without dangling links.

    A local path that cannot be read raises, unless `on_error` handles it.
    """
    root = directory.rstrip("/") + "/"
    if is_remote(directory):
        prefix = root.removeprefix("s3://")
        return {
            path.removeprefix(prefix): Stat.from_info(info)
            for path, info in get_filesystem(directory).find(directory, detail=True).items()
            if path.startswith(prefix) and not path.endswith("/")
        }

    def handle_error(error: OSError) -> None:
        if _is_absence(error):
            return
        if on_error is None:
            raise error
        on_error(error)

    stats = {}
    for parent, _, names in os.walk(root, onerror=handle_error):
        for name in names:
            path = platform_paths.to_forward_slashes(os.path.join(parent, name))
            try:
                if file_stat := stat(path):
                    stats[path.removeprefix(root)] = file_stat
            except OSError as error:
                handle_error(error)
    return stats


def is_same_file(first: str, second: str) -> bool:
    """Return whether the URLs name one file, also through links or in another letter case."""
    both_are_local = os.path.exists(first) and os.path.exists(second)
    return os.path.samefile(first, second) if both_are_local else first == second


def resolve_symlinks(url: str) -> str:
    return url if is_remote(url) else platform_paths.to_forward_slashes(os.path.realpath(url))


def map_urls[T](function: Callable[[str], T], urls: Sequence[str]) -> list[T]:
    """Apply `function` to `urls`, concurrently if any is remote."""
    if not any(map(is_remote, urls)):
        return list(map(function, urls))
    with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
        return list(pool.map(function, urls))


def is_storage_error(error: Exception) -> bool:
    """Return whether `error` comes from a file system or from S3."""
    is_s3_error = type(error).__module__.startswith(("botocore", "aiobotocore"))
    return is_s3_error or isinstance(error, OSError)


def is_transient_error(error: BaseException) -> bool:
    """Return whether a retry may succeed, as after a lost connection but not on a full disk."""
    is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return not (is_full or isinstance(error, UnhemError | PermissionError))


@contextmanager
def suppress_storage_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise


def describe_os_error(error: OSError) -> str:
    """Describe `error`. s3fs leaves `strerror` empty, and S3 reports archived objects obscurely."""
    if "storage class" in str(error) or "access tier" in str(error):
        return "it is archived in Glacier; restore it first"
    return error.strerror or ("not found" if isinstance(error, FileNotFoundError) else str(error))


def read_bytes(url: str) -> bytes:
    return bytes(_retry_if_local(url, lambda: get_filesystem(url).cat_file(url)))


def read_optional(url: str) -> bytes | None:
    """Return the content of `url`, or None if it does not exist."""
    try:
        return read_bytes(url)
    except FileNotFoundError:
        return None


def hash_file(url: str) -> str:
    """Return the XXH3-128 hash of every byte of the file at `url`."""
    state = xxhash.xxh3_128()
    with get_filesystem(url).open(url, "rb", cache_type="none") as file:
        while block := file.read(_HASH_BLOCK_BYTES):
            state.update(block)
    return state.hexdigest()


def _retry_if_local[T](url: str, operation: Callable[[], T]) -> T:
    return operation() if is_remote(url) else platform_paths.retry_on_permission_error(operation)


def get_content_type(url: str) -> str:
    suffix = PurePath(url).suffix.lower()
    for media_type, suffixes in _SUFFIXES_BY_CONTENT_TYPE.items():
        if suffix in suffixes.split():
            return media_type
    return mimetypes.types_map.get(suffix, "application/octet-stream")


def move_file(source: str, url: str) -> None:
    """Replace `url` by the file `source` atomically. A local `url` must be on the same volume."""
    if is_remote(url):
        transfer = (
            get_filesystem(url).cp_file if is_remote(source) else get_filesystem(url).put_file
        )
        transfer(source, url, ContentType=get_content_type(url))
        return
    try:
        platform_paths.retry_on_permission_error(lambda: Path(source).replace(url))
    except PermissionError:
        if not (platform_paths.ON_WINDOWS and os.path.isfile(url)):
            raise
        raise UnhemError(
            f"{url} can't be replaced: it is open in another program, or read-only; "
            "close it there, and try again"
        ) from None


@contextmanager
def temporary_path(url: str, suffix: str = "") -> Iterator[Path]:
    """Yield a local path from which `move_file` can replace `url`, and delete it afterwards."""
    directory = _get_temporary_directory(url)
    directory.mkdir(parents=True, exist_ok=True)
    # Hidden, and by default without an extension, so that listings and queries skip it.
    path = directory / f"{_HOST_PREFIX}{os.getpid()}-{uuid.uuid4().hex}{suffix}"
    active_temporary_paths.add(path)
    try:
        yield path
    finally:
        platform_paths.retry_on_permission_error(lambda: path.unlink(missing_ok=True))
        active_temporary_paths.discard(path)


@contextmanager
def atomic_write(url: str, suffix: str = "") -> Iterator[Path]:
    """Yield a local path that replaces `url` if the block ends without an error."""
    with temporary_path(url, suffix) as path:
        yield path
        move_file(str(path), url)


def _get_temporary_directory(url: str) -> Path:
    return Path(tempfile.gettempdir()) if is_remote(url) else Path(url).parent


def remove_stale_temporaries(url: str) -> None:
    """Delete the temporary files that crashed runs left while they wrote files such as `url`."""
    for path in _get_temporary_directory(url).glob(f"{TEMPORARY_PREFIX}*"):
        pid = path.name.removeprefix(_HOST_PREFIX).partition("-")[0]
        is_orphaned = pid.isdecimal() and not psutil.pid_exists(int(pid))
        with suppress(OSError):
            if is_orphaned or path.stat().st_mtime < time.time() - STALE_TEMPORARY_SECONDS:
                path.unlink()


def write_bytes(url: str, data: bytes, fsync: bool = False) -> None:
    """Replace `url` atomically. With `fsync`, the data survives a power failure."""
    with atomic_write(url) as path, path.open("wb") as file:
        file.write(data)
        if fsync:
            file.flush()
            os.fsync(file.fileno())


def remove_file(url: str) -> None:
    """Delete one file, if it exists. Its name may contain wildcard characters."""
    with suppress(FileNotFoundError):
        _retry_if_local(url, lambda: get_filesystem(url).rm_file(url))


def remove(url: str) -> None:
    """Delete a file or directory of the store recursively. fsspec expands wildcards in `url`."""
    with suppress(FileNotFoundError):
        _retry_if_local(url, lambda: get_filesystem(url).rm(url, recursive=True))


def call_s3(method: str, url: str, **arguments: str) -> Any:
    """Call the S3 API `method` on the object at `url`, and return the response."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return get_filesystem(url).call_s3(method, Bucket=bucket, Key=key, **arguments)
