"""The guard beside real dev servers, fed the events that a client sends."""

import json

import pytest

from support import REPOSITORY, eventually

FLASK = """\
from flask import Flask
from util import price

app = Flask(__name__)


@app.get("/")
def index():
    return f"price {price}"
"""
APPS = {
    "vite": (
        "node_modules/.bin/vite",
        {
            "index.html": '<p></p><script type="module" src="/src/main.js"></script>',
            "src/main.js": "import { price } from './util.js';\ndocument.body.append(price);\n",
        },
        ("src/util.js", "export const price = 1;\n", "does not provide an export named 'price'"),
    ),
    "flask": (
        "flask run --debug --port $PORT",
        {"app.py": FLASK},
        ("util.py", "price = 1\n", "cannot import name 'price'"),
    ),
}


def send(world, event, **fields):
    """The text that the hook gives the model."""
    fields |= {"hook_event_name": event, "session_id": "ann", "cwd": str(world.project)}
    answer = json.loads(world.cli("hook", "--guard", input=json.dumps(fields)).stdout or "{}")
    return answer.get("reason") or answer.get("hookSpecificOutput", {}).get("additionalContext")


def hear(world):
    def is_idle():
        [path] = world.home.glob(".local/state/taskward/projects/*/guard/state.json")
        state = json.loads(path.read_text())
        return not state["needs_check"] and state["searches_asked"] == state["searches_done"]

    eventually("the guard is idle", is_idle)
    return send(world, "PostToolUse", tool_name="Read")


@pytest.mark.parametrize("name", APPS)
def test_a_removed_export_is_told_once_and_a_harmless_edit_is_not(world, agent, name):
    command, files, (module, good, message) = APPS[name]
    world.npm_project()
    for path, content in (files | {module: good}).items():
        world.write(path, content)
    agent.ensure("web", command, port="auto")
    assert send(world, "PostToolUse", tool_name="mcp__taskward__task_ensure") is None
    assert hear(world) is None

    def edit(content):
        edited = {"file_path": str(world.write(module, content))}
        assert send(world, "PostToolUse", tool_name="Edit", tool_input=edited) is None

    edit(good.replace("1", "22"))
    assert hear(world) is None
    edit(good.replace("price", "cost"))
    sentence = hear(world)
    assert message in sentence
    if name == "vite":
        for page in ["README.md", "docs/guard.md"]:
            assert sentence in " ".join((REPOSITORY / page).read_text().split())
    assert hear(world) is None
    assert send(world, "Stop").startswith("taskward: web is broken after your edits")
    assert send(world, "Stop") is None
