"""Verifies the draft of a reader that follows long prompts: in code first, then in one round of parallel calls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from folioscope.agent.decisions import Draft
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.grounding import is_same_value
from folioscope.agent.structured_output import StructuredRequest, request_in_parallel
from folioscope.agent.verification.answer_check import build_answer_check, get_answer_failure
from folioscope.agent.verification.answer_text import parse_yes_no
from folioscope.agent.verification.claim_binding import bind_value_to_question, check_claim_in_code
from folioscope.agent.verification.claims import ClaimCheck, LocatedClaim, Verification
from folioscope.agent.verification.page_checks import PendingClaim, build_page_check, group_by_page, list_failures
from folioscope.domain.pages import join_words
from folioscope.text.numbers import find_quantities
from folioscope.text.questions import is_lookup
from folioscope.text.tokens import extract_terms


class RereadingVerifier:
    def verify_draft(
        self, episode: Episode, draft: Draft, claims: Sequence[LocatedClaim], *, checks_answer: bool
    ) -> Verification:
        given_text = " ; ".join([episode.question, *(located.claim.value for located in claims)])
        checks = [check_claim_in_code(episode, located, given_text) for located in claims]
        is_rejected = any(check and check.failure for check in checks)
        if not is_rejected and _is_plain_lookup(draft) and (check := bind_value_to_question(episode, claims[0])):
            return Verification([check])
        item_names = {item.name for item in draft.enumeration.items} if draft.enumeration else set()
        batches = group_by_page(
            [
                PendingClaim(index, located.claim, location, located.claim.value in item_names)
                for index, located in enumerate(claims)
                if checks[index] is None
                for location in located.locations
            ]
        )
        requests: list[StructuredRequest[Any]] = [build_page_check(episode, batch) for batch in batches]
        checks_answer = checks_answer and not is_rejected
        replies = request_in_parallel(episode, requests + [build_answer_check(episode, draft)] * checks_answer)
        for batch, reply in zip(batches, replies, strict=False):
            for pending, failure in zip(batch, list_failures(batch, reply), strict=True):
                if failure is None or checks[pending.index] is None:  # one cited region that shows it is enough
                    checks[pending.index] = ClaimCheck(failure)
        decided = [check or ClaimCheck("It cites no page.") for check in checks]
        if not checks_answer:
            return Verification(decided)
        open_parts = tuple(filter(None, map(str.strip, replies[-1].open_parts)))
        return Verification(decided, get_answer_failure(draft, replies[-1]), open_parts)


class CrossCheckingVerifier(RereadingVerifier):
    """Also requires the text reader to agree. A small reader trained only on true claims confirms any claim."""

    def verify_draft(
        self, episode: Episode, draft: Draft, claims: Sequence[LocatedClaim], *, checks_answer: bool
    ) -> Verification:
        verification = super().verify_draft(episode, draft, claims, checks_answer=checks_answer)
        checks = [
            check
            if check.failure or check.binding or _is_extracted(episode, located)
            else ClaimCheck("The text reader does not find this value.")
            for located, check in zip(claims, verification.checks, strict=True)
        ]
        return replace(verification, checks=checks)


def _is_plain_lookup(draft: Draft) -> bool:
    """Whether the answer is just the value of its one claim, with no words that the claim lacks."""
    is_derived = draft.calculations or draft.enumeration or draft.table or parse_yes_no(draft.answer or "")
    if is_derived or len(draft.claims) != 1:
        return False
    answer, [claim] = draft.answer or "", draft.claims
    added_terms = set(extract_terms(answer)) - set(extract_terms(f"{claim.question} {claim.text} {claim.value}"))
    quantity_text = " ".join(answer[quantity.start : quantity.end] for quantity in find_quantities(answer))
    return is_same_value(answer, claim.value) and added_terms <= set(extract_terms(quantity_text))


def _is_extracted(episode: Episode, located: LocatedClaim) -> bool:
    claim = located.claim
    for passage in (join_words(location.item.view.words) for location in located.locations):
        span = episode.extract(claim.question, passage) if passage and is_lookup(claim.question) else None
        if span and span.margin > 0 and is_same_value(passage[span.start : span.end], claim.value):
            return True
    return False
