"""Parses the supported subset of JSON Schema into fields, each of which becomes one question."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from folioscope.domain.errors import InvalidRequestError
from folioscope.text.tokens import extract_terms

SHARED_QUESTIONS_KEYWORD, MAX_SHARED_QUESTIONS = "x-shared-questions", 12
"""An annotation of an extraction's cell: the questions that the reader answers in the same call."""
_MAX_REFERENCE_STEPS, _MAX_LISTED_OPTIONS = 5, 50
_JSON_TYPES = {str: "string", bool: "boolean", type(None): "null"}
_SUBSCHEMA_REFERENCE = re.compile(r"#(?:/items|/(?:properties|\$defs|definitions)/[^/]*)*")
_NULL_SCHEMA = {"type": "null"}
_SCALAR_TYPES = ("string", "integer", "number", "boolean")
_ANNOTATION_KEYWORDS = {
    "title",
    "description",
    "examples",
    "default",
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
}
_ANNOTATION_KEYWORDS |= {"deprecated", "readOnly", "writeOnly", "nullable", SHARED_QUESTIONS_KEYWORD}
_BOUND_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}
_KEYWORDS_BY_TYPE = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems", "uniqueItems"},
    **{kind: {"enum", "format", "pattern", *_BOUND_KEYWORDS} for kind in _SCALAR_TYPES},
}


@dataclass(frozen=True)
class SchemaNode:
    kind: str
    is_nullable: bool
    label: str
    schema: Mapping[str, Any]
    """The subschema, with references resolved and the null alternative removed."""
    members: Mapping[str, "SchemaNode"]
    item: "SchemaNode | None"
    matcher: SchemaValidator | None
    """The compiled `pattern`."""

    def iter_fields(self) -> Iterator["SchemaNode"]:
        if self.kind != "object":
            yield self
        for member in self.members.values():
            yield from member.iter_fields()

    def get_listed_options(self) -> list[str]:
        """The enum values that the field's question lists: all, or none if there are too many."""
        options = [str(option) for option in self.schema.get("enum", ()) if option is not None]
        return options if len(options) <= _MAX_LISTED_OPTIONS else []

    def is_valid(self, value: Any) -> bool:
        """Validate `value` against this node's keywords, excluding `items`."""
        from jsonschema import Draft202012Validator

        rules = {
            key: rule for key, rule in self.schema.items() if key not in {"items", "pattern", *_ANNOTATION_KEYWORDS}
        }
        return Draft202012Validator(rules).is_valid(value) and (
            self.matcher is None or not isinstance(value, str) or self.matcher.isinstance_python(value)
        )


def extend_pointer(pointer: str, key: str) -> str:
    """Return the JSON pointer of the member `key` under `pointer`."""
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"


def resolve_reference(root: Mapping[str, Any], reference: str) -> Any:
    """Resolve a `$ref` within `root`, reading "%" literally. The registry cannot retrieve, so nothing is fetched."""
    return Registry().resolver_with_root(Resource.opaque(root)).lookup(reference.replace("%", "%25")).contents


def parse_schema(schema: Mapping[str, Any]) -> SchemaNode:
    """Parse a schema that `validate_schema` accepted, in this release or an earlier one. No limit applies."""
    return SchemaParser(schema).parse_schema()


