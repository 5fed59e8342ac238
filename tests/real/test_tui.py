"""The terminal UI in tmux, judged by what the screen shows."""

import os
import re
import signal
import socket

import pytest

from sshd import Sshd
from support import BINARY, World, eventually, fetch
from tmux import PROMPT, Tmux

SERVER = "python -u -m http.server -b 127.0.0.1 $PORT"
ECHO = "echo begun; while read -r line; do echo got $line; done"
# Draws its size and the last key on the alternate screen.
KEYS = """
import curses
def main(screen):
    curses.raw()
    curses.mousemask(curses.BUTTON1_PRESSED)
    curses.mouseinterval(0)
    key = "none"
    while key != "Q":
        screen.erase()
        rows, columns = screen.getmaxyx()
        screen.addstr(0, 0, f"size {columns}x{rows}")
        screen.addstr(rows - 1, 5, f"last key {key}")
        code = screen.getch()
        if code == curses.KEY_MOUSE:
            key = "click at %d,%d" % curses.getmouse()[1:3]
        elif code not in (curses.KEY_RESIZE, curses.ERR):
            key = curses.keyname(code).decode()
curses.wrapper(main)
"""


@pytest.fixture
def tmux(world):
    tmux = Tmux(world)
    yield tmux
    tmux.close()


def declare(world, **tasks):
    """Each task is a command, or a command and more lines of its table."""
    tables = ((name, *([task] if isinstance(task, str) else task)) for name, task in tasks.items())
    entries = (f"[tasks.{n}]\ncommand = '''{c}'''\n" + "\n".join(more) for n, c, *more in tables)
    world.write("tasks.toml", "\n".join(entries))


def start(world, *names):
    for name in names:
        world.json("ensure", name, "--wait-secs", "0")


def task(world, name):
    return world.json("status", name)["task"]


def assert_terminal_is_back(tmux):
    tmux.see(PROMPT, without="? keys")
    modes = ["alternate_on", "mouse_any_flag", "cursor_flag", "wrap_flag"]
    assert [tmux.value(name) for name in modes] == ["0", "0", "1", "1"]
    tmux.run("stty -a | grep -o '.icanon' | tr ' ' +").see("\n+icanon")


def test_tasks_are_shown_started_stopped_and_restarted_and_quitting_stops_nothing(world, tmux):
    declare(world, web=(SERVER, "port = 'auto'"), fails="printf '\\033[31mred\\033[0m\\n'; exit 3")
    url = world.json("ensure", "web")["task"]["url"]
    world.write("browser", '#!/bin/sh\necho "$1" > opened').chmod(0o755)
    tmux.run("BROWSER=./browser taskward tui")
    tmux.see(
        "▌● web ready <1m", url, "Serving HTTP", "fails declared", "x stop", "/ find", "q quit"
    )
    eventually("usage is shown", lambda: re.search(r"\d+% +\d+M", tmux.screen()))
    fetch(url + "/live")
    tmux.see("GET /live")
    tmux.press("o")
    eventually("it opens", lambda: world.run("cat", "opened").stdout == url + "\n")
    tmux.press("i").see(f"directory: {world.project}", f"url: {url}")
    tmux.press("c").see("Check of web: ok")
    tmux.press("x").see("web stopped", without="Check of")
    tmux.press("s").see("web ready", "── run 2 ──")
    tmux.press("Down").see("Not started", without="Serving HTTP")
    tmux.press("s").see("│ red\n", "── failed, exit code 3 ──")
    assert re.search(r"\x1b\[(31|38;5;1)mred", tmux.screen("-e"))
    tmux.press("?").see("Show all projects", "Quit; the tasks go on")
    tmux.press("?").see("q quit", without="Show all projects")
    tmux.press("k", "r", "q")
    assert_terminal_is_back(tmux)
    assert (task(world, "web")["run"], task(world, "web")["alive"]) == (3, True)


def test_a_broken_build_is_marked_and_a_check_lists_its_problems(world, tmux):
    world.npm_project(dev="vite")
    world.write("index.html", '<script type="module" src="/main.ts"></script>')
    world.write("main.ts", "document.body.append('fine')")
    declare(world, web=("npm run dev -- --port $PORT", "port = 'auto'"))
    url = world.json("ensure", "web")["task"]["url"]
    tmux.run("taskward tui").see("web ready", "VITE")
    world.write("main.ts", "const = ;")
    eventually("the build fails", lambda: fetch(url + "/main.ts").status == 500)
    tmux.see("web ! ready", "│ ! ")
    tmux.press("c").see("Check of web: broken", "│ main.ts:1:")


