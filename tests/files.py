"""Generates PDFs and images for tests."""

import io
from datetime import UTC, datetime

import pypdfium2 as pdfium
from fpdf import FPDF

WIDTH_PT, HEIGHT_PT = 600, 800
LEFT_PT, FIRST_LINE_PT, LINE_PT = 60, 100, 30


def create_pdf(size=(WIDTH_PT, HEIGHT_PT)):
    pdf = FPDF(unit="pt", format=size)
    pdf.set_creation_date(datetime(2026, 1, 1, tzinfo=UTC))
    pdf.set_font("Helvetica", size=14)
    return pdf


def make_pdf(*pages, password=None):
    """Each argument is one page's text. Its lines are drawn from FIRST_LINE_PT downwards."""
    pdf = create_pdf()
    if password:
        pdf.set_encryption(owner_password="owner", user_password=password)
    for text in pages:
        pdf.add_page()
        for line_index, line in enumerate(text.splitlines()):
            pdf.text(LEFT_PT, FIRST_LINE_PT + LINE_PT * line_index, line)
    return bytes(pdf.output())


def make_image(text):
    """Render the page that `make_pdf(text)` produces."""
    return pdfium.PdfDocument(make_pdf(text))[0].render(scale=1.5).to_pil().convert("RGB")


def encode_image_file(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def is_on_line(box, line_index):
    """Whether `box` covers the start of line `line_index` of a `make_pdf` page, and no other line."""
    baseline, pitch = (FIRST_LINE_PT + LINE_PT * line_index) / HEIGHT_PT, LINE_PT / HEIGHT_PT
    return baseline - pitch < box[1] < baseline < box[3] + 0.004 < baseline + pitch / 2 and abs(box[0] - 0.1) < 0.02
