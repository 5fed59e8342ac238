"""The budgets of single features, which have no peer to be compared with."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rig import IDLE_TASK, await_text, figure, median_millis, millis, print_table, total, write_log
from subjects import Taskward

ROUNDS = 31
Row = tuple[str, float, str]


def run() -> None:
    parts = (large_task_file, reload, ignored_tree, waiters, hook, full_log, failure)
    rows = [[work, figure(value), goal] for part in parts for work, value, goal in part()]
    print_table(["Work", "Measured", "Goal"], rows)


def large_task_file() -> Iterator[Row]:
    """From the command line, which unlike a server has to parse the file each time."""
    times = []
    for count in (1, 1000):
        with closing(Taskward({})) as subject:
            entry = f'command = "{IDLE_TASK}"\nenv = {{ MODE = "dev" }}\nrestart = "on_failure"\n'
            text = "".join(f"[tasks.t{number}]\n{entry}" for number in range(count))
            (subject.sandbox.project / "tasks.toml").write_text(text)
            times.append(median_millis(ROUNDS, subject.cli, "ensure", "t0", "--wait-secs", "0"))
    yield "Ensure with 1,000 tasks in the file, ms more than with one", times[1] - times[0], "20"


def reload() -> Iterator[Row]:
    with closing(Taskward({"t": IDLE_TASK})) as subject:
        project, delays = subject.sandbox.project, []
        subject.start("t")
        for number in range(ROUNDS):
            command = f"date +%s%N > started; {IDLE_TASK} # {number}"
            saved = time.time_ns()
            (project / "tasks.toml").write_text(f"[tasks]\nt = '{command}'")
            delays.append((int(await_text(project / "started")) - saved) / 1e6)
    yield "Save of the task file to the new run, ms", statistics.median(delays), "200"


def ignored_tree() -> Iterator[Row]:
    with closing(Taskward({})) as subject:
        project = subject.sandbox.project
        for package in range(5_000):
            (folder := project / f"node_modules/p{package}").mkdir(parents=True)
            for file in range(20):
                (folder / f"{file}.js").touch()
        ignored = {path.stat().st_ino for path in (project / "node_modules").glob("**/")}
        (project / ".gitignore").write_text("node_modules\n")
        entry = f"[tasks.t]\ncommand = '{IDLE_TASK}'\nwatch = '**/*.js'"
        (project / "tasks.toml").write_text(entry)
        subject.mcp.call("task_ensure", name="t")
        pids = subject.sandbox.supervisor_pids()
        infos = (path.read_text() for pid in pids for path in Path(f"/proc/{pid}/fdinfo").iterdir())
        lines = (line.split() for info in infos for line in info.splitlines())
        watched = {int(words[2][4:], 16) for words in lines if words[0] == "inotify"}
        if project.stat().st_ino not in watched:
            raise RuntimeError("the project itself is not watched")
    yield "Watches inside an ignored folder of 100,000 files", len(watched & ignored), "0"


def waiters() -> Iterator[Row]:
    with closing(Taskward({})) as subject:
        subject.mcp.call("task_run", name="job", command=IDLE_TASK, wait_secs=0)
        for _ in range(100):
            subject.mcp.begin("task_wait", name="job", wait_secs=600)
        time.sleep(1)
        pids = subject.sandbox.supervisor_pids()

        def nanos() -> int:
            threads = (it for pid in pids for it in Path(f"/proc/{pid}/task").glob("*/schedstat"))
            return sum(int(path.read_text().split()[0]) for path in threads)

        before = nanos()
        time.sleep(8)
        yield "Processor time of 100 waiters in 8 s, ms", (nanos() - before) / 1e6, "none"


def hook() -> Iterator[Row]:
    with closing(Taskward({"web": IDLE_TASK})) as subject:
        subject.start("web")
        cwd = str(subject.sandbox.project)
        for label, flags, tool in [
            ("A hook with nothing to say", [], "Read"),
            ("The same with the guard", ["--guard"], "Read"),
            ("The guard's hook after a shell command", ["--guard"], "Bash"),
        ]:
            event = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": cwd}
            text = json.dumps(event | {"tool_name": tool}).encode()
            options = {"input": text, "env": subject.sandbox.env, "check": True}
            command = [subject.program, "hook", *flags]
            yield f"{label}, ms", median_millis(ROUNDS, subprocess.run, command, **options), "10"


def full_log() -> Iterator[Row]:
    with closing(Taskward({})) as subject:
        mcp = subject.mcp
        write_log(subject.sandbox.project / "text", 40)
        mcp.call("task_run", name="t", command="cat text", wait_secs=60)
        yield (
            "50-line tail of a full log, ms",
            median_millis(ROUNDS, mcp.call, "task_logs", name="t"),
            "2",
        )

        ripgrep = shutil.which("rg")
        folder = Path(mcp.result("task_status", name="t")["task"]["log_path"]).parent
        peak = [Path(f"/proc/{mcp.server.pid}/status")]
        before = total(peak, "VmHWM:")
        for pattern in ("panicked", r"status=5\d\d|took=\d{4,}ms") if ripgrep else ():
            ours = median_millis(ROUNDS, mcp.call, "task_logs", name="t", grep=pattern)
            search = [ripgrep, "-j1", pattern, *folder.glob("*.log")]
            theirs = median_millis(ROUNDS, subprocess.run, search, check=False)
            shown = pattern.replace("|", r"\|")
            yield (
                f"grep for `{shown}` in it, times ripgrep ({figure(theirs)} ms)",
                ours / theirs,
                "3",
            )
        yield (
            "Growth of the server's peak memory by that, MiB",
            (total(peak, "VmHWM:") - before) / 1024,
            "bounded",
        )


def failure() -> Iterator[Row]:
    """A new server each time, since the first use builds the recognisers."""
    command = "echo 'src/a.ts(3,7): error TS2322: Type mismatch.'; exit 1"
    with closing(Taskward({})) as subject:
        times = []
        for _ in range(ROUNDS):
            with closing(subject.connect()) as mcp:
                times.append(millis(mcp.call, "task_run", name="t", command=command))
    yield "A job that fails at once, to its answer with the cause, ms", statistics.median(times), ""
