"""Builds a conclusion from a binding. Each bound value is a claim, cited with its labels."""

from collections.abc import Iterable, Sequence

from folioscope.agent.episode import Episode
from folioscope.agent.evidence import zoom
from folioscope.agent.evidence.ledger import Ledger, append_entry
from folioscope.domain.answers import Citation, Claim, Conclusion, NamedCalculation, Status, Verdict
from folioscope.domain.bindings import BindingOutcome, BoundValue
from folioscope.domain.corpus import Binding, PageRegion, RenderedRegion
from folioscope.domain.geometry import WHOLE_PAGE, Box, enclose_boxes

_LABEL_MARGIN = 0.002  # a larger one would put neighboring rows of an uncited page into a cited bundle
_STATUS_BY_OUTCOME: dict[BindingOutcome, tuple[Status, Verdict]] = {
    "bound": ("answered", "supported"),
    "ambiguous": ("uncertain", "disputed"),
    "partial": ("uncertain", "unsupported"),
}


def build_bound_conclusion(episode: Episode, binding: Binding) -> Conclusion:
    """The ledger has one entry for each page of `binding`."""
    result = binding.result
    ledger: Ledger = ()
    values_by_page: dict[PageRegion, list[BoundValue]] = {}
    for page, value in zip(binding.pages, result.evidence, strict=True):
        values_by_page.setdefault(page, []).append(value)
    for page, values in values_by_page.items():
        ledger = append_entry(ledger, page, "; ".join(value.quote for value in values))
    # The reason of a `not_found` can quote the nearest value, so erasure must find its page in the chain too.
    chain = tuple(entry.number for entry in ledger)
    if result.outcome not in _STATUS_BY_OUTCOME:
        return Conclusion(status="not_found", answer=None, reason=result.reason, ledger=ledger, chain=chain)
    status, verdict = _STATUS_BY_OUTCOME[result.outcome]
    claims = [
        Claim(text=value.quote, value=value.text, verdict=verdict, citations=(citation,))
        for entry_number, (page, values) in enumerate(values_by_page.items(), 1)
        for value, citation in zip(
            values,
            build_bound_citations(episode, episode.view(page), values, entry_number, binding.label_pages),
            strict=True,
        )
    ]
    calculations = [
        NamedCalculation(name=item.operation, expression=item.expression, result=item.result)
        for item in [result.calculation]
        if item
    ]
    return Conclusion(
        status=status,
        answer=result.answer,
        reason=None if status == "answered" else result.reason,
        claims=tuple(claims),
        calculation=result.calculation.expression if result.calculation else None,
        calculations=tuple(calculations),
        ledger=ledger,
        chain=chain,
    )


def build_bound_citations(
    episode: Episode,
    view: RenderedRegion,
    values: Sequence[BoundValue],
    entry_number: int,
    label_pages: Sequence[PageRegion],
) -> list[Citation]:
    """The values of one page share one crop, which also shows their headers."""
    page = view.spot
    label_boxes = [label.box for value in values for label in value.labels if label.page == value.page]
    crop = episode.view(zoom.zoom_to_box(page, enclose_boxes([*(value.box for value in values), *label_boxes]))).image
    return [
        Citation(
            source=page.source,
            label=page.label,
            box=value.box,
            quote=value.quote,
            entry=entry_number,
            image=view.image,
            crop=crop,
            value_box=value.value_box,
            labels=value.labels,
            label_crops=tuple(_render_label_crops(episode, value, label_pages)),
        )
        for value in values
    ]


def _render_label_crops(episode: Episode, value: BoundValue, label_pages: Sequence[PageRegion]) -> Iterable[str]:
    for label in (label for label in value.labels if label.page != value.page):
        x0, y0, x1, y1 = label.box
        box = Box(x0 - _LABEL_MARGIN, y0 - _LABEL_MARGIN, x1 + _LABEL_MARGIN, y1 + _LABEL_MARGIN).clip_to(WHOLE_PAGE)
        for page in label_pages:
            if (page.source.document_id, page.source.page) == (value.document_id, label.page):
                yield episode.view(page.with_box(box)).image
