"""One task's operations on a crowded machine, against the same on an empty one."""

import statistics
import subprocess
import time
from contextlib import closing

from rig import IDLE_TASK, await_text, figure, median_millis, memory_mib, millis, print_table
from subjects import Taskward

ROUNDS = 31
LIVE, ENDED, STRANGERS = 1_000, 10_000, 2_000


def run() -> None:
    with closing(Taskward({"one": IDLE_TASK})) as subject:
        mcp = subject.mcp
        alone = operations(subject)
        lists = []
        for number in range(1, LIVE + 1):
            mcp.call("task_ensure", name=f"live{number}", command=IDLE_TASK, wait_secs=0)
            if number in (LIVE // 10, LIVE):
                time.sleep(3)
                lists.append(median_millis(ROUNDS, subject.list))
        for number in range(ENDED):
            mcp.call("task_run", name=f"ended{number}", command="echo done")
        strangers = [subprocess.Popen(["sleep", "100000"]) for _ in range(STRANGERS)]
        try:
            time.sleep(5)
            crowded = operations(subject)
        finally:
            for stranger in strangers:
                stranger.kill()
                stranger.wait()
    rows = [(work, alone[work], crowded[work]) for work in alone]
    rows.append((f"List of {LIVE // 10}, then of {LIVE:,} tasks, ms", lists[0], lists[1]))
    rows.append(("A keeper after 200 MB, then after 2 GB, MiB", *keeper_after_floods()))
    cells = [[work, figure(low), figure(high), f"{high / low:.2g}"] for work, low, high in rows]
    print_table(["Work", "Usual", "At scale", "Ratio"], cells)


def operations(subject: Taskward) -> dict[str, float]:
    def once() -> dict[str, float]:
        times = {"Start, ms": millis(subject.start, "one")}
        time.sleep(0.05)
        times["Ensure when already running, ms"] = millis(subject.start, "one")
        times["Logs, ms"] = millis(subject.mcp.call, "task_logs", name="one")
        times["Status, ms"] = millis(subject.mcp.call, "task_status", name="one")
        times["Stop, ms"] = millis(subject.stop, "one")
        time.sleep(0.05)
        return times

    rounds = [once() for _ in range(ROUNDS)]
    return {work: statistics.median(times[work] for times in rounds) for work in rounds[0]}


def keeper_after_floods() -> tuple[float, float]:
    flood = "while read bytes; do yes a line of output | head -c $bytes; echo > done; done"
    with closing(Taskward({"flood": flood})) as subject:
        subject.start("flood")
        keeper = set(subject.sandbox.supervisor_pids()) - {subject.mcp.server.pid}

        def after(megabytes: int) -> float:
            subject.mcp.call("task_input", name="flood", input=f"{megabytes}000000", wait_secs=0)
            await_text(subject.sandbox.project / "done")
            return memory_mib(keeper)

        return after(200), after(1800)
