"""Named URLs with real servers and a real browser."""

import http.client
import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import HERE, NEXT_CONFIG, PATIENCE, eventually, free_port

SERVER = f"node {HERE}/proxy/server.js"
# Each start waits for the test, and then does as the file `gate` says.
GATED = "while [ ! -s gate ]; do sleep 0.05; done; . ./gate"
WAIT = {"timeout": PATIENCE * 1000}


class Proxy:
    def __init__(self, world):
        self.world, self.port = world, free_port()
        self.host = f"web-project.localhost:{self.port}"
        self.url = f"http://{self.host}"
        self.start()

    def start(self):
        self.pid = self.world.json("proxy", "start", "--port", str(self.port))["pid"]

    def declare(self, command, more=""):
        self.world.write("tasks.toml", f"[tasks.web]\ncommand = '{command}'\nport = 'auto'\n{more}")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def get(self, path, connection=None):
        connection = connection or self.connect()
        connection.request("GET", path, headers={"Host": self.host})
        return connection.getresponse()

    def task(self):
        return self.world.json("list")["tasks"][0]


@pytest.fixture
def proxy(world):
    yield Proxy(world)
    world.cli("proxy", "stop")


def test_vite_is_started_by_a_visit_and_hot_reloads_until_it_is_stopped(world, proxy, page):
    world.npm_project()
    proxy.declare("vite --port $PORT")
    world.write("index.html", '<h1></h1><script type="module" src="/main.js"></script>')
    module = 'document.querySelector("h1").textContent = "{}"; import.meta.hot.accept();'
    world.write("main.js", module.format("first"))

    with page.expect_console_message(lambda it: it.text == "[vite] connected.", **WAIT):
        page.goto(proxy.url, **WAIT)
    expect(page.locator("h1")).to_have_text("first", **WAIT)
    page.evaluate("window.isSamePage = true")
    world.write("main.js", module.format("second"))
    expect(page.locator("h1")).to_have_text("second", **WAIT)
    assert page.evaluate("window.isSamePage")

    # Vite's page finds the next proxy by itself.
    with page.expect_console_message(lambda it: it.text == "[vite] connected.", **WAIT):
        os.kill(proxy.pid, signal.SIGKILL)
        eventually("the proxy is gone", lambda: world.cli("proxy", "status").returncode)
        proxy.start()
    assert proxy.task()["run"] == 1

    world.cli("stop", "web")
    reconnect = """(url) => new Promise((resolve) => {
      const socket = new WebSocket(url, "vite-ping");
      socket.onopen = socket.onerror = (event) => resolve(event.type);
    })"""
    assert page.evaluate(reconnect, f"ws://{proxy.host}") == "error"
    assert proxy.task()["state"] == "stopped"


def test_next_hot_reloads(world, proxy, page):
    world.npm_project()
    proxy.declare("next dev --hostname 127.0.0.1")
    world.write("next.config.js", NEXT_CONFIG)
    world.write("app/layout.js", "export default (it) => <html><body>{it.children}</body></html>;")
    source = "export default function Page() {{ return <h1>{}</h1>; }}"
    world.write("app/page.js", source.format("first"))
    task = world.json("ensure", "web", "--wait-secs", str(PATIENCE))["task"]

    with page.expect_console_message(lambda it: "[HMR] connected" in it.text, **WAIT):
        page.goto(task["named_url"], **WAIT)
    expect(page.locator("h1")).to_have_text("first", **WAIT)
    # An edit before React has taken over the page would be a hydration error.
    is_hydrated = "Object.keys(document.querySelector('h1')).some(it => it.includes('reactFiber'))"
    page.wait_for_function(is_hydrated, **WAIT)
    page.evaluate("window.isSamePage = true")
    world.write("app/page.js", source.format("second"))
    expect(page.locator("h1")).to_have_text("second", **WAIT)
    assert page.evaluate("window.isSamePage")


