"""A home folder, a temporary folder and a project, with every task stopped at the end."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from subprocess import DEVNULL, PIPE

from .client import Client
from .places import BINARY, NODE_MODULES, TOOLS, VENV
from .probes import PATIENCE

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "NEXT_TELEMETRY_DISABLED": "1",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}

# The packages are links, and Turbopack follows none that leaves its root. `agentUpgrade` would
# ask the internet for advisories.
NEXT_CONFIG = 'export default { turbopack: { root: "/" }, experimental: { agentUpgrade: false } };'


class World:
    def __init__(self):
        # Not under pytest's own folder: that one is closed to other users, and long for a socket.
        self.root = Path(tempfile.mkdtemp(prefix="tw-real-")).resolve()
        self.home = self.root / "home"
        self.project = self.root / "project"
        for folder in ["home", "tmp", "project/.git"]:
            (self.root / folder).mkdir(parents=True)
        path = [BINARY.parent, VENV / "bin", TOOLS / "node/bin", os.environ["PATH"]]
        # All that a process of this world inherits. A test may change it.
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "PATH": os.pathsep.join(map(str, path)),
            "LANG": "C.UTF-8",
            **OFFLINE,
        }
        if portable := os.environ.get("TASKWARD_PORTABLE"):
            self.env["TASKWARD_PORTABLE"] = portable
        self._children = []

    def write(self, path, content):
        """Writes a file, relative to the project, and returns its path."""
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return path

    def settings(self, content):
        self.write(self.home / ".config/taskward/config.toml", content)

    def npm_project(self, **scripts):
        """Gives the project a package.json with these scripts, and the installed packages."""
        self.write("package.json", json.dumps({"type": "module", "scripts": scripts}))
        self.link_packages(self.project)

    def link_packages(self, project):
        """One link for each package, so that the caches in `node_modules` stay in this world."""
        (project / "node_modules").mkdir()
        for package in NODE_MODULES.iterdir():
            (project / "node_modules" / package.name).symlink_to(package)

    def run(self, *command, **options):
        """Runs any program to its end, in the project."""
        stdin = {} if "input" in options else {"stdin": DEVNULL}
        defaults = {"capture_output": True, "timeout": 2 * PATIENCE, "check": False, **stdin}
        return subprocess.run(command, **self._options(defaults | options))  # noqa: PLW1510

    def spawn(self, *command, **options):
        """Starts any program in the project. It is killed with the world."""
        child = subprocess.Popen(command, **self._options({"stdin": DEVNULL} | options))
        self._children.append(child)
        return child

    def cli(self, *arguments, **options):
        return self.run(BINARY, *arguments, **options)

    def json(self, *arguments, **options):
        """What a command prints with `--json`."""
        ran = self.cli("--json", *arguments, **options)
        assert ran.stdout, ran.stderr
        return json.loads(ran.stdout)

    def mcp(self, *arguments, **options):
        return Client(self.spawn(BINARY, "mcp", *arguments, stdin=PIPE, stdout=PIPE, **options))

    def _options(self, options):
        return {"cwd": self.project, "env": self.env, "encoding": "utf-8"} | options

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Whatever this misses stops by itself once its project folder is gone."""
        for child in self._children:
            child.kill()
            child.wait()
        # The settings may name other hosts, or forbid what follows.
        shutil.rmtree(self.home / ".config/taskward", ignore_errors=True)
        try:
            tasks = self.json("list", "--all", cwd=self.root)["tasks"]
            for project in {task.get("project", self.root) for task in tasks if task["alive"]}:
                self.cli("stop", "--all", "--project", project, cwd=self.root)
        finally:
            shutil.rmtree(self.root, ignore_errors=True)
