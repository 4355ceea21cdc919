"""A pool that keeps MP4 containers open between chunks.

Opening an MP4 reads its entire index, so opening it for each chunk would cost time quadratic in its
duration. Each open container also holds that index in memory, so the number of threads that read
a long file concurrently is limited.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from av.container import InputContainer

from fpcore.filesystem import files
from fpcore.media.container import count_indexed_packets, open_media

_IDLE_TIMEOUT_SECONDS = 2.0
_MAX_IDLE_CONTAINERS = 4
# Summed over all open containers of one file: 270 MiB, or two containers of ten hours.
_MAX_INDEXED_PACKETS = 6_000_000
_MIN_READERS = 2
_MAX_READERS = 256


@dataclass(eq=False)
class _PooledContainer:
    key: tuple[object, ...]
    container: InputContainer
    stack: ExitStack  # closes `container`


class _ReaderLimiter(threading.Semaphore):
    """Limits the threads that read one file. The limit rises once its index proves to be small."""

    def __init__(self) -> None:
        super().__init__(_MIN_READERS)
        self._limit = _MIN_READERS

    def update_limit(self, container: InputContainer) -> None:
        packet_count = max(1, count_indexed_packets(container))
        limit = min(_MAX_INDEXED_PACKETS // packet_count, _MAX_READERS)
        with _lock:
            if limit > self._limit:
                self.release(limit - self._limit)
                self._limit = limit


_limiters = WeakValueDictionary[str, _ReaderLimiter]()
_idle_containers: list[_PooledContainer] = []
_lock = threading.Lock()


@contextmanager
def open_for_chunk(
    url: str, usage_key: object, will_seek: bool, is_reusable: Callable[[InputContainer], bool]
) -> Iterator[InputContainer]:
    """Open `url` as `open_media` does, or reuse an idle container with the same `usage_key`.

    Only a caller that `will_seek` before it reads gets a reused container. The container returns
    to the pool only if `is_reusable(container)`, which requires that nothing it decodes depends
    on what it decoded before.
    """
    key = url, files.get_source_signature(url), usage_key
    with _lock:
        limiter = _limiters.setdefault(url, _ReaderLimiter())
    with limiter:
        reused = _pop_idle_container(lambda idle: idle.key == key) if will_seek else None
        if not reused:  # free the other indices before a new one is read
            close_idle_containers(lambda idle: idle.key != key)
        with reused.stack if reused else ExitStack() as stack:
            container = reused.container if reused else stack.enter_context(open_media(url))
            limiter.update_limit(container)
            yield container
            if container.format.name.startswith("mov") and is_reusable(container):
                _return_to_pool(_PooledContainer(key, container, stack.pop_all()))


def close_idle_containers(predicate: Callable[[_PooledContainer], bool] = lambda _: True) -> None:
    while idle := _pop_idle_container(predicate):
        idle.stack.close()


def _pop_idle_container(predicate: Callable[[_PooledContainer], bool]) -> _PooledContainer | None:
    with _lock:
        if idle := next(filter(predicate, _idle_containers), None):
            _idle_containers.remove(idle)
        return idle


def _return_to_pool(pooled: _PooledContainer) -> None:
    close_idle_containers(
        lambda idle: idle.key != pooled.key or len(_idle_containers) >= _MAX_IDLE_CONTAINERS
    )
    with _lock:
        _idle_containers.append(pooled)
    timer = threading.Timer(
        _IDLE_TIMEOUT_SECONDS, close_idle_containers, [lambda idle: idle is pooled]
    )
    timer.daemon = True
    timer.start()
