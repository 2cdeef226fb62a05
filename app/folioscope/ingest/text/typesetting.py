"""Typesets blocks as PDF with Typst, which shapes every script that has an installed font."""

import collections
import json
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
import typst

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import table_layout as layout
from folioscope.ingest.pdf.table_order import GRID_KEYWORD
from folioscope.ingest.pdf.text_layer import read_words
from folioscope.ingest.text.blocks import Block, Cell, ImageBlock, Paragraph, TextSpan, TextTable, get_cell_text
from folioscope.ingest.text.fonts import load_fonts

FONTS_HINT = "Install a system font for the script, such as with `apt-get install fonts-noto-core`."
_FONT_PT = 10
_LINE_EM = 60  # the estimated text width that fits an indented A4 line
_BATCH_CHARS = 200_000  # Typst holds a whole document's layout in memory
_BATCH_CELLS = 10_000
_IMAGE_CHARS = 2000  # the weight of an image in a batch
_MAX_UNBROKEN_ROW_PT = 250
_LONG_WORD = re.compile(r"[^\s\u2e80-\u9fff]{40,}")  # kana and Han wrap anywhere
_INDIC = re.compile("[\u0900-\u0dff]")
Json = dict[str, Any]


def typeset_blocks(blocks: Iterable[Block], output_directory: Path) -> Path:
    batches = _batch_parts(part for block in blocks for part in _lay_out_block(block))
    if (first_batch := next(batches, None)) is None:
        raise UnreadableFileError(
            "empty_file", "The file is empty, apart from whitespace.", "Save or download it again."
        )
    _check_fonts("".join(_iter_texts(first_batch)))
    with pdfium.PdfDocument(_compile_pdf(first_batch)) as document:
        for batch in batches:
            with pdfium.PdfDocument(_compile_pdf(batch)) as pages:
                document.import_pages(pages)
        document.save(output_directory / "text.pdf")
    return output_directory / "text.pdf"


def typeset_single_page(blocks: Iterable[Block], min_width_pt: float) -> bytes:
    """A PDF of one page that is as tall as `blocks` need."""
    return _compile_pdf([part for block in blocks for part in _lay_out_block(block)], min_width_pt)


def has_glyph(letter: str) -> bool:
    with pdfium.PdfDocument(_compile_pdf(list(_lay_out_block(Paragraph([TextSpan(letter)]))))) as document:
        return [word.text for word in read_words(document[0])] not in ([], ["\ufffd"])


def _iter_texts(parts: Iterable[Json]) -> Iterator[str]:
    for part in parts:
        for cell in (cell for row in part.get("rows", [{"cells": [part]}]) for cell in row["cells"]):
            yield from [cell] if isinstance(cell, str) else (span["text"] for span in cell.get("spans", ()))


def _check_fonts(text: str) -> None:
    """Raise if no font covers the main script of `text`. An isolated symbol without a glyph is accepted."""
    letters = collections.Counter(filter(str.isalpha, text[:_BATCH_CHARS]))
    non_latin_letters = collections.Counter({letter: count for letter, count in letters.items() if letter > "\u024f"})
    if non_latin_letters.total() > 0.2 * letters.total() and not has_glyph(
        letter := non_latin_letters.most_common(1)[0][0]
    ):
        message = f"No installed font has the text's script, with letters such as {letter}."
        raise UnreadableFileError("font_missing", message, FONTS_HINT)


def _lay_out_block(block: Block) -> Iterator[Json]:
    if isinstance(block, TextTable):
        yield from _lay_out_table(block)
    elif isinstance(block, ImageBlock):
        max_width_pt, max_height_pt = (side - 2 * layout.MARGIN_PT - 1 for side in layout.A4_PT)
        scale = min(1, max_width_pt / block.width_pt, max_height_pt / block.height_pt)
        yield {"image": block.content, "width": block.width_pt * scale, "height": block.height_pt * scale}
    else:
        directions = (unicodedata.bidirectional(character) for span in block.spans for character in span.text)
        yield {
            **vars(block),
            "spans": _lay_out_spans(block.spans, _LINE_EM),
            "right_to_left": next((direction for direction in directions if direction in ("L", "R", "AL")), "L") != "L",
        }


def _lay_out_spans(spans: Sequence[TextSpan], available_em: float) -> list[Json]:
    return [{"text": _break_long_words(span.text, available_em), "styles": span.styles} for span in spans]


