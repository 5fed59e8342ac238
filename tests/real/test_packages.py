"""The packages of `packaging/build`, each installed from its file with no Rust and no network."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from subprocess import PIPE

import pytest

from support import BINARY, PATIENCE, REPOSITORY, VENV, Client, fetch

BUILD = REPOSITORY / "packaging/build"
VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]["version"]
SERVER = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "0"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    # Without its symbols, the debug binary is packed in half of the time.
    subprocess.run(["strip", "-o", folder / "binary", BINARY], check=True)
    subprocess.run([BUILD, folder / "out", "--binary", folder / "binary"], check=True)
    yield folder / "out"
    shutil.rmtree(folder)


@pytest.fixture
def user(world):
    """A world with Node and uv on its PATH, but neither Rust nor taskward."""
    tools = world.root / "tools"
    tools.mkdir()
    for name in ["node", "npm", "npx", "uv", "uvx"]:
        (tools / name).symlink_to(shutil.which(name, path=world.env["PATH"]))
    path = [world.home / ".local/bin", tools, "/usr/bin", "/bin"]
    world.env |= {
        "PATH": os.pathsep.join(map(str, path)),
        "npm_config_prefix": str(world.home / ".local"),
        "UV_OFFLINE": "1",
        "UV_PYTHON": sys.executable,
    }
    return world


def succeed(user, *command, **options):
    ran = user.run(*command, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def npm_packages(packages):
    return sorted(packages.glob("*.tgz"))


def wheel(packages):
    return next(packages.glob("*.whl"))


def ensure_a_server(user, taskward):
    arguments = ["--json", "ensure", "web", "--wait-secs", str(PATIENCE), "--", *SERVER]
    url = json.loads(succeed(user, taskward, *arguments))["task"]["url"]
    assert "Directory listing" in fetch(url).text


def test_the_npm_launcher_passes_on_input_signals_and_the_exit_status(user, packages):
    succeed(user, "npm", "install", "--global", *npm_packages(packages))
    installed = user.home / ".local/lib/node_modules"
    manifests = [json.loads(it.read_text()) for it in sorted(installed.glob("*/package.json"))]
    launcher, binary = manifests
    assert launcher["optionalDependencies"][binary["name"]] == binary["version"] == VERSION
    assert "scripts" not in launcher | binary

    ensure_a_server(user, "taskward")
    script = 'cat; echo "$0"; exit 7'
    ran = user.run("taskward", "exec", "web", "--", "sh", "-c", script, "two  words", input="in\n")
    assert (ran.returncode, ran.stdout) == (7, "in\ntwo  words\n")

    server = user.spawn("taskward", "mcp", stdin=PIPE, stdout=PIPE)
    assert "web" in [task["name"] for task in Client(server).call("task_list")["tasks"]]
    # The process that the client started is the binary itself, so even SIGKILL reaches it.
    assert Path(f"/proc/{server.pid}/exe").resolve() == installed / binary["name"] / "bin/taskward"
    server.send_signal(signal.SIGKILL)
    assert server.wait(PATIENCE) == -signal.SIGKILL

    shutil.rmtree(installed / binary["name"])
    ran = user.run("taskward", "list")
    assert (ran.returncode, binary["name"] in ran.stderr) == (1, True)


@pytest.mark.parametrize("runner", ["npx", "uvx"])
def test_setup_from_a_cache_registers_a_copy_that_outlives_it(user, packages, runner):
    cache = user.root / "cache"
    user.env |= {"npm_config_cache": str(cache), "UV_CACHE_DIR": str(cache)}
    taskward = {
        "npx": ["npx", "--yes", *(f"--package={it}" for it in npm_packages(packages)), "taskward"],
        "uvx": ["uvx", "--from", wheel(packages), "taskward"],
    }[runner]
    copy = user.home / ".local/share/taskward/bin/taskward"
    user.write(copy, "an earlier version").chmod(0o755)

    assert f"copied taskward to {copy}" in succeed(user, *taskward, "setup", "claude", "--guard")
    shutil.rmtree(cache)

    assert copy.read_bytes().startswith(b"\x7fELF")
    hooks = json.loads((user.project / ".claude/settings.json").read_text())["hooks"]
    assert hooks["PostToolUse"][0]["hooks"][0]["command"] == f"{copy} hook --guard"
    entry = json.loads((user.project / ".mcp.json").read_text())["mcpServers"]["taskward"]
    agent = Client(user.spawn(entry["command"], *entry["args"], stdin=PIPE, stdout=PIPE))
    assert "Directory listing" in fetch(agent.ensure("web", shlex.join(SERVER))["task"]["url"]).text


def test_doctor_reports_a_copy_that_an_upgrade_has_left_behind(user, packages):
    def warnings():
        findings = json.loads(succeed(user, "taskward", "--json", "doctor"))["findings"]
        ours = [it for it in findings if it["topic"] in ("program", "clients")]
        return [it["fix"] for it in ours if it["level"] != "ok"]

    succeed(user, "npm", "install", "--global", *npm_packages(packages))
    copy = json.loads(succeed(user, "taskward", "--json", "setup", "cursor"))["program"]
    assert warnings() == []
    Path(copy).write_text("an earlier version")
    assert warnings() == ["run `taskward setup cursor`"]


def test_setup_registers_the_link_that_uv_keeps_across_upgrades(user, packages):
    succeed(user, "uv", "tool", "install", wheel(packages))
    answer = json.loads(succeed(user, "taskward", "--json", "setup", "cursor"))
    assert answer["program"] == str(user.home / ".local/bin/taskward")
    assert not (user.home / ".local/share/taskward").exists()


def test_pip_installs_the_wheel(user, packages):
    pip = [VENV / "bin/pip", "install", "--no-index", "--prefix", user.home / ".local"]
    succeed(user, *pip, wheel(packages))
    ensure_a_server(user, "taskward")


def test_the_archive_holds_the_binary_and_every_file_has_a_checksum(user, packages):
    checked = succeed(user, "sha256sum", "--check", "SHA256SUMS", cwd=packages).splitlines()
    assert len(checked) == len(list(packages.iterdir())) - 1
    succeed(user, "tar", "-xzf", *packages.glob("*.tar.gz"))
    ensure_a_server(user, "./taskward")


def test_the_wheel_names_the_glibc_that_its_binary_needs(user, packages):
    symbols = succeed(user, "objdump", "--dynamic-syms", BINARY)
    minor = int(wheel(packages).name.split("manylinux_2_")[1].split("_")[0])
    assert f"GLIBC_2.{minor}" in symbols
    assert not any(f"GLIBC_2.{newer}" in symbols for newer in range(minor + 1, 100))

    pack = [sys.executable, BUILD.with_name("pack.py"), "out", BINARY]
    refused = user.run(*pack, "--glibc", f"2.{minor - 1}")
    assert (refused.returncode, "too new a glibc" in refused.stderr) == (1, True)
    assert not (user.project / "out").exists()


@pytest.mark.parametrize(
    ("binary", "cause"), [("/bin/true", "is not taskward"), ("missing", "No such file")]
)
def test_another_file_is_not_packed(world, binary, cause):
    refused = world.run(BUILD, "out", "--binary", binary)
    assert (refused.returncode, cause in refused.stderr) == (1, True)
    assert not (world.project / "out").exists()


def read_json(path):
    return json.loads((REPOSITORY / path).read_text())


def test_the_manifests_have_the_crate_s_version():
    server = read_json("server.json")
    plugin = read_json("packaging/claude-plugin/.claude-plugin/plugin.json")
    manifests = [server, *server["packages"], plugin, read_json("gemini-extension.json")]
    assert {manifest["version"] for manifest in manifests} == {VERSION}


def test_the_plugin_has_the_hooks_that_setup_writes(world):
    world.json("setup", "claude", "--user", "--guard")
    written = (world.home / ".claude/settings.json").read_text().replace(str(BINARY), "taskward")
    assert read_json("packaging/claude-plugin/hooks/hooks.json") == json.loads(written)


def test_the_extension_has_the_server_that_setup_writes(world):
    world.json("setup", "gemini", "--user")
    written = json.loads((world.home / ".gemini/settings.json").read_text())["mcpServers"]
    expected = written["taskward"] | {"command": "taskward", "cwd": "${workspacePath}"}
    assert read_json("gemini-extension.json")["mcpServers"] == {"taskward": expected}
