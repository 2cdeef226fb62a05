"""Reads searchable versions again in the background when an earlier extractor read them.

Only the words are replaced. The rendition, the page images and their orientation stay, since past answers cite them.
A version has one re-read job at a time, which moves through its pages and waits for the index updates that it adds.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence

import structlog

from folioscope.domain.errors import FolioscopeError, UnreadableFileError
from folioscope.domain.pages import PageContent
from folioscope.imaging.boxes import rotate_box
from folioscope.ingest import tasks
from folioscope.ingest.detection import PDF
from folioscope.ingest.ocr import tesseract
from folioscope.ingest.renderer import Renderer
from folioscope.ingest.reporting import FileReport, run_with_report
from folioscope.retrieval.vectors import extract_title
from folioscope.schemas.operations import RereadProgress
from folioscope.services.audit.log import AuditLog
from folioscope.services.documents.ingest_job import PAGES_PER_JOB
from folioscope.services.documents.reconversion import advance_reconversion, needs_reconversion
from folioscope.services.documents.uploads import UploadService
from folioscope.services.jobs.retries import JobHandler, JobNotifier
from folioscope.store.blobs import BlobStore
from folioscope.store.database import Database, Transaction, acquire_advisory_lock
from folioscope.store.queries import document_warnings, documents, jobs, pages, rereads
from folioscope.store.rows import JobRow, PageRow, VersionRow

log = structlog.get_logger()
MAX_CONCURRENT_VERSIONS = 16
_INDEX_POLL_S = 1
_MAX_LISTED_FAILURES = 100
_RETITLE_PAGES_PER_JOB = 32
_INGESTION_KINDS = ("open", rereads.READ_CONVERSION)
_ATTACHMENTS_VERSION = 3  # the first extractor version whose uploads add the attachments of a PDF
_STALE_INDEX_ENTRY = 0
"""As a page's `extractor_version`: its index update failed, so the next re-read embeds it even if it is unchanged."""


