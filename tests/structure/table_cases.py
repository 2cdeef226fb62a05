"""Generates tables with known cells in varied layouts."""

import random
from dataclasses import dataclass

from fpdf import FPDF

from tests.structure.rendering import NAMES, SENTENCE, FactKey, create_pdf, write_text

_HEADER_SETS = [
    [("2019",), ("2020",), ("2021",), ("2022",)],
    [("Q1",), ("Q2",), ("Q3",)],
    [("Apples",), ("Pears",)],
    [("Units sold",), ("Net revenue",), ("Returns",)],
    [("Output",)],
    [(group, year) for group in ("Domestic", "Export") for year in ("2019", "2020")],
    [(year, mode) for year in ("2021", "2022") for mode in ("Road", "Rail", "Air")],
    [("Year ended March 31,", year) for year in ("2023", "2022", "2021")],
    [("Staff", "Men"), ("Staff", "Women"), ("Costs", "Rent"), ("Costs", "Wages"), ("Costs", "Other")],
]
_LONG_LABEL = ("Stores that were opened or", "acquired during the year")


@dataclass
class _Style:
    rules: str
    align: str
    header_align: str
    pitch: float
    column_width: float
    stub_width: float
    number_format: str
    is_header_bold: bool
    is_header_wrapped: bool
    has_repeated_header: bool


def generate_table(seed: int) -> tuple[FPDF, set[FactKey]]:
    generator = random.Random(seed)
    font, size = generator.choice(["Helvetica", "Times", "Courier"]), generator.choice([8, 9, 10, 11])
    pdf = create_pdf(font, size, "Output by site")
    pdf.multi_cell(0, 1.3 * size, SENTENCE * generator.randint(1, 3), new_x="LMARGIN")
    headers = generator.choice(_HEADER_SETS)
    stub_width = size * (17.5 if font == "Courier" else 14)
    align = generator.choice("RRCL")
    style = _Style(
        rules=generator.choice(["none", "grid", "horizontal", "booktabs", "zebra", "leaders"]),
        align=align,
        header_align=generator.choice([align, align, "C"]),
        pitch=size * generator.uniform(1.3, 2.4),
        column_width=min(size * generator.uniform(7.5, 10), (520 - stub_width) / len(headers)),
        stub_width=stub_width,
        number_format=generator.choice(["{:,}", "{}", "{:,}", "${:,}", "{:.1f}%", "accounting"]),
        is_header_bold=generator.random() < 0.6,
        is_header_wrapped=generator.random() < 0.5,
        has_repeated_header=generator.random() < 0.5,
    )
    writer = _TableWriter(pdf, style, headers, generator)
    writer.write_header(pdf.y + size * generator.uniform(1, 3))
    layout = generator.choice(["flat", "flat", "sections", "wrapped", "continued"])
    names = generator.sample(NAMES, generator.randint(3, 8))
    for section in ("Northern sites", "Southern sites") if layout == "sections" else (None,):
        if section:
            writer.write_section(section)
        for index, name in enumerate(names):
            if layout == "continued" and index == max(len(names) // 2, 2) and len(names) > 3:
                writer.start_page()
            lines = _LONG_LABEL if layout == "wrapped" and index == 1 else (name,)
            writer.write_record(lines, section)
    return pdf, writer.expected


class _TableWriter:
    def __init__(self, pdf: FPDF, style: _Style, headers: list[tuple[str, ...]], generator: random.Random) -> None:
        self.expected: set[FactKey] = set()
        self._pdf, self._style, self._headers, self._generator = pdf, style, headers, generator
        self._edges = [50, *(50 + style.stub_width + style.column_width * i for i in range(len(headers) + 1))]
        self._indent = generator.choice([0, 10])
        self._y, self._row_count = 0.0, 0

    def write_header(self, y: float) -> None:
        pdf, style = self._pdf, self._style
        self._y = y
        pdf.set_font(style="B" if style.is_header_bold else "")
        if len(self._headers[0]) > 1:
            groups = [path[0] for path in self._headers]
            self._draw_frame(self._edges[0], self._edges[1], style.pitch)
            for group in dict.fromkeys(groups):
                x0 = self._edges[groups.index(group) + 1]
                x1 = x0 + groups.count(group) * style.column_width
                write_text(pdf, (x0 + x1) / 2, self._y + style.pitch / 2, group, "C")
                self._draw_frame(x0, x1, style.pitch)
                if style.rules == "booktabs":
                    pdf.line(x0 + 3, self._y + style.pitch, x1 - 3, self._y + style.pitch)
            self._y += style.pitch
        cells = [path[-1].split() if style.is_header_wrapped else [path[-1]] for path in self._headers]
        self._write_row([["Site"], *cells], style.header_align, 0)
        if style.rules == "booktabs":
            pdf.line(self._edges[0], self._y, self._edges[-1], self._y)
        pdf.set_font(style="")

    def start_page(self) -> None:
        self._pdf.add_page()
        self._y = 50
        if self._style.has_repeated_header:
            self.write_header(50)

    def write_section(self, text: str) -> None:
        self._write_row([[text], *[[] for _ in self._headers]], "L", 0)

    def write_record(self, lines: tuple[str, ...], section: str | None) -> None:
        values = [self._create_value() for _ in self._headers]
        if self._style.rules == "leaders" and len(lines) == 1:
            room = self._style.stub_width - 20 - self._pdf.get_string_width(lines[0])
            printed = [f"{lines[0]} {'.' * int(room / self._pdf.get_string_width('.'))}"]
        else:
            printed = list(lines)
        self._write_row([printed, *([value] for value in values)], self._style.align, self._indent if section else 0)
        labels = (*([section] if section else []), " ".join(lines))
        self.expected.update((labels, path, value) for path, value in zip(self._headers, values, strict=True))

    def _create_value(self) -> str:
        number = int(10 ** self._generator.uniform(1, 4.6))
        number += 300 if 1900 <= number <= 2100 else 0
        if self._style.number_format == "accounting":
            return self._generator.choice(["{:,}", "{:,}", "({:,})", "-"]).format(number)
        return self._style.number_format.format(number % 1000 / 10 if "%" in self._style.number_format else number)

    def _write_row(self, cells: list[list[str]], align: str, indent: float) -> None:
        pdf, style = self._pdf, self._style
        leading = 1.15 * pdf.font_size_pt
        line_count = max(map(len, cells))
        height = style.pitch + leading * (line_count - 1)
        self._row_count += 1
        if style.rules == "zebra" and self._row_count % 2:
            pdf.set_fill_color(222, 230, 244)
            pdf.rect(self._edges[0], self._y, self._edges[-1] - self._edges[0], height, "F")
        if style.rules == "horizontal":
            pdf.line(self._edges[0], self._y + height, self._edges[-1], self._y + height)
        anchor = self._generator.choice([0, 0.5, 1]) if len(cells[0]) > 1 else 1
        for index, lines in enumerate(cells):
            x0, x1 = self._edges[index : index + 2]
            self._draw_frame(x0, x1, height)
            cell_align = align if index else "L"
            x = {"L": x0 + 3 + (0 if index else indent), "C": (x0 + x1) / 2, "R": x1 - 3}[cell_align]
            for number, line in enumerate(lines):
                y = self._y + style.pitch / 2 + leading * (number + anchor * (line_count - len(lines)))
                pdf.set_text_color(0)
                write_text(pdf, x, y, line, cell_align)
        self._y += height

    def _draw_frame(self, x0: float, x1: float, height: float) -> None:
        if self._style.rules == "grid":
            self._pdf.rect(x0, self._y, x1 - x0, height)
