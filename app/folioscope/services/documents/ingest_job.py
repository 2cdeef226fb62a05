"""Handles the `ingest` queue: opens files, then renders and reads their pages in independent ranges."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from folioscope.domain.errors import FolioscopeError, UnreadableFileError
from folioscope.domain.pages import DocumentWarning
from folioscope.ingest import tasks
from folioscope.ingest.detection import needs_conversion
from folioscope.ingest.renderer import Renderer, RendererCrashError
from folioscope.ingest.reporting import FileReport, run_with_report
from folioscope.retrieval.vectors import extract_title
from folioscope.services.documents import versions
from folioscope.services.documents.version_blobs import store_version_blob
from folioscope.services.jobs.retries import JobNotifier
from folioscope.store.blobs import BlobStore, translate_storage_errors
from folioscope.store.database import Database, Transaction
from folioscope.store.queries import document_warnings, documents, jobs, pages, rereads
from folioscope.store.rows import JobRow, PageRow, VersionRow

PAGES_PER_JOB = 8
_MAX_CRASHES_PER_JOB = 2  # more indicate a faulty file, and each further page would cost a timeout


class IngestJobHandler:
    def __init__(
        self,
        db: Database,
        blobs: BlobStore,
        renderer: Renderer,
        notifier: JobNotifier,
        max_pages: int,
        conversion_timeout_s: float,
    ) -> None:
        self._db, self._blobs, self._renderer, self._notifier = db, blobs, renderer, notifier
        self._max_pages, self._conversion_timeout_s = max_pages, conversion_timeout_s

    def run(self, claimed_jobs: Sequence[JobRow]) -> None:
        [job] = claimed_jobs
        with self._db.write() as tx:
            version = documents.lock_version(tx, job.subject_id)
            if version.state not in documents.UNFINISHED_STATES:
                jobs.finish_job(tx, job)
                return
            version.state = "processing"
        is_open_job = job.kind == "open"
        page_numbers = range(1, 2) if is_open_job else range(job.first_page, job.last_page + 1)
        is_conversion = is_open_job and needs_conversion(version.media_type)
        rendition_sha256, conversion_report = (
            self._convert_to_pdf(version) if is_conversion else (version.rendition_sha256, FileReport())
        )
        with self._blobs.open_local_copy(rendition_sha256) as path:
            page_count, file_report = self._count_pages(path) if is_open_job else (0, FileReport())
            rows, page_warnings = self._read_pages(path, version.id, page_numbers)
        later_ranges = [
            range(first, min(first + PAGES_PER_JOB, page_count + 1))
            for first in range(2, page_count + 1, PAGES_PER_JOB)
        ]
        with self._db.write() as tx:
            version = documents.lock_version(tx, job.subject_id)
            jobs.finish_job(tx, job)
            if version.state != "processing":
                return
            tx.add_all(rows)
            _enqueue_next_jobs(tx, job, page_numbers, later_ranges)
            document_warnings.replace_page_warnings(version, page_numbers, page_warnings)
            if is_open_job:
                document_warnings.replace_warnings(version, "conversion", conversion_report.warnings)
                document_warnings.replace_warnings(version, "file", file_report.warnings)
                version.encoding = conversion_report.encoding or version.encoding
                version.pages, version.rendition_sha256 = page_count, rendition_sha256
                version.title = extract_title(pages.load_layout(rows[0]).get_words()) if rows[0].content else ""
        self._notifier.notify_workers("embed")
        self._notifier.notify_workers("ingest", len(later_ranges))

    def mark_failed(self, job: JobRow, error: FolioscopeError) -> None:
        versions.fail_job(self._db, job, error)

    def _convert_to_pdf(self, version: VersionRow) -> tuple[str, FileReport]:
        """Store the PDF rendition that the pages are rendered from. Returns its SHA-256 and the converter's report."""
        encoding = version.encoding if version.is_encoding_declared else None
        with (
            translate_storage_errors(),
            self._blobs.open_local_copy(version.sha256) as path,
            tempfile.TemporaryDirectory(prefix="folioscope-", ignore_cleanup_errors=True) as directory,
        ):
            conversion = functools.partial(
                tasks.convert_to_pdf, path, version.media_type, Path(directory), encoding, version.name
            )
            try:
                pdf, report = self._renderer.run_with_timeout(
                    self._conversion_timeout_s, functools.partial(run_with_report, conversion)
                )
            except TimeoutError as error:
                message = f"Converting the file to PDF took more than {self._conversion_timeout_s:g} s."
                hint = "Export it as PDF, split it, or raise FOLIOSCOPE_LIMITS_CONVERSION_S."
                raise UnreadableFileError("conversion_timeout", message, hint) from error
            with pdf.open("rb") as file:
                return store_version_blob(self._db, self._blobs, version.id, file), report

    def _count_pages(self, path: Path) -> tuple[int, FileReport]:
        page_count, report = self._renderer.run(run_with_report, functools.partial(tasks.count_pages, path))
        if page_count > self._max_pages:
            message = f"The document has {page_count:,} pages, and the limit is {self._max_pages:,}."
            raise UnreadableFileError("too_many_pages", message, "Split it, or raise FOLIOSCOPE_LIMITS_PAGES.")
        return page_count, report

    def _read_pages(
        self, path: Path, version_id: str, page_numbers: range
    ) -> tuple[list[PageRow], list[DocumentWarning]]:
        rows, warnings, crash_count = [], [], 0
        for page_number in page_numbers:
            try:
                content, image = self._renderer.run(tasks.read_page, path, page_number)
            except UnreadableFileError as error:
                crash_count += isinstance(error, RendererCrashError)
                if crash_count > _MAX_CRASHES_PER_JOB:
                    raise
                rows.append(PageRow(version_id=version_id, number=page_number, problem=error.message))
                warnings.append(DocumentWarning(code="page_unreadable", message=error.message, pages=(page_number,)))
            else:
                warnings += content.warnings
                image_sha256 = store_version_blob(self._db, self._blobs, version_id, image.data)
                rows.append(pages.build_page_row(version_id, page_number, content, image_sha256))
            rows[-1].extractor_version = tasks.EXTRACTOR_VERSION
        return rows, warnings


def _enqueue_next_jobs(tx: Transaction, job: JobRow, embed_range: range, read_ranges: Sequence[range]) -> None:
    """The new jobs use the background queues if `job` did."""
    is_background = job.queue == rereads.READ_QUEUE
    (rereads.add_job if is_background else jobs.enqueue_job)(tx, "embed", job.subject_id, embed_range)
    for page_numbers in read_ranges:
        if is_background:
            rereads.add_job(tx, rereads.READ_CONVERSION, job.subject_id, page_numbers)
        else:
            jobs.enqueue_job(tx, "read", job.subject_id, page_numbers)
