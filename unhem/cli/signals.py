"""Immediate exit on Ctrl-C. Completed results are in the store, so a rerun resumes."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from fpcore.filesystem import files

_CALLBACK_TIMEOUT_SECONDS = 3
_EXIT_STATUS = 128 + signal.SIGINT
_shutdown_callbacks: list[Callable[[], None]] = []
_shutdown_lock = threading.Lock()

if sys.platform == "win32":
    import ctypes

    _on_ctrl_c = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(lambda event: _exit_process())

    @contextmanager
    def exit_on_sigint() -> Iterator[None]:
        """Exit on Ctrl-C from a console handler; a signal handler waits for the main thread."""
        ctypes.windll.kernel32.SetConsoleCtrlHandler(_on_ctrl_c, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(_on_ctrl_c, False)

else:

    @contextmanager
    def exit_on_sigint() -> Iterator[None]:
        """Exit on SIGINT without joining threads, since a render can take minutes."""
        previous_handler = signal.signal(signal.SIGINT, lambda number, frame: _exit_process())
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous_handler)


def register_shutdown_callback(callback: Callable[[], None]) -> None:
    _shutdown_callbacks.append(callback)


def _exit_process() -> NoReturn:
    if _shutdown_lock.acquire(blocking=False):  # a second Ctrl-C skips the callbacks
        show_cursor = "\x1b[?25h\n" if sys.stderr.isatty() else ""
        os.write(2, f"{show_cursor}Stopped. Run the same command again to go on.\n".encode())
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # silence the threads that are still running
        for callback in _shutdown_callbacks:
            thread = threading.Thread(target=callback, daemon=True)
            thread.start()
            thread.join(_CALLBACK_TIMEOUT_SECONDS)
    for path in list(files.active_temporary_paths):
        with suppress(OSError):  # Windows can't delete an open file; a later run removes it
            path.unlink()
    os._exit(_EXIT_STATUS)
