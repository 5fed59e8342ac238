"""A check made at once after an edit, against real watchers and servers."""

import json
import os
import time
from typing import NamedTuple

import pytest

from support import PATIENCE, free_port

# Of break, check, fix, check. Each takes up to five seconds.
ROUNDS = int(os.environ.get("TASKWARD_CHECK_ROUNDS", "1"))


class Setup(NamedTuple):
    command: str
    # The file that is edited, and its two states. `ROUND` stands for the round's number.
    file: str
    good: str
    bad: str
    # Part of the message for `bad`, whose fault is on its second line.
    message: str
    others: dict


PYTHON_FAULT = "# ROUND\ndef broken(:\n"
SCRIPT = "export const n = ROUND;\n"
SCRIPT_FAULT = "// ROUND\nexport const n = ;\n"
ASGI = """# ROUND
async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        for step in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{step}.complete"})
        return
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"ROUND"})
"""
PAGE = "export default function Page() { return <p>ROUND</p>; }\n"

SETUPS = {
    "tsc": Setup(
        "tsc --watch",
        "src/a.ts",
        SCRIPT,
        "// ROUND\nexport const n: number = 'text';\n",
        "TS2322",
        {"tsconfig.json": '{"compilerOptions": {"outDir": "out", "rootDir": "src", "types": []}}'},
    ),
    "vite": Setup(
        "vite --port PORT",
        "src/lazy.ts",
        SCRIPT,
        SCRIPT_FAULT,
        "Unexpected token",
        {
            "index.html": '<script type="module" src="/src/main.ts"></script>',
            "src/main.ts": 'onclick = () => import("./lazy");\n',
        },
    ),
    "django": Setup(
        "python -m django runserver --settings settings PORT",
        "urls.py",
        "from django.http import HttpResponse\nfrom django.urls import path\n"
        "urlpatterns = [path('', lambda request: HttpResponse('ROUND'))]\n",
        PYTHON_FAULT,
        "SyntaxError",
        {"settings.py": "SECRET_KEY = 'test'\nDEBUG = True\nROOT_URLCONF = 'urls'\n"},
    ),
    "uvicorn": Setup(
        "uvicorn app:app --reload --port PORT", "app.py", ASGI, PYTHON_FAULT, "SyntaxError", {}
    ),
    "flask": Setup(
        "flask run --debug --port PORT",
        "app.py",
        "import flask\napp = flask.Flask(__name__)\napp.get('/')(lambda: 'ROUND')\n",
        PYTHON_FAULT,
        "SyntaxError",
        {},
    ),
    "esbuild": Setup(
        "esbuild src/a.ts --bundle --outdir=dist --watch",
        "src/a.ts",
        SCRIPT,
        SCRIPT_FAULT,
        'Unexpected ";"',
        {},
    ),
    "node": Setup(
        "node --watch server.js",
        "server.js",
        "import http from 'node:http';\n"
        "http.createServer((_, page) => page.end('ROUND')).listen(PORT, '127.0.0.1');\n",
        SCRIPT_FAULT,
        "SyntaxError",
        {},
    ),
}


def start(world, agent, setup):
    """Starts the tool on a working project, and returns a function that edits its file."""
    port = str(free_port())

    def edit(text, number=0):
        world.write(setup.file, text.replace("ROUND", str(number)).replace("PORT", port))

    world.npm_project()
    for path, text in setup.others.items():
        world.write(path, text)
    edit(setup.good)
    agent.ensure("dev", setup.command.replace("PORT", port))
    assert check(agent)["verdict"] == "ok", agent.output("dev")
    return edit


def check(agent, **arguments):
    began = time.monotonic()
    checked = agent.call("task_check", wait_secs=PATIENCE, **arguments)
    # Shown by `pytest -s`.
    print(f"{time.monotonic() - began:.2f} s {json.dumps(checked)}")
    return checked


def size(checked):
    return len(json.dumps(checked, separators=(",", ":"), ensure_ascii=False).encode())


@pytest.mark.timeout(60 + 30 * ROUNDS)
@pytest.mark.parametrize("tool", SETUPS)
def test_each_edit_gets_its_own_verdict(world, agent, tool):
    setup = SETUPS[tool]
    edit = start(world, agent, setup)

    for number in range(1, ROUNDS + 1):
        edit(setup.bad, number)
        broken = check(agent)
        assert broken["verdict"] == "broken", agent.output("dev")
        [problem] = broken["problems"]
        assert (problem["file"], problem["line"]) == (setup.file, 2)
        assert setup.message in problem["message"]
        assert size(broken) < 1024

        edit(setup.good, number)
        fixed = check(agent)
        assert (fixed["verdict"], fixed["problems"]) == ("ok", []), agent.output("dev")
        assert size(fixed) < 200


def test_a_slip_in_plain_javascript_is_found_though_vite_serves_it(world, agent):
    edit = start(world, agent, SETUPS["vite"])
    edit('import "./plain.js";\n')

    for slip in ["let x = ;", "f({a: 1 b: 2});", "const a = 1, a = 2;"]:
        world.write("src/plain.js", f"export {{}};\n{slip}\n")
        [problem] = check(agent)["problems"]
        assert (problem["file"], problem["line"]) == ("src/plain.js", 2)
        assert problem["message"].startswith("SyntaxError")
    world.write("src/plain.js", "import.meta.hot?.accept();\nawait 1;\nprocess.exit(1);\n")
    world.write("src/classic.js", "var interface = 010;\n")
    assert check(agent, browser=False)["verdict"] == "ok", agent.output("dev")


