"""A machine that fails: each fault has a clear message, and costs no task its result.

The faults are staged in private namespaces, so nothing about the real machine changes.
"""

import json
import os
import shutil
import socket
from datetime import UTC, datetime
from pathlib import Path
from subprocess import PIPE

import pytest

from support import BINARY, HERE, Client, eventually, free_port, is_alive

UNSHARE = ["unshare", "--user", "--map-root-user"]
ENDS_ON_GO = "echo first; until test -e go; do sleep 0.05; done; seq 5000; echo last; exit 7"
CAPPED = ["prlimit", f"--data={256 << 20}", "--cpu=30"]
DAY = 24 * 3600


class Shell:
    """taskward in a world, behind a program that changes its surroundings."""

    def __init__(self, world, *prefix, binary=BINARY):
        self.world, self.prefix, self.binary = world, prefix, binary

    def sh(self, script):
        ran = self.world.run(*self.prefix, "sh", "-ec", script)
        assert ran.returncode == 0, ran.stderr

    def cli(self, *arguments):
        return self.world.run(*self.prefix, self.binary, *arguments)

    def json(self, *arguments):
        ran = self.cli("--json", *arguments)
        assert ran.stdout, ran.stderr
        return json.loads(ran.stdout)

    def refusal(self, *arguments):
        answer = self.json(*arguments)
        assert "error" in answer, answer
        return answer["error"]["message"]

    def mcp(self):
        return Client(self.world.spawn(*self.prefix, self.binary, "mcp", stdin=PIPE, stdout=PIPE))

    def start_job(self, name="job"):
        """Starts a job that ends with 7 once the file `go` exists."""
        self.json("run", "--name", name, "--wait-secs", "0", "--", ENDS_ON_GO)
        return self.json("wait", name, "--until", "match", "--pattern", "first")["task"]

    def finish_job(self):
        self.world.write("go", "")
        ended = self.json("wait", "job", "--wait-secs", "60")
        assert ended["task"]["exit_code"] == 7, ended
        return ended


@pytest.fixture
def box(world):
    """A shell with mounts and limits of its own."""
    holder = world.spawn(*UNSHARE, "--mount", "sh", "-c", "echo; read _", stdin=PIPE, stdout=PIPE)
    if not holder.stdout.readline():
        pytest.skip("this machine allows no user namespaces")
    enter = ["--user", "--mount", "--preserve-credentials", f"--wd={world.project}"]
    shell = Shell(world, "nsenter", f"--target={holder.pid}", *enter)
    yield shell
    shell.cli("stop", "--all")


def compile_c(world, name, *flags):
    built = world.root / name
    ran = world.run("cc", *flags, "-o", built, HERE / f"faults/{name}.c")
    assert ran.returncode == 0, ran.stderr
    return built


def fill(folder):
    return f"cat /dev/zero >> {folder}/filler || true"


def test_a_full_disk_under_the_state(box):
    box.sh("mount -t tmpfs -o size=256k full $HOME")
    box.start_job()
    other = box.json("ensure", "other", "--wait-secs", "0", "--", "sleep 600")["task"]
    box.sh(fill("$HOME"))

    message = box.refusal("run", "--name", "late", "--", "touch started")
    assert "No space left" in message
    assert "free some disk space" in message
    assert not (box.world.project / "started").exists()
    assert box.finish_job()["output"].endswith("last")
    box.sh(fill("$HOME"))
    assert box.json("stop", "other")["status"] == "stopped"
    assert not is_alive(other["pid"])
    states = {task["name"]: task["state"] for task in box.json("list", "--all")["tasks"]}
    assert states == {"job": "failed", "other": "stopped"}

    box.sh("rm $HOME/filler")
    assert box.json("run", "--name", "late", "--wait-secs", "60", "--", "true")["task"]["run"] == 1


