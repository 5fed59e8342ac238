#!/usr/bin/env python3
"""Builds the dist binary and prints the tables of docs/benchmarks.md. Needs Linux.

Each of pitchfork, pueue, pm2 and supervisord that is on the PATH is measured too.
"""

import argparse
import subprocess
from pathlib import Path

import against_peers
import at_scale
import features
from subjects import PEERS, Subject, Taskward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["peers", "features", "scale"], help="print one table")
    parser.add_argument("--peer", action="append", help="measure only this peer")
    parser.add_argument("--binary", type=Path, help="measure this binary, and build nothing")
    options = parser.parse_args()
    if options.binary:
        Taskward.program = str(options.binary.resolve())
    else:
        build = ["cargo", "build", "--profile", "dist", "--locked"]
        subprocess.run(build, cwd=Path(__file__).parent, check=True)

    kinds: list[type[Subject]] = [Taskward]
    kinds += [it for it in PEERS if it.is_installed() and it.name in (options.peer or [it.name])]
    if options.only in (None, "peers"):
        against_peers.run(kinds)
    if options.only in (None, "features"):
        features.run()
    if options.only in (None, "scale"):
        at_scale.run()


if __name__ == "__main__":
    main()
