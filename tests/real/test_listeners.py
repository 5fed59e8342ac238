"""Tasks with several listeners, helpers' ports, loading pages and TLS."""

import json
import os
import shutil
import signal
import ssl
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.request import urlopen

import pytest

from support import BINARY, PATIENCE, eventually, fetch, free_port, is_listening, processes_in

API = """\
import { createServer } from "node:http";

const port = process.argv[2];
createServer((_, response) => {
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify(process.pid));
}).listen(port, "127.0.0.1", () => console.log(`Listening on http://localhost:${port}`));
"""

TLS_SERVER = """\
import { readFileSync as read } from "node:fs";
import { createServer } from "node:https";

const [host, port, banner] = process.argv.slice(2);
const options = { key: read("key.pem"), cert: read("cert.pem") };
const server = createServer(options, (_, response) => response.end("secure"));
server.listen(port, host, () => console.log(banner));
"""

# Vite loads this file, and so it can tell the test its pid.
VITE_CONFIG = """\
import { writeFileSync } from "node:fs";

writeFileSync(process.env.HOME + "/vite.pid", String(process.pid));
export default {};
"""


def with_concurrently(world, site, api):
    world.npm_project(dev=f"concurrently 'node api.js {api}' 'vite --port {site}'")
    return "", ""


def with_turbo(world, site, api):
    root = {"name": "shop", "packageManager": "npm@11.0.0", "workspaces": ["apps/*"]}
    world.write("package.json", json.dumps(root | {"scripts": {"dev": "turbo run dev"}}))
    world.write("turbo.json", json.dumps({"tasks": {"dev": {"cache": False, "persistent": True}}}))
    world.link_packages(world.project)
    # Neither name says which of the two is the site.
    for name, script in [("one", f"node api.js {api}"), ("two", f"vite --port {site}")]:
        package = {"name": name, "type": "module", "scripts": {"dev": script}}
        world.write(f"apps/{name}/package.json", json.dumps(package))
    return "apps/two/", "apps/one/"


@pytest.mark.parametrize("runner", [with_concurrently, with_turbo])
def test_one_command_that_runs_a_site_and_an_api(world, agent, runner):
    site, api = free_port(), free_port()
    site_folder, api_folder = runner(world, site, api)
    world.write(f"{site_folder}index.html", "<h1>hello from vite</h1>")
    world.write(f"{site_folder}vite.config.js", VITE_CONFIG)
    world.write(f"{api_folder}api.js", API)
    urls = [f"http://localhost:{port}" for port in (site, api)]

    task = agent.ensure("dev", "npm run dev")["task"]

    assert (task["state"], task["url"]) == ("ready", urls[0])
    assert "hello from vite" in fetch(task["url"]).text
    eventually("both are listed", lambda: agent.ensure("dev")["task"].get("urls") == urls)

    if runner is with_concurrently:  # turbo ends all of its tasks when one fails.
        os.kill(int((world.home / "vite.pid").read_text()), signal.SIGKILL)
        eventually("the site is gone", lambda: not is_listening(site))
        task = agent.ensure("dev")["task"]
        assert (task["state"], task.get("url"), task["urls"]) == ("running", None, urls[1:])
        assert str(site) in task["reason"]
    agent.call("task_stop", name="dev")
    assert processes_in(world.project) == []


def test_nuxt_is_ready_only_after_its_loading_page(world, agent):
    port = free_port()
    world.npm_project(dev=f"nuxt dev --port {port}")
    world.write("nuxt.config.js", "export default { telemetry: false, devtools: false };")
    world.write("app.vue", "<template><h1>hello from nuxt</h1></template>")

    ensured = agent.ensure("web", "npm run dev")

    assert (ensured["task"]["state"], ensured["task"]["url"]) == (
        "ready",
        f"http://localhost:{port}",
    )
    page = fetch(ensured["task"]["url"])
    # On a busy machine the loading page can outlast its 15 s.
    assert "hello from nuxt" in page.text or "503" in ensured["hint"]


