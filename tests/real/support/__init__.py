"""A throwaway machine for each test, and small tools for looking at it."""

from .client import Client
from .places import BINARY, HERE, NODE_MODULES, REPOSITORY, VENV
from .probes import PATIENCE, eventually, fetch, free_port, is_alive, is_listening
from .world import World

__all__ = [
    "BINARY",
    "HERE",
    "NODE_MODULES",
    "PATIENCE",
    "REPOSITORY",
    "VENV",
    "Client",
    "World",
    "eventually",
    "fetch",
    "free_port",
    "is_alive",
    "is_listening",
]
