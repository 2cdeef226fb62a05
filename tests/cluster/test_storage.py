"""Behavior in which PostgreSQL and S3 could differ from SQLite and a local directory."""

import contextlib
import io
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from folioscope.domain.errors import ConfigurationError, ServiceUnavailableError
from folioscope.runtime.broker import build_celery_app
from folioscope.store import database
from folioscope.store.blobs import BlobStore
from folioscope.store.database import Database, acquire_advisory_lock
from folioscope.store.migrations import is_orm_object
from folioscope.store.rows import BaseRow
from tests.cluster.cluster_fixture import REPORT_PDF, make_numbered_pdf
from tests.service import build_auth_header, wait_until

pytestmark = pytest.mark.cluster


@pytest.fixture
def db(cluster):
    with contextlib.closing(Database(cluster.env["FOLIOSCOPE_DATABASE_URL"])) as db:
        yield db


@pytest.fixture
def s3_env(cluster, monkeypatch):
    for name in {name for name in (*os.environ, *cluster.env) if name.startswith("AWS_")}:
        monkeypatch.setenv(name, cluster.env[name]) if name in cluster.env else monkeypatch.delenv(name)


@pytest.mark.parametrize("connect", [Database, build_celery_app])
@pytest.mark.parametrize("url", ["user:hunter2@host", "mysql://user:hunter2@127.0.0.1/name"])
def test_url_with_wrong_scheme_is_rejected_and_not_quoted(connect, url):
    with pytest.raises(ConfigurationError, match="Write it like") as raised:
        connect(url)
    assert "hunter2" not in str(raised.value)


def test_migrations_match_the_orm_schema(db):
    db.migrate()
    with db.read() as tx:
        context = MigrationContext.configure(
            tx.connection(), opts={"compare_type": True, "include_name": is_orm_object}
        )
        assert compare_metadata(context, BaseRow.metadata) == []


def test_idle_write_transaction_loses_its_locks(db, monkeypatch):
    monkeypatch.setattr(database, "IDLE_WRITER_S", 1)
    with pytest.raises(ServiceUnavailableError), db.write() as idle_tx:
        acquire_advisory_lock(idle_tx, "a document")
        with db.write() as other_tx:
            acquire_advisory_lock(other_tx, "a document")  # returns only once the server has ended the first


def test_metadata_filters(service, collection):
    metadata_by_name = {
        "a.pdf": {"year": 2024, "tags": ["red", "old"], "signed": "2024-03-01", "final": True},
        "b.pdf": {"year": 2025.5, "tags": "red", "signed": "2025-11-30", "final": False},
        "c.pdf": {"year": "2024", "owner": "O'Neil %_ 工作"},
    }
    ids = [
        service.submit_document(make_numbered_pdf(1), n, collection=collection, metadata=json.dumps(m))
        for n, m in metadata_by_name.items()
    ]
    assert [service.wait_for_document(document_id)["metadata"] for document_id in ids] == list(
        metadata_by_name.values()
    )

    def search_names(**filter):
        return sorted(hit["document_name"][0] for hit in service.search("mill", collection=collection, filter=filter))

    assert search_names(year=2024) == ["a"]
    assert search_names(year=["2024", 2025.5]) == ["b", "c"]
    assert search_names(year={"gte": 2025, "lte": 2**53}) == ["b"]
    assert search_names(signed={"lte": "2024-12-31"}) == ["a"]
    assert search_names(tags="red", final=False) == ["b"]
    assert search_names(owner="O'Neil %_ 工作") == ["c"]
    assert search_names(owner="O%") == []


def test_concurrent_uploads_of_one_file_create_one_document(service, collection):
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: service.submit_document(make_numbered_pdf(1), collection=collection), range(8)))
    assert [service.wait_for_document(document_id)["version"] for document_id in ids] == [1]


def test_keys_and_rate_limits_are_shared_between_api_replicas(cluster, service, collection):
    def get_status(api, key):
        return api.http.get("/documents", params={"collection": collection}, headers=key).status_code

    service.ingest(REPORT_PDF, collection=collection)
    process, second_api = cluster.create_api("second-api")
    process.start()
    try:
        process.wait_until_up()
        created_key = service.post("/keys", role="app", collections=[collection])
        key = build_auth_header(created_key["key"])
        assert (get_status(second_api, key), get_status(second_api, service.create_key("app", ["other"]))) == (200, 404)
        assert second_api.upload(REPORT_PDF, headers=key, collection=collection).status_code == 403
        service.http.delete(f"/keys/{created_key['id']}").raise_for_status()
        assert get_status(second_api, key) == 401

        limited = service.create_key("app", [collection], requests_per_minute=5)
        wait_until(lambda: time.time() % 60 < 30)  # the count starts again each minute
        with ThreadPoolExecutor(12) as pool:
            statuses = sorted(pool.map(lambda api: get_status(api, limited), [service, second_api] * 6))
        assert statuses == [200] * 5 + [429] * 7
    finally:
        process.kill()


def test_multipart_blob_round_trips_and_is_downloaded_once(cluster, s3_env):
    def get_local_path(sha256):
        with blobs.open_local_copy(sha256) as path:
            return path

    blobs, content = BlobStore(cluster.env["FOLIOSCOPE_BLOB_URL"]), os.urandom(12 * 2**20)
    sha256 = blobs.put(io.BytesIO(content))
    assert blobs.get(sha256) == b"".join(blobs.stream(sha256)) == content
    with ThreadPoolExecutor(4) as pool:
        [copy] = set(pool.map(get_local_path, [sha256] * 4))
    assert copy.read_bytes() == content
    blobs.clear_download_cache()
    assert not copy.exists()


def test_wrong_s3_secret_is_an_outage_that_mentions_credentials(cluster, s3_env, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    blobs = BlobStore(cluster.env["FOLIOSCOPE_BLOB_URL"])
    for action in (blobs.check, lambda: blobs.put(b"page")):
        with pytest.raises(ServiceUnavailableError, match="credentials"):
            action()
