"""Runs the chart readers on a page, and adds the axis labels to what they find."""

from collections import Counter
from collections.abc import Sequence

from folioscope.domain.geometry import enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.charts.bars import find_bar_plots
from folioscope.structure.charts.colors import ColorImage, select_nearby
from folioscope.structure.charts.lines import find_line_plots
from folioscope.structure.charts.pies import find_pie_plots
from folioscope.structure.charts.plot import Plot, find_ticks
from folioscope.structure.phrases import TextRun
from folioscope.structure.raster import PageRaster

_MAX_NUMBER_COUNT = 600


def find_plots(phrases: Sequence[TextRun], rotated: Sequence[TextRun], raster: PageRaster) -> list[Plot]:
    """`phrases` exclude running text. `rotated` are the lines of vertical text."""
    if not _has_scattered_values(phrases):
        return []
    image = ColorImage(raster, [phrase for phrase in phrases if phrase.is_number])
    plots: list[Plot] = []
    free = [*phrases, *rotated]
    for find in (find_bar_plots, find_pie_plots, find_line_plots):
        found = find(free, image)
        used = {token.word_index for plot in found for phrase in plot.iter_phrases() for token in phrase.tokens}
        free = [phrase for phrase in free if phrase.tokens[0].word_index not in used]
        for plot in found:
            _add_axes(plot, free, rotated)
        plots += found
    return sorted(plots, key=lambda plot: (plot.bounds.y0, plot.bounds.x0))


def _has_scattered_values(phrases: Sequence[TextRun]) -> bool:
    """Whether some numbers are outside right-aligned table columns. Other pages are not decoded in color."""
    numbers = [
        p
        for p in phrases
        if (p.is_number and not lexicon.is_year(p.text))
        or (len(p.tokens) < 6 and "%" in p.tokens[-1].text and len(p.tokens[-1].text) > 1)
    ]
    columns = Counter(round(number.x1 / 3) for number in numbers)
    rows = Counter(round(number.y1) for number in numbers)
    tabular_count = sum(
        rows[round(number.y1)] > 1
        and (number.text.endswith((")", "%")) or sum(columns[round(number.x1 / 3) + step] for step in (-1, 0, 1)) > 2)
        for number in numbers
    )
    is_tabular = tabular_count >= 12 and len(numbers) - tabular_count < 3 and max(columns.values()) > 0.6 * len(rows)
    return 2 <= len(numbers) <= _MAX_NUMBER_COUNT and not is_tabular


def _add_axes(plot: Plot, phrases: Sequence[TextRun], rotated: Sequence[TextRun]) -> None:
    """Set the ticks and axis titles of `plot`, and extend its bounds to all of its text."""
    box = enclose_boxes([plot.bounds, plot.get_data_bounds()])
    if plot.kind != "pie":
        is_vertical = plot.kind != "horizontal_bar"
        ticks = find_ticks([phrase for phrase in select_nearby(phrases, box, 12) if phrase.is_number], is_vertical)
        plot.ticks = ticks if select_nearby(ticks, box, 5) else []
        box = enclose_boxes([box, *(tick.bounds for tick in plot.ticks)])
        left = [
            p
            for p in rotated
            if p in phrases and -5 < box.x0 - p.x1 < 4 * (p.x1 - p.x0) and box.y0 < p.center_y < box.y1
        ]
        below = [
            phrase
            for phrase in phrases
            if -0.2 < (phrase.y0 - box.y1) / phrase.size < 1.2 and len(phrase.tokens) <= 7 and not phrase.is_value
            if abs(phrase.center_x - plot.bounds.center[0]) < 0.15 * plot.bounds.width
            and not lexicon.CAPTION.match(phrase.text)
        ]
        x_title, y_title = next(iter(below), None), next(iter(left), None)
        plot.category_title, plot.value_title = (x_title, y_title) if is_vertical else (y_title, x_title)
    plot.bounds = enclose_boxes([box, *(phrase.bounds for phrase in plot.iter_phrases())])
