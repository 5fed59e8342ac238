"""What a check sees in a real headless browser, and how that browser is kept."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import (
    BINARY,
    HERE,
    NEXT_CONFIG,
    PATIENCE,
    World,
    eventually,
    free_port,
    is_alive,
    is_listening,
)

SERVER = f"python {HERE}/browser/server.py"
PAGE = '<!doctype html><body><h1>Shop</h1><script type="module" src="/main.js"></script>'


class Site:
    """A task that serves a page with one module, in a project of its own."""

    def __init__(self, world, name="site", keys=""):
        self.world, self.name, self.folder = world, name, world.root / name
        (self.folder / ".git").mkdir(parents=True)
        self.agent = world.mcp(cwd=self.folder)
        self.write("index.html", PAGE)
        self.write("main.js", "")
        self.write("tasks.toml", f'[tasks.{name}]\ncommand = "{SERVER}"\nport = "auto"\n{keys}')
        self.agent.ensure(name)

    def write(self, path, content):
        self.world.write(self.folder / path, content)

    def begin(self, script, **arguments):
        self.write("main.js", script)
        return self.agent.begin("task_check", name=self.name, wait_secs=PATIENCE, **arguments)

    def check(self, script, **arguments):
        return self.agent.finish(self.begin(script, **arguments))


@pytest.fixture(scope="module")
def shared():
    with World() as world:
        yield world


@pytest.fixture(scope="module")
def site(shared):
    site = Site(shared)
    site.write("lib.js", "export const price = 1;")
    site.write("notes.txt", "no script")
    site.write("data.bin", "a download")
    site.write("worker.js", "postMessage(1);")
    assert_ok(site.check(""))
    return site


@pytest.fixture(scope="module")
def stranger(shared):
    """The URL of a server that is no task, and the file that it logs to."""
    folder, port = shared.root / "stranger", free_port()
    shared.write(folder / "ad.js", "throw new Error('a bad advertisement');")
    with (folder / "log").open("w") as log:
        env = shared.env | {"PORT": str(port)}
        shared.spawn(*SERVER.split(), cwd=folder, env=env, stdout=log)
    eventually("the stranger listens", lambda: is_listening(port))
    return f"http://127.0.0.1:{port}", folder / "log"


def assert_ok(checked):
    assert (checked["verdict"], checked["problems"]) == ("ok", []), checked


def assert_broken(checked, message, file=None, line=None):
    assert checked["verdict"] == "broken", checked
    [problem] = checked["problems"]
    assert message in problem["message"], checked
    assert not file or problem.get("file") == file, checked
    assert not line or problem.get("line") == line, checked


def finding(world):
    return next(it for it in world.json("doctor")["findings"] if it["topic"] == "browser")


def helper_pid(world):
    return int(re.search(r"running under pid (\d+)", finding(world)["message"])[1])


def family(pid):
    """A process and its descendants, each before its children."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def profiles(world):
    return list((world.root / "tmp").glob("taskward-browser-*"))


STREAMLIT = """document.body.innerHTML = '<div data-testid=stApp>Shop</div>';
const app = document.body.firstChild;
app.dataset.testScriptState = 'running';
setTimeout(() => { app.dataset.testScriptState = '%s'; app.innerHTML += '%s'; }, 900);"""
STREAMLIT_ALERT = "<p data-testid=stAlertContent%s><b data-testid=stExceptionMessage>NameError: x"

FAULTS = {
    "streamlit-exception": (STREAMLIT % ("notRunning", STREAMLIT_ALERT % "Error"), "NameError: x"),
    "streamlit-syntax": (
        STREAMLIT % ("compilationError", "<div role=dialog><pre>File app.py\\nSyntaxError: x"),
        "SyntaxError: x",
    ),
    "exception": ("\nnull.total;", "TypeError: Cannot read properties of null", "main.js", 2),
    "rejection": ("\nPromise.reject(new Error('no'));", "Error: no", "main.js", 2),
    "thrown-text": ("throw 'plain text';", "plain text"),
    "half-a-character": ("throw new Error('cut \\ud83d');", "Error: cut", "main.js", 1),
    "timer": ("setTimeout(() => missing(), 400);", "missing is not defined", "main.js", 1),
    "syntax": ("\nlet a = ;", "SyntaxError", "main.js", 2),
    "export": ("import { cost } from './lib.js';", "export named 'cost'", "lib.js"),
    "missing-module": ("import('./gone.js');", "/gone.js answered 404", "main.js"),
    "no-script": ("import('./notes.txt');", "/notes.txt"),
    "unread-500": ("fetch('/failing');", "no such table"),
    "slow-500": ("fetch('/failing-slowly');", "too busy"),
    "after-slow-data": ("fetch('/slow').then(() => setTimeout(() => x(), 300));", "x is not"),
    "blank": ("document.body.innerHTML = '<div></div>';", "blank"),
}

