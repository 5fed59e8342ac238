"""A throwaway sshd on loopback, with its own keys, and the client settings that lead to it."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SSHD = shutil.which("sshd") or "/usr/sbin/sshd"


class Sshd:
    """Serves the current user. `login` is shell text that runs in place of each remote command.

    With a `password` it accepts no key. That needs root, since the server gets a mount namespace
    with a shadow file of its own.
    """

    def __init__(self, folder: Path, login: str, password: str | None = None) -> None:
        folder.mkdir()
        self.folder = folder
        self.prefix: list[str] = []
        if password:
            digest = subprocess.check_output(["openssl", "passwd", "-6", password], text=True)
            (folder / "shadow").write_text(f"{getpass.getuser()}:{digest.strip()}:::::::\n")
            mount = f'mount --bind {folder}/shadow /etc/shadow && exec "$@"'
            self.prefix = ["unshare", "--mount", "sh", "-c", mount, "-"]
        with socket.create_server(("127.0.0.1", 0)) as trial:
            self.port: int = trial.getsockname()[1]
        for key in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(folder / key)]
            subprocess.run(keygen, check=True)
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "banner").write_text('Authorised use only. {"done": true}\n')
        (folder / "login").write_text(login)
        (folder / "home").mkdir()
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            AuthenticationMethods {"password" if password else "publickey"}
            PermitRootLogin yes
            StrictModes no
            PermitUserRC no
            PidFile none
            Banner {folder}/banner
            SetEnv HOME={folder}/home
            ForceCommand exec /bin/sh {folder}/login
        """)
        self.start()

    def client_config(self, *aliases: str) -> str:
        return f"""Host {" ".join(aliases)}
            HostName 127.0.0.1
            Port {self.port}
            User {getpass.getuser()}
            IdentityFile {self.folder}/user
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {self.known_hosts}
        """

    def start(self) -> None:
        if os.getuid() == 0:
            # As root, sshd insists on the empty folder that its service would have made.
            Path("/run/sshd").mkdir(exist_ok=True)
        log = self.folder / "log"
        log.write_text("")
        command = [SSHD, "-D", "-E", str(log), "-f", str(self.folder / "sshd_config")]
        self.server = subprocess.Popen(self.prefix + command, stdin=subprocess.DEVNULL)
        while "Server listening" not in log.read_text():
            if self.server.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.02)

    def logins(self) -> int:
        return (self.folder / "log").read_text().count("Accepted ")

    def cut(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Signals the server's end of every connection."""
        for pid in _servers_below(self.server.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, how)

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Nothing passes in either direction meanwhile, on old connections or new ones."""
        self.server.send_signal(signal.SIGSTOP)
        self.cut(signal.SIGSTOP)
        try:
            yield
        finally:
            self.cut(signal.SIGCONT)
            self.server.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        if self.server.poll() is None:
            # No new connection may slip in between the cut and the end.
            self.server.send_signal(signal.SIGSTOP)
            self.cut()
            self.server.kill()
            self.server.wait()


def _servers_below(parent: int) -> list[int]:
    found: list[int] = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, rest = stat.read_text().rpartition(") ")
            if "(sshd" in head and int(rest.split()[1]) == parent:
                found += [int(stat.parent.name), *_servers_below(int(stat.parent.name))]
    return found
