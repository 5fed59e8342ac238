"""What the tests of the dashboard share."""

from playwright.sync_api import expect

from serve import Served
from support import PATIENCE, eventually

expect.set_options(timeout=PATIENCE * 1000 / 3)


def ensure(world, name, command, *flags, **options):
    return world.json("ensure", name, "--ready-log", "up", *flags, "--", command, **options)["task"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def record_browser(world):
    """Makes `BROWSER` a script. Returns a function that gives the argument of its next start."""
    opener = world.write("opener", '#!/bin/sh\necho "$@" > opened.new && mv opened.new opened\n')
    opener.chmod(0o755)
    world.env["BROWSER"] = str(opener)

    def argument():
        eventually("the browser is started", (world.project / "opened").exists)
        return (world.project / "opened").read_text().strip()

    return argument


def open_with_recorder(world):
    """A server that was started with `--open`, and what it gave the browser."""
    argument = record_browser(world)
    return Served(world, "--open"), argument()
