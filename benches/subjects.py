"""Each supervisor behind one interface, driven as its own users would drive it."""

import json
import shutil
import time
from abc import ABC, abstractmethod
from pathlib import Path

from rig import Mcp, Sandbox

TASKWARD = str(Path(__file__).resolve().parent.parent / "target/dist/taskward")


class Subject(ABC):
    """A running supervisor that knows `tasks`, a map of names to shell commands."""

    name: str
    program: str
    speaks_mcp = False

    def __init__(self, tasks: dict[str, str], ports: dict[str, int] | None = None) -> None:
        self.tasks, self.ports = tasks, ports or {}
        self.sandbox = Sandbox()
        self.open()

    @classmethod
    def is_installed(cls) -> bool:
        return shutil.which(cls.program) is not None

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def start(self, task: str) -> None: ...

    @abstractmethod
    def stop(self, task: str) -> None: ...

    @abstractmethod
    def list(self) -> None: ...

    @abstractmethod
    def shut_down(self) -> None: ...

    def start_until_ready(self, task: str) -> None:
        raise NotImplementedError

    def wait(self, task: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.shut_down()
        self.sandbox.remove()

    def cli(self, *arguments: str) -> str:
        return self.sandbox.run(self.program, *arguments)

    def connect(self) -> Mcp:
        return Mcp(self.sandbox, self.program, "mcp")


class Taskward(Subject):
    name = "taskward"
    program = TASKWARD
    speaks_mcp = True

    def open(self) -> None:
        entries = (f"{name} = {json.dumps(command)}\n" for name, command in self.tasks.items())
        (self.sandbox.project / "tasks.toml").write_text("[tasks]\n" + "".join(entries))
        self.mcp = Mcp(self.sandbox, self.program, "mcp", "--live-tasks", "2000")

    def start(self, task: str) -> None:
        self.mcp.call("task_ensure", name=task, wait_secs=0)

    def start_until_ready(self, task: str) -> None:
        if b'"state":"ready"' not in self.mcp.call("task_ensure", name=task):
            raise RuntimeError("the task is not ready")

    def stop(self, task: str) -> None:
        self.mcp.call("task_stop", name=task)

    def list(self) -> None:
        self.mcp.call("task_list")

    def wait(self, task: str) -> None:
        self.mcp.call("task_wait", name=task)

    def shut_down(self) -> None:
        self.mcp.close()
        self.cli("down")


class Pitchfork(Subject):
    name = program = "pitchfork"
    speaks_mcp = True

    def open(self) -> None:
        root, lines = self.sandbox.root, []
        self.sandbox.env |= {
            "PITCHFORK_STATE_DIR": str(root / "state"),
            "PITCHFORK_CONFIG_DIR": str(root / "config"),
        }
        for name, command in self.tasks.items():
            ready = f"ready_port = {self.ports[name]}" if name in self.ports else "ready_delay = 0"
            lines += [f"[daemons.{name}]", f"run = {json.dumps(command)}", ready]
        (self.sandbox.project / "pitchfork.toml").write_text("\n".join(lines))
        self.daemon = self.sandbox.spawn(self.program, "supervisor", "run")
        while not any(path.is_socket() for path in root.rglob("*")):
            time.sleep(0.05)
        self.mcp = self.connect()

    def start(self, task: str) -> None:
        self.mcp.call("pitchfork_start", id=[task])

    start_until_ready = start

    def stop(self, task: str) -> None:
        self.mcp.call("pitchfork_stop", id=[task])

    def list(self) -> None:
        self.mcp.call("pitchfork_status")

    def wait(self, task: str) -> None:
        self.cli("wait", task)

    def shut_down(self) -> None:
        self.mcp.close()
        self.cli("stop", "--all")
        self.daemon.terminate()
        self.daemon.wait()


class Pueue(Subject):
    name = program = "pueue"

    def open(self) -> None:
        self.ids: dict[str, str] = {}
        self.daemon = self.sandbox.spawn("pueued")
        while "Group" not in self.cli("status"):
            time.sleep(0.05)
        self.cli("parallel", "0")

    def start(self, task: str) -> None:
        self.ids[task] = self.cli("add", "-i", "-p", "--", self.tasks[task]).strip()

    def stop(self, task: str) -> None:
        self.cli("kill", self.ids[task])

    def list(self) -> None:
        self.cli("status")

    def wait(self, task: str) -> None:
        self.cli("wait", self.ids[task])

    def shut_down(self) -> None:
        self.cli("kill", "--all")
        self.daemon.terminate()
        self.daemon.wait()


class Pm2(Subject):
    name = program = "pm2"

    def open(self) -> None:
        self.sandbox.env |= {
            "PM2_HOME": str(self.sandbox.root / "pm2"),
            "PM2_DISABLE_VERSION_CHECK": "1",
            "PM2_DISCRETE_MODE": "1",
            "PM2_NO_INTERACTION": "true",
        }
        self.cli("ping")

    def start(self, task: str) -> None:
        options = ["--name", task, "--interpreter", "none", "--no-autorestart"]
        self.cli("start", "/bin/sh", *options, "--", "-c", self.tasks[task])

    def stop(self, task: str) -> None:
        self.cli("delete", task)

    def list(self) -> None:
        self.cli("list")

    def shut_down(self) -> None:
        self.cli("kill")


class Supervisord(Subject):
    name = "supervisord"
    program = "supervisorctl"

    def open(self) -> None:
        socket = self.sandbox.root / "supervisor.sock"
        factory = "supervisor.rpcinterface:make_main_rpcinterface"
        lines = [
            f"[supervisord]\nnodaemon=true\n[unix_http_server]\nfile={socket}",
            f"[supervisorctl]\nserverurl=unix://{socket}",
            f"[rpcinterface:supervisor]\nsupervisor.rpcinterface_factory={factory}",
        ]
        for name, command in self.tasks.items():
            (self.sandbox.project / f"{name}.sh").write_text(command)
            lines.append(f"[program:{name}]\ncommand=sh {name}.sh")
            lines.append("autostart=false\nautorestart=false\nstartsecs=0")
        (self.sandbox.project / "supervisord.conf").write_text("\n".join(lines))
        self.daemon = self.sandbox.spawn("supervisord", "-c", "supervisord.conf")
        while not socket.exists():
            time.sleep(0.05)

    def start(self, task: str) -> None:
        self.cli("start", task)

    def stop(self, task: str) -> None:
        self.cli("stop", task)

    def list(self) -> None:
        self.cli("status")

    def shut_down(self) -> None:
        self.daemon.terminate()
        self.daemon.wait()


PEERS: list[type[Subject]] = [Pitchfork, Pueue, Pm2, Supervisord]
