"""`taskward setup` without a client's name, as a person meets it."""

import json
import shutil

import pytest

from support import BINARY
from tmux import PROMPT, Tmux

QUESTION = "Make these changes? [Y/n]"


@pytest.fixture
def user(world):
    """A world with no client in it, whatever this machine has."""
    tools = world.root / "tools"
    tools.mkdir()
    for name in ["dash", "env", "tmux"]:
        (tools / name).symlink_to(shutil.which(name))
    world.env["PATH"] = f"{BINARY.parent}:{tools}"
    return world


def add_clients(user):
    """Claude Code is found by its command, and Cursor by its folder."""
    user.write(user.root / "tools/claude", "#!/bin/sh\n").chmod(0o755)
    (user.home / ".cursor").mkdir()


def files_in(folder):
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return sorted(str(path) for path in found)


def test_with_no_client_it_says_how_to_name_one(user):
    ran = user.cli("setup")
    assert (ran.returncode, "taskward setup CLIENT" in ran.stderr) == (2, True)


def test_with_no_terminal_it_only_shows(user):
    add_clients(user)
    ran = user.cli("setup", input="y\n")
    assert ran.returncode == 0
    assert ran.stdout.splitlines() == [
        f"would register the server in {user.home}/.claude.json",
        f"would register the hooks in {user.home}/.claude/settings.json",
        f"would register the server in {user.home}/.cursor/mcp.json",
    ]
    assert "`taskward setup claude --user --guard`" in ran.stderr
    assert user.json("setup")["dry_run"]
    assert files_in(user.home) == []


def test_in_a_terminal_it_writes_only_after_a_yes(user):
    add_clients(user)
    terminal = Tmux(user, columns=120)
    try:
        for refusal in [["n", "Enter"], ["C-d"]]:
            terminal.run("printf '\\033c'; taskward setup").see(QUESTION, without="Nothing")
            terminal.press(*refusal).see("Nothing was changed.", PROMPT)
            assert files_in(user.home) == []

        terminal.run("printf '\\033c'; taskward setup").see(QUESTION, without="Nothing")
        user.write(user.home / ".claude.json", '{"saved": "meanwhile"}')
        terminal.press("Enter").see("Restart claude", "Restart cursor")
    finally:
        terminal.ask("kill-server")
    assert files_in(user.home) == [".claude.json", ".claude/settings.json", ".cursor/mcp.json"]
    assert list(json.loads((user.home / ".claude.json").read_text())) == ["saved", "mcpServers"]
    assert "hook --guard" in (user.home / ".claude/settings.json").read_text()
    assert "would" not in user.cli("setup").stdout


def test_a_client_s_broken_file_does_not_hold_up_the_others(user):
    add_clients(user)
    user.write(user.home / ".claude.json", "{")
    ran = user.cli("setup")
    assert (ran.returncode, "skipped claude" in ran.stderr) == (2, True)
    assert ran.stdout == f"would register the server in {user.home}/.cursor/mcp.json\n"