def test_a_death_and_a_restart_are_seen_while_the_state_cannot_be_written(box):
    box.sh("mount -t tmpfs -o size=256k full $HOME")
    entry = "command = 'echo up; exec sleep 600'\nready_log = 'up'\nwatch = ['*.py']"
    box.world.write("tasks.toml", f"[tasks.web]\n{entry}")
    first = box.json("ensure", "web")["task"]
    box.sh(fill("$HOME"))

    def listed():
        return box.json("list")["tasks"][0]

    os.kill(first["pid"], 9)
    eventually("its death is listed", lambda: listed()["state"] == "backoff")
    assert box.json("logs", "web")["stdout"] == "up"
    box.world.write("app.py", "")
    eventually("its restart is listed", lambda: listed()["state"] == "ready")
    assert listed()["run"] == box.json("status", "web")["task"]["run"] > 1


def test_a_full_disk_under_the_logs(box):
    box.sh("mount -t tmpfs -o size=256k full $TMPDIR")
    box.start_job()
    cursor = box.json("logs", "job")["cursor"]
    box.sh(fill("$TMPDIR"))

    box.finish_job()
    page = {"cursor": cursor, "more": True}
    while page.get("more"):
        page = box.json("logs", "job", "--tail", "1000", "--cursor", page["cursor"])
    assert page["skipped_bytes"] > 0
    late = box.json("run", "--wait-secs", "60", "--", "echo all of it")
    assert (late["task"]["exit_code"], late["output"]) == (0, "all of it")


def test_a_full_disk_under_the_logs_still_gives_the_last_lines(box):
    box.sh("mount -t tmpfs -o size=256k full $TMPDIR")
    box.start_job()
    box.sh(fill("$TMPDIR"))
    assert box.finish_job()["output"].endswith("last")


def test_a_read_only_home(box):
    outside = Shell(box.world)
    outside.start_job()
    box.sh("mount --bind $HOME $HOME; mount -o remount,bind,ro $HOME")

    message = box.refusal("run", "--name", "late", "--", "touch started")
    assert "Read-only file system" in message
    assert "TASKWARD_HOME" in message
    assert not (box.world.project / "started").exists()
    assert [task["alive"] for task in box.json("list")["tasks"]] == [True]
    assert box.json("logs", "job")["stdout"] == "first"
    box.finish_job()

    box.world.env["TASKWARD_HOME"] = str(box.world.root / "elsewhere")
    assert box.json("run", "--wait-secs", "60", "--", "echo works")["output"] == "works"


def test_every_shortage_of_descriptors_at_a_start_is_named(world):
    outcomes = set()
    for limit in range(8, 40):
        shell = Shell(world, "prlimit", f"--nofile={limit}")
        words = ["run", "--name", str(limit), "--wait-secs", "60", "--", "echo done; exit 7"]
        ran = shell.cli("--json", *words)
        said = ran.stdout + ran.stderr
        assert "panicked" not in said, limit
        outcomes.add(has_run := '"exit_code":7' in said)
        assert '"output":"done"' in said if has_run else "open files" in said, (limit, said)
    assert outcomes == {False, True}
    assert not any(task["alive"] for task in world.json("list")["tasks"])


def test_more_waiters_than_its_keeper_has_descriptors_do_not_blind_a_stop(world, agent):
    scarce = Shell(world, "prlimit", "--nofile=64")
    command = "sleep 600 & echo $! > child; echo up; wait"
    scarce.json("ensure", "t", "--ready-log", "up", "--", command)
    waits = [agent.begin("task_wait", name="t", wait_secs=60) for _ in range(80)]

    assert agent.call("task_stop", name="t")["status"] == "stopped"
    assert not is_alive(int((world.project / "child").read_text()))
    assert {agent.finish(wait)["task"]["state"] for wait in waits} == {"stopped"}


