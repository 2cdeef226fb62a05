import json
import shutil

import pytest

from folioscope.domain.errors import ServiceUnavailableError
from folioscope.retrieval.exact import ExactPhrase
from folioscope.runtime.restore import restore_installation
from folioscope.schemas.requests import SearchScope
from folioscope.services.search.exact import ExactSearchService
from folioscope.settings import Settings
from folioscope.store import page_texts
from tests.files import is_on_line, make_pdf
from tests.formats.write_fixture import FIXTURE_DIRECTORY, SIGNING_KEYS
from tests.service import run_service
from tests.services.conftest import erase_document, execute_sql, find_on_disk
from tests.services.search import exact_checks
from tests.services.search.exact_checks import list_locations, replace_page_text, search_exact


def test_phrase_cases(service, collection):
    exact_checks.assert_phrase_cases(service, collection)


def test_results_follow_document_changes(service, collection):
    exact_checks.assert_results_follow_document_changes(service, collection)


def test_every_interface_pages_through_all_hits(service, collection, client, command):
    texts = ["Interest on late pay-\nment, and LATE PAYMENT fees", "A late repayment", "Late payment"]
    for name in ("a.pdf", "b.pdf"):
        service.ingest(make_pdf(*texts, name), name, collection=collection)
    first = search_exact(service, "late payment", collection=collection, k=3)
    assert (first["total"], first["document_count"], len(first["hits"])) == (4, 2, 3)
    hit = first["hits"][0]
    assert (hit["match_count"], len(hit["boxes"]), is_on_line(hit["boxes"][1], 1)) == (2, 3, True)
    assert [hit["text"][start:end] for start, end in hit["highlights"]] == ["late pay-ment", "LATE PAYMENT"]
    last = search_exact(service, "late payment", collection=collection, k=1, cursor=first["next"])
    assert (last["total"], last["next"], last["hits"][0]["page"]) == (4, None, 3)

    hits = client.iter_exact_hits("late payment", collection=collection, k=1)
    assert [(hit.document_name, hit.page) for hit in hits] == [("a.pdf", 1), ("a.pdf", 3), ("b.pdf", 1), ("b.pdf", 3)]
    arguments = ("search", "--exact", "late payment", "--collection", collection)
    assert "Pages with the phrase: 4. Documents: 2." in command(service, *arguments).output
    assert json.loads(command(service, *arguments, "--json", "-k", 3).output) == first


@pytest.mark.parametrize(
    ("fields", "code"),
    [({"cursor": "1"}, "invalid_cursor"), ({"cursor": "1", "mode": "ranked"}, "invalid_request")],
)
def test_invalid_cursor_is_rejected(service, fields, code):
    assert service.http.post("/search", json={"query": "fee", "mode": "exact"} | fields).json()["code"] == code


def test_key_without_the_collection_gets_404(service, collection):
    service.ingest(make_pdf("Late payment"), collection=collection)
    request = {"query": "late payment", "mode": "exact", "collection": collection}
    assert service.http.post("/search", json=request, headers=service.create_key("app", ["other"])).status_code == 404


def test_pages_that_were_not_searched_are_reported(service, collection, monkeypatch):
    document_ids = [service.ingest(make_pdf("Fee", name), name, collection=collection)["id"] for name in "ab"]
    version_id = f"(SELECT id FROM versions WHERE document_id = '{document_ids[0]}')"
    execute_sql(
        service,
        f"UPDATE pages SET content = NULL, problem = 'Damaged.' WHERE number = 2 AND version_id = {version_id}",
        f"UPDATE versions SET state = 'processing' WHERE document_id = '{document_ids[1]}'",
    )
    result = search_exact(service, "fee", collection=collection)
    execute_sql(service, f"UPDATE versions SET state = 'ready' WHERE document_id = '{document_ids[1]}'")
    assert (result["total"], result["documents_pending"], result["pages_unreadable"]) == (1, 1, 1)
    assert search_exact(service, "fee", collection=collection)["total"] == 2

    monkeypatch.setattr(service.runtime.search.exact, "_index_batch", lambda _: 0)
    with service.runtime.search.exact._index_lock:  # waits for a running batch
        replace_page_text(service, document_ids[0], "Another fee")
    exact_search = ExactSearchService(service.runtime.db, catch_up_timeout_s=0)
    with pytest.raises(ServiceUnavailableError, match="1 pages in this scope remain"):
        exact_search.find_hits(SearchScope(collection=collection), "fee", 10, None, None)


def test_erasure_leaves_no_tokens_or_terms_on_disk(isolated_service, monkeypatch):
    monkeypatch.setattr(page_texts, "_MERGE_BLOCK_COUNT", 1)  # the merge then takes several transactions
    service, words = isolated_service, [f"quill{letter}wort" for letter in "abcdefgh"]
    kept, erased = service.ingest(make_pdf("Kept")), service.ingest(make_pdf("\n".join(words)))
    replace_page_text(service, kept["id"], "\n".join(f"{number} kept" for number in range(4000)))
    assert list_locations(service, words[0]) == [("file.pdf", 1)]
    # FTS5 omits the prefix that a term shares with the previous one.
    suffixes = [ExactPhrase.parse(word).terms[0][-4:].encode() for word in words]

    def count_stored_terms():
        blocks = execute_sql(service, "SELECT block FROM page_terms_data")
        return sum(any(suffix in block for (block,) in blocks) for suffix in suffixes)

    assert count_stored_terms() == len(words)
    assert erase_document(service, erased).status_code == 204
    assert count_stored_terms() < len(words) / 2  # other terms may contain a suffix
    assert execute_sql(service, "SELECT count(DISTINCT segid) FROM page_terms_idx") == [(1,)]
    assert find_on_disk(service, b"quill", *(ExactPhrase.parse(word).terms[0].encode() for word in words)) == set()
    assert search_exact(service, "3999 kept")["total"] == 1


def test_old_data_directory_and_backup_are_indexed(tmp_path):
    shutil.unpack_archive(FIXTURE_DIRECTORY / "0001-all-features.tar.xz", tmp_path)
    settings = Settings(data_dir=tmp_path / "restored", signing_keys=SIGNING_KEYS)
    assert restore_installation(settings, tmp_path / "backup.tar", []).valid
    for data_directory in (tmp_path / "data", settings.data_dir):
        with run_service(data_directory, signing_keys=SIGNING_KEYS) as service:
            assert search_exact(service, "WITNESS", collection="covered")["total"] == 1
