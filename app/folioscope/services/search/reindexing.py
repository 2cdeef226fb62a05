"""Rebuilds the index from the stored pages while the old index serves, then cuts over and drops the old one."""

from collections.abc import Callable, Sequence

from folioscope.domain.access import Principal
from folioscope.domain.errors import ConflictError, FolioscopeError, deserialize_error
from folioscope.schemas.operations import EmbedderSpec, IndexStatus, RebuildProgress, ReindexRequest
from folioscope.services.audit.log import AuditLog
from folioscope.services.documents.ingest_job import PAGES_PER_JOB
from folioscope.services.documents.reread_job import get_reread_progress
from folioscope.services.jobs.retries import JobNotifier
from folioscope.services.search.index_registry import (
    IndexProvider,
    IndexRebuild,
    IndexRecord,
    IndexRegistry,
    RetiredIndex,
    build_record,
    get_default_storage,
    get_registry,
    lock_registry,
    read_registry,
    save_registry,
)
from folioscope.store import snapshots
from folioscope.store.database import Database, Transaction
from folioscope.store.queries import jobs, rebuilds, rereads
from folioscope.store.rows import JobRow, generate_id

_MAX_QUEUED_JOBS = 32  # bounds the number of rebuild jobs that a new document waits for
SpecResolver = Callable[[EmbedderSpec, ReindexRequest], EmbedderSpec]


