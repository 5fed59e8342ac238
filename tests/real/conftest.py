"""The fixtures that every test shares."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

pytest.register_assert_rewrite("support")

from serve import Served  # noqa: E402 (only a later import is rewritten)
from support import BINARY, World  # noqa: E402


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


@pytest.fixture
def served(world):
    """A running `taskward serve`."""
    return Served(world)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, a dialog opens, or anything breaches the CSP."""
    context, faults = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    yield page
    context.close()
    assert faults == []
