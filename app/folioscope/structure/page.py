"""Extracts the structure of one page from its words and, where needed, its image."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from folioscope.domain.elements import Label, PageStructure
from folioscope.domain.geometry import Box, Size, enclose_boxes
from folioscope.domain.pages import PageContent
from folioscope.structure import forms
from folioscope.structure.blocks import Block, BlockBuilder, build_line_blocks
from folioscope.structure.charts.builder import build_chart
from folioscope.structure.charts.detection import find_plots
from folioscope.structure.charts.plot import Plot
from folioscope.structure.check_boxes import find_check_box_fields
from folioscope.structure.deskew import build_tokens, split_rotated_text
from folioscope.structure.figures import find_figures
from folioscope.structure.lexicon import LIST_MARKER
from folioscope.structure.phrases import Row, TextRun, WordBox, build_phrases, create_phrase, group_rows
from folioscope.structure.raster import ImageLoader, PageRaster
from folioscope.structure.regions import mark_prose, split_regions
from folioscope.structure.tables.aligned import AlignedTableDetector
from folioscope.structure.tables.builder import build_table
from folioscope.structure.tables.grid import Grid, is_data_row
from folioscope.structure.tables.ruled import convert_to_grid, find_lattices, is_fully_ruled
from folioscope.structure.titles import Titles, find_titles, remove_other_panel_titles

STRUCTURE_VERSION = 3
"""Increase it whenever the output for the same page changes, so that cached structure is derived again."""
MAX_PHRASE_COUNT = 8000
"""A page with more phrases gives only paragraphs. A dense statement has about 500."""


@dataclass
class _Detections:
    grids: list[Grid] = field(default_factory=list)
    fields: list[forms.FormField] = field(default_factory=list)

    def add_grid(self, grid: Grid, raster: PageRaster) -> None:
        if fields := forms.convert_grid_to_fields(grid, raster):
            self.fields += fields
        else:
            self.grids.append(grid)

    def get_table_words(self) -> set[int]:
        return _collect_words(phrase for grid in self.grids for phrase in grid.iter_phrases())

    def get_field_words(self) -> set[int]:
        return _collect_words(phrase for form_field in self.fields for phrase in form_field)


def extract_page_structure(content: PageContent, page: int, load_image: ImageLoader | None = None) -> PageStructure:
    """Return the structure of one page. The result depends only on the arguments and `STRUCTURE_VERSION`.

    `load_image` returns the encoded page image and is called at most once. Without it, ruling lines, bold text and
    colors are not used.
    """
    tokens, skew = build_tokens(content)
    horizontal, vertical = split_rotated_text(tokens)
    phrases = build_phrases(horizontal)
    if not phrases and not vertical:
        return PageStructure(version=STRUCTURE_VERSION, page=page)
    raster = PageRaster(content.size, skew, tokens, load_image)
    paragraphs = mark_prose(phrases)
    if len(phrases) > MAX_PHRASE_COUNT:
        blocks = build_line_blocks([*phrases, *vertical])
        return _assemble_page(_Detections(), [], blocks, page, content.size)
    plots = find_plots([phrase for phrase in phrases if not phrase.is_prose], vertical, raster)
    plot_words = _collect_words(phrase for plot in plots for phrase in plot.iter_phrases())
    areas = [plot.get_data_bounds() for plot in plots]  # unread labels in them are aligned like a table
    outside = [phrase for phrase in phrases if not any(area.contains_center(phrase.bounds) for area in areas)]
    found = _detect_tables_and_fields(_remove_words(outside, plot_words), paragraphs, raster)
    builder = BlockBuilder(phrases or vertical, found.get_field_words(), content.size, raster)
    blocks = builder.build_blocks(_remove_words([*phrases, *vertical], plot_words | found.get_table_words()))
    structure = _assemble_page(found, plots, blocks, page, content.size)
    used = [*(block.text for block in blocks), *(phrase for plot in plots for phrase in plot.iter_fact_phrases())]
    other_text = _list_other_text(tokens, _collect_words(used) | found.get_table_words(), page)
    return structure.model_copy(update={"other_text": other_text})


def _list_other_text(tokens: Sequence[WordBox], used_words: set[int], page: int) -> tuple[Label, ...]:
    """Return one label for each sequence of consecutive words that are not in `used_words`."""
    groups = itertools.groupby(tokens, key=lambda token: token.word_index in used_words)
    sequences = [[token.word for token in group] for is_used, group in groups if not is_used]
    return tuple(
        Label(text=text, box=enclose_boxes(word.box for word in words), page=page)
        for words in sequences
        if any(map(str.isalnum, text := " ".join(word.text for word in words)))
    )


def _assemble_page(
    found: _Detections, plots: Sequence[Plot], blocks: Sequence[Block], page: int, size: Size
) -> PageStructure:
    field_words = found.get_field_words()
    texts = [block for block in blocks if block.kind == "heading" or block.text.tokens[0].word_index not in field_words]
    headings = [block for block in blocks if block.kind == "heading"]
    grids = sorted(found.grids, key=lambda grid: min(_collect_words(grid.iter_phrases())))
    bounds = [*(grid.get_bounds() for grid in grids), *(plot.bounds for plot in plots)]
    tables, charts, fields = [], [], []
    for index, grid in enumerate(grids):
        titles = _add_inner_titles(find_titles(bounds[index], texts, bounds, page, is_table=True), grid.titles, page)
        tables.append(build_table(grid, titles, page, f"p{page}-table{index + 1}"))
    for index, plot in enumerate(plots):
        own_texts = remove_other_panel_titles(texts, plot.get_value_bounds(), [p.get_value_bounds() for p in plots])
        titles = find_titles(plot.bounds, own_texts, bounds, page, is_table=False)
        charts.append(build_chart(plot, titles, page, size, f"p{page}-chart{index + 1}"))
    for index, pair in enumerate(sorted(found.fields, key=lambda pair: pair.label.tokens[0].word_index)):
        titles = find_titles(pair.label.bounds, headings, [], page, is_table=False)
        fields.append(forms.build_field_fact(pair, titles, page, index))
    return PageStructure(
        version=STRUCTURE_VERSION,
        page=page,
        blocks=tuple(block.to_text_block(page, size) for block in blocks),
        tables=tuple(tables),
        charts=tuple(charts),
        figures=tuple(find_figures(blocks, charts, bounds[: len(grids)], page, size)),
        fields=tuple(fields),
    )


def _detect_tables_and_fields(phrases: list[TextRun], paragraphs: Sequence[Box], raster: PageRaster) -> _Detections:
    rows = group_rows(phrase for phrase in phrases if not phrase.is_prose)
    checked_fields, option_words = find_check_box_fields(rows, raster)
    found, phrases = _Detections(fields=checked_fields), _remove_words(phrases, option_words)
    if sum(len(row) > 1 + bool(LIST_MARKER.fullmatch(row[0].text)) for row in rows) > 1:
        for lattice in find_lattices(phrases, raster):
            if fields := forms.find_boxed_fields(lattice, raster):
                found.fields += fields
            elif is_fully_ruled(lattice) and (grid := convert_to_grid(lattice, raster)):
                found.add_grid(grid, raster)
    remaining = _remove_words(phrases, found.get_table_words() | found.get_field_words())
    obstacles = [phrase for grid in found.grids for phrase in grid.iter_phrases()]
    for region in split_regions(remaining, paragraphs):
        prose = [phrase for phrase in region if phrase.is_prose]
        rows = group_rows(phrase for phrase in region if not phrase.is_prose)
        _detect_in_rows(rows, AlignedTableDetector([*prose, *obstacles], raster), found, raster)
    return found


def _detect_in_rows(rows: list[Row], detector: AlignedTableDetector, found: _Detections, raster: PageRaster) -> None:
    def remove_detected() -> list[Row]:
        words = found.get_table_words() | found.get_field_words()
        return [remaining for row in rows if (remaining := _remove_words(row, words))]

    for row in rows:
        fields = forms.find_colon_fields(row)
        if len(_remove_words(row, _collect_words(phrase for pair in fields for phrase in pair))) < 2:
            found.fields += fields
    found.fields += forms.find_captioned_fields(remove_detected(), raster)
    found.fields += forms.find_stacked_fields(remove_detected(), raster)
    for grid in detector.find_text_grids(remove_detected()):
        fields = forms.convert_grid_to_fields(grid, raster)
        if any(not pair.value.is_value for pair in fields[1:]) or (
            fields and fields[0].value.text[0].isdigit() and not fields[0].value.is_value
        ):
            found.fields += fields
    for grid in detector.find_numeric_grids(remove_detected()):
        found.add_grid(grid, raster)
    for grid in detector.find_text_grids(remove_detected()):
        if is_data_row([path[0] for path in grid.headers]):
            found.fields += forms.convert_grid_to_fields(grid, raster)
        else:
            found.add_grid(grid, raster)
    found.fields += [pair for row in remove_detected() for pair in forms.find_colon_fields(row)]


def _add_inner_titles(titles: Titles, inner: Sequence[TextRun], page: int) -> Titles:
    if not inner:
        return titles
    title, *notes = (phrase.to_label(page) for phrase in inner)
    return Titles(title, (*filter(None, [titles.title]), *titles.context, *notes))


def _collect_words(phrases: Iterable[TextRun]) -> set[int]:
    return {token.word_index for phrase in phrases for token in phrase.tokens}


def _remove_words(phrases: list[TextRun], words: set[int]) -> list[TextRun]:
    if not words:
        return phrases
    remaining = []
    for phrase in phrases:
        tokens = [token for token in phrase.tokens if token.word_index not in words]
        if tokens:
            remaining.append(phrase if len(tokens) == len(phrase.tokens) else create_phrase(tokens))
    return remaining
