"""Removes an erased document's file names, figures and proper names from reviews, and keeps the rest."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import PurePosixPath

from folioscope.domain.events import RenderEvent, SearchEvent
from folioscope.domain.pages import join_words
from folioscope.domain.scripts import is_unspaced
from folioscope.services.erasure.redaction import parse_step
from folioscope.store.database import Transaction
from folioscope.store.queries import answers, erasures, pages
from folioscope.store.rows import AnswerRow, DocumentRow, Json, PageRow, ReviewRow, VersionRow, generate_salt
from folioscope.text.tokens import extract_terms

PLACEHOLDER = "[erased]"
_TEXT_KEYS = ("correction", "note")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_YEAR = re.compile(r"(19|20)\d\d")
_MIN_DISTINCTIVE_DIGITS = 4


class ReviewRedactor:
    """For one document. Use it before the names and pages of `versions` are removed."""

    def __init__(self, tx: Transaction, document: DocumentRow, versions: Sequence[VersionRow]) -> None:
        self._tx, self._document = tx, document
        self._version_ids = {version.id for version in versions}
        names = {name for version in versions for name in (version.name, PurePosixPath(version.name).name) if name}
        alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        self._name_pattern = re.compile(rf"(?<![a-z0-9_-])(?:{alternatives or '(?!)'})(?![a-z0-9_])", re.IGNORECASE)
        self._name_terms = {term for name in names for term in extract_terms(PurePosixPath(name).stem)}
        self._links = erasures.find_reviewed_links(tx, self._version_ids)

    def redact_reviews(self) -> list[ReviewRow]:
        """Returns the reviews that changed."""
        reviews = erasures.list_collection_reviews(self._tx, self._document.collection)
        return [review for review in reviews if _replace_content(review, self._redact_content(review))]

    @functools.cached_property
    def _erased_terms(self) -> set[str]:
        return self._name_terms | _collect_page_terms(erasures.iter_pages(self._tx, self._version_ids))

    def _redact_content(self, review: ReviewRow) -> Json:
        gold_pages = review.content.get("gold_pages") or []
        other_pages = [page for page in gold_pages if page["document_id"] != self._document.id]
        has_gold_page = len(other_pages) < len(gold_pages)
        content = review.content | {"gold_pages": other_pages} if has_gold_page else review.content
        if has_gold_page or self._links.get(review.answer_id):
            content = clear_unattributed_text(content)
        texts = {key: str(content[key]) for key in _TEXT_KEYS if content.get(key)}
        is_related = has_gold_page or review.answer_id in self._links
        is_related = is_related or any(self._name_pattern.search(text) for text in texts.values())
        get_other_terms = functools.cache(lambda: self._collect_other_terms(review.answer_id, other_pages))

        def is_erased(token: str) -> bool:
            if token.islower() or not (is_related or _is_distinctive_number(token)):
                return False
            matches = {
                term for term in extract_terms(token) if len(term) > 1 or not is_unspaced(term)
            } & self._erased_terms
            return bool(matches and matches - get_other_terms())

        return content | {key: self._redact_text(text, is_erased) for key, text in texts.items()}

    def _redact_text(self, text: str, is_erased: Callable[[str], bool]) -> str | None:
        """None if only placeholders remain."""
        text_without_names = self._name_pattern.sub(PLACEHOLDER, text)
        redacted = _TOKEN.sub(lambda match: PLACEHOLDER if is_erased(match[0]) else match[0], text_without_names)
        return redacted if redacted == text or _TOKEN.search(redacted.replace(PLACEHOLDER, "")) else None

    def _collect_other_terms(self, answer_id: str, gold_pages: Collection[Json]) -> set[str]:
        """Terms that the question, or the evidence from other documents, accounts for."""
        texts = [self._tx.get_one(AnswerRow, answer_id).question]
        for step in map(parse_step, answers.list_steps(self._tx, answer_id)):
            if isinstance(step, SearchEvent):
                hits = [hit for hit in step.hits if hit.source.version_id not in self._version_ids]
                texts += [f"{hit.source.document_name} {hit.text}" for hit in hits]
            elif isinstance(step, RenderEvent) and step.view.spot.source.version_id not in self._version_ids:
                texts.append(join_words(step.view.words))
        rows = (erasures.list_document_pages(self._tx, page["document_id"], page["page"]) for page in gold_pages)
        return set(extract_terms(" ".join(texts))).union(*map(_collect_page_terms, rows))


def clear_unattributed_text(content: Json) -> Json:
    """For a review about an erased document. Its text stays only if it has a gold page in another document."""
    return content if content.get("gold_pages") else content | dict.fromkeys(_TEXT_KEYS)


def clear_answer_reviews(tx: Transaction, answer_ids: Collection[str]) -> list[ReviewRow]:
    """For answers that have become `erased`. Returns the reviews that changed."""
    reviews = answers.list_reviews(tx, answer_ids)
    return [review for review in reviews if _replace_content(review, clear_unattributed_text(review.content))]


def _replace_content(review: ReviewRow, content: Json) -> bool:
    if content == review.content:
        return False
    review.content, review.salt = content, generate_salt()
    return True


def _collect_page_terms(rows: Iterable[PageRow]) -> set[str]:
    return {term for page in rows for term in extract_terms(pages.load_layout(page).text)}


def _is_distinctive_number(token: str) -> bool:
    """Shorter numbers and years occur in unrelated documents by chance."""
    return sum(map(str.isdigit, token)) >= _MIN_DISTINCTIVE_DIGITS and not _YEAR.fullmatch(token)
