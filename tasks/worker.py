"""Preload module for each worker of a local Dask cluster."""

import signal


def dask_setup(worker: object) -> None:
    """Ignore the SIGINT that Ctrl-C sends to the process group; a worker exits with its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
