"""Locates the figures of a page from their captions and from the charts that were read."""

from collections.abc import Sequence

from folioscope.domain.elements import Chart, Figure
from folioscope.domain.geometry import Box, Size, enclose_boxes
from folioscope.structure.blocks import Block
from folioscope.structure.phrases import compute_overlap, convert_to_page_box
from folioscope.structure.titles import is_table_caption

_MIN_HEIGHT = 4  # in line heights
_PAGE_MARGIN = 0.05


def find_figures(
    blocks: Sequence[Block], charts: Sequence[Chart], tables: Sequence[Box], page: int, size: Size
) -> list[Figure]:
    figures = [Figure(id="", page=page, box=chart.box, caption=chart.title, chart_id=chart.id) for chart in charts]
    chart_titles = [chart.title for chart in charts]
    for block in blocks:
        if (
            block.kind == "caption"
            and not is_table_caption(block)
            and (caption := block.text.to_label(page)) not in chart_titles
        ):
            figures.append(Figure(id="", page=page, box=_estimate_box(block, blocks, tables, size), caption=caption))
    figures.sort(key=lambda figure: (figure.box.y0, figure.box.x0))
    return [figure.model_copy(update={"id": f"p{page}-figure{number}"}) for number, figure in enumerate(figures, 1)]


def _estimate_box(caption: Block, blocks: Sequence[Block], tables: Sequence[Box], size: Size) -> Box:
    """Return the space between `caption` and the nearest text or table above it, or below it if there is no space."""
    text = caption.text
    texts = [b.text.bounds for b in blocks if b is not caption and (b.kind == "caption" or b.lines[0].is_prose)]
    limits = [box for box in (*texts, *tables) if compute_overlap(box.x0, box.x1, text.x0, text.x1) > 0]
    top = max((limit.y1 for limit in limits if limit.y1 <= text.y0), default=_PAGE_MARGIN * size.height)
    bottom = min((limit.y0 for limit in limits if limit.y0 >= text.y1), default=(1 - _PAGE_MARGIN) * size.height)
    y0, y1 = (top, text.y1) if text.y0 - top > _MIN_HEIGHT * text.size else (text.y0, max(bottom, text.y1))
    x0, _, x1, _ = enclose_boxes([text.bounds, *(limits if len(caption.lines) == 1 else ())])
    return convert_to_page_box(Box(x0, y0, x1, y1), size)
