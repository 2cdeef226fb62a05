"""Builds text in unusual fonts and positions, and reads it without OCR of the page."""

import contextlib
import tempfile
from pathlib import Path

from folioscope.domain.pages import join_words
from folioscope.ingest.pdf.backend import PdfBackend
from tests.ingest.pages import FONT, make_raw_pdf, make_stream, write_file


def make_remapped_font(mapping, font=FONT):
    """The PDF objects of `font` and its ToUnicode map, which applies `mapping`."""
    pairs = "\n".join(
        f"<{ord(glyph):02x}> <{mapped_text.encode('utf-16-be').hex()}>" for glyph, mapped_text in mapping.items()
    )
    cmap = f"begincmap 1 begincodespacerange <00> <ff> endcodespacerange {len(mapping)} beginbfchar {pairs} endbfchar"
    return f"<<{font}/ToUnicode 7 0 R>>", make_stream(f"{cmap} endcmap")


def read_pdf_lines(pdf):
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(PdfBackend(write_file(Path(directory), pdf))) as backend,
    ):
        return join_words(backend.read_text_layer(1), "\n").split("\n")


def read_lines(content, *objects, **options):
    """The lines of the text layer of `make_raw_pdf` with these arguments."""
    return read_pdf_lines(make_raw_pdf(content, *objects, **options))
