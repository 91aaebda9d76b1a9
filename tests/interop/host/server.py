"""An MCP server on the official Python SDK. Its argument names the transport, and PORT the port."""

import os
import sys

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("python")
cancels: list[str] = []


@server.tool()
def revision(context: Context) -> str:
    """Names the revision of this request."""
    return str(context.protocol_version)


@server.tool()
async def grow(context: Context) -> str:
    """Adds the tool `fresh`."""
    server.add_tool(lambda: "new", name="fresh")
    await context.notify_tools_changed()
    return "grown"


@server.tool()
async def hang() -> str:
    """Waits to be cancelled."""
    try:
        await anyio.sleep_forever()
    finally:
        cancels.append("hang")
    return ""


@server.tool()
def cancelled() -> str:
    """Names the calls that were cancelled."""
    return ",".join(cancels)


if sys.argv[1] == "stdio":
    server.run()
else:
    server.run(sys.argv[1], host="127.0.0.1", port=int(os.environ["PORT"]))
