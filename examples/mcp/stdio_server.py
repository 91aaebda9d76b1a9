"""As much of MCP on stdio as the two example servers need, on Python 3.9 alone. A real server would use an SDK."""

import json
import sys
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def serve(name: str, instructions: str, methods: dict[str, Callable[[Json], Json]]) -> None:
    """Answers each request with the function for its method, until the input ends."""
    hello: Json = {
        "protocolVersion": "2025-11-25",
        "capabilities": {method.split("/")[0]: {} for method in methods},
        "serverInfo": {"name": name, "version": "1"},
        "instructions": instructions,
    }
    methods = {"initialize": lambda _: hello, "ping": lambda _: {}, **methods}
    for line in sys.stdin.buffer:
        request: Json = json.loads(line)
        if "id" not in request:
            continue
        reply: Json = {"jsonrpc": "2.0", "id": request["id"]}
        if request["method"] not in methods:
            reply["error"] = {"code": -32601, "message": "Method not found"}
        else:
            try:
                reply["result"] = methods[request["method"]](request.get("params", {}))
            except KeyError as missing:
                reply["error"] = {"code": -32602, "message": f"there is no {missing}"}
        print(json.dumps(reply), flush=True)


def text(words: str) -> Json:
    return {"type": "text", "text": words}
