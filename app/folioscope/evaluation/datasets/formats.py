"""Loads questions in Folioscope's format, and in the formats of MMLongBench-Doc, ViDoSeek and SlideVQA."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from folioscope.evaluation.datasets.questions import Gold, GoldSource, Question, QuestionSet
from folioscope.evaluation.datasets.records import FileRecord, build_unreadable_error, read_records

Fields = Mapping[str, Any]
_NATIVE_FORMAT = "Folioscope"
_FIELD_ALIASES = {
    "question": ("question", "questions", "query"),
    "answer": ("answer", "answers", "expected_answer", "reference_answer", "gold_answer", "correct_answer", "expected"),
    "document": ("document", "document_name", "doc", "file", "file_name", "filename", "doc_id", "document_id"),
    "pages": ("pages", "page", "page_s", "page_number", "page_numbers", "gold_pages", "evidence_pages"),
}
_UNANSWERABLE = ("not answerable", "unanswerable")
_BLANK_VALUES = ("", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "null", "\\n")
_PAGE_RANGE = re.compile(r"(\d{1,9})(?:\.0+)?(?:-(\d{1,9}))?")
_INVALID_CHARACTER = re.compile(r"[\x00\ud800-\udfff]")
_MAX_RANGE_PAGES = 1000
_AMBIGUOUS_NUMBER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d.,])")


def load_questions(path: Path) -> QuestionSet:
    records = read_records(path, _is_header)
    if not records:
        raise build_unreadable_error(path.name, "The file contains no questions.", "Add one for each line.")
    matching_formats = (benchmark for keys, benchmark in _BENCHMARKS.items() if records[0].fields.keys() >= set(keys))
    format_name, parse = next(matching_formats, (_NATIVE_FORMAT, _parse_native))
    questions = [_parse_record(record, parse) for record in records]
    distinct = tuple(dict.fromkeys(questions))
    notes = list(_iter_ambiguity_notes(records, questions)) if format_name == _NATIVE_FORMAT else []
    if duplicate_count := len(questions) - len(distinct):
        notes.append(f"Repeated questions are asked once; {duplicate_count} left out.")
    decks = {
        question.sources[0].document: _parse_slide_names(fields.get("image_urls"))
        for (_, fields), question in zip(records, questions, strict=True)
        if parse is _parse_slidevqa
    }
    return QuestionSet(format=format_name, questions=distinct, decks=decks, notes=tuple(notes))


def _is_header(names: Collection[str]) -> bool:
    return all(set(_FIELD_ALIASES[field]) & set(names) for field in ("question", "answer"))


def _parse_record(record: FileRecord, parse: Callable[[Fields], Question]) -> Question:
    hint = "See docs/evaluation.md for the fields."
    try:
        return parse(record.fields)
    except KeyError as error:
        raise build_unreadable_error(record.location, f"The field `{error.args[0]}` is missing.", hint) from error
    except ValidationError as error:
        first_error = error.errors()[0]
        raise build_unreadable_error(
            record.location, f"`{first_error['loc'][0]}`: {first_error['msg']}.", hint
        ) from error
    except ValueError as error:
        raise build_unreadable_error(record.location, str(error), hint) from error


def _iter_ambiguity_notes(records: list[FileRecord], questions: list[Question]) -> Iterator[str]:
    for record, question in zip(records, questions, strict=True):
        if not question.answerable and _parse_gold(_resolve_aliases(record.fields)["answer"]) is not None:
            yield f"{record.location} gives no answer, so it counts as unanswerable. Write `Not answerable` to confirm."
        if isinstance(question.answer, str) and (number := _AMBIGUOUS_NUMBER.search(question.answer)):
            integer = number[0].replace(".", "")
            yield f"{record.location}: {number[0]} is read with a decimal point. If it means {integer}, write that."


def _parse_native(fields: Fields) -> Question:
    resolved_fields = _resolve_aliases(fields)
    source_items = _parse_list_literal(resolved_fields.get("sources")) or []
    if not isinstance(source_items, list) or not all(isinstance(source, dict) for source in source_items):
        raise ValueError('`sources` must be a list like [{"document": "a.pdf", "pages": [1]}].')
    sources = [source for item in (resolved_fields, *source_items) if (source := _parse_optional_source(item))]
    answer = _parse_gold(resolved_fields["answer"])
    if isinstance(answer, str) and _is_blank(answer):
        if not any(source.pages for source in sources):
            answer = None
        elif not answer:
            raise ValueError("There are gold pages but no answer. Fill it in, or write `Not answerable`.")
    return _parse_question(resolved_fields["question"], answer, *sources)


def _resolve_aliases(fields: Fields) -> dict[str, Any]:
    matched_aliases = {
        name: next((alias for alias in aliases if alias in fields), None) for name, aliases in _FIELD_ALIASES.items()
    }
    return {**fields, **{name: fields[alias] for name, alias in matched_aliases.items() if alias}}


def _parse_optional_source(fields: Fields) -> GoldSource | None:
    document, pages = fields.get("document"), fields.get("pages")
    if not _is_blank(document):
        return _parse_source(document, pages)
    if _parse_pages(pages):
        raise ValueError("There are `pages` but no `document` that they belong to.")
    return None


def _parse_mmlongbench(fields: Fields) -> Question:
    return _parse_question(
        fields["question"], _parse_gold(fields["answer"]), _parse_source(fields["doc_id"], fields["evidence_pages"])
    )


def _parse_vidoseek(fields: Fields) -> Question:
    if not isinstance(meta := fields["meta_info"], dict):
        raise ValueError("`meta_info` must be an object.")
    source = _parse_source(meta["file_name"], meta["reference_page"])
    return _parse_question(fields["query"], _parse_gold(fields["reference_answer"]), source)


def _parse_slidevqa(fields: Fields) -> Question:
    source = _parse_source(fields["deck_name"], fields["evidence_pages"])
    return _parse_question(fields["question"], _parse_gold(fields["answer"]), source)


def _parse_slide_names(urls: Any) -> tuple[str, ...]:
    """SlideVQA's download script names each image after the last segment of its URL."""
    return tuple(str(url).rpartition("/")[2] for url in urls) if isinstance(urls, list) else ()


