"""Decides a printed claim in code, by binding it to the facts and sentences of the documents."""

import re

from folioscope.agent.decisions import DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.verification.claims import ClaimCheck, ClaimLocation, LocatedClaim, find_contradiction
from folioscope.agent.verification.tracing import find_stated_quantity, find_untraced_names, find_untraced_numbers
from folioscope.domain.corpus import Binding
from folioscope.domain.pages import join_words
from folioscope.text.numbers import parse_quantity
from folioscope.text.stems import extract_stems
from folioscope.text.tokens import fold_text


def check_claim_in_code(episode: Episode, located: LocatedClaim, given_text: str) -> ClaimCheck | None:
    """None if code cannot decide. `given_text` has the question and the values of all claims."""
    claim, locations = located.claim, [item for item in located.locations if item.match and item.match.exact]
    if any(find_untraced_numbers(claim.value, claim.text)) and re.search(r"\d", claim.value):
        return ClaimCheck("Its sentence does not state that value.")
    if not locations:
        return None
    contradictions = [find_contradiction(claim, location, given_text) for location in locations]
    if all(contradictions):
        return ClaimCheck(contradictions[0])
    if not claim.value:
        return None
    binding = episode.bind(claim.text, _add_stated_unit(claim))
    return _interpret_binding(binding, locations) or _find_unknown_name(claim, binding, locations)


def bind_value_to_question(episode: Episode, located: LocatedClaim) -> ClaimCheck | None:
    """Decide whether the claim's value is the documents' answer to the question. None if code cannot decide."""
    claim, locations = located.claim, [item for item in located.locations if item.match and item.match.exact]
    if not locations:
        return None
    question = claim.question if "?" in claim.question else f"{claim.question}?"
    check = _interpret_binding(episode.bind(question, _add_stated_unit(claim)), locations)
    if check and check.binding:
        [value] = check.binding.result.evidence
        source = " ; ".join([question, value.quote, value.document_name])
        has_other_words = not extract_stems(claim.text) <= extract_stems(f"{source} {_add_stated_unit(claim)}")
        if has_other_words or any(find_untraced_numbers(claim.text, source)):
            return None  # the claim says more than what was bound
    return check


def _add_stated_unit(claim: DraftClaim) -> str:
    """A value is as printed, and its sentence adds the scale or percent sign that a table states in its header."""
    if (value := parse_quantity(claim.value)) is None or value.scale or value.is_percent:
        return claim.value
    stated = find_stated_quantity(value, claim.text)
    return f"{claim.value}%" if stated.is_percent else f"{claim.value} {stated.scale}".strip()


def _interpret_binding(binding: Binding, locations: list[ClaimLocation]) -> ClaimCheck | None:
    """Only one fact or sentence in a cited region decides, either way."""
    result = binding.result
    if len(result.evidence) != 1 or not any(
        item.item.view.spot.source == binding.pages[0].source
        and item.item.view.spot.box.contains_center(result.evidence[0].value_box)
        for item in locations
    ):
        return None
    if result.outcome == "bound":
        return ClaimCheck(binding=binding)
    is_contradicted = result.answer and result.evidence[0].kind != "sentence"  # a sentence can have several values
    return ClaimCheck(f'The page states "{result.evidence[0].quote}".') if is_contradicted else None


def _find_unknown_name(claim: DraftClaim, binding: Binding, locations: list[ClaimLocation]) -> ClaimCheck | None:
    """A name that is neither on the cited page nor anywhere else in the documents."""
    views = [location.item.view for location in locations]
    page_text = " ".join(f"{join_words(view.words)} {view.spot.source.document_name}" for view in views)
    missing_text, compact_text = (
        fold_text(" ".join(binding.result.unmatched_terms)),
        "".join(fold_text(page_text).split()),
    )
    for name in find_untraced_names(claim.text, page_text):
        if fold_text(name) in missing_text.split() and fold_text(name)[:4] not in compact_text:
            return ClaimCheck(f'The documents do not mention "{name}".')
    return None
