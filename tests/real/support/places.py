"""Where the binary under test and the installed programs are."""

import os
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
REPOSITORY = HERE.parents[1]
BINARY = Path(os.environ.get("TASKWARD_BINARY", REPOSITORY / "target/debug/taskward")).resolve()

TOOLS = (HERE / ".tools").resolve()
VENV = TOOLS / "venv"
NODE_MODULES = TOOLS / "node_modules"