class SchemaParser:
    def __init__(
        self,
        root: Mapping[str, Any],
        max_fields: float = math.inf,
        max_depth: float = math.inf,
        check_pattern: Callable[[str, str], None] = lambda pattern, pointer: None,
    ) -> None:
        """`check_pattern` is called with each distinct pattern and its JSON pointer before it is compiled."""
        self._root, self._field_count = root, 0
        self._max_fields, self._max_depth, self._check_pattern = max_fields, max_depth, check_pattern
        self._matchers: dict[str, SchemaValidator] = {}

    def parse_schema(self) -> SchemaNode:
        return self._parse_node(self._root, "", (), 0)

    def _parse_node(self, node: Any, pointer: str, keys: tuple[str, ...], depth: int) -> SchemaNode:
        if depth > self._max_depth:
            raise make_schema_error(pointer, f"it is nested more than {self._max_depth} deep")
        schema, kind, nullable = self._normalize_node(node, pointer)
        if unknown_keywords := sorted(schema.keys() - _ANNOTATION_KEYWORDS - _KEYWORDS_BY_TYPE[kind] - {"type"}):
            raise make_schema_error(pointer, f"{unknown_keywords[0][:40]!r} is not supported")
        if schema.get("format", "date") != "date":
            raise make_schema_error(pointer, "the only supported format is date")
        matcher = self._compile_pattern(schema["pattern"], pointer) if schema.get("pattern") else None
        members, item = {}, None
        if kind == "object":
            members = self._parse_members(schema, pointer, keys, depth)
        elif kind == "array":
            item = self._parse_item(schema.get("items"), f"{pointer}/items", depth + 1)
        elif (count := self._field_count + 1) > self._max_fields:
            raise make_schema_error(pointer, f"there are more than {self._max_fields} fields")
        else:
            self._field_count = count
        label = _build_label(" ".join(keys), " ".join(keys[:-1]), schema.get("description", "").strip())
        return SchemaNode(kind, nullable, label, schema, members, item, matcher)

    def _compile_pattern(self, pattern: str, pointer: str) -> SchemaValidator:
        """Compile `pattern` with the Rust engine, which matches in linear time, unlike Python's `re`."""
        if pattern not in self._matchers:
            self._check_pattern(pattern, pointer)
            try:
                self._matchers[pattern] = SchemaValidator(
                    core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
                )
            except SchemaError:
                raise make_schema_error(
                    pointer, "a pattern must be small, with no lookaround or backreference"
                ) from None
        return self._matchers[pattern]

    def _parse_members(
        self, schema: Mapping[str, Any], pointer: str, keys: tuple[str, ...], depth: int
    ) -> dict[str, SchemaNode]:
        properties = schema.get("properties", {})
        if not properties or not set(schema.get("required", ())) <= properties.keys():
            raise make_schema_error(pointer, "an object needs properties, among them all that it requires")
        members = {}
        for key, child in properties.items():
            words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", key).lower()
            members[key] = self._parse_node(
                child, extend_pointer(f"{pointer}/properties", key), (*keys, words), depth + 1
            )
        return members

    def _parse_item(self, node: Any, pointer: str, depth: int) -> SchemaNode:
        item = self._parse_node(node, pointer, (), depth)
        fields = list(item.iter_fields())
        if fields[0].kind not in _SCALAR_TYPES or (item.members and fields[0].kind == "boolean"):
            raise make_schema_error(
                pointer, "an array holds scalars, or objects whose first field is a string or number"
            )
        if any(field.item and field.item.members for field in fields):
            raise make_schema_error(pointer, "an object in an array cannot hold another array of objects")
        return item

    def _normalize_node(self, node: Any, pointer: str) -> tuple[dict[str, Any], str, bool]:
        """Return the schema, its type and its nullability, with local references resolved and null removed."""
        nullable = False
        for _ in range(_MAX_REFERENCE_STEPS):
            if not isinstance(node, dict):
                break
            nullable, own_keywords = (
                nullable or node.get("nullable") is True,
                node.keys() - _ANNOTATION_KEYWORDS - {"$ref", "anyOf"},
            )
            if "$ref" in node:
                target, keyword = self._resolve_reference(node["$ref"]), "$ref"
            elif len(alternatives := _list_alternatives(node.get("anyOf", ()))) == 1 and not own_keywords:
                target, keyword, nullable = alternatives[0], "anyOf", nullable or _NULL_SCHEMA in node["anyOf"]
            elif len(non_null_kinds := (kinds := _get_types(node)) - {"null"}) == 1:
                if "const" in node and "enum" not in node:
                    node = {key: node[key] for key in node.keys() - {"const"}} | {"enum": [node["const"]]}
                return node, non_null_kinds.pop(), nullable or ("null" in kinds and None in node.get("enum", [None]))
            else:
                break
            if not isinstance(target, dict):
                break
            if duplicates := sorted(own_keywords & target.keys()):
                raise make_schema_error(
                    pointer, f"{duplicates[0][:40]!r} is given both beside a $ref and in its target"
                )
            node = target | {key: node[key] for key in node.keys() - {keyword}}
        raise make_schema_error(
            pointer, "it needs exactly one type besides null, and a $ref must point into this schema"
        )

    def _resolve_reference(self, reference: str) -> Any:
        """Return the subschema that `reference` points to, or None. The metaschema validates no other location."""
        if not _SUBSCHEMA_REFERENCE.fullmatch(reference):
            return None
        try:
            return resolve_reference(self._root, reference)
        except (Unresolvable, TypeError):  # TypeError: the pointer passes through a boolean schema
            return None


def _get_types(node: Mapping[str, Any]) -> set[str]:
    """Return the declared types, or else the types of the `const` or `enum` values."""
    if "type" in node:
        return {node["type"]} if isinstance(node["type"], str) else set(node["type"])
    values = [node["const"]] if "const" in node else node.get("enum", ())
    return {_JSON_TYPES.get(type(value), "number") for value in values}


def _list_alternatives(any_of: Sequence[Any]) -> list[Any]:
    """Return the non-null alternatives. A decimal's union of number, integer and string reduces to number."""
    alternatives = [part for part in any_of if part != _NULL_SCHEMA]
    kinds = [part.get("type") if isinstance(part, dict) else None for part in alternatives]
    is_numeric = "number" in kinds and all(kind in ("number", "integer", "string") for kind in kinds)
    return [alternatives[kinds.index("number")]] if is_numeric else alternatives


def _build_label(name: str, parent: str, description: str) -> str:
    """Fields can share a description, as a seller's and a buyer's name do, so the label includes the property names."""
    if description.endswith("?"):
        return f"For the {parent}: {description}" if parent else description
    if set(extract_terms(name)) <= set(extract_terms(description)):
        return description or name
    return f"{name} ({description.rstrip('.')})" if description else name


def make_schema_error(pointer: str, reason: str) -> InvalidRequestError:
    message = f"The schema is rejected at #{pointer[:200]}: {reason}."
    return InvalidRequestError(
        "unsupported_schema", message, "Use objects of strings, numbers, booleans, enums, dates and arrays."
    )
