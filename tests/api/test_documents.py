import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from PIL import Image

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import tasks
from tests.files import encode_image_file, is_on_line, make_image, make_pdf
from tests.service import run_service, wait_until


def search_pages(service, collection, query="anything", **fields):
    hits = service.search(query, collection=collection, k=100, **fields)
    return sorted((hit["document_name"], hit["page"]) for hit in hits)


def test_every_page_of_a_ready_document_is_searchable_once(service, collection):
    document = service.ingest(make_pdf(*(f"Sheet {n}" for n in range(19)), ""), "sheets.pdf", collection=collection)
    assert (document["status"], document["pages"], document["pages_done"]) == ("ready", 20, 20)
    assert search_pages(service, collection) == [("sheets.pdf", page) for page in range(1, 21)]


def test_a_hit_contains_the_matching_region(service, collection):
    service.ingest(make_pdf("Cover", "Apples\nPlums\nQuinces ripen late\nFigs"), collection=collection)
    hit = service.search("when do quinces ripen", collection=collection)[0]
    assert hit["page"] == 2
    assert is_on_line(hit["box"], 2)
    assert Image.open(io.BytesIO(service.http.get(hit["image_url"]).content)).size == (1224, 1632)


@pytest.mark.parametrize("page", [0, 2, -1, 10**30])
def test_pages_count_from_one(service, page):
    document = service.ingest(make_pdf("Only page"), collection="one-page")
    assert service.http.get(f"/documents/{document['id']}/pages/{page}/image").status_code == 404


def test_the_same_bytes_and_name_are_the_same_document(service, collection):
    content = make_pdf("One")
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: service.submit_document(content, "a.pdf", collection=collection), range(4)))
    assert len(ids) == 1
    assert service.submit_document(content, "b.pdf", collection=collection) not in ids
    assert service.submit_document(make_pdf("Two"), "a.pdf", collection=collection) not in ids


