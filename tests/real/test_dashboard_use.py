"""The dashboard in daily use: its buttons, what it says of real servers, hosts, and Firefox."""

import re
import socket
import stat
from pathlib import Path
from subprocess import PIPE
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from serve import Served
from serve.dashboard import button, ensure, open_with_recorder, record_browser
from serve.firefox import Firefox
from sshd import Sshd
from support import BINARY, World, eventually, fetch, free_port

SERVER = "python -m http.server -b 127.0.0.1"
PAGE = '<!doctype html><body><h1>Shop</h1><script type="module" src="/main.js"></script>'
FLASK = """
import logging

from flask import Flask

app = Flask(__name__)


@app.get("/")
def home():
    return "home"


@app.get("/mail")
def mail():
    try:
        raise ConnectionError("no mail server")
    except ConnectionError:
        logging.exception("could not send")
    return "queued"


@app.get("/cart")
def cart():
    return str(1 / 0)
"""


def task(world, name):
    return world.json("status", name)["task"]


def test_escape_clears_the_search(world, served, page):
    ensure(world, "t", "echo one; echo two; echo up; cat")
    page.goto(served.link())
    lines = page.locator("#lines .line")
    for leaves_the_field in [False, True]:
        page.locator("#search").fill("two")
        expect(lines).to_have_text(["two"])
        if leaves_the_field:
            page.locator("#output").click()
        page.keyboard.press("Escape")
        expect(lines).to_have_text(["one", "two", "up"])
        expect(page.locator("#search")).to_have_value("")


def test_a_second_click_undoes_neither_a_stop_nor_a_start(world, served, page):
    ensure(world, "t", "echo up; cat")
    page.goto(served.link())
    orders = []
    page.on("request", lambda it: it.url.endswith("/act") and orders.append(it.post_data_json))
    # The second click on Stop may come however late, and so it does not count as a double one.
    for name, state, count in [("Stop", "stopped", 1), ("Start", "ready", 2)]:
        button(page, name).click()
        expect(page.locator("#state")).to_have_text(state)
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
    button(page, "Stop").dblclick()
    expect(page.locator("#state")).to_have_text("stopped")
    assert [it["action"] for it in orders] == ["stop", "start", "stop"]


def test_restart_keeps_the_environment_of_the_task(world, served, page):
    ensure(world, "t", "echo up as $ROLE; cat", env=world.env | {"ROLE": "admin"})
    page.goto(served.link())
    button(page, "Restart").click()
    expect(page.locator("#lines .line")).to_have_text(["up as admin", "up as admin"])


def test_a_stop_shows_its_hint_and_that_it_took_force(world, served, page):
    entry = """command = "trap '' TERM; echo up; sleep 600"\nstop_command = "exit 3"\n"""
    world.write("tasks.toml", f"[tasks.t]\n{entry}stop_timeout = 0.3\nready_log = 'up'")
    world.json("ensure", "t")
    page.goto(served.link())
    button(page, "Stop").click()
    expect(page.locator("#state")).to_have_text("stopped")
    expect(page.locator("#hint")).to_contain_text(re.compile("SIGKILL.*stop_command"))

    button(page, "Start").click()
    expect(page.locator("#state")).to_have_text("ready")
    expect(page.locator("#hint")).to_be_hidden()


def test_a_refusal_goes_when_the_state_changes(world, served, page):
    port = free_port()
    world.write("tasks.toml", f"[tasks.web]\ncommand = '{SERVER} {port}'\nport = {port}")
    page.goto(served.link())
    with socket.create_server(("127.0.0.1", port)):
        button(page, "Start").click()
        expect(page.locator("#refusal")).to_contain_text(str(port))
    world.json("ensure", "web")
    expect(page.locator("#state")).to_have_text("ready")
    expect(page.locator("#refusal")).to_be_hidden()


def test_a_stale_task_says_why_in_any_project(world, page):
    served, shop = Served(world, "--no-reload"), world.root / "shop"

    def declare(port, command):
        api = f"[tasks.api]\ncommand = '{SERVER} $PORT'\nport = {port}\n"
        web = f"[tasks.web]\ncommand = '{command}'\nready_log = 'up'\ndepends_on = ['api']\n"
        world.write(shop / "tasks.toml", web + api)

    declare(free_port(), "echo up; cat")
    world.json("ensure", "web", cwd=shop)
    page.goto(served.link())
    port = free_port()
    declare(port, "echo up; cat")
    world.json("ensure", "api", cwd=shop)
    expect(page.locator("#note")).to_contain_text("api has moved to another port")

    button(page, "Restart").click()
    expect(page.locator("#lines .line")).to_have_text(["up", "up"])
    expect(page.locator("#note")).not_to_contain_text("Stale")
    declare(port, "echo up again; cat")
    expect(page.locator("#note")).to_contain_text("its command changed")


