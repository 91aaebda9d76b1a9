#!/usr/bin/env python3
"""A team's handbook as an MCP server. It has no tools: its pages are resources, and it offers one prompt."""

from stdio_server import Json, serve, text

PAGES: dict[str, str] = {
    "handbook://priorities": "Crashes and lost data come first. Features wait for the next season.",
    "handbook://tone": "Thank the author, and say in two sentences what happens next.",
}

REPLY: Json = {"name": "reply", "description": "Draft a reply to an issue.", "arguments": [{"name": "issue", "required": True}]}


def read(params: Json) -> Json:
    return {"contents": [{"uri": params["uri"], "text": PAGES[params["uri"]]}]}


def reply(params: Json) -> Json:
    request: str = f"Draft a reply to issue {params['arguments']['issue']}. {PAGES['handbook://tone']}"
    return {"messages": [{"role": "user", "content": text(request)}]}


serve(
    "handbook",
    "Read the handbook's priorities before you rank any work.",
    {
        "resources/list": lambda _: {"resources": [{"uri": uri, "name": uri.split("/")[-1]} for uri in PAGES]},
        "resources/read": read,
        "prompts/list": lambda _: {"prompts": [REPLY]},
        "prompts/get": reply,
    },
)
