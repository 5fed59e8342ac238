"""Serves the files of its folder on $PORT, and a few paths that misbehave. It logs no status."""

import contextlib
import os
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    def answer(self, status, body="", **headers):
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def stream(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        with contextlib.suppress(OSError):
            while True:
                self.wfile.write(b"data: tick\n\n")
                time.sleep(0.05)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        print("asked for", path, flush=True)
        if path == "/failing":
            self.answer(500, '{"error": "no such table"}')
        elif path == "/failing-slowly":
            time.sleep(1)
            self.answer(503, "too busy")
        elif path == "/slow":
            time.sleep(3.2)
            self.answer(200, "null")
        elif path == "/events":
            self.stream()
        elif path == "/redirect":
            self.answer(302, location=query)
        else:
            super().do_GET()

    def end_headers(self):
        # A browser that kept its cache would not ask again after an edit.
        self.send_header("cache-control", "max-age=3600")
        super().end_headers()

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
