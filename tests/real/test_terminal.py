"""Real programs on a terminal read as they look in tmux."""

import json
import re

import pytest

from support import BINARY, PATIENCE, eventually

SHELL = """\
from prompt_toolkit import PromptSession

session = PromptSession("calc> ", rprompt="ready")
while True:
    print(eval(session.prompt()))
"""

TEST = 'import { expect, test } from "vitest";\ntest("adds", () => expect(1 + 1).toBe(%d));\n'


class Tmux:
    """One window, by default of the size of a task's terminal."""

    def __init__(self, world):
        self.world = world

    def __call__(self, *arguments):
        return self.world.run("tmux", "-S", self.world.root / "tmux", *arguments).stdout

    def start(self, command, columns=160, rows=40):
        self("new-session", "-d", "-x", str(columns), "-y", str(rows), command)

    def screen(self):
        return self("capture-pane", "-p")


@pytest.fixture
def tmux(world):
    tmux = Tmux(world)
    yield tmux
    tmux("kill-server")


def rows(text):
    """The rows that are not blank, with repeats written out and times left out."""
    unfolded = re.sub(r"(?m)^(.*) \[\u00d7(\d+)\]$", lambda it: f"{it[1]}\n" * int(it[2]), text)
    timeless = re.sub(r"\d\d:\d\d:\d\d|Duration .*| \d+ms", "", unfolded)
    return [row.rstrip() for row in timeless.splitlines() if row.strip()]


def until_both_show(agent, tmux, words):
    """The task's last lines, once they are those of tmux and have `words` in them."""

    def same():
        ours, theirs = agent.output("ui"), tmux.screen()
        print(ours, theirs, sep="\n--- tmux ---\n")
        return words in theirs and rows(ours)[-len(rows(theirs)) :] == rows(theirs) and ours

    return eventually(f"both show {words}", same)


def test_a_prompt_library_that_asks_for_the_cursor(world, agent, tmux):
    world.write("shell.py", SHELL)
    tmux.start("python3 shell.py")
    agent.call("task_run", name="ui", command="python3 shell.py", pty=True)
    until_both_show(agent, tmux, "ready")

    for keys, answer in [("6 * 7", "42"), ("10 + 5\x7f\x7f\x7f- 1", "9")]:
        tmux("send-keys", keys, "Enter")
        agent.call("task_input", name="ui", input=keys)
        output = until_both_show(agent, tmux, f"\n{answer}\ncalc>")
    assert rows(output) == rows(tmux.screen())


def test_the_ui_of_turbo_also_after_attaching(world, agent, tmux):
    root = {"name": "shop", "packageManager": "npm@11.0.0", "workspaces": ["apps/*"]}
    tasks = {"dev": {"cache": False, "persistent": True}}
    script = "printf 'tests passed'; until [ -e ../../go ]; do sleep 0.1; done"
    script += r"; printf '\rtests failed'; sleep 600"
    world.write("package.json", json.dumps(root))
    world.write("turbo.json", json.dumps({"ui": "tui", "tasks": tasks}))
    world.write(".gitignore", "node_modules\n.turbo\n")
    world.write("apps/web/package.json", json.dumps({"name": "web", "scripts": {"dev": script}}))
    world.link_packages(world.project)
    tmux.start("node_modules/.bin/turbo run dev")
    agent.ensure("ui", "turbo run dev", pty=True, ready_log=r"│ tests passed")
    until_both_show(agent, tmux, "│ tests passed")

    world.write("go", "")
    output = until_both_show(agent, tmux, "│ tests failed")
    assert rows(output) == rows(tmux.screen())

    tmux("respawn-window", "-k", f"{BINARY} attach ui")
    tmux("resize-window", "-x", "100", "-y", "20")
    eventually("the task has that size", lambda: len(rows(agent.output("ui"))) == 20)
    until_both_show(agent, tmux, "│ tests failed")


def test_the_watch_screen_of_vitest(world, agent, tmux):
    world.npm_project()
    world.write("sum.test.js", TEST % 2)
    tmux.start("node_modules/.bin/vitest")
    agent.ensure("ui", "vitest", pty=True, ready_log="Waiting for file changes")
    until_both_show(agent, tmux, "PASS  Waiting for file changes")

    world.write("sum.test.js", TEST % 3)
    until_both_show(agent, tmux, "FAIL  Tests failed")
    checked = agent.call("task_check", name="ui")
    assert (checked["verdict"], checked["problems"][0]["file"]) == ("broken", "sum.test.js")


@pytest.mark.parametrize(
    ("command", "place", "shown", "exit_code"),
    [
        ("GIT_EDITOR=vi git commit --allow-empty", "editor vi", "Please enter the commit", 1),
        ("GIT_PAGER=less LESS=R git log", "pager less", "the first", 0),
    ],
)
def test_the_way_out_of_an_editor_or_a_pager_works(world, agent, command, place, shown, exit_code):
    world.write(world.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    world.run("sh", "-c", "git init && git commit --allow-empty -m 'the first'", check=True)
    agent.call("task_run", name="git", command=command, pty=True, wait_secs=PATIENCE)

    def stuck():
        status = agent.call("task_status", name="git")
        return place in status.get("hint", "") and shown in status["output"] and status["hint"]

    keys = re.search('"(.+)"', eventually(f"it sits in the {place}", stuck))[1]
    agent.call("task_input", name="git", input=keys)
    ended = agent.call("task_wait", name="git", wait_secs=PATIENCE)
    assert ended["task"]["exit_code"] == exit_code
