import pytest

from folioscope.ingest import tasks
from folioscope.ingest.reporting import FileReport
from folioscope.services.documents.ingest_job import IngestJobHandler
from folioscope.services.documents.version_blobs import store_version_blob
from tests.files import make_pdf
from tests.services.documents.outdated import assert_index_matches_rows, mark_all_outdated, wait_for_reread
from tests.services.search.embedders import BlockingEmbedder, run_with_embedders

TEXT = "The ferry carried 3,208 bicycles."


@pytest.fixture
def embedder():
    return BlockingEmbedder("old", 32)


@pytest.fixture
def service(tmp_path, embedder):
    with run_with_embedders(tmp_path, embedder, embedder) as service:
        yield service


@pytest.fixture
def upgrade_converter(service, monkeypatch):
    """Acts as a release whose converter turns every file into the given PDF."""

    def upgrade(pdf):
        db, blobs = service.runtime.db, service.runtime.blobs
        monkeypatch.setattr(
            IngestJobHandler,
            "_convert_to_pdf",
            lambda _, version: (store_version_blob(db, blobs, version.id, pdf), FileReport()),
        )
        monkeypatch.setattr(tasks, "CONVERTER_VERSION", tasks.EXTRACTOR_VERSION)
        mark_all_outdated(db)

    return upgrade


def get_version_states(service, document_id):
    return [(row["number"], row["status"]) for row in service.get(f"/documents/{document_id}/versions")["items"]]


def test_a_new_conversion_replaces_the_pages_and_leaves_past_answers_unchanged(service, embedder, upgrade_converter):
    document = service.ingest(TEXT.encode(), "file.txt")
    answer_id = service.post("/ask", question="How many bicycles did the ferry carry?")["id"]
    answer = service.get(f"/answers/{answer_id}")
    page_url = f"/answers/{answer_id}/entries/{answer['claims'][0]['citations'][0]['entry']}/page"
    cited_page = service.http.get(page_url).raise_for_status().content
    embedder.release_event.clear()
    upgrade_converter(make_pdf("BLOCK", TEXT))
    assert embedder.started_event.wait(60)
    assert service.get(f"/documents/{document['id']}") == document
    assert [hit["page"] for hit in service.search("ferry")] == [1]
    embedder.release_event.set()
    assert wait_for_reread(service)["documents_failed"] == 0
    assert service.get(f"/documents/{document['id']}")["pages"] == 2
    assert_index_matches_rows(service, ["BLOCK", TEXT])
    assert (service.get(f"/answers/{answer_id}"), service.http.get(page_url).content) == (answer, cited_page)
    assert service.get("/audit/verify")["valid"]


def test_answers_warn_about_an_upload_in_progress_but_not_about_a_reconversion(service, embedder, upgrade_converter):
    def get_warnings():
        return service.post("/ask", question="How many bicycles did the ferry carry?")["warnings"]

    service.ingest(TEXT.encode(), "file.txt")
    embedder.release_event.clear()
    upgrade_converter(make_pdf("BLOCK", TEXT))
    assert embedder.started_event.wait(60)
    during_reconversion = get_warnings()
    service.submit_document(make_pdf("BLOCK"), "other.pdf")
    during_upload = get_warnings()
    embedder.release_event.set()
    assert (during_reconversion, during_upload) == ([], ["1 of the documents in scope were still being ingested."])


def test_pages_that_a_new_conversion_leaves_unchanged_are_not_embedded_again(service, embedder, upgrade_converter):
    upgrade_converter(make_pdf(TEXT, "barn"))
    service.ingest(TEXT.encode(), "file.txt")
    upgrade_converter(make_pdf(TEXT, "barn door"))
    wait_for_reread(service)
    assert_index_matches_rows(service, [TEXT, "barn door"])
    assert embedder.pages_embedded == 3


def test_a_failed_conversion_leaves_the_document_ready(service, upgrade_converter):
    document = service.ingest(TEXT.encode(), "file.txt")
    upgrade_converter(make_pdf(TEXT)[:300])
    assert list(wait_for_reread(service)["failures"]) == [document["id"]]
    assert service.get(f"/documents/{document['id']}") == document
    assert get_version_states(service, document["id"]) == [(2, "failed"), (1, "ready")]
    assert_index_matches_rows(service, [TEXT])


def test_an_upload_supersedes_a_conversion_in_progress(service, embedder, upgrade_converter):
    document_id = service.ingest(TEXT.encode(), "file.txt")["id"]
    embedder.release_event.clear()
    upgrade_converter(make_pdf("BLOCK"))
    assert embedder.started_event.wait(60)
    service.ingest(make_pdf("replacement"), replaces=document_id)
    embedder.release_event.set()
    wait_for_reread(service)
    assert get_version_states(service, document_id) == [(3, "ready"), (2, "retired"), (1, "retired")]
    assert_index_matches_rows(service, ["replacement"])
    assert service.runtime.open_current_index().count() == 1