def test_problems_are_those_of_a_check_and_the_url_stays(world, served, page):
    world.write("app.py", FLASK)
    url = world.json("ensure", "api", "--port", "0", "--", "flask run -p $PORT")["task"]["url"]
    fetch(f"{url}/mail")
    world.cli("wait", "api", "--pattern", "GET /mail")
    page.goto(served.link())
    # Usage comes with the same measurement as problems.
    expect(page.locator("#gauges .memory")).to_contain_text("MiB")
    expect(page.locator("#summary")).to_have_text("1 alive")
    assert world.json("check", "api")["verdict"] == "ok"

    fetch(f"{url}/cart")
    expect(page.locator("#problems li")).to_contain_text(["ZeroDivisionError"])
    expect(page.locator(".row .problem")).to_contain_text("ZeroDivisionError")
    expect(page.locator(".row .url")).to_be_visible()
    assert world.json("check", "api")["verdict"] == "broken"

    world.write("app.py", FLASK.replace("1 / 0", "1"))
    button(page, "Restart").click()
    expect(page.locator("#summary")).to_have_text("1 alive")


def test_looking_sends_a_task_no_request(world, served, page):
    world.json("ensure", "web", "--ready-log", "Serving", "--", f"PYTHONUNBUFFERED=1 {SERVER} 0")
    eventually("it has a URL", lambda: "url" in task(world, "web"))
    before = world.json("logs", "web", "--merged")["output"]
    page.goto(served.link())
    expect(page.locator("#gauges .cpu polyline")).to_have_attribute("points", re.compile(" "))
    assert world.json("logs", "web", "--merged")["output"] == before


def test_worktrees_of_one_name_show_their_branches(world, served, page):
    first, second = world.root / "a/shop", world.root / "b/shop"
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    world.run(*git, "init", "-b", "main", first, check=True)
    world.run(*git, "commit", "--allow-empty", "-m", "Begin", cwd=first, check=True)
    world.run(*git, "worktree", "add", "-b", "fix/cart", second, cwd=first, check=True)
    for folder in [first, second]:
        ensure(world, "t", "echo up; cat", cwd=folder)
    page.goto(served.link())
    expect(page.locator(".project h2 b")).to_have_text(["shop (main)", "shop (fix/cart)"])


def test_redraws_replace_their_lines(world, served, page):
    ensure(world, "t", 'echo up; while read -r text; do printf "$text"; done')
    page.goto(served.link())
    lines = page.locator("#output .line:visible")
    for text, shown in [
        (r"web 1\napi 1\n", ["web 1", "api 1"]),
        (r"\033[2Aweb 2\napi 2\n", ["web 2", "api 2"]),
        (r"\033[2A\033[Jbuilt\nat 10", ["built", "at 10"]),
        (r"\rat 60", ["built", "at 60"]),
        (r"\rat 99\n", ["built", "at 99"]),
    ]:
        world.cli("input", "t", text)
        expect(lines).to_have_text(["up", *shown])
    assert lines.all_inner_texts() == world.json("logs", "t", "--merged")["output"].splitlines()


def test_a_full_screen_program_shows_its_screen(world, served, page):
    command = 'stty -echo; echo up; while read -r text; do printf "$text"; done'
    ensure(world, "t", command, "--pty")
    page.goto(served.link())
    world.cli("input", "t", r"\033[?1049h\033[Hweb 1\033[2;1Hapi 1")
    expect(page.locator("#screen")).to_have_text("web 1 api 1")
    world.cli("input", "t", r"\033[1;5H2")
    expect(page.locator("#screen")).to_have_text("web 2 api 1")
    expect(page.locator("#lines")).to_be_hidden()
    world.cli("input", "t", r"\033[?1049lbye\n")
    expect(page.get_by_text("bye", exact=True)).to_be_visible()


def test_open_finds_a_server_on_any_port_and_keeps_the_code_off_the_command_line(world, page):
    server = world.spawn(BINARY, "serve", "--listen", "0", stdout=PIPE)
    url = server.stdout.readline().split()[1]
    argument = record_browser(world)
    said = world.json("serve", "--open")
    opened = argument()

    assert said["url"] == url
    assert said["sign_in"].partition("#code=")[2] not in opened
    assert stat.S_IMODE(Path(unquote(urlsplit(opened).path)).stat().st_mode) == 0o600
    page.goto(opened)
    expect(page.get_by_text("No tasks yet")).to_be_visible()


