"""Resolves the document names in questions to the documents of a collection."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from folioscope.domain.errors import ConflictError, InvalidRequestError, NotFoundError
from folioscope.evaluation.datasets.questions import Question, compute_short_digest
from folioscope.evaluation.metrics.coverage import PageKey
from folioscope.schemas.responses import Document
from folioscope.text.tokens import fold_text


@dataclass(frozen=True)
class Case:
    question: Question
    document_ids: tuple[str, ...]
    gold_pages: frozenset[PageKey]
    """Empty if the question is unanswerable, has no gold pages, or has one outside its document's page range."""
    has_invalid_page: bool


@dataclass(frozen=True)
class EvaluationScope:
    collection: str
    scoped: bool
    """If true, each question searches only its own documents; otherwise it searches the whole collection."""

    @property
    def name(self) -> str:
        return "scoped" if self.scoped else "pooled"

    def build_request_fields(self, case: Case) -> dict[str, Any]:
        return {"collection": self.collection, "document_ids": list(case.document_ids) if self.scoped else None}


def filter_searchable(all_documents: Iterable[Document], collection: str) -> list[Document]:
    try:
        documents = list(all_documents)
    except NotFoundError:
        documents = []
    if any(document.status in ("queued", "processing") for document in documents):
        message = f"Documents of the collection `{collection}` are still being ingested."
        raise ConflictError("still_ingesting", message, "Try again once `folioscope documents` lists them as ready.")
    if not (searchable := [document for document in documents if document.searchable_version]):
        hint = "Pass a directory with --documents, or another --collection."
        raise NotFoundError("no_documents", f"The collection `{collection}` holds no searchable document.", hint)
    return searchable


def compute_corpus_digest(documents: Iterable[Document]) -> str:
    return compute_short_digest(sorted((document.name, document.sha256) for document in documents))


def build_cases(questions: Sequence[Question], documents: Sequence[Document], scope: EvaluationScope) -> list[Case]:
    documents_by_key: dict[tuple[int, str], list[Document]] = defaultdict(list)
    for document in documents:
        for key in ((0, document.id), *_iter_lookup_keys(document.name)):
            documents_by_key[key].append(document)
    cases = []
    for question in questions:
        if scope.scoped and not question.sources:
            message = f'The question "{question.question[:80]}" names no document to be scoped to.'
            raise InvalidRequestError("no_document", message, "Give it a `document`, or omit --scoped.")
        resolved_sources = [
            (_find_document(source.document, documents_by_key, scope), source.pages) for source in question.sources
        ]
        gold_pages = [
            (document, page) for document, numbers in resolved_sources for page in numbers if question.answerable
        ]
        is_out_of_range = any(not 1 <= page <= (document.pages or 0) for document, page in gold_pages)
        page_keys = frozenset(PageKey(document.id, page) for document, page in gold_pages if not is_out_of_range)
        cases.append(
            Case(
                question,
                tuple(dict.fromkeys(document.id for document, _ in resolved_sources)),
                page_keys,
                is_out_of_range,
            )
        )
    return cases


def _iter_lookup_keys(name: str) -> Iterator[tuple[int, str]]:
    """Keys from strictest to loosest: the exact name, case-folded, without directories, without the extension."""
    path = fold_text(name).replace("\\", "/")
    file_name = path.rpartition("/")[2]
    yield from enumerate(
        (name, path, file_name, re.sub(r"\.(pdf|jpe?g|png|webp|heic|avif|tiff?|gif|bmp)$", "", file_name))
    )


def _find_document(
    name: str, documents_by_key: dict[tuple[int, str], list[Document]], scope: EvaluationScope
) -> Document:
    matches = next((documents_by_key[key] for key in _iter_lookup_keys(name) if key in documents_by_key), None)
    if matches is None:
        message = f"The collection `{scope.collection}` holds no searchable document `{name}`."
        raise NotFoundError(
            "document_missing", message, "Pass its directory with --documents, or another --collection."
        )
    if len(matches) > 1:
        candidates = ", ".join(f"{document.id} ({document.name})" for document in matches[:5])
        raise InvalidRequestError(
            "ambiguous_document", f"`{name}` could be {candidates}.", "Use its full name or its id."
        )
    return matches[0]
