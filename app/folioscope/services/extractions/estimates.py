"""Estimates the reader calls and tokens of an extraction, by binding its questions on a sample. No model is loaded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.agent.extraction.field_questions import FieldQuestionBuilder
from folioscope.agent.extraction.schema import MAX_SHARED_QUESTIONS, parse_schema
from folioscope.agent.extraction.shared_reading import count_shown_pages
from folioscope.domain.readers import Style
from folioscope.schemas.extractions import EstimateRange, ExtractionColumn, ExtractionEstimate, ExtractionRequest
from folioscope.schemas.requests import SearchScope
from folioscope.services.search.binder import QuestionBinder
from folioscope.store.queries.extractions import ScopeDocument

_PIXELS_PER_TOKEN = 28 * 28  # Qwen2.5-VL
_PAGE_TEXT_TOKENS, _INSTRUCTION_TOKENS, _CHECK_TOKENS = 600, 400, 1200
_SMALL_READER_PAGES, _SMALL_READER_CALLS_PER_PAGE, _SMALL_READER_CALL_TOKENS = 2, 2, 300
_MAX_SAMPLE_DOCUMENTS, _MAX_SAMPLE_PAGES = 12, 40  # deriving the structure of more pages would take seconds


@dataclass(frozen=True)
class CostModel:
    binder: QuestionBinder
    reader_style: Style
    page_pixels: int

    def estimate(self, request: ExtractionRequest, documents: Sequence[ScopeDocument]) -> ExtractionEstimate:
        fields = [question for column in request.columns for question in _list_field_questions(column)]
        sample = _select_sample(documents)
        max_costs = self._sum_costs([(document, len(fields)) for document in documents])
        sample_max_costs = self._sum_costs([(document, len(fields)) for document in sample])
        sample_costs = self._sum_costs([(item, self._count_unbound(request, item, fields)) for item in sample])
        calls, tokens = (
            EstimateRange(min=0, expected=round(maximum * cost / sample_maximum) if sample else maximum, max=maximum)
            for maximum, sample_maximum, cost in zip(max_costs, sample_max_costs, sample_costs, strict=True)
        )
        return ExtractionEstimate(
            documents=len(documents),
            pages=sum(document.page_count or 1 for document in documents),
            cells=len(documents) * len(request.columns),
            calls=calls,
            tokens=tokens,
        )

    def _count_unbound(self, request: ExtractionRequest, document: ScopeDocument, questions: Sequence[str]) -> int:
        """The small reader is asked only if binding is undecided, and a large one unless the value is bound."""
        scope = SearchScope(collection=request.collection, document_ids=[document.id])
        outcomes = [self.binder.bind_question(scope, question, (), None).result.outcome for question in questions]
        return outcomes.count("undecided") if self.reader_style == "guided" else len(outcomes) - outcomes.count("bound")

    def _sum_costs(self, question_counts: Sequence[tuple[ScopeDocument, int]]) -> tuple[int, int]:
        costs = [self._compute_cost(document.page_count or 1, count) for document, count in question_counts]
        return sum(calls for calls, _ in costs), sum(tokens for _, tokens in costs)

    def _compute_cost(self, page_count: int, question_count: int) -> tuple[int, int]:
        """The calls and tokens for one document. Only in a short one do all questions share a read and its check."""
        if self.reader_style == "guided":
            call_count = question_count * min(page_count, _SMALL_READER_PAGES) * _SMALL_READER_CALLS_PER_PAGE
            return call_count, call_count * _SMALL_READER_CALL_TOKENS
        shown_count = count_shown_pages(page_count)
        read_count = math.ceil(question_count / MAX_SHARED_QUESTIONS) if shown_count == page_count else question_count
        read_tokens = _INSTRUCTION_TOKENS + shown_count * (self.page_pixels // _PIXELS_PER_TOKEN + _PAGE_TEXT_TOKENS)
        return 2 * read_count, read_count * (read_tokens + _CHECK_TOKENS)


def _list_field_questions(column: ExtractionColumn) -> list[str]:
    nodes = list(parse_schema(column.json_schema).iter_fields())
    builder = FieldQuestionBuilder(column.question, is_single_field=len(nodes) == 1)
    return [builder.build_question(node, None) for node in nodes]


def _select_sample(documents: Sequence[ScopeDocument]) -> list[ScopeDocument]:
    """Evenly spaced documents whose page count is known, within `_MAX_SAMPLE_PAGES`."""
    sample, remaining_pages = [], _MAX_SAMPLE_PAGES
    for document in documents[:: math.ceil(len(documents) / _MAX_SAMPLE_DOCUMENTS)]:
        if document.page_count and document.page_count <= remaining_pages:
            sample.append(document)
            remaining_pages -= document.page_count
    return sample
