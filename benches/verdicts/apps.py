"""The stacks and their edits as stacks/*.toml gives them, and a working copy of a stack's app."""

import argparse
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from rig import Json, Sandbox

HERE = Path(__file__).resolve().parent
OWN_TOOLS = HERE / ".tools"
SUITE_TOOLS = HERE.parents[1] / "tests/real/.tools"

IGNORED = "node_modules .next .nuxt .svelte-kit .astro .angular .turbo .react-router __pycache__"
ENV = {
    "ASTRO_TELEMETRY_DISABLED": "1",
    "LANG": "C.UTF-8",
    "NEXT_TELEMETRY_DISABLED": "1",
    "NG_CLI_ANALYTICS": "false",
    "NUXT_TELEMETRY_DISABLED": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "TURBO_TELEMETRY_DISABLED": "1",
    "npm_config_update_notifier": "false",
}


@dataclass(frozen=True)
class Edit:
    """One row of a stack's `breaking` or `harmless` table. README.md explains the keys."""

    name: str
    breaks: bool
    replace: list[list[str]] = field(default_factory=list)
    write: dict[str, str] = field(default_factory=dict)
    delete: list[str] = field(default_factory=list)
    blame: list[str] = field(default_factory=list)
    pages: list[str] = field(default_factory=list)
    seen_at_start: bool = False
    ends_server: bool = False

    @property
    def edited(self) -> set[str]:
        return {*(path for path, _, _ in self.replace), *self.write, *self.delete}

    def applied_to(self, files: dict[str, str]) -> dict[str, str | None]:
        """The new text of each file that it touches, or None for one that it deletes."""
        texts = dict(self.write)
        for path, old, new in self.replace:
            text = texts.get(path, files[path])
            if text.count(old) != 1:
                sys.exit(f"{self.name}: {path} must hold {old!r} exactly once")
            texts[path] = text.replace(old, new)
        return {**texts, **dict.fromkeys(self.delete)}


@dataclass(frozen=True)
class Stack:
    name: str
    pages: list[str]
    files: dict[str, str]
    edits: list[Edit]
    links: dict[str, str] = field(default_factory=dict)
    sample: list[str] = field(default_factory=list)
    reload_secs: float = 1

    @property
    def tasks(self) -> Json:
        tasks: Json = tomllib.loads(self.files["tasks.toml"])["tasks"]
        return tasks

    def with_edits(self, names: list[str]) -> "Stack":
        return replace(self, edits=[edit for edit in self.edits if edit.name in names])


def load(path: Path) -> Stack:
    table = tomllib.loads(path.read_text())
    breaking = [Edit(name, True, **keys) for name, keys in table.pop("breaking").items()]
    harmless = [Edit(name, False, **keys) for name, keys in table.pop("harmless").items()]
    # The two kinds are spread evenly, so that harmless edits also follow the errors of others.
    places = [
        (at / len(kind), edit) for kind in (breaking, harmless) for at, edit in enumerate(kind)
    ]
    edits = [edit for _, edit in sorted(places, key=lambda place: place[0])]
    return Stack(name=path.stem, edits=edits, **table)


def add_selection(parser: argparse.ArgumentParser) -> None:
    names = sorted(path.stem for path in HERE.glob("stacks/*.toml"))
    parser.add_argument("--stack", action="append", choices=names, help="only this stack")
    parser.add_argument("--edit", action="append", metavar="NAME", help="only this edit")


def selected(options: argparse.Namespace) -> list[Stack]:
    stacks = [load(path) for path in sorted(HERE.glob("stacks/*.toml"))]
    stacks = [it for it in stacks if not options.stack or it.name in options.stack]
    if options.edit:
        known = {edit.name for stack in stacks for edit in stack.edits}
        if unknown := set(options.edit) - known:
            sys.exit(f"no edit {', '.join(unknown)}; there are: {', '.join(sorted(known))}")
        stacks = [stack.with_edits(options.edit) for stack in stacks]
    return [stack for stack in stacks if stack.edits]


def free_ports(*names: str) -> dict[str, int]:
    with contextlib.ExitStack() as held:
        servers = {it: held.enter_context(socket.create_server(("127.0.0.1", 0))) for it in names}
        return {name: server.getsockname()[1] for name, server in servers.items()}


class App(Sandbox):
    """A stack's files and packages in a throwaway project."""

    def __init__(self, stack: Stack, tools: Path, *, check_paths: bool = True) -> None:
        if not (tools / "node_modules/.installed").exists():
            sys.exit(f"{tools} has no packages; run {HERE}/install")
        super().__init__()
        self.ports = free_ports("web", "api")
        folders = [self.project / "node_modules/.bin", tools / "venv/bin", SUITE_TOOLS / "node/bin"]
        self.env |= ENV | {"PATH": os.pathsep.join([*map(str, folders), self.env["PATH"]])}
        self.files = {".gitignore": IGNORED.replace(" ", "\n") + "\n", **stack.files}
        if not check_paths:
            self.files["tasks.toml"] = re.sub(r"(?m)^check_paths.*\n", "", self.files["tasks.toml"])
        self.run("git", "init")
        self.write(dict(self.files))
        if "package.json" in self.files:
            self.copy_packages(tools / "node_modules")
        for link, target in stack.links.items():
            (self.project / link).parent.mkdir(exist_ok=True)
            (self.project / link).symlink_to(target)

    def copy_packages(self, packages: Path) -> None:
        """Makes hard links or copies, since Turbopack refuses symbolic links out of its root."""
        paths = [str(packages), str(self.project)]
        if subprocess.run(["cp", "-al", *paths], capture_output=True, check=False).returncode:
            subprocess.run(["cp", "-a", *paths], check=True)

    def apply(self, edit: Edit) -> None:
        self.write(edit.applied_to(self.files))

    def revert(self, edit: Edit) -> None:
        self.write({path: self.files.get(path) for path in reversed(edit.applied_to(self.files))})

    def write(self, texts: dict[str, str | None]) -> None:
        for name, text in texts.items():
            path = self.project / name
            if text is None:
                path.unlink()
                with contextlib.suppress(OSError):
                    os.removedirs(path.parent)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(re.sub("@(WEB|API)_PORT@", self.port_for, text))

    def port_for(self, placeholder: re.Match[str]) -> str:
        return str(self.ports[placeholder[1].lower()])

    def end_processes(self) -> None:
        """Kills what is left of the processes that were started with this throwaway HOME."""
        for pid in self.supervisor_pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
