"""Extracts the values that a conclusion's claims support. The answer may rephrase a value but not add one."""

from collections.abc import Iterable
from typing import Any

from folioscope.agent.evidence.grounding import is_same_value, is_stated
from folioscope.agent.extraction.conversion import MISSING, convert_value, split_items
from folioscope.agent.extraction.schema import SchemaNode
from folioscope.domain.answers import Claim, Conclusion
from folioscope.text.numbers import find_quantities, parse_quantity


def is_supported(conclusion: Conclusion) -> bool:
    """Whether each claim is verified or quoted from its cited region. Any other value may be hallucinated."""
    return all(
        c.verdict == "supported" or (c.verdict == "unsupported" and c.citations[0].quote) for c in conclusion.claims
    )


def is_disputed(conclusion: Conclusion) -> bool:
    return any(claim.verdict == "disputed" for claim in conclusion.claims)


def extract_value(conclusion: Conclusion, node: SchemaNode, scale: int) -> Any:
    if not conclusion.answer or not is_supported(conclusion):
        return MISSING
    answer, values = conclusion.answer, [claim.value or "" for claim in conclusion.claims]
    if conclusion.calculation or node.kind == "boolean" or (node.kind == "string" and "enum" in node.schema):
        return convert_value(answer, node, scale)  # these are derived from the claims and need not be printed
    if "format" in node.schema:
        date = convert_value(answer, node)
        return date if date in (convert_value(value, node) for value in values) else MISSING
    answer_quantity = parse_quantity(answer)  # a table states its scale in the header, so the claim may lack it
    has_scale = bool(answer_quantity and answer_quantity.scale)
    if has_scale and len(values) == 1 and any(citation.value_box for citation in conclusion.citations):
        return convert_value(answer, node, scale)  # code formatted this answer from the bound value
    if (claim_value := next((value for value in values if is_same_value(value, answer)), None)) is None:
        return MISSING
    if node.kind == "string":
        return convert_value(answer if _find_supporting_claims(answer, conclusion.claims) else claim_value, node)
    return convert_value(answer if has_scale else claim_value, node, scale)


def is_sign_ambiguous(conclusion: Conclusion, value: Any) -> bool:
    """Whether the quotes contain `value` only with the opposite sign, as "(87)" does for 87."""
    quoted_quantities = [quantity for c in conclusion.citations for quantity in find_quantities(c.quote or "")]
    numbers = {float(number) for quantity in quoted_quantities for number in (quantity.number, quantity.value)}
    return type(value) in (int, float) and not conclusion.calculation and value not in numbers and -value in numbers


def list_supported_items(
    conclusion: Conclusion, item: SchemaNode, *, uses_semicolons: bool
) -> list[tuple[str, tuple[Claim, ...]]]:
    """Return each item of the answer's list with its supporting claims, which may be none."""
    answer = "" if is_disputed(conclusion) else conclusion.answer or ""
    # A reader that follows instructions has put semicolons between items, so "Oak and Ash" is one.
    is_single_item = (
        uses_semicolons and item.kind == "string" and any(claim.value == answer for claim in conclusion.claims)
    )
    labels = {label.text.rstrip(": ") for citation in conclusion.citations for label in citation.labels}
    names = [answer] if is_single_item and ";" not in answer else split_items(answer, labels)
    return [(name, _find_supporting_claims(name, conclusion.claims)) for name in names]


def _find_supporting_claims(value: str, claims: Iterable[Claim]) -> tuple[Claim, ...]:
    supporting = []
    for claim in claims:
        if citations := tuple(citation for citation in claim.citations if is_stated(value, citation.quote or "")):
            supporting.append(claim.model_copy(update={"citations": citations}))
        elif claim.verdict == "supported" and is_stated(value, claim.value or ""):
            supporting.append(claim)
    return tuple(supporting)
