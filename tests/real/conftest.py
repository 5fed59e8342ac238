"""The fixtures that every test shares."""

import pytest

pytest.register_assert_rewrite("support")

from support import BINARY, World  # noqa: E402 (only a later import is rewritten)


def pytest_sessionstart():
    if not BINARY.exists():
        pytest.exit(f"{BINARY} is missing; run `cargo build` first", returncode=2)


@pytest.fixture
def world():
    with World() as world:
        yield world


@pytest.fixture
def agent(world):
    """An MCP client of `taskward mcp` in the world's project."""
    return world.mcp()