def test_without_inotify_instances_changes_are_still_noticed(box):
    box.sh("echo 0 > /proc/sys/user/max_inotify_instances")
    entry = "[tasks.t]\ncommand = 'echo up; sleep {}'\nready_log = 'up'\nwatch = ['*.txt']"
    box.world.write("tasks.toml", entry.format(600))
    agent, notices = box.mcp(), []

    def run_after(tool):
        answer = agent.call(tool, name="t")
        notices.extend(answer.get("notices", []))
        return answer["task"]["run"]

    run_after("task_ensure")
    eventually("it says so", lambda: run_after("task_status") and notices)
    assert "notices changes late" in notices[0]
    assert "inotify" in notices[0]
    box.world.write("new.txt", "")
    eventually("the watched file restarts it", lambda: run_after("task_status") == 2)
    box.world.write("tasks.toml", entry.format(6000))
    eventually("the task file restarts it", lambda: run_after("task_status") == 3)


@pytest.mark.parametrize("jump", [-400 * DAY, -3600, 3600, 400 * DAY])
def test_a_clock_that_jumps(box, jump):
    world = box.world
    library = compile_c(world, "clock", "-shared", "-fPIC")
    # A keeper inherits no LD_PRELOAD.
    layer = world.write(world.root / "etc/ld.so.preload", str(library)).parent
    box.sh(f"mount -t overlay -o ro,lowerdir={layer}:/etc overlay /etc")
    limits = "timeout = '10m'\nidle_timeout = '10m'\nready_log = 'up'"
    world.write("tasks.toml", f"[tasks.t]\ncommand = 'echo up; sleep 600'\n{limits}")
    service = box.json("ensure", "t")["task"]
    box.start_job()
    agent = box.mcp()
    cursor = agent.call("task_logs", name="job")["cursor"]
    wait = agent.begin("task_wait", name="job", wait_secs=60)

    (world.home / "clock").symlink_to(str(jump))
    assert agent.call("task_wait", name="t", wait_secs=0.3)["outcome"] == "timeout"
    world.write("go", "")
    ended = agent.finish(wait)["task"]
    assert ended["exit_code"] == 7
    shift = datetime.fromisoformat(ended["ended_at"]) - datetime.now(UTC)
    assert shift.total_seconds() == pytest.approx(jump, abs=600), "the keeper saw the jump"
    assert agent.call("task_logs", name="job", cursor=cursor, tail=2)["stdout"] == "1\n2"
    tasks = {task["name"]: task for task in agent.call("task_list")["tasks"]}
    assert (tasks["t"]["state"], tasks["t"]["pid"]) == ("ready", service["pid"])
    assert tasks["job"]["exit_code"] == 7
    assert agent.call("task_stop", name="t")["status"] == "stopped"


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
def test_a_user_who_is_not_root(world):
    nobody = 65534
    binary = shutil.copy(BINARY, world.root)
    for path in [world.root, *world.root.rglob("*")]:
        os.chown(path, nobody, nobody)
    ids = [f"--reuid={nobody}", f"--regid={nobody}", "--clear-groups"]
    user = Shell(world, "setpriv", *ids, binary=binary)

    command = "exec busybox httpd -f -p 127.0.0.1:$PORT"
    web = user.json("ensure", "web", "--port", "0", "--wait-secs", "60", "--", command)["task"]
    assert web["state"] == "ready"
    user.start_job()
    user.finish_job()
    with socket.create_server(("127.0.0.1", port := free_port())):
        message = user.refusal("ensure", "clash", "--port", str(port), "--", command)
    assert "a process that this user cannot see" in message

    # What `sudo taskward` leaves behind.
    state = world.home / ".local/state/taskward"
    os.chown(state, 0, 0)
    assert f"{state}/format: Permission denied" in user.refusal("list")
    os.chown(state, nobody, nobody)
    assert user.json("stop", "web")["status"] == "stopped"
    assert not is_alive(web["pid"])


