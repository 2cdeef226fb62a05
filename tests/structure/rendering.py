"""Draws test pages and converts them to the extractor's input, as ingestion does."""

import io
import random
from collections.abc import Iterable
from typing import Any

import pypdfium2
from fpdf import FPDF
from PIL import Image

from folioscope.domain.elements import DocumentStructure, Fact
from folioscope.domain.geometry import Box, Size, enclose_boxes
from folioscope.domain.pages import PageContent, Word
from folioscope.ingest.pdf.text_layer import read_words
from folioscope.structure import build_document_structure, extract_page_structure

FactKey = tuple[tuple[str, ...], tuple[str, ...], str]
"""Row labels, column labels and value."""

NAMES = [
    "Alder",
    "Birchwood",
    "Cedar Falls",
    "Dover",
    "East Elm",
    "Fenwick",
    "Glen",
    "High Meadow",
    "Irving",
    "Juniper",
]
SENTENCE = "The values were collected by the regional offices and have not been checked by an auditor so far. "
_PIXELS_PER_POINT = 2


def create_pdf(font: str = "Helvetica", font_size: float = 10, title: str | None = None) -> FPDF:
    pdf = FPDF(unit="pt", format="A4")
    pdf.set_margins(50, 50)
    pdf.add_page()
    if title:
        pdf.set_font(font, "B", font_size + 5)
        pdf.cell(0, 34, title, new_x="LMARGIN", new_y="NEXT")
    pdf.set_font(font, size=font_size)
    return pdf


def write_text(pdf: FPDF, x: float, y: float, text: str, align: str = "L") -> None:
    """Write `text` vertically centered on `y`. `x` is its left edge, center or right edge."""
    pdf.text(x - pdf.get_string_width(text) * "LCR".index(align) / 2, y + 0.35 * pdf.font_size_pt, text)


def render_pages(data: bytes) -> list[tuple[PageContent, Image.Image]]:
    pages = []
    document = pypdfium2.PdfDocument(data)
    for page in document:
        image = page.render(_PIXELS_PER_POINT).to_pil().convert("RGB")
        pages.append((PageContent(size=Size(*image.size), words=tuple(read_words(page))), image))
    document.close()
    return pages


def encode_image(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def extract_pages(pages: Iterable[tuple[PageContent, Image.Image]]) -> DocumentStructure:
    return build_document_structure(
        extract_page_structure(content, number, lambda image=image: encode_image(image))
        for number, (content, image) in enumerate(pages, 1)
    )


def extract_document(pdf: FPDF) -> DocumentStructure:
    return extract_pages(render_pages(bytes(pdf.output())))


def simulate_scan(
    content: PageContent, image: Image.Image, degrees: float, seed: int
) -> tuple[PageContent, Image.Image]:
    """Rotate the page and perturb each word box by up to 1.5 pixels, like the boxes of OCR."""
    generator = random.Random(seed)
    width, height = content.size
    rotation = complex(1, 0) * 1j ** (degrees / 90)
    center = complex(width, height) / 2
    words = []
    for word in content.words:
        corners = [complex(x * width, y * height) for x in word.box[::2] for y in word.box[1::2]]
        moved = [(corner - center) * rotation + center for corner in corners]
        box = enclose_boxes(Box(point.real, point.imag, point.real, point.imag) for point in moved)
        edges = [(edge + generator.uniform(-1.5, 1.5)) / side for edge, side in zip(box, content.size * 2, strict=True)]
        words.append(Word(word.text, Box(*edges), word.line))
    rotated = image.rotate(-degrees, Image.Resampling.BILINEAR, fillcolor="white")
    return PageContent(size=content.size, words=tuple(words)), rotated


def get_fact_key(fact: Fact) -> FactKey:
    return tuple(label.text for label in fact.row_labels), tuple(label.text for label in fact.column_labels), fact.text


def collect_fact_keys(structure: Any) -> set[FactKey]:
    """Return the keys of the facts of a page or document that are not marked as ambiguous."""
    return {get_fact_key(fact) for fact in structure.iter_facts() if not fact.is_ambiguous}
