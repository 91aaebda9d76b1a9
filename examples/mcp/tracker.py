#!/usr/bin/env python3
"""An issue tracker as an MCP server. Its issues are made up, and its labels last as long as it runs."""

from stdio_server import Json, serve, text

ISSUES: dict[int, Json] = {
    1: {"id": 1, "title": "Crash when the cue list is empty", "body": "It exits with a stack trace.", "labels": []},
    2: {"id": 2, "title": "Export the cue list as CSV", "body": "Our stage manager keeps spreadsheets.", "labels": []},
    3: {"id": 3, "title": "How do I rename a scene?", "body": "I cannot find it in the handbook.", "labels": []},
}

TOOLS: list[Json] = [
    {
        "name": "list_issues",
        "description": "Lists the open issues.",
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "add_label",
        "description": "Adds a label to an issue.",
        "inputSchema": {
            "type": "object",
            "properties": {"id": {"type": "integer"}, "label": {"type": "string"}},
            "required": ["id", "label"],
        },
    },
]


def list_issues(_: Json) -> Json:
    return {"content": [text(f"{len(ISSUES)} open issues")], "structuredContent": {"issues": list(ISSUES.values())}}


def add_label(arguments: Json) -> Json:
    issue: Json = ISSUES[arguments["id"]]
    issue["labels"].append(arguments["label"])
    return {"content": [text("labelled")], "structuredContent": issue}


def call(params: Json) -> Json:
    return {"list_issues": list_issues, "add_label": add_label}[params["name"]](params.get("arguments", {}))


serve("tracker", "Label an issue as bug, feature or question.", {"tools/list": lambda _: {"tools": TOOLS}, "tools/call": call})
