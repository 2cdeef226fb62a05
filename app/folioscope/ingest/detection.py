"""Detects a file's media type from its first bytes. The file name only distinguishes between text formats."""

import codecs
import re
from pathlib import PurePosixPath

from folioscope.domain.errors import UnreadableFileError

HEAD_BYTES = 4096
PDF, RTF, ZIP = "application/pdf", "application/rtf", "application/zip"
OLE = "application/x-ole-storage"
TEXT, MARKDOWN, CSV = "text/plain", "text/markdown", "text/csv"
HTML, EMAIL, OUTLOOK, MBOX = "text/html", "message/rfc822", "application/vnd.ms-outlook", "application/mbox"
ARCHIVE_TYPES = (ZIP, MBOX)
"""The types that are no document themselves, and only hold others."""
UNKNOWN = "application/octet-stream"
DOC, XLS, PPT = "application/msword", "application/vnd.ms-excel", "application/vnd.ms-powerpoint"
DOCX, XLSX, PPTX = (
    f"application/vnd.openxmlformats-officedocument.{kind}"
    for kind in ("wordprocessingml.document", "spreadsheetml.sheet", "presentationml.presentation")
)
ODT, ODS, ODP, ODG = (
    f"application/vnd.oasis.opendocument.{kind}" for kind in ("text", "spreadsheet", "presentation", "graphics")
)

_SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/webp": rb"RIFF....WEBP",
    "image/tiff": rb"II[*+]\x00|MM\x00[*+]",
    "image/heic": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "image/avif": rb"....ftypavif",
    "image/gif": rb"GIF8[79]a",
    "image/bmp": rb"BM....\x00\x00\x00\x00",
    ZIP: rb"PK(\x03\x04|\x05\x06)",
    OLE: rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    RTF: rb"\s*\{\\rtf",
    PDF: rb"%PDF-|.{1,1024}%PDF-\d\.\d[ \t]*[\r\n]+(%|\d+ \d+ obj)",  # viewers accept up to 1 kB before the header
}
# As plain text, the markup of these formats would be indexed and their rendered content lost.
_UNSUPPORTED_TEXT_SIGNATURES = {
    "a PostScript file": rb"\A%!PS",
    "an SVG drawing": rb"\A\W*(<\?xml[^>]*>\s*)?(<![^>]*>\s*)*<svg\b",
    "a link to a document in Google Drive": rb'\A\{.*"doc_id": *".*"email": *"',
    "an Office document in flat XML": rb"\A\W*<\?xml(?s:.*)(<\?mso-application|<office:document\b)",
}
_HTML_DOCUMENT = re.compile(rb"\s*(<[?!][^>]*>\s*)*<(!doctype html|html)\b", re.IGNORECASE)
_HTML_FRAGMENT = re.compile(
    rb"\s*(<!--(?s:.*?)-->\s*|<[?!][^>]*>\s*)*+"
    rb"<(html|head|body|script|style|link|meta|title|table|div|p|h[1-6]|[ou]l|br|center|font|span|section|article"
    rb"|main|header|nav|form|pre)[\s/>]",
    re.IGNORECASE,
)
_HTML_AFTER_TEXT = re.compile(rb"(\W*<[^`]*|[^`]*^)<(!doctype html|html|head|body)\b", re.IGNORECASE | re.MULTILINE)
_HTML_TAG = re.compile(rb"</[a-z]\w*>|<(br|p|img|hr)\b[^<>]*>|<[a-z]+ [^<>]*=", re.IGNORECASE)
_ERROR_PAGE = re.compile(
    rb"<(title|h1)[^>]*>\s*([45]\d\d\b|[^<]{0,40}\b(not found|forbidden|access denied|unauthorized|unavailable|expired"
    rb"|(sign|log)[ -]?[io]n|server error)\b|error\s*[<\d:])|type=.?password",
    re.IGNORECASE,
)
_HEADER_BLOCK = re.compile(
    rb"\s*(?P<envelope>From \S+ .*\d.*\n)?(?P<headers>[!-9;-~]+:.*\n(?:[!-9;-~]+:.*\n|[ \t].*\n)*)"
)
_TRANSPORT_HEADER = re.compile(
    rb"^(Received: from \S+\.\S|Return-Path: *<|Delivered-To: *\S+@|MIME-Version: *1\.0|Message-ID: *<"
    rb"|Content-Type: *multipart/)",
    re.IGNORECASE | re.MULTILINE,
)
_SERVER_RESPONSE = re.compile(rb'\W*?(<\?xml|<Error>|\{\s*")')
_BINARY_SUFFIX = re.compile(r"\.(pdf|docx?|xls[xm]?|pptx?|od[tspg]|rtf|msg|zip|jpe?g|png|gif|bmp|tiff?|webp|heic|avif)")
_BINARY_CONTENT = re.compile(rb"[\x00-\x06\x0e-\x19]")
_WIDE_ENCODINGS = {  # by their byte order mark, or by the zero bytes of leading ASCII characters
    "utf-32": rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"([\t-~]\x00){4}",
    "utf-16-be": rb"(\x00[\t-~]){4}",
}
_TEXT_SUFFIXES = {".md": MARKDOWN, ".markdown": MARKDOWN, ".csv": CSV, ".tsv": CSV}
_HTML_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml")
_EMAIL_SUFFIXES = (".eml", ".mht", ".mhtml")
_SOURCE_SUFFIXES = (".xml", ".json", ".js", ".jsx", ".vue", ".py", ".log")  # markup in these is meant as text


