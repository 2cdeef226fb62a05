"""Separates a MIME message into its body, the images of its body, and its attachments."""

import base64
import codecs
import contextlib
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage
from urllib.parse import quote

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.text.decoding import decode_text, remove_control_codes

_BODY_TYPES = ("text/plain", "text/html")
_REPORT_TYPES = ("message/delivery-status", "message/disposition-notification")
_IGNORED_TYPE = re.compile(r"application/(x-)?(pkcs7-signature|pgp-signature|applefile)")
_ENCRYPTED_TYPE = re.compile(r"multipart/encrypted|application/(x-)?pkcs7-mime|application/x-microsoft-rpmsg-message")
# Mail programs label Windows code pages with the name of a subset.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_POLICY = email.policy.default.clone(refold_source="none")
_MAX_SUBJECT_CHARS = 100


@dataclass
class MessageParts:
    bodies: list[EmailMessage] = field(default_factory=list)
    resources: dict[str, bytes] = field(default_factory=dict)
    """What the HTML bodies refer to, by URL."""
    attachments: list[EmailMessage] = field(default_factory=list)
    is_encrypted: bool = False


def parse_message(content: bytes) -> EmailMessage:
    return email.message_from_bytes(content.removeprefix(codecs.BOM_UTF8).lstrip(), policy=_POLICY)


def split_message(message: EmailMessage) -> MessageParts:
    parts, leaves = MessageParts(), list(_iter_leaves(message))
    parts.bodies = [part for part in leaves if _is_body(part)]
    html = b"".join(get_content(part) for part in parts.bodies if part.get_content_type() == "text/html")
    for part in leaves:
        location, content_id = get_header(part, "Content-Location"), get_header(part, "Content-ID").strip("<>")
        urls = [url for url in (content_id and f"cid:{content_id}", location, location.rpartition("/")[2]) if url]
        is_displayed = _is_image(part) and any(url.encode() in html or quote(url, ":").encode() in html for url in urls)
        if _ENCRYPTED_TYPE.fullmatch(part.get_content_type()):
            parts.is_encrypted = True
        elif _is_body(part) or is_displayed or (location and html and not part.is_attachment()):
            parts.resources |= dict.fromkeys(urls, get_content(part))
        elif not _IGNORED_TYPE.fullmatch(part.get_content_type()):
            parts.attachments.append(part)
    return parts


def get_header(message: EmailMessage, name: str) -> str:
    """The decoded value, or "" if the header is absent. Addresses and dates stay as they were written."""
    values = [str(value) for key, value in message.raw_items() if key.lower() == name.lower()]
    text = re.sub(r"\s+", " ", ", ".join(values))
    if re.search("[\udc80-\udcff]", text):  # unencoded bytes
        text = decode_part_text(text.encode(errors="surrogateescape"), "utf-8")
    return remove_control_codes(str(_POLICY.header_factory("Subject", text))).strip()


def get_content(part: EmailMessage) -> bytes:
    payload = part.get_payload()
    if not isinstance(payload, list):
        content = part.get_payload(decode=True)
        return content if isinstance(content, bytes) else b""
    content = b"".join(message.as_bytes() for message in payload if isinstance(message, EmailMessage))
    if get_header(part, "Content-Transfer-Encoding").lower() == "base64":  # which MIME forbids for a message
        with contextlib.suppress(ValueError):
            return base64.b64decode(content)
    return content


def get_file_name(part: EmailMessage) -> str:
    if name := part.get_filename():
        return remove_control_codes(name.encode(errors="surrogateescape").decode(errors="replace"))
    if part.get_content_type() == "message/rfc822":
        return build_message_name(parse_message(get_content(part)))
    return "attachment" + (mimetypes.guess_extension(part.get_content_type()) or "")


def build_message_name(message: EmailMessage) -> str:
    return (get_header(message, "Subject")[:_MAX_SUBJECT_CHARS].strip() or "message") + ".eml"


def decode_part_text(content: bytes, charset: str | None) -> str:
    """Decode `content` as `charset`. Its encoding is detected if `charset` is absent, unknown or wrong."""
    with contextlib.suppress(LookupError, ValueError, UnreadableFileError):
        codec_name = codecs.lookup(charset or "unknown").name
        return decode_text(content, _SUPERSETS.get(codec_name, codec_name))
    return decode_text(content)


def _iter_leaves(part: EmailMessage) -> Iterator[EmailMessage]:
    """Attached messages are leaves. Of alternative bodies, only the richest is included."""
    if (
        part.get_content_maintype() != "multipart"
        or not part.is_multipart()
        or part.get_content_subtype() == "encrypted"
    ):
        yield part
        return
    children = [list(_iter_leaves(child)) for child in part.iter_parts() if isinstance(child, EmailMessage)]
    if part.get_content_subtype() == "alternative":
        readable = [
            leaves for leaves in children if any(_is_body(leaf) and get_content(leaf).strip() for leaf in leaves)
        ]
        richest = max(
            readable, key=lambda leaves: "text/html" in map(EmailMessage.get_content_type, leaves), default=[]
        )
        children = [[leaf for leaf in leaves if leaves is richest or not _is_body(leaf)] for leaves in children]
    for leaves in children:
        yield from leaves


def _is_body(part: EmailMessage) -> bool:
    content_type = part.get_content_type()
    is_unsplit = part.get_content_maintype() == "multipart" and not part.is_multipart()  # its boundary is missing
    is_text = content_type in _BODY_TYPES and not part.is_attachment() and not part.get_filename()
    return is_text or is_unsplit or content_type in _REPORT_TYPES


def _is_image(part: EmailMessage) -> bool:
    guessed_type = mimetypes.guess_type(part.get_filename() or "")[0] or ""
    return part.get_content_maintype() == "image" or guessed_type.startswith("image/")
