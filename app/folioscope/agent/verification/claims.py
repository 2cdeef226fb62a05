"""Locates a claim on its cited pages, and rejects in code one that the printed words contradict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.agent.decisions import DraftClaim
from folioscope.agent.evidence.grounding import ValueMatch, locate_value
from folioscope.agent.evidence.items import EvidenceItem
from folioscope.agent.verification.tracing import (
    describe_mismatch,
    find_stated_quantity,
    find_untraced_numbers,
    has_sign_mismatch,
)
from folioscope.domain.corpus import Binding
from folioscope.domain.pages import join_words
from folioscope.imaging.boxes import add_margin
from folioscope.text.dates import find_periods
from folioscope.text.numbers import Quantity, find_quantities, find_scale, parse_quantity
from folioscope.text.tokens import STOPWORDS, split_tokens

_PAGE_NUMBER_MARGIN = 0.07
_MAX_ORDINAL = 12  # a smaller number in a claim is often a position, as in "the third row" or "top 5"


@dataclass(frozen=True)
class ClaimLocation:
    item: EvidenceItem
    match: ValueMatch | None
    """None if the value is not among the region's words."""


@dataclass(frozen=True)
class LocatedClaim:
    claim: DraftClaim
    locations: tuple[ClaimLocation, ...]


@dataclass(frozen=True)
class ClaimCheck:
    failure: str | None = None
    binding: Binding | None = None
    """The fact or sentence that supports the claim, if code decided it."""


@dataclass(frozen=True)
class Verification:
    checks: Sequence[ClaimCheck]
    answer_failure: str | None = None
    """Why the answer does not follow from the claims."""
    open_parts: tuple[str, ...] = ()


def locate_claim(claim: DraftClaim) -> LocatedClaim:
    return LocatedClaim(claim, tuple(ClaimLocation(item, _locate_in_item(claim, item)) for item in claim.evidence))


def find_contradiction(claim: DraftClaim, location: ClaimLocation, given_text: str) -> str | None:
    """Compare a printed claim with its page. `given_text` has the question and the values of the other claims."""
    if (match := location.match) is None:
        return None
    source = location.item.view.spot.source
    page_text = f"{join_words(location.item.view.words)} ; {source.document_name} ; page {source.page}"
    if value := parse_quantity(claim.value):
        stated = find_stated_quantity(value, claim.text)
        printed = [item for item in find_quantities(match.quote) if abs(item.number) == abs(value.number)]
        mismatches = [_compare_with_printed(claim, stated, item, match.quote, page_text) for item in printed]
        if mismatches and all(mismatches):
            return f'The page prints "{match.quote[printed[0].start : printed[0].end]}", with another {mismatches[0]}.'
    for number in find_untraced_numbers(claim.text, f"{page_text} ; {given_text}"):
        quantity = parse_quantity(number)
        if quantity and not find_periods(number) and abs(quantity.number) > _MAX_ORDINAL:
            return f"The number {number} is not on the cited page."
    return None


def is_definitely_signed(quantity: Quantity, text: str) -> bool:
    """Parentheses mean a negative number in a row of figures, but an aside in prose or after a lone label."""
    printed = text[quantity.start : quantity.end]
    is_prose = sum(token in STOPWORDS for token in split_tokens(text)) > 2
    is_figure = bool(quantity.currency or re.search(r"[,.]", printed)) or len(find_quantities(text)) > 1
    return "(" not in printed or (is_figure and not is_prose)


def _compare_with_printed(
    claim: DraftClaim, stated: Quantity, printed: Quantity, quote: str, page_text: str
) -> str | None:
    if has_sign_mismatch(stated, printed, f"{claim.text} {quote if stated.number < 0 else ''}"):
        return "sign" if is_definitely_signed(printed, quote) and is_definitely_signed(stated, claim.text) else None
    if stated.scale and not printed.scale and find_scale(page_text) and stated.scale not in page_text.lower():
        return "scale"  # a table states its scale once, in a header
    return describe_mismatch(stated, printed, page_text)


def _locate_in_item(claim: DraftClaim, item: EvidenceItem) -> ValueMatch | None:
    """A value that was read from a picture is located only inside its box, since the same digits may be anywhere."""
    words = item.view.words
    if claim.quote == "":
        box = claim.box and add_margin(claim.box, item.view.spot.page_size)
        words = tuple(word for word in words if box and box.contains_center(word.box))
    match = locate_value(claim.value or claim.quote or "", words, f"{claim.question} {claim.text}", claim.quote or "")
    is_page_number = (
        match is not None
        and match.quote.isdigit()
        and not _PAGE_NUMBER_MARGIN < match.box.center[1] < 1 - _PAGE_NUMBER_MARGIN
    )
    return None if is_page_number and not claim.quote else match
