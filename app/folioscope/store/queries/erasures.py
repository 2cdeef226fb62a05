"""Queries of an erasure: its progress, the answers and reviews that it affects, and its tombstones."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from sqlalchemy import delete, select

from folioscope.domain.values import FrozenModel
from folioscope.store.conditions import build_answer_collection_condition
from folioscope.store.database import Transaction, insert_missing_rows
from folioscope.store.queries import installation_settings
from folioscope.store.rows import (
    AnswerRow,
    AnswerSourceRow,
    DocumentRow,
    MetadataValueRow,
    PageRow,
    ReviewRow,
    StepRow,
    VersionRow,
)

_PROGRESS_PREFIX = "erasure/"
_TOMBSTONE_KEY = "tombstone/" + "-" * 100
"""A tombstone is a metadata row, so it is indexed and backed up. The key is longer than metadata keys may be."""
_ERASING_IDS = select(VersionRow.id).where(VersionRow.state == "erasing")  # built once: every answer read runs it
_PAGE_BATCH_SIZE = 100


class ErasureProgress(FrozenModel):
    """The progress of one version in the state `erasing`."""

    last_answer_id: str = ""
    """Answers are redacted in the order of their ids."""
    is_index_erased: bool = False


def get_progress(tx: Transaction, version_id: str) -> ErasureProgress:
    return ErasureProgress.model_validate(installation_settings.get_value(tx, _PROGRESS_PREFIX + version_id) or {})


def update_progress(tx: Transaction, version_id: str, **changes: object) -> None:
    installation_settings.set_value(
        tx, _PROGRESS_PREFIX + version_id, get_progress(tx, version_id).model_dump() | changes
    )


def delete_progress(tx: Transaction, version_id: str) -> None:
    installation_settings.remove_value(tx, _PROGRESS_PREFIX + version_id)


def list_erasing_ids(tx: Transaction) -> Sequence[str]:
    return tx.scalars(_ERASING_IDS).all()


def list_pending_answer_ids(tx: Transaction, version_ids: Collection[str]) -> Sequence[str]:
    query = select(AnswerRow.id).join(AnswerSourceRow).where(AnswerSourceRow.version_id.in_(version_ids))
    return tx.scalars(query.where(AnswerRow.status == "pending").distinct()).all()


def claim_answer_batch(tx: Transaction, version_id: str, limit: int) -> Sequence[str]:
    """Return the next answers that reference `version_id`. The caller must redact them in this transaction."""
    is_linked = AnswerSourceRow.version_id == version_id
    remaining = select(AnswerSourceRow.answer_id).where(
        is_linked, AnswerSourceRow.answer_id > get_progress(tx, version_id).last_answer_id
    )
    answer_ids = tx.scalars(remaining.order_by(AnswerSourceRow.answer_id).limit(limit)).all()
    if answer_ids:
        tx.execute(
            delete(AnswerSourceRow).where(is_linked, ~AnswerSourceRow.cited, AnswerSourceRow.answer_id.in_(answer_ids))
        )
        update_progress(tx, version_id, last_answer_id=answer_ids[-1])
    return answer_ids


def find_unredacted_answers(tx: Transaction, answer_ids: Collection[str]) -> dict[str, bool]:
    """The answers that still hold content of an erased version, and for each whether it cites one."""
    if not (version_ids := list_erasing_ids(tx)):
        return {}
    unredacted: dict[str, bool] = {}
    links = select(AnswerSourceRow).where(
        AnswerSourceRow.answer_id.in_(answer_ids), AnswerSourceRow.version_id.in_(version_ids)
    )
    for link in tx.scalars(links).all():
        if link.answer_id > get_progress(tx, link.version_id).last_answer_id:
            unredacted[link.answer_id] = link.cited or unredacted.get(link.answer_id, False)
    # On PostgreSQL a batch may have committed since the caller loaded these rows.
    tx.scalars(select(AnswerRow).where(AnswerRow.id.in_(answer_ids)).execution_options(populate_existing=True)).all()
    return unredacted


def lock_steps(tx: Transaction, answer_id: str) -> Sequence[StepRow]:
    query = select(StepRow).where(StepRow.answer_id == answer_id).order_by(StepRow.number)
    return tx.scalars(query.with_for_update(key_share=True)).all()


def list_collection_reviews(tx: Transaction, collection: str) -> Sequence[ReviewRow]:
    is_in_collection = (
        select(AnswerRow.id)
        .where(AnswerRow.id == ReviewRow.answer_id, build_answer_collection_condition([collection]))
        .exists()
    )
    return tx.scalars(select(ReviewRow).where(is_in_collection).order_by(ReviewRow.id)).all()


def find_reviewed_links(tx: Transaction, version_ids: Collection[str]) -> dict[str, bool]:
    """The reviewed answers in whose steps any of the versions appears, and for each whether it cites one."""
    is_reviewed = select(ReviewRow.id).where(ReviewRow.answer_id == AnswerSourceRow.answer_id).exists()
    query = select(AnswerSourceRow.answer_id, AnswerSourceRow.cited).where(AnswerSourceRow.version_id.in_(version_ids))
    return dict(tx.execute(query.where(is_reviewed).order_by(AnswerSourceRow.cited)).all())


def iter_pages(tx: Transaction, version_ids: Collection[str]) -> Iterator[PageRow]:
    query = select(PageRow).where(PageRow.version_id.in_(version_ids), PageRow.content.is_not(None))
    return iter(tx.scalars(query.execution_options(yield_per=_PAGE_BATCH_SIZE)))


def list_document_pages(tx: Transaction, document_id: str, page_number: int) -> Sequence[PageRow]:
    """The readable page with that number in each version."""
    query = select(PageRow).join(VersionRow).where(VersionRow.document_id == document_id, PageRow.number == page_number)
    return tx.scalars(query.where(PageRow.content.is_not(None))).all()


def add_tombstones(tx: Transaction, document: DocumentRow, sha256s: Iterable[str]) -> None:
    common_columns = {"document_id": document.id, "key": _TOMBSTONE_KEY}
    fingerprints = sorted({_compute_fingerprint(document.collection, sha256) for sha256 in sha256s})
    insert_missing_rows(
        tx,
        MetadataValueRow,
        [common_columns | {"position": index, "text": text} for index, text in enumerate(fingerprints)],
    )


def has_tombstone(tx: Transaction, collection: str, sha256: str) -> bool:
    query = select(MetadataValueRow.document_id).where(
        MetadataValueRow.key == _TOMBSTONE_KEY, MetadataValueRow.text == _compute_fingerprint(collection, sha256)
    )
    return tx.scalar(query.limit(1)) is not None


def delete_tombstones(tx: Transaction, collection: str, sha256: str) -> None:
    tx.execute(
        delete(MetadataValueRow).where(
            MetadataValueRow.key == _TOMBSTONE_KEY, MetadataValueRow.text == _compute_fingerprint(collection, sha256)
        )
    )


def _compute_fingerprint(collection: str, sha256: str) -> str:
    """Differs from the file's SHA-256, which other systems may have recorded."""
    return hashlib.sha256(f"folioscope tombstone\n{collection}\n{sha256}".encode()).hexdigest()
