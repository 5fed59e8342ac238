"""Lends the official Python client to a test, as relay.js does the TypeScript one.

Usage: python relay.py legacy|auto PROGRAM ARGUMENT...
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


def as_sent(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def call(client, name, arguments):
    progress = []

    async def note(_done, _total, message):
        progress.append(message)

    result = await client.call_tool(name, arguments, progress_callback=note)
    return {"result": as_sent(result), "progress": progress}


async def relay(mode, command, *arguments):
    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    async with Client(server, mode=mode, validate_tool_results=True) as client:
        connection = {
            "protocol": client.protocol_version,
            "tools": [as_sent(tool) for tool in (await client.list_tools()).tools],
            "instructions": client.instructions,
        }
        print(json.dumps(connection), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await call(client, **json.loads(line))), flush=True)


asyncio.run(relay(*sys.argv[1:]))
