"""Debian's Firefox, which Playwright cannot drive, through its own protocol, Marionette."""

import json
import socket

from support import PATIENCE, eventually, free_port


class Firefox:
    """Headless, with a profile in the world, and killed with that."""

    def __init__(self, world):
        profile, port = world.root / "firefox", free_port()
        preferences = {
            "marionette.port": port,
            # It can reach only what is named by its address.
            "network.dns.disabled": True,
        }
        lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
        world.write(profile / "user.js", "".join(lines))
        self.process = world.spawn(
            "firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile
        )
        eventually("Firefox listens", (profile / "MarionetteActivePort").exists)
        with socket.create_connection(("127.0.0.1", port), timeout=2 * PATIENCE) as connection:
            self.stream = connection.makefile("rwb")
        self._receive()
        self._ask("WebDriver:NewSession")
        self._ask("WebDriver:SetTimeouts", implicit=int(PATIENCE * 1000))

    def goto(self, url):
        self._ask("WebDriver:Navigate", url=url)

    def click(self, selector):
        self._ask("WebDriver:ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self._ask("WebDriver:ElementSendKeys", id=self._find(selector), text=text)

    def text(self, selector):
        """What a person sees of the element."""
        return self._ask("WebDriver:GetElementText", id=self._find(selector))["value"]

    def await_text(self, selector, text):
        eventually(f"{selector} shows {text!r}", lambda: text in self.text(selector))

    def quit(self):
        self._ask("Marionette:Quit")
        self.stream.close()
        self.process.wait()

    def _find(self, selector):
        found = self._ask("WebDriver:FindElement", using="css selector", value=selector)
        return next(iter(found["value"].values()))

    def _ask(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result

    def _receive(self):
        length = b""
        while (byte := self.stream.read(1)) not in (b":", b""):
            length += byte
        return json.loads(self.stream.read(int(length)))