def detect_media_type(head: bytes, name: str = "", encoding: str | None = None) -> str:
    """ZIP and OLE are container types, which `containers.identify_container` resolves further.

    `encoding` is the text encoding that the upload declares, if any.
    """
    if not head:
        raise UnreadableFileError("empty_file", "The file is empty (0 bytes).", "Save or download it again.")
    suffix = PurePosixPath(name).suffix.lower()
    for media_type, signature in _SIGNATURES.items():
        # A short message can have an attached PDF within the bytes that may precede a PDF's header.
        if re.match(signature, head, re.DOTALL) and not (media_type == PDF and _detect_email(head, suffix)):
            return media_type
    encoding = encoding or next((codec for codec, pattern in _WIDE_ENCODINGS.items() if re.match(pattern, head)), None)
    text = (head.decode(encoding, "replace").encode(errors="replace") if encoding else head).removeprefix(
        codecs.BOM_UTF8
    )
    if email_type := _detect_email(text, suffix):
        return email_type
    for description, signature in _UNSUPPORTED_TEXT_SIGNATURES.items():
        if re.match(signature, text, re.MULTILINE):
            raise build_unsupported_error(description)
    if _is_html(text, suffix):
        _reject_failed_download(text, suffix)
        return HTML
    if _BINARY_SUFFIX.fullmatch(suffix) and _SERVER_RESPONSE.match(text):
        message = f"The file holds XML or JSON text, and is not a {suffix} file."
        raise UnreadableFileError("unsupported_format", message, "A download may have saved an error. Fetch it again.")
    if _BINARY_CONTENT.search(text):
        raise build_unsupported_error("of an unknown kind and holds binary data")
    return _TEXT_SUFFIXES.get(suffix, TEXT)


def _detect_email(head: bytes, suffix: str) -> str | None:
    block = _HEADER_BLOCK.match(head)
    if not block or not (suffix in _EMAIL_SUFFIXES or block["envelope"] or _TRANSPORT_HEADER.search(block["headers"])):
        return None
    return MBOX if block["envelope"] and suffix not in _EMAIL_SUFFIXES else EMAIL


def _is_html(head: bytes, suffix: str) -> bool:
    if _HTML_DOCUMENT.match(head):
        return True
    if suffix in (*_TEXT_SUFFIXES, *_SOURCE_SUFFIXES):
        return False
    if suffix in _HTML_SUFFIXES and (_HTML_TAG.search(head) or head.lstrip().startswith(b"<")):
        return True
    return bool(_HTML_FRAGMENT.match(head) or (_BINARY_SUFFIX.fullmatch(suffix) and _HTML_AFTER_TEXT.match(head)))


def _reject_failed_download(html: bytes, suffix: str) -> None:
    """Web applications export HTML as .xls and .doc. Under any other document suffix, it is an error page."""
    if suffix in (".xls", ".doc"):
        lacks_table = suffix == ".xls" and b"</html" in html.lower() and b"<table" not in html.lower()
        if not (lacks_table or _ERROR_PAGE.search(html)):
            return
    elif not _BINARY_SUFFIX.fullmatch(suffix) and suffix not in (".csv", ".tsv", ".json", ".eml"):
        return
    message = f"The file is an HTML web page, not a {suffix} file."
    hint = "A download may have saved an error or sign-in page. Fetch it again, or rename it to .html to ingest it."
    raise UnreadableFileError("web_page", message, hint)


def needs_conversion(media_type: str) -> bool:
    """Whether a file of `media_type` must be converted to PDF before its pages can be rendered."""
    return media_type != PDF and not media_type.startswith("image/")


def build_unsupported_error(description: str | None = None) -> UnreadableFileError:
    message = (
        f"The file is {description}, which is not supported." if description else "The file's format is not supported."
    )
    hint = (
        "Export it as PDF. Images, text, CSV, HTML, email, Office and OpenDocument files and zip archives are read too."
    )
    return UnreadableFileError("unsupported_format", message, hint)


def build_damaged_error(subject: str, condition: str = "damaged or truncated") -> UnreadableFileError:
    return UnreadableFileError("damaged_file", f"The {subject} is {condition}.", "Download or export it again.")


def build_encrypted_office_error() -> UnreadableFileError:
    hint = "Remove the password in the program that made it, and upload that copy."
    return UnreadableFileError("encrypted_file", "The document is encrypted with a password.", hint)
