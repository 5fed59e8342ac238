"""The manual's guides, followed as they are written.

A fenced block with a path after its language is saved as that file. In a `console` block, each line
after `$` is run, and must print the lines below it. Ports, pids, uptimes and spacing may differ,
and a line of `…` stands for any lines. A command exits with 0, unless marked `exits with N`.
"""

import json
import re

import pytest

from support import NODE_MODULES, REPOSITORY, free_port

BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def shop(world):
    """The Vite app that the guides begin with, in `~/shop`."""
    world.project = world.home / "shop"
    # A dependency on a folder installs without a registry.
    package = {
        "type": "module",
        "scripts": {"dev": "vite"},
        "devDependencies": {"vite": f"file:{NODE_MODULES / 'vite'}"},
    }
    world.write("package.json", json.dumps(package))
    world.write("index.html", '<script type="module" src="/src/main.js"></script>')
    world.write(".gitignore", "node_modules\n")
    world.write(world.home / ".gitconfig", "[user]\nname = Ann\nemail = ann@example.com\n")
    world.run("git", "init", "-q", check=True)
    yield world
    world.cli("proxy", "stop")


def read(page):
    return (REPOSITORY / page).read_text()


def save_files(world, text):
    for _, path, content in BLOCK.findall(text):
        if path:
            world.write(path, content)


def follow(world, text):
    """Runs the commands of a guide, and returns how many there were."""
    text = text.replace("/home/ann", str(world.home))
    sessions = "".join(body for language, _, body in BLOCK.findall(text) if language == "console")
    steps = re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]
    folder = world.project
    for step in steps:
        command, _, shown = step.partition("\n")
        if command.startswith("cd "):
            folder = (folder / command.removeprefix("cd ")).resolve(strict=True)
            continue
        ran = world.run("bash", "-c", f"exec 2>&1\n{command}", cwd=folder)
        status = re.search(r"# exits with (\d+)", command)
        assert ran.returncode == (int(status[1]) if status else 0), f"{command}\n{ran.stdout}"
        assert re.fullmatch(pattern(shown), normalised(ran.stdout)), f"{command}\n{ran.stdout}"
    return len(steps)


def normalised(output):
    lines = (" ".join(line.split()) for line in output.splitlines())
    # An uptime may pass a minute on a busy machine.
    return "".join(re.sub(r"\d+m ?\d+s", "0s", line) + "\n" for line in lines)


def pattern(shown):
    literal = re.escape(normalised(shown))
    varying = re.sub(r"(?<=:)\d{4,5}\b|(?<=pid\\ )\d+|\b\d+(?=s\b)", r"\\d+", literal)
    return varying.replace(re.escape("…\n"), r"(?:.*\n)*")


def test_an_agent_and_one_dev_server(shop):
    guide = read("docs/guide-dev-server.md")
    save_files(shop, guide)
    shop.run("npm", "install", check=True)
    assert follow(shop, guide) >= 10


def test_a_stack_in_several_worktrees(shop):
    # The proxy's usual port may be in use on this machine.
    port = str(free_port())
    guide = read("docs/guide-worktrees.md").replace("8276", port)
    guide = guide.replace("$ taskward proxy start", f"$ taskward proxy start --port {port}")
    save_files(shop, guide)
    shop.run("git", "add", ".", ":!tasks.toml", check=True)
    shop.run("git", "commit", "-q", "-m", "Add the app", check=True)
    assert follow(shop, guide) >= 10