def test_scrolling_search_and_the_full_width(world, tmux):
    gate = "until [ -e go ]; do sleep 0.05; done"
    declare(world, counts=f"seq -f 'Line %g.' 300; {gate}; seq -f 'more %g.' 50; sleep 600")
    start(world, "counts")
    tmux.run("taskward tui").see("Line 300.")
    tmux.press("PageUp").see("Line 262.", "Line 281.", "paused, 19 below", without="Line 282.")
    world.write("go", "")
    tmux.see("Line 262.", "paused, 69 below")
    tmux.press("Home").see("Line 1.", "Line 20.", without="Line 21.")
    tmux.press("End").see("more 50.", without="paused")
    tmux.type("/line 7").see("Line 79.", without="more")
    tmux.press("Enter", *"n" * 10).see("Line 1.", "Line 7.")
    tmux.type("/LINE").see("no match in 350 lines")
    tmux.press("Escape").see("more 50.", "x stop", without="no match")
    tmux.click("more 50.", button=64).see("more 47.", without="more 48.")
    tmux.click("f follow").see("more 50.")
    assert tmux.value("mouse_any_flag") == "1"
    tmux.press("z").see("\nmore 49.\nmore 50.\n", without="│")
    assert tmux.value("mouse_any_flag") == "0"
    tmux.press("Up").see("more 30.", without="more 50.")


def test_merged_output_all_projects_and_the_mouse(world, tmux):
    declare(world, one=ECHO, two="echo second; sleep 600")
    start(world, "one")
    tmux.run("taskward tui").see("begun")
    start(world, "two")
    (other := world.root / "other/.git").mkdir(parents=True)
    world.json("ensure", "far", "--wait-secs", "0", "--", "echo away; sleep 600", cwd=other.parent)
    tmux.click("two").see("│ second", without="│ begun")
    world.json("input", "one", "third")
    screen = tmux.press("m").see("one │ begun", "two │ second", "one │ got third", without="far")
    assert screen.index("│ begun") < screen.index("│ second") < screen.index("│ got third")
    tmux.press("a").see("All projects", "\nother │", "other: far │ away")
    tmux.click("● far").see("$ echo away", without="│ begun")
    tmux.click("x stop").see("far stopped")
    tmux.press("a").see("▌● one", without="far")


def test_a_task_without_a_terminal_takes_lines_and_stays_listed_once_stopped(world, tmux):
    tmux.run("taskward tui").see("There are no tasks here yet")
    world.json("ensure", "echo", "--wait-secs", "0", "--", ECHO)
    tmux.see("│ begun")
    tmux.paste("xq").press("Enter").type("quix").press("BSpace").paste("t é").see("echo> quit é")
    tmux.press("Enter").see("got quit é")
    tmux.press("Escape").see("x stop")
    tmux.press("x").see("○ echo stopped")
    tmux.press("Enter").see("takes no input")
    tmux.press("s").see("── run 2 ──", without="takes no input")


def use_a_full_screen_program(tmux):
    tmux.see("│ size 49x20", "last key none")
    tmux.press("Enter", "q").see("last key q", "Ctrl-] back")
    for key, name in [("Up", "KEY_UP"), ("C-c", "^C"), ("F5", "KEY_F(5)"), ("C-\\", "^\\")]:
        tmux.press(key).see(f"last key {name}")
    tmux.click("49x20").see("click at 5,0")
    tmux.resize(100, 30).see("│ size 69x26")
    tmux.press("C-]", "z").see("\nsize 100x26")
    tmux.press("z", "r").see("│ size 69x26", "last key none")
    tmux.press("Enter", "Q").see("keys completed", "is not running")


def test_a_task_with_a_terminal_is_shown_as_its_screen_and_gets_every_key(world, tmux):
    world.write("keys.py", KEYS)
    declare(world, keys=("python keys.py", "pty = true"))
    start(world, "keys")
    use_a_full_screen_program(tmux.run("taskward tui"))


def test_a_terminal_gets_its_size_back_when_the_view_leaves_it_or_is_killed(world, tmux):
    world.write("keys.py", KEYS)
    declare(world, keys=("python keys.py", "pty = true"), other=ECHO)
    start(world, "keys", "other")

    def has_size(size):
        eventually(f"it is {size}", lambda: f"size {size}" in world.cli("logs", "keys").stdout)

    tmux.run(f"sh -c 'echo $$ > pid; exec {BINARY} tui'").see("│ size 49x20")
    has_size("49x20")
    tmux.press("j").see("│ begun")
    has_size("160x40")
    tmux.press("k").see("│ size 49x20")
    os.kill(int((world.project / "pid").read_text()), signal.SIGKILL)
    has_size("160x40")


