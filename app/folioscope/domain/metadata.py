"""A document's metadata, and filters on it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.values import StrictModel

SYNC_PREFIX = "sync."
SYNC_SOURCE, SYNC_PATH, SYNC_SHA256 = "sync.source", "sync.path", "sync.sha256"
"""These keys identify an upload's source. It replaces the previous upload from the same source and path."""
MAX_TEXT_CHARS, _MAX_KEYS, _MAX_FILTER_KEYS = 500, 100, 20
_NO_NUL = r"^[^\x00]*$"
_Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS, pattern=_NO_NUL)]
_Number = (
    Annotated[int, Field(strict=True, ge=-(2**53), le=2**53)]
    | Annotated[float, Field(strict=True, allow_inf_nan=False)]
)
MetadataKey = Annotated[str, Field(min_length=1, max_length=100, pattern=_NO_NUL)]
Scalar = _Text | StrictBool | _Number
ValueType = Literal["text", "number"]


class Bounds(StrictModel):
    """An inclusive range of numbers, or of text such as ISO dates."""

    gte: _Text | _Number | None = None
    lte: _Text | _Number | None = None

    @model_validator(mode="after")
    def _require_bound(self) -> Self:
        if self.gte is None and self.lte is None:
            raise ValueError("give gte, lte or both")
        return self


def _limit_key_count(max_keys: int) -> BeforeValidator:
    """Pydantic checks a dictionary's `max_length` only after it has validated every item."""

    def check_key_count(data: Any) -> Any:
        if isinstance(data, dict) and len(data) > max_keys:
            raise ValueError(f"{len(data):,} keys are more than the limit of {max_keys}")
        return data

    return BeforeValidator(check_key_count)


_Values = Scalar | Annotated[list[Scalar], Field(max_length=100, fail_fast=True)]
_Condition = Scalar | Annotated[list[Scalar], Field(min_length=1, max_length=1000, fail_fast=True)] | Bounds
Metadata = Annotated[dict[MetadataKey, _Values], Field(max_length=_MAX_KEYS), _limit_key_count(_MAX_KEYS)]
MetadataChanges = Annotated[
    dict[MetadataKey, _Values | None], Field(max_length=2 * _MAX_KEYS), _limit_key_count(2 * _MAX_KEYS)
]
Filter = Annotated[
    dict[MetadataKey, _Condition], Field(max_length=_MAX_FILTER_KEYS), _limit_key_count(_MAX_FILTER_KEYS)
]


def list_value_types(condition: Scalar | list[Scalar] | Bounds) -> list[ValueType]:
    """Return the types of the stored values that a filter's `condition` can match."""
    if isinstance(condition, Bounds):
        condition = [bound for bound in (condition.gte, condition.lte) if bound is not None]
    values = condition if isinstance(condition, list) else [condition]
    return sorted({"text" if isinstance(value, str) else "number" for value in values})


def merge_metadata(metadata: Mapping[str, Any], changes: Mapping[str, Any]) -> Metadata:
    """Apply `changes` to `metadata`. A null value removes its key."""
    result = {key: value for key, value in {**metadata, **changes}.items() if value is not None}
    if len(result) > _MAX_KEYS:
        raise InvalidRequestError(
            "too_much_metadata",
            f"A document can have {_MAX_KEYS} metadata keys, not {len(result)}.",
            "Remove some keys.",
        )
    return result
