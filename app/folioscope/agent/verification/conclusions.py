"""Builds a conclusion from a draft: locates, verifies and cites each claim, and derives the status."""

from collections.abc import Sequence

from folioscope.agent.decisions import Draft
from folioscope.agent.episode import Episode
from folioscope.agent.protocols import Verifier
from folioscope.agent.verification.answer_text import find_answer_failure
from folioscope.agent.verification.citations import build_claims
from folioscope.agent.verification.claims import ClaimCheck, Verification, locate_claim
from folioscope.agent.verification.enumerations import derive_result, find_enumeration_failure, locate_item
from folioscope.domain.answers import Claim, Conclusion, LedgerEntry
from folioscope.structure.formatting import format_table_row

_MAX_NAMED_CLAIMS = 3


def build_conclusion(
    episode: Episode, verifier: Verifier, draft: Draft, ledger: Sequence[LedgerEntry], chain: Sequence[LedgerEntry]
) -> Conclusion:
    chain_numbers = tuple(entry.number for entry in chain)
    if not draft.answer:
        reason = _get_not_found_reason(episode)
        return Conclusion(status="not_found", answer=None, reason=reason, ledger=tuple(ledger), chain=chain_numbers)
    enumeration, located_claims = draft.enumeration, [locate_claim(claim) for claim in draft.claims]
    swept_items = enumeration.items[: len(enumeration.items) - enumeration.added_count] if enumeration else ()
    items = [locate_item(item, enumeration, episode.subject) for item in swept_items] if enumeration else []
    all_claims = [*located_claims, *(located for located, _ in items)]
    derived = derive_result(enumeration) if enumeration else None
    failure = enumeration and (enumeration.sweep.gap or find_enumeration_failure(enumeration, draft, episode.question))
    failure = failure or find_answer_failure(
        episode.question, draft, [located.claim for located in all_claims], derived.result if derived else ""
    )
    verification = (
        Verification([ClaimCheck()] * len(located_claims), "The sources disagree. Each is cited.")
        if draft.conflict
        else verifier.verify_draft(episode, draft, located_claims, checks_answer=not failure)
    )
    checks = [*verification.checks, *(check for _, check in items)]
    claims = build_claims(episode, all_claims, checks, is_disputed=draft.conflict)
    unanswered = draft.unanswered or verification.open_parts
    reasons = [
        *_describe_failed_claims(claims),
        verification.answer_failure or failure,
        unanswered and f"Not answered: {'; '.join(unanswered)}.",
    ]
    calculations = (*draft.calculations, *filter(None, [derived]))
    return Conclusion(
        status="uncertain" if any(reasons) else "answered",
        answer=_append_table(draft),
        reason=" ".join(reason for reason in reasons if reason) or None,
        claims=claims,
        calculation="; ".join(calculation.expression for calculation in calculations) or None,
        calculations=calculations,
        table=draft.table,
        unanswered=unanswered,
        coverage=enumeration.sweep.coverage if enumeration else None,
        ledger=tuple(ledger),
        chain=chain_numbers,
    )


def _describe_failed_claims(claims: Sequence[Claim]) -> list[str]:
    failures = [
        f'Claim {number}, "{claim.text}", is not confirmed for the value "{claim.value}". {claim.reason}'
        for number, claim in enumerate(claims, 1)
        if claim.reason
    ]
    other_count = len(failures) - _MAX_NAMED_CLAIMS
    return failures[:_MAX_NAMED_CLAIMS] + [f"{other_count} more claims failed."] * (other_count > 0)


def _append_table(draft: Draft) -> str | None:
    if draft.table is None:
        return draft.answer
    rows = [draft.table.columns, ["---"] * len(draft.table.columns), *draft.table.rows]
    return "\n".join([f"{draft.answer}\n", *map(format_table_row, rows)])


def _get_not_found_reason(episode: Episode) -> str:
    page_count = len({view.spot.source for view in episode.views})
    if not page_count:
        return "No searchable document is in scope."
    return f"The search's best {'page does' if page_count == 1 else f'{page_count} pages do'} not give the answer."
