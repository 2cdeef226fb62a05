"""Generates forms with known fields."""

import random

from fpdf import FPDF

from tests.structure.rendering import FactKey, create_pdf, write_text

FORM_LAYOUTS = ["inline", "colon", "beside", "beside_ruled", "below", "below_ruled", "boxed"]
_FIELDS = [
    ("Invoice number", "58213"),
    ("Customer", "Alder Supplies"),
    ("Issue date", "4 March 2021"),
    ("Total amount", "$1,204.50"),
    ("Reference", "KX-2291"),
    ("Contact person", "Mara Quill"),
    ("Order number", "77410"),
    ("Net weight", "312 kg"),
    ("Postal code", "40213"),
    ("Account", "0044 7781"),
]


def generate_form(layout: str, seed: int) -> tuple[FPDF, set[FactKey]]:
    generator = random.Random(f"{layout}{seed}")
    size = generator.choice([9, 10, 11])
    pdf = create_pdf(generator.choice(["Helvetica", "Times"]), size, "Delivery note")
    is_stacked = layout.startswith(("below", "boxed"))
    column_count = generator.choice([2, 3, 4] if is_stacked else [1, 2])
    fields = generator.sample(_FIELDS, column_count * (2 if is_stacked else 4))
    width = 490 / max(column_count, 2)
    pitch = size * (generator.uniform(3.8, 5) if is_stacked else generator.uniform(1.5, 2.4))
    label_style = generator.choice([("", size), ("B", size), ("", size - 2)])
    for index, (label, value) in enumerate(fields):
        x, y = 50 + width * (index % column_count), 110 + pitch * (index // column_count)
        pdf.set_font(style=label_style[0], size=label_style[1])
        label_y = y + (pitch / 4 if is_stacked else pitch / 2)
        printed = f"{label}:" if layout in ("inline", "colon") else label
        write_text(pdf, x + 4, label_y, printed)
        value_x = (
            x + 4 + (pdf.get_string_width(f"{printed} ") if layout == "inline" else 0 if is_stacked else width / 2)
        )
        value_y = y + 0.75 * pitch if layout == "below_ruled" else label_y + 1.4 * size * is_stacked
        pdf.set_font(style="", size=size)
        write_text(pdf, value_x, value_y, value)
        if layout in ("boxed", "beside_ruled", "below_ruled"):
            pdf.rect(x, y, width, pitch)
        if layout == "beside_ruled":
            pdf.line(x + width / 2, y, x + width / 2, y + pitch)
        if layout == "below_ruled":
            pdf.line(x, y + pitch / 2, x + width, y + pitch / 2)
    return pdf, {((label,), (), value) for label, value in fields}
