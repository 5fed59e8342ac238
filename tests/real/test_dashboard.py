"""The dashboard, driven in Chromium."""

import re
import signal

from playwright.sync_api import expect

from serve.dashboard import button, ensure, open_with_recorder
from support import free_port

ECHO = "echo up; while printf 'say: '; read -r line; do echo \"got $line\"; done"


def test_open_signs_in_once_and_signing_out_ends_it(world, browser, page):
    served, link = open_with_recorder(world)

    page.goto(link)
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    assert (page.url, page.context.cookies()) == (f"{served.url}/", [])
    with browser.new_context() as elsewhere:
        second = elsewhere.new_page()
        second.goto(link)
        expect(second.get_by_text("The link was used already")).to_be_visible()

    page.reload()
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert world.json("token", "list")["tokens"] == []


def test_each_url_of_a_task_is_a_link(world, served, page):
    server = "python -m http.server -b 127.0.0.1 0"
    world.json("ensure", "dev", "--", f"{server} & {server}")
    page.goto(served.link())

    expect(page.locator("#urls a")).to_have_count(1)
    main, other = world.json("status", "dev")["task"]["urls"]
    expect(page.locator("#url")).to_have_attribute("href", main)
    expect(page.locator("#urls a")).to_have_attribute("href", other)