HARMLESS = {
    "streamlit-warning": STREAMLIT % ("notRunning", STREAMLIT_ALERT % "Warning"),
    "logging": "console.warn('w'); console.error('e'); console.error(new Error('caught'));",
    "missing-image": "document.body.innerHTML += '<img src=/no.png><link rel=icon href=/no.ico>';",
    "4xx": "fetch('/nothing');",
    "aborted": "const c = new AbortController(); fetch('/lib.js', c); c.abort();",
    "handled-late": "const p = Promise.reject(Error()); setTimeout(() => p.catch(Date), 50);",
    "third-party": "fetch('STRANGER/failing', { mode: 'no-cors' });"
    "for (const name of ['ad', 'none']) document.body.append("
    "Object.assign(document.createElement('script'), { src: `STRANGER/${name}.js` }));",
    "event-stream": "new EventSource('/events'); fetch('/events');",
    "polling": "setInterval(() => fetch(`/lib.js?${Date.now()}`), 30);",
    "dialogs": "alert('hello'); if (confirm('Delete everything?')) throw new Error('agreed');",
    "download": "location = '/data.bin';",
    "worker": "new Worker('/worker.js');",
    "debugger": "debugger;",
    "only-a-canvas": "document.body.innerHTML = '<canvas></canvas>';",
    "late-content": "let b = document.body; b.innerHTML = ''; setTimeout(() => b.append(1), 800);",
    "one-reload": "if (!sessionStorage.a) { sessionStorage.a = 1; location.reload(); x(); }",
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_one_problem(site, name):
    script, *expected = FAULTS[name]
    assert_broken(site.check(script), *expected)


def test_the_vitepress_pages_that_an_edit_touches_are_loaded(shared):
    site = Site(shared, "manual")
    site.write("docs/index.html", "<h1>Manual</h1><!-- /vitepress/dist/client/ -->")
    site.write("docs/guide/start.md", "<Counter />")
    site.write("docs/guide/start.html", "<h1>Start</h1><script>missing()</script>")
    command = f"cd docs && {SERVER}"
    site.write("tasks.toml", f'[tasks.manual]\ncommand = "{command}"\nport = "auto"')
    site.agent.ensure("manual")
    site.write("README.md", "This is no page of the site.")
    assert_ok(site.check(""))

    for edited in ["docs/guide/start.md", "docs/Counter.vue"]:
        site.write(edited, "<Counter />\n")
        site.write("docs/guide/start.html", "<h1>Start</h1><script>missing()</script>")
        assert_broken(site.check(""), "missing is not defined")
        site.write("docs/guide/start.html", "<h1>Start</h1>")
        assert_ok(site.check(""))


def test_a_page_of_an_unknown_framework_that_routes_by_files_is_loaded(shared):
    site = Site(shared, "routed")
    assert_ok(site.check(""))
    site.write("src/routes/cart.tsx", "export default () => missing();")
    assert site.check("")["evidence"] == "no request reached src/routes/cart.tsx"
    site.write("cart/index.html", "<h1>Cart</h1><script>missing()</script>")
    assert_broken(site.check(""), "missing is not defined")

    # Where the app's own code imports its pages, their names say nothing of their addresses.
    shutil.rmtree(site.folder / "cart")
    site.write("src/app.tsx", "import Cart from './routes/cart';")
    assert_ok(site.check(""))


def test_an_endless_loop_is_found_and_does_not_spoil_the_next_check(site):
    assert_broken(site.check("\nfor (;;) {}"), "hangs", "main.js", 2)
    assert_ok(site.check(""))


@pytest.mark.parametrize("name", HARMLESS)
def test_what_is_no_fault(site, stranger, name):
    assert_ok(site.check(HARMLESS[name].replace("STRANGER", stranger[0])))


def test_what_a_page_has_stored_does_not_reach_the_next_check(site):
    assert_ok(site.check("localStorage.cart = sessionStorage.cart = 'not JSON';"))
    assert_ok(site.check("JSON.parse(localStorage.cart ?? sessionStorage.cart ?? '[]');"))


@pytest.mark.parametrize(
    "script", ["location = 'TARGET';", "location = '/redirect?TARGET';", "open('TARGET');"]
)
def test_it_does_not_go_to_another_origin(site, stranger, script):
    url, log = stranger
    checked = site.check(script.replace("TARGET", f"{url}/sign-in"))
    assert checked["verdict"] != "broken", checked
    assert "open" in script or f"{url}/sign-in" in str(checked)
    assert "/sign-in" not in log.read_text()


def test_projects_share_no_cookies_and_parallel_checks_do_not_mix(shared, site):
    other = Site(shared, "other")
    assert_ok(site.check("document.cookie = 'user=ada';"))
    script = "throw new Error(`NAME has [${document.cookie}]`);"
    calls = [it.begin(script.replace("NAME", it.name)) for it in (site, other)]
    assert_broken(site.agent.finish(calls[0]), "site has [user=ada]")
    assert_broken(other.agent.finish(calls[1]), "other has []")


def test_parallel_checks_of_one_project_do_not_mix(shared):
    site = Site(shared, "pages")
    clients = {name: shared.mcp(cwd=site.folder) for name in ("one", "two", "three")}
    for name in clients:
        site.write(f"{name}.html", f"<p>text<script>throw new Error('in {name}')</script>")
    calls = {
        name: client.begin("task_check", name="pages", path=f"/{name}.html", wait_secs=PATIENCE)
        for name, client in clients.items()
    }
    for name, client in clients.items():
        assert_broken(client.finish(calls[name]), f"in {name}", f"{name}.html")


def test_secrets_in_a_pages_error_and_in_an_answer_are_masked(shared):
    keys = "env = { API_TOKEN = 'made-up-token-4711', DB_PASSWORD = 'no such table' }"
    site = Site(shared, "secretive", keys)
    assert_broken(site.check("throw new Error('bad made-up-token-4711');"), "bad [API_TOKEN]")
    assert_broken(site.check("fetch('/failing');"), "[DB_PASSWORD]")
    assert "made-up" not in str(site.check("throw Error('x'.repeat(275) + 'made-up-token-4711');"))


def test_a_screenshot_is_a_private_png(site):
    path = Path(site.check("", screenshot=True)["screenshot"])
    assert path.read_bytes().startswith(b"\x89PNG")
    assert path.stat().st_mode & 0o077 == 0


def test_it_opens_no_port(shared, site):
    assert_ok(site.check(""))
    owners = shared.run("ss", "--no-header", "--listening", "--tcp", "--processes").stdout
    listening = {int(pid) for pid in re.findall(r"pid=(\d+)", owners)}
    processes = family(helper_pid(shared))
    assert listening
    assert len(processes) > 2
    assert listening.isdisjoint(processes)


def test_it_leaves_the_page_so_that_the_task_can_be_idle(shared):
    site = Site(shared, "idle", 'idle_timeout = "3s"')
    assert_ok(site.check("new EventSource('/events'); setInterval(() => fetch('/'), 100);"))
    eventually("it is idle", lambda: not site.agent.call("task_list")["tasks"][0]["alive"])


@pytest.mark.parametrize("victim", ["helper", "browser", "tabs"])
def test_killing_it_costs_no_error(shared, site, victim):
    assert_ok(site.check(""))
    helper, *browser = family(helper_pid(shared))
    tabs = [it for it in browser if b"--type=renderer" in Path(f"/proc/{it}/cmdline").read_bytes()]
    victims = {"helper": [helper], "browser": browser, "tabs": tabs}[victim]
    assert victims
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    assert_broken(site.check("missing();"), "missing is not defined")
    if victim == "helper":
        eventually("its browser has ended", lambda: not any(map(is_alive, browser)))
    assert len(profiles(shared)) == 1


def test_it_outlives_the_task_that_started_it_and_ends_with_the_state_folder(world):
    site = Site(world)
    site.agent.ensure("checker", f"{BINARY} check site --wait-secs 90; echo checked; sleep 600")
    eventually("it has checked", lambda: "checked" in site.agent.output("checker"))
    helper, browser, *_ = family(helper_pid(world))
    for name in ("checker", "site"):
        site.agent.call("task_stop", name=name)
    assert is_alive(helper)
    assert is_alive(browser)

    processes = family(helper)
    shutil.rmtree(world.home / ".local/state/taskward")
    eventually("all of it has ended", lambda: not any(map(is_alive, processes)))
    assert profiles(world) == []
    assert not (world.home / ".config").exists()


def test_browser_false_starts_none(world):
    site = Site(world)
    assert site.check("missing();", browser=False)["verdict"] != "broken"
    assert Site(world, "off", "browser = false").check("missing();")["verdict"] != "broken"
    assert "started when a check needs it" in finding(world)["message"]
    assert profiles(world) == []


def test_one_that_cannot_start_gives_way_to_the_next_unless_it_was_named(world):
    broken = world.write(
        world.root / "bin/chromium-headless-shell", "#!/bin/sh\necho no libnss >&2"
    )
    broken.chmod(0o755)
    world.env["PATH"] = f"{broken.parent}:{world.env['PATH']}"
    assert_broken(Site(world).check("missing();"), "missing is not defined")

    world.env["TASKWARD_BROWSER"] = str(broken)
    checked = Site(world, "named").check("")
    assert checked["verdict"] == "unknown"
    assert "no libnss" in str(checked)

    world.env["TASKWARD_BROWSER"] = "no-such-browser"
    assert finding(world)["level"] == "warning"


def test_a_whole_chromium_sees_the_same(world):
    world.env["TASKWARD_BROWSER"] = "chromium"
    site = Site(world)
    assert_broken(site.check(FAULTS["exception"][0]), *FAULTS["exception"][1:])
    assert_ok(site.check(HARMLESS["dialogs"] + HARMLESS["event-stream"]))
    assert re.match(r"\S+/chromium, running", finding(world)["message"])


def edit_and_check(world, agent, path, content):
    world.write(path, content)
    return agent.call("task_check", name="web", wait_secs=PATIENCE)


def test_vite(world, agent):
    app = """import { useEffect } from "react";
        export function App() {
          type Unused = { shifts: "the lines" };
          BODY;
          return <h1>Shop</h1>;
        }"""
    main = """import { Component } from "react";
        import { createRoot } from "react-dom/client";
        import { App } from "./App";
        class Boundary extends Component {
          static getDerivedStateFromError = () => ({ failed: true });
          render = () => (this.state?.failed ? "Sorry" : <App />);
        }
        createRoot(document.getElementById("root")).render(<Boundary />);"""
    world.npm_project()
    world.write(
        "index.html", '<div id="root"></div><script type="module" src="/main.tsx"></script>'
    )
    world.write("main.tsx", main)
    world.write("App.tsx", app.replace("BODY", ""))
    agent.ensure("web", f"npx vite --port {free_port()}")

    def check(body):
        return edit_and_check(world, agent, "App.tsx", app.replace("BODY", body))

    assert_ok(check(""))
    assert_broken(check("[].total()"), "total is not a function", "App.tsx", 4)
    assert_broken(check("useEffect(() => { missing(); })"), "missing is not", "App.tsx", 4)
    assert_broken(check("let a = "), "Unexpected token", "App.tsx", 4)
    assert_ok(check(""))
    aborted = "setTimeout(() => fetch('/', { signal: AbortSignal.abort() }), 300)"
    assert_ok(check(aborted))
    assert "(client) [Unhandled" not in agent.output("web")
    # A dependency that Vite has not yet bundled makes it reload the page.
    assert_ok(check('useEffect(() => { import("react-dom/server.browser"); }, [])'))


def test_next(world, agent):
    page = """"use client";
        import { useEffect } from "react";
        export default function Page() {
          let text = "Shop"; BODY;
          return <h1>{text}</h1>;
        }"""
    layout = "export default ({ children }) => <html><body>{children}</body></html>;"
    world.npm_project()
    world.write("next.config.js", NEXT_CONFIG)
    world.write("app/layout.js", layout)
    world.write("app/page.js", page.replace("BODY", ""))
    agent.ensure("web", "npx next dev", port="auto")

    def check(body):
        return edit_and_check(world, agent, "app/page.js", page.replace("BODY", body))

    assert_ok(check(""))
    assert_broken(check("useEffect(() => { missing(); })"), "missing is not", "app/page.js", 4)
    assert_broken(check("text = typeof window"), "Hydration failed")
    assert_ok(check("useEffect(() => { console.error(new Error('only logged')); })"))
    assert "[browser]" not in agent.output("web")


def test_a_name_from_a_third_party_that_is_down_is_no_fault_of_the_edit(shared):
    site = Site(shared, "themed")
    script = f'<script src="http://127.0.0.1:{free_port()}/hl.js"></script>'
    site.write("index.html", f"{PAGE}{script}<script>hljs.run()</script>")
    site.agent.ensure("themed", force=True)
    checked = site.check("")
    assert checked["verdict"] == "unknown"
    assert checked["evidence"].endswith("/hl.js did not load")
    assert site.check("useState();")["verdict"] == "broken"
