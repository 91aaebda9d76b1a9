#!/usr/bin/env python3
"""A small ACP worker that needs only Python 3.9. It numbers each prompt and streams it back word by word.

Add it to callboard.json, and replace `answer` with your own work:

    {"workers": {"python": {"command": "python3", "args": ["/path/to/python_worker.py"]}}}

stdout carries the protocol, one JSON message a line, so log to stderr.
"""

import json
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class Session:
    prompts: list[str] = field(default_factory=list)
    cancelled: threading.Event = field(default_factory=threading.Event)


def answer(session: Session, prompt: str) -> Iterator[str]:
    session.prompts.append(prompt)
    yield f"{len(session.prompts)}:"
    for word in prompt.split():
        time.sleep(0.02)
        yield f" {word}"


writing = threading.Lock()


def send(message: Json) -> None:
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def run_turn(request: Json, session: Session) -> None:
    params = request["params"]
    prompt = "\n".join(block["text"] for block in params["prompt"] if block["type"] == "text")
    try:
        for text in answer(session, prompt):
            if session.cancelled.is_set():
                break
            update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
            send({"method": "session/update", "params": {"sessionId": params["sessionId"], "update": update}})
    except Exception as error:
        send({"id": request["id"], "error": {"code": -32603, "message": repr(error)}})
    else:
        send({"id": request["id"], "result": {"stopReason": "cancelled" if session.cancelled.is_set() else "end_turn"}})


def main() -> None:
    sessions: dict[str, Session] = {}
    for line in sys.stdin.buffer:
        message: Json = json.loads(line)
        method, session = message.get("method"), sessions.get(message.get("params", {}).get("sessionId"))
        if method == "initialize":
            send({"id": message["id"], "result": {"protocolVersion": 1, "agentCapabilities": {}}})
        elif method == "session/new":
            session_id = str(uuid.uuid4())
            sessions[session_id] = Session()
            send({"id": message["id"], "result": {"sessionId": session_id}})
        elif method == "session/prompt" and session:
            # A turn gets a thread, so that this loop is free to read its cancel.
            session.cancelled.clear()
            threading.Thread(target=run_turn, args=(message, session), daemon=True).start()
        elif method == "session/cancel" and session:
            session.cancelled.set()
        elif method and "id" in message:
            send({"id": message["id"], "error": {"code": -32601, "message": f"cannot answer {method}"}})


if __name__ == "__main__":
    main()
