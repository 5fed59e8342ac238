"""Tasks on another machine, which is a real sshd on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from sshd import Sshd
from support import BINARY, PATIENCE, World, eventually, fetch, is_alive

GATED = "echo begun; echo ran >> runs; until [ -e go ]; do sleep 0.1; done; echo ended; exit 3"
KINDS = ["taskward", "dash", "busybox", "posix"]
# All that a host needs. With only these it has no bash, no setsid and no way to make a group.
POSIX = "awk cat date dd env grep mkdir mkfifo nohup pwd rm sleep tail tr wc"


class Box:
    """A host called `box` in the world's ~/.ssh/config, with a chatty login."""

    def __init__(self, world, far, kind, password=None):
        self.world, self.project = world, far.project
        programs = far.root / "bin"
        programs.mkdir()
        path = f"{programs}:/usr/bin:/bin"
        if kind == "taskward":
            (programs / "taskward").symlink_to(BINARY)
        elif kind == "busybox":
            subprocess.run([shutil.which("busybox"), "--install", "-s", programs], check=True)
            path = programs
        else:
            (programs / "sh").symlink_to(shutil.which("dash"))
        if kind == "posix":
            for name in POSIX.split():
                (programs / name).symlink_to(shutil.which(name))
            path = programs
        login = f"""
            printf 'Last login: never {{"beat":'; echo 'You have mail.' >&2
            export HOME={far.home} TMPDIR={far.root}/tmp PATH={path}
            cd {far.project} && exec $SSH_ORIGINAL_COMMAND
        """
        self.sshd = Sshd(far.root / "sshd", login, password)
        world.write(world.home / ".ssh/config", self.sshd.client_config("box"))

    @contextmanager
    def master(self, password=""):
        """The user's own shared connection, which their config names."""
        config, path = self.world.home / ".ssh/config", self.world.root / "master"
        config.write_text(f"{config.read_text()}ControlMaster auto\nControlPath {path}\n")
        askpass = self.world.write("askpass", f"#!/bin/sh\necho {password}\n")
        askpass.chmod(0o755)
        env = self.world.env | {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        master = self.world.spawn("ssh", "-F", config, "-N", "box", env=env)
        eventually("the master is open", path.exists)
        yield
        master.terminate()
        master.wait()

    def start_gated(self, agent):
        ran = agent.call("task_run", host="box", name="job", command=GATED, wait_secs=0)
        eventually("the job runs", (self.project / "runs").exists)
        return ran


@pytest.fixture
def box(request, world):
    with World() as far:
        box = Box(world, far, getattr(request, "param", "taskward"))
        yield box
        (far.project / "go").touch()
        box.sshd.stop()


every_kind = pytest.mark.parametrize("box", KINDS, indirect=True)


@every_kind
def test_a_job_and_a_wait_outlive_their_connections(box, world, agent):
    ran = box.start_gated(agent)
    assert (ran["task"]["host"], ran["task"]["cwd"]) == ("box", str(box.project))
    begun = agent.call("task_wait", name="job", pattern="begun", wait_secs=PATIENCE)
    box.sshd.cut()
    assert agent.call("task_status", name="job")["task"]["state"] == "running"

    wait = agent.begin("task_wait", name="job", wait_secs=PATIENCE)
    assert [task["name"] for task in agent.call("task_list", host="box")["tasks"]] == ["job"]
    box.sshd.cut()
    (box.project / "go").touch()
    waited = agent.finish(wait)
    assert (waited["outcome"], waited["task"]["exit_code"]) == ("exited", 3)
    assert world.json("logs", "job", "--cursor", begun["cursor"])["stdout"] == "ended"
    assert (box.project / "runs").read_text() == "ran\n"


@every_kind
def test_stop_ends_the_whole_group(box, agent):
    command = "sleep 600 & echo $!; (sleep 600 & echo $!); echo up; wait"
    ran = agent.call("task_run", host="box", name="tree", command=command, wait_secs=0)
    agent.call("task_wait", name="tree", pattern="^up", wait_secs=PATIENCE)
    pids = [ran["task"]["pid"], *map(int, agent.output("tree").split()[:2])]
    assert all(map(is_alive, pids))
    assert agent.call("task_stop", name="tree")["status"] == "stopped"
    assert not any(map(is_alive, pids))
    assert agent.call("task_status", name="tree")["task"]["state"] == "stopped"


@every_kind
def test_no_shell_on_the_way_reads_what_is_given(box, agent):
    odd = "-n 'a' \"b\" $(echo > hit) `echo > hit` \\n\n é"
    (box.project / odd).mkdir()
    command = "printf %s \"$V\" > 'the\nvalue'"
    arguments = {"name": odd.replace("\n", ""), "cwd": odd, "env": {"V": odd}, "command": command}
    ran = agent.call("task_run", host="box", wait_secs=PATIENCE, **arguments)
    assert (ran["task"]["state"], ran["task"]["name"]) == ("completed", arguments["name"])
    assert (box.project / odd / "the\nvalue").read_text() == odd
    assert not list(box.project.rglob("hit"))


@pytest.mark.parametrize("box", ["dash", "busybox"], indirect=True)
def test_a_job_whose_host_restarted_is_lost(box, agent):
    job = box.start_gated(agent)["task"]["pid"]
    agent.call("task_wait", name="job", pattern="begun", wait_secs=PATIENCE)
    runner = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(job)]))
    os.killpg(os.getpgid(runner), signal.SIGKILL)
    os.killpg(job, signal.SIGKILL)
    agent.call("task_wait", name="job", wait_secs=PATIENCE)
    report = agent.call("task_status", name="job")
    assert (report["task"]["state"], report["output"]) == ("lost", "begun")
    assert "exit status" in report["legend"]["lost"]


