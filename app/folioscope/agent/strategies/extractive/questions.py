"""Short prompts for an extractive reader, which cannot follow an agentic prompt."""

from dataclasses import dataclass

from folioscope.agent.episode import Episode
from folioscope.agent.prompts import render_message
from folioscope.domain.corpus import RenderedRegion
from folioscope.domain.pages import Word

_CONFIDENT_THRESHOLD = 0.6
_RELEVANCE_THRESHOLD = 0.5
_MAX_WORDS = 220
_YES_NO = ("Yes", "No")


@dataclass(frozen=True)
class Reading:
    text: str
    probability: float

    @property
    def is_confident(self) -> bool:
        return self.probability >= _CONFIDENT_THRESHOLD


def read_answer(episode: Episode, view: RenderedRegion, question: str, *, words: tuple[Word, ...] = ()) -> Reading:
    prompt = render_message("user", "strategies/extractive/templates/read", view=view, question=question, words=words)
    reply = episode.ask("read", [prompt], max_tokens=48)
    probability = 0.5 if reply.probability is None else reply.probability
    return Reading(reply.text.split("\n")[0].removesuffix(".").strip(), probability)


def get_prompt_words(episode: Episode, view: RenderedRegion) -> tuple[Word, ...]:
    """Return the middle `_MAX_WORDS` words of `view`, which is what a small reader can process."""
    start = max(0, len(view.words) - _MAX_WORDS) // 2
    return view.words[start : start + _MAX_WORDS] if episode.options.uses("words") else ()


def is_relevant(episode: Episode, view: RenderedRegion, reading: Reading) -> bool:
    """Whether `view` contains the answer. The reader is asked only if `reading` is not confident."""
    return (
        reading.is_confident
        or _estimate_yes_probability(episode, "relevance", view, question=episode.subject) >= _RELEVANCE_THRESHOLD
    )


def estimate_agreement(episode: Episode, view: RenderedRegion, question: str, answer: str) -> float:
    """Return the reader's probability that `view` supports `answer`."""
    return _estimate_yes_probability(episode, "verify", view, question=question, answer=answer)


def _estimate_yes_probability(episode: Episode, purpose: str, view: RenderedRegion, **variables: str) -> float:
    prompt = render_message("user", f"strategies/extractive/templates/{purpose}", view=view, **variables)
    reply = episode.ask(purpose, [prompt], max_tokens=3, choices=_YES_NO)
    probability = 1.0 if reply.probability is None else reply.probability
    return probability if reply.text.casefold().startswith("yes") else 1 - probability