def test_the_buttons_work_with_five_windows(world, served, page):
    ensure(world, "t", "echo up; cat")
    page.goto(served.link())
    expect(page.locator("#lines .line")).to_have_text(["up"])
    windows = [page.context.new_page() for _ in range(4)]
    for window in windows:
        window.goto(served.url)
        expect(window.locator("#lines .line")).to_have_text(["up"])
    assert not any(it.evaluate("document.hidden") for it in [page, *windows])
    button(page, "Restart").click()
    for window in windows:
        expect(window.locator("#lines .line")).to_have_text(["up", "up"])


def check_a_page_that_throws(page, write):
    """The chosen task serves the files that `write` makes."""
    write("index.html", PAGE)
    write("main.js", "\nmissing();")
    button(page, "Check").click()
    expect(page.locator("#verdict")).to_have_text("broken", timeout=60_000)
    expect(page.locator("#check-problems li")).to_contain_text([re.compile("main.js:2.*missing")])
    expect(page.locator("#screenshot")).to_be_visible()
    expect(page.locator("#screenshot")).not_to_have_js_property("naturalWidth", 0)
    button(page, "Close").first.click()
    expect(page.locator("#problems li")).to_contain_text(["missing is not defined"])

    write("main.js", "")
    button(page, "Check").click()
    expect(page.locator("#verdict")).to_have_text("ok", timeout=60_000)
    expect(page.locator("#summary")).to_have_text("1 alive")


def test_check_shows_the_verdict_its_problems_and_the_page(world, served, page):
    world.npm_project(dev="vite")
    world.write("index.html", PAGE)
    world.write("main.js", "")
    world.json("ensure", "web", "--", "npm run dev")
    page.goto(served.link())
    check_a_page_that_throws(page, world.write)


def test_what_a_check_leaves_for_the_page_holds_no_secret(world, served, page):
    secret = "s3cr3t-0123456789abcdef"
    world.write("index.html", PAGE)
    world.write("main.js", f"throw new Error('bad key {secret}');")
    world.json("ensure", "web", "--", f"{SERVER} 0", env=world.env | {"API_TOKEN": secret})
    assert world.json("check", "web")["verdict"] == "broken"
    page.goto(served.link())
    expect(page.locator("#problems li")).to_contain_text(["bad key [API_TOKEN]"])


@pytest.fixture
def far(world):
    """The world of the host `box`, which is reached through a real sshd."""
    with World() as far:
        exports = " ".join(f"{name}={far.env[name]}" for name in ["HOME", "TMPDIR"])
        login = f"export {exports} PATH='{far.env['PATH']}'; cd {far.project}\n"
        sshd = Sshd(far.root / "sshd", login + "exec $SSH_ORIGINAL_COMMAND")
        world.write(world.home / ".ssh/config", sshd.client_config("box"))
        yield far
        sshd.stop()


def test_a_task_over_ssh_is_like_any_other(world, far, served, page):
    far.npm_project(dev="vite")
    far.write("index.html", PAGE)
    far.write("main.js", "")
    world.write("tasks.toml", "[tasks.web]\nhost = 'box'\ncommand = 'npm run dev'")
    page.goto(served.link())
    button(page, "Start").click()
    expect(page.locator("#state")).to_have_text("ready")
    expect(page.locator("#lines")).to_contain_text("VITE")
    expect(page.locator("#gauges .memory")).to_contain_text("MiB")
    assert "Shop" in fetch(page.locator("#url").get_attribute("href")).text
    check_a_page_that_throws(page, far.write)

    button(page, "Restart").click()
    expect(page.locator(".divider")).to_have_text("run 2")
    button(page, "Stop").click()
    expect(page.locator("#state")).to_have_text("stopped")
    assert not task(far, "web")["alive"]


def test_the_main_path_in_firefox(world):
    world.write("tasks.toml", f"[tasks]\nweb = '{SERVER} 0 & sed -u s/^/got./'")
    _, opened = open_with_recorder(world)
    firefox = Firefox(world)
    firefox.goto(opened)
    firefox.await_text("#state", "not started")
    firefox.click("#start")
    firefox.await_text("#state", "ready")
    firefox.await_text("#gauges .memory", "MiB")
    enter, escape = "\ue007", "\ue00c"
    firefox.type("#input", f"one{enter}two{enter}")
    firefox.await_text("#lines", "got.one\ngot.two")

    firefox.type("#search", "got.two")
    assert firefox.text("#lines") == "got.two"
    firefox.type("#search", escape)
    firefox.await_text("#lines", "got.one")
    firefox.click("#check")
    firefox.await_text("#verdict", "ok")
    firefox.click("#restart")
    firefox.await_text("#lines", "run 2")
    firefox.click("#stop")
    firefox.await_text("#state", "stopped")
    firefox.quit()