def test_bars_that_were_drawn_for_a_wider_terminal_do_not_pile_up(world, tmux):
    draws = r"""printf 'long %070d end\n\n\n' 0
        draw() { printf '\033[2A\033[Kone %s %s\n\033[Ktwo %s %s\n' $1 $2 $1 $2; }
        for n in 1 2 3; do draw $n $(printf %070d 0); done
        stty -echo; read -r n; draw $n short; sleep 600"""
    declare(world, bars=(draws, "pty = true"))
    start(world, "bars")
    eventually("it has drawn", lambda: "two 3" in world.cli("logs", "bars").stdout)
    tmux.run("taskward tui").see("│ one 3", "│ two 3")
    tmux.press("Enter").see("Ctrl-] back")
    screen = tmux.run("4").see("│ two 4 short", "0 end")
    assert (screen.count("│ one"), screen.count("│ two")) == (1, 1)


def test_characters_of_disputed_width_leave_nothing_behind(world, tmux):
    world.write("text", "flag 🇩🇪 x\nkana ｶﾞｷﾞ x\nhindi हिन्दी किताब x\nthai น้ำ x\n")
    declare(world, first="cat text; sleep 600", second="echo plain; sleep 600")
    start(world, "first", "second")
    tmux.run("taskward tui").see("│ thai")
    screen = tmux.press("j").see("│ plain", "q quit", without="thai")
    assert not set(screen) & set("🇩🇪ｶﾞｷहिन्दीकताबน้ำ")


def test_an_unfinished_line_stays_in_a_pause_and_is_found(world, tmux):
    declare(world, asks="echo begun; printf 'code %s? ' 4711; sleep 600")
    start(world, "asks")
    tmux.run("taskward tui").see("│ code 4711?")
    tmux.press("f").see("paused", "│ code 4711?")
    tmux.type("/code 4711").press("Enter").see("/code 4711 ─", without="no match")


def test_tasks_on_a_host_are_like_any_other(world, tmux):
    with World() as far:
        far.write("keys.py", KEYS)
        login = f"""export HOME={far.home} TMPDIR={far.root}/tmp PATH={far.env["PATH"]}
            cd {far.project} && exec $SSH_ORIGINAL_COMMAND"""
        sshd = Sshd(far.root / "sshd", login)
        try:
            world.write(world.home / ".ssh/config", sshd.client_config("box"))
            there = ("host = 'box'", f"cwd = '{far.project}'")
            declare(world, keys=("python keys.py", "pty = true", *there), echo=(ECHO, *there))
            tmux.run("taskward tui").see("keys @box declared")
            use_a_full_screen_program(tmux.press("s"))
            tmux.press("C-]", "j", "s").see("│ begun", "echo @box running")
            eventually("usage is shown", lambda: re.search(r"\d+% +\d+M", tmux.screen()))
            tmux.press("Enter").run("hello").see("got hello")
            sshd.stop()
            tmux.see("got hello", "cannot reach box")
            sshd.start()
            tmux.see("echo @box running", without="cannot reach")
            assert tmux.run("again").see("got again").count("got hello") == 1
            tmux.press("C-]", "k", "s").see("last key none")
            tmux.press("q").see(PROMPT, without="? keys")
            eventually("the size is back", lambda: "160x40" in world.cli("logs", "keys").stdout)
            tmux.run("taskward attach keys").see("size 100x30")
            tmux.press("Up").see("last key KEY_UP")
        finally:
            sshd.stop()


def test_a_tasks_escapes_never_reach_the_terminal_and_no_color_is_kept_to(world, tmux):
    escapes = r"\033]0;owned\007\033]52;c;aGk=\007\033[?1003h\033[32mgreen\t界\033[0m\n"
    command = f"printf '{escapes}'; sleep 600"
    declare(world, piped=command, full=(command, "pty = true"))
    start(world, "piped", "full")
    tmux.ask("pipe-pane", f"cat > {world.root}/written")
    tmux.run("NO_COLOR=1 taskward tui").see("▌● piped", "│ green 界")
    tmux.press("j").see("▌● full", "│ green 界")
    tmux.press("q")
    written = world.root / "written"
    eventually("all is written", lambda: "\x1b[?1049l" in written.read_text())
    assert not re.search(
        r"\x1b\]|\x07|\x1b\[\?1003|\x1b\[[\d;]*[34]\d(;[\d;]*)?m", written.read_text()
    )


