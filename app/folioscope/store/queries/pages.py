"""Pages: their words, and the hashes of their images."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sqlalchemy import bindparam, delete, func, select, tuple_, update

from folioscope.domain.geometry import Size
from folioscope.domain.layout import COLUMN_COUNT, PageLayout
from folioscope.domain.pages import PageContent, PageRef
from folioscope.store.database import Transaction
from folioscope.store.rows import PageRow, VersionRow

_BATCH_SIZE = 100
_SELECT_BY_KEYS = select(PageRow).where(
    PageRow.version_id.in_(bindparam("versions")),  # with only the tuple condition, SQLite scans the table
    PageRow.number.in_(bindparam("numbers")),
    tuple_(PageRow.version_id, PageRow.number).in_(bindparam("keys")),
)


def build_page_row(version_id: str, number: int, content: PageContent, image_sha256: str) -> PageRow:
    layout = PageLayout.from_content(content)
    header = {"size": layout.size, "label": layout.label, "quarter_turns": layout.quarter_turns, "text": layout.text}
    compressed = zlib.compress(
        json.dumps(header | {"skew": layout.skew}).encode() + b"\n" + layout.table.astype("<i4").tobytes(), 3
    )
    return PageRow(version_id=version_id, number=number, image_sha256=image_sha256, content=compressed)


def build_page_ref(version: VersionRow, number: int) -> PageRef:
    return PageRef(document_id=version.document_id, document_name=version.name, version_id=version.id, page=number)


def load_layout(page: PageRow) -> PageLayout:
    assert page.content is not None
    line, _, table = zlib.decompress(page.content).partition(b"\n")
    header = json.loads(line)
    rows = np.frombuffer(table, "<i4").reshape(-1, COLUMN_COUNT)
    return PageLayout(
        Size(*header["size"]), header["label"], header["quarter_turns"], header["text"], rows, header.get("skew", 0.0)
    )


def get_page(tx: Transaction, version_id: str, number: int) -> PageRow | None:
    return tx.get(PageRow, (version_id, number))


def get_pages(tx: Transaction, keys: Sequence[tuple[str, int]]) -> dict[tuple[str, int], PageRow]:
    """Return the readable pages among `keys`, which are (version id, page number) pairs."""
    if not keys:
        return {}
    versions, numbers = (list(set(column)) for column in zip(*keys, strict=True))
    results = tx.scalars(_SELECT_BY_KEYS, {"versions": versions, "numbers": numbers, "keys": list(keys)})
    return {(page.version_id, page.number): page for page in results if page.content}


def iter_pages(tx: Transaction, keys: Sequence[tuple[str, int]]) -> Iterator[PageRow]:
    """Yield the pages of `keys` in that order. All must be readable."""
    for start in range(0, len(keys), _BATCH_SIZE):
        batch = keys[start : start + _BATCH_SIZE]
        yield from map(get_pages(tx, batch).__getitem__, batch)


def find_searchable_page(tx: Transaction) -> tuple[str, int] | None:
    """The version and number of any page that the index must hold."""
    ready = select(VersionRow.id).where(VersionRow.state == "ready").limit(1).scalar_subquery()
    query = select(PageRow.version_id, PageRow.number).where(PageRow.version_id == ready, PageRow.content.is_not(None))
    return next(((version_id, number) for version_id, number in tx.execute(query.limit(1))), None)


def get_page_errors(tx: Transaction, version_ids: Iterable[str]) -> dict[str, dict[int, str]]:
    """Return the error of each unreadable page, by version id and page number."""
    results: dict[str, dict[int, str]] = {}
    query = select(PageRow.version_id, PageRow.number, PageRow.problem).where(PageRow.version_id.in_(version_ids))
    for version_id, number, problem in tx.execute(query.where(PageRow.problem.is_not(None)).order_by(PageRow.number)):
        results.setdefault(version_id, {})[number] = str(problem)
    return results


def get_min_extractor_version(tx: Transaction, version_id: str) -> int | None:
    """Return the minimum over the version's readable pages, or None if it has none."""
    query = select(func.min(PageRow.extractor_version)).where(
        PageRow.version_id == version_id, PageRow.problem.is_(None)
    )
    return tx.scalar(query)


def set_extractor_version(tx: Transaction, version_id: str, numbers: range, extractor_version: int) -> None:
    in_range = (PageRow.version_id == version_id, PageRow.number.between(numbers[0], numbers[-1]))
    tx.execute(update(PageRow).where(*in_range).values(extractor_version=extractor_version))


def remove_pages(tx: Transaction, version_id: str) -> None:
    tx.execute(delete(PageRow).where(PageRow.version_id == version_id))
