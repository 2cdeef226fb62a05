"""Gives a reader's number the scale that its page states. A table states it once, and a reader leaves it out."""

from collections.abc import Sequence
from dataclasses import replace

from folioscope.agent.binding.candidates import build_fact_candidates
from folioscope.agent.episode import Episode
from folioscope.domain.answers import Citation, Conclusion
from folioscope.domain.corpus import RenderedRegion
from folioscope.domain.elements import Fact
from folioscope.domain.geometry import WHOLE_PAGE
from folioscope.domain.pages import PageContent, join_words
from folioscope.structure import extract_page_structure
from folioscope.structure.units import parse_measure
from folioscope.text.answer_formats import AnswerFormat, format_quantity
from folioscope.text.numbers import SCALES, Quantity, parse_quantity


def apply_printed_scale(episode: Episode, conclusion: Conclusion, requested_scale: int) -> Conclusion:
    """Turn the answer "17,907" into "$17,907 million" if it cites that cell of a table in millions of dollars.

    A number that is printed in units is restated in `requested_scale`: "500,000" becomes "5 lakh".
    """
    quantity = parse_quantity(conclusion.answer or "")
    if quantity is None or quantity.scale or quantity.is_percent or conclusion.calculation:
        return conclusion
    pages = [(citation, _view_page(episode, citation)) for citation in conclusion.citations if citation.quote]
    cells = [cell for citation, page in pages for cell in _find_cited_cells(page, citation, quantity)]
    scale_name = next((name for name, multiplier in SCALES.items() if multiplier == requested_scale), "")
    if len({cell.scale for cell in cells}) == 1 and cells[0].scale:
        answer = format_quantity(replace(cells[0], number=quantity.number), AnswerFormat())
    elif scale_name and pages and _is_in_units(quantity, [page for _, page in pages], requested_scale):
        answer = format_quantity(quantity, AnswerFormat(scale=scale_name))
    else:
        return conclusion
    return conclusion.model_copy(update={"answer": answer})


def _view_page(episode: Episode, citation: Citation) -> RenderedRegion:
    view = next(view for view in episode.views if view.spot.source == citation.source and view.image == citation.image)
    return view if view.spot.is_page else episode.view(view.spot.with_box(WHOLE_PAGE))


def _find_cited_cells(page: RenderedRegion, citation: Citation, quantity: Quantity) -> list[Quantity]:
    """The structure is derived from the page's recorded words, so that a replay finds the same cells."""
    if citation.value_box or not _states_scale(page):  # a bound value already has its table's scale
        return []
    structure = extract_page_structure(PageContent(size=page.spot.page_size, words=page.words), page.spot.source.page)
    candidates = (item for table in structure.tables if table.facts for item in build_fact_candidates(table.facts))
    return [
        candidate.quantity
        for candidate in candidates
        if candidate.quantity and abs(candidate.quantity.number) == abs(quantity.number)
        if isinstance(candidate.source, Fact) and citation.box.contains_center(candidate.source.box)
    ]


def _is_in_units(quantity: Quantity, pages: Sequence[RenderedRegion], requested_scale: int) -> bool:
    """A later page may continue a table whose header has the scale, so only a number too large for that counts."""
    is_too_large = abs(quantity.number) >= requested_scale > SCALES["thousand"]
    return all(not _states_scale(page) and (is_too_large or page.spot.source.page == 1) for page in pages)


def _states_scale(page: RenderedRegion) -> bool:
    return any(parse_measure(line).scale for line in join_words(page.words, "\n").splitlines())
