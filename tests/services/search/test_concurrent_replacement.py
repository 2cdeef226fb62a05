"""A search shows the old version of a document or the new one, whenever the replacement happens."""

import threading

import pytest

from folioscope.services.search import service as search_service
from folioscope.store.queries import documents
from tests.files import make_pdf
from tests.service import wait_until


def search_fares(service, collection, **scope):
    return [hit["text"] for hit in service.search("fare", collection=collection, **scope) if "Fare" in hit["text"]]


@pytest.mark.parametrize("scope", [{}, {"filter": {"year": 2026}}])
@pytest.mark.parametrize("search_timing", ["before", "after"])
@pytest.mark.parametrize("is_in_progress", [False, True])
def test_a_search_during_a_replacement_finds_the_new_version(
    service, collection, monkeypatch, scope, search_timing, is_in_progress
):
    fields = {"collection": collection, "metadata": '{"year": 2026}'}
    old_document, _ = (service.ingest(make_pdf(text), **fields) for text in ("Fare: 3 euros", "Tide tables"))
    rank, embedder = search_service.rank_pages, service.runtime.embedder()
    embed, started_event, release_event = embedder.embed_pages, threading.Event(), threading.Event()
    monkeypatch.setattr(
        embedder, "embed_pages", lambda pages: started_event.set() or (release_event.wait(60) and embed(pages))
    )

    def replace_document():
        service.submit_document(make_pdf("Fare: 4 euros"), replaces=old_document["id"], **fields)
        assert started_event.wait(60)

    def rank_during_replacement(*arguments):
        monkeypatch.setattr(search_service, "rank_pages", rank)
        early_result = rank(*arguments)
        if not is_in_progress:
            replace_document()
        release_event.set()
        wait_until(lambda: not service.runtime.health.get_load().jobs["embed"])
        return early_result if search_timing == "before" else rank(*arguments)

    if is_in_progress:
        replace_document()
    monkeypatch.setattr(search_service, "rank_pages", rank_during_replacement)
    assert search_fares(service, collection, **scope) == ["Fare: 4 euros"]


def test_stale_index_entries_do_not_displace_hits(service, collection):
    stale_document, _ = (service.ingest(make_pdf(*["Fare: 3 euros"] * n), collection=collection) for n in (9, 1))
    with service.runtime.db.write() as tx:
        [version] = documents.list_versions(tx, stale_document["id"])
        version.state, version.in_index = "failed", False
    assert search_fares(service, collection) == ["Fare: 3 euros"]
