"""A bare MCP client on a server's standard streams."""

import itertools
import json
import queue
import threading

from .probes import PATIENCE


class Client:
    """Connects by `initialize` to `server`, a process with text pipes."""

    def __init__(self, server):
        self.server = server
        # The messages that were not the answer being waited for, notifications among them.
        self.others = []
        self._ids = itertools.count(1)
        self._lines = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        }
        self.request("initialize", hello)
        self._write(method="notifications/initialized")

    def call(self, tool, /, **arguments):
        """The result of a call that must succeed."""
        return self.finish(self.begin(tool, **arguments))

    def ensure(self, name, /, command=None, **arguments):
        """An ensure that must succeed, and that waits long enough for a busy machine."""
        given = {"command": command} if command else {}
        return self.call("task_ensure", name=name, **{"wait_secs": PATIENCE, **given, **arguments})

    def output(self, name):
        """Both streams of a task's current or last run."""
        page = self.call("task_logs", name=name, merged=True, tail=1000, max_bytes=32 * 1024)
        return page["output"]

    def refusal(self, tool, code, /, **arguments):
        """The message of a call that must be refused with `code`."""
        result = self.result(tool, **arguments)
        assert result.get("isError"), result
        error = json.loads(result["content"][0]["text"])["error"]
        assert error["code"] == code, error
        return error["message"]

    def result(self, tool, /, **arguments):
        """A call's whole result, whatever it is."""
        return self._receive(self.begin(tool, **arguments))

    def begin(self, tool, /, **arguments):
        """Sends a call without waiting, and returns what `finish` needs."""
        return self._send("tools/call", {"name": tool, "arguments": arguments})

    def finish(self, call):
        result = self._receive(call)
        assert not result.get("isError"), result["content"][0]["text"]
        return result["structuredContent"]

    def request(self, method, params=None):
        return self._receive(self._send(method, params or {}))

    def _send(self, method, params):
        call = next(self._ids)
        self._write(id=call, method=method, params=params)
        return call

    def _write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def _listen(self):
        for line in self.server.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def _receive(self, call):
        while not (answers := [it for it in self.others if it.get("id") == call]):
            line = self._lines.get(timeout=2 * PATIENCE)
            assert line, "the server closed its output"
            self.others.append(json.loads(line))
        self.others.remove(answers[0])
        assert "result" in answers[0], answers[0]
        return answers[0]["result"]
