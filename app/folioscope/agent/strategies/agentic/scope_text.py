"""Describes the documents in scope, and hits that are not displayed, within a budget of characters."""

import json
import math
from collections.abc import Sequence

from folioscope.domain.corpus import DocumentSummary, ScopeSummary
from folioscope.domain.elements import OutlineEntry
from folioscope.text.tokens import extract_terms, extract_word_terms

_MAX_TITLE_CHARS, _MAX_METADATA_CHARS = 44, 200
_MAX_OUTLINED_DOCUMENTS = 3
_SNIPPET_WORDS = 20
_MAX_SNIPPET_CHARS = 200


def format_scope(scope: ScopeSummary, max_outline_chars: int) -> list[str]:
    """The documents are in search order, so the first ones share the outline budget."""
    outlined = [document for document in scope.documents if document.outline][:_MAX_OUTLINED_DOCUMENTS]
    lines = []
    for number, document in enumerate(scope.documents, 1):
        lines.append(f"Document {number}: {document.name}, {document.page_count} pages{_format_metadata(document)}")
        if document in outlined and document.page_count > 1:
            lines.append(
                f"  Outline (page, title): {_format_outline(document.outline, max_outline_chars // len(outlined))}"
            )
    return lines + ["More documents are in scope."] * (not scope.is_complete)


def select_snippet(passage: str, question: str) -> str:
    words, question_terms = passage.split(), set(extract_terms(question))
    matches = [question_terms.intersection(extract_word_terms(word)) for word in words]
    starts = range(max(len(words) - _SNIPPET_WORDS, 0) + 1)
    start = max(starts, key=lambda index: len(set().union(*matches[index + 2 : index + _SNIPPET_WORDS])))
    return " ".join(words[start : start + _SNIPPET_WORDS])[:_MAX_SNIPPET_CHARS]


def _format_metadata(document: DocumentSummary) -> str:
    return f", {json.dumps(document.metadata, ensure_ascii=False)[:_MAX_METADATA_CHARS]}" if document.metadata else ""


def _format_outline(outline: Sequence[OutlineEntry], max_chars: int) -> str:
    """Drop the deepest levels first, and then take entries at even intervals."""

    def join_entries(entries: Sequence[OutlineEntry]) -> str:
        return "; ".join(f"{entry.page} {entry.title[:_MAX_TITLE_CHARS]}" for entry in entries)

    entries = list(outline)
    for level in sorted({entry.level for entry in outline}, reverse=True)[:-1]:
        shallower = [entry for entry in entries if entry.level < level]
        if len(join_entries(entries)) <= max_chars or 2 * len(join_entries(shallower)) < max_chars:
            break
        entries = shallower
    entries = entries[:: max(1, math.ceil(len(join_entries(entries)) / max(max_chars, 1)))]
    return join_entries(entries) + " (abridged)" * (len(entries) < len(outline))
