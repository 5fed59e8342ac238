"""A throwaway machine for each test, and small tools for looking at it."""

from .client import Client
from .places import BINARY, HERE, NODE_MODULES, REPOSITORY, VENV
from .probes import PATIENCE, eventually, fetch, free_port, is_alive, is_listening, processes_in
from .world import NEXT_CONFIG, World

__all__ = [
    "BINARY",
    "HERE",
    "NEXT_CONFIG",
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
    "processes_in",
]
