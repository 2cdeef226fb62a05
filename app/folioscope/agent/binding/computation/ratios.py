"""Standard financial measures that are calculated from the lines of a statement."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from folioscope.agent.binding.documents import Scope
from folioscope.agent.binding.lookup import look_up_value
from folioscope.agent.binding.matching import Match
from folioscope.agent.binding.results import build_calculated_result, demote_result, format_amount, get_quantity
from folioscope.domain.bindings import BindingResult
from folioscope.text.answer_formats import format_quantity
from folioscope.text.numbers import Quantity
from folioscope.text.operations import CHANGE, DIFFERENCE, OPERATOR_WORDS
from folioscope.text.queries import Query, parse_query
from folioscope.text.stems import extract_stems


@dataclass(frozen=True)
class _Formula:
    name_pattern: str
    numerator: str
    """Line items joined by " + " or " - ". "average" before an item means the mean of this year and the previous."""
    denominator: str = ""
    multiplier: int = 1
    """100 for a percentage, 365 for days."""
    is_standard: bool = False
    """Whether there is only one common definition."""


_DEBT = "long term debt + current portion of long term debt"
_FORMULAS = (
    _Formula("current ratio|working capital ratio", "total current assets", "total current liabilities", 1, True),
    _Formula("quick ratio|acid.test ratio", "total current assets - inventories", "total current liabilities"),
    _Formula("cash ratio", "cash and cash equivalents", "total current liabilities"),
    _Formula("operating cash flow ratio", "operating cash flow", "total current liabilities", 1, True),
    _Formula("working capital turnover", "total revenue", "total current assets - total current liabilities"),
    _Formula("(?:net )?working capital", "total current assets - total current liabilities", "", 1, True),
    _Formula("gross (?:profit )?margins?", "gross profit", "total revenue", 100, True),
    _Formula("gross (?:profit )?margins?", "total revenue - cost of sales", "total revenue", 100),
    _Formula("gross profit", "total revenue - cost of sales"),
    _Formula("operating (?:profit |income )?margins?", "operating income", "total revenue", 100, True),
    _Formula("net (?:profit |income )?margins?|profit margin", "net income", "total revenue", 100, True),
    _Formula("effective (?:income )?tax rat(?:e|io)", "income tax expense", "income before income taxes", 100, True),
    _Formula("(?:after.tax )?return on average (?:total )?assets", "net income", "average total assets", 1, True),
    _Formula("(?:after.tax )?return on average equity", "net income", "average total equity", 1, True),
    _Formula("return on (?:total )?assets|roa", "net income", "average total assets"),
    _Formula("return on capital employed|roce", "operating income", "total assets - total current liabilities"),
    _Formula("(?:after.tax )?return on equity|roe", "net income", "average total equity"),
    _Formula("fixed assets? turnover", "total revenue", "average property and equipment"),
    _Formula("(?:total )?assets? turnover", "total revenue", "average total assets"),
    _Formula("equity turnover", "total revenue", "average total equity"),
    _Formula("inventory turnover", "cost of sales", "average inventories"),
    _Formula("(?:accounts )?receiv\\w+ turnover", "total revenue", "average accounts receivable"),
    _Formula("(?:accounts )?payables? turnover", "cost of sales", "average accounts payable"),
    _Formula("days sales outstanding|dso", "average accounts receivable", "total revenue", 365),
    _Formula("days inventory outstanding|dio", "average inventories", "cost of sales", 365),
    _Formula("days payables? outstanding|dpo", "average accounts payable", "cost of sales", 365),
    _Formula("interest coverage|times interest earned", "operating income", "interest expense"),
    _Formula("(?:total )?debt.to.equity", _DEBT, "total equity"),
    _Formula("(?:total )?debt.to.(?:total )?assets?", _DEBT, "total assets"),
    _Formula("(?:total )?debt.to.equity", "long term debt", "total equity"),
    _Formula("(?:total )?debt.to.(?:total )?assets?", "long term debt", "total assets"),
    _Formula("net debt", f"{_DEBT} - cash and cash equivalents"),
    _Formula("total debt", _DEBT),
    _Formula("total debt", "long term debt"),
    _Formula("capitali[sz]ation ratio|debt.to.capital", _DEBT, f"{_DEBT} + total equity"),
    _Formula("equity ratio", "total equity", "total assets"),
    _Formula("cash flow.to.debt", "operating cash flow", _DEBT),
    _Formula("retention ratio", "net income - dividends paid", "net income"),
    _Formula("total liabilities", "total assets - total equity"),
    _Formula("equity multiplier", "total assets", "total equity"),
    _Formula("(?:dividend )?payout ratio", "dividends paid", "net income"),
    _Formula("debt ratio", "total liabilities", "total assets"),
    _Formula("free cash flow|fcf", "operating cash flow - capex"),
    _Formula("ebitda margin", "operating income + depreciation and amortization", "total revenue", 100),
    _Formula("ebitda", "operating income + depreciation and amortization"),
    _Formula("ebitda", "income before income taxes + interest expense + depreciation"),
    _Formula("ebit", "income before income taxes + interest expense"),
    _Formula("cash conversion cycle|ccc", "dio + dso - dpo", "", 365),
    _Formula("operating cycle", "dio + dso", "", 365),
)
_COSTS = ("cost of sales", "capex", "interest expense", "dividends paid")  # statements print these with either sign
_DAY_MEASURES = ("dio", "dso", "dpo")
_MEASURE_WORDS = extract_stems("ratio percent calculate compute")


def evaluate_ratio(query: Query, scope: Scope) -> BindingResult | None:
    """Return None if the question names no known measure, or if a line of its formula cannot be bound."""
    is_change = len(query.periods) == 2 and bool(CHANGE.search(query.text) or DIFFERENCE.search(query.text))
    periods = sorted(query.periods, key=lambda period: (period.year or 0, period.month or 0))
    for formula in _FORMULAS if len(periods) < 2 or is_change else ():
        if match := re.search(rf"\b(?:{formula.name_pattern})\b", query.text, re.IGNORECASE):
            remainder = query.remove_spans(match.span())
            remainder = remainder.remove_patterns(CHANGE, DIFFERENCE, OPERATOR_WORDS) if is_change else remainder
            remainder = replace(remainder, terms=tuple(t for t in remainder.terms if t.stem not in _MEASURE_WORDS))
            queries = [replace(remainder, periods=(period,)) for period in periods] or [remainder]
            operands: list[Match] = []
            values = [value for item in queries if (value := _evaluate(formula, item, scope, operands)) is not None]
            if len(values) == len(queries) and is_change:
                result = _build_result(formula, values[1] - values[0], operands, query)
                return demote_result(result, "This is the later value minus the earlier one, not a relative change.")
            if len(values) == len(queries):
                return _build_result(formula, values[0], operands, query)
    return None


def _evaluate(formula: _Formula, query: Query, scope: Scope, operands: list[Match]) -> Decimal | None:
    numerator = _evaluate_sum(formula.numerator, query, scope, operands)
    denominator = _evaluate_sum(formula.denominator, query, scope, operands) if formula.denominator else 1
    return numerator / denominator if numerator is not None and denominator else None


def _evaluate_sum(expression: str, query: Query, scope: Scope, operands: list[Match]) -> Decimal | None:
    """Append the bound lines of `expression` to `operands`. Other terms of `query` apply to every line."""
    total = Decimal(0)
    for sign, item in re.findall(r"([+-]) ([a-z ]+?)(?= [+-]|$)", f"+ {expression}"):
        if item in _DAY_MEASURES:
            formula = next(formula for formula in _FORMULAS if formula.name_pattern.endswith(f"|{item}"))
            if (fraction := _evaluate(formula, query, scope, operands)) is None:
                return None
            total += fraction * (-1 if sign == "-" else 1)
            continue
        name = item.removeprefix("average ")
        periods = [query.periods]
        if name != item:
            if not query.periods or not query.periods[0].year:
                return None
            periods.append((replace(query.periods[0], year=query.periods[0].year - 1, day=None, duration_months=None),))
        offset = len(query.text) + 2
        terms = tuple(
            term._replace(start=term.start + offset, end=term.end + offset) for term in parse_query(name).terms
        )
        for period in periods:
            line = replace(query, terms=query.terms + terms, periods=period, answer_type="amount")
            lookup = look_up_value(line, scope)
            if lookup.result.outcome != "bound" or not lookup.match or get_quantity(lookup.match).is_percent:
                return None
            operands.append(lookup.match)
            value = get_quantity(lookup.match).value
            total += (abs(value) if name in _COSTS else value) * (-1 if sign == "-" else 1) / len(periods)
    return total


def _build_result(formula: _Formula, value: Decimal, operands: list[Match], query: Query) -> BindingResult:
    expression = formula.numerator
    if formula.denominator:
        is_percent = formula.multiplier == 100 or query.answer_format.is_percent or "percent" in query.stems
        quantity = Quantity(value * (100 if is_percent else formula.multiplier), is_percent=is_percent)
        answer = format_quantity(quantity, replace(query.answer_format, scale=""), is_calculated=True)
        sides = (f"({side})" if re.search(" [+-] ", side) else side for side in (expression, formula.denominator))
        expression = " / ".join(sides) + " * 365" * (formula.multiplier == 365)
    elif formula.multiplier == 365:
        answer = format_quantity(Quantity(365 * value, next_word="days"), query.answer_format, is_calculated=True)
    else:
        answer = format_amount(value, operands, query.answer_format)
    result = build_calculated_result("ratio" if formula.denominator else "formula", expression, answer, operands)
    if formula.is_standard and all(match.candidate.authority for match in operands):
        return result
    return demote_result(result, f"The document does not state this measure. It was calculated as {expression}.")
