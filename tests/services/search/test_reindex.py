import shutil
import threading

import pytest
from sqlalchemy import select

from folioscope.domain.errors import ConfigurationError, ConflictError
from folioscope.runtime.runtime import read_model_config
from folioscope.settings import Settings
from folioscope.store.rows import JobRow
from tests.files import make_pdf
from tests.service import wait_until
from tests.services.search.embedders import BlockingEmbedder, run_with_embedders


@pytest.fixture
def old_embedder():
    return BlockingEmbedder("old", 32)


@pytest.fixture
def new_embedder():
    return BlockingEmbedder("new", 48)


def get_hit_texts(service):
    return sorted(hit["text"] for hit in service.search("barn", k=100))


def test_changes_during_a_rebuild_reach_the_new_index(tmp_path, old_embedder, new_embedder):
    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        ids = {name: service.ingest(make_pdf(f"barn {name}"))["id"] for name in ("replaced", "deleted")}
        service.ingest(make_pdf(*["barn kept"] * 10))
        service.ingest(make_pdf("barn BLOCK"))
        new_embedder.release_event.clear()
        service.post("/index/rebuild", model="new")
        assert new_embedder.started_event.wait(60)
        service.ingest(make_pdf("barn added"))
        service.ingest(make_pdf("barn replacement"), replaces=ids["replaced"])
        service.http.delete(f"/documents/{ids['deleted']}").raise_for_status()
        expected = sorted(["barn BLOCK", "barn added", "barn replacement", *["barn kept"] * 10])
        assert get_hit_texts(service) == expected
        assert service.http.post("/index/rebuild", json={"model": "third"}).json()["code"] == "rebuild_under_way"
        new_embedder.is_broken = True
        new_embedder.release_event.set()
        wait_until(lambda: service.get("/index")["rebuild"]["error"])
        assert (get_hit_texts(service), service.get("/index")["embedder"]["dimensions"]) == (expected, 32)
        new_embedder.is_broken = False
        service.post("/index/rebuild")
        wait_until(lambda: get_hit_texts(service) != expected or service.get("/index")["embedder"]["dimensions"] == 48)
        assert get_hit_texts(service) == expected
        wait_until(lambda: service.runtime.open_current_index().count() == len(expected))
        wait_until(lambda: len(list((tmp_path / "index").iterdir())) == 1)
        assert service.get("/audit/verify")["valid"]
    assert read_model_config(Settings(data_dir=tmp_path)).embedder.name == "new"
    with pytest.raises(ConfigurationError, match="folioscope reindex"):
        read_model_config(Settings(data_dir=tmp_path, embedder={"model": "old"}))


def test_pages_being_embedded_at_the_cutover_reach_the_new_index(tmp_path, old_embedder, new_embedder):
    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        service.ingest(make_pdf("barn first"))
        old_embedder.release_event.clear()
        late_id = service.submit_document(make_pdf("barn BLOCK"))
        assert old_embedder.started_event.wait(60)
        service.post("/index/rebuild", model="new")
        wait_until(lambda: not service.get("/index")["rebuild"])
        assert (get_hit_texts(service), service.get("/index")["indexes_to_drop"]) == (["barn first"], 1)
        old_embedder.release_event.set()
        assert (service.wait_for_document(late_id)["pages_done"], get_hit_texts(service)) == (
            1,
            ["barn BLOCK", "barn first"],
        )
        wait_until(lambda: not service.get("/index")["indexes_to_drop"])


def test_erasure_reaches_the_unfinished_index_and_a_restart_resumes(tmp_path, old_embedder, new_embedder, command):
    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        secret_id = service.ingest(make_pdf("barn secret"))["id"]
        service.ingest(make_pdf(*["barn"] * 25, "barn BLOCK"))
        new_embedder.is_broken = True
        with pytest.raises(ConflictError, match="The model is broken"):
            command(service, "reindex", "--model", "new")
        indexes = service.runtime.indexes.open_all_indexes()
        # The rebuild stops at the first job that fails, while another may still be writing.
        wait_until(lambda: not service.runtime.health.get_load().jobs["embed"])
        counts_before = [index.count() for index in indexes]
        assert counts_before[1] >= 18
        assert service.http.delete(f"/documents/{secret_id}?erase=true").status_code == 204
        assert [index.count() for index in indexes] == [count - 1 for count in counts_before]
    new_embedder.is_broken, embedded_count = False, new_embedder.pages_embedded
    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        assert "with new" in command(service, "reindex").output
        assert len(get_hit_texts(service)) == 26 and new_embedder.pages_embedded - embedded_count < 26


