"""Generates the example documents. The orchard and all its data are fictional."""

import random
from datetime import UTC, datetime
from pathlib import Path

import pypdfium2 as pdfium
from fpdf import FPDF
from fpdf.fonts import FontFace
from PIL import Image, ImageFilter

OUTPUT_DIRECTORY = Path(__file__).parent / "documents"
GREEN, GRAY = (31, 96, 74), (70, 70, 70)


def create_pdf(size: str | tuple[float, float] = "A4") -> FPDF:
    pdf = FPDF(format=size)
    pdf.set_creation_date(datetime(2026, 1, 15, tzinfo=UTC))
    pdf.set_margins(22, 22)
    return pdf


def write_paragraph(pdf: FPDF, text: str, size: int = 11, *, heading: bool = False) -> None:
    pdf.set_font("Helvetica", "B" if heading else "", size)
    pdf.set_text_color(*(GREEN if heading else (0, 0, 0)))
    pdf.multi_cell(0, size * 0.52, text, align="L", new_x="LMARGIN", new_y="NEXT")
    pdf.ln(4)


def make_report() -> FPDF:
    pdf = create_pdf()
    pdf.add_page()
    write_paragraph(pdf, "Larkfield Orchards: annual report 2025", 22, heading=True)
    write_paragraph(pdf, "The year in brief", 14, heading=True)
    write_paragraph(
        pdf,
        "A mild spring and a dry September gave us our largest crop so far. The cooperative pressed 412,000 litres of "
        "juice in 2025. Membership grew to 86 growers, and the new cold store opened in August, two weeks early.",
    )
    write_paragraph(pdf, "Outlook", 14, heading=True)
    write_paragraph(
        pdf, "We will replant the oldest pear rows over the next three winters and add a second bottling line."
    )
    pdf.add_page()
    write_paragraph(pdf, "Harvest by site", 14, heading=True)
    write_paragraph(pdf, "Table 1. Fruit picked in 2025, in tonnes.")
    rows = [
        ("Site", "Apples", "Pears", "Plums"),
        ("Mill Lane", "640", "115", "38"),
        ("High Meadow", "925", "210", "64"),
        ("Riverside", "480", "172", "51"),
    ]
    headings = FontFace(emphasis="B", color=255, fill_color=GREEN)
    with pdf.table(rows, text_align=("LEFT", "RIGHT", "RIGHT", "RIGHT"), headings_style=headings, line_height=9):
        pass
    pdf.ln(6)
    write_paragraph(pdf, "Hail in June damaged part of the crop at Riverside. The loss was covered by insurance.")
    return pdf


def make_slide() -> FPDF:
    pdf = create_pdf((254, 143))
    pdf.add_page()
    write_paragraph(pdf, "Farm shop visitors by season", 24, heading=True)
    pdf.set_font("Helvetica", size=15)
    pdf.set_text_color(*GRAY)
    pdf.set_fill_color(*GREEN)
    for index, (season, visitors) in enumerate(
        {"Spring": 3100, "Summer": 5400, "Autumn": 8700, "Winter": 1900}.items()
    ):
        left, height = 36 + 48 * index, visitors / 125
        pdf.rect(left, 120 - height, 32, height, style="F")
        pdf.text(left + 9, 117 - height, f"{visitors:,}")
        pdf.text(left + 8, 128, season)
    return pdf


def make_scan() -> Image.Image:
    pdf = create_pdf((148, 210))
    pdf.add_page()
    write_paragraph(pdf, "Delivery note 2291", 18, heading=True)
    write_paragraph(pdf, "To: Larkfield Orchards, bottling hall\nDate: 9 October 2025")
    write_paragraph(pdf, "The glassworks delivered 14,400 bottles on 12 pallets.")
    write_paragraph(pdf, "One pallet arrived with torn wrapping and was checked by hand. No breakage was found.")
    write_paragraph(pdf, "Payment is due within 30 days.")
    page = pdfium.PdfDocument(bytes(pdf.output()))[0].render(scale=2.4).to_pil().convert("L")
    noise = Image.frombytes("L", page.size, random.Random(1).randbytes(page.width * page.height))
    return Image.blend(page.rotate(0.8, Image.Resampling.BICUBIC, fillcolor=255), noise, 0.1).filter(ImageFilter.SMOOTH)


if __name__ == "__main__":
    make_report().output(OUTPUT_DIRECTORY / "annual-report.pdf")
    make_slide().output(OUTPUT_DIRECTORY / "visitors-slide.pdf")
    make_scan().save(OUTPUT_DIRECTORY / "delivery-note.jpg", quality=60)