def test_a_page_comes_through_the_url_before_and_after_the_host_was_away(box, agent):
    page = "hello\n" * 200_000
    (box.project / "index.html").write_text(page)
    command = f"{sys.executable} -m http.server --bind 127.0.0.1 0"
    task = agent.ensure("web", command, host="box")["task"]
    assert not task["url"].endswith(f":{task['ports'][0]}")
    assert fetch(task["url"]) == (200, page)
    assert box.sshd.logins() == 1

    agent.server.kill()
    box.sshd.stop()
    assert "Connection refused" in box.world.json("status", "web")["error"]["message"]
    box.sshd.start()
    assert fetch(task["url"]) == (200, page)
    assert box.world.json("status", "web")["task"]["url"] == task["url"]


def test_vite_on_the_host_gives_a_url_that_works_here(box, world, agent):
    world.link_packages(box.project)
    (box.project / "package.json").write_text('{"scripts": {"dev": "vite"}}')
    (box.project / "index.html").write_text(
        '<h1>hello from vite</h1><script type="module" src="/main.ts"></script>'
    )
    (box.project / "main.ts").write_text("")
    env = {"PATH": world.env["PATH"], "API_TOKEN": "made-up-token-4711"}
    task = agent.ensure("web", "npm run dev", host="box", env=env)["task"]
    assert "hello from vite" in fetch(task["url"]).text
    checked = agent.call("task_check", wait_secs=PATIENCE)
    assert checked["evidence"] == "GET / answered 200; loaded in a browser"

    (box.project / "main.ts").write_text("type Cart = object;\n\n(null as Cart).total;\n")
    for arguments in {}, {"name": "web", "screenshot": True}:
        broken = agent.call("task_check", wait_secs=PATIENCE, **arguments)
        [problem] = broken["problems"]
        assert (problem["file"], problem["line"], "pages" in broken) == ("main.ts", 3, False)
    assert os.path.getsize(broken["screenshot"]) > 0
    (box.project / "main.ts").write_text("throw new Error('bad made-up-token-4711');")
    broken = agent.call("task_check", wait_secs=PATIENCE)
    assert ("bad [API_TOKEN]" in str(broken), "made-up" in str(broken)) == (True, False), broken
    (box.project / "main.ts").write_text("")
    assert agent.call("task_check", wait_secs=PATIENCE)["verdict"] == "ok"


