"""Makes each edit and its revert, calls task_check at once, and scores the verdicts."""

import argparse
import json
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from apps import HERE, OWN_TOOLS, SUITE_TOOLS, App, Edit, Stack, add_selection, selected
from rig import Json, Mcp, print_table

WAIT_SECS = 120
MOST_UNKNOWN = 0.05
LEAST_BLAMED = 0.9
REPLY_LIMIT = 1024
TIMED_STACK, TIME_LIMIT_SECS = "vite-react", 1


@dataclass(frozen=True)
class Check:
    stack: str
    # The check after the start has no edit.
    edit: Edit | None
    truth: str
    reply: Json
    seconds: float

    @property
    def outcome(self) -> str:
        verdict = self.reply["verdict"]
        if verdict == self.truth:
            return "right"
        return "unknown" if verdict == "unknown" else f"false {verdict}"

    @property
    def text(self) -> str:
        return json.dumps(self.reply, separators=(",", ":"), ensure_ascii=False)

    @property
    def size(self) -> int:
        return len(self.text.encode())

    @property
    def found_fault(self) -> bool:
        return self.truth == "broken" and self.outcome == "right"

    @property
    def files(self) -> set[str]:
        return {problem.get("file") for problem in self.reply.get("problems", [])}

    @property
    def names_edited(self) -> bool:
        return bool(self.edit and self.files & self.edit.edited)

    @property
    def names_blamed(self) -> bool:
        return self.names_edited or bool(self.edit and self.files & set(self.edit.blame))


class Trial:
    """One stack under taskward."""

    def __init__(self, stack: Stack, app: App, options: argparse.Namespace) -> None:
        self.stack, self.app, self.verbose = stack, app, options.verbose
        self.agent = Mcp(app, str(options.binary), "mcp")
        self.cursors: dict[str, str] = {}
        self.checks: list[Check] = []

    def run(self) -> None:
        self.ensure()
        self.score("start", None, "ok")
        spoilt = False
        for edit in self.stack.edits:
            if spoilt:
                self.ensure(force=True)
                self.check()
            self.mark_logs()
            self.app.apply(edit)
            edited = self.score(edit.name, edit, "broken" if edit.breaks else "ok")
            self.mark_logs()
            self.app.revert(edit)
            if edit.ends_server:
                self.ensure()
            reverted = self.score(f"{edit.name}, reverted", edit, "ok")
            spoilt = {edited.outcome, reverted.outcome} != {"right"}

    def ensure(self, *, force: bool = False) -> None:
        for name in self.stack.tasks:
            self.agent.result("task_ensure", name=name, force=force, wait_secs=WAIT_SECS)

    def check(self) -> Json:
        return self.agent.result("task_check", wait_secs=WAIT_SECS)

    def score(self, step: str, edit: Edit | None, truth: str) -> Check:
        began = time.perf_counter()
        reply = self.check()
        check = Check(self.stack.name, edit, truth, reply, time.perf_counter() - began)
        self.checks.append(check)
        notes = [check.outcome]
        if check.found_fault and not check.names_blamed:
            notes.append("without the file")
        if check.size >= REPLY_LIMIT:
            notes.append(f"{check.size} bytes")
        print(f"{check.stack:13} {step:40} {truth:6} {check.seconds:6.2f} s  {', '.join(notes)}")
        if notes != ["right"]:
            print(f"    {check.text}")
            if self.verbose:
                self.print_logs()
        sys.stdout.flush()
        return check

    def mark_logs(self) -> None:
        for name in self.stack.tasks if self.verbose else ():
            self.cursors[name] = self.agent.result("task_logs", name=name, tail=1)["cursor"]

    def print_logs(self) -> None:
        for name in self.stack.tasks:
            since = {"cursor": self.cursors[name]} if name in self.cursors else {}
            logs = self.agent.result("task_logs", name=name, merged=True, **since)
            for line in logs.get("output", "").splitlines():
                print(f"    [{name}] {line}")


def measure(stack: Stack, options: argparse.Namespace) -> list[Check]:
    tools = SUITE_TOOLS if options.sample else OWN_TOOLS
    app = App(stack, tools, check_paths=not options.no_check_paths)
    try:
        trial = Trial(stack, app, options)
        try:
            trial.run()
        finally:
            trial.agent.close()
        return trial.checks
    finally:
        app.run(str(options.binary), "down")
        app.end_processes()
        app.remove()


def count(checks: list[Check], outcome: str) -> int:
    return sum(check.outcome == outcome for check in checks)


def warm_seconds(checks: list[Check]) -> list[float]:
    return [check.seconds for check in checks if check.edit]


OUTCOMES = ["right", "false ok", "false broken", "unknown"]
HEADER = ["Stack", "Checks", *(outcome.capitalize() for outcome in OUTCOMES)]
HEADER += ["Names the edited file", "Or one to blame", "Median s", "Slowest s", "Largest reply"]


def row(name: str, checks: list[Check]) -> list[str]:
    found = [check for check in checks if check.found_fault]
    naming = sum(it.names_edited for it in found), sum(it.names_blamed for it in found)
    seconds = warm_seconds(checks)
    return [
        name,
        str(len(checks)),
        *(str(count(checks, outcome)) for outcome in OUTCOMES),
        *(f"{named / len(found):.0%}" if found else "-" for named in naming),
        f"{statistics.median(seconds):.2f}",
        f"{max(seconds):.2f}",
        f"{max(check.size for check in checks)} B",
    ]


def missed_goals(checks: list[Check], *, timed: bool) -> list[str]:
    found = [check for check in checks if check.found_fault]
    seconds = warm_seconds([check for check in checks if timed and check.stack == TIMED_STACK])
    met = {
        "no false ok": count(checks, "false ok") == 0,
        "no false broken": count(checks, "false broken") == 0,
        f"at most {MOST_UNKNOWN:.0%} unknown": (
            count(checks, "unknown") <= MOST_UNKNOWN * len(checks)
        ),
        f"a file to blame in {LEAST_BLAMED:.0%} of broken": (
            sum(check.names_blamed for check in found) >= LEAST_BLAMED * len(found)
        ),
        f"replies under {REPLY_LIMIT} bytes": all(check.size < REPLY_LIMIT for check in checks),
        f"a median of at most {TIME_LIMIT_SECS} s on {TIMED_STACK}": (
            not seconds or statistics.median(seconds) <= TIME_LIMIT_SECS
        ),
    }
    return [goal for goal, is_met in met.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--binary", type=Path, default=HERE.parents[1] / "target/debug/taskward")
    add_selection(parser)
    parser.add_argument("--sample", action="store_true", help="only the subset for CI")
    parser.add_argument("--verbose", action="store_true", help="print the log of each miss")
    parser.add_argument(
        "--no-check-paths", action="store_true", help="for a binary that refuses that key"
    )
    options = parser.parse_args()
    options.binary = options.binary.resolve()
    if not options.binary.is_file():
        parser.error(f"{options.binary} is missing; build it, or pass --binary")
    stacks = selected(options)
    if options.sample:
        stacks = [it for stack in stacks if (it := stack.with_edits(stack.sample)).edits]
    if not stacks:
        parser.error("the sample has none of these edits")

    by_stack = {stack.name: measure(stack, options) for stack in stacks}
    checks = [check for checks in by_stack.values() for check in checks]
    print()
    print_table(HEADER, [*(row(*it) for it in by_stack.items()), row("All", checks)])
    missed = missed_goals(checks, timed=not options.sample)
    for goal in missed:
        print(f"missed: {goal}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