@pytest.mark.parametrize("still_listed", [True, False])
def test_an_erasure_succeeds_when_the_old_index_is_dropped_concurrently(
    tmp_path, old_embedder, new_embedder, monkeypatch, still_listed
):
    def drop_and_block():
        original_drop()
        dropped_event.set()
        assert not still_listed or retry_event.wait(60)

    def erase_during_cutover(version_ids):
        if dropped_event.is_set():
            retry_event.set()
        else:
            service.post("/index/rebuild", model="new")
            assert dropped_event.wait(60)
            wait_until(lambda: service.get("/index")["indexes_to_drop"] == still_listed)
        original_erase(version_ids)

    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        secret_id, _ = (service.ingest(make_pdf(f"barn {name}"))["id"] for name in ("secret", "kept"))
        index, dropped_event, retry_event = service.runtime.open_current_index(), threading.Event(), threading.Event()
        original_drop, original_erase = index.drop, index.erase
        monkeypatch.setattr(index, "drop", drop_and_block)
        monkeypatch.setattr(index, "erase", erase_during_cutover)
        assert service.http.delete(f"/documents/{secret_id}?erase=true").status_code == 204
        assert (get_hit_texts(service), len(list((tmp_path / "index").iterdir()))) == (["barn kept"], 1)


def test_a_lost_or_mismatched_index_is_rejected_and_rebuilt(tmp_path, old_embedder, new_embedder, command):
    with run_with_embedders(tmp_path, old_embedder, new_embedder, embedder={"loader": "text"}) as service:
        service.ingest(make_pdf("barn"))
        assert (
            service.http.post("/index/rebuild", json={"loader": "colpali-engine"}).json()["code"] == "embedder_pinned"
        )
        new_embedder.is_broken, name = True, service.get("/index")["name"]
        service.ingest(make_pdf("barn BLOCK"))
        with pytest.raises(ConflictError):
            command(service, "reindex", "--model", "new")
        command(service, "reindex", "--cancel")
        wait_until(lambda: [directory.name for directory in (tmp_path / "index").iterdir()] == [name])
    shutil.rmtree(tmp_path / "index")
    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        for code in ("index_lost", "index_mismatch"):
            problem = service.http.post("/search", json={"query": "barn"}).json()
            assert problem["code"] == code and "folioscope reindex" in problem["hint"]
            old_embedder.card = old_embedder.card.model_copy(update={"recipe": {"prefix": "changed"}})
        command(service, "reindex")
        assert get_hit_texts(service) == ["barn", "barn BLOCK"]


def test_an_upload_does_not_hide_the_loss_of_the_index(tmp_path, old_embedder, new_embedder):
    with run_with_embedders(tmp_path, old_embedder, new_embedder) as service:
        service.ingest(make_pdf("barn BLOCK"))
    shutil.rmtree(tmp_path / "index")
    with run_with_embedders(tmp_path, old_embedder, new_embedder, jobs={"outage_patience_s": 0}) as service:
        later = service.ingest(make_pdf("barn later"))
        assert (
            later["error_code"] == service.http.post("/ask", json={"question": "barn"}).json()["code"] == "index_lost"
        )
        assert "lacks pages" in service.http.get("/readyz").text
        new_embedder.release_event.clear()
        service.post("/index/rebuild", model="new")
        assert new_embedder.started_event.wait(60)
        service.post(f"/documents/{later['id']}/retry")
        with service.runtime.db.read() as tx:
            waiting = select(JobRow.id).where(JobRow.kind == "embed", JobRow.not_before > 0)
            wait_until(lambda: tx.rollback() or tx.scalar(waiting))
        new_embedder.release_event.set()
        assert service.wait_for_document(later["id"])["status"] == "ready"
        assert (get_hit_texts(service), service.http.get("/readyz").status_code) == (["barn BLOCK", "barn later"], 200)
