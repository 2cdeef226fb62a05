"""Converts a message into blocks: its headers, the names of its attachments, and its body."""

import re
from collections.abc import Iterator
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage
from pathlib import Path

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.email import mime
from folioscope.ingest.email.outlook import read_message
from folioscope.ingest.html.parsing import MAX_HTML_BYTES, parse_html
from folioscope.ingest.reporting import report_warning
from folioscope.ingest.text.blocks import Block, Paragraph, TextSpan
from folioscope.ingest.text.decoding import MAX_TEXT_BYTES, check_text_size, decode_text
from folioscope.ingest.text.parsing import parse_plain_text

_DISPLAYED_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Start", "End", "Location")


def parse_email(path: Path, media_type: str, encoding: str | None) -> Iterator[Block]:
    message = read_message(path, media_type)
    parts = mime.split_message(message)
    if parts.is_encrypted and not parts.bodies:
        hint = "Open it in a mail program, and save it without encryption or print it to PDF."
        raise UnreadableFileError(
            "encrypted_file", "The message is encrypted, or wrapped in an S/MIME signature.", hint
        )
    if parts.is_encrypted:
        report_warning("encrypted_content", "A part of the message is encrypted. Save the message without encryption.")
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects):
        report_warning("message_truncated", "The end of the message is missing. Export it again.")
    if subject := mime.get_header(message, "Subject"):
        yield Paragraph([TextSpan(subject)], heading=1)
    fields = {name: mime.get_header(message, name) for name in _DISPLAYED_HEADERS}
    fields["Attachments"] = ", ".join(map(mime.get_file_name, parts.attachments))
    for name, value in fields.items():
        if value:
            yield Paragraph([TextSpan(f"{name}: ", ("bold",)), TextSpan(value)])
    yield from parse_bodies(parts, encoding)


def parse_bodies(parts: mime.MessageParts, encoding: str | None = None) -> Iterator[Block]:
    """`encoding` overrides the character set that each part declares."""
    for part in parts.bodies:
        content, is_html = mime.get_content(part), part.get_content_type() == "text/html"
        check_text_size(len(content), MAX_HTML_BYTES if is_html else MAX_TEXT_BYTES)
        text = (
            decode_text(content, encoding) if encoding else mime.decode_part_text(content, part.get_content_charset())
        )
        yield from parse_html(text, parts.resources) if is_html else parse_plain_text(_unwrap_flowed(text, part))


def _unwrap_flowed(text: str, part: EmailMessage) -> str:
    """Join the soft line breaks of RFC 3676, which with `delsp` can fall inside a word."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    separator = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    return re.sub(r"(?<!^--) \n(?![>\n])", separator, re.sub(r"(?m)^ ", "", text), flags=re.MULTILINE)
