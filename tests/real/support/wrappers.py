"""A server with a one-second clean-up, and the wrappers that people run it under."""

import json

# Like many servers, it gives up its clean-up at a second signal.
SERVER = """\
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";

let isLeaving = false;
process.on("SIGTERM", () => {
  if (isLeaving) process.exit(1);
  isLeaving = true;
  setTimeout(() => {
    writeFileSync("cleaned", "");
    process.exit(0);
  }, 1000);
});
createServer((_, response) => response.end()).listen(0, "127.0.0.1");
"""

FILES = {
    "server.js": SERVER,
    "package.json": json.dumps({"type": "module", "scripts": {"dev": "node server.js"}}),
    "Makefile": "dev:\n\tnode server.js\n",
}

COMMANDS = [
    "npm run dev",
    "pnpm run dev",
    "uv run --no-project --offline node server.js",
    "make dev",
    "node --watch server.js",
]
