"""Converts a text or Office file again when an earlier converter made its pages.

The pages may change in number and appearance, and past answers cite the current ones. The result is therefore a new
version of the same file, which is ingested in the background queues and replaces the current one in one transaction.
"""

from collections.abc import Iterable

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import tasks
from folioscope.ingest.detection import needs_conversion
from folioscope.services.audit.log import AuditLog
from folioscope.services.documents import versions
from folioscope.store.database import Transaction
from folioscope.store.queries import blob_uses, document_warnings, documents, jobs, pages, rereads
from folioscope.store.rows import DocumentRow, JobRow, PageRow, VersionRow, generate_id

_POLL_INTERVAL_S = 1
_COPIED_COLUMNS = (
    "document_id",
    "collection",
    "name",
    "media_type",
    "size_bytes",
    "sha256",
    "encoding",
    "is_encoding_declared",
)


def needs_reconversion(version: VersionRow) -> bool:
    return needs_conversion(version.media_type) and version.extractor_version < tasks.CONVERTER_VERSION


def advance_reconversion(tx: Transaction, audit_log: AuditLog, job: JobRow, version: VersionRow) -> None:
    """Take the next step for the ready `version`, whose document is locked. `job` is requeued until the last one."""
    job_row, document = jobs.lock_claimed_job(tx, job), documents.lock_document(tx, version.document_id)
    newest_version = documents.list_versions(tx, document.id)[-1]
    if job.kind != rereads.AWAIT_CONVERSION:
        jobs.requeue_job(job_row, _POLL_INTERVAL_S)
        if newest_version.state not in documents.UNFINISHED_STATES:  # an uploaded replacement has priority
            job_row.kind = rereads.AWAIT_CONVERSION
            successor = _add_successor(tx, version, newest_version.number + 1)
            audit_log.append(tx, "reconversion", "service", document.collection, document.id, [successor])
    elif newest_version.id == document.latest_version_id:  # an upload has retired the successor
        tx.delete(job_row)
    elif newest_version.state in documents.UNFINISHED_STATES and newest_version.pages_done != newest_version.pages:
        jobs.requeue_job(job_row, _POLL_INTERVAL_S)
    else:
        tx.delete(job_row)
        _publish_successor(tx, audit_log, document, version, newest_version)


def find_unchanged_pages(tx: Transaction, successor: VersionRow, rows: Iterable[PageRow]) -> dict[int, str]:
    """For each of `rows` with the text and image of the ready version's page of that number, that version's id."""
    if not (version := documents.get_ready_versions(tx, [successor.document_id]).get(successor.document_id)):
        return {}
    row_by_number = {row.number: row for row in rows}
    return {
        earlier.number: version.id
        for earlier in pages.get_pages(tx, [(version.id, number) for number in row_by_number]).values()
        if earlier.extractor_version > 0  # otherwise its index entry is stale
        and earlier.image_sha256 == row_by_number[earlier.number].image_sha256
        and pages.load_layout(earlier).text == pages.load_layout(row_by_number[earlier.number]).text
    }


def _add_successor(tx: Transaction, version: VersionRow, number: int) -> VersionRow:
    columns = {name: getattr(version, name) for name in _COPIED_COLUMNS}
    successor = VersionRow(id=generate_id("ver"), number=number, rendition_sha256=version.sha256, **columns)
    document_warnings.replace_warnings(successor, "upload", document_warnings.get_warnings(version, "upload"))
    tx.add(successor)
    blob_uses.add_use(tx, version.sha256, successor.id)
    rereads.add_job(tx, "open", successor.id, range(1))
    return successor


def _publish_successor(
    tx: Transaction, audit_log: AuditLog, document: DocumentRow, version: VersionRow, successor: VersionRow
) -> None:
    """Records a failure instead if `successor` failed, or has more unreadable pages than `version`."""
    page_errors = pages.get_page_errors(tx, [version.id, successor.id])
    if len(page_errors.get(successor.id, ())) > len(page_errors.get(version.id, ())):
        message = "Pages became unreadable when the file was converted again."
        versions.fail_version(
            tx, successor, UnreadableFileError("damaged_page", message, "The earlier version stays searchable.")
        )
    if successor.error:
        rereads.record_failure(tx, version.id, tasks.EXTRACTOR_VERSION, successor.error["code"])
        return
    versions.publish_version(tx, successor)
    # Otherwise a failed upload stays the latest version, so that it can be retried.
    if document.latest_version_id == version.id:
        document.latest_version_id = successor.id
    audit_log.append(tx, "replacement", "service", document.collection, document.id, [document])
