"""Derives outline, tables, charts and form fields from a page's stored words and image."""

from folioscope.structure.document import build_document_structure
from folioscope.structure.formatting import format_page_text
from folioscope.structure.headings import Bookmark
from folioscope.structure.page import STRUCTURE_VERSION, extract_page_structure

__all__ = [
    "STRUCTURE_VERSION",
    "Bookmark",
    "build_document_structure",
    "extract_page_structure",
    "format_page_text",
]
