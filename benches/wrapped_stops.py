#!/usr/bin/env python3
"""Stops a server with a one-second clean-up many times under each wrapper.

Needs the programs that tests/real/install installs.
"""

import argparse
import statistics
import sys
from pathlib import Path

from rig import figure, millis, print_table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/real"))
from support import World, processes_in, wrappers  # type: ignore[import-not-found]


def measure(command: str, rounds: int) -> list[str]:
    finished, emptied, times = 0, 0, []
    with World() as world:
        for name, content in wrappers.FILES.items():
            world.write(name, content)
        world.link_packages(world.project)
        agent, cleaned = world.mcp(), world.project / "cleaned"
        for _ in range(rounds):
            cleaned.unlink(missing_ok=True)
            ensured = agent.ensure("web", command)
            if ensured["task"]["state"] != "ready":
                raise RuntimeError(f"{command} did not come up: {ensured}")
            times.append(millis(agent.call, "task_stop", name="web"))
            finished += cleaned.exists()
            emptied += not processes_in(world.project)
    counts = [f"{count} of {rounds}" for count in (finished, emptied)]
    return [f"`{command}`", *counts, figure(statistics.median(times)), figure(max(times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("command", nargs="*", help="in place of the usual five")
    options = parser.parse_args()
    rows = [measure(command, options.rounds) for command in options.command or wrappers.COMMANDS]
    print_table(["Command", "Clean-up finished", "No process left", "Median, ms", "Slowest"], rows)


if __name__ == "__main__":
    main()
