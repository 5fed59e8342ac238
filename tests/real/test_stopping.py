"""What a stop ends, what it spares, and whether it lets real programs finish their work."""

import contextlib
import os
import signal

import pytest

from support import (
    PATIENCE,
    eventually,
    fetch,
    free_port,
    is_alive,
    is_listening,
    processes_in,
    wrappers,
)

CELERY = """\
import pathlib, time

import celery

folders = {"data_folder_in": "queue", "data_folder_out": "queue"}
app = celery.Celery(broker="filesystem://", broker_transport_options=folders)


@app.task
def work():
    pathlib.Path("begun").touch()
    time.sleep(1.5)
    pathlib.Path("finished").touch()
"""

WSGI = """\
import os, pathlib, time


def app(request, respond):
    if request["PATH_INFO"] == "/slow":
        pathlib.Path("begun").touch()
        time.sleep(1)
    respond("200 OK", [])
    return [str(os.getppid()).encode()]
"""


@pytest.fixture(autouse=True)
def _end_released_daemons(world):
    yield
    world.cli("stop", "--all")
    for pid in processes_in(world.root):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("command", wrappers.COMMANDS)
def test_a_clean_up_finishes_under_a_wrapper(world, agent, command):
    for name, content in wrappers.FILES.items():
        world.write(name, content)
    world.link_packages(world.project)
    assert agent.ensure("web", command)["task"]["state"] == "ready"
    assert agent.call("task_stop", name="web") == {"status": "stopped", "name": "web"}
    assert (world.project / "cleaned").exists()
    assert processes_in(world.project) == []


def test_celery_finishes_the_job_in_hand(world, agent):
    world.write("jobs.py", CELERY)
    (world.project / "queue").mkdir()
    command = "celery -A jobs worker --concurrency 1 --loglevel info"
    world.write("tasks.toml", f"[tasks.worker]\ncommand = '{command}'\nstop_timeout = 30")
    assert agent.ensure("worker", ready_log="ready\\.")["task"]["state"] == "ready"
    world.run("python", "-c", "import jobs; jobs.work.delay()", check=True)
    eventually("the job has begun", (world.project / "begun").exists)
    assert "forced" not in agent.call("task_stop", name="worker")
    assert (world.project / "finished").exists()
    assert processes_in(world.project) == []


def test_gunicorn_hands_over_to_a_new_master_and_then_answers_its_last_request(world, agent):
    world.write("app.py", WSGI)
    port = free_port()
    task = agent.ensure("web", f"gunicorn --bind 127.0.0.1:{port} app:app")["task"]
    url, old = task["url"], task["pid"]
    os.kill(old, signal.SIGUSR2)
    eventually("the new master serves", lambda: fetch(url).text != str(old))
    os.kill(old, signal.SIGTERM)
    eventually("the old master has gone", lambda: not is_alive(old))
    again = agent.ensure("web")
    assert (again["status"], again["task"]["state"]) == ("already_running", "ready")

    get = f"import urllib.request as it; it.urlopen('http://127.0.0.1:{port}/slow').read()"
    client = world.spawn("python", "-c", get)
    eventually("the request has begun", (world.project / "begun").exists)
    assert "forced" not in agent.call("task_stop", name="web")
    assert client.wait() == 0
    assert not is_listening(port)


def test_tmux_outlives_the_job_that_started_it_with_all_that_a_person_ran_there(world):
    world.env["TMUX_TMPDIR"] = str(world.root / "tmp")
    agent = world.mcp()
    command = "tmux new -d -s build 'sleep 600'; touch up; until [ -e go ]; do sleep 0.05; done"
    agent.call("task_run", name="job", command=command, wait_secs=0)
    eventually("tmux runs", (world.project / "up").exists)
    work = "(setsid sh -c 'echo $$ > pid; exec sleep 600' &); sleep 600"
    world.run("tmux", "new", "-d", "-s", "mine", work, check=True)
    pid_file = world.project / "pid"
    detached = int(eventually("the work runs", lambda: pid_file.exists() and pid_file.read_text()))
    world.write("go", "")
    task = agent.call("task_wait", name="job", wait_secs=PATIENCE)["task"]
    assert (task["state"], task["released"][0].split()[0]) == ("completed", "tmux")
    assert world.run("tmux", "has-session", "-t", "mine").returncode == 0
    assert is_alive(detached)


def test_sccache_is_released_unless_it_is_the_service(world):
    port = free_port()
    world.env["SCCACHE_SERVER_PORT"] = str(port)
    world.write("a.c", "int a;")
    agent = world.mcp()
    task = agent.ensure("watch", "sccache cc -c a.c && touch built && sleep 600")["task"]
    eventually("the file is built", (world.project / "built").exists)
    assert (task["state"], task.get("ports")) == ("running", None)
    agent.call("task_stop", name="watch")
    assert is_listening(port)
    world.run("sccache", "--stop-server", check=True)
    eventually("the server has gone", lambda: not is_listening(port))

    agent.ensure("cache", "sccache --start-server")
    assert agent.call("task_status", name="cache")["task"]["alive"]
    agent.call("task_stop", name="cache")
    assert not is_listening(port)