def test_a_browser_sees_progress_and_then_the_failure_or_the_site(world, proxy, page):
    proxy.declare(GATED)
    page.goto(f"{proxy.url}/cart#top", wait_until="commit")
    expect(page.get_by_role("status")).to_contain_text("web: waiting for", **WAIT)
    world.write("gate", "echo '<b>no database</b>'; exit 3")
    expect(page.get_by_role("heading")).to_have_text("web failed with exit code 3", **WAIT)
    expect(page.locator("pre")).to_contain_text("<b>no database</b>")
    page.wait_for_load_state("networkidle")
    assert proxy.task()["run"] == 1

    world.write("gate", "")
    page.reload(wait_until="commit")
    expect(page.get_by_role("heading")).to_have_text("Waiting for web-project", **WAIT)
    world.write("gate", f"exec {SERVER}")
    expect(page.get_by_role("heading")).to_have_text("Shop", **WAIT)
    assert page.url == f"{proxy.url}/cart#top"


def test_another_site_starts_nothing_until_the_person_asks(world, proxy, page):
    proxy.declare(SERVER)
    page.goto(world.json("ensure", "other", "--port", "0", "--", SERVER)["task"]["named_url"])
    attempts = """async (url) => {
      await fetch(url, { mode: "no-cors" });
      await fetch(url, { mode: "no-cors", method: "POST", referrerPolicy: "no-referrer" });
      await new Promise((end) => (new WebSocket(url.replace("http", "ws")).onclose = end));
      location.href = url;
    }"""
    page.evaluate(attempts, proxy.url)
    expect(page.get_by_role("heading")).to_have_text("web-project is not running")
    assert proxy.task()["state"] == "declared"

    page.get_by_role("link", name="Start it").click()
    expect(page.get_by_role("heading")).to_have_text("Shop", **WAIT)


def test_events_arrive_as_they_are_sent_and_a_closed_stream_is_closed_at_the_task(proxy):
    proxy.declare(SERVER)
    connection = proxy.connect()
    events = proxy.get("/events", connection)
    assert events.read(12) == b"data: open\n\n"
    assert proxy.get("/publish").read() == b"1"
    assert events.read(12) == b"data: news\n\n"
    events.close()
    connection.close()
    eventually("the task sees the end", lambda: proxy.get("/publish").read() == b"0")


def test_a_large_body_streams_both_ways_at_once(proxy):
    proxy.declare(SERVER)
    block, count = random.Random(1).randbytes(1 << 20), 128
    connection = proxy.connect()
    headers = {"Host": proxy.host, "Content-Length": str(count * len(block))}
    connection.request("POST", "/echo", body=block, headers=headers)
    echo = connection.getresponse()
    assert echo.read(len(block)) == block, "the answer begins before the request has ended"
    with ThreadPoolExecutor() as sender:
        sender.map(connection.sock.sendall, [block * (count - 1)])
        assert all(echo.read(len(block)) == block for _ in range(count - 1))
    status = Path(f"/proc/{proxy.pid}/status").read_text()
    peak_kib = int(status.split("VmHWM:")[1].split()[0])
    assert peak_kib < count * 1024 / 2, "the body is never held whole"


def test_connections_are_reused_and_idle_ones_are_no_use_of_the_task(proxy):
    proxy.declare(SERVER, "idle_timeout = '1s'")
    connection = proxy.connect()
    seen = [json.load(proxy.get("/headers", connection)) for _ in range(20)]
    assert len({it["port"] for it in seen}) < 10
    assert seen[0]["host"] == seen[0]["x-forwarded-host"] == proxy.host
    assert (seen[0]["x-forwarded-for"], seen[0]["x-forwarded-proto"]) == ("127.0.0.1", "http")

    eventually("it is stopped", lambda: proxy.task().get("reason_code") == "idle")
    assert proxy.get("/", connection).read() == b"<h1>Shop</h1>"
    assert proxy.task()["run"] > 1
