"""Allocate loopback ports that don't collide between pytest-xdist workers."""

import os
import socket
from contextlib import suppress

# Each test process has its own range of 1000 ports, below the system's ephemeral range.
_FIRST_PORT = 20_000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 1000))


def find_free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("every port in this test process's range has been used")
