"""Debian's PostgreSQL, which is not on `PATH` and refuses to run as root."""

import os
import shutil
from pathlib import Path

_IS_ROOT = os.geteuid() == 0
# What to put before a server's command.
UNPRIVILEGED = "setpriv --reuid=nobody --regid=nogroup --clear-groups" if _IS_ROOT else ""


def create_cluster(world, folder):
    """Makes a cluster that trusts the user `app` over TCP, and puts its programs on `PATH`."""
    versions = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    programs = max(versions, key=lambda initdb: int(initdb.parts[-3])).parent
    world.env["PATH"] = f"{programs}{os.pathsep}{world.env['PATH']}"
    world.env |= {"PGHOST": "127.0.0.1", "PGUSER": "app", "PGDATABASE": "postgres"}
    folder.mkdir()
    if _IS_ROOT:
        world.root.chmod(0o711)
        shutil.chown(folder, "nobody")
    options = ["--username=app", "--auth=trust", "--no-sync"]
    made = world.run(*UNPRIVILEGED.split(), "initdb", *options, folder)
    assert made.returncode == 0, made.stderr
    with (folder / "postgresql.conf").open("a") as settings:
        # With `log_connections`, even a connection that sends nothing leaves a line.
        settings.write("unix_socket_directories = ''\nfsync = off\nlog_connections = on\n")