def test_redrawn_lines_do_not_pile_up(world, tmux):
    draws = r"printf 'a 0\nb 0\n'; while read -r n; do printf '\033[2Aa %s\nb %s\n' $n $n; done"
    declare(world, bars=draws)
    start(world, "bars")
    tmux.run("taskward tui").see("│ b 0")
    tmux.press("Enter").run("1").see("│ a 1", "│ b 1", without="│ a 0")


def test_an_end_comes_after_the_prompt_that_its_run_left(world, tmux):
    declare(world, asks="echo begun; printf 'name? '; sleep 600")
    start(world, "asks")
    tmux.run("taskward tui").see("│ name?")
    screen = tmux.press("r").see("── run 2 ──")
    assert "── stopped" not in screen.partition("│ name?")[0]


def test_any_size_will_do(world, tmux):
    names = {f"task{number}": "true" for number in range(30)}
    declare(
        world, wide=("printf '界%.0s' $(seq 90); echo; echo end; sleep 600", "pty = true"), **names
    )
    start(world, "wide")
    tmux.run("taskward tui").see("│ end")
    for keys in [("?", "?"), ("m", "PageUp"), ("/", "e", "C-c"), ("m", "o"), ("Enter", "C-]")]:
        for columns, rows in [(1, 1), (3, 6), (61, 5), (200, 60)]:
            tmux.resize(columns, rows)
            tmux.press(*keys)
    tmux.resize(80, 24).press(*"j" * 40).see("▌○ task29", "q quit", without="task0")


def test_looking_is_not_observing_an_end(world, agent, tmux):
    command = "until [ -e go ]; do sleep 0.05; done; echo over"
    agent.call("task_run", name="job", command=command, wait_secs=0)
    tmux.run("taskward tui").see("job running")
    world.write("go", "")
    tmux.see("│ over", "── completed, exit code 0 ──")
    tmux.press("q").see(PROMPT)
    assert "job" in agent.call("task_run", name="next", command="true")["notices"][0]


def test_refusals_and_a_broken_task_file_are_told_until_they_are_over(world, tmux):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        declare(world, web=(SERVER, f"port = {holder.getsockname()[1]}"))
        tmux.run("taskward tui").see("web declared")
        refusal = tmux.press("s").see("│ web: ", "Esc closes").partition("Esc closes")[2]
        assert "…\n" not in refusal
    start(world, "web")
    tmux.see("web ready", without="Esc closes")
    world.settings("[policy]\nread_only = true")
    tmux.press("x").see("read-only", "web ready")
    good = (world.project / "tasks.toml").read_text()
    world.write("tasks.toml", "[tasks")
    tmux.see("Invalid task file")
    world.write("tasks.toml", good)
    tmux.see("web ready", without="Invalid task file")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_gives_the_terminal_back(world, tmux, how):
    tmux.run(f"sh -c 'echo $$ > pid; exec {BINARY} tui'").see("q quit")
    os.kill(int((world.project / "pid").read_text()), how)
    assert_terminal_is_back(tmux)


def test_up_says_what_quitting_stops_and_stops_only_that(world, tmux):
    tasks = {
        "earlier": "sleep 600",
        "own": "sleep 600",
        "job": ("true", "kind = 'job'", "autostart = true"),
    }
    tasks["by-key"] = ("sleep 600", "autostart = false")
    declare(world, **tasks)
    start(world, "earlier")
    tmux.run("taskward up --tui; echo status $?").see("● own")
    world.write("tasks.toml", "[tasks")
    tmux.see("Invalid task file")
    declare(world, **tasks, added="sleep 600")
    assert "is invalid" not in tmux.see("● added", "added was started")
    tmux.click("by-key").press("s").see("● by-key", "✓ job")
    tmux.press("q").see("Quitting stops what this `up` started: own, by-key, added.")
    tmux.press("Escape").see("● own", without="Quitting")
    tmux.press("C-c", "C-c").see("\nstopped ", "status 0")
    assert_terminal_is_back(tmux)
    assert [it["name"] for it in world.json("list")["tasks"] if it["alive"]] == ["earlier"]

    tmux.run("taskward up --tui own").see("● own")
    tmux.press("q", "d").see("The tasks go on")
    assert task(world, "own")["alive"]


def test_closing_the_terminal_of_up_stops_what_it_started(world, tmux):
    declare(world, own="sleep 600")
    tmux.run("exec taskward up --tui").see("● own")
    tmux.close()
    eventually("it is stopped", lambda: task(world, "own")["state"] == "stopped")


def test_without_a_terminal_nothing_starts(world):
    declare(world, own="sleep 600")
    for command in (["tui"], ["up", "--tui"]):
        ran = world.cli(*command)
        assert (ran.returncode, "needs a terminal" in ran.stderr) == (2, True)
    assert task(world, "own")["state"] == "declared"