def _lay_out_table(table: TextTable) -> Iterator[Json]:
    widths = _estimate_column_widths(table)
    if sum(widths) > layout.MAX_PAGE_PT - 2 * layout.MARGIN_PT:
        raise layout.build_too_wide_error(len(widths))
    header = [_lay_out_row(row, widths) for row in table.rows[: table.header_row_count]]
    repeats_header = sum(row["height"] for row in header) <= _MAX_UNBROKEN_ROW_PT
    body, rows_per_part = table.rows[table.header_row_count :], max(_BATCH_CELLS // len(widths), 100)
    for start in range(0, max(len(body), 1), rows_per_part):
        rows = header + [_lay_out_row(row, widths) for row in body[start : start + rows_per_part]]
        yield {"widths": widths, "header_row_count": len(header), "repeats_header": repeats_header, "rows": rows}


def _estimate_column_widths(table: TextTable) -> list[float]:
    cells = {
        (columns.start, columns.stop, get_cell_text(cell)) for row in table.rows for cell, columns in _locate_cells(row)
    }
    widths = [float(layout.PADDING_PT)] * max(stop for _, stop, _ in cells)
    for start, stop, text in sorted(cells, key=lambda cell: (cell[1] - cell[0], cell)):
        missing_pt = max(layout.estimate_width_pt(text, _FONT_PT) - sum(widths[start:stop]), 0)
        widths[start:stop] = [width + missing_pt / (stop - start) for width in widths[start:stop]]
    return widths


def _locate_cells(row: Sequence[Cell], column_count: int = 0) -> Iterator[tuple[Cell, slice]]:
    """Each cell with the columns that it occupies. The row is padded with empty cells to `column_count`."""
    start = 0
    for cell in row:
        stop = start + (1 if isinstance(cell, str) else cell.column_span)
        yield cell, slice(start, stop)
        start = stop
    yield from (("", slice(index, index + 1)) for index in range(start, column_count))


def _lay_out_row(row: Sequence[Cell], widths: Sequence[float]) -> Json:
    cells: list[str | Json] = []
    height_pt = 0.0
    for cell, columns in _locate_cells(row, len(widths)):
        width_pt = sum(widths[columns])
        available_em = (width_pt - layout.PADDING_PT) / _FONT_PT
        height_pt = max(height_pt, layout.estimate_height_pt(get_cell_text(cell), _FONT_PT, width_pt))
        cells.append(
            _break_long_words(cell, available_em)
            if isinstance(cell, str)
            else {"spans": _lay_out_spans(cell.spans, available_em), "column_span": cell.column_span}
        )
    return {"cells": cells, "height": round(height_pt), "breakable": height_pt > _MAX_UNBROKEN_ROW_PT}


def _break_long_words(text: str, available_em: float) -> str:
    """Typst lets a word longer than the line overflow the page, and drops tabs."""

    def break_word(word: re.Match[str]) -> str:
        chars_per_line = max(int(len(word[0]) * (available_em + 0.01) / layout.estimate_width_em(word[0])), 1)
        return "\n".join(word[0][start : start + chars_per_line] for start in range(0, len(word[0]), chars_per_line))

    return _LONG_WORD.sub(break_word, text.replace("\t", " "))


def _batch_parts(parts: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    char_count = 0
    for part in parts:
        batch.append(part)
        char_count += _IMAGE_CHARS if "image" in part else len(str(part))
        if char_count > _BATCH_CHARS:
            yield batch
            batch, char_count = [], 0
    if batch:
        yield batch


def _compile_pdf(parts: list[Json], single_page_width_pt: float | None = None) -> bytes:
    width, height = layout.compute_page_size_pt(max(sum(part.get("widths", ())) for part in parts))
    files = {f"image-{index}": part["image"] for index, part in enumerate(parts) if "image" in part}
    document = {
        "width": max(width, single_page_width_pt or 0),
        "height": None if single_page_width_pt else height,
        "margin": layout.MARGIN_PT,
        "size": _FONT_PT,
        "blocks": [part | {"image": f"image-{index}"} if "image" in part else part for index, part in enumerate(parts)],
        "keyword": GRID_KEYWORD,
        # PDFium joins words that end in a combining mark unless the spaces are wide.
        "spacing": 2.2 if any(map(_INDIC.search, _iter_texts(parts))) else 1,
    }
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)  # Typst resolves no path outside it
        for name, content in files.items():
            (root / name).write_bytes(content)
        (template := root / "main.typ").write_bytes(
            resources.files(__package__).joinpath("typesetting.typ").read_bytes()
        )
        inputs = {"document": json.dumps(document)}
        pdf = typst.compile(
            template, root=root, font_paths=load_fonts(), sys_inputs=inputs, timestamp=0, pdf_tags=False
        )
    assert isinstance(pdf, bytes)
    return pdf
