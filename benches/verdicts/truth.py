"""Starts each stack with no supervisor, makes each edit, and sees whether its pages still work."""

import argparse
import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time

from playwright.async_api import BrowserContext, Error, Page, Request, Response, async_playwright

from apps import OWN_TOOLS, App, Edit, Stack, add_selection, selected

START_SECS = 120
# How long an app gets to show what its label says.
PATIENCE_SECS = 15
# A server that reloads is away for a moment. Only a longer absence is a fault.
ABSENCE_SECS = 5
ABSENT = "no answer"
OVERLAYS = "vite-error-overlay, nuxt-error-overlay, [data-nextjs-dialog]"
# A framework that catches an exception in the browser puts a page of its own in the app's place.
ERROR_PAGE = re.compile("(Internal|Server|Application) Error", re.IGNORECASE)
NEEDED = {"document", "script", "stylesheet", "fetch", "xhr"}


def status_fault(status: int, url: str) -> str | None:
    if status == 502:
        return f"{ABSENT} behind the proxy for {url}"
    return f"{status} for {url}" if status >= 400 else None


async def browser_fault(page: Page, url: str) -> str | None:
    faults: list[str] = []

    def on_response(response: Response) -> None:
        fault = status_fault(response.status, response.url)
        if fault and response.request.resource_type in NEEDED:
            faults.append(fault)

    def on_failure(request: Request) -> None:
        if request.resource_type in NEEDED and "ABORTED" not in (request.failure or ""):
            faults.append(f"{ABSENT} for {request.url}")

    page.on("pageerror", lambda error: faults.append(f"uncaught: {error.message}"))
    page.on("response", on_response)
    page.on("requestfailed", on_failure)
    await page.goto(url, wait_until="networkidle")
    # Effects run after hydration, which waits for the main thread.
    await page.evaluate("new Promise((done) => requestIdleCallback(done, { timeout: 2000 }))")
    if await page.locator(OVERLAYS).count():
        faults.append("an error overlay")
    text = await page.inner_text("body")
    if ERROR_PAGE.search(text):
        faults.append("an error page")
    if not text.strip():
        faults.append("a blank page")
    return faults[0] if faults else None


