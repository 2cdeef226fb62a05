"""Builds the evidence and the answer text of a match."""

from collections.abc import Sequence
from decimal import Decimal

from folioscope.agent.binding.candidates import SentenceSpan
from folioscope.agent.binding.documents import BindingDocument
from folioscope.agent.binding.matching import Match
from folioscope.domain.bindings import BindingResult, BoundValue, Calculation
from folioscope.domain.elements import Fact, TextBlock
from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.text.answer_formats import AnswerFormat, format_quantity, format_text
from folioscope.text.numbers import SCALES, Quantity
from folioscope.text.queries import Query

_DEMOTED_SCORE = 0.8
UNDECIDED = BindingResult(outcome="undecided", reason="No table, chart, field or sentence matches the question.")


def build_evidence(match: Match) -> BoundValue:
    source, document = match.candidate.source, match.container.document
    if isinstance(source, SentenceSpan):
        return build_span_evidence(document, source).model_copy(update={"text": match.candidate.text})
    row_labels = [label.box for label in source.row_labels[-1:] if label.page == source.page]
    return BoundValue(
        kind=source.kind,
        document_id=document.document_id,
        document_name=document.name,
        page=match.candidate.page,
        text=match.candidate.text,
        value_box=source.box,
        box=enclose_boxes([source.box, *row_labels]),
        labels=(*source.row_labels, *source.column_labels),
        quote=f"{describe_labels(match)}: {source.text}".removeprefix(": "),
    )


def build_span_evidence(document: BindingDocument, span: SentenceSpan) -> BoundValue:
    return BoundValue(
        kind="sentence",
        document_id=document.document_id,
        document_name=document.name,
        page=span.block.page,
        text=span.block.text[span.value_start : span.value_end],
        value_box=locate_span(span.block, span.value_start, span.value_end),
        box=locate_span(span.block, span.start, span.end),
        quote=span.block.text[span.start : span.end],
    )


def locate_span(block: TextBlock | Fact, start: int, end: int) -> Box:
    """Return the box of the words that overlap `block.text[start:end]`."""
    boxes, position = [], 0
    for word in block.words if isinstance(block, TextBlock) else ():
        text = word.text.rstrip("-\u00ad\ufffe") or word.text
        index = block.text.find(text, position, position + len(text) + 3)
        if index >= 0:
            position = index + len(text)
            if index < end and position > start:
                boxes.append(word.box)
    return enclose_boxes(boxes) if boxes else block.box


def describe_labels(match: Match) -> str:
    source = match.candidate.source
    if isinstance(source, SentenceSpan):
        return f"page {match.candidate.page}"
    rows = [label.text.rstrip(": ") for label in source.row_labels]
    return ", ".join(filter(None, [*rows, " ".join(label.text for label in source.column_labels)]))


def format_value(match: Match, answer_format: AnswerFormat) -> str:
    """An identifier or a number without a known unit stays as printed."""
    candidate = match.candidate
    quantity = candidate.quantity
    if quantity is None:
        return format_text(candidate.text, answer_format)
    has_unit = quantity.scale or quantity.currency or quantity.is_percent or quantity.number < 0
    if not has_unit and answer_format == AnswerFormat():
        return (
            f"{candidate.text} {quantity.next_word}".strip()
            if quantity.next_word not in candidate.text
            else candidate.text
        )
    prefix = candidate.text[: len(candidate.text) - (quantity.end - quantity.start)]
    return (prefix if isinstance(candidate.source, SentenceSpan) else "") + format_quantity(quantity, answer_format)


def is_same_quantity(first: Quantity, second: Quantity, *, allow_rounding: bool = True) -> bool:
    """Whether two quantities state one amount. Rounding counts only across scales: $53.44 billion, $53,437 million."""
    if first.is_percent != second.is_percent:
        return False
    if first.scale == second.scale or not allow_rounding:
        return first.value == second.value
    steps = [Quantity(Decimal(1).scaleb(-q.decimal_places), q.scale).value for q in (first, second)]
    return abs(first.value - second.value) * 2 <= max(steps)


def is_same_value(first: Match, second: Match) -> bool:
    one, other = first.candidate, second.candidate
    if one.quantity and other.quantity:
        return is_same_quantity(one.quantity, other.quantity)
    return one.text.casefold() == other.text.casefold()


def build_ambiguous_result(matches: Sequence[Match], answer_format: AnswerFormat) -> BindingResult:
    descriptions = [describe_labels(match) for match in matches]
    if len({match.container.document for match in matches}) > 1:
        descriptions = [f"{m.container.document.name}, {text}" for m, text in zip(matches, descriptions, strict=True)]
    elif len(set(descriptions)) < len(matches) and not descriptions[0].startswith("page "):
        descriptions = [f"{text}, page {m.candidate.page}" for m, text in zip(matches, descriptions, strict=True)]
    values = [f"{format_value(m, answer_format)} ({text})" for m, text in zip(matches, descriptions, strict=True)]
    return BindingResult(
        outcome="ambiguous",
        answer=" or ".join(values),
        reason="More than one value fits the question.",
        evidence=tuple(map(build_evidence, matches)),
        score=1.0,
    )


def get_quantity(match: Match) -> Quantity:
    assert match.candidate.quantity is not None
    return match.candidate.quantity


def demote_result(result: BindingResult, reason: str) -> BindingResult:
    """Turn a `bound` result into a `partial` one."""
    if result.outcome != "bound":
        return result
    return result.model_copy(update={"outcome": "partial", "reason": reason, "score": _DEMOTED_SCORE})


def build_calculated_result(operation: str, expression: str, answer: str, operands: Sequence[Match]) -> BindingResult:
    calculation = Calculation(operation=operation, expression=expression, result=answer)
    evidence = tuple(map(build_evidence, operands))
    return BindingResult(outcome="bound", answer=answer, evidence=evidence, calculation=calculation, score=1.0)


def format_amount(value: Decimal, operands: Sequence[Match], answer_format: AnswerFormat) -> str:
    """Format an unscaled `value` with the unit of `operands`, in the smallest of their scales."""
    quantities = [get_quantity(match) for match in operands]
    scale = min((quantity.scale for quantity in quantities), key=lambda name: SCALES.get(name, 1))
    currency = max(quantity.currency for quantity in quantities)
    unit = quantities[0].next_word if len({quantity.next_word for quantity in quantities}) == 1 else ""
    result = Quantity(value / SCALES.get(scale, 1), scale, currency, quantities[0].is_percent, next_word=unit)
    return format_quantity(result, answer_format, is_calculated=True)


def build_total_result(operation: str, operands: Sequence[Match], query: Query) -> BindingResult:
    """`operation` is "sum" or "average"."""
    total = sum((get_quantity(match).value for match in operands), Decimal(0))
    expression = " + ".join(match.candidate.text for match in operands)
    if operation == "average":
        total, expression = total / len(operands), f"({expression}) / {len(operands)}"
    return build_calculated_result(operation, expression, format_amount(total, operands, query.answer_format), operands)


def get_recency(match: Match) -> tuple[int, int, int]:
    period = match.candidate.period
    return (period.year or 0, period.month or 3 * (period.quarter or 0), period.day or 0) if period else (0, 0, 0)
