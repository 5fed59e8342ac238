"""Python programs, of which taskward is told nothing but the command."""

import socket

import pytest

from support import fetch, free_port, is_listening, processes_in

FLASK = """\
import flask

app = flask.Flask(__name__)
app.get("/")(lambda: "hello from flask")
"""

ASGI = """\
async def app(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"hello from uvicorn"})
"""

# What `python -m http.server` does by chance, this does every time.
LATE_ANNOUNCER = """\
import select, socket

server = socket.create_server(("127.0.0.1", 0))
while True:
    with server.accept()[0] as client:
        client.recv(65536)
        print(f"http://127.0.0.1:{server.getsockname()[1]}/")
        if select.select([client], [], [], 0.3)[0]:
            print("the client hung up")
        else:
            client.sendall(b"HTTP/1.0 204 No Content\\r\\n\\r\\n")
"""


def django(world, port):
    world.run("django-admin", "startproject", "shop", ".", check=True)
    return f"python manage.py runserver {port}", "The install worked successfully"


def flask(world, port):
    world.write("app.py", FLASK)
    return f"flask run --debug --port {port}", "hello from flask"


def uvicorn(world, port):
    world.write("app.py", ASGI)
    return f"uvicorn app:app --reload --port {port}", "hello from uvicorn"


each_framework = pytest.mark.parametrize("framework", [django, flask, uvicorn])


@each_framework
def test_a_reloading_server_gives_a_url_that_answers_and_stops_whole(world, agent, framework):
    port = free_port()
    command, greeting = framework(world, port)

    task = agent.ensure("web", command)["task"]

    assert (task["state"], task["ports"]) == ("ready", [port])
    assert greeting in fetch(task["url"]).text
    again = world.mcp().ensure("web", command)
    assert (again["status"], again["task"]["pid"]) == ("already_running", task["pid"])
    assert len(processes_in(world.project)) > 1, "the reloader has a child"

    assert agent.call("task_stop", name="web") == {"status": "stopped", "name": "web"}
    assert processes_in(world.project) == []
    assert not is_listening(port)


@each_framework
def test_a_server_whose_port_is_taken_fails_in_its_own_words(world, agent, framework):
    port = free_port()
    command, _ = framework(world, port)

    with socket.create_server(("127.0.0.1", port)):
        result = agent.result("task_ensure", name="web", command=command, wait_secs=90)

    ensured = result["structuredContent"]
    assert (result["isError"], ensured["status"]) == (True, "failed")
    assert ensured["task"]["exit_code"] > 0
    assert "already in use" in ensured["output"]


def test_django_that_lives_on_after_a_broken_start_is_not_ready(world, agent):
    command, _ = django(world, free_port())
    world.write("shop/urls.py", "urlpatterns = [\n")

    ensured = agent.ensure("web", command)

    assert ensured["task"]["state"] == "running"
    assert "url" not in ensured["task"]
    assert "SyntaxError" in ensured["output"]


def test_a_server_that_announces_itself_during_our_request_is_not_hung_up_on(world, agent):
    world.write("server.py", LATE_ANNOUNCER)

    assert agent.ensure("web", "python server.py")["task"]["state"] == "ready"

    assert "hung up" not in agent.output("web")


def test_unflushed_output_is_visible(world, agent):
    world.write("worker.py", "import signal\nprint('waiting for work')\nsignal.pause()\n")

    ensured = agent.ensure("worker", "python worker.py")

    assert ensured["task"]["state"] == "running"
    assert ensured["output"] == "waiting for work"