def test_more_tasks_and_connections_than_sshd_allows_sessions(box, agent):
    (box.project / "index.html").write_text("hello")
    command = f"{sys.executable} -m http.server --bind 127.0.0.1 0"
    urls = [agent.ensure(f"web{n}", command, host="box")["task"]["url"] for n in range(12)]
    port = urlsplit(urls[0]).port
    with ExitStack() as stack:
        for _ in range(12):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert [fetch(url) for url in urls] == [(200, "hello")] * 12
    assert box.sshd.logins() == 1
    assert "no more sessions" not in (box.sshd.folder / "log").read_text()


@pytest.mark.skipif(os.getuid() != 0, reason="a private shadow file needs root")
@pytest.mark.parametrize(("kind", "count"), [("taskward", 30), ("dash", 12)])
def test_many_tasks_use_the_users_master_to_a_host_that_wants_a_password(world, kind, count):
    if world.run("unshare", "--mount", "true").returncode:
        pytest.skip("there are no mount namespaces here")
    agent, names = world.mcp(), [f"job{number}" for number in range(count)]

    def for_each(tool, **arguments):
        calls = [agent.begin(tool, name=name, **arguments) for name in names]
        return [agent.finish(call) for call in calls]

    with World() as far, ExitStack() as stack:
        box = Box(world, far, kind, password="made-up")
        stack.callback(box.sshd.stop)
        assert "ControlMaster" in agent.refusal("task_list", "unreachable", host="box")
        with box.master("made-up"):
            for_each("task_run", host="box", command="echo up; exec sleep 300", wait_secs=0)
            waited = for_each("task_wait", pattern="up", wait_secs=PATIENCE)
            assert [it["task"]["state"] for it in waited] == ["running"] * count
            assert [it["status"] for it in for_each("task_stop")] == ["stopped"] * count
        assert not any(is_alive(it["task"]["pid"]) for it in waited)
        assert box.sshd.logins() == 1
        assert "no more sessions" not in (box.sshd.folder / "log").read_text()


def test_a_stall_loses_no_connection_and_no_wait(box, agent):
    (box.project / "index.html").write_text("hello")
    command = f"{sys.executable} -m http.server --bind 127.0.0.1 0"
    address = "127.0.0.1", urlsplit(agent.ensure("web", command, host="box")["task"]["url"]).port
    box.start_gated(agent)
    wait = agent.begin("task_wait", name="job", wait_secs=PATIENCE)
    with ExitStack() as stack:
        early = stack.enter_context(socket.create_connection(address, PATIENCE))
        early.sendall(b"GET / HTTP/1.0\r\n")
        agent.call("task_status", name="job")
        with box.sshd.stalled():
            late = stack.enter_context(socket.create_connection(address, PATIENCE))
            late.sendall(b"GET / HTTP/1.0\r\n")
            (box.project / "go").touch()
            # Longer than it takes to call a host unreachable.
            time.sleep(10)
        for connection in early, late:
            connection.sendall(b"\r\n")
            assert connection.makefile().read().endswith("hello")
    assert agent.finish(wait)["task"]["exit_code"] == 3


def test_a_wait_goes_on_when_its_connection_falls_silent_for_good(box, agent):
    """As after a change of networks, which leaves the user's master hanging too."""
    with box.master():
        box.start_gated(agent)
        wait = agent.begin("task_wait", name="job", wait_secs=PATIENCE)
        agent.call("task_status", name="job")
        assert box.sshd.logins() == 1
        box.sshd.cut(signal.SIGSTOP)
        (box.project / "go").touch()
        assert agent.finish(wait)["task"]["exit_code"] == 3