class RereadJobHandler:
    def __init__(
        self,
        db: Database,
        blobs: BlobStore,
        renderer: Renderer,
        notifier: JobNotifier,
        audit_log: AuditLog,
        ingest_handler: JobHandler,
        uploads: UploadService,
    ) -> None:
        """`ingest_handler` opens and reads the new version of a reconverted file."""
        self._db, self._blobs, self._renderer, self._notifier = db, blobs, renderer, notifier
        self._audit_log, self._ingest_handler, self._uploads = audit_log, ingest_handler, uploads
        self._has_checked_ocr_models = False

    def schedule_jobs(self) -> None:
        """Enqueue jobs for up to MAX_CONCURRENT_VERSIONS versions and notify workers. Safe to call from any process."""
        if not self._has_checked_ocr_models:
            reread_for_new_ocr_models(self._db)
            self._has_checked_ocr_models = True
        self._add_jobs()
        with self._db.read() as tx:
            queues = {"ingest": rereads.READ_QUEUE, "embed": rereads.INDEX_QUEUE}
            counts = {name: jobs.count_jobs(tx, queue, unclaimed_only=True) for name, queue in queues.items()}
        for name, count in counts.items():
            self._notifier.notify_workers(name, min(count, MAX_CONCURRENT_VERSIONS))

    def run(self, claimed_jobs: Sequence[JobRow]) -> None:
        [job] = claimed_jobs
        if job.kind in _INGESTION_KINDS:
            self._ingest_handler.run(claimed_jobs)
        else:
            self._reread_pages(job)

    def _reread_pages(self, job: JobRow) -> None:
        with self._db.write() as tx:
            version = documents.lock_version(tx, job.subject_id)
            if version.state != "ready":
                jobs.finish_job(tx, job)
                return
            if rereads.has_index_job(tx, version.id):  # updates of one page must stay in order
                jobs.requeue_job(jobs.lock_claimed_job(tx, job), _INDEX_POLL_S)
                return
            if needs_reconversion(version):
                advance_reconversion(tx, self._audit_log, job, version)
                return
            rows = pages.get_pages(tx, [(version.id, number) for number in range(job.first_page, job.last_page + 1)])
        outdated_rows = [row for _, row in sorted(rows.items()) if row.extractor_version < tasks.EXTRACTOR_VERSION]
        contents, error = self._read_pages(version, outdated_rows) if outdated_rows else ({}, None)
        if 1 in contents and version.media_type == PDF and version.extractor_version < _ATTACHMENTS_VERSION:
            self._uploads.add_stored_attachments(version)
        file_report = self._read_file_report(version) if 1 in contents else None
        with self._db.write() as tx:
            version = documents.lock_version(tx, job.subject_id)
            jobs.finish_job(tx, job)
            if version.state == "ready":
                if error:
                    rereads.record_failure(tx, version.id, tasks.EXTRACTOR_VERSION, error.code)
                if file_report:
                    document_warnings.replace_warnings(version, "file", file_report.warnings)
                _store_contents(tx, version, contents)
                _advance_version(tx, version, job.last_page + 1)
        self._add_jobs()

    def mark_failed(self, job: JobRow, error: FolioscopeError) -> None:
        if job.kind in _INGESTION_KINDS:
            self._ingest_handler.mark_failed(job, error)
            return
        with self._db.write() as tx:
            jobs.finish_job(tx, job)
            rereads.record_failure(tx, job.subject_id, tasks.EXTRACTOR_VERSION, error.code)

    def _add_jobs(self) -> None:
        with self._db.read() as tx:  # the usual case needs no write lock
            if not _select_next_versions(tx):
                return
        with self._db.write() as tx:
            acquire_advisory_lock(tx, "rereads")
            for version_id in _select_next_versions(tx):
                rereads.add_job(tx, rereads.REREAD, version_id, range(1, PAGES_PER_JOB + 1))

    def _read_file_report(self, version: VersionRow) -> FileReport:
        with self._blobs.open_local_copy(version.rendition_sha256) as path:
            return self._renderer.run(run_with_report, functools.partial(tasks.count_pages, path))[1]

    def _read_pages(
        self, version: VersionRow, rows: Sequence[PageRow]
    ) -> tuple[dict[int, PageContent], UnreadableFileError | None]:
        """The content of each page that could be read, and the last error among the others."""
        contents, last_error = {}, None
        warned_pages = {page for warning in document_warnings.get_warnings(version, "pages") for page in warning.pages}
        with self._blobs.open_local_copy(version.rendition_sha256) as path:
            for row in rows:
                # A page with a warning is incomplete, so its OCR words are not reused.
                previous = None if row.number in warned_pages else pages.load_layout(row).get_content()
                try:
                    contents[row.number] = self._renderer.run(tasks.read_page, path, row.number, previous)[0]
                except UnreadableFileError as error:
                    log.warning("page_not_reread", page=row.number, code=error.code)
                    last_error = error
        return contents, last_error


def get_reread_progress(tx: Transaction) -> RereadProgress:
    failures = rereads.get_failures(tx, tasks.EXTRACTOR_VERSION)
    return RereadProgress(
        extractor_version=tasks.EXTRACTOR_VERSION,
        documents_pending=max(rereads.count_outdated_versions(tx, tasks.EXTRACTOR_VERSION) - len(failures), 0),
        documents_failed=len(failures),
        failures=dict(itertools.islice(failures.items(), _MAX_LISTED_FAILURES)),
    )


def reread_for_new_ocr_models(db: Database) -> None:
    """If an OCR model was installed since the last start, mark the pages that lacked a model as outdated."""
    try:
        scripts = set(tesseract.list_models())
    except tesseract.TesseractError:  # `folioscope doctor` reports it
        return
    with db.write() as tx:
        acquire_advisory_lock(tx, "rereads")
        if rereads.record_ocr_scripts(tx, scripts):
            for version_id in document_warnings.list_version_ids_with_warnings(tx):
                _mark_outdated(tx, documents.lock_version(tx, version_id), tesseract.MODEL_MISSING)


