"""The jobs that copy pages into a new index. They share the embed queue with ingestion."""

from collections.abc import Sequence

from sqlalchemy import delete, func, select

from folioscope.store.database import Transaction
from folioscope.store.queries import rereads
from folioscope.store.queries.jobs import is_waiting
from folioscope.store.rows import JobRow, VersionRow

KIND, QUEUE = "reindex", "embed"
INDEXED_STATES = ("processing", "ready")
_INDEXED_CONDITIONS = (VersionRow.state.in_(INDEXED_STATES), VersionRow.pages > 0)


def add_job(tx: Transaction, subject_id: str, first_page: int, last_page: int) -> None:
    tx.add(JobRow(kind=KIND, queue=QUEUE, subject_id=subject_id, first_page=first_page, last_page=last_page))


def count_backlog(tx: Transaction) -> tuple[int, int]:
    """Return the number of unfinished jobs and their total page count."""
    query = select(func.count(), func.sum(JobRow.last_page - JobRow.first_page + 1)).where(JobRow.kind == KIND)
    count, pages = tx.execute(query).one()
    return count, pages or 0


def delete_waiting_jobs(tx: Transaction) -> None:
    tx.execute(delete(JobRow).where(is_waiting(JobRow.kind == KIND)))


def list_running_claims(tx: Transaction) -> tuple[str, ...]:
    is_writer = JobRow.queue.in_((QUEUE, rereads.INDEX_QUEUE))
    owners = tx.scalars(select(JobRow.owner).where(is_writer, JobRow.owner.is_not(None)).distinct())
    return tuple(map(str, owners))


def get_indexed_extent(tx: Transaction) -> tuple[str, int]:
    """Return the highest id and the total page count of the versions that belong in an index."""
    last_id, pages = tx.execute(
        select(func.max(VersionRow.id), func.sum(VersionRow.pages)).where(*_INDEXED_CONDITIONS)
    ).one()
    return last_id or "", pages or 0


def list_versions_in_range(tx: Transaction, first_id: str, last_id: str, limit: int) -> Sequence[VersionRow]:
    query = select(VersionRow).where(*_INDEXED_CONDITIONS, VersionRow.id.between(first_id, last_id))
    return tx.scalars(query.order_by(VersionRow.id).limit(limit)).all()
