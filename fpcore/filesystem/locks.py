"""An exclusive lock between threads, processes and machines, on a file system or on S3."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from fpcore.filesystem import files

LEASE_SECONDS = 30.0  # an S3 lock that is not renewed for this long belongs to a dead process
_RENEWALS_PER_LEASE = 6
_POLL_SECONDS = 0.02
_S3_POLL_SECONDS = 0.2
_CONFLICT_CODES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@contextmanager
def hold_lock(url: str) -> Iterator[None]:
    """Wait for the lock at `url`, and hold it during the block. It is not reentrant."""
    if files.is_remote(url):
        with _S3Lease(url):
            yield
        return
    from filelock import FileLock  # imports asyncio, which read-only commands do not need

    Path(url).parent.mkdir(parents=True, exist_ok=True)
    # The operating system releases this lock when its process dies.
    with FileLock(url).acquire(poll_interval=_POLL_SECONDS):
        yield


class _S3Lease:
    """An object that is created by a conditional write, and rewritten while its holder lives.

    A waiter measures the lease on its own clock, so the machines' clocks need not agree.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._etag: str | None = None
        self._released = Event()
        self._renewer = Thread(target=self._renew_until_released, daemon=True)

    def __enter__(self) -> None:
        holder_etag = None
        expiry_time = 0.0
        while not self._write_if(IfNoneMatch="*"):
            with suppress(FileNotFoundError):
                etag = self._call("head_object")["ETag"]
                if etag != holder_etag:
                    holder_etag = etag
                    expiry_time = time.monotonic() + LEASE_SECONDS
                elif time.monotonic() > expiry_time and self._write_if(IfMatch=etag):
                    break
                time.sleep(_S3_POLL_SECONDS)
        self._renewer.start()

    def __exit__(self, *exception: object) -> None:
        self._released.set()
        self._renewer.join()
        if self._etag is None:
            raise TimeoutError(f"the lock {self._url} expired while it was held")
        self._call("delete_object")

    def _renew_until_released(self) -> None:
        while self._etag and not self._released.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with files.suppress_storage_errors():
                self._write_if(IfMatch=self._etag)

    def _write_if(self, **condition: str) -> bool:
        """Write a new token, and return whether `condition` held."""
        try:
            self._etag = self._call("put_object", Body=uuid.uuid4().hex, **condition)["ETag"]
        except OSError as error:
            response = getattr(error.__cause__, "response", {})
            if response.get("Error", {}).get("Code") not in _CONFLICT_CODES:
                raise
            self._etag = None
        return self._etag is not None

    def _call(self, method: str, **arguments: str) -> Any:
        return files.call_s3(method, self._url, **arguments)