@pytest.mark.parametrize("denied", ["socket", "connect"])
@pytest.mark.parametrize("hides_pids", [False, True])
def test_a_sandbox_without_unix_sockets_reads_and_says_why_it_cannot_write(box, denied, hides_pids):
    world = box.world
    hiding = [*UNSHARE, "--pid", "--fork", "--mount-proc"] if hides_pids else []
    sandbox = Shell(world, *hiding, compile_c(world, "deny"), denied)
    job = Shell(world).start_job()

    assert [task["state"] for task in sandbox.json("list")["tasks"]] == ["running"]
    assert sandbox.json("status", "job")["task"]["pid"] == job["pid"]
    assert sandbox.json("logs", "job")["stdout"] == "first"
    for words in [
        ["stop", "job"],
        ["stop", "--all", "--purge"],
        ["restart", "job"],
        ["input", "job", "--signal", "INT"],
        ["run", "--", "touch started"],
        ["ensure", "new", "--port", "0", "--", "touch started"],
    ]:
        assert "sandbox that denies Unix sockets" in sandbox.refusal(*words), words
    assert is_alive(job["pid"])
    assert not (world.project / "started").exists()
    sandbox.finish_job()
    assert [task["name"] for task in world.json("list", "--all")["tasks"]] == ["job"]


def test_another_pid_namespace_works_through_the_keeper(box):
    inner = Shell(box.world, *UNSHARE, "--pid", "--fork", "--mount-proc")
    words = ["ensure", "t", "--ready-log", "up", "--", "echo up; sleep 600"]
    task = box.world.json(*words)["task"]

    assert inner.json(*words)["status"] == "already_running"
    seen = inner.json("status", "t")["task"]
    assert seen["state"] == "ready"
    assert "memory_bytes" not in seen, "it cannot be measured from there"
    assert inner.json("stop", "t")["status"] == "stopped"
    assert not is_alive(task["pid"])


def test_a_task_of_another_container_is_said_to_run_there(box):
    world = box.world
    serve = "exec python3 -m http.server $PORT -b 127.0.0.1"
    assert "hint" not in world.json("ensure", "web", "--port", "0", "--", serve)
    world.json("run", "--name", "job", "--", "seq 100")
    logs = Path(world.json("status", "job")["task"]["log_path"]).parents[1]
    own = 'hostname second && mount -t tmpfs none "$0" && exec "$@"'
    second = Shell(world, *UNSHARE, "--net", "--uts", "--mount", "sh", "-c", own, logs)

    there = f"another container or machine ({socket.gethostname()})"
    for words in ["ensure web", "status web", "wait web --until ready", "list", "check web"]:
        assert f"web runs in {there}" in second.json(*words.split())["hint"], words
    assert second.json("check")["verdict"] == "unknown"
    for name in ["web", "job"]:
        assert f"written in {there}" in second.json("logs", name)["hint"]
    assert second.json("logs", "job")["stdout"].endswith("100")
    assert second.json("stop", "web")["status"] == "stopped"


