"""Lets the columns of one document share a reader call, while each cell remains an episode that replays alone.

A cell's schema lists the questions that are read with it. Their episodes build the same prompt, so the caller can
send it once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.grounding import is_same_value
from folioscope.agent.evidence.items import EvidenceItem, load_evidence_items
from folioscope.agent.evidence.ledger import Ledger, append_entry
from folioscope.agent.extraction.field_questions import FieldQuestionBuilder
from folioscope.agent.extraction.schema import MAX_SHARED_QUESTIONS, SHARED_QUESTIONS_KEYWORD, parse_schema
from folioscope.agent.factory import build_agent
from folioscope.agent.policies.taec.admission import CANDIDATE_COUNT
from folioscope.agent.prompts import render_message
from folioscope.agent.structured_output import (
    InvalidReplyError,
    prepend_system_prompt,
    request_in_parallel,
    request_structured_output,
)
from folioscope.agent.verification.bound_answers import build_bound_conclusion
from folioscope.agent.verification.claim_binding import bind_value_to_question, check_claim_in_code
from folioscope.agent.verification.claims import ClaimCheck, LocatedClaim, Verification, locate_claim
from folioscope.agent.verification.conclusions import build_conclusion
from folioscope.agent.verification.page_checks import PendingClaim, build_page_check, list_failures
from folioscope.domain.answers import Conclusion
from folioscope.domain.corpus import Corpus, Hit, PageRegion
from folioscope.domain.errors import ContextOverflowError
from folioscope.domain.readers import PolicyName, ReaderCard

_WHOLE_DOCUMENT_PAGE_COUNT, _TOP_PAGE_COUNT = 3, 2
_MAX_TOKENS_PER_QUESTION = 250


class _FieldReply(BaseModel):
    question: int
    outcome: Literal["stated", "absent", "derived"]
    text: str
    value: str
    answer: str
    entry: int


class _SharedReadReply(BaseModel):
    answers: list[_FieldReply]


def can_share_reads(policy: PolicyName, card: ReaderCard) -> bool:
    """A trained reader keeps to the prompts that it was trained on, and a paper's policy to its own steps."""
    return policy == "auto" and card.training is None and build_agent(policy, card).strategy.follows_instructions


def count_shown_pages(page_count: int) -> int:
    return page_count if page_count <= _WHOLE_DOCUMENT_PAGE_COUNT else _TOP_PAGE_COUNT


def plan_shared_reads(fields: Mapping[str, tuple[str, dict[str, Any]]], corpus: Corpus) -> dict[str, dict[str, Any]]:
    """Return the schema of each (question, schema) in `fields`, with the questions that are read with it.

    Scalar fields that binding does not decide are grouped by their best pages. A group's members are adjacent.
    """
    schemas: dict[str, dict[str, Any]] = {}
    questions_by_pages: dict[tuple[PageRegion, ...], dict[str, str]] = {}
    for key, (request, schema) in fields.items():
        node = parse_schema(schema)
        if node.members or node.item:
            schemas[key] = schema
            continue
        question = FieldQuestionBuilder(request, is_single_field=True).build_question(node, None)
        hits = tuple(corpus.search(question, CANDIDATE_COUNT))
        if corpus.bind_question(question, hits, None).result.outcome == "bound":
            schemas[key] = schema | {SHARED_QUESTIONS_KEYWORD: []}
        else:
            questions_by_pages.setdefault(_select_pages(hits), {})[key] = question
    for questions in questions_by_pages.values():
        keys = list(questions)
        for start in range(0, len(keys), MAX_SHARED_QUESTIONS):
            group = keys[start : start + MAX_SHARED_QUESTIONS]
            annotation = {SHARED_QUESTIONS_KEYWORD: list(dict.fromkeys(questions[key] for key in group))}
            schemas |= {key: fields[key][1] | annotation for key in group}
    return schemas


