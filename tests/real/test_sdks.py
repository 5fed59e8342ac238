"""The official TypeScript and Python clients, through every tool and in both lifecycles."""

import json
from subprocess import PIPE

import jsonschema
import pytest

from support import BINARY, HERE, PATIENCE, fetch, free_port, is_alive

CLIENTS = {
    "typescript-v1": (["node", HERE / "sdk/relay.js", "v1"], "2025-11-25"),
    "typescript-initialize": (["node", HERE / "sdk/relay.js", "legacy"], "2025-11-25"),
    "typescript-discover": (["node", HERE / "sdk/relay.js", "auto"], "2026-07-28"),
    "python-initialize": (["python", HERE / "sdk/relay.py", "legacy"], "2025-11-25"),
    "python-discover": (["python", HERE / "sdk/relay.py", "auto"], "2026-07-28"),
}


class Sdk:
    """An official client in a process of its own, which ends if it rejects an answer."""

    def __init__(self, world, relay):
        self.process = world.spawn(*relay, BINARY, "mcp", stdin=PIPE, stdout=PIPE)
        self.connection = self._read()
        self.schemas = {tool["name"]: tool["outputSchema"] for tool in self.connection["tools"]}
        self.called = set()
        self.progress = []

    def call(self, tool, *, is_error=False, **arguments):
        print(json.dumps({"name": tool, "arguments": arguments}), file=self.process.stdin)
        self.process.stdin.flush()
        answer = self._read()
        result, self.progress = answer["result"], answer["progress"]
        self.called.add(tool)
        assert result.get("isError", False) == is_error, result
        body = json.loads(result["content"][0]["text"])
        if "error" not in body:
            assert body == result["structuredContent"]
            # Some clients check only the results that are no errors.
            jsonschema.validate(body, self.schemas[tool])
        return body

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0

    def _read(self):
        line = self.process.stdout.readline()
        assert line, "the client gave up; its error is on stderr"
        return json.loads(line)


@pytest.mark.parametrize(("relay", "protocol"), CLIENTS.values(), ids=CLIENTS)
def test_the_whole_flow(world, relay, protocol):
    sdk = Sdk(world, relay)
    assert sdk.connection["protocol"] == protocol
    assert "task_ensure" in sdk.connection["instructions"]

    web = serve(world, sdk)
    converse(sdk)
    fail(sdk)
    sdk.close()

    assert fetch(web["url"]).text == "hello"
    successor = Sdk(world, relay)
    assert successor.call("task_ensure", name="web")["task"]["pid"] == web["pid"]
    assert successor.call("task_stop", name="web")["status"] == "stopped"
    assert not is_alive(web["pid"])
    assert successor.call("task_stop", name="web")["status"] == "already_stopped"
    successor.close()
    assert sdk.called | successor.called == sdk.schemas.keys()


def serve(world, sdk):
    world.write("index.html", "hello")
    command = f"python -m http.server {free_port()} --bind 127.0.0.1"
    web = {"name": "web", "command": command, "wait_secs": PATIENCE}
    started = sdk.call("task_ensure", **web)
    assert (started["status"], started["task"]["state"]) == ("started", "ready")
    assert sdk.call("task_ensure", **web)["status"] == "already_running"
    restarted = sdk.call("task_ensure", **web, env={"MODE": "test"})
    assert (restarted["status"], restarted["changed"]) == ("restarted", ["env"])

    task = restarted["task"]
    assert sdk.call("task_check", name="web", wait_secs=PATIENCE)["verdict"] == "ok"
    assert fetch(f"{task['url']}/missing").status == 404
    assert "GET /missing" in sdk.call("task_logs", name="web", grep="404")["stderr"]
    assert sdk.call("task_status", name="web")["task"]["memory_bytes"] > 0
    assert [it["url"] for it in sdk.call("task_list")["tasks"]] == [task["url"]]
    return task


def converse(sdk):
    command = 'read -r name; echo "hello $name"; exit 7'
    job = sdk.call("task_run", name="greet", command=command, interactive=True, wait_secs=0)
    assert job["task"]["alive"]
    assert sdk.call("task_wait", name="greet", wait_secs=1.5)["outcome"] == "timeout"
    assert sdk.progress, "a wait reports progress"
    assert sdk.call("task_input", name="greet", input="you")["output"] == "hello you"
    ended = sdk.call("task_wait", name="greet", wait_secs=PATIENCE)
    assert (ended["outcome"], ended["task"]["exit_code"]) == ("exited", 7)


def fail(sdk):
    failed = sdk.call("task_ensure", is_error=True, name="bad", command="echo oops >&2; exit 3")
    assert (failed["task"]["exit_code"], failed["output"]) == (3, "oops")
    again = sdk.call("task_ensure", is_error=True, name="bad")
    assert again["previous"]["exit_code"] == 3
    refused = sdk.call("task_status", is_error=True, name="wbe")["error"]
    assert refused["code"] == "not_found"
    assert "web" in refused["message"]