def make_huge(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(64 << 30)


@pytest.mark.parametrize("path", ["tasks.toml", ".env", "../home/.config/taskward/config.toml"])
@pytest.mark.parametrize("make", [make_huge, os.mkfifo, lambda it: it.symlink_to("/dev/zero")])
def test_a_file_without_end_is_refused(world, path, make):
    world.settings("")
    world.write("tasks.toml", "[tasks.t]\ncommand = 'touch started'\nenv_file = '.env'")
    (path := world.project / path).unlink(missing_ok=True)
    make(path)
    assert path.name in Shell(world, *CAPPED).refusal("ensure", "t")
    assert not (world.project / "started").exists()


def test_input_past_each_limit_is_refused_and_the_server_goes_on(world):
    world.settings("[limits]\nlive_tasks = 1")
    agent = Shell(world, *CAPPED).mcp()
    task = agent.call("task_run", name="t", command="sleep 600", interactive=True, wait_secs=0)
    long = "x" * (2 << 20)
    for tool, code, arguments, words in [
        ("task_run", "limit", {"command": long}, "64 KiB"),
        ("task_run", "limit", {"command": "true"}, "limits.live_tasks"),
        ("task_input", "limit", {"name": "t", "input": long}, "1 MiB"),
        ("task_status", "invalid_argument", {"name": long}, "too long"),
        ("task_status", "invalid_argument", {long: 1}, "unknown argument"),
        ("task_status", "invalid_argument", {"name": "t", "cwd": long}, "cannot be used"),
        ("task_logs", "invalid_argument", {"name": "t", "cursor": long}, "not a cursor"),
        ("task_logs", "invalid_argument", {"name": "t", "tail": 10**30}, "1 to 1000"),
        ("task_logs", "invalid_argument", {"name": "t", "grep": "(a{999}){999}"}, "grep"),
        ("task_wait", "invalid_argument", {"name": "t", "wait_secs": 1e300}, "0 to 3600"),
    ]:
        message = agent.refusal(tool, code, **arguments)
        assert words in message
        assert len(message) < 700
    for content, words in [
        ("[tasks]\n" + "".join(f"t{n} = 'true'\n" for n in range(1001)), "1,000"),
        ("a = " + "[" * 500_000, "tasks.toml"),
        ("[" + "a." * 400_000 + "a]", "tasks.toml"),
    ]:
        world.write("tasks.toml", content)
        assert words in agent.call("task_list")["config_error"].replace("1000", "1,000")
    assert is_alive(task["task"]["pid"])


def test_an_endless_line_of_output_fits_the_log_and_the_reply(world):
    agent = Shell(world, *CAPPED).mcp()
    command = "head -c 400M /dev/zero | tr '\\0' x; echo; echo last; exit 7"
    ran = agent.call("task_run", name="t", command=command, wait_secs=90)
    assert (ran["task"]["exit_code"], ran["output"][-4:]) == (7, "last")
    assert len(ran["output"]) <= 8 << 10
    assert len(agent.output("t").encode()) <= 32 << 10
    assert sum(it.stat().st_size for it in world.root.glob("tmp/*/*/*")) <= 32 << 20


def test_an_endless_line_on_the_servers_stdin_is_refused(world):
    server = world.spawn(*CAPPED, BINARY, "mcp", stdin=PIPE, stdout=PIPE, stderr=PIPE)
    server.stdin.write('{"jsonrpc": "2.0", "id": 7, "method": "ping", "params": {"a": "')
    for _ in range(512):
        server.stdin.write("x" * (1 << 20))
    server.stdin.write('"}}\n{"jsonrpc": "2.0", "id": 8, "method": "ping"}\n')
    server.stdin.flush()
    refusal, answer = (json.loads(server.stdout.readline()) for _ in range(2))
    assert (refusal["id"], refusal["error"]["code"]) == (7, -32600)
    assert (answer["id"], answer["result"]) == (8, {})


HIDES_ITSELF = """
import ctypes, os, signal, sys, time
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
if sys.argv[1] == "deaf":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("up", os.getpid())
time.sleep(600)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
@pytest.mark.parametrize(
    ("portable", "command"),
    [("0", "hides plain; :"), ("1", "hides deaf; :"), ("1", "exec hides plain")],
)
def test_a_process_that_the_system_hides_is_stopped_too(world, portable, command):
    private_proc = 'mount -t proc -o hidepid=2 proc /proc && exec "$@"'
    hiding = ["unshare", "--mount", "sh", "-c", private_proc, "sh"]
    if world.run(*hiding, "true").returncode:
        pytest.skip("this machine allows no private /proc")
    command = command.replace("hides", "/usr/bin/python3 hides.py")
    world.write("hides.py", HIDES_ITSELF)
    world.write("tasks.toml", f"[tasks.t]\ncommand = '{command}'\nstop_timeout = 0.5")
    nobody, binary = 65534, shutil.copy(BINARY, world.root)
    for path in [world.root, *world.root.rglob("*")]:
        os.chown(path, nobody, nobody)
    world.env["TASKWARD_PORTABLE"] = portable
    user = ["setpriv", f"--reuid={nobody}", f"--regid={nobody}", "--clear-groups"]
    shell = Shell(world, *hiding, *user, binary=binary)
    shell.json("ensure", "t", "--wait-secs", "0")
    shell.json("wait", "t", "--until", "match", "--pattern", r"up \d+")
    pid = int(shell.cli("logs", "t").stdout.split()[-1])

    stopped = shell.json("stop", "t")

    assert (stopped["status"], is_alive(pid)) == ("stopped", False)
    assert stopped.get("forced", False) == ("deaf" in command)
