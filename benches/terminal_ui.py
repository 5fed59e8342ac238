#!/usr/bin/env python3
"""What the terminal UI costs while nothing changes, and how fast it answers a key in a flood."""

import argparse
import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rig import IDLE_TASK, figure, memory_mib, print_table
from subjects import Taskward

IDLE_TASKS = 10
IDLE_SECONDS = 20
KEYS = 200
ROWS, COLUMNS = 40, 140
# Prints 50,000 lines a second, and keeps the rate that it has reached in the file `rate`.
FLOOD = """
import os, sys, time
began, count = time.monotonic(), 0
while True:
    line = "\\x1b[32mINFO\\x1b[0m request %d GET /api/items?page=2 status=200 took=12ms\\n"
    sys.stdout.write("".join(line % number for number in range(count, count + 500)))
    sys.stdout.flush()
    count += 500
    time.sleep(max(0, began + count / 50_000 - time.monotonic()))
    if count % 50_000 == 0:
        with open("next-rate", "w") as file:
            file.write(str(count / (time.monotonic() - began)))
        os.replace("next-rate", "rate")
"""


class Screen:
    """`taskward tui` on a terminal of which this holds the other end."""

    def __init__(self, subject: Taskward) -> None:
        self.terminal, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.process = subprocess.Popen(
            [subject.program, "tui"],
            cwd=subject.sandbox.project,
            env=subject.sandbox.env | {"TERM": "xterm-256color"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)

    def read_for(self, seconds: float) -> bytes:
        written, end = b"", time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self.terminal], [], [], left)[0]:
                written += os.read(self.terminal, 1 << 16)
        return written

    def millis_to_answer(self, key: bytes, answer: bytes) -> float:
        """From the key to the end of the first frame that has `answer`."""
        written, began = b"", time.perf_counter()
        os.write(self.terminal, key)
        while b"\x1b[?2026l" not in written.partition(answer)[2]:
            if not select.select([self.terminal], [], [], 10)[0] or len(written) > 1 << 22:
                raise RuntimeError(f"{key!r} was not answered")
            written += os.read(self.terminal, 1 << 16)
        return (time.perf_counter() - began) * 1000

    def cpu_seconds(self) -> float:
        """By the process's own clock, which is finer than the ticks of /proc."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@contextmanager
def watching(task_file: str) -> Iterator[tuple[Path, Screen]]:
    with closing(Taskward({})) as subject:
        project = subject.sandbox.project
        (project / "flood.py").write_text(FLOOD)
        (project / "tasks.toml").write_text(task_file)
        subject.cli("up", "--detach")
        with closing(Screen(subject)) as screen:
            if b"running" not in screen.read_for(5):
                raise RuntimeError("the screen shows no running task")
            yield project, screen


def idle() -> None:
    tasks = "".join(f"t{number} = 'echo up; {IDLE_TASK}'\n" for number in range(IDLE_TASKS))
    with watching(f"[tasks]\n{tasks}") as (_, screen):
        before = screen.cpu_seconds()
        written = screen.read_for(IDLE_SECONDS)
        percent = (screen.cpu_seconds() - before) / IDLE_SECONDS * 100
        row = [IDLE_TASKS, len(written), percent, memory_mib([screen.process.pid])]
    header = ["Idle tasks", f"Bytes drawn in {IDLE_SECONDS} s", "CPU, % of a core", "Memory, MiB"]
    print_table(header, [list(map(figure, row))])


def flood(shown_as: str, entry: str, first_keys: bytes) -> list[str]:
    command = f"command = 'exec {sys.executable} flood.py'"
    with watching(f"[tasks.flood]\n{command}\n{entry}") as (project, screen):
        os.write(screen.terminal, first_keys)
        screen.read_for(1)
        began, before, times = time.monotonic(), screen.cpu_seconds(), []
        for number in range(KEYS):
            # Only the box with the list of keys has this corner.
            times.append(screen.millis_to_answer(b"?", "╯".encode()))
            os.write(screen.terminal, b"?")
            # The pauses differ, so that the keys come at every point between two frames.
            screen.read_for(0.04 + number % 33 / 1000)
        percent = (screen.cpu_seconds() - before) / (time.monotonic() - began) * 100
        rate, memory = float((project / "rate").read_text()), memory_mib([screen.process.pid])
    return [shown_as, *map(figure, [rate, statistics.median(times), max(times), percent, memory])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    dist = Path(__file__).parents[1] / "target/dist/taskward"
    parser.add_argument("--binary", type=Path, default=dist, help="the binary to measure")
    Taskward.program = str(parser.parse_args().binary.resolve())
    idle()
    cases = [("lines", "", b""), ("merged lines", "", b"m"), ("its own screen", "pty = true", b"")]
    header = ["Shown as", "Task's lines/s", "Key, median ms", "Slowest", "CPU, %", "Memory, MiB"]
    print_table(header, [flood(*case) for case in cases])


if __name__ == "__main__":
    main()