def mark_index_update_failed(db: Database, job: JobRow, error: FolioscopeError) -> None:
    with db.write() as tx:
        version = documents.lock_version(tx, job.subject_id)
        jobs.finish_job(tx, job)
        pages.set_extractor_version(tx, version.id, range(job.first_page, job.last_page + 1), _STALE_INDEX_ENTRY)
        rereads.record_failure(tx, version.id, tasks.EXTRACTOR_VERSION, error.code)


def _mark_outdated(tx: Transaction, version: VersionRow, warning_code: str) -> None:
    for warning in document_warnings.get_warnings(version, "pages"):
        for page in warning.pages if warning.code == warning_code else ():
            pages.set_extractor_version(tx, version.id, range(page, page + 1), tasks.EXTRACTOR_VERSION - 1)
            version.extractor_version = min(version.extractor_version, tasks.EXTRACTOR_VERSION - 1)


def _select_next_versions(tx: Transaction) -> Sequence[str]:
    free_count = MAX_CONCURRENT_VERSIONS - jobs.count_jobs(tx, rereads.READ_QUEUE)
    return rereads.find_unscheduled_versions(tx, tasks.EXTRACTOR_VERSION, free_count) if free_count > 0 else []


def _store_contents(tx: Transaction, version: VersionRow, contents: Mapping[int, PageContent]) -> None:
    """Update the page rows, warnings and title, and add a job for each index entry that this outdates."""
    previous_title, changed_numbers = version.title, set()
    warnings = [warning for content in contents.values() for warning in content.warnings]
    document_warnings.replace_page_warnings(version, contents, warnings)
    for row in pages.get_pages(tx, [(version.id, number) for number in contents]).values():
        if _replace_words(row, contents[row.number]) or row.extractor_version == _STALE_INDEX_ENTRY:
            changed_numbers.add(row.number)
        row.extractor_version = tasks.EXTRACTOR_VERSION
        if row.number == 1:
            version.title = extract_title(pages.load_layout(row).get_words())
    all_numbers = range(1, (version.pages or 0) + 1) if version.title != previous_title else ()
    # The title is among each page's terms.
    unchanged_numbers = [number for number in all_numbers if number not in changed_numbers]
    for kind, page_numbers in ((rereads.REEMBED, sorted(changed_numbers)), (rereads.RETITLE, unchanged_numbers)):
        for page_range in _group_into_ranges(page_numbers):
            rereads.add_job(tx, kind, version.id, page_range)


def _replace_words(row: PageRow, content: PageContent) -> bool:
    """Store `content` in the frame of the row's page image. Returns whether its text or label changed."""
    previous = pages.load_layout(row)
    quarter_turns = previous.quarter_turns - content.quarter_turns
    words = tuple(word._replace(box=rotate_box(word.box, quarter_turns).round_coordinates()) for word in content.words)
    content = content.model_copy(
        update={"words": words, "size": previous.size, "quarter_turns": previous.quarter_turns}
    )
    row.content = pages.build_page_row(row.version_id, row.number, content, str(row.image_sha256)).content
    current = pages.load_layout(row)
    return (current.text, current.label) != (previous.text, previous.label)


def _group_into_ranges(page_numbers: Sequence[int]) -> list[range]:
    ranges: list[range] = []
    for number in page_numbers:
        if ranges and ranges[-1].stop == number and len(ranges[-1]) < _RETITLE_PAGES_PER_JOB:
            ranges[-1] = range(ranges[-1].start, number + 1)
        else:
            ranges.append(range(number, number + 1))
    return ranges


def _advance_version(tx: Transaction, version: VersionRow, next_page: int) -> None:
    """A job past the last page reads nothing. It keeps the version outdated until its index updates are done."""
    tx.flush()
    if next_page <= (version.pages or 0) or rereads.has_index_job(tx, version.id):
        rereads.add_job(tx, rereads.REREAD, version.id, range(next_page, next_page + PAGES_PER_JOB))
    else:
        min_version = pages.get_min_extractor_version(tx, version.id)
        version.extractor_version = tasks.EXTRACTOR_VERSION if min_version is None else max(min_version, 1)
