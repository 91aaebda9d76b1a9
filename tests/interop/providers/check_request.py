"""Checks request bodies against the types of the official SDK for the provider type in argv[1].

Reads a JSON list of bodies, and prints a JSON list with the faults of each. A field that the SDK does not know is a fault.
"""

import collections.abc
import json
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import typing_extensions

Faults = list[str]


def faults(value: Any, hint: Any, place: str) -> Faults:
    """Checks `value` against a hint made of TypedDicts, as OpenAI's and Anthropic's SDKs declare their requests."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in (object, Any):
        return []
    if isinstance(hint, typing_extensions.TypeAliasType):
        return faults(value, hint.__value__, place)
    if origin in (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated):
        return faults(value, arguments[0], place)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, choice, place) for choice in arguments), key=distance)
    if origin is typing.Literal:
        return [] if value in arguments else [f"{place}: {value!r} is not one of {arguments}"]
    if typing_extensions.is_typeddict(hint) and isinstance(value, dict):
        return member_faults(value, typing_extensions.get_type_hints(hint, include_extras=True), place)
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [fault for key, item in value.items() for fault in faults(item, arguments[1], f"{place}.{key}")]
    if origin is not None and len(arguments) == 1 and isinstance(value, list):
        return [fault for at, item in enumerate(value) for fault in faults(item, arguments[0], f"{place}[{at}]")]
    if type(value) is hint or (hint is float and type(value) is int):
        return []
    return [f"{place}: {value!r:.80} is not a {hint}"]


def distance(found: Faults) -> tuple[int, int]:
    """Ranks the choices of a union: the one that was meant has the fewest faults, and the deepest."""
    return len(found), -sum(len(fault.split()[0]) for fault in found)


def member_faults(value: dict[str, Any], members: dict[str, Any], place: str) -> Faults:
    required = (key for key, hint in members.items() if typing.get_origin(hint) is typing_extensions.Required)
    found = [f"{place}.{key} is missing" for key in required if key not in value]
    for key, item in value.items():
        found += faults(item, members[key], f"{place}.{key}") if key in members else [f"{place}.{key} is unknown"]
    return found


def lost(sent: Any, kept: Any, place: str) -> Faults:
    """What an SDK's model dropped or changed when it read `sent`."""
    if isinstance(sent, dict) and isinstance(kept, dict):
        return [fault for key, item in sent.items() for fault in lost(item, kept.get(key), f"{place}.{key}")]
    if isinstance(sent, list) and isinstance(kept, list):
        return [fault for at, pair in enumerate(zip(sent, kept, strict=True)) for fault in lost(*pair, f"{place}[{at}]")]
    return [] if sent == kept else [f"{place} is unknown"]


def openai(body: dict[str, Any]) -> Faults:
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    # DeepSeek's extension, which goes back only to a server that sent it.
    for message in body["messages"]:
        message.pop("reasoning_content", None)
    return faults(body, CompletionCreateParamsStreaming, "body")


def openai_responses(body: dict[str, Any]) -> Faults:
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return faults(body, ResponseCreateParamsStreaming, "body")


def anthropic(body: dict[str, Any]) -> Faults:
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    return faults(body, MessageCreateParamsStreaming, "body")


def gemini(body: dict[str, Any]) -> Faults:
    import pydantic
    from google.genai import types as google

    class Request(pydantic.BaseModel):
        contents: list[google.Content]
        systemInstruction: google.Content | None = None
        tools: list[google.Tool] | None = None
        toolConfig: google.ToolConfig | None = None
        generationConfig: google.GenerationConfig | None = None

    # Written back by alias, so a field in the wrong case shows as lost.
    return lost(body, Request.model_validate_json(json.dumps(body)).model_dump(mode="json", by_alias=True), "body")


def ollama(body: dict[str, Any]) -> Faults:
    from ollama._types import ChatRequest, Image, Message, Options

    # The server takes these two on a chat, though the SDK does not have them there.
    body = {key: value for key, value in body.items() if key not in ("truncate", "shift")}
    # The SDK also takes any mapping for these two, which would check nothing.
    messages = [Message(**{**each, "images": [Image(value=data) for data in each.get("images", [])]}) for each in body["messages"]]
    request = ChatRequest(**{**body, "messages": messages, "options": Options(**body["options"])})
    # Of a tool's schema the SDK keeps only some keywords, and the server ignores the others.
    for tool in body.get("tools", []):
        tool["function"]["parameters"].pop("title", None)
    return lost(body, request.model_dump(exclude_none=True), "body")


CHECKS: dict[str, Callable[[dict[str, Any]], Faults]] = {
    "openai": openai,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "google-gemini": gemini,
    "ollama": ollama,
}

if __name__ == "__main__":
    results: list[Faults] = []
    for request in json.load(sys.stdin):
        try:
            results.append(CHECKS[sys.argv[1]](request))
        except ValueError as error:
            results.append([str(error)])
    json.dump(results, sys.stdout)
