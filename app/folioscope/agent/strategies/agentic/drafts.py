"""Requests a draft answer with its claims from a chain of evidence, as the papers' policies do."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.items import EvidenceItem
from folioscope.agent.evidence.ledger import validate_entry_numbers
from folioscope.agent.prompts import render_message
from folioscope.agent.structured_output import prepend_system_prompt, request_structured_output

MAX_CLAIMS = 200
MAX_ANSWER_TOKENS = 4000
_MAX_DRAFT_TOKENS = 2000


class _ClaimReply(BaseModel):
    text: str
    value: str
    entries: list[int] = Field(min_length=1, max_length=5)


class _AnswerReply(BaseModel):
    claims: list[_ClaimReply] = Field(max_length=MAX_CLAIMS)
    answer: str


def request_draft(episode: Episode, items: Sequence[EvidenceItem]) -> Draft:
    if not items:
        return Draft()
    items_by_number = {item.entry.number: item for item in items}
    prompt = render_message("user", "strategies/agentic/templates/answer", question=episode.question, exhibits=items)

    def validate_reply(reply: _AnswerReply) -> str | None:
        if reply.answer.strip() and not reply.claims:
            return "An answer needs at least one claim."
        return validate_entry_numbers([item.entry for item in items], (n for c in reply.claims for n in c.entries))

    reply = request_structured_output(
        episode,
        _AnswerReply,
        "answer",
        prepend_system_prompt(prompt),
        max_tokens=_MAX_DRAFT_TOKENS,
        validator=validate_reply,
        allowed_values={"claims.entries": list(items_by_number)},
    )
    claims = (
        DraftClaim(
            claim.text, claim.value, tuple(items_by_number[n] for n in dict.fromkeys(claim.entries)), episode.subject
        )
        for claim in reply.claims
    )
    return Draft(reply.answer.strip(), tuple(claims)) if reply.answer.strip() else Draft()
