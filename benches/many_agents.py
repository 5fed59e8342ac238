#!/usr/bin/env python3
"""Many agents in as many worktrees, each with a dev server and a build, with and without a queue.

Needs the programs that tests/real/install installs.
"""

import argparse
import http.client
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from rig import figure, memory_mib, print_table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/real"))
from support import World  # type: ignore[import-not-found]

TASKS = """
[tasks.web]
command = "vite --port $PORT"
port = "auto"
"""
PAGE = '<title>{name}</title><div id="app"></div><script type="module" src="/main.jsx"></script>'
MAIN = """\
import { createRoot } from "react-dom/client";
import { title } from "./title.js";
createRoot(document.querySelector("#app")).render(<h1>{title}</h1>);
"""
# Two large libraries stand in for the many modules of a real app.
BUILD = "vite build --ssr heavy.js --config heavy.config.js"
BUILD_FILES = {
    "heavy.js": 'export * from "eslint";\nexport * from "react-dom/server";\n',
    "heavy.config.js": "export default { ssr: { noExternal: true }, build: { sourcemap: true } };",
}
WAIT_SECS = 80


@dataclass
class Tally:
    """What the agents and the sampler have seen."""

    right_verdicts: int = 0
    unknown_verdicts: int = 0
    wrong_answers: list[str] = field(default_factory=list)
    peak_mib: float = 0
    most_browsers: int = 0


def prepare(world: World, name: str) -> Path:
    folder: Path = world.root / name
    (folder / ".git").mkdir(parents=True)
    files = {
        "package.json": '{"type": "module"}',
        "tasks.toml": TASKS,
        "index.html": PAGE.format(name=name),
        "main.jsx": MAIN,
        "title.js": f"export const title = '{name}';",
    }
    for path, content in (files | BUILD_FILES).items():
        world.write(folder / path, content)
    world.link_packages(folder)
    return folder


def page_at(url: str) -> str:
    """Python resolves no name under `localhost`, so the name goes only in the header."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection("localhost", parts.port, timeout=WAIT_SECS)
    connection.request("GET", "/", headers={"Host": parts.netloc})
    return connection.getresponse().read().decode()


def work(world: World, folder: Path, tally: Tally) -> None:
    """One agent: it starts its server and its build, breaks its app, and mends it."""
    agent, name = world.mcp(cwd=folder), folder.name
    task = {"state": "starting"}
    while task["state"] == "starting":
        task = agent.call("task_ensure", name="web", wait_secs=WAIT_SECS)["task"]
    for url in (task["url"], task["named_url"]):
        if f"<title>{name}</title>" not in page_at(url):
            tally.wrong_answers.append(f"{url} is not the app of {name}")
    job = agent.call("task_run", name="build", command=BUILD, wait_secs=0)["task"]

    good = (folder / "title.js").read_text()
    for content, verdict in [(f"{good}\nthrow Error('in {name}.');", "broken"), (good, "ok")]:
        world.write(folder / "title.js", content)
        checked = agent.call("task_check", wait_secs=WAIT_SECS)
        is_own = all(f"in {name}." in problem["message"] for problem in checked["problems"])
        if checked["verdict"] == "unknown":
            tally.unknown_verdicts += 1
        elif checked["verdict"] == verdict and is_own:
            tally.right_verdicts += 1
        else:
            tally.wrong_answers.append(f"{name} should be {verdict}: {checked}")

    while job["alive"]:
        job = agent.call("task_wait", name="build", wait_secs=WAIT_SECS)["task"]
    if job["state"] != "completed":
        raise RuntimeError(f"the build failed: {agent.output('build')}")


def sample(world: World, tally: Tally, is_over: threading.Event) -> None:
    """A browser rewrites its environment, so it is known by its profile in the world's folder."""
    home, root = f"HOME={world.home}\0".encode(), str(world.root).encode()
    while not is_over.wait(1):
        mib, profiles = 0.0, set()
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                command = (entry / "cmdline").read_bytes()
                if root in command or home in (entry / "environ").read_bytes():
                    mib += memory_mib([int(entry.name)])
                    profiles.update(re.findall(rb"--user-data-dir=([^\0 ]+)", command))
        tally.peak_mib = max(tally.peak_mib, mib)
        tally.most_browsers = max(tally.most_browsers, len(profiles))


def measure(agents: int, slots: int | None) -> list[str]:
    tally, is_over = Tally(), threading.Event()
    with World() as world, ThreadPoolExecutor(agents + 1) as pool:
        if slots:
            world.settings(f"[queues.heavy]\nslots = {slots}\nmatch = ['vite build']")
        folders = [prepare(world, f"tree-{number}") for number in range(agents)]
        world.json("proxy", "start", "--port", "0")
        pool.submit(sample, world, tally, is_over)
        began = time.perf_counter()
        try:
            list(pool.map(lambda folder: work(world, folder, tally), folders))
            seconds = time.perf_counter() - began
        finally:
            is_over.set()
            world.cli("proxy", "stop")
    print(*tally.wrong_answers, sep="\n", file=sys.stderr)
    counts = [tally.most_browsers, tally.right_verdicts, tally.unknown_verdicts]
    queue = f"{slots} slots" if slots else "none"
    counts.append(len(tally.wrong_answers))
    return [queue, figure(seconds), figure(tally.peak_mib), *map(str, counts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=20)
    parser.add_argument("--slots", type=int, default=2)
    options = parser.parse_args()
    header = ["Queue", "Time, s", "Peak, MiB", "Browsers", "Right verdicts", "Unknown", "Wrong"]
    print_table(header, [measure(options.agents, slots) for slots in (None, options.slots)])


if __name__ == "__main__":
    main()