def test_tasks_appear_by_push_and_the_buttons_act(world, served, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(served.link())
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    world.write("tasks.toml", "[tasks]\nweb = 'python -m http.server -b 127.0.0.1 0'")
    state = page.locator("#state")
    expect(state).to_have_text("not started")

    button(page, "Start").click()
    expect(state).to_have_text("ready")
    first = world.json("status", "web")["task"]
    expect(page.locator("#url")).to_have_attribute("href", first["url"])
    expect(page.locator("#facts")).to_contain_text(re.compile(r"Uptime\d+s"))
    expect(page.locator("#gauges .memory")).to_contain_text("MiB")
    expect(page.locator("#gauges .cpu polyline")).to_have_attribute("points", re.compile(" "))
    button(page, "Restart").click()
    expect(page.locator(".divider")).to_have_text("run 2")
    button(page, "Stop").click()
    expect(state).to_have_text("stopped")
    assert world.json("status", "web")["task"]["run"] == 2
    assert [url for url in requests if not url.startswith(f"{served.url}/")] == []

    world.write("tasks.toml", "[tasks]\nweb = { command = 'true', cwd = 'gone' }")
    button(page, "Start").click()
    expect(page.locator("#refusal")).to_contain_text("gone")
    world.write("tasks.toml", "[tasks")
    expect(page.locator(".project .alert")).to_contain_text("tasks.toml")


def test_names_and_output_are_only_ever_text(world, served, page):
    name = "<img src=x onerror=alert(1)>&a=#b"
    lines = [
        "<script>alert(2)</script>",
        "\x1b]8;;javascript:alert(3)\x07a link\x1b]8;;\x07",
        "\x1b]0;a title\x07\x1b[1;31m<b>red</b>\x1b[0m \x1b[38;2;0;128;0mgreen\x1b[0m",
        "data: {}",
        "up",
    ]
    world.write("says", "\n".join(lines) + "\n")
    ensure(world, name, "cat says; cat # <i>")
    page.goto(served.link())

    shown = ["<script>alert(2)</script>", "a link", "<b>red</b> green", "data: {}", "up"]
    expect(page.locator("#lines .line")).to_have_text(shown)
    expect(page.locator("#name")).to_have_text(name)
    assert page.title() == f"{name} · taskward"
    assert page.locator("main :is(img, script, i), #output :is(a, b)").count() == 0
    red, green = page.locator("#lines .ink").all()
    expect(red).to_have_css("font-weight", "700")
    colour = "it => getComputedStyle(it).color"
    assert len({it.evaluate(colour) for it in [red, green, page.locator("#lines")]}) == 3


def test_problems_come_and_go(world, served, page):
    ensure(world, "types", "echo up; cat")
    page.goto(served.link())
    world.cli("input", "types", "src/a.ts(3,7): error TS2322: Type 'x' is not assignable.")
    world.cli("input", "types", "12:00:00 PM - Found 1 error. Watching for file changes.")
    expect(page.locator("#problems li")).to_contain_text(["src/a.ts:3:7"])
    expect(page.locator("#summary")).to_contain_text("1 needs attention")

    began = "12:00:01 PM - File change detected. Starting incremental compilation..."
    world.cli("input", "types", began)
    world.cli("input", "types", "12:00:02 PM - Found 0 errors. Watching for file changes.")
    expect(page.locator("#problems li")).to_have_count(0)


def test_input_search_pause_and_follow_by_keyboard(world, served, page):
    ensure(world, "a", "echo up; cat")
    ensure(world, "b", f"seq 300; {ECHO}")
    page.goto(served.link())
    expect(page.locator("#name")).to_have_text("a")
    keys, last = page.keyboard, page.locator("#lines .line").last
    keys.press("j")
    expect(page.locator("#unfinished")).to_have_text("say:")

    keys.type("iJust (one)\n")
    expect(last).to_have_text("say: got Just (one)")
    expect(last).to_be_in_viewport()
    keys.press("Escape")
    keys.type("/t (ONE")
    expect(page.locator("#lines .line mark")).to_have_text(["t (one"])
    expect(page.locator("#found")).to_have_text("1 of the last 302 lines")
    page.locator("#search").clear()

    keys.press("Escape")
    keys.press("Home")
    expect(button(page, "Follow")).to_have_attribute("aria-pressed", "false")
    keys.press("p")
    world.cli("input", "b", "two")
    world.cli("wait", "b", "--until", "match", "--pattern", "got two")
    expect(page.locator("#found")).to_have_text("Paused")
    expect(last).to_have_text("say: got Just (one)")
    keys.press("p")
    expect(last).to_have_text("say: got two")
    expect(last).not_to_be_in_viewport()
    keys.press("f")
    expect(last).to_be_in_viewport()
    keys.press("Shift+X")
    expect(page.locator("#state")).to_have_text("stopped")


def test_it_reconnects_and_misses_no_line(world, served, page):
    ensure(world, "echo", "echo up; cat")
    page.goto(served.link())
    expect(page.locator("#lines .line")).to_have_text(["up"])
    served.kill()
    expect(page.locator("#banner")).to_contain_text("Reconnecting")
    world.cli("input", "echo", "meanwhile")

    served.start()
    expect(page.locator("#lines .line")).to_have_text(["up", "meanwhile"])
    expect(page.locator("#banner")).to_be_hidden()


def test_a_flood_leaves_a_bounded_page_at_the_last_line(world, served, page):
    ensure(
        world,
        "flood",
        "echo up; read -r; for _ in $(seq 8); do seq 1000; done; read -r; seq 2000000; cat",
    )
    page.goto(served.link())
    lines = page.locator("#lines .line")
    expect(lines).to_have_text(["up"])
    world.cli("input", "flood", "go")
    expect(page.get_by_text("up", exact=True)).to_have_count(0)
    # So that the page is behind by the whole flood, and not by whatever chance leaves of it.
    served.process.send_signal(signal.SIGSTOP)
    world.cli("input", "flood", "go", "--wait-secs", "0")
    world.cli("wait", "flood", "--pattern", "^2000000$")
    served.process.send_signal(signal.SIGCONT)
    expect(lines.last).to_have_text("2000000")
    expect(lines.last).to_be_in_viewport()
    expect(page.locator(".divider").last).to_contain_text("skipped")
    assert lines.count() <= 5000


def test_a_read_token_gets_no_controls_and_is_put_out_when_revoked(world, served, page):
    ensure(world, "echo", ECHO)
    page.goto(served.url)
    page.get_by_label("paste a token").fill(served.token("viewer", "read"))
    button(page, "Sign in").click()
    expect(page.locator("#lines .line")).to_have_text(["up"])
    expect(page.get_by_text("Read-only")).to_be_visible()
    for control in ["Start", "Restart", "Stop", "Send"]:
        expect(button(page, control)).to_be_hidden()

    world.cli("token", "revoke", "viewer")
    expect(page.locator("#sign-in-error")).to_contain_text("revoked")
    expect(page.locator("#board")).to_be_hidden()


def test_a_page_on_another_port_cannot_act_even_with_a_token(world, served, page):
    port = free_port()
    world.cli("ensure", "site", "--", f"python -m http.server -b 127.0.0.1 {port}")
    page.goto(served.link())
    expect(page.locator("#state")).to_have_text("ready")
    page.goto(f"http://127.0.0.1:{port}/")
    outcomes = page.evaluate(
        """async ([url, token, project]) => {
          const body = JSON.stringify({ project, name: "site", action: "stop" });
          const send = (init) =>
            fetch(url, { method: "POST", body, ...init }).then(() => "answered", () => "blocked");
          return [
            await send({ headers: { Authorization: `Bearer ${token}` } }),
            await send({ mode: "no-cors", credentials: "include" }),
            localStorage.length,
          ];
        }""",
        [f"{served.url}/api/act", served.token("known", "write"), str(world.project)],
    )
    assert outcomes == ["blocked", "blocked", 0]
    assert world.json("status", "site")["task"]["alive"]


def test_a_phone_shows_one_pane_at_a_time_in_either_theme(world, served, page):
    name = "long" * 25
    ensure(world, name, f"echo {'wide' * 100}; {ECHO}")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(served.link())
    page.get_by_role("link", name=name).click()
    expect(page.locator("#list")).to_be_hidden()
    expect(button(page, "Stop")).to_be_in_viewport(ratio=1)
    expect(page.locator("#lines .line").last).to_be_in_viewport()
    spills = "all => all.filter(it => it.scrollWidth > it.clientWidth).length"
    assert page.locator("html, #detail, #output").evaluate_all(spills) == 0

    page.get_by_label("Back to the list").click()
    expect(page.locator("#detail")).to_be_hidden()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 21)")
