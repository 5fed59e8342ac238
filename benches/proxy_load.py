#!/usr/bin/env python3
"""Requests a second through `taskward proxy`, beside portless and nginx with one worker.

Needs Linux, and wrk, nginx and portless on the PATH. Exits with 1 if a request fails.
"""

import argparse
import json
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

from rig import Sandbox, figure, print_table

HOST = "web-project.localhost"
BODY = "x" * 1024
GOALS = {"portless": "3", "nginx": "0.7"}

NGINX = """
daemon off; worker_processes 1; pid {name}.pid;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  {upstream}
  server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }}
}}
"""
UPSTREAM = "upstream web {{ server 127.0.0.1:{}; keepalive 256; keepalive_requests 1000000000; }}"
PROXY_PASS = """
  proxy_pass http://web; proxy_http_version 1.1; proxy_set_header Connection "";
  proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Host $http_host;
  proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def nginx(sandbox: Sandbox, name: str, port: int, location: str, upstream: str = "") -> list[str]:
    """Writes a configuration, and gives the command that runs it."""
    path = sandbox.project / f"{name}.conf"
    path.write_text(NGINX.format(name=name, port=port, location=location, upstream=upstream))
    return ["nginx", "-e", "stderr", "-p", str(sandbox.project), "-c", str(path)]


def start_all(sandbox: Sandbox, program: str, cleanup: ExitStack) -> dict[str, int]:
    """One server behind three proxies. Gives the port of each way to it."""
    ports = {name: free_port() for name in ("no proxy", "taskward", "portless", "nginx")}
    backend = ports["no proxy"]
    cleanup.callback(sandbox.run, program, "stop", "--all")
    server = nginx(sandbox, "web", backend, f"return 200 {BODY};")
    ensured = json.loads(sandbox.run(program, "--json", "ensure", "web", "--", *server))
    if ensured.get("task", {}).get("state") != "ready":
        sys.exit(f"the server did not start: {ensured}")

    cleanup.callback(sandbox.run, program, "proxy", "stop")
    sandbox.run(program, "proxy", "start", "--port", str(ports["taskward"]))

    # Without the first, portless would edit /etc/hosts.
    sandbox.env |= {
        "PORTLESS_SYNC_HOSTS": "0",
        "PORTLESS_STATE_DIR": str(sandbox.root / "portless"),
    }
    sandbox.run("portless", "alias", HOST.removesuffix(".localhost"), str(backend))
    for command in [
        ["portless", "proxy", "start", "--foreground", "--no-tls", "-p", str(ports["portless"])],
        nginx(sandbox, "proxy", ports["nginx"], PROXY_PASS, UPSTREAM.format(backend)),
    ]:
        process = sandbox.spawn(*command)
        cleanup.callback(process.wait)
        cleanup.callback(process.terminate)
    return ports


def await_body(name: str, port: int) -> None:
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", port, timeout=10)
            connection.request("GET", "/", headers={"Host": HOST})
            if connection.getresponse().read().decode() == BODY:
                return
        time.sleep(0.1)
    sys.exit(f"{name} does not give the server's page")


def load(port: int, connections: int, seconds: int) -> tuple[float, int]:
    """Requests a second, and how many failed."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-H", f"Host: {HOST}:{port}"]
    report = subprocess.check_output([*command, f"http://127.0.0.1:{port}/"], text=True)
    faults = " ".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report))
    rate = float(report.split("Requests/sec:")[1].split()[0])
    return rate, sum(map(int, re.findall(r"\d+", faults)))


def main() -> None:
    dist = Path(__file__).parents[1] / "target/dist/taskward"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=dist, help="default: the dist build")
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=3, help="for each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not options.binary.exists():
        parser.error(f"{options.binary} is missing; run `cargo build --profile dist`")
    if missing := [it for it in ("wrk", "nginx", "portless") if not shutil.which(it)]:
        parser.error(f"not on the PATH: {', '.join(missing)}")

    with ExitStack() as cleanup:
        sandbox = Sandbox()
        cleanup.callback(sandbox.remove)
        ports = start_all(sandbox, str(options.binary.resolve()), cleanup)
        for name, port in ports.items():
            await_body(name, port)
            load(port, options.connections, 1)
        rounds = [
            {name: load(port, options.connections, options.seconds) for name, port in ports.items()}
            for _ in range(options.rounds)
        ]
    rates = {name: statistics.median(it[name][0] for it in rounds) for name in ports}
    failures = {name: sum(it[name][1] for it in rounds) for name in ports}
    rows = [
        [
            name,
            figure(rate),
            str(failures[name]),
            figure(rates["taskward"] / rate) if name in GOALS else "",
            GOALS.get(name, ""),
        ]
        for name, rate in rates.items()
    ]
    print_table(["Through", "Requests/s", "Failed", "taskward, times that", "Goal"], rows)
    sys.exit(any(failures.values()))


if __name__ == "__main__":
    main()
