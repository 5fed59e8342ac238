"""`init` and then `up -d`, with no edit, on the layouts that projects usually have."""

import json
import shutil

import pytest

from support import NEXT_CONFIG, fetch, free_port

NODE_SERVER = """\
import { createServer } from "node:http";
const server = createServer((_, answer) => answer.end("hello from node"));
server.listen(process.env.PORT ?? 0, "127.0.0.1");
"""
FLASK = """\
import os
from flask import Flask
app = Flask(__name__)
app.add_url_rule("/", "home", lambda: "hello from " + os.environ.get("WHO", "flask"))
"""
STARLETTE = """\
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
app = Starlette(routes=[Route("/", lambda _: PlainTextResponse("hello from starlette"))])
"""
GO = """\
package main

import ("net/http"; "os")

func main() {
    port := os.Getenv("PORT")
    if port == "" { port = "8080" }
    hello := func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("hello from go")) }
    panic(http.ListenAndServe("127.0.0.1:"+port, http.HandlerFunc(hello)))
}
"""
RAILS = """\
require "action_controller/railtie"
class Shop < Rails::Application
  config.root = File.expand_path("..", __dir__)
  config.eager_load = false
  routes.append { root to: proc { [200, {}, ["hello from rails"]] } }
end
"""


def needs(program):
    """`install` leaves out the programs that only these tests would use."""
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def package(world, folder, scripts, **fields):
    manifest = {"name": folder.split("/")[-1].strip(".") or "root", "type": "module"}
    world.write(f"{folder}/package.json", json.dumps(manifest | {"scripts": scripts} | fields))


def vite(world, folder):
    package(world, folder, {"dev": "vite", "build": "vite build"}, devDependencies={"vite": "*"})
    world.write(f"{folder}/index.html", "hello from vite")
    world.link_packages(world.project / folder)


def script(world, path, text):
    world.write(path, text).chmod(0o755)


def come_up(world, **pages):
    """Exactly these services run, and each serves its page. Gives their tasks by name."""
    assert world.cli("init").returncode == 0
    draft = (world.project / "tasks.toml").read_text()
    for command in (["validate", "--strict"], ["up", "-d"]):
        ran = world.cli(*command)
        assert ran.returncode == 0, ran.stdout + ran.stderr + draft
    alive = {task["name"]: task for task in world.json("list")["tasks"] if task["alive"]}
    assert alive.keys() == pages.keys(), draft
    for name, page in pages.items():
        if page:
            waited = world.json("wait", name, "--until", "ready", "--wait-secs", "60")
            assert f"hello from {page}" in fetch(waited["task"]["url"]).text
            alive[name] = waited["task"]
    return alive


def test_a_vite_front_end_that_proxies_to_django(world):
    vite(world, "frontend")
    proxy = 'export default { server: { proxy: { "/admin": "http://127.0.0.1:8000" } } };'
    world.write("frontend/vite.config.js", proxy)
    world.write("backend/requirements.txt", "django")
    world.run("django-admin", "startproject", "shop", "backend", check=True)
    package(world, "docs", {"dev": "false"})
    tasks = come_up(world, frontend="vite", backend=None)
    assert "Django" in fetch(tasks["frontend"]["url"] + "/admin/login/").text


def test_a_next_application(world):
    world.npm_project(dev="next dev", build="next build", start="next start")
    world.write("next.config.js", NEXT_CONFIG)
    world.write("pages/api/hello.js", 'export default (_, answer) => answer.send("hello");')
    url = come_up(world, dev=None)["dev"]["url"]
    assert fetch(url + "/api/hello").text == "hello"


def test_a_fresh_checkout_of_npm_workspaces(world):
    package(world, ".", {}, workspaces=["apps/*", "packages/*"])
    package(world, "packages/server", {"build": "true"}, main="index.js", version="1.0.0")
    world.write("packages/server/index.js", NODE_SERVER)
    package(world, "apps/shop", {"dev": "node main.js"}, dependencies={"server": "*"})
    world.write("apps/shop/main.js", 'import "server";')
    come_up(world, shop="node")


