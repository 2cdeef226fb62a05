import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import select

from folioscope.cli.commands.backup import save_backup
from folioscope.client import Client
from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.tasks import EXTRACTOR_VERSION
from folioscope.retrieval.vectors import build_query_terms
from folioscope.runtime.restore import restore_installation
from folioscope.services.documents import reread_job
from folioscope.settings import Settings
from folioscope.store.database import Database
from folioscope.store.queries import jobs, rereads
from folioscope.store.rows import PageRow
from tests.fakes import HashEmbedder
from tests.files import make_pdf
from tests.formats.write_fixture import COVERED_TEXT, SIGNING_KEYS
from tests.service import ADMIN_KEY, run_service, wait_until
from tests.services.documents.outdated import (
    SECRET,
    assert_index_matches_rows,
    count_jobs,
    get_searchable_state,
    get_version,
    ingest_with_covered_words,
    mark_all_outdated,
    wait_for_reread,
)
from tests.services.search.embedders import BlockingEmbedder, run_with_embedders

RELEASED_FIXTURE = Path(__file__).parents[2] / "formats/kept/0001-all-features.tar.xz"


@pytest.fixture
def embedder():
    return BlockingEmbedder("old", 32)


@pytest.fixture
def new_embedder():
    return BlockingEmbedder("new", 48)


@pytest.fixture
def service(tmp_path, embedder, new_embedder):
    with run_with_embedders(tmp_path / "data", embedder, new_embedder, signing_keys=SIGNING_KEYS) as service:
        yield service


def block_reembedding(service, embedder):
    """Start the re-read, and return once a page that contains BLOCK is being embedded."""
    embedder.started_event.clear()
    embedder.release_event.clear()
    mark_all_outdated(service.runtime.db)
    assert embedder.started_event.wait(60)


def test_covered_text_is_removed_from_an_installation_of_the_released_version(tmp_path):
    shutil.unpack_archive(RELEASED_FIXTURE, tmp_path, filter="data")
    embedder = HashEmbedder()
    with run_service(tmp_path / "data", embedder=embedder, signing_keys=SIGNING_KEYS) as service:
        assert wait_for_reread(service)["documents_failed"] == 0
        [hit] = service.search(COVERED_TEXT, collection="covered")
        assert COVERED_TEXT not in hit["text"]
        for title, text, term_ids, _ in get_searchable_state(service):
            assert COVERED_TEXT not in title + text
            assert term_ids.isdisjoint(build_query_terms(COVERED_TEXT).indices)
        assert embedder.pages_embedded == 1
        assert service.get("/audit/verify")["valid"]


def test_only_pages_whose_words_changed_are_embedded_again(service, embedder):
    texts = [f"barn\n{SECRET}", *["barn door"] * 8, f"loft\n{SECRET}"]
    document_id = ingest_with_covered_words(service, *texts)
    version, image = get_version(service, document_id), service.http.get(f"/documents/{document_id}/pages/1/image")
    assert SECRET in version.title and version.extractor_version == EXTRACTOR_VERSION
    mark_all_outdated(service.runtime.db)
    assert wait_for_reread(service)["documents_failed"] == 0
    assert_index_matches_rows(service, ["barn", *["barn door"] * 8, "loft"])
    assert embedder.pages_embedded == len(texts) + 2
    assert service.http.get(image.url).content == image.content
    with service.runtime.db.read() as tx:
        assert set(tx.scalars(select(PageRow.extractor_version))) == {EXTRACTOR_VERSION}


def test_jobs_are_bounded_and_documents_stay_searchable(service, embedder, monkeypatch):
    monkeypatch.setattr(reread_job, "MAX_CONCURRENT_VERSIONS", 1)
    ids = [ingest_with_covered_words(service, f"BLOCK {number}\n{SECRET}") for number in range(3)]
    block_reembedding(service, embedder)
    assert service.ingest(make_pdf("upload"))["status"] == "ready"
    assert (count_jobs(service), service.get("/index")["reread"]["documents_pending"]) == (2, 3)
    assert {service.get(f"/documents/{document_id}")["status"] for document_id in ids} == {"ready"}
    assert len(service.search("BLOCK")) == 4
    embedder.release_event.set()
    wait_for_reread(service)
    assert_index_matches_rows(service, ["BLOCK 0", "BLOCK 1", "BLOCK 2", "upload"])


