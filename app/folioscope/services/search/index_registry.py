"""The registry of indexes and their configurations. An index's record determines which embedder a process loads."""

import secrets
from typing import Protocol

from folioscope.domain.embedding import Embedder
from folioscope.domain.errors import ConfigurationError
from folioscope.domain.values import EmbedderCard, FrozenModel
from folioscope.retrieval.index import PageIndex, Storage, compute_point_id
from folioscope.retrieval.vectors import LAYOUT_VERSION
from folioscope.schemas.operations import EmbedderLoader, EmbedderSpec
from folioscope.store.database import Database, Transaction, acquire_advisory_lock
from folioscope.store.queries import documents, installation_settings, pages
from folioscope.store.rows import Json


class IndexConfig(FrozenModel):
    """All parameters that determine an index's vectors."""

    embedder: EmbedderCard
    spec: EmbedderSpec
    storage: Storage
    layout: int


class IndexRecord(IndexConfig):
    name: str
    """The Qdrant collection or directory name. Stored, not derived, so that a new field cannot orphan the index."""


def generate_index_name() -> str:
    """Random, so that installations can share a Qdrant server."""
    return f"folioscope-{secrets.token_hex(8)}"


class IndexRebuild(FrozenModel):
    """The state of a rebuild, whose index will replace the current one."""

    id: str
    spec: EmbedderSpec
    storage: Storage
    record: IndexRecord | None = None
    """Set once a worker has loaded the embedder."""
    last_version_id: str
    """Later versions are copied as they are ingested."""
    position: tuple[str, int] = ("", 0)
    """The last version id and page number for which a job was enqueued."""
    pages: int
    pages_queued: int = 0
    failed: tuple[tuple[str, int, int], ...] = ()
    """The subject, first page and last page of each failed job."""
    error: Json | None = None


class RetiredIndex(FrozenModel):
    record: IndexRecord
    claims: tuple[str, ...]
    """Job claims that were running when the index was retired, and so may still write to it."""


class IndexRegistry(FrozenModel):
    current: IndexRecord | None = None
    rebuild: IndexRebuild | None = None
    retired: tuple[RetiredIndex, ...] = ()

    @property
    def active_records(self) -> list[IndexRecord]:
        return [record for record in (self.current, self.rebuild and self.rebuild.record) if record]


class IndexProvider(Protocol):
    """One process's access to indexes and their embedders."""

    def open(self, record: IndexRecord) -> PageIndex: ...

    def load(self, spec: EmbedderSpec) -> Embedder: ...

    def load_embedder(self, record: IndexRecord) -> Embedder:
        """Raises ConfigurationError if the loaded embedder does not match `record`."""

    def ensure_current_record(self) -> IndexRecord:
        """Return the current record. If there is none, register one for the configured embedder."""


def get_registry(tx: Transaction) -> IndexRegistry:
    stored = installation_settings.get_values(tx, ["index", "other indexes"])
    return IndexRegistry.model_validate({**stored.get("other indexes", {}), "current": stored.get("index")})


def lock_registry(tx: Transaction, *, shared: bool = False) -> IndexRegistry:
    """Lock order: after a document's lock, and before the audit log's."""
    acquire_advisory_lock(tx, "indexes", shared=shared)
    return get_registry(tx)


def save_registry(tx: Transaction, registry: IndexRegistry) -> None:
    if registry.current:
        installation_settings.set_value(tx, "index", registry.current.model_dump(mode="json"))
    installation_settings.set_value(tx, "other indexes", registry.model_dump(mode="json", exclude={"current"}))


def read_registry(db: Database) -> IndexRegistry:
    with db.read() as tx:
        return get_registry(tx)


def read_current_record(db: Database) -> IndexRecord | None:
    with db.read() as tx:
        return get_current_record(tx)


def get_current_record(tx: Transaction) -> IndexRecord | None:
    stored = installation_settings.get_value(tx, "index")
    return IndexRecord.model_validate(stored) if stored else None


def get_default_storage(loader: EmbedderLoader) -> Storage:
    """A text model's token vectors are nearly parallel, so they need more precision than uint8."""
    return "float16" if loader == "text" else "uint8"


def build_record(card: EmbedderCard, spec: EmbedderSpec, storage: Storage) -> IndexRecord:
    pinned_spec = spec.model_copy(update={"revision": spec.revision or card.model.revision})
    return IndexRecord(
        embedder=card, spec=pinned_spec, storage=storage, layout=LAYOUT_VERSION, name=generate_index_name()
    )


def register_first_index(db: Database, candidate: IndexRecord) -> IndexRecord:
    """Register `candidate` unless an index exists, and return the current record."""
    with db.write() as tx:
        if current := lock_registry(tx).current:
            return current
        save_registry(tx, IndexRegistry(current=candidate))
    return candidate


def is_index_incomplete(db: Database, indexes: IndexProvider, record: IndexRecord) -> bool:
    """Whether the index lacks a searchable page. One probe suffices, since no page is added to an incomplete index."""
    with db.read() as tx:
        page = pages.find_searchable_page(tx)
    if page is None or indexes.open(record).fetch([compute_point_id(*page)]):
        return False
    with db.read() as tx:  # the version may have just been retired, or a cutover may have happened
        return documents.get_version(tx, page[0]).state == "ready" and get_current_record(tx) == record


def require_matching_embedder(record: IndexRecord, card: EmbedderCard) -> None:
    hint = "Rebuild it from the stored pages with `folioscope reindex`."
    if record.layout != LAYOUT_VERSION:
        raise ConfigurationError(
            "index_mismatch", "The index was built by a release that stores pages differently.", hint
        )
    if record.embedder != card:
        message = f"The index was built with {record.embedder.model_dump_json()}, not {card.model_dump_json()}."
        raise ConfigurationError("index_mismatch", message, hint)
