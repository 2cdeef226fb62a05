"""Converts an Outlook .msg file ([MS-OXMSG]) to a MIME message."""

import email.header
import email.utils
import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from pathlib import Path
from typing import Any

import compressed_rtf
import olefile

from folioscope.ingest.detection import OUTLOOK, build_damaged_error
from folioscope.ingest.email import mime
from folioscope.ingest.email.rtf_body import convert_rtf_body
from folioscope.ingest.reporting import report_warning

# Property ids, from [MS-OXPROPS].
_MESSAGE_CLASS, _SUBJECT, _TRANSPORT_HEADERS, _SUBMIT_TIME, _DELIVERY_TIME = 0x001A, 0x0037, 0x007D, 0x0039, 0x0E06
_START_TIME, _END_TIME = 0x0060, 0x0061
_SENDER_NAME, _SENDER_SMTP_ADDRESS, _SENDER_ADDRESS = 0x0C1A, 0x5D01, 0x0C1F
_RECIPIENT_TYPE, _DISPLAY_NAME, _SMTP_ADDRESS, _ADDRESS = 0x0C15, 0x3001, 0x39FE, 0x3003
_TEXT_BODY, _RTF_BODY, _HTML_BODY, _INTERNET_CODE_PAGE, _MESSAGE_CODE_PAGE = 0x1000, 0x1009, 0x1013, 0x3FDE, 0x3FFD
_ATTACHMENT_DATA, _SHORT_NAME, _LONG_NAME, _MIME_TYPE, _CONTENT_ID = 0x3701, 0x3704, 0x3707, 0x370E, 0x3712
_RECIPIENT_HEADERS = {1: ("To", 0x0E04), 2: ("Cc", 0x0E03), 3: ("Bcc", 0x0E02)}  # with the list of display names
_CHARSETS = {20127: "ascii", 20866: "koi8-r", 21866: "koi8-u", 51932: "euc-jp", 51949: "cp949", 54936: "gb18030"} | {
    **dict.fromkeys((50220, 50221, 50222), "iso2022_jp_ext"),
    **{28590 + part: f"iso8859-{part}" for part in range(1, 16)},
}
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)


