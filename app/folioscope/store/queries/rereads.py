"""The jobs that read outdated versions again, and the record of those that failed.

A worker takes a job of `NAME-background` only when its queue NAME has none that is due. Workers of a release without
these queues never take one, so a rolling upgrade is safe.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, func, select

from folioscope.store.database import Transaction
from folioscope.store.queries import installation_settings
from folioscope.store.rows import InstallationSettingRow, JobRow, VersionRow

READ_QUEUE, INDEX_QUEUE = "ingest-background", "embed-background"
REREAD, REEMBED, RETITLE = "reread", "reembed", "retitle"
"""Job kinds: read pages again; embed pages whose words changed; update the terms of pages whose title changed."""
AWAIT_CONVERSION, READ_CONVERSION = "await_conversion", "read_conversion"
"""Job kinds for a file that is converted again, besides open and embed. Unlike read, the second yields to uploads."""
_FAILURE_PREFIX = "reread failure/"
_OCR_SCRIPTS_KEY = "ocr scripts"


def add_job(tx: Transaction, kind: str, version_id: str, numbers: range) -> None:
    queue = INDEX_QUEUE if kind in (REEMBED, RETITLE, "embed") else READ_QUEUE
    tx.add(JobRow(kind=kind, queue=queue, subject_id=version_id, first_page=numbers[0], last_page=numbers[-1]))


def has_index_job(tx: Transaction, version_id: str) -> bool:
    return (
        tx.scalar(select(JobRow.id).where(JobRow.subject_id == version_id, JobRow.queue == INDEX_QUEUE).limit(1))
        is not None
    )


def find_unscheduled_versions(tx: Transaction, extractor_version: int, limit: int) -> Sequence[str]:
    """Ids of outdated versions that have neither a re-read job nor a recorded failure."""
    has_job = VersionRow.id.in_(select(JobRow.subject_id).where(JobRow.queue == READ_QUEUE))
    has_failed = select(InstallationSettingRow.name).where(_is_failure(extractor_version)).exists()
    return tx.scalars(
        select(VersionRow.id).where(_is_outdated(extractor_version), ~has_job, ~has_failed).limit(limit)
    ).all()


def count_outdated_versions(tx: Transaction, extractor_version: int) -> int:
    return tx.scalar(select(func.count()).where(_is_outdated(extractor_version))) or 0


def record_failure(tx: Transaction, version_id: str, extractor_version: int, error_code: str) -> None:
    """Stores the code alone: a message could quote the document, and erasure does not reach these rows."""
    installation_settings.set_value(tx, f"{_FAILURE_PREFIX}{extractor_version}/{version_id}", {"code": error_code})


def get_failures(tx: Transaction, extractor_version: int) -> dict[str, str]:
    """The error code by document id, for versions that are still searchable and outdated."""
    query = select(VersionRow.document_id, InstallationSettingRow.value).join(
        InstallationSettingRow, _is_failure(extractor_version)
    )
    return {
        document_id: value["code"] for document_id, value in tx.execute(query.where(_is_outdated(extractor_version)))
    }


def clear_failures(tx: Transaction) -> None:
    tx.execute(delete(InstallationSettingRow).where(InstallationSettingRow.name.startswith(_FAILURE_PREFIX)))


def record_ocr_scripts(tx: Transaction, scripts: set[str]) -> bool:
    """Whether any of `scripts` is new. The record only grows, since the processes of a cluster may differ."""
    known_scripts = set((installation_settings.get_value(tx, _OCR_SCRIPTS_KEY) or {}).get("scripts", ()))
    if has_new_script := not scripts <= known_scripts:
        installation_settings.set_value(tx, _OCR_SCRIPTS_KEY, {"scripts": sorted(scripts | known_scripts)})
    return has_new_script


def _is_outdated(extractor_version: int) -> ColumnElement[bool]:
    return (VersionRow.state == "ready") & (VersionRow.extractor_version < extractor_version)


def _is_failure(extractor_version: int) -> ColumnElement[bool]:
    return InstallationSettingRow.name == f"{_FAILURE_PREFIX}{extractor_version}/" + VersionRow.id
