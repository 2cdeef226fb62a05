"""Selects the converter for a file that is neither a PDF nor an image."""

from collections.abc import Iterable
from pathlib import Path

from folioscope.ingest import detection
from folioscope.ingest.email.rendering import parse_email
from folioscope.ingest.html.parsing import parse_html_file
from folioscope.ingest.office.conversion import convert_office_to_pdf
from folioscope.ingest.text.blocks import Block
from folioscope.ingest.text.decoding import check_text_size, decode_text
from folioscope.ingest.text.parsing import parse_csv, parse_markdown, parse_plain_text
from folioscope.ingest.text.typesetting import typeset_blocks

_TEXT_PARSERS = {detection.TEXT: parse_plain_text, detection.MARKDOWN: parse_markdown, detection.CSV: parse_csv}


def convert_to_pdf(path: Path, media_type: str, output_directory: Path, encoding: str | None) -> Path:
    blocks: Iterable[Block]
    if media_type in _TEXT_PARSERS:
        check_text_size(path.stat().st_size)
        blocks = _TEXT_PARSERS[media_type](decode_text(path.read_bytes(), encoding))
    elif media_type == detection.HTML:
        blocks = parse_html_file(path, encoding)
    elif media_type in (detection.EMAIL, detection.OUTLOOK):
        blocks = parse_email(path, media_type, encoding)
    else:
        return convert_office_to_pdf(path, media_type, output_directory)
    return typeset_blocks(blocks, output_directory)
