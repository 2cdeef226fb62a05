"""Size limits that are enforced before a request is parsed."""

import re

from starlette.requests import Request
from starlette.types import Message, Receive

from folioscope.api.chat.attachments import truncate_attachments
from folioscope.domain.access import Principal
from folioscope.domain.errors import InvalidRequestError, TooLargeError
from folioscope.ingest.archives import build_too_large_error

MAX_JSON_BYTES, MAX_ANONYMOUS_BYTES = 1_000_000, 10_000
MAX_QUERY_PARAMETERS, MAX_HEADERS = 100, 200
MAX_MCP_COMMAS = 20_000
MAX_MANIFEST_BYTES = 20_000_000
MAX_CHAT_BYTES = 100_000_000
_CHAT_PATH = "/v1/chat/completions"
_MANIFEST_PATH = re.compile(r"/collections/[^/]+/metadata")


def check_request_head(request: Request) -> None:
    """FastAPI takes quadratic time in the number of query parameters and of headers."""
    if "\x00" in request.scope["path"]:
        raise InvalidRequestError("invalid_request", "The path contains a NUL character.", "Remove it.")
    for name, count, limit in (
        ("query parameters", request.scope["query_string"].count(b"&") + 1, MAX_QUERY_PARAMETERS),
        ("headers", len(request.scope["headers"]), MAX_HEADERS),
    ):
        if count > limit:
            raise InvalidRequestError(
                "invalid_request", f"The request has {count:,} {name}, over {limit}.", "Send fewer."
            )


async def limit_body(request: Request, receive: Receive, principal: Principal | None, max_upload_bytes: int) -> Receive:
    """Return a `receive` that raises TooLargeError past the limit. The upload limit needs the operator role."""
    limit = MAX_JSON_BYTES if principal else MAX_ANONYMOUS_BYTES
    error = TooLargeError("body_too_large", f"The request is larger than {limit:,} bytes.", "Shorten it.")
    if principal and (request.method, request.scope["path"]) == ("POST", "/documents"):
        principal.require_role("operator")
        limit, error = max_upload_bytes + MAX_JSON_BYTES, build_too_large_error(max_upload_bytes)
    elif principal and request.method == "POST" and _MANIFEST_PATH.fullmatch(request.scope["path"]):
        principal.require_role("operator")
        limit = MAX_MANIFEST_BYTES
        error = TooLargeError("body_too_large", f"The manifest is larger than {limit:,} bytes.", "Split it.")
    elif principal and request.scope["path"] == _CHAT_PATH:
        limit, error = MAX_CHAT_BYTES, _build_chat_too_large_error()
    if int(request.headers.get("content-length", 0)) > limit:
        raise error
    receive = _limit_bytes(receive, limit, error)
    if request.scope["path"] == _CHAT_PATH:
        return _limit_bytes(truncate_attachments(receive), MAX_JSON_BYTES, _build_chat_too_large_error())
    return await _buffer_mcp_body(receive) if request.scope["path"] == "/mcp" else receive


def _limit_bytes(receive: Receive, max_bytes: int, error: TooLargeError) -> Receive:
    byte_count = 0

    async def receive_within_limit() -> Message:
        nonlocal byte_count
        message = await receive()
        byte_count += len(message.get("body", b""))
        if byte_count > max_bytes:
            raise error
        return message

    return receive_within_limit


def _build_chat_too_large_error() -> TooLargeError:
    message = f"The chat has more than {MAX_JSON_BYTES:,} bytes of text, or {MAX_CHAT_BYTES:,} with its attachments."
    return TooLargeError("body_too_large", message, "Start a new conversation.")


async def _buffer_mcp_body(receive: Receive) -> Receive:
    """The MCP SDK builds one error for each invalid value. The comma count bounds their number without parsing."""
    body, message = bytearray(), await receive()
    while message.get("more_body"):
        body += message["body"]
        message = await receive()
    body += message.get("body", b"")
    if body.count(b",") > MAX_MCP_COMMAS:
        detail = f"The MCP message has more than {MAX_MCP_COMMAS:,} comma-separated values."
        raise TooLargeError("body_too_large", detail, "Shorten it.")
    buffered = [{**message, "body": bytes(body)}]

    async def receive_buffered() -> Message:
        return buffered.pop() if buffered else await receive()

    return receive_buffered