@pytest.mark.parametrize("name", ["工作 (été).pdf", "../../etc/report.pdf", "<b>;x=1.pdf", 'a "big" plan.pdf'])
def test_a_file_name_is_stored_literally(service, collection, name):
    content = make_pdf("One")
    document = service.ingest(content, name, collection=collection)
    original = service.http.get(f"/documents/{document['id']}/original")
    assert (document["name"], original.content) == (name, content)
    assert original.headers["content-disposition"] == f"attachment; filename*=UTF-8''{quote(name.split('/')[-1])}"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b"<!DOCTYPE html><p>Sign in</p>", "web_page"),
        (bytes(range(256)), "unsupported_format"),
        (make_pdf("One")[:300], "damaged_file"),
        (make_pdf("One", password="sesame"), "password_required"),
        (encode_image_file(make_image("One"))[:900], "no_readable_page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_gets_a_specific_error_code(service, collection, content, code):
    response = service.upload(content, collection=collection)
    error_code = (
        service.wait_for_document(response.json()["documents"][0]["id"])["error_code"]
        if response.is_success
        else response.json()["code"]
    )
    assert error_code == code


def test_an_encrypted_pdf_opens_with_its_password_which_is_not_stored(service, collection):
    content = make_pdf("The vault holds 12 ledgers.", password="open-sesame")
    assert service.upload(content, collection=collection, password="wrong").json()["code"] == "password_required"
    failed = service.ingest(content, collection=collection)
    document = service.ingest(content, collection=collection, password="open-sesame")

    assert (document["id"], document["status"]) == (failed["id"], "ready")
    assert service.search("vault", collection=collection)[0]["text"] == "The vault holds 12 ledgers."
    assert service.http.get(f"/documents/{document['id']}/original").content == content
    assert not any(
        b"open-sesame" in path.read_bytes() for path in (service.runtime.data_directory.path / "db").iterdir()
    )


def test_one_damaged_page_does_not_fail_the_document(service, collection, monkeypatch):
    renderer = service.runtime._bulk_renderer
    run = renderer.run

    def fail_on_second_page(task, *args):
        if task is tasks.read_page and args[1] == 2:
            raise UnreadableFileError("damaged_page", "The page is damaged.", "")
        return run(task, *args)

    monkeypatch.setattr(renderer, "run", fail_on_second_page)
    document = service.ingest(make_pdf("One", "Two", "Three"), collection=collection)
    assert (document["status"], document["unreadable_pages"]) == (
        "ready",
        [{"page": 2, "reason": "The page is damaged."}],
    )
    assert search_pages(service, collection) == [("file.pdf", 1), ("file.pdf", 3)]


def test_a_replacement_becomes_searchable_atomically(service, collection):
    old = service.ingest(make_pdf("Fare: 3 euros", "Old"), "old.pdf", collection=collection)
    new_pages = [("new.pdf", page) for page in range(1, 21)]
    assert service.submit_document(make_pdf(*["Fare: 4 euros"] * 20), "new.pdf", replaces=old["id"]) == old["id"]

    def is_new_version_searchable():
        pages = search_pages(service, collection, "fare")
        assert pages in ([("old.pdf", 1), ("old.pdf", 2)], new_pages)
        return pages == new_pages

    wait_until(is_new_version_searchable)
    assert service.wait_for_document(old["id"])["version"] == 2


def test_a_failed_replacement_keeps_the_old_version_searchable(service, collection):
    old = service.ingest(make_pdf("Fare: 3 euros"), "old.pdf", collection=collection)
    broken = service.ingest(make_pdf("Fare")[:300], "new.pdf", replaces=old["id"])
    assert (broken["status"], broken["searchable_version"]) == ("failed", 1)
    assert search_pages(service, collection) == [("old.pdf", 1)]
    assert service.ingest(make_pdf("Fare: 3 euros"), "old.pdf", collection=collection)["id"] == old["id"]


def test_a_document_deleted_while_it_is_embedded_leaves_nothing_even_after_a_restart(tmp_path, monkeypatch):
    with run_service(tmp_path) as service:
        service.ingest(make_pdf("Stays"), "stays.pdf")
        embedder, embedding_started, release_event = service.runtime.embedder(), threading.Event(), threading.Event()
        embed = embedder.embed_pages
        monkeypatch.setattr(
            embedder, "embed_pages", lambda pages: embedding_started.set() or (release_event.wait(60) and embed(pages))
        )
        path = f"/documents/{service.submit_document(make_pdf(*['Secret'] * 12), 'goes.pdf')}"
        assert embedding_started.wait(60)
        assert service.http.delete(path).status_code == 204
        release_event.set()
        assert search_pages(service, "default", "secret") == [("stays.pdf", 1)]
    with run_service(tmp_path) as service:
        wait_until(lambda: not any(service.runtime.health.get_load().jobs.values()))
        assert search_pages(service, "default", "secret") == [("stays.pdf", 1)]
        assert service.runtime.open_current_index().count() == 1
        assert {service.http.get(path + suffix).status_code for suffix in ("", "/original", "/pages/1/image")} == {404}
        assert [document["name"] for document in service.get("/documents")["items"]] == ["stays.pdf"]


def test_concurrent_uploads_and_image_requests_match_sequential_ones(service, collection):
    files = {f"{n}.pdf": make_pdf(*(f"Crate {n} shelf {page}" for page in range(n + 1))) for n in range(8)}

    def ingest_and_fetch(name, target_collection):
        document = service.ingest(files[name], name, collection=target_collection)
        images = [
            service.http.get(f"/documents/{document['id']}/pages/{n + 1}/image").content
            for n in range(document["pages"])
        ]
        texts = {
            hit["page"]: hit["text"]
            for hit in service.search("crate", collection=target_collection, document_ids=[document["id"]])
        }
        return images, texts

    with ThreadPoolExecutor(8) as pool:
        concurrent_results = list(pool.map(ingest_and_fetch, files, [collection] * 8))
    assert concurrent_results == [ingest_and_fetch(name, f"{collection}-sequential") for name in files]


@pytest.mark.parametrize(
    ("filter", "names"),
    [
        ({"year": 2024}, ["a"]),
        ({"year": [2024, 2026]}, ["a", "c"]),
        ({"year": {"gte": 2025}}, ["b", "c"]),
        ({"year": {"gte": 2025, "lte": 2025}, "tags": "final"}, ["b"]),
        ({"day": {"lte": "2025-06-30"}}, ["a"]),
        ({"public": True}, ["c"]),
        ({"year": 2023}, []),
        ({}, ["a", "b", "c"]),
    ],
)
def test_filters_select_by_metadata(service, filter, names):
    metadata = {
        "a": {"year": 2024, "day": "2024-03-01", "tags": ["final"]},
        "b": {"year": 2025, "day": "2025-07-01", "tags": ["draft", "final"], "public": False},
        "c": {"year": 2026, "public": True},
    }
    for name, values in metadata.items():
        service.ingest(make_pdf("Budget"), name, collection="filtered", metadata=json.dumps(values))
    assert search_pages(service, "filtered", filter=filter) == [(name, 1) for name in names]


def test_each_upload_limit_has_its_error_code(tmp_path):
    with run_service(tmp_path, limits={"upload_bytes": 5000, "pages": 2}) as service:
        for size in (5001, 2_000_000):
            assert service.upload(b"%PDF-" + bytes(size)).json()["code"] == "file_too_large"
        assert service.ingest(make_pdf("1", "2", "3"))["error_code"] == "too_many_pages"
        two_file_response = service.http.post(
            "/documents", files=[("file", ("a", make_pdf("1"))), ("file", ("b", make_pdf("2")))]
        )
        assert two_file_response.status_code == 422  # rather than keeping one and dropping the other