def test_an_unknown_host_key_is_refused_without_a_prompt(box, agent):
    box.sshd.known_hosts.write_text("")
    assert "Host key verification failed" in agent.refusal("task_list", "unreachable", host="box")
    assert box.sshd.known_hosts.read_text() == ""


def test_a_jump_host_is_used_and_never_prompts_either(box, world, agent):
    jump = Sshd(world.root / "jump", "exit 1")
    try:
        hop = box.sshd.client_config("box") + "ProxyJump jump\n"
        world.write(world.home / ".ssh/config", hop + jump.client_config("jump"))
        key = jump.known_hosts.read_text()
        jump.known_hosts.write_text("")
        askpass = world.write("askpass", f"#!/bin/sh\ntouch {world.project}/asked; echo yes\n")
        askpass.chmod(0o755)
        env = world.env | {"SSH_ASKPASS": str(askpass), "DISPLAY": ":0"}
        refused = world.json("list", "--host", "box", env=env)
        assert not (world.project / "asked").exists()
        assert "its jump host or ProxyCommand failed" in refused["error"]["message"]

        jump.known_hosts.write_text(key)
        ran = agent.call("task_run", host="box", command="echo through", wait_secs=PATIENCE)
        assert (ran["output"], jump.logins()) == ("through", 1)
    finally:
        jump.stop()


def test_a_host_that_never_speaks_gives_the_reason_of_ssh(world, agent):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        arguments = f"-F /dev/null -p {mute.getsockname()[1]}"
        world.settings(f"[hosts.mute]\nssh = '127.0.0.1'\nssh_args = '{arguments}'")
        assert "timed out" in agent.refusal("task_list", "unreachable", host="mute")


@pytest.mark.skipif(os.getuid() != 0, reason="a private sudoers file needs root")
@pytest.mark.parametrize("program", ["taskward", "missing"])
@pytest.mark.parametrize("may_kill", [True, False])
def test_stop_ends_the_processes_of_root_or_says_that_it_cannot(world, agent, program, may_kill):
    """The real sudo, as `nobody`, in a mount namespace whose sudoers file is the test's own."""
    if world.run("unshare", "--mount", "true").returncode:
        pytest.skip("there are no mount namespaces here")
    world.root.chmod(0o755)
    far = world.root / "far"
    far.mkdir()
    shutil.copy(BINARY, far / "taskward")
    shutil.chown(far, "nobody")
    allowed = "ALL" if may_kill else "SETENV: /usr/bin/bash, /bin/bash"
    sudoers = world.write("sudoers", f"Defaults !fqdn\nnobody ALL=(ALL) NOPASSWD: {allowed}\n")
    sudoers.chmod(0o440)
    door = f"""
        mount --bind {sudoers} /etc/sudoers && cd {far} && exec setpriv --reuid nobody \\
            --regid nogroup --clear-groups env -i HOME={far} TMPDIR={far} PATH=/usr/bin:/bin "$@"
    """
    prefix = ["unshare", "--mount", "sh", str(world.write("door", door))]
    world.settings(f"[hosts.box]\nexec = {prefix}\nprogram = '{far / program}'\nsudo = true")

    command = "trap '' TERM; sleep 600 & echo $(id -u) $V $$ $!; wait"
    agent.call("task_run", host="box", name="j", command=command, env={"V": "v"}, sudo=True)
    line = agent.call("task_wait", name="j", pattern=r"^\d", wait_secs=PATIENCE)["output"]
    assert line.startswith("0 v "), line
    pids = [int(pid) for pid in line.split()[2:]]
    try:
        if may_kill:
            assert agent.call("task_stop", name="j")["forced"]
            assert not any(map(is_alive, pids))
        else:
            assert "could not end pid" in agent.refusal("task_stop", "internal", name="j")
            assert all(map(is_alive, pids))
    finally:
        for pid in filter(is_alive, pids):
            os.kill(pid, signal.SIGKILL)
