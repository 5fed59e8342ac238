"""A running `taskward serve`, and the programs that the tests put around it."""

import http.client
import json
from subprocess import PIPE
from typing import NamedTuple

from support import BINARY, HERE, PATIENCE, free_port

SCRIPTS = HERE / "serve"


class Answer(NamedTuple):
    status: int
    challenge: str
    message: dict


class Served:
    def __init__(self, world, *flags):
        self.world = world
        self.flags = flags
        self.port = free_port()
        self.start()

    def start(self):
        command = [BINARY, "--json", "serve", "--listen", str(self.port), *self.flags]
        self.process = self.world.spawn(*command, stdout=PIPE)
        said = json.loads(self.process.stdout.readline())
        self.url, self.mcp = said["url"], said["mcp"]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def token(self, name, scope, *flags):
        return self.world.json("token", "create", name, "--scope", scope, *flags)["token"]

    def link(self):
        """A one-time link to this server."""
        env = self.world.env | {"BROWSER": "none"}
        return self.world.json("serve", "--open", "--listen", str(self.port), env=env)["sign_in"]

    def call(self, token, tool="task_list", **arguments):
        request = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            body = json.dumps({"jsonrpc": "2.0", "id": 1, **request})
            connection.request("POST", "/mcp", body, headers)
            answer = connection.getresponse()
            last = answer.read().decode().strip().splitlines()[-1].removeprefix("data:")
            return Answer(answer.status, answer.getheader("WWW-Authenticate", ""), json.loads(last))
        finally:
            connection.close()


def start_script(world, name, *arguments):
    """Starts one of this folder's servers, and returns once it listens."""
    process = world.spawn("node", SCRIPTS / name, *map(str, arguments), stdout=PIPE)
    assert "listening\n" in process.stdout, f"{name} ended"
    return process