class Plain:
    """A stack whose commands run directly."""

    def __init__(self, stack: Stack, app: App, browser: BrowserContext) -> None:
        self.stack, self.app, self.browser = stack, app, browser
        self.servers: list[subprocess.Popen[bytes]] = []
        self.log = app.root / "log"

    def start(self) -> None:
        self.stop()
        ports = {f"TASK_{name.upper()}_PORT": str(port) for name, port in self.app.ports.items()}
        with self.log.open("ab") as log:
            self.servers = [
                subprocess.Popen(
                    ["bash", "-c", task["command"]],
                    cwd=self.app.project,
                    env=self.app.env | ports | {"PORT": str(self.app.ports[name])},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
                for name, task in self.stack.tasks.items()
            ]

    def stop(self) -> None:
        """Gives the servers time to end, since Vite's lock file would refuse the next start."""
        deadline = time.monotonic() + ABSENCE_SECS
        for server in self.servers:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
                while time.monotonic() < deadline:
                    time.sleep(0.1)
                    server.poll()
                    os.killpg(server.pid, 0)
        self.servers = []
        self.app.end_processes()

    def has_ended(self) -> bool:
        return any(server.poll() is not None for server in self.servers)

    async def page_fault(self, path: str) -> str | None:
        url = f"http://localhost:{self.app.ports['web']}{path}"
        try:
            answer = await self.browser.request.get(url, headers={"accept": "text/html, */*"})
            if fault := status_fault(answer.status, url):
                return fault
            text = await answer.text()
            if "<script" not in text:
                return None if text.strip() else "a blank page"
            async with await self.browser.new_page() as page:
                return await browser_fault(page, url)
        except Error as error:
            return f"{ABSENT}: {error.message}"

    async def fault(self, pages: list[str]) -> str | None:
        if self.has_ended():
            return "the server has exited"
        faults = await asyncio.gather(*map(self.page_fault, pages))
        for path, fault in zip(pages, faults, strict=True):
            if fault:
                return f"{fault.splitlines()[0][:110]}, on {path}"
        return None

    async def settle(self, pages: list[str], *, broken: bool, secs: float) -> str | None:
        """The app's fault, once that is as expected or the time is over."""
        began = answered = time.monotonic()
        while True:
            fault = await self.fault(pages)
            now = time.monotonic()
            if not (fault or "").startswith(ABSENT):
                answered = now
                if bool(fault) == broken:
                    return fault
            elif broken and now - answered > max(ABSENCE_SECS, 3 * self.stack.reload_secs):
                return fault
            if now - began > secs or self.has_ended():
                return fault
            await asyncio.sleep(0.3)

    def report(self, step: str, fault: str | None, *, broken: bool) -> bool:
        agrees = bool(fault) == broken
        seen = fault or "works"
        print(f"{self.stack.name:13} {step:40} {'confirmed' if agrees else 'DISAGREES'}: {seen}")
        if not agrees:
            for line in self.log.read_text(errors="replace").splitlines()[-15:]:
                print(f"    {line[:200]}")
        sys.stdout.flush()
        return agrees

    async def restart(self) -> str | None:
        self.start()
        return await self.settle(self.stack.pages, broken=False, secs=START_SECS)

    async def confirm(self, edit: Edit) -> bool:
        self.log.write_text("")
        self.app.apply(edit)
        await asyncio.sleep(self.stack.reload_secs)
        pages = edit.pages + self.stack.pages
        # The old process may go on working, so there is no fault to wait for in that case.
        broken = edit.breaks and not edit.seen_at_start
        fault = await self.settle(pages, broken=broken, secs=PATIENCE_SECS)
        if edit.seen_at_start and not fault:
            return await self.confirm_revert(edit) and await self.confirm_at_start(edit)
        agrees = self.report(edit.name, fault, broken=edit.breaks)
        return await self.confirm_revert(edit, was_broken=bool(fault)) and agrees

    async def confirm_at_start(self, edit: Edit) -> bool:
        self.stop()
        self.app.apply(edit)
        self.start()
        fault = await self.settle(self.stack.pages, broken=False, secs=PATIENCE_SECS)
        agrees = self.report(f"{edit.name}, after a restart", fault, broken=True)
        self.stop()
        self.app.revert(edit)
        return await self.restart() is None and agrees

    async def confirm_revert(self, edit: Edit, *, was_broken: bool = False) -> bool:
        self.app.revert(edit)
        if edit.ends_server:
            fault = await self.restart()
        else:
            # The end of a fault shows that the server has reloaded.
            await asyncio.sleep(0 if was_broken else self.stack.reload_secs)
            fault = await self.settle(self.stack.pages, broken=False, secs=PATIENCE_SECS)
        agrees = self.report(f"{edit.name}, reverted", fault, broken=False)
        if not agrees:
            await self.restart()
        return agrees


async def disagreements(stack: Stack, browser: BrowserContext) -> list[str]:
    app = App(stack, OWN_TOOLS)
    plain = Plain(stack, app, browser)
    try:
        if not plain.report("start", await plain.restart(), broken=False):
            return [f"{stack.name} start"]
        return [f"{stack.name} {it.name}" for it in stack.edits if not await plain.confirm(it)]
    finally:
        plain.stop()
        app.remove()


async def main() -> int:
    parser = argparse.ArgumentParser(prog="confirm", description=__doc__)
    add_selection(parser)
    stacks = selected(parser.parse_args())
    wrong = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for stack in stacks:
            async with await browser.new_context() as context:
                wrong += await disagreements(stack, context)
    for name in wrong:
        print(f"not confirmed: {name}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
