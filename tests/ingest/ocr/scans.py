"""Typesets scans with the fonts that the package installs."""

import io
import json

import typst
from PIL import Image

from folioscope.ingest.text.fonts import load_fonts


def typeset_scan(body, language="en", degrees=0):
    """`body` is Typst markup. The page is rotated counterclockwise by `degrees`."""
    source = f'#set page(width: 420pt, height: 260pt, margin: 45pt)\n#set text(size: 12pt, lang: "{language}")\n{body}'
    png = typst.compile(source.encode(), format="png", ppi=150, font_paths=load_fonts(include_system_fonts=False))
    return Image.open(io.BytesIO(png)).convert("RGB").rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white")


def format_paragraphs(lines):
    return "\n\n".join(f"#{json.dumps(line, ensure_ascii=False)}" for line in lines)


def format_table(rows, stroke="none"):
    cells = ", ".join(json.dumps(cell, ensure_ascii=False) for row in rows for cell in row)
    return f"#table(columns: {len(rows[0])} * (1fr,), stroke: {stroke}, inset: 4pt, {cells})"
