"""Shortens the base64 in a chat request as it arrives. A history repeats its images, which are never read."""

import re

from starlette.types import Message, Receive

_KEPT_BASE64_CHARS = 4096  # above the length of a question, so that truncation never makes one valid
_LONG_BASE64 = re.compile(rb"(?<![\w+/=-])([\w+/=-]{%d})[\w+/=-]+" % _KEPT_BASE64_CHARS)
_ESCAPED_BACKSLASH = rb"\\"
_INCOMPLETE_ESCAPE = re.compile(rb"\\(?:u\w{0,3})?\Z")
# The JSON encoders of PHP, .NET and Gson escape these characters.
_BASE64_ESCAPES = {rb"\/": b"/"} | {
    spelling % code: bytes([code]) for code in b"+/=" for spelling in (rb"\u%04x", rb"\u%04X")
}


def truncate_attachments(receive: Receive) -> Receive:
    """Return a `receive` whose body has at most _KEPT_BASE64_CHARS of each run of base64."""
    tail = incomplete_escape = b""

    async def receive_truncated() -> Message:
        nonlocal tail, incomplete_escape
        message = await receive()
        chunk, incomplete_escape = _unescape_base64(incomplete_escape + message.get("body", b""))
        if not message.get("more_body"):
            chunk, incomplete_escape = chunk + incomplete_escape, b""
        window = _LONG_BASE64.sub(rb"\1", tail + chunk)  # `tail` has the start of a run that continues in `chunk`
        chunk, tail = window[len(tail) :], window[-_KEPT_BASE64_CHARS:]
        return {**message, "body": chunk}

    return receive_truncated


def _unescape_base64(chunk: bytes) -> tuple[bytes, bytes]:
    """Return equivalent JSON text, and separately the escape sequence that `chunk` ends within, if any."""
    parts, incomplete_escape = chunk.split(_ESCAPED_BACKSLASH), b""
    if match := _INCOMPLETE_ESCAPE.search(parts[-1][-5:]):
        parts[-1], incomplete_escape = parts[-1].removesuffix(match[0]), match[0]
    for escape, character in _BASE64_ESCAPES.items():
        parts = [part.replace(escape, character) for part in parts]
    return _ESCAPED_BACKSLASH.join(parts), incomplete_escape
