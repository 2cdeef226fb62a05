"""Request and response models for a collection's metadata."""

from typing import Literal

from pydantic import Field

from folioscope.domain.metadata import MetadataKey, ValueType
from folioscope.domain.values import FrozenModel, StrictModel
from folioscope.schemas.requests import ShortText
from folioscope.schemas.responses import PaginatedList

DateOrder = Literal["dmy", "mdy"]
DecimalSeparator = Literal["point", "comma"]
ColumnType = Literal["text", "number", "boolean", "date"]


class MetadataKeySummary(FrozenModel):
    key: str
    documents: int
    types: list[ValueType]
    """Booleans count as the numbers 0 and 1."""


class MetadataValueParams(StrictModel):
    key: MetadataKey
    text: ShortText | None = None
    """Only the values that contain it, ignoring case."""
    limit: int = Field(default=100, ge=1, le=500)


class MetadataValueCount(FrozenModel):
    value: str | int | float
    documents: int


class MetadataValueList(PaginatedList[MetadataValueCount]):
    total: int
    """The number of distinct values, which may exceed `limit`."""


class ManifestOptions(StrictModel):
    dry_run: bool = False
    """Report what would change, and store nothing."""
    encoding: ShortText | None = None
    """The file's text encoding. It is detected by default."""
    date_order: DateOrder | None = None
    """Required only if a date such as 01/02/2026 is ambiguous in its file."""
    decimal_separator: DecimalSeparator | None = None
    """Required only if a number such as 1.234 is ambiguous in its file."""


class UnmatchedRow(FrozenModel):
    row: int
    """Counted from 1, as in a spreadsheet."""
    name: str
    reason: Literal["not_found", "ambiguous"]
    """`ambiguous` if the name fits several documents. Give the full path or the id instead."""


class ManifestResult(FrozenModel):
    rows: int
    documents_changed: int
    documents_unchanged: int
    keys: list[str]
    types: dict[str, ColumnType]
    """How each key's column was read. A date is stored as ISO 8601 text."""
    unmatched: list[UnmatchedRow]
