"""A SCoRE teacher that needs no model: it derives its replies from a question's gold pages and answer.

It quotes the page that is shown, and searches only with words that the student has seen by then, so that the student
could have written each of its replies.
"""

import json
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

from folioscope.agent.evidence.grounding import locate_value
from folioscope.agent.policies.score import CANDIDATE_COUNT
from folioscope.agent.verification.answer_text import parse_yes_no
from folioscope.domain.corpus import Corpus, RenderedRegion
from folioscope.domain.events import DecisionEvent, RenderEvent
from folioscope.domain.pages import EncodedImage, group_lines, join_words
from folioscope.domain.readers import ImagePart, Prompt, ReaderCard, Reply
from folioscope.evaluation.metrics.coverage import PageKey
from folioscope.text.questions import is_lookup
from folioscope.text.tokens import extract_terms
from folioscope.training.data.corpus import TrainingTask
from folioscope.training.episodes import EpisodeRecorder

_MAX_PAGES_IF_UNANSWERABLE = 3
_MAX_CITED_ENTRIES = 5
_MAX_QUOTED_CHARS = 300


class LabelTeacher:
    def __init__(self, card: ReaderCard, task: TrainingTask, corpus: Corpus, recorder: EpisodeRecorder) -> None:
        self.card, self._task, self._corpus, self._recorder = card, task, corpus, recorder
        answer = task.question.answer or ()
        self._question, self._answer_items = task.question.question, (answer,) if isinstance(answer, str) else answer
        self._query, self._claims = "", list[dict[str, Any]]()

    def reply(self, prompt: Prompt, images: Mapping[str, EncodedImage]) -> Reply:
        keys = (prompt.json_schema or {})["properties"]
        if "observation" in keys:
            image_hashes = [part.sha256 for part in prompt.messages[-1].parts if isinstance(part, ImagePart)]
            response = self._build_turn_reply(
                next((rendered for rendered in reversed(self._rendered_pages) if rendered.image in image_hashes), None)
            )
        elif "reasoning" in keys:
            response = {"reasoning": "The answer needs each of these.", "entries": list(self._gold_entries)}
        elif "claims" in keys:
            response = self._build_answer_reply()
        elif "readings" in keys:
            response = self._build_check_reply(prompt)
        else:
            verdict = parse_yes_no(", ".join(self._answer_items)) or "neither"
            response = {"problem": "", "open_parts": [], "needs_sweep": False, "verdict": verdict}
            if not (self._claims and is_lookup(self._question)):  # the labels do not show how it was derived
                self._recorder.excluded_prompts.append(prompt)
        return Reply(text=json.dumps(response), input_tokens=0, output_tokens=0)

    @property
    def _rendered_pages(self) -> list[RenderedRegion]:
        return [
            event.view for event in self._recorder.events if isinstance(event, RenderEvent) and event.view.spot.is_page
        ]

    @property
    def _gold_entries(self) -> dict[int, DecisionEvent]:
        """The ledger entries on gold pages, by entry number."""
        kept = (event for event in self._recorder.events if isinstance(event, DecisionEvent) and event.topic == "kept")
        return {
            n: decision
            for n, decision in enumerate(kept, 1)
            if decision.source and PageKey.from_ref(decision.source) in self._task.gold
        }

    def _build_turn_reply(self, rendered: RenderedRegion | None) -> dict[str, Any]:
        seen_pages = {PageKey.from_ref(earlier.spot.source) for earlier in self._rendered_pages}
        relevant = rendered is not None and PageKey.from_ref(rendered.spot.source) in self._task.gold
        observation = self._build_observation(rendered, relevant) if rendered else "No page is left."
        done = (
            self._task.gold <= seen_pages
            if self._task.gold
            else rendered is None or len(seen_pages) >= _MAX_PAGES_IF_UNANSWERABLE
        )
        self._query = "" if done else self._select_next_query(observation if relevant else "", seen_pages)
        action = "consolidate" if done else "search"
        return {"observation": observation, "relevant": relevant, "action": action, "query": self._query, "box": []}

    def _build_observation(self, rendered: RenderedRegion, relevant: bool) -> str:
        """Return the sentences that contain the answer, or else the line that best matches the question."""
        context = " ".join([self._question, *(decision.text for decision in self._gold_entries.values())])
        if relevant and (
            quotes := [quote for item in self._answer_items if (quote := _find_quote(item, rendered, context))]
        ):
            return " ".join(dict.fromkeys(quotes))
        context_terms = set(extract_terms(context))
        lines = (join_words(line)[:_MAX_QUOTED_CHARS] for line in group_lines(rendered.words))
        return max(
            lines,
            key=lambda line: len(context_terms.intersection(extract_terms(line))),
            default="The page has no text.",
        )

    def _select_next_query(self, finding: str, seen_pages: set[PageKey]) -> str:
        """Among queries built from words the student has seen, return the first that ranks a missing gold page best."""
        question_terms = set(extract_terms(self._question))
        new_words = " ".join(
            word.strip(".,;:") for word in finding.split() if set(extract_terms(word)) - question_terms
        )
        queries = [new_words, finding, f"{new_words} {self._question}", ""] if new_words else [self._query, ""]

        def get_gold_rank(query: str) -> int:
            pages = (
                PageKey.from_ref(hit.source) for hit in self._corpus.search(query or self._question, CANDIDATE_COUNT)
            )
            unseen = (page for page in pages if page not in seen_pages)
            return next((index for index, page in enumerate(unseen) if page in self._task.gold), CANDIDATE_COUNT)

        return next((query for query in queries if get_gold_rank(query) == 0), None) or min(queries, key=get_gold_rank)

    def _build_check_reply(self, prompt: Prompt) -> dict[str, Any]:
        """Fill each masked sentence from the claim that it resembles most."""
        text = "\n".join(part for part in prompt.messages[-1].parts if isinstance(part, str))
        sentences = re.findall(r"^\d+\. (.*)", text.rpartition("against the page:")[2], re.MULTILINE)
        if not self._claims:  # derived or not in the page text, so the labels do not determine the reply
            self._recorder.excluded_prompts.append(prompt)

        def find_value(sentence: str) -> str:
            claims = sorted(self._claims, key=lambda claim: -SequenceMatcher(None, sentence, claim["text"]).ratio())
            return str(claims[0]["value"]) if claims and "____" in sentence else ""

        return {"readings": [{"value": find_value(sentence), "holds": True} for sentence in sentences]}

    def _build_answer_reply(self) -> dict[str, Any]:
        pages_by_source, gold_entries = (
            {rendered.spot.source: rendered for rendered in self._rendered_pages},
            self._gold_entries,
        )
        if not gold_entries:
            return {"claims": [], "answer": ""}
        claims: list[dict[str, Any]] = []
        for item in self._answer_items:
            quotes = (
                (n, decision.source and _find_quote(item, pages_by_source[decision.source], decision.text))
                for n, decision in gold_entries.items()
            )
            if found := [(number, quote) for number, quote in quotes if quote]:
                claims.append({"text": found[-1][1], "value": item, "entries": [found[-1][0]]})
        self._claims, answer = claims, ", ".join(self._answer_items) or "none"
        fallback_claim = {
            "text": f"The answer is {answer}.",
            "value": answer,
            "entries": list(gold_entries)[:_MAX_CITED_ENTRIES],
        }
        return {"claims": claims or [fallback_claim], "answer": answer}


def _find_quote(value: str, rendered: RenderedRegion, context: str) -> str | None:
    match = locate_value(value, rendered.words, context)
    return match.quote if match and match.exact else None
