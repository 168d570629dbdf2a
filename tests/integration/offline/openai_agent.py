"""Runs one turn of an OpenAI Agents SDK agent. Each argument is a server's command, as JSON."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack

from agents import Agent, Runner
from agents.mcp import MCPServer, MCPServerStdio


async def main() -> None:
    async with AsyncExitStack() as stack:
        servers: list[MCPServer] = []
        for program, *args in map(json.loads, sys.argv[1:]):
            server = MCPServerStdio(
                {"command": program, "args": args, "env": dict(os.environ)},
                client_session_timeout_seconds=90,
            )
            servers.append(await stack.enter_async_context(server))
        agent = Agent(name="test", model="scripted", mcp_servers=servers)
        print((await Runner.run(agent, "Do the task.")).final_output)


asyncio.run(main())
