"""The events of a run. They contain every external input, so the run can be replayed from them."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, TypeAdapter

from folioscope.domain.corpus import Binding, Hit, PageFilter, PageSelection, RenderedRegion, ScopeSummary
from folioscope.domain.pages import PageRef
from folioscope.domain.readers import AnswerSpan, Prompt, Reply
from folioscope.domain.values import FrozenModel

_MAX_SUMMARY_QUOTES = 3


class SearchEvent(FrozenModel):
    kind: Literal["search"] = "search"
    query: str
    k: int
    hits: tuple[Hit, ...]


class ScopeEvent(FrozenModel):
    """The documents that are described to the reader. It is shown no text of any other document."""

    kind: Literal["scope"] = "scope"
    summary: ScopeSummary

    @property
    def version_ids(self) -> list[str]:
        return [document.version_id for document in self.summary.documents]


class PageSelectionEvent(FrozenModel):
    """Pages looked up by their numbers, or by an exact phrase."""

    kind: Literal["find"] = "find"
    filter: PageFilter
    selection: PageSelection

    @property
    def version_ids(self) -> list[str]:
        return [page.source.version_id for page in self.selection.pages]


class RenderEvent(FrozenModel):
    kind: Literal["view"] = "view"
    view: RenderedRegion


class ModelCallEvent(FrozenModel):
    kind: Literal["ask"] = "ask"
    purpose: str
    prompt: Prompt
    reply: Reply | None
    """Null if the prompt did not fit the reader's context."""


class SpanExtractionEvent(FrozenModel):
    """The text reader's answer from a passage's words alone."""

    kind: Literal["extract"] = "extract"
    question: str
    passage: str
    span: AnswerSpan


class BindingEvent(FrozenModel):
    """The question, or a value proposed for it, matched against the structure of the documents."""

    kind: Literal["bind"] = "bind"
    question: str
    value: str | None
    binding: Binding

    @property
    def version_ids(self) -> list[str]:
        return [page.source.version_id for page in self.binding.pages]


class DecisionEvent(FrozenModel):
    """A decision of the policy."""

    kind: Literal["note"] = "note"
    topic: str
    text: str
    source: PageRef | None = None
    details: dict[str, JsonValue] = Field(default_factory=dict)


class FollowUpEvent(FrozenModel):
    """The previous question and answer that a follow-up refers to."""

    kind: Literal["follow"] = "follow"
    answer_id: str
    question: str
    answer: str | None
    version_ids: tuple[str, ...]
    """The document versions that the previous answer's text came from."""


class InterruptEvent(FrozenModel):
    kind: Literal["interrupt"] = "interrupt"
    reason: str


class ErasedEvent(FrozenModel):
    """Replaces an event that contained content of an erased document."""

    kind: Literal["erased"] = "erased"
    reason: str = "A document that this step drew on was erased."


Event = Annotated[
    SearchEvent
    | ScopeEvent
    | PageSelectionEvent
    | RenderEvent
    | ModelCallEvent
    | SpanExtractionEvent
    | BindingEvent
    | DecisionEvent
    | FollowUpEvent
    | InterruptEvent
    | ErasedEvent,
    Field(discriminator="kind"),
]
EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Event)
VersionedEvent = FollowUpEvent | BindingEvent | ScopeEvent | PageSelectionEvent
"""The events whose content comes from their `version_ids`."""


def summarize_event(event: Event) -> str:
    match event:
        case SearchEvent():
            return f"{event.query} ({len(event.hits)} hits)"
        case ScopeEvent(summary=summary):
            return ", ".join(f"{document.name} ({document.page_count} pages)" for document in summary.documents)
        case PageSelectionEvent(filter=page_filter, selection=selection):
            return f"{page_filter.phrase} ({selection.total} pages)".lstrip()
        case RenderEvent(view=view):
            suffix = ", thumbnails" if view.thumbnail_pages else "" if view.spot.is_page else ", detail"
            return f"{view.spot.source.document_name}, page {view.spot.source.page}{suffix}, image {view.image[:12]}"
        case ModelCallEvent():
            return f"{event.purpose}: {event.reply.text if event.reply else 'the prompt was too long'}"
        case SpanExtractionEvent():
            return f"{event.passage[event.span.start : event.span.end]} (margin {event.span.margin})"
        case BindingEvent(binding=Binding(result=result)):
            quotes = "; ".join(f'"{item.quote}"' for item in result.evidence[:_MAX_SUMMARY_QUOTES] if item.quote)
            quotes += "; ..." * (len(result.evidence) > _MAX_SUMMARY_QUOTES)
            return (
                f"{result.outcome}: {' '.join(filter(None, [result.answer, result.reason, quotes and f'({quotes})']))}"
            )
        case DecisionEvent():
            return f"{event.topic}: {event.text}"
        case FollowUpEvent():
            return f"{event.question} ({event.answer_id})"
    return event.reason