class _PropertyStorage:
    """The properties of a message, recipient or attachment."""

    def __init__(self, file: Any, entry: Any, path: str, header_bytes: int, charset: str | None = None) -> None:
        self._file, self._path = file, path
        self._entries = {child.name.upper(): child for child in entry.kids}
        table = self._read_stream("__properties_version1.0")[header_bytes:]
        records = struct.iter_unpack("<HHIQ", table[: len(table) // 16 * 16])
        self._numbers = {property_id: value for _, property_id, _, value in records}
        self._charset = self.get_charset(_MESSAGE_CODE_PAGE) or charset

    def get_integer(self, property_id: int) -> int:
        return int(self._numbers.get(property_id, 0)) & 0xFFFFFFFF

    def get_charset(self, property_id: int) -> str | None:
        code_page = self.get_integer(property_id)
        return _CHARSETS.get(code_page, f"cp{code_page}") if code_page else None

    def get_date(self, property_id: int) -> str:
        if not (ticks := self._numbers.get(property_id)):
            return ""
        return email.utils.format_datetime(_FILETIME_EPOCH + timedelta(microseconds=ticks // 10))

    def get_bytes(self, property_id: int, property_type: int = 0x0102) -> bytes:
        return self._read_stream(f"__substg1.0_{property_id:04X}{property_type:04X}")

    def get_text(self, property_id: int) -> str:
        if legacy_text := self.get_bytes(property_id, 0x001E).rstrip(b"\0"):
            return mime.decode_part_text(legacy_text, self._charset)
        return self.get_bytes(property_id, 0x001F).decode("utf-16-le", "replace").rstrip("\0")

    def iter_children(self, prefix: str, header_bytes: int = 8) -> Iterator["_PropertyStorage"]:
        for name, entry in sorted(self._entries.items()):
            if name.startswith(prefix.upper()):
                yield _PropertyStorage(self._file, entry, f"{self._path}{name}/", header_bytes, self._charset)

    def _read_stream(self, name: str) -> bytes:
        return bytes(self._file.openstream(self._path + name).read()) if name.upper() in self._entries else b""


def read_message(path: Path, media_type: str) -> EmailMessage:
    """Read a file in Outlook or MIME format."""
    if media_type != OUTLOOK:
        return mime.parse_message(path.read_bytes())
    try:
        with olefile.OleFileIO(str(path)) as file:
            return _convert_message(_PropertyStorage(file, file.root, "", header_bytes=32))
    except (OSError, ValueError, IndexError, OverflowError, struct.error, RecursionError) as error:
        raise build_damaged_error("Outlook message") from error


def _convert_message(storage: _PropertyStorage) -> EmailMessage:
    message = mime.parse_message(b"MIME-Version: 1.0\nContent-Type: multipart/mixed\n\n")
    message.defects.clear()
    message.set_payload([])
    for name, value in _read_headers(storage).items():
        if value:
            message.set_raw(name, email.header.Header(" ".join(value.split()), "utf-8").encode())
    if body := _convert_body(storage):
        message.attach(body)
    is_smime = storage.get_text(_MESSAGE_CLASS).upper().startswith("IPM.NOTE.SMIME")
    for attachment in storage.iter_children("__attach_version1.0_"):
        if part := _convert_attachment(attachment, is_smime):
            message.attach(part)
    message.set_boundary(f"outlook-{len(list(message.walk()))}-0f3c9a7e")  # a random one would change the file's hash
    return message


def _read_headers(storage: _PropertyStorage) -> dict[str, str]:
    original = mime.parse_message(storage.get_text(_TRANSPORT_HEADERS).encode())
    recipients = list(storage.iter_children("__recip_version1.0_"))
    headers = {
        "Subject": storage.get_text(_SUBJECT),
        "From": _format_address(storage, _SENDER_NAME, _SENDER_SMTP_ADDRESS, _SENDER_ADDRESS),
        # The original header has the sender's time zone.
        "Date": mime.get_header(original, "Date") or storage.get_date(_SUBMIT_TIME) or storage.get_date(_DELIVERY_TIME),
        "Start": storage.get_date(_START_TIME),
        "End": storage.get_date(_END_TIME),
    }
    for recipient_type, (name, display_names_id) in _RECIPIENT_HEADERS.items():
        headers[name] = ", ".join(
            _format_address(recipient, _DISPLAY_NAME, _SMTP_ADDRESS, _ADDRESS)
            for recipient in recipients
            if recipient.get_integer(_RECIPIENT_TYPE) & 0xF == recipient_type
        ) or storage.get_text(display_names_id)
    return {name: value or mime.get_header(original, name) for name, value in headers.items()}


def _format_address(storage: _PropertyStorage, name_id: int, *address_ids: int) -> str:
    name = storage.get_text(name_id)
    address = next((text for text in map(storage.get_text, address_ids) if "@" in text), "")  # not an Exchange name
    return f"{name} <{address}>" if name and address and name != address else name or address


def _convert_body(storage: _PropertyStorage) -> EmailMessage | None:
    html, text = storage.get_text(_HTML_BODY), storage.get_text(_TEXT_BODY)
    if encoded_html := storage.get_bytes(_HTML_BODY):
        html = mime.decode_part_text(encoded_html, storage.get_charset(_INTERNET_CODE_PAGE))
    if not html and (compressed := storage.get_bytes(_RTF_BODY)):
        try:
            rtf = compressed_rtf.decompress(compressed)
        except Exception as error:  # the library raises no narrower class
            if not text:
                raise build_damaged_error("body of the Outlook message") from error
        else:
            html, rtf_text = convert_rtf_body(rtf)
            text = text or rtf_text
    if not (html or text):
        return None
    return _make_part((html or text).encode(errors="replace"), "text/html" if html else "text/plain", charset="utf-8")


def _convert_attachment(storage: _PropertyStorage, is_smime: bool) -> EmailMessage | None:
    name = " ".join(next(filter(None, map(storage.get_text, (_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME))), "").split())
    content, content_type = storage.get_bytes(_ATTACHMENT_DATA), storage.get_text(_MIME_TYPE).lower()
    for embedded in storage.iter_children(f"__substg1.0_{_ATTACHMENT_DATA:04X}000D", header_bytes=24):
        if embedded.get_text(_MESSAGE_CLASS) or embedded.get_text(_SUBJECT):
            message = _convert_message(embedded)
            name, content = mime.build_message_name(message), message.as_bytes()
    if not content:
        report_warning("attachment_not_read", f"The attachment '{name}' is a link or an OLE object. Upload it itself.")
        return None
    if is_smime:  # the only attachment is the signed or encrypted MIME body
        is_signed = content_type == "multipart/signed"
        return mime.parse_message(content) if is_signed else _make_part(content, "application/pkcs7-mime")
    part = _make_part(content, "image/unknown" if content_type.startswith("image/") else "application/octet-stream")
    part.add_header("Content-Disposition", "attachment", filename=name or "attachment")
    if content_id := "".join(storage.get_text(_CONTENT_ID).split()):
        part.set_raw("Content-ID", f"<{content_id}>")
    return part


def _make_part(content: bytes, content_type: str, **parameters: str) -> EmailMessage:
    part = EmailMessage()
    part.set_content(content, *content_type.split("/"), params=parameters)
    return part