def test_debugpy_is_not_the_service_and_still_works(world, agent):
    debugger, port = free_port(), free_port()
    world.write(
        "app.py",
        f"import debugpy, http.server\ndebugpy.listen({debugger})\nprint('attachable')\ninput()\n"
        f"http.server.test(http.server.SimpleHTTPRequestHandler, port={port}, bind='127.0.0.1')",
    )
    agent.ensure("api", "python app.py")
    waited = agent.call("task_wait", name="api", pattern="attachable", wait_secs=PATIENCE)
    assert (waited["outcome"], agent.ensure("api")["task"]["state"]) == ("matched", "running")

    agent.call("task_input", name="api", input="go", wait_secs=0)

    task = agent.call("task_wait", name="api", until="ready", wait_secs=PATIENCE)["task"]
    assert (task["url"], task["ports"]) == (f"http://127.0.0.1:{port}", [port])


def tls_server(world):
    world.write("server.mjs", TLS_SERVER)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    world.run("openssl", "req", "-x509", *key, "-out", "cert.pem", "-subj", "/CN=dev", check=True)


@pytest.mark.parametrize(
    ("banner", "host"),
    [("started", "127.0.0.1"), ("http://localhost:{}", "localhost")],
)
def test_a_tls_server_gets_an_https_url_whatever_it_prints(world, agent, banner, host):
    port = free_port()
    tls_server(world)

    task = agent.ensure("web", f"node server.mjs 127.0.0.1 {port} {banner.format(port)}")["task"]

    assert task["url"] == f"https://{host}:{port}"
    trusting = ssl.create_default_context(cafile=world.project / "cert.pem")
    trusting.check_hostname = False
    assert urlopen(task["url"], context=trusting).read() == b"secure"


def test_a_tls_server_on_another_address_of_the_machine_is_ready_and_can_be_checked(world):
    tls_server(world)
    private = ["unshare", "--user", "--map-root-user", "--net"]
    if world.run(*private, "true").returncode:
        pytest.skip("this machine allows no user namespaces")
    url = "https://192.0.2.1:8443"
    script = f"""
        ip link set lo up && ip address add 192.0.2.1/32 dev lo
        taskward --json ensure web --wait-secs 60 -- node server.mjs 192.0.2.1 8443 {url} >ensured
        taskward --json check web >checked
        taskward stop web"""

    world.run(*private, "sh", "-c", script)

    ensured, checked = (
        json.loads((world.project / it).read_text()) for it in ["ensured", "checked"]
    )
    assert (ensured["task"]["url"], checked["verdict"]) == (url, "ok")


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
@pytest.mark.parametrize("portable", ["0", "1"])
def test_a_declared_port_counts_when_another_user_listens_on_it(world, portable):
    nobody, port = 65534, free_port()
    binary = shutil.copy(BINARY, world.root)
    for path in [world.root, *world.root.rglob("*")]:
        os.chown(path, nobody, nobody)
    world.env["TASKWARD_PORTABLE"] = portable
    user = ["setpriv", f"--reuid={nobody}", f"--regid={nobody}", "--clear-groups", binary, "--json"]

    def ensure(*arguments):
        return json.loads(world.run(*user, "ensure", "box", *arguments).stdout)["task"]

    ensure("--port", str(port), "--wait-secs", "0", "--", "sleep 600")
    eventually(
        "it has begun", lambda: "listener" in ensure("--wait-secs", "0").get("waiting_for", "")
    )
    with HTTPServer(("127.0.0.1", port), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        task = ensure("--wait-secs", str(PATIENCE))
        server.shutdown()

    assert (task["state"], task["url"]) == ("ready", f"http://127.0.0.1:{port}")
    assert ensure()["reason_code"] == "listener_lost"
    world.run(*user, "stop", "box")