_BENCHMARKS: dict[tuple[str, ...], tuple[str, Callable[[Fields], Question]]] = {
    ("doc_id", "evidence_pages", "answer_format"): ("MMLongBench-Doc", _parse_mmlongbench),
    ("meta_info", "query"): ("ViDoSeek", _parse_vidoseek),
    ("deck_name",): ("SlideVQA", _parse_slidevqa),
}


def _parse_question(question: Any, answer: Gold | None, *sources: GoldSource) -> Question:
    if not (text := _parse_text(question, "question")):
        raise ValueError("The question is empty.")
    return Question(question=text, answer=answer, sources=sources)


def _parse_source(document: Any, pages: Any) -> GoldSource:
    return GoldSource(document=_parse_text(document, "document"), pages=_parse_pages(pages))


def _parse_gold(value: Any) -> Gold | None:
    if isinstance(items := _parse_list_literal(value), list):
        return tuple(_parse_text(item, "answer") for item in items)
    text = None if value is None else _parse_text(value, "answer")
    return None if text and text.casefold().rstrip(".") in _UNANSWERABLE else text


def _parse_text(value: Any, field: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str | int | float):
        raise ValueError(f"`{field}` must be text or a number, not {type(value).__name__}.")
    if _INVALID_CHARACTER.search(str(value)):
        raise ValueError(f"`{field}` contains a NUL or an unpaired surrogate.")
    return unicodedata.normalize("NFC", str(value)).strip()


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().casefold() in _BLANK_VALUES)


def _parse_list_literal(value: Any) -> Any:
    """Parse a list that is serialized as a string, as in a CSV cell and in MMLongBench-Doc."""
    if not (isinstance(value, str) and value.strip().startswith("[")):
        return value
    try:
        return ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def _parse_pages(value: Any) -> tuple[int, ...]:
    if _is_blank(value):
        return ()
    text = ",".join("null" if page is None else str(page) for page in (value if isinstance(value, list) else [value]))
    ranges = re.sub(r"\s*(?:[-\u2013]|\bto\b)\s*", "-", re.sub(r"\b(?:pages?|pp?\.?|and)", " ", text.casefold()))
    pages: set[int] = set()
    for part in re.findall(r"[^\s,;&\[\]'\"]+", ranges):
        match = _PAGE_RANGE.fullmatch(part)
        page_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(page_range) <= _MAX_RANGE_PAGES:
            raise ValueError(f"The pages {json.dumps(text[:60])} cannot be read. Write them like 3 or 2, 5-7.")
        pages.update(page_range)
    return tuple(sorted(pages))
