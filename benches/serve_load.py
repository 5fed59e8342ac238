#!/usr/bin/env python3
"""Loads `taskward serve` with many clients, and its dashboard with a flood of output. Needs Linux.

The flood needs Playwright and Chromium, so run this with tests/real/.tools/venv/bin/python.
Exits with 1 if a call fails.
"""

import argparse
import asyncio
import json
import shutil
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from rig import Json, Sandbox, await_text, figure, print_table, total

CALLS: list[tuple[str, Json]] = [
    ("task_list", {}),
    ("task_status", {"name": "web"}),
    ("task_logs", {"name": "web"}),
    ("task_wait", {"name": "web", "until": "ready"}),
    ("task_ensure", {"name": "web"}),
]

# Prints coloured lines at a set rate, and reports the rate it reached and its slowest write.
FLOOD = r"""
import pathlib, sys, time
rate, seconds, _ = int(sys.argv[1]), float(sys.argv[2]), input()
line = "\x1b[2m12:00:00\x1b[0m \x1b[32mINFO\x1b[0m request {:09d} GET /api/items status=200\n"
began, count, slowest = time.monotonic(), 0, 0.0
while count < rate * seconds:
    text = "".join(line.format(count + n) for n in range(rate // 100))
    before = time.monotonic()
    print(text, end="", flush=True)
    slowest, count = max(slowest, time.monotonic() - before), count + rate // 100
    time.sleep(max(0, began + count / rate - time.monotonic()))
print("the end", flush=True)
pathlib.Path("flooded").write_text(f"{count / (time.monotonic() - began)} {slowest * 1000}\n")
"""

# How long the page goes between frames is how long a click or a key would wait.
TIME_FRAMES = """() => {
  window.gaps = [];
  const frame = (last) => requestAnimationFrame((now) => { gaps.push(now - last); frame(now); });
  requestAnimationFrame(frame);
}"""


