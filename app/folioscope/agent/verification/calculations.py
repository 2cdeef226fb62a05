"""Evaluates an answer's named calculations over its claims, and formats their results with scale and unit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from pydantic import BaseModel, Field

from folioscope.agent.verification.arithmetic import (
    CalculationError,
    evaluate_expression,
    parse_operand,
    substitute_operands,
)
from folioscope.agent.verification.tracing import find_stated_quantity
from folioscope.domain.answers import NamedCalculation
from folioscope.text.answer_formats import AnswerFormat, format_quantity
from folioscope.text.numbers import SCALES, Quantity, find_quantities, find_scale, format_number

_OPERAND_NAME = re.compile(r"\b[cr]\d+\b")
_PLACEHOLDER = re.compile(r"\{(r\d+|result)\}")
_SCALE_CONSTANT = re.compile(r"\b10{3,}\b")


class CalculationRequest(BaseModel):
    name: str
    expression: str
    unit: str = ""
    decimals: int = Field(default=-1, ge=-1, le=8)
    """-1 gives two decimal places, or three significant digits if that is more."""


def evaluate_calculations(
    requests: Sequence[CalculationRequest], claims: Sequence[tuple[str, str]], question: str
) -> tuple[NamedCalculation, ...]:
    """`claims` has the text and value of c1, c2 and so on. A calculation can use the earlier results r1, r2."""
    names = {name for request in requests for name in _OPERAND_NAME.findall(request.expression)}
    operands: dict[str, Quantity] = {}
    for number, (text, value) in enumerate(claims, 1):
        if (name := f"c{number}") in names:
            quantity = parse_operand(name, value)
            operands[name] = replace(quantity, scale=quantity.scale or find_stated_quantity(quantity, text).scale)
    constants = [number for item in find_quantities(question) for number in (item.number, item.value)]
    constants += [item.number / 100 for item in find_quantities(question) if item.is_percent]
    calculations = []
    for number, request in enumerate(requests, 1):
        used = {name: operands[name] for name in _OPERAND_NAME.findall(request.expression) if name in operands}
        operands[f"r{number}"] = result = _evaluate_request(request, used, constants)
        texts = {name: f"{format_number(item.number, 6)} {item.scale}".strip() for name, item in used.items()}
        calculations.append(
            NamedCalculation(
                name=request.name,
                expression=substitute_operands(request.expression, texts),
                result=_format_result(result, request),
                unit=request.unit.strip() or result.scale or None,
            )
        )
    return tuple(calculations)


def insert_results(text: str, calculations: Sequence[NamedCalculation]) -> str:
    """Replace {r1}, {r2} and so on. A unit that the reader also wrote beside the placeholder is not repeated."""
    results = {f"r{number}": calculation.result for number, calculation in enumerate(calculations, 1)}
    while match := _PLACEHOLDER.search(text):
        if (result := results.get(match[1])) is None or _PLACEHOLDER.search(result):
            raise CalculationError(f"The answer uses {match[0]}, but there is no such calculation.")
        before, after = text[: match.start()], text[match.end() :]
        parts = re.fullmatch(r"-?(\D*)[\d,.]+(.*)", result, re.DOTALL)
        prefix, suffix = parts.groups() if parts else ("", "")
        text = before.removesuffix(prefix) + result + re.sub(rf"^{re.escape(suffix)}(?!\w)", "", after, count=1)
    return text


def _evaluate_request(
    request: CalculationRequest, operands: dict[str, Quantity], constants: Sequence[Decimal]
) -> Quantity:
    """Operands enter at their full value, so that thousands and millions can be mixed."""
    if not operands:
        raise CalculationError("A calculation must use the values of claims: c1, c2 and so on.")
    scales = sorted({item.scale for item in operands.values() if item.scale}, key=SCALES.__getitem__)
    if scales and _SCALE_CONSTANT.search(request.expression):
        raise CalculationError('Do not convert scales in the expression. Name the result\'s scale in "unit".')
    value = evaluate_expression(request.expression, {name: item.value for name, item in operands.items()}, constants)
    if scale := find_scale(request.unit):
        if not scales and abs(value) < SCALES[scale]:
            raise CalculationError(f"The result is in {scale}s, but no claim's text states the scale of its value.")
    elif scales and "%" not in request.unit and abs(value) >= SCALES[scales[0]]:
        scale = scales[0]
    is_sum = not re.search(r"[*/]", request.expression)
    if (
        scales
        and is_sum
        and any(0 < abs(item.value) < SCALES[scales[0]] / 10 for item in operands.values() if not item.scale)
    ):
        raise CalculationError("Only some operands have a scale. State it in the text of each claim that has one.")
    return Quantity(value / SCALES.get(scale, 1), scale)


def _format_result(result: Quantity, request: CalculationRequest) -> str:
    unit = re.sub(rf"(?i)\b(?:in )?(?:{'|'.join(SCALES)})s?\b(?: of)?", " ", request.unit).strip()
    currency = next((item.currency for item in find_quantities(f"{unit} 1")), "")
    quantity = replace(result, number=abs(result.number), currency=currency, is_percent=unit == "%", next_word=unit)
    answer_format = AnswerFormat(decimal_places=None if request.decimals < 0 else request.decimals)
    text = format_quantity(quantity, answer_format, is_calculated=True)
    return f"-{text}" if result.number < 0 and re.search("[1-9]", text) else text
