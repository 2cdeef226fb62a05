"""Validates the schema of a new question. Stored schemas are exempt, so these limits can be lowered."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from folioscope.agent.extraction.pattern_size import UnsupportedPatternError, estimate_pattern_size
from folioscope.agent.extraction.schema import (
    MAX_SHARED_QUESTIONS,
    SHARED_QUESTIONS_KEYWORD,
    SchemaNode,
    SchemaParser,
    extend_pointer,
    make_schema_error,
)
from folioscope.schemas.requests import MAX_QUESTION_CHARS

MAX_FIELDS, MAX_DEPTH = 20, 5
MAX_VALUES, MAX_JSON_DEPTH, MAX_SCHEMA_CHARS = 1000, 32, 100_000
MAX_PATTERN_CHARS, MAX_PATTERN_SIZE, MAX_TOTAL_PATTERN_SIZE = 1000, 5000, 10_000
_NAME_LIST_POINTER, _MAX_INVALID_NAMES = re.compile(r"/(type|dependencies/[^/]*)$"), 50


def validate_schema(schema: Mapping[str, Any]) -> None:
    """Raise InvalidRequestError, naming the part of `schema` that is unsupported or over a limit."""
    _check_json_size(schema)
    _check_against_metaschema(schema)
    parser = SchemaParser(schema, MAX_FIELDS, MAX_DEPTH, _PatternBudget().charge_pattern)
    _check_question_lengths(root := parser.parse_schema(), "", 0)
    questions = root.schema.get(SHARED_QUESTIONS_KEYWORD, [])
    is_text_list = isinstance(questions, list) and all(isinstance(question, str) for question in questions)
    if not is_text_list or len(questions) > MAX_SHARED_QUESTIONS:
        raise make_schema_error(f"/{SHARED_QUESTIONS_KEYWORD}", f"it must list at most {MAX_SHARED_QUESTIONS} strings")


def _check_json_size(schema: Mapping[str, Any]) -> None:
    """It runs first and visits at most MAX_VALUES values, because the later checks are not linear."""
    values = list(itertools.islice(_iterate_values(schema, "", 0), MAX_VALUES + 1))
    if len(values) > MAX_VALUES:
        raise make_schema_error("", f"it contains more than {MAX_VALUES:,} values")
    try:
        json.dumps(schema, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise make_schema_error("", "it contains half of a surrogate pair") from error
    for pointer, value in values:
        if _is_long_invalid_name_list(pointer, value):
            raise make_schema_error(pointer, "it is not valid JSON Schema")
        if isinstance(value, str) and len(value) > MAX_QUESTION_CHARS:
            raise make_schema_error(pointer, f"a string has {len(value):,} characters, over {MAX_QUESTION_CHARS:,}")
    if (char_count := len(json.dumps(schema, ensure_ascii=False, separators=(",", ":")))) > MAX_SCHEMA_CHARS:
        raise make_schema_error("", f"it has {char_count:,} characters, over {MAX_SCHEMA_CHARS:,}")


def _is_long_invalid_name_list(pointer: str, value: Any) -> bool:
    """The metaschema check of these lists takes quadratic time unless all items are strings."""
    if not isinstance(value, list) or len(value) <= _MAX_INVALID_NAMES or not _NAME_LIST_POINTER.search(pointer):
        return False
    return not all(isinstance(item, str) for item in value)


def _iterate_values(node: Any, pointer: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_JSON_DEPTH:
        raise make_schema_error("", f"its JSON is nested more than {MAX_JSON_DEPTH} deep")
    yield pointer, node
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        if len(str(key)) > MAX_QUESTION_CHARS:
            raise make_schema_error("", f"a property name has more than {MAX_QUESTION_CHARS:,} characters")
        yield from _iterate_values(child, extend_pointer(pointer, str(key)[:40]), depth + 1)


def _check_against_metaschema(schema: Mapping[str, Any]) -> None:
    import jsonschema

    no_formats = jsonschema.FormatChecker(())  # patterns are compiled by the Rust engine, not by `re`
    try:
        jsonschema.Draft202012Validator.check_schema(schema, format_checker=no_formats)
    except jsonschema.SchemaError as error:
        raise make_schema_error("".join(f"/{part}" for part in error.path), "it is not valid JSON Schema") from error


def _check_question_lengths(node: SchemaNode, pointer: str, array_label_chars: int) -> None:
    """A field's label and options, and the label of its array, become a question and share that limit."""
    char_count = array_label_chars + len(node.label) + len("; ".join(node.get_listed_options()))
    if not node.members and char_count > MAX_QUESTION_CHARS:
        reason = f"its property names, description and enum have {char_count:,} characters, over {MAX_QUESTION_CHARS:,}"
        raise make_schema_error(pointer, reason)
    if node.item:
        _check_question_lengths(node.item, f"{pointer}/items", char_count)
    for name, member in node.members.items():
        _check_question_lengths(member, extend_pointer(f"{pointer}/properties", name), array_label_chars)


class _PatternBudget:
    def __init__(self) -> None:
        self._total_size = 0

    def charge_pattern(self, pattern: str, pointer: str) -> None:
        if len(pattern) > MAX_PATTERN_CHARS:
            raise make_schema_error(pointer, f"a pattern has {len(pattern):,} characters, over {MAX_PATTERN_CHARS:,}")
        try:
            size = estimate_pattern_size(pattern)
        except UnsupportedPatternError as error:
            raise make_schema_error(pointer, f"in a pattern, {error}") from None
        if size > MAX_PATTERN_SIZE:
            reason = f"a pattern must have an expanded size of at most {MAX_PATTERN_SIZE:,}; use + and maxLength"
            raise make_schema_error(pointer, reason)
        self._total_size += size
        if self._total_size > MAX_TOTAL_PATTERN_SIZE:
            reason = f"the patterns' expanded sizes total over {MAX_TOTAL_PATTERN_SIZE:,}; use + and maxLength"
            raise make_schema_error(pointer, reason)
