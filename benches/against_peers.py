"""The same work for taskward and each peer, in alternation, so that drift hits all alike."""

import os
import socket
import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from rig import (
    IDLE_TASK,
    Sandbox,
    await_text,
    figure,
    memory_mib,
    millis,
    print_table,
    switches_per_second,
    write_log,
)
from subjects import Subject

ROUNDS = 21
SLOW_ROUNDS = 7
# The largest share of pitchfork's figure that meets the goal. The flood's is against `cat`.
GOALS = {
    "Server spawn to `tools/list`, ms": 0.75,
    "Start, no wait, ms": 0.6,
    "Ensure when already running, ms": 0.5,
    "Stop, ms": 0.4,
    "Port bound to answer, ms": 0.1,
    "Exit to answer, ms": 0.02,
    "List of 100 tasks, ms": 0.5,
    "Writing 200 MB of log, times `cat`": 1.25,
    "Memory at 10 tasks, MiB": 0.35,
    "Memory at 100 tasks, MiB": 0.35,
    "Context switches a second, 10 idle tasks": 0.02,
}
SPAWN, START, AGAIN, STOP, PORT, EXIT, LIST, FLOOD, MEMORY_10, MEMORY_100, SWITCHES = GOALS

Samples = dict[tuple[str, str], list[float]]


def run(kinds: list[type[Subject]]) -> None:
    samples: Samples = defaultdict(list)
    for part in (latencies, floods, crowds):
        part(kinds, samples)
    names = [kind.name for kind in kinds]
    rows = []
    for work, goal in GOALS.items():
        medians = {it: statistics.median(samples[work, it]) for it in names if samples[work, it]}
        base = 1.0 if work == FLOOD else medians.get("pitchfork")
        ratio = f"{medians['taskward'] / base:.2g}" if base else ""
        cells = [figure(medians[name]) if name in medians else "" for name in names]
        rows.append([work, *cells, ratio, str(goal)])
    print_table(["Work", *names, "Ratio", "Goal"], rows)


def latencies(kinds: list[type[Subject]], samples: Samples) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Path(__file__).with_name("late_server.py")
    tasks = {
        "idle": IDLE_TASK,
        "web": f"exec {sys.executable} {server} {port}",
        "job": "read go < gate",
    }
    with ExitStack() as stack:
        subjects = [stack.enter_context(closing(kind(tasks, {"web": port}))) for kind in kinds]

        def alternate(rounds: int, measure: Callable[[Subject], dict[str, float]]) -> None:
            for subject in subjects * rounds:
                try:
                    for work, value in measure(subject).items():
                        samples[work, subject.name].append(value)
                except NotImplementedError:
                    continue

        alternate(ROUNDS, spawn_to_tools)
        alternate(ROUNDS, start_and_stop)
        alternate(ROUNDS, port_to_answer)
        alternate(SLOW_ROUNDS, exit_to_answer)


def spawn_to_tools(subject: Subject) -> dict[str, float]:
    if not subject.speaks_mcp:
        raise NotImplementedError
    began = time.perf_counter()
    with closing(subject.connect()) as mcp:
        mcp.request("tools/list", {})
        return {SPAWN: (time.perf_counter() - began) * 1000}


def start_and_stop(subject: Subject) -> dict[str, float]:
    times = {START: millis(subject.start, "idle")}
    time.sleep(0.1)
    # For the others a second start is an error, or a second copy.
    if subject.speaks_mcp:
        times[AGAIN] = millis(subject.start, "idle")
    times[STOP] = millis(subject.stop, "idle")
    time.sleep(0.1)
    return times


def port_to_answer(subject: Subject) -> dict[str, float]:
    subject.start_until_ready("web")
    answered = time.monotonic()
    subject.stop("web")
    return {PORT: (answered - float(await_text(subject.sandbox.project / "bound"))) * 1000}


def exit_to_answer(subject: Subject) -> dict[str, float]:
    if type(subject).wait is Subject.wait:
        raise NotImplementedError
    gate, released = subject.sandbox.project / "gate", []

    def release() -> None:
        with gate.open("w") as file:
            file.write("go\n")
            released.append(time.perf_counter())

    gate.unlink(missing_ok=True)
    os.mkfifo(gate)
    subject.start("job")
    threading.Timer(0.5 + time.time() % 0.5, release).start()
    subject.wait("job")
    return {EXIT: (time.perf_counter() - released[0]) * 1000}


def floods(kinds: list[type[Subject]], samples: Samples) -> None:
    with ExitStack() as stack:
        plain = Sandbox()
        stack.callback(plain.remove)
        write_log(plain.root / "text", 200)
        flood = f"a=$(date +%s%N); cat {plain.root}/text; echo $(($(date +%s%N) - a)) > took"
        for kind in kinds:
            with closing(kind({"flood": f"{flood}; {IDLE_TASK}"})) as subject:
                began = time.monotonic()
                while len(samples[FLOOD, kind.name]) < ROUNDS and time.monotonic() - began < 10:
                    plain.run("sh", "-c", f"({flood}) | cat > {plain.root}/copy")
                    (plain.root / "copy").unlink()
                    by_cat = int(await_text(plain.project / "took"))
                    subject.start("flood")
                    took = int(await_text(subject.sandbox.project / "took"))
                    subject.stop("flood")
                    samples[FLOOD, kind.name].append(took / by_cat)


def crowds(kinds: list[type[Subject]], samples: Samples) -> None:
    """One supervisor at a time, since a crowd of one would disturb the next."""
    names = [f"t{number}" for number in range(100)]
    for kind in kinds:
        with closing(kind(dict.fromkeys(names, IDLE_TASK))) as subject:
            for batch, memory in ((names[:10], MEMORY_10), (names[10:], MEMORY_100)):
                for name in batch:
                    subject.start(name)
                # Long enough for thread pools to shrink to their idle size.
                time.sleep(12)
                pids = subject.sandbox.supervisor_pids()
                samples[memory, kind.name].append(memory_mib(pids))
                if memory == MEMORY_10:
                    samples[SWITCHES, kind.name].append(switches_per_second(pids, 12))
            samples[LIST, kind.name] += [millis(subject.list) for _ in range(ROUNDS)]