def test_workspaces_that_turbo_runs(world):
    fields = {"workspaces": ["apps/*"], "packageManager": "npm@11.0.0"}
    package(world, ".", {"dev": "turbo run dev"}, **fields)
    world.link_packages(world.project)
    world.write("turbo.json", '{"tasks": {"dev": {"cache": false, "persistent": true}}}')
    package(world, "apps/web", {"dev": "vite"})
    world.write("apps/web/index.html", "hello from vite")
    come_up(world, dev="vite")


def test_an_asgi_package_in_src(world):
    world.write("pyproject.toml", '[project]\nname = "shop"\ndependencies = ["starlette"]')
    world.write("src/shop/__init__.py", "")
    world.write("src/shop/main.py", STARLETTE)
    come_up(world, api="starlette")


def test_flask_beside_a_makefile_whose_dev_only_installs(world):
    world.write("requirements.txt", "flask")
    world.write("Makefile", "dev:\n\tpip install -r requirements.txt\n")
    world.write("app.py", FLASK)
    come_up(world, api="flask")


def test_a_procfile_with_an_env_file(world):
    world.write("Procfile", "web: gunicorn app:app\nworker: python3 -c 'input()'\nrelease: false")
    world.write("requirements.txt", "flask\ngunicorn")
    world.write(".env", "WHO=dotenv")
    world.write("app.py", FLASK)
    come_up(world, web="dotenv", worker=None)


def test_the_servers_of_a_launch_file(world):
    vite(world, "client")
    world.write("server/main.mjs", NODE_SERVER)
    web = {"runtimeExecutable": "npm", "runtimeArgs": ["run", "dev"], "cwd": "client"}
    servers = [
        {"name": "web", "port": 5173, "autoPort": True, **web},
        {"name": "api", "program": "server/main.mjs", "port": free_port()},
    ]
    world.write(".claude/launch.json", json.dumps({"configurations": servers}))
    come_up(world, web="vite", api="node")


def test_a_makefile_that_starts_both_halves(world):
    vite(world, "web")
    package(world, "api", {"start": "node main.js"})
    world.write("api/main.js", NODE_SERVER)
    halves = "run-web:\n\tcd web && npm run dev\nrun-api:\n\tnpm --prefix api start\n"
    world.write("Makefile", "dev:\n\t$(MAKE) -j2 run-web run-api\n" + halves)
    come_up(world, dev=None)


@needs("just")
def test_a_justfile(world):
    world.write("pyproject.toml", '[project]\nname = "shop"\ndependencies = ["starlette"]')
    world.write("main.py", STARLETTE)
    world.write("justfile", "# Runs it\ndev port='0':\n    uvicorn main:app --port {{port}}\n")
    come_up(world, dev="starlette")


@needs("go")
def test_a_go_module_with_a_server_and_a_tool(world):
    world.write("go.mod", "module shop\n\ngo 1.19\n")
    world.write("cmd/shop/main.go", GO)
    world.write("cmd/import/main.go", 'package main\n\nfunc main() { panic("no file") }\n')
    come_up(world, shop="go")


@needs("rails")
@pytest.mark.parametrize("has_procfile", [False, True])
def test_rails_with_bin_dev(world, has_procfile):
    world.write("config/application.rb", RAILS)
    world.write("config.ru", 'require_relative "config/application"\nrun Shop.initialize!\n')
    ruby = "#!/usr/bin/env ruby\n"
    app_path = 'APP_PATH = File.expand_path("../config/application", __dir__)\n'
    script(world, "bin/rails", ruby + app_path + 'require "rails/commands"\n')
    if has_procfile:
        script(world, "bin/dev", "#!/bin/sh\nexec foreman start -f Procfile.dev\n")
        world.write("Procfile.dev", "web: env RUBY_DEBUG_OPEN=true bin/rails server\ncss: cat\n")
        come_up(world, web="rails", css=None)
    else:
        script(world, "bin/dev", ruby + 'exec "./bin/rails", "server", *ARGV\n')
        come_up(world, web="rails")
