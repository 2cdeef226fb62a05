"""A policy's only interface to the corpus and the readers. It tracks the budgets and records every event."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import JsonValue

from folioscope.agent.options import RunOptions
from folioscope.domain.corpus import (
    Binding,
    Corpus,
    Hit,
    PageFilter,
    PageRegion,
    PageSelection,
    RenderedRegion,
    ScopeSummary,
)
from folioscope.domain.errors import ContextOverflowError
from folioscope.domain.events import (
    BindingEvent,
    DecisionEvent,
    Event,
    InterruptEvent,
    ModelCallEvent,
    PageSelectionEvent,
    RenderEvent,
    ScopeEvent,
    SearchEvent,
    SpanExtractionEvent,
)
from folioscope.domain.geometry import Size
from folioscope.domain.pages import EncodedImage, PageRef
from folioscope.domain.readers import AnswerSpan, Message, Prompt, Reader, Reply, TextReader
from folioscope.imaging.boxes import get_pixel_size
from folioscope.imaging.grids import fit_grid
from folioscope.text.questions import strip_format_instructions

EventListener = Callable[[Event, Mapping[str, EncodedImage]], None]
"""Called with each event and the images that it introduces, keyed by SHA-256."""

_MAX_MAGNIFICATION = 3  # higher magnification costs tokens and adds no detail
_THUMBNAIL_GRID_SIZE = Size(1400, 1400)


class Episode:
    def __init__(
        self,
        question: str,
        reader: Reader,
        text_reader: TextReader,
        corpus: Corpus,
        options: RunOptions,
        on_event: EventListener | None,
        interrupt: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.options, self.card = options, reader.card
        self.set_question(question)
        self.events: list[Event] = []
        self.images: dict[str, EncodedImage] = {}
        self.turns = 0
        self.pixel_fraction = 1.0
        """Lowered when a prompt does not fit the reader's context."""
        self._reader, self._text_reader, self._corpus, self._on_event = reader, text_reader, corpus, on_event
        self._interrupt = interrupt
        self._views: dict[tuple[PageRegion, Size], RenderedRegion] = {}
        self._hits: dict[tuple[str, int], tuple[Hit, ...]] = {}
        self._greedy_replies: dict[str | int, Reply] = {}

    def set_question(self, question: str) -> None:
        """Set the current question, such as a rewritten follow-up or a schema field, and reset the turn budget."""
        self.question, self.subject = question, strip_format_instructions(question)
        self.turns_left = self.options.max_turns

    @property
    def replies(self) -> list[tuple[Prompt, Reply]]:
        return [
            (event.prompt, event.reply) for event in self.events if isinstance(event, ModelCallEvent) and event.reply
        ]

    @property
    def views(self) -> list[RenderedRegion]:
        return list(self._views.values())

    @property
    def queries(self) -> list[str]:
        return list(dict.fromkeys(query for query, _ in self._hits))

    @property
    def exhausted_budget(self) -> str | None:
        """The reason to stop if the turn or token budget is exhausted, otherwise None."""
        return "The turn budget ran out." if self.turns_left <= 0 else self._get_token_budget_reason()

    def _get_token_budget_reason(self) -> str | None:
        token_count = sum(reply.input_tokens + reply.output_tokens for _, reply in self.replies)
        return "The token budget ran out." if token_count >= (self.options.max_tokens or float("inf")) else None

    def check_interrupt(self, *, counts_turns: bool = True) -> bool:
        """Whether exploration must stop, because of the caller or a budget. The reason is recorded."""
        reason = self._interrupt() or (self.exhausted_budget if counts_turns else self._get_token_budget_reason())
        if reason:
            self.record(InterruptEvent(reason=reason))
        return bool(reason)

    def search(self, query: str, k: int) -> tuple[Hit, ...]:
        if (query, k) not in self._hits:
            self._hits[query, k] = tuple(self._corpus.search(query, k))
            self.record(SearchEvent(query=query, k=k, hits=self._hits[query, k]))
        return self._hits[query, k]

    def describe_scope(self, hits: Sequence[Hit]) -> ScopeSummary:
        summary = self._corpus.describe_scope(hits)
        self.record(ScopeEvent(summary=summary))
        return summary

    def select_pages(self, page_filter: PageFilter, limit: int) -> PageSelection:
        selection = self._corpus.select_pages(page_filter, limit)
        self.record(PageSelectionEvent(filter=page_filter, selection=selection))
        return selection

    def bind(self, question: str, value: str | None = None) -> Binding:
        """Bind `question`, or verify a proposed `value`, in the documents that the searches so far have reached."""
        hits = [hit for search_hits in reversed(self._hits.values()) for hit in search_hits]
        binding = self._corpus.bind_question(question, hits, value)
        self.record(BindingEvent(question=question, value=value, binding=binding))
        return binding

    def view(self, region: PageRegion, max_pixels: int | None = None) -> RenderedRegion:
        """Render `region` on the reader's image grid, within `max_pixels`. Results are cached."""
        native_size = get_pixel_size(region.box, region.page_size)
        max_size = native_size if region.is_page else Size(*(side * _MAX_MAGNIFICATION for side in native_size))
        size = fit_grid(
            self.card.family, max_size, round((max_pixels or self.options.page_pixels) * self.pixel_fraction)
        )
        if (region, size) not in self._views:
            image, words = self._corpus.render_region(region.source, region.box, size)
            self.images[image.sha256] = image
            self._views[region, size] = RenderedRegion(spot=region, image=image.sha256, size=size, words=words)
            self.record(RenderEvent(view=self._views[region, size]), {image.sha256: image})
        return self._views[region, size]

    def view_thumbnails(self, pages: Sequence[PageRegion]) -> RenderedRegion:
        """Render `pages`, which are of one document, as one grid."""
        size = fit_grid(self.card.family, _THUMBNAIL_GRID_SIZE, round(self.options.page_pixels * self.pixel_fraction))
        numbers = tuple(page.source.page for page in pages)
        image = self._corpus.render_thumbnails(pages[0].source.version_id, numbers, size)
        self.images[image.sha256] = image
        view = RenderedRegion(spot=pages[0], image=image.sha256, size=size, words=(), thumbnail_pages=numbers)
        self.record(RenderEvent(view=view), {image.sha256: image})
        return view

    def build_prompt(self, messages: Sequence[Message], *, max_tokens: int, **constraints: Any) -> Prompt:
        """`constraints` holds the prompt's `json_schema` or `choices`."""
        return Prompt(
            messages=tuple(messages), max_tokens=max_tokens, temperature=self.options.temperature, **constraints
        )

    def ask(self, purpose: str, messages: Sequence[Message], *, max_tokens: int, **constraints: Any) -> Reply:
        return self.ask_all([(purpose, self.build_prompt(messages, max_tokens=max_tokens, **constraints))])[0]

    def ask_all(self, calls: Sequence[tuple[str, Prompt]]) -> list[Reply]:
        """Send each (purpose, prompt). They run in parallel, and are recorded in this order whichever ends first."""
        is_greedy = not self.options.temperature  # greedy decoding is deterministic, so a prompt is sent only once
        keys = [prompt.model_dump_json() if is_greedy else index for index, (_, prompt) in enumerate(calls)]
        replies: dict[str | int, Reply] = self._greedy_replies if is_greedy else {}
        pending = {key: call for key, call in zip(keys, calls, strict=True) if key not in replies}
        worker_count = min(len(pending), self.options.parallel_calls)
        pool = ThreadPoolExecutor(max(worker_count, 1), "reader")
        try:
            # The built-in map is lazy, so that a replay sees each call just before its event.
            results = (pool.map if worker_count > 1 else map)(
                lambda call: self._reader.reply(call[1], self.images), pending.values()
            )
            for key, (purpose, prompt) in pending.items():
                try:
                    replies[key] = next(results)
                except ContextOverflowError:
                    self.record(ModelCallEvent(purpose=purpose, prompt=prompt, reply=None))
                    raise
                self.record(ModelCallEvent(purpose=purpose, prompt=prompt, reply=replies[key]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return [replies[key] for key in keys]

    def extract(self, question: str, passage: str) -> AnswerSpan:
        for event in self.events:
            if isinstance(event, SpanExtractionEvent) and (event.question, event.passage) == (question, passage):
                return event.span
        span = self._text_reader.extract(question, passage)
        self.record(SpanExtractionEvent(question=question, passage=passage, span=span))
        return span

    def note(self, topic: str, text: str, source: PageRef | None = None, **details: JsonValue) -> None:
        self.record(DecisionEvent(topic=topic, text=text, source=source, details=details))

    def record(self, event: Event, images: Mapping[str, EncodedImage] | None = None) -> None:
        self.events.append(event)
        if self._on_event:
            self._on_event(event, images or {})
