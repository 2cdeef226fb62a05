"""Has the reader check in a fresh context, from text alone, that an answer follows from its claims."""

from typing import Literal

from pydantic import BaseModel, Field

from folioscope.agent.decisions import Draft
from folioscope.agent.episode import Episode
from folioscope.agent.prompts import render_message
from folioscope.agent.structured_output import StructuredRequest, prepend_system_prompt
from folioscope.agent.verification.answer_text import parse_yes_no

_MAX_LISTED_ITEMS = 60


class AnswerCheckReply(BaseModel):
    problem: str = ""
    open_parts: list[str] = Field(default=[], max_length=10)
    needs_sweep: bool = False
    verdict: Literal["yes", "no", "neither"] = "neither"


def build_answer_check(episode: Episode, draft: Draft) -> StructuredRequest[AnswerCheckReply]:
    """A yes or no is withheld, and must be derived again."""
    prompt = render_message(
        "user",
        "templates/answer_check",
        question=episode.question,
        draft=draft,
        max_items=_MAX_LISTED_ITEMS,
        is_withheld=parse_yes_no(draft.answer or "") is not None,
    )
    return StructuredRequest(AnswerCheckReply, "answer_check", prepend_system_prompt(prompt), max_tokens=300)


def get_answer_failure(draft: Draft, reply: AnswerCheckReply) -> str | None:
    if (stated := parse_yes_no(draft.answer or "")) and stated != reply.verdict:
        derived = "do not decide it" if reply.verdict == "neither" else f'give "{reply.verdict}"'
        return f'The answer is "{stated}", but its claims {derived}.'
    if reply.problem.strip():
        return f"The answer does not follow from its claims: {reply.problem.strip()}"
    if reply.needs_sweep and draft.enumeration is None:
        return "The answer is a count, list or extreme, and no sweep has shown that it is complete."
    return None
