"""Wait for a condition with a timeout."""

import time
from contextlib import suppress

import httpx


def wait_until(condition, timeout_seconds=180):
    """Poll `condition` and return its first truthy result, or raise TimeoutError."""
    deadline = time.monotonic() + timeout_seconds
    while (poll_start := time.monotonic()) < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        # Sleep ten times as long as the poll took, to limit CPU use.
        time.sleep(min(1, 0.02 + 10 * (time.monotonic() - poll_start)))
    raise TimeoutError
