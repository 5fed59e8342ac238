#!/usr/bin/env python3
"""Times ensure and check in the portable mode, which macOS uses, against Linux's own path.

The two modes take turns, so that a change in the machine's load falls on both. Exits with 1 if the
portable mode takes more than 3 times as long.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from rig import Mcp, Sandbox, figure, print_table

MOST_TIMES = 3
SERVER = "exec python3 -m http.server {} --bind 127.0.0.1"
# Each has a label, the arguments of its ensure, and the state in which that must leave it.
TASKS: list[tuple[str, dict[str, object], str]] = [
    ("a server", {"command": SERVER.format(0)}, "ready"),
    ("a server with a declared port", {"command": SERVER.format("$PORT"), "port": 0}, "ready"),
    ("a watcher with no port", {"command": "echo watching; tail -f index.html"}, "running"),
]


def timed(mcp: Mcp, tool: str, expected: str, **arguments: object) -> float:
    began = time.perf_counter()
    answer = mcp.call(tool, name="t", **arguments).decode()
    if expected not in answer:
        raise RuntimeError(f"{tool} did not give {expected}: {answer:.600}")
    return (time.perf_counter() - began) * 1000


def one_round(binary: str, portable: str) -> Iterator[tuple[str, float]]:
    sandbox = Sandbox()
    sandbox.env |= {"TASKWARD_PORTABLE": portable, "TASKWARD_BROWSER": "none"}
    page = sandbox.project / "index.html"
    page.write_text("<p>first</p>\n")
    try:
        with closing(Mcp(sandbox, binary, "mcp")) as mcp:
            for label, task, state in TASKS:
                yield f"Ensure {label}", timed(mcp, "task_ensure", f'"state":"{state}"', **task)
                page.write_text(f"<p>{label}</p>\n")
                yield f"Check {label}", timed(mcp, "task_check", '"verdict"')
                mcp.call("task_stop", name="t")
    finally:
        sandbox.run(binary, "stop", "--all")
        sandbox.remove()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the taskward to measure")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--bystanders", type=int, default=400, help="idle processes, as on a Mac")
    options = parser.parse_args()
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: {"0": [], "1": []})
    with ExitStack() as bystanders:
        for _ in range(options.bystanders):
            bystanders.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        for portable in "01" * options.rounds:
            for work, millis in one_round(str(options.binary.resolve()), portable):
                times[work][portable].append(millis)
    medians = {work: [statistics.median(it[mode]) for mode in "01"] for work, it in times.items()}
    rows = [[work, figure(a), figure(b), f"{b / a:.2f}"] for work, (a, b) in medians.items()]
    print_table(["Work", "Linux, ms", "Portable, ms", "Times"], rows)
    sys.exit(any(portable > own * MOST_TIMES for own, portable in medians.values()))


if __name__ == "__main__":
    main()
