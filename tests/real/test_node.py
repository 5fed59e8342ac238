"""Node programs, of which taskward is told nothing but the command."""

import re
import socket

import pytest

from support import NEXT_CONFIG, PATIENCE, eventually, fetch, free_port, is_listening, processes_in

SILENT_SERVER = """\
import { createServer } from "node:http";

createServer((_, response) => response.end("hello from node")).listen(0, "127.0.0.1");
"""


def vite(world, options):
    world.npm_project(dev=f"vite {options}")
    world.write("index.html", "<h1>hello from vite</h1>")


def test_vite_outlives_its_agent_and_stop_leaves_nothing_of_npm(world, agent):
    port = free_port()
    vite(world, f"--port {port}")
    task = agent.ensure("web", "npm run dev")["task"]
    assert (task["state"], task["ports"]) == ("ready", [port])

    agent.server.kill()
    agent.server.wait()

    assert "hello from vite" in fetch(task["url"]).text
    successor = world.mcp()
    again = successor.ensure("web", "npm run dev")
    assert (again["status"], again["task"]["pid"]) == ("already_running", task["pid"])
    assert len(processes_in(world.project)) > 1, "npm has children"

    assert successor.call("task_stop", name="web") == {"status": "stopped", "name": "web"}
    assert processes_in(world.project) == []
    assert not is_listening(port)


def test_vite_is_followed_to_the_port_that_it_hops_to(world, agent):
    taken = free_port()
    vite(world, f"--port {taken}")

    with socket.create_server(("127.0.0.1", taken)):
        task = agent.ensure("web", "npm run dev")["task"]

    assert (task["state"], task["ports"]) == ("ready", [taken + 1])
    assert "hello from vite" in fetch(task["url"]).text


def test_vite_is_found_on_ipv6_alone(world, agent):
    port = free_port()
    vite(world, f"--host ::1 --port {port}")

    task = agent.ensure("web", "npm run dev")["task"]

    assert (task["state"], task["url"]) == ("ready", f"http://[::1]:{port}")
    assert "hello from vite" in fetch(task["url"]).text
    assert not is_listening(port, "127.0.0.1")


def test_vite_that_ignores_the_declared_port_is_told_on(world, agent):
    port = free_port()
    vite(world, f"--port {port}")

    task = agent.ensure("web", "npm run dev", port=0)["task"]

    assert task["state"] == "unhealthy"
    assert f"listens on port {port}" in task["reason"]


def test_next_is_ready_only_once_it_has_served_a_page(world, agent):
    port = free_port()
    world.npm_project(dev=f"next dev --hostname 127.0.0.1 --port {port}")
    world.write("next.config.js", NEXT_CONFIG)
    world.write("app/layout.js", "export default (it) => <html><body>{it.children}</body></html>;")
    world.write("app/page.js", "export default () => <h1>hello from next</h1>;")

    task = agent.ensure("web", "npm run dev")["task"]

    assert task["state"] == "ready"
    assert port in task["ports"]
    agent.call("task_wait", name="web", until="match", pattern="GET / ", wait_secs=PATIENCE)
    assert "GET / 200" in agent.output("web")
    assert "hello from next" in fetch(task["url"]).text
    agent.call("task_stop", name="web")
    assert processes_in(world.project) == []


@pytest.mark.parametrize("node", ["node", "node --inspect=0"])
def test_a_silent_server_gives_its_own_url_and_not_its_debuggers(world, agent, node):
    world.write("server.mjs", SILENT_SERVER)

    task = agent.ensure("api", f"{node} server.mjs")["task"]

    assert task["state"] == "ready"
    assert fetch(task["url"]).text == "hello from node"
    assert task["ports"] == [int(task["url"].rpartition(":")[2])]


def test_a_debugger_alone_is_no_server(world, agent):
    world.write("worker.mjs", "setInterval(() => {}, 60_000);")

    ensured = agent.ensure("worker", "node --inspect=0 worker.mjs")

    assert "Debugger listening on" in ensured["output"]
    assert ensured["task"]["state"] == "running"
    assert not {"url", "ports"} & ensured["task"].keys()


@pytest.mark.parametrize(
    ("script", "built"),
    [
        pytest.param("tsc --watch --outDir dist main.ts", "Found 0 errors", id="tsc"),
        pytest.param("esbuild --watch --outdir=dist main.ts", "build finished", id="esbuild"),
    ],
)
def test_a_watcher_is_running_and_goes_on_building(world, agent, script, built):
    world.npm_project(watch=script)
    world.write("main.ts", 'export const edition: string = "first";')

    def await_build(**since):
        arguments = {"until": "match", "pattern": re.escape(built), "wait_secs": PATIENCE}
        waited = agent.call("task_wait", name="watch", **arguments, **since)
        assert waited["outcome"] == "matched"
        return waited

    task = agent.ensure("watch", "npm run watch")["task"]
    assert task["state"] == "running"
    cursor = await_build()["cursor"]

    world.write("main.ts", 'export const edition: string = "second";')
    later = await_build(cursor=cursor)["task"]

    # The watcher may first have built the file as it was in mid-save.
    eventually("it is built", lambda: "second" in (world.project / "dist/main.js").read_text())
    assert (later["state"], later["pid"]) == ("running", task["pid"])
    agent.call("task_stop", name="watch")
    assert processes_in(world.project) == []
