"""What every benchmark stands on: a throwaway home, an MCP client, and readings from /proc."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

IDLE_TASK = "exec sleep 100000"
TASK_PROGRAMS = {"sleep", "sh", "bash"}
# Most shells hold some keys, which every task inherits. The shortest sets the cost of masking.
SECRETS = {
    "DATABASE_URL": "postgres://app:twelve-chars@localhost/app",
    "SESSION_SECRET": "0f3a9c71d24be8560f3a9c71d24be857",
    "API_TOKEN": "made_up_Zq81mXv0LrT5wYb2NcK7uHd4Pe9GsA3f",
    "SIGNING_KEY": "bWFkZSB1cCBmb3IgYSBiZW5jaG1hcms+Pz8/Pz8/Pz8=",
}


class Sandbox:
    """A home, a temporary folder and a project that nothing else uses."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="bench-")).resolve()
        self.project = self.root / "project"
        (self.project / ".git").mkdir(parents=True)
        self.env = {"PATH": os.environ["PATH"], **SECRETS}
        for name in ("HOME", "TMPDIR", "XDG_RUNTIME_DIR"):
            (self.root / name.lower()).mkdir(mode=0o700)
            self.env[name] = str(self.root / name.lower())

    def run(self, *command: str) -> str:
        done = subprocess.run(
            command, cwd=self.project, env=self.env, capture_output=True, text=True, check=False
        )
        return done.stdout

    def spawn(self, *command: str, talk: bool = False) -> "subprocess.Popen[bytes]":
        stream = subprocess.PIPE if talk else subprocess.DEVNULL
        return subprocess.Popen(
            command,
            cwd=self.project,
            env=self.env,
            stdin=stream,
            stdout=stream,
            stderr=subprocess.DEVNULL,
        )

    def supervisor_pids(self) -> list[int]:
        """Every process of this sandbox that is not a task."""
        mark = f"HOME={self.env['HOME']}".encode()
        pids = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                is_here = mark in (entry / "environ").read_bytes().split(b"\0")
                if is_here and (entry / "comm").read_text().strip() not in TASK_PROGRAMS:
                    pids.append(int(entry.name))
            except OSError:
                continue
        return pids

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


class Mcp:
    """A client on a server's standard streams. Its own work is left out of the timings."""

    def __init__(self, sandbox: Sandbox, *command: str) -> None:
        self.server = sandbox.spawn(*command, talk=True)
        self.last_id = 0
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self.request("initialize", hello)
        self.write({"method": "notifications/initialized"})

    def call(self, tool: str, **arguments: object) -> bytes:
        self.begin(tool, **arguments)
        return self.finish()

    def result(self, tool: str, **arguments: object) -> Json:
        answer: Json = json.loads(self.call(tool, **arguments))["result"]["structuredContent"]
        return answer

    def begin(self, tool: str, **arguments: object) -> None:
        self.send("tools/call", {"name": tool, "arguments": arguments})

    def request(self, method: str, params: Json) -> bytes:
        self.send(method, params)
        return self.finish()

    def finish(self) -> bytes:
        """The next answer, which must be a success."""
        assert self.server.stdout
        line = self.server.stdout.readline()
        if b'"result"' not in line[:60] or b'"isError":true' in line[-60:]:
            raise RuntimeError(f"the call failed: {line[:600]!r}")
        return line

    def send(self, method: str, params: Json) -> None:
        self.last_id += 1
        self.write({"id": self.last_id, "method": method, "params": params})

    def write(self, message: Json) -> None:
        assert self.server.stdin
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.server.stdin.flush()

    def close(self) -> None:
        self.server.kill()
        self.server.communicate()


def millis(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def median_millis(rounds: int, work: Callable[..., object], *args: object, **opts: object) -> float:
    return statistics.median(millis(work, *args, **opts) for _ in range(rounds))


def await_text(path: Path) -> str:
    """The line that a task writes to `path`. The file is removed for the next round."""
    while not (path.exists() and path.read_text().endswith("\n")):
        time.sleep(0.02)
    text = path.read_text()
    path.unlink()
    return text


def total(paths: Iterable[Path], *fields: str) -> int:
    lines = (line.split() for path in paths for line in path.read_text().splitlines())
    return sum(int(words[1]) for words in lines if words and words[0] in fields)


def memory_mib(pids: Iterable[int]) -> float:
    """The proportional set size, which counts shared pages once."""
    return total((Path(f"/proc/{pid}/smaps_rollup") for pid in pids), "Pss:") / 1024


def switches_per_second(pids: list[int], seconds: float) -> float:
    def count() -> int:
        threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/status"))
        return total(threads, "voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:")

    before = count()
    time.sleep(seconds)
    return (count() - before) / seconds


def write_log(path: Path, megabytes: int) -> None:
    """Distinct lines of 100 bytes, like a busy server's."""
    line = "2026-01-01T00:00:00Z INFO request {:010d} GET /api/items?page=2 status=200 took=12ms"
    with path.open("w") as file:
        for number in range(megabytes * 10_000):
            file.write(line.format(number).ljust(99, ".") + "\n")


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