def answer_with_shared_read(
    episode: Episode, shared_questions: Sequence[str], run_policy: Callable[[], Conclusion]
) -> Conclusion:
    """Bind the episode's question, or else read it with `shared_questions`. `run_policy` gets what neither settles."""
    if not (hits := episode.search(episode.question, CANDIDATE_COUNT)):
        return run_policy()
    if (binding := episode.bind(episode.question)).result.outcome == "bound":
        return build_bound_conclusion(episode, binding)
    ledger: Ledger = ()
    for page in _select_pages(hits):
        ledger = append_entry(ledger, page, "")
    items, questions = load_evidence_items(episode, ledger), list(dict.fromkeys([*shared_questions, episode.question]))
    try:
        replies = _request_answers(episode, items, questions)
        reply = replies[questions.index(episode.question)]
        if reply.outcome == "absent" and len(items) == len(hits):
            return Conclusion(status="not_found", answer=None, reason="No page gives the answer.", ledger=ledger)
        if reply.outcome == "stated":
            item = next(item for item in items if item.entry.number == reply.entry)
            verifier = _SharedVerifier(_restate_page_answers(questions, replies, item), reply.question)
            draft = Draft(reply.answer, (DraftClaim(reply.text, reply.value, (item,), episode.subject),))
            conclusion = build_conclusion(episode, verifier, draft, ledger, [item.entry])
            if conclusion.status == "answered":
                return conclusion
    except (ContextOverflowError, InvalidReplyError) as error:  # the policy's prompts are smaller and simpler
        episode.note("shared_read", error.message)
    return run_policy()


@dataclass(frozen=True)
class _SharedVerifier:
    """Checks all answers from one page in one call, which is the same for each of their episodes."""

    batch: Sequence[PendingClaim]
    question_number: int

    def verify_draft(
        self, episode: Episode, draft: Draft, claims: Sequence[LocatedClaim], *, checks_answer: bool
    ) -> Verification:
        [located] = claims
        check = check_claim_in_code(episode, located, f"{episode.question} ; {located.claim.value}")
        if check and check.failure:
            return Verification([check])
        if question_check := bind_value_to_question(episode, located):
            return Verification([question_check])
        [reply] = request_in_parallel(episode, [build_page_check(episode, self.batch)])
        index = [pending.index for pending in self.batch].index(self.question_number)
        failure = list_failures(self.batch, reply)[index]
        return Verification([ClaimCheck(failure) if failure else check or ClaimCheck()])


def _restate_page_answers(
    questions: Sequence[str], replies: Sequence[_FieldReply], item: EvidenceItem
) -> list[PendingClaim]:
    """Each claim starts with its question, since a true sentence about another field must not pass the check."""
    batch = []
    for question, reply in zip(questions, replies, strict=True):
        if reply.outcome == "stated" and reply.entry == item.entry.number:
            is_verbatim = is_same_value(reply.answer, reply.value)
            statement = reply.value if is_verbatim else f"{reply.answer}, since the page says {reply.value}"
            claim = DraftClaim(f"{question} {statement}", reply.value, (item,), question)
            batch.append(PendingClaim(reply.question, claim, locate_claim(claim).locations[0]))
    return batch


def _select_pages(hits: Sequence[Hit]) -> tuple[PageRegion, ...]:
    """In page order, so that questions which rank the same pages differently still share a prompt."""
    top_hits = hits[: count_shown_pages(len(hits))]
    return tuple(map(PageRegion.from_hit, sorted(top_hits, key=lambda hit: (hit.source.version_id, hit.source.page))))


def _request_answers(episode: Episode, items: Sequence[EvidenceItem], questions: Sequence[str]) -> list[_FieldReply]:
    numbers, entry_numbers = list(range(1, len(questions) + 1)), [item.entry.number for item in items]

    def validate_reply(reply: _SharedReadReply) -> str | None:
        if [answer.question for answer in reply.answers] != numbers:
            return f"Give one item for each of the questions 1 to {len(questions)}, in order."
        stated = [answer for answer in reply.answers if answer.outcome == "stated"]
        is_complete = all(a.value.strip() and a.answer.strip() and a.entry in entry_numbers for a in stated)
        return None if is_complete else "A stated answer needs a value, an answer and the number of an entry."

    variables = {"items": items, "questions": questions, "shows_words": episode.options.uses("words")}
    return request_structured_output(
        episode,
        _SharedReadReply,
        "shared_read",
        prepend_system_prompt(render_message("user", "extraction/templates/shared_read", **variables)),
        max_tokens=_MAX_TOKENS_PER_QUESTION * (len(questions) + 1),
        validator=validate_reply,
        allowed_values={"answers.question": numbers, "answers.entry": entry_numbers},
    ).answers
