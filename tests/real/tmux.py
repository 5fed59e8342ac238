"""A person's terminal: one window of a tmux server that belongs to a world."""

import time

from support import PATIENCE, World, eventually

PROMPT = "shell>"


class Tmux:
    """It runs a shell, so that what a program leaves behind can be seen too."""

    def __init__(self, world: World, columns: int = 80, rows: int = 24) -> None:
        self.world = world
        # Otherwise an Escape that is soon followed by another key may be read as Alt with that key.
        settings = world.write(
            world.root / "tmux.conf", "set -g status off\nset -s escape-time 0\n"
        )
        size = ["-x", str(columns), "-y", str(rows)]
        self.ask("-f", str(settings), "new", "-d", *size, "env", f"PS1={PROMPT} ", "dash")
        self.see(PROMPT)

    def ask(self, *arguments: str) -> str:
        socket = self.world.root / "tmux"
        return str(self.world.run("tmux", "-u", "-S", socket, *arguments, check=True).stdout)

    def value(self, name: str) -> str:
        """One of tmux's own variables of the window, such as `alternate_on`."""
        return self.ask("display", "-p", f"#{{{name}}}").strip()

    def run(self, command: str) -> "Tmux":
        return self.type(command).press("Enter")

    def type(self, text: str) -> "Tmux":
        self.ask("send-keys", "-l", "--", text)
        return self

    def press(self, *keys: str) -> "Tmux":
        self.ask("send-keys", *keys)
        return self

    def paste(self, text: str) -> "Tmux":
        self.ask("set-buffer", text)
        self.ask("paste-buffer", "-p")
        return self

    def click(self, text: str, button: int = 0) -> "Tmux":
        """Clicks on the first place that shows `text`. Buttons 64 and 65 are the wheel."""
        rows = self.see(text).splitlines()
        y, row = next((y, row) for y, row in enumerate(rows) if text in row)
        place = f"{button};{row.index(text) + 1};{y + 1}"
        return self.type(f"\x1b[<{place}M" + ("" if button >= 64 else f"\x1b[<{place}m"))

    def resize(self, columns: int, rows: int) -> "Tmux":
        self.ask("resize-window", "-x", str(columns), "-y", str(rows))
        # tmux passes sizes on with a delay, and leaves out one that lasts only for a moment.
        stty = ["stty", "-F", self.value("pane_tty"), "size"]
        eventually("it is resized", lambda: self.world.run(*stty).stdout == f"{rows} {columns}\n")
        return self

    def screen(self, *flags: str) -> str:
        return self.ask("capture-pane", "-p", *flags)

    def see(self, *texts: str, without: str | None = None) -> str:
        """Waits for a screen with all of `texts`, in which several spaces count as one."""
        deadline = time.monotonic() + PATIENCE
        while True:
            screen = self.screen()
            words = "\n".join(" ".join(row.split()) for row in screen.splitlines()) + "\n"
            if all(text in words for text in texts) and not (without and without in words):
                return screen
            assert time.monotonic() < deadline, f"no {texts} without {without!r} in:\n{screen}"
            time.sleep(0.03)

    def close(self) -> None:
        self.world.run("tmux", "-S", self.world.root / "tmux", "kill-server")
