"""Locks on lectures and manifests."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from fpcore.filesystem.locks import hold_lock
from fpcore.store.layout import Store


@contextmanager
def lock_ids(get_ids: Callable[[], set[str]], store: Store) -> Iterator[None]:
    """Hold the lock of every id that `get_ids` returns while those locks are held.

    Locks are acquired in sorted order, which prevents deadlocks. Calls must not be nested.
    """
    ids = get_ids()
    while True:
        with ExitStack() as stack:
            for each in sorted(ids):
                stack.enter_context(hold_lock(store.get_lock_url(each)))
            if (required_ids := get_ids()) <= ids:
                yield
                return
        ids |= required_ids
