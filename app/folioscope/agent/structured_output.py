"""Requests JSON from an agentic reader, and retries with the validation message if the reply is invalid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from folioscope.agent.episode import Episode
from folioscope.agent.extraction.schema import resolve_reference
from folioscope.agent.prompts import build_assistant_message, render_message
from folioscope.domain.errors import ServiceUnavailableError
from folioscope.domain.readers import Message, Prompt, Reply

M = TypeVar("M", bound=BaseModel)
_MAX_ATTEMPTS = 3


class InvalidReplyError(ServiceUnavailableError):
    """The reader responded, but no reply passed validation."""


def prepend_system_prompt(*messages: Message) -> list[Message]:
    """Return `messages` preceded by the system prompt for agentic readers."""
    return [render_message("system", "templates/system"), *messages]


@dataclass(frozen=True)
class StructuredRequest(Generic[M]):
    response_model: type[M]
    purpose: str
    messages: Sequence[Message]
    max_tokens: int
    validator: Callable[[M], str | None] = lambda _: None
    """Returns an error message for a reply, or None."""
    allowed_values: Mapping[str, Sequence[int]] | None = None
    """Maps a path such as "claims.entries" to the integers that constrained decoding may produce there."""


def request_structured_output(
    episode: Episode,
    response_model: type[M],
    purpose: str,
    messages: Sequence[Message],
    *,
    max_tokens: int,
    validator: Callable[[M], str | None] = lambda _: None,
    allowed_values: Mapping[str, Sequence[int]] | None = None,
) -> M:
    request = StructuredRequest(response_model, purpose, messages, max_tokens, validator, allowed_values)
    return request_in_parallel(episode, [request])[0]


def request_in_parallel(episode: Episode, requests: Sequence[StructuredRequest[M]]) -> list[M]:
    """Return the parsed reply to each request. Those with an invalid reply are sent again together."""
    conversations = {index: request.messages for index, request in enumerate(requests)}
    parsed: dict[int, M] = {}
    for _ in range(_MAX_ATTEMPTS):
        pending = [index for index in conversations if index not in parsed]
        calls = [(requests[i].purpose, _build_prompt(episode, requests[i], conversations[i])) for i in pending]
        for index, reply in zip(pending, episode.ask_all(calls), strict=True):
            if isinstance(result := _parse_reply(requests[index], reply), str):
                episode.note("bad_reply", result, reply=reply.text)
                retry = render_message("user", "templates/again", problem=result)
                conversations[index] = [*requests[index].messages, build_assistant_message(reply.text), retry]
            else:
                parsed[index] = result
        if len(parsed) == len(requests):
            return [parsed[index] for index in conversations]
    hint = "Use a larger reader, or set FOLIOSCOPE_READER_STYLE=guided."
    raise InvalidReplyError("reader_unusable", f"The reader gave no usable reply in {_MAX_ATTEMPTS} tries.", hint)


def _build_prompt(episode: Episode, request: StructuredRequest[M], messages: Sequence[Message]) -> Prompt:
    schema = build_portable_schema(request.response_model, request.allowed_values or {})
    return episode.build_prompt(messages, max_tokens=request.max_tokens, json_schema=schema)


def _parse_reply(request: StructuredRequest[M], reply: Reply) -> M | str:
    """Return the parsed reply, or the validation message."""
    try:
        parsed = request.response_model.model_validate_json(extract_json_object(reply.text))
    except ValidationError as error:
        first_error = error.errors()[0]
        return (
            "It was cut off; be briefer." if reply.truncated else f"{first_error['msg']} at {list(first_error['loc'])}."
        )
    return request.validator(parsed) or parsed


def extract_json_object(reply: str) -> str:
    """A server that ignores the schema tends to wrap the object in prose or a code fence."""
    return reply[reply.find("{") : reply.rfind("}") + 1]


def build_portable_schema(
    response_model: type[BaseModel], allowed_values: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    """A schema that vLLM, llama.cpp and OpenAI all enforce: no references, every key required, no others allowed."""
    schema = response_model.model_json_schema()

    def inline_node(node: dict[str, Any], path: str) -> dict[str, Any]:
        if "$ref" in node:
            return inline_node(resolve_reference(schema, node["$ref"]), path)
        inlined: dict[str, Any] = {
            key: node[key] for key in ("type", "enum", "minItems", "maxItems", "minimum", "maximum") if key in node
        }
        if "items" in node:
            inlined["items"] = inline_node(node["items"], path)
        elif allowed_values.get(path):
            inlined["enum"] = sorted(allowed_values[path])
        if "properties" in node:
            properties = {
                name: inline_node(child, f"{path}.{name}".lstrip(".")) for name, child in node["properties"].items()
            }
            inlined |= {"properties": properties, "required": list(properties), "additionalProperties": False}
        return inlined

    return inline_node(schema, "")