class Server:
    def __init__(self, sandbox: Sandbox, program: str) -> None:
        self.sandbox, self.program = sandbox, program
        self.token = self.cli("token", "create", "bench", "--scope", "write").strip()
        self.process = sandbox.spawn(program, "--json", "serve", "--listen", "0", talk=True)
        assert self.process.stdout
        self.url: str = json.loads(self.process.stdout.readline())["url"]
        self.address = ("127.0.0.1", urlsplit(self.url).port or 0)

    def cli(self, *arguments: str) -> str:
        return self.sandbox.run(self.program, *arguments)

    def request(self, method: str, path: str, body: str = "") -> bytes:
        return (
            f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    def resident_mib(self) -> float:
        return total([Path(f"/proc/{self.process.pid}/status")], "VmRSS:") / 1024


@contextmanager
def serving(program: str) -> Iterator[Server]:
    server = Server(Sandbox(), program)
    try:
        yield server
    finally:
        server.process.kill()
        server.process.communicate()
        server.cli("stop", "--all")
        server.sandbox.remove()


@dataclass
class Tally:
    millis: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


async def call_until(deadline: float, server: Server, number: int, tally: Tally) -> None:
    """One client on one connection, which makes its next call as soon as it has an answer."""
    try:
        reader, writer = await asyncio.open_connection(*server.address)
        for tool, arguments in islice(cycle(CALLS), number, None):
            if (began := time.monotonic()) >= deadline:
                break
            call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
            body = json.dumps({"jsonrpc": "2.0", "id": 1, **call})
            writer.write(server.request("POST", "/mcp", body))
            if not (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
                raise ConnectionError(head)
            answer = await asyncio.wait_for(reader.readuntil(b"\r\n0\r\n\r\n"), 60)
            tally.millis.append((time.monotonic() - began) * 1000)
            if b'"structuredContent"' not in answer or b'"isError":true' in answer:
                tally.errors.append(repr(answer[:300]))
        writer.close()
    except (OSError, asyncio.IncompleteReadError) as error:
        tally.errors.append(repr(error))


async def many_clients(server: Server, clients: int, seconds: float) -> bool:
    server.cli("ensure", "web", "--ready-log", "200", "--", "seq 200; exec sleep 100000")
    tally, deadline, memory = Tally(), time.monotonic() + seconds, []
    calls = asyncio.gather(*(call_until(deadline, server, it, tally) for it in range(clients)))
    for _ in range(3):
        await asyncio.sleep(seconds / 3)
        memory.append(figure(server.resident_mib()))
    await calls
    sys.stderr.writelines(f"{error}\n" for error in tally.errors[:5])
    row = [str(clients), figure(len(tally.millis) / seconds), str(len(tally.errors))]
    row += [figure(statistics.median(tally.millis)), figure(p99(tally.millis)), ", ".join(memory)]
    header = ["Clients", "Calls/s", "Errors", "Median, ms", "99th, ms", "MiB after each third"]
    print_table(header, [row])
    return not tally.errors


def flood(server: Server, rate: int, seconds: float) -> None:
    from playwright.sync_api import sync_playwright  # Only this part needs it.

    (server.sandbox.project / "flood.py").write_text(FLOOD)
    target = urlencode({"project": server.sandbox.project, "name": "flood"})

    def prepare() -> None:
        server.cli("stop", "flood", "--purge")
        command = [sys.executable, "flood.py", str(rate), str(seconds)]
        server.cli("run", "--name", "flood", "--interactive", "--wait-secs", "0", "--", *command)

    def release(watcher: str) -> list[str]:
        server.cli("input", "flood", "go", "--wait-secs", "0")
        report = await_text(server.sandbox.project / "flooded").split()
        return [watcher, *(figure(float(it)) for it in report), figure(server.resident_mib())]

    prepare()
    rows = [[*release("nobody"), "", ""]]
    prepare()
    with socket.create_connection(server.address) as stalled:
        stalled.sendall(server.request("GET", "/api/events"))
        said = next(line for line in stalled.makefile("rb") if line.startswith(b"data:"))
        output = {"project": str(server.sandbox.project), "name": "flood"}
        choice = json.loads(said.removeprefix(b"data:")) | {"number": 1, "output": output}
        with socket.create_connection(server.address) as chooser:
            chooser.sendall(server.request("POST", "/api/follow", json.dumps(choice)))
            assert chooser.recv(12) == b"HTTP/1.1 204"
        rows.append([*release("a client that never reads"), "", ""])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{server.url}/#{target}")
        page.get_by_label("paste a token").fill(server.token)
        page.keyboard.press("Enter")
        for watcher, slowdown in [("Chromium", 1), ("Chromium, slowed 10 times", 10)]:
            prepare()
            page.reload()
            page.get_by_text("No output.").wait_for()
            tools = page.context.new_cdp_session(page)
            tools.send("Emulation.setCPUThrottlingRate", {"rate": slowdown})
            page.evaluate(TIME_FRAMES)
            row = release(watcher)
            page.get_by_text("the end", exact=True).wait_for(timeout=300_000)
            gaps: list[float] = page.evaluate("gaps")
            rows.append([*row, figure(statistics.median(gaps)), figure(p99(gaps))])
    header = ["Watched by", "Task's lines/s", "Its slowest write, ms", "Server, MiB"]
    print_table([*header, "Frame, median ms", "99th, ms"], rows)


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def main() -> None:
    dist = Path(__file__).parents[1] / "target/dist/taskward"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=dist, help="default: the dist build")
    parser.add_argument("--only", choices=["clients", "flood"], help="print one table")
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rate", type=int, default=50_000, help="lines a second")
    parser.add_argument("--seconds", type=float, default=30, help="for each row")
    options = parser.parse_args()
    if not options.binary.exists():
        parser.error(f"{options.binary} is missing; run `cargo build --profile dist`")
    program, is_clean = str(options.binary.resolve()), True
    if options.only != "flood":
        with serving(program) as server:
            is_clean = asyncio.run(many_clients(server, options.clients, options.seconds))
    if options.only != "clients":
        with serving(program) as server:
            flood(server, options.rate, options.seconds)
    sys.exit(not is_clean)


if __name__ == "__main__":
    main()
