"""Checks of exact search that run on both databases."""

from sqlalchemy import select

from folioscope.domain.pages import PageContent
from folioscope.store.queries import documents, pages
from folioscope.store.rows import PageRow
from tests.files import make_pdf
from tests.retrieval.phrase_cases import MATCHES, MISMATCHES
from tests.retrieval.test_exact import make_layout


def search_exact(service, query, **fields):
    return service.post("/search", query=query, mode="exact", **fields)


def list_locations(service, query, **fields):
    return [(hit["document_name"], hit["page"]) for hit in search_exact(service, query, **fields)["hits"]]


def replace_page_text(service, document_id, text):
    """Write the first page's content, as a re-read does."""
    layout = make_layout(text)
    content = PageContent(size=layout.size, words=layout.get_words())
    with service.runtime.db.write(durable=False) as tx:
        version = documents.get_ready_versions(tx, [document_id])[document_id]
        row = tx.scalars(select(PageRow).filter_by(version_id=version.id, number=1)).one()
        row.content = pages.build_page_row(version.id, 1, content, "").content


def assert_phrase_cases(service, collection):
    document_id = service.ingest(make_pdf("Draft"), collection=collection)["id"]
    long_phrase = "abcdefghi " * 100
    cases = [*MATCHES, (long_phrase, long_phrase.replace("d", "d-\n").replace(" ", "\n"))]
    for expected_total, pairs in ((1, cases), (0, MISMATCHES)):
        for query, text in pairs:
            replace_page_text(service, document_id, text)
            assert search_exact(service, query, collection=collection)["total"] == expected_total, (query, text)


def assert_results_follow_document_changes(service, collection):
    def find(query, **fields):
        return list_locations(service, query, collection=collection, **fields)

    first = service.ingest(make_pdf("Late payment", "Other"), "a.pdf", collection=collection, metadata='{"year": 1}')
    second = service.ingest(make_pdf("Other", "late\npayment"), "b.pdf", collection=collection, metadata='{"year": 2}')
    service.ingest(make_pdf("Late payment"), "c.pdf", collection=f"{collection}-other")
    assert find("late payment") == [("a.pdf", 1), ("b.pdf", 2)]
    assert find("late payment", filter={"year": {"gte": 2}}) == [("b.pdf", 2)]
    assert find("late payment", document_ids=[first["id"]]) == [("a.pdf", 1)]
    assert find("late payment", document_ids=[first["id"]], filter={"year": 2}) == []

    service.ingest(make_pdf("Early payment"), "a.pdf", replaces=first["id"])
    assert (find("late payment"), find("early payment")) == ([("b.pdf", 2)], [("a.pdf", 1)])
    service.http.delete(f"/documents/{second['id']}").raise_for_status()
    assert find("late payment") == []
    assert service.http.delete(f"/documents/{first['id']}", params={"erase": True}).status_code == 204
    assert find("payment") == []
