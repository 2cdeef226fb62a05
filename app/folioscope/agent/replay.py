"""Replays a policy on the recorded replies and images, and finds the first step that differs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from folioscope.agent.loop import run_episode
from folioscope.agent.options import RunOptions
from folioscope.domain.answers import Conclusion
from folioscope.domain.corpus import Binding, Hit, PageFilter, PageSelection, ScopeSummary
from folioscope.domain.errors import ContextOverflowError, FolioscopeError
from folioscope.domain.events import (
    BindingEvent,
    Event,
    FollowUpEvent,
    InterruptEvent,
    ModelCallEvent,
    PageSelectionEvent,
    RenderEvent,
    ScopeEvent,
    SearchEvent,
    SpanExtractionEvent,
)
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import EncodedImage, PageRef, Word
from folioscope.domain.readers import AnswerSpan, PolicyName, Prompt, ReaderCard, Reply
from folioscope.domain.values import FrozenModel
from folioscope.schemas.responses import ReplayDifference

E = TypeVar("E", bound=Event)


def find_first_difference(
    question: str,
    policy: PolicyName,
    options: RunOptions,
    card: ReaderCard,
    events: Sequence[Event],
    images: Mapping[str, bytes],
    conclusion: Conclusion,
    schema: Mapping[str, Any] | None = None,
) -> ReplayDifference | None:
    backend = _ReplayBackend(card, events, images)
    try:
        replayed = run_episode(
            question,
            policy,
            reader=backend,
            text_reader=backend,
            corpus=backend,
            options=options.model_copy(update={"parallel_calls": 1}),
            follows=next((event for event in events if isinstance(event, FollowUpEvent)), None),
            schema=schema,
            on_event=backend.compare_event,
            interrupt=backend.get_interrupt_reason,
        )
    except _DivergenceError as divergence:
        return divergence.difference
    except FolioscopeError as error:
        return backend.build_difference(f"The policy now fails: {error.message}")
    if backend.position < len(events):
        return backend.build_difference("The policy now concludes before this step.")
    return _compare_records(None, conclusion, replayed.conclusion)


class _DivergenceError(Exception):
    def __init__(self, difference: ReplayDifference) -> None:
        self.difference = difference


class _ReplayBackend:
    """A reader, text reader and corpus that returns the recorded events."""

    def __init__(self, card: ReaderCard, events: Sequence[Event], images: Mapping[str, bytes]) -> None:
        self.card, self.model, self.position = card, card.model, 0
        self._events, self._images = events, images

    def search(self, query: str, k: int) -> list[Hit]:
        return list(self._expect_event(SearchEvent).hits)

    def describe_scope(self, hits: Sequence[Hit]) -> ScopeSummary:
        return self._expect_event(ScopeEvent).summary

    def select_pages(self, page_filter: PageFilter, limit: int) -> PageSelection:
        return self._expect_event(PageSelectionEvent).selection

    def render_thumbnails(self, version_id: str, page_numbers: Sequence[int], size: Size) -> EncodedImage:
        view = self._expect_event(RenderEvent).view
        return EncodedImage(self._images[view.image], view.size)

    def bind_question(self, question: str, hits: Sequence[Hit], value: str | None) -> Binding:
        return self._expect_event(BindingEvent).binding

    def render_region(self, source: PageRef, box: Box, size: Size) -> tuple[EncodedImage, tuple[Word, ...]]:
        view = self._expect_event(RenderEvent).view
        return EncodedImage(self._images[view.image], view.size), view.words

    def reply(self, prompt: Prompt, images: Mapping[str, EncodedImage]) -> Reply:
        if (reply := self._expect_event(ModelCallEvent).reply) is None:
            raise ContextOverflowError("context_overflow", "The prompt did not fit.", "")
        return reply

    def extract(self, question: str, passage: str) -> AnswerSpan:
        return self._expect_event(SpanExtractionEvent).span

    def get_interrupt_reason(self) -> str | None:
        return self._next_event.reason if isinstance(self._next_event, InterruptEvent) else None

    def compare_event(self, event: Event, images: Mapping[str, EncodedImage]) -> None:
        if difference := _compare_records(self.position + 1, self._expect_event(type(event)), event):
            raise _DivergenceError(difference)
        self.position += 1

    def build_difference(self, description: str) -> ReplayDifference:
        return ReplayDifference(step=self.position + 1, description=description)

    @property
    def _next_event(self) -> Event | None:
        return self._events[self.position] if self.position < len(self._events) else None

    def _expect_event(self, event_type: type[E]) -> E:
        if not isinstance(event := self._next_event, event_type):
            recorded = event.kind if event else "nothing"
            expected = event_type.model_fields["kind"].default
            raise _DivergenceError(
                self.build_difference(f"The record has the step {recorded}; the policy now takes {expected}.")
            )
        return event


def _compare_records(step: int | None, recorded: FrozenModel, replayed: FrozenModel) -> ReplayDifference | None:
    if recorded == replayed:
        return None
    path, before, after = _find_differing_path([], recorded.model_dump(mode="json"), replayed.model_dump(mode="json"))
    location = "this step" if step else "the conclusion"
    return ReplayDifference(
        step=step, description=f"In {location}, {'.'.join(path)} differs.", recorded=before, replayed=after
    )


def _find_differing_path(path: list[str], before: Any, after: Any) -> tuple[list[str], Any, Any]:
    """Return the path of the first difference between two unequal JSON values, and both values at that path."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        key = next(key for key in before if before[key] != after[key])
        return _find_differing_path([*path, str(key)], before[key], after[key])
    return path, before, after
