"""Looking at processes and ports without asking taskward."""

import contextlib
import http.client
import itertools
import os
import socket
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .places import BINARY

# Seconds. Only a broken build ever waits this long.
PATIENCE = 90

# Below the ranges of the system and of `port = "auto"`, and apart from other runs of the suite.
_port_range = os.getpid() % 22 * 2 + int(os.environ.get("TEST_SLOT", "0"))
_ports = itertools.count(10_000 + _port_range * 200, 2)


class Page(NamedTuple):
    status: int
    text: str


def eventually(what, probe):
    """Waits for something that gives no event to wait on, and returns the probe's true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.05)
    return value


def fetch(url, headers=None):
    """One GET, with no retry, proxy or redirect."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
    try:
        target = parts._replace(scheme="", netloc="").geturl() or "/"
        connection.request("GET", target, headers=headers or {})
        answer = connection.getresponse()
        return Page(answer.status, answer.read().decode(errors="replace"))
    finally:
        connection.close()


def is_listening(port, host="127.0.0.1"):
    try:
        socket.create_connection((host, port), timeout=PATIENCE).close()
    except ConnectionRefusedError:
        return False
    return True


def free_port():
    """A port that nothing listens on. The next is never handed out, to leave room to hop."""
    return next(port for port in _ports if _can_bind(port) and _can_bind(port + 1))


def _can_bind(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def is_alive(pid):
    """False for a zombie."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False
    return stat.rpartition(") ")[2][0] != "Z"


def processes_in(folder):
    """The pids of all that works in or below `folder`, taskward's own processes aside."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_inside = (process / "cwd").readlink().is_relative_to(folder)
            if is_inside and (process / "exe").readlink() != BINARY:
                found.append(int(process.name))
    return found
