"""Generates labeled charts with known points."""

import math
import random

from fpdf import FPDF

from tests.structure.rendering import NAMES, FactKey, create_pdf, write_text

CHART_KINDS = [
    "bar",
    "grouped",
    "stacked",
    "horizontal",
    "horizontal_grouped",
    "horizontal_stacked",
    "line",
    "lines",
    "pie",
]
_PALETTES = [
    [(31, 119, 180), (255, 127, 14), (44, 160, 44), (214, 39, 40), (148, 103, 189), (140, 86, 75)],
    [(20, 60, 110), (90, 140, 200), (180, 205, 235), (230, 190, 80), (150, 150, 150), (60, 130, 110)],
]
_LEFT, _BOTTOM, _WIDTH, _HEIGHT = 130, 400, 360, 220


def generate_chart(kind: str, seed: int) -> tuple[FPDF, set[FactKey]]:
    generator = random.Random(f"{kind}{seed}")
    pdf = create_pdf(generator.choice(["Helvetica", "Times"]), generator.choice([8, 9, 10]), "Output by site")
    count = generator.randint(3, 5)
    categories = generator.choice([generator.sample(NAMES, count), [str(2016 + index) for index in range(count)]])
    series = [""]
    if kind.endswith(("grouped", "stacked", "lines")):
        series = generator.choice([["Road", "Rail", "Air"], ["Plan", "Actual"], ["Road freight", "Rail"]])
    values = [[generator.randint(250, 990) for _ in series] for _ in categories]
    if kind == "lines":
        values = [
            generator.sample([250 + 300 * i + generator.randint(0, 140) for i in range(len(series))], len(series))
            for _ in categories
        ]
    colors = generator.sample(generator.choice(_PALETTES), 6)
    if kind == "pie":
        _draw_pie(pdf, categories, [row[0] for row in values], colors, has_legend=generator.random() < 0.5)
    else:
        _draw_axes(pdf, kind, categories, has_ticks=generator.random() < 0.5)
        (_draw_lines if kind.startswith("line") else _draw_bars)(pdf, kind, values, colors)
        if len(series) > 1:
            entries = generator.sample(list(zip(series, colors, strict=False)), len(series))
            _draw_legend(pdf, entries, generator.choice(["top", "bottom", "right"]))
    return pdf, {
        ((category,), (name,) if name else (), str(value))
        for category, row in zip(categories, values, strict=True)
        for name, value in zip(series, row, strict=True)
    }


def _draw_axes(pdf: FPDF, kind: str, categories: list[str], has_ticks: bool) -> None:
    is_horizontal = kind.startswith("horizontal")
    pdf.line(_LEFT, _BOTTOM, _LEFT + _WIDTH, _BOTTOM)
    for index, category in enumerate(categories):
        if is_horizontal:
            write_text(pdf, _LEFT - 6, _BOTTOM - _HEIGHT * (index + 0.5) / len(categories), category, "R")
        else:
            write_text(pdf, _LEFT + _WIDTH * (index + 0.5) / len(categories), _BOTTOM + 12, category, "C")
    for index in range(5 if has_ticks else 0):
        text = str(index * (750 if kind.endswith("stacked") else 250))
        if is_horizontal:
            write_text(pdf, _LEFT + _WIDTH * index / 4, _BOTTOM + 12, text, "C")
        else:
            write_text(pdf, _LEFT - 6, _BOTTOM - _HEIGHT * index / 4, text, "R")


def _draw_bars(pdf: FPDF, kind: str, values: list[list[int]], colors: list[tuple[int, int, int]]) -> None:
    is_stacked, is_horizontal = kind.endswith("stacked"), kind.startswith("horizontal")
    slot = (_HEIGHT if is_horizontal else _WIDTH) / len(values)
    scale = (_WIDTH if is_horizontal else _HEIGHT) / (3000 if is_stacked else 1000)
    for slot_index, row in enumerate(values):
        thickness = 0.78 * slot / (1 if is_stacked else len(row))
        for index, value in enumerate(row):
            across = slot * (slot_index + 0.11) + (0 if is_stacked else index * thickness)
            start, length = scale * sum(row[:index]) * is_stacked, scale * value
            label = start + length / 2 if is_stacked else length + (12 if is_horizontal else 7)
            pdf.set_fill_color(*colors[index])
            pdf.set_text_color(255 if is_stacked and sum(colors[index]) < 450 else 0)
            if is_horizontal:
                pdf.rect(_LEFT + start, _BOTTOM - across - thickness, length, thickness, "F")
                write_text(pdf, _LEFT + label, _BOTTOM - across - thickness / 2, str(value), "C")
            else:
                pdf.rect(_LEFT + across, _BOTTOM - start - length, thickness, length, "F")
                write_text(pdf, _LEFT + across + thickness / 2, _BOTTOM - label, str(value), "C")
    pdf.set_text_color(0)


def _draw_lines(pdf: FPDF, _kind: str, values: list[list[int]], colors: list[tuple[int, int, int]]) -> None:
    pdf.set_line_width(2)
    for color, line in zip(colors, zip(*values, strict=True), strict=False):
        points = [(_LEFT + _WIDTH * (i + 0.5) / len(line), _BOTTOM - _HEIGHT * v / 1000) for i, v in enumerate(line)]
        pdf.set_draw_color(*color)
        pdf.polyline(points)
        for (x, y), value in zip(points, line, strict=True):
            write_text(pdf, x, y - 10, str(value), "C")


def _draw_pie(
    pdf: FPDF, categories: list[str], values: list[int], colors: list[tuple[int, int, int]], has_legend: bool
) -> None:
    def locate(angle: float, radius: float) -> tuple[float, float]:
        return 300 + radius * math.cos(angle), 290 + radius * math.sin(angle)

    start = 0.0
    for category, value, color in zip(categories, values, colors, strict=False):
        sweep = 2 * math.pi * value / sum(values)
        pdf.set_fill_color(*color)
        pdf.polygon([locate(0, 0), *(locate(start + sweep * step / 40, 100) for step in range(41))], style="F")
        middle = start + sweep / 2
        write_text(pdf, *locate(middle, 62), str(value), "C")
        if not has_legend:
            write_text(pdf, *locate(middle, 112), category, "L" if math.cos(middle) > 0 else "R")
        start += sweep
    if has_legend:
        _draw_legend(pdf, list(zip(categories, colors, strict=False)), "right")


def _draw_legend(pdf: FPDF, entries: list[tuple[str, tuple[int, int, int]]], position: str) -> None:
    for index, (name, color) in enumerate(entries):
        x, y = (515, 200 + 16 * index) if position == "right" else (200 + 85 * index, 150 if position == "top" else 440)
        pdf.set_fill_color(*color)
        pdf.rect(x, y - 4, 8, 8, "F")
        write_text(pdf, x + 12, y, name)