def test_an_upload_is_claimed_before_an_older_reread_job(tmp_path):
    db = Database(tmp_path / "jobs.db")
    db.migrate()
    with db.write() as tx:
        rereads.add_job(tx, rereads.REREAD, "outdated", range(1, 9))
        jobs.enqueue_job(tx, "open", "uploaded")
    for expected in ("uploaded", "outdated"):
        with db.write() as tx:
            assert [job.subject_id for job in jobs.claim_jobs(tx, "ingest", 1)] == [expected]
    db.close()


@pytest.mark.parametrize("change", ["replace", "delete", "erase"])
def test_a_version_that_is_withdrawn_during_its_reread_leaves_the_index(service, embedder, change):
    service.ingest(make_pdf("other"))
    document_id = ingest_with_covered_words(service, f"BLOCK\n{SECRET}")
    block_reembedding(service, embedder)
    with ThreadPoolExecutor() as executor:
        if change == "replace":
            service.ingest(make_pdf("replacement"), replaces=document_id)
        else:
            executor.submit(service.http.delete, f"/documents/{document_id}", params={"erase": change == "erase"})
        wait_until(lambda: all(hit["text"] != "BLOCK" for hit in service.search("BLOCK")))
        embedder.release_event.set()
    wait_for_reread(service)
    expected = ["other", "replacement"] if change == "replace" else ["other"]
    assert_index_matches_rows(service, expected)
    assert service.runtime.open_current_index().count() == len(expected)


def test_a_rebuild_does_not_keep_a_page_that_was_reread_while_it_was_copied(service, new_embedder):
    ingest_with_covered_words(service, f"BLOCK\n{SECRET}")
    embed_pages = new_embedder.embed_pages

    def block_outdated_page(inputs):
        return (embed_pages if SECRET in inputs[0].text else HashEmbedder("new", 48).embed_pages)(inputs)

    new_embedder.embed_pages = block_outdated_page
    new_embedder.release_event.clear()
    service.post("/index/rebuild", model="new")
    assert new_embedder.started_event.wait(60)
    mark_all_outdated(service.runtime.db)
    wait_until(lambda: service.get("/index")["reread"]["documents_pending"] == 0 and count_jobs(service) == 1)
    new_embedder.release_event.set()
    wait_until(lambda: service.get("/index")["rebuild"] is None)
    assert_index_matches_rows(service, ["BLOCK"])


def test_a_backup_taken_during_a_reread_completes_it_after_a_restore(tmp_path, service, embedder):
    ingest_with_covered_words(service, f"BLOCK\n{SECRET}", "barn")
    block_reembedding(service, embedder)
    with Client(service.url, ADMIN_KEY) as client:
        save_backup(client, tmp_path / "backup.tar")
    embedder.release_event.set()
    restore_installation(
        Settings(data_dir=tmp_path / "restored", signing_keys=SIGNING_KEYS), tmp_path / "backup.tar", []
    )
    with run_service(tmp_path / "restored", embedder=embedder, signing_keys=SIGNING_KEYS) as restored:
        wait_for_reread(restored)
        assert_index_matches_rows(restored, ["BLOCK", "barn"])


def test_a_failed_reread_is_reported_and_the_document_keeps_serving(service):
    document_id = ingest_with_covered_words(service, "barn", rendition=make_pdf("barn")[:300])
    mark_all_outdated(service.runtime.db)
    assert list(wait_for_reread(service)["failures"]) == [document_id]
    with service.runtime.db.read() as tx:
        assert not rereads.find_unscheduled_versions(tx, EXTRACTOR_VERSION, 1)
    assert service.get(f"/documents/{document_id}")["status"] == "ready"
    assert_index_matches_rows(service, ["barn"])


def test_a_failed_index_update_is_retried_by_a_rebuild(service, embedder, monkeypatch):
    def fail_embedding(inputs):
        raise UnreadableFileError("bad_page", "The page cannot be embedded.", "Try again.")

    document_id = ingest_with_covered_words(service, f"barn\n{SECRET}")
    with monkeypatch.context() as patch:
        patch.setattr(embedder, "embed_pages", fail_embedding)
        mark_all_outdated(service.runtime.db)
        assert wait_for_reread(service)["failures"] == {document_id: "bad_page"}
    service.post("/index/rebuild")
    wait_until(lambda: service.get("/index")["rebuild"] is None)
    assert wait_for_reread(service)["documents_failed"] == 0
    assert_index_matches_rows(service, ["barn"])