class ReindexService:
    def __init__(
        self,
        db: Database,
        indexes: IndexProvider,
        resolve_spec: SpecResolver,
        notifier: JobNotifier,
        audit_log: AuditLog,
        lease_s: float,
    ) -> None:
        self._db, self._indexes, self._resolve_spec, self._notifier = db, indexes, resolve_spec, notifier
        self._audit_log, self._lease_s = audit_log, lease_s

    def get_status(self, principal: Principal) -> IndexStatus:
        principal.require_global_admin()
        with self._db.read() as tx:
            registry = get_registry(tx)
            progress = self._get_progress(tx, registry.rebuild) if registry.rebuild else None
            reread = get_reread_progress(tx)
        current = registry.current
        return IndexStatus(
            name=current.name if current else None,
            embedder=current.embedder if current else None,
            storage=current.storage if current else None,
            rebuild=progress,
            indexes_to_drop=len(registry.retired),
            reread=reread,
        )

    def start_rebuild(self, principal: Principal, request: ReindexRequest) -> IndexStatus:
        """Start a rebuild, or resume the one in progress."""
        principal.require_global_admin()
        with self._db.write() as tx:
            registry = lock_registry(tx)
            if (current := registry.current) is None:
                hint = "Set FOLIOSCOPE_EMBEDDER_MODEL if you want another embedder, and add documents."
                raise ConflictError("no_index", "There is no index yet.", hint)
            rebuild = registry.rebuild
            base = rebuild or current
            spec = self._resolve_spec(base.spec, request)
            default_storage = get_default_storage(spec.loader)
            storage = request.storage or (
                base.storage if default_storage == get_default_storage(base.spec.loader) else default_storage
            )
            if rebuild is None:
                last_id, page_count = rebuilds.get_indexed_extent(tx)
                rebuild = IndexRebuild(
                    id=generate_id("index"), spec=spec, storage=storage, last_version_id=last_id, pages=page_count
                )
                rebuilds.add_job(tx, rebuild.id, 1, 0)  # an empty page range: the job only loads the embedder
                self._audit_log.append(tx, "reindex", principal.key_id, None, rebuild.id, model=spec.model)
            elif (spec, storage) != (rebuild.spec, rebuild.storage):
                message = f"Another rebuild, with {rebuild.spec.model}, is in progress."
                raise ConflictError("rebuild_under_way", message, "Resume it, or run `folioscope reindex --cancel`.")
            rereads.clear_failures(tx)
            for job in rebuild.failed:
                rebuilds.add_job(tx, *job)
            _save_rebuild(tx, registry, rebuild, failed=(), error=None)
        status = self.get_status(principal)
        self._notifier.notify_workers("embed")
        return status

    def cancel_rebuild(self, principal: Principal) -> None:
        principal.require_global_admin()
        with self._db.write() as tx:
            registry = lock_registry(tx)
            if rebuild := registry.rebuild:
                rebuilds.delete_waiting_jobs(tx)
                save_registry(tx, switch_index(tx, registry, registry.current))
                self._audit_log.append(tx, "reindex_cancelled", principal.key_id, None, rebuild.id)

    def get_target_index(self) -> IndexRecord | None:
        """Return the rebuild's target index. The first worker to load its embedder writes its record."""
        with self._db.write() as tx:
            rebuild = lock_registry(tx, shared=True).rebuild
        if rebuild is None or rebuild.record:
            return rebuild.record if rebuild else None
        record = build_record(self._indexes.load(rebuild.spec).card, rebuild.spec, rebuild.storage)
        with self._db.write() as tx:
            registry = lock_registry(tx)
            if registry.rebuild and registry.rebuild.id == rebuild.id and not registry.rebuild.record:
                _save_rebuild(tx, registry, registry.rebuild, record=record)
        return self.get_target_index()

    def mark_failed(self, job: JobRow, error: FolioscopeError) -> None:
        """Pause the rebuild. The document is not marked failed, and the old index keeps serving it."""
        with self._db.write() as tx:
            registry = lock_registry(tx)
            jobs.finish_job(tx, job)
            if rebuild := registry.rebuild:
                failed = (*rebuild.failed, (job.subject_id, job.first_page, job.last_page))
                _save_rebuild(tx, registry, rebuild, failed=failed, error=error.to_record())

    def advance_rebuild(self) -> None:
        """Enqueue more pages, cut over when none remain, and drop retired indexes. Safe to call from any process."""
        registry = read_registry(self._db)
        if registry.rebuild:
            self.enqueue_pages()
        if registry.retired:
            self._drop_retired_indexes(registry.retired)

    def enqueue_pages(self) -> None:
        if self._enqueue_or_switch():
            self._notifier.notify_workers("embed", 2)

    def _enqueue_or_switch(self) -> bool:
        with self._db.write() as tx:
            registry = lock_registry(tx)
            rebuild = registry.rebuild
            if rebuild is None or rebuild.record is None or rebuild.error:
                return False
            backlog_count, _ = rebuilds.count_backlog(tx)
            ranges = (
                _list_next_ranges(tx, rebuild, _MAX_QUEUED_JOBS - backlog_count)
                if backlog_count < _MAX_QUEUED_JOBS
                else []
            )
            for page_range in ranges:
                rebuilds.add_job(tx, *page_range)
            if ranges:
                queued_count = rebuild.pages_queued + sum(last - first + 1 for _, first, last in ranges)
                _save_rebuild(tx, registry, rebuild, position=(ranges[-1][0], ranges[-1][2]), pages_queued=queued_count)
            elif not backlog_count:
                save_registry(tx, switch_index(tx, registry, rebuild.record))
            return bool(ranges)

    def _drop_retired_indexes(self, retired: Sequence[RetiredIndex]) -> None:
        with self._db.read() as tx:
            if snapshots.is_index_pinned(tx):
                return
            running_claims = set(rebuilds.list_running_claims(tx))
        for retired_index in (
            retired_index for retired_index in retired if running_claims.isdisjoint(retired_index.claims)
        ):
            self._indexes.open(retired_index.record).drop()
            with self._db.write() as tx:
                registry = lock_registry(tx)
                remaining = tuple(other for other in registry.retired if other != retired_index)
                save_registry(tx, registry.model_copy(update={"retired": remaining}))

    def _get_progress(self, tx: Transaction, rebuild: IndexRebuild) -> RebuildProgress:
        has_worker = rebuilds.QUEUE in jobs.count_live_slots(tx, self._lease_s)
        remaining_page_count = rebuilds.count_backlog(tx)[1] + sum(
            last - first + 1 for _, first, last in rebuild.failed
        )
        return RebuildProgress(
            embedder=rebuild.spec,
            pages_done=max(rebuild.pages_queued - remaining_page_count, 0),
            pages=max(rebuild.pages, rebuild.pages_queued),
            error=str(deserialize_error(**rebuild.error)) if rebuild.error else None,
            waiting_for=None if has_worker else "No live worker serves the queue embed.",
        )


def switch_index(tx: Transaction, registry: IndexRegistry, current: IndexRecord | None) -> IndexRegistry:
    """Return a registry in which `current` serves and every other index is retired."""
    claims = rebuilds.list_running_claims(tx)
    retired = [RetiredIndex(record=record, claims=claims) for record in registry.active_records if record != current]
    return IndexRegistry(current=current, retired=(*registry.retired, *retired))


def _save_rebuild(tx: Transaction, registry: IndexRegistry, rebuild: IndexRebuild, **changes: object) -> None:
    save_registry(tx, registry.model_copy(update={"rebuild": rebuild.model_copy(update=changes)}))


def _list_next_ranges(tx: Transaction, rebuild: IndexRebuild, limit: int) -> list[tuple[str, int, int]]:
    position_id, position_page = rebuild.position
    ranges: list[tuple[str, int, int]] = []
    for version in rebuilds.list_versions_in_range(tx, position_id, rebuild.last_version_id, limit + 1):
        start, page_count = position_page + 1 if version.id == position_id else 1, version.pages or 0
        first_pages = range(start, page_count + 1, PAGES_PER_JOB)[: limit - len(ranges)]
        ranges += [(version.id, first, min(first + PAGES_PER_JOB - 1, page_count)) for first in first_pages]
    return ranges