def test_vite_reports_a_missing_import_until_the_file_exists(world, agent):
    edit = start(world, agent, SETUPS["vite"])

    edit('import "./later";\n')
    assert "./later" in check(agent)["problems"][0]["message"]
    later = world.write("src/later.ts", "export {};\n")
    assert check(agent)["verdict"] == "ok", agent.output("dev")
    later.unlink()
    assert check(agent)["verdict"] == "broken", agent.output("dev")


@pytest.mark.parametrize("fault", ["export default {", "throw new Error('no plugin');"])
def test_vite_is_broken_until_its_config_loads_again(world, agent, fault):
    setup, config = SETUPS["vite"], "export default {};\n"
    edit = start(world, agent, setup._replace(others={**setup.others, "vite.config.js": config}))

    world.write("vite.config.js", fault)
    broken = check(agent)
    assert broken["problems"][0]["file"] == "vite.config.js", agent.output("dev")
    edit(setup.good, 1)
    for still in check(agent), check(agent, cursor=broken["cursor"]):
        assert (still["verdict"], still["problems"]) == ("broken", broken["problems"])

    world.write("vite.config.js", config)
    assert check(agent)["verdict"] == "ok", agent.output("dev")


def test_vites_index_page_does_not_pass_for_a_missing_file(world, agent):
    start(world, agent, SETUPS["vite"])

    for path in "/src/typo.js", "/logo.svg?v=1":
        missing = check(agent, path=path)
        assert (missing["verdict"], missing["hint"]) == ("unknown", "Give a path that exists.")
    for path in "/src/main.ts", "/users/j.doe":
        assert check(agent, path=path)["verdict"] == "ok"


def test_a_flask_route_that_failed_is_requested_until_it_answers(world, agent):
    setup = SETUPS["flask"]
    edit = start(world, agent, setup)
    route = setup.good + "@app.get('/x')\ndef x(): return str(1 / ROUND)\n"

    edit(route, 0)
    assert check(agent, path="/x")["verdict"] == "broken"
    edit(route, 0.0)
    assert check(agent)["problems"][0]["message"] == "ZeroDivisionError: float division by zero"

    edit(route, 1)
    assert check(agent)["evidence"] == "GET / answered 200; also asked: /x", agent.output("dev")


def test_a_server_that_does_not_reload_is_not_vouched_for(world, agent):
    setup = SETUPS["uvicorn"]
    edit = start(world, agent, setup._replace(command="uvicorn app:app --port PORT"))

    edit(setup.bad)

    checked = check(agent)
    assert checked["verdict"] == "unknown"
    assert checked["evidence"] == "app.py changed, and no reload was seen"


def test_a_view_that_raises_is_found_by_its_path_and_gone_once_fixed(world, agent):
    setup = SETUPS["django"]
    edit = start(world, agent, setup)

    edit(setup.good + "urlpatterns.append(path('cart', lambda request: 1 / 0))\n")
    broken = check(agent, path="/cart")
    [problem] = broken["problems"]
    assert (problem["file"], problem["line"]) == ("urls.py", 4)
    assert problem["message"] == "ZeroDivisionError: division by zero"
    assert broken["evidence"] == "GET /cart answered 500"

    edit(setup.good + "urlpatterns.append(path('cart', lambda request: HttpResponse()))\n")
    assert check(agent, path="/cart")["evidence"] == "GET /cart answered 200"


@pytest.mark.timeout(400)
def test_next_compiles_the_edited_page_unasked(world, agent):
    layout = "export default ({ children }) => <html><body>{children}</body></html>;\n"
    others = {"app/layout.js": layout, "app/page.js": PAGE}
    # Turbopack refuses packages that are linked from outside the project.
    command = "next dev --webpack --hostname 127.0.0.1 --port PORT"
    setup = Setup(command, "app/about/page.js", PAGE, SCRIPT_FAULT, "", others)
    edit = start(world, agent, setup)

    edit(setup.bad)
    broken = check(agent)
    assert broken["verdict"] == "broken", agent.output("dev")
    assert broken["problems"][0]["file"] == setup.file, agent.output("dev")
    edit(setup.good)
    assert check(agent)["verdict"] == "ok", agent.output("dev")

    world.write("parts/menu.js", "export default () => <p>menu</p>;\n")
    edit('export { default } from "../../parts/menu";\n')
    assert check(agent)["verdict"] == "ok", agent.output("dev")
    world.write("parts/menu.js", "export default () => <p>{menu.title}</p>;\n")
    [problem] = check(agent)["problems"]
    assert (problem["file"], problem["line"]) == ("parts/menu.js", 1), agent.output("dev")


def test_a_component_is_checked_at_its_path_in_the_browsers_router(world, agent):
    router = """import Cart from "./Cart";
const routes = [{ path: "/", view: () => "home" }, { path: "/cart", view: Cart }];
document.body.append(routes.find((route) => route.path === location.pathname).view());
"""
    others = {
        "index.html": SETUPS["vite"].others["index.html"],
        "src/main.ts": router,
        "src/Cart.ts": 'import total from "./total";\nexport default () => `${total()}`;\n',
    }
    setup = SETUPS["vite"]._replace(file="src/total.ts", good="export default () => 1;")
    edit = start(world, agent, setup._replace(others=others))

    edit("export default () => items.length;")
    broken = check(agent)
    assert broken["evidence"] == "in a browser, at /cart"
    assert broken["problems"][0]["file"] == "src/total.ts"
