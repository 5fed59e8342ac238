#!/usr/bin/env python3
"""What a warm call costs on a host, against the same call here. The host is an sshd on loopback."""

import argparse
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rig import IDLE_TASK, Mcp, Sandbox, figure, median_millis, print_table

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.append(str(REPOSITORY))

from tests.real.sshd import Sshd  # noqa: E402 (it is found through the line above)

ROUNDS = 51
GOAL_MILLIS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "target/dist/taskward")
    program = str(parser.parse_args().binary.resolve())
    here, there = Sandbox(), Sandbox()
    exports = shlex.join(f"{name}={value}" for name, value in there.env.items())
    sshd = Sshd(
        there.root / "sshd", f"cd {there.project}; exec env {exports} $SSH_ORIGINAL_COMMAND"
    )
    try:
        config = here.root / "ssh_config"
        config.write_text(sshd.client_config("box"))
        settings = Path(here.env["HOME"], ".config/taskward/config.toml")
        settings.parent.mkdir(parents=True)
        settings.write_text(f"[hosts.box]\nssh_args = ['-F', '{config}']\nprogram = '{program}'")
        rows = [
            [call, figure(near), figure(far), figure(far - near), str(GOAL_MILLIS)]
            for call, near, far in measure(here, program)
        ]
        print_table(["Warm call", "Here, ms", "On the host, ms", "More, ms", "Goal"], rows)
    finally:
        here.run(program, "stop", "--all")
        sshd.stop()
        here.remove()
        there.remove()


def measure(here: Sandbox, program: str) -> Iterator[tuple[str, float, float]]:
    with closing(Mcp(here, program, "mcp")) as mcp:
        for name, host in [("near", None), ("far", "box")]:
            mcp.call("task_ensure", name=name, host=host, command=f"seq 100; {IDLE_TASK}")
        for tool in ("task_ensure", "task_status", "task_logs"):
            near, far = (median_millis(ROUNDS, mcp.call, tool, name=it) for it in ("near", "far"))
            yield f"`{tool}`", near, far
        near, far = (
            median_millis(ROUNDS, mcp.call, "task_run", command="true", host=host)
            for host in (None, "box")
        )
        yield "`task_run` of `true`", near, far

    def logs(name: str) -> None:
        if not here.run(program, "logs", name).endswith("100\n"):
            raise RuntimeError(f"the logs of {name} did not come")

    near, far = (median_millis(ROUNDS, logs, name) for name in ("near", "far"))
    yield "`taskward logs`, as a new process", near, far


if __name__ == "__main__":
    main()
