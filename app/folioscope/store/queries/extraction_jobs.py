"""The jobs of extractions: one for each document that lacks a cell. They run only when no question is due."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, delete, func, insert, literal, select, update

from folioscope.store.database import Transaction
from folioscope.store.queries import documents, extractions, jobs
from folioscope.store.rows import DocumentRow, ExtractionDocumentRow, ExtractionRow, JobRow, VersionRow

QUEUE = "ask" + jobs.BACKGROUND_SUFFIX
_IS_INGESTED = (
    select(VersionRow.state)
    .join(DocumentRow, DocumentRow.latest_version_id == VersionRow.id)
    .where(DocumentRow.id == ExtractionDocumentRow.document_id)
    .correlate(ExtractionDocumentRow)
    .scalar_subquery()
    .not_in(documents.UNFINISHED_STATES)
)


def parse_subject(job: JobRow) -> tuple[str, str]:
    """Return the extraction id and the document id."""
    extraction_id, _, document_id = job.subject_id.partition("/")
    return extraction_id, document_id


def schedule_incomplete_documents(tx: Transaction, extraction: ExtractionRow, key_id: str) -> int:
    """Schedule each document that lacks a cell and is not scheduled yet. Return the number of new jobs."""
    is_idle = ExtractionDocumentRow.state.not_in(extractions.ACTIVE_STATES)
    is_incomplete = ~extractions.has_every_cell(len(extraction.columns))
    _update_documents(tx, extraction.id, is_idle & is_incomplete, state="waiting", error=None, key_id=key_id)
    return enqueue_ingested_documents(tx, extraction.id)


def finish_complete_documents(tx: Transaction, extraction: ExtractionRow) -> None:
    """After a column is removed, a document may lack no cell any more. Its job then ends without work."""
    _update_documents(tx, extraction.id, extractions.has_every_cell(len(extraction.columns)), state="done", error=None)


def enqueue_ingested_documents(tx: Transaction, extraction_id: str) -> int:
    """Rounds start at the queue's current round, so that concurrent extractions alternate."""
    is_due = (ExtractionDocumentRow.state == "waiting") & _IS_INGESTED
    query = select(ExtractionDocumentRow.document_id).filter_by(extraction_id=extraction_id).where(is_due)
    document_ids = tx.scalars(query.order_by(ExtractionDocumentRow.position)).all()
    first_round = tx.scalar(select(func.min(JobRow.round_number)).where(JobRow.queue == QUEUE, JobRow.owner.is_(None)))
    new_jobs = [
        {"kind": "extract", "queue": QUEUE, "subject_id": f"{extraction_id}/{document_id}", "round_number": number}
        for number, document_id in enumerate(document_ids, first_round or 0)
    ]
    if new_jobs:
        tx.execute(insert(JobRow), new_jobs)
    for batch in extractions.split_batches(document_ids):
        _update_documents(tx, extraction_id, ExtractionDocumentRow.document_id.in_(batch), state="queued")
    return len(new_jobs)


def list_extractions_with_ingested_documents(tx: Transaction) -> Sequence[str]:
    query = select(ExtractionDocumentRow.extraction_id).where(ExtractionDocumentRow.state == "waiting", _IS_INGESTED)
    return tx.scalars(query.distinct()).all()


def cancel_documents(tx: Transaction, extraction_id: str) -> None:
    """A running job keeps its row until it has stopped, since an erasure must wait for it."""
    _update_documents(tx, extraction_id, ExtractionDocumentRow.state.in_(extractions.ACTIVE_STATES), state="cancelled")
    is_of_extraction = JobRow.subject_id.startswith(f"{extraction_id}/", autoescape=True)
    tx.execute(delete(JobRow).where(jobs.is_waiting(JobRow.queue == QUEUE, is_of_extraction)))


def has_running_job(tx: Transaction, version_ids: Collection[str]) -> bool:
    """Whether a job is reading the document of any of `version_ids`."""
    is_of_document = JobRow.subject_id.endswith(literal("/") + VersionRow.document_id)
    query = select(JobRow.id).join(VersionRow, is_of_document).where(VersionRow.id.in_(version_ids))
    return tx.scalar(query.where(JobRow.queue == QUEUE, JobRow.owner.is_not(None)).limit(1)) is not None


def _update_documents(
    tx: Transaction, extraction_id: str, condition: ColumnElement[bool], **values: str | None
) -> None:
    statement = update(ExtractionDocumentRow).filter_by(extraction_id=extraction_id).where(condition).values(**values)
    tx.execute(statement, execution_options={"synchronize_session": False})
