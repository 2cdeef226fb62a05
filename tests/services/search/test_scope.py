"""Sweeps, thumbnails and scope warnings through the service, with a scripted reader."""

import re

import pytest

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.pdf.backend import PdfBackend
from tests.agent.scripted import make_quoted_claim, make_reading, make_request
from tests.fakes import get_prompt_text, get_schema_keys
from tests.files import make_pdf
from tests.services.audit.test_cited_bundles import download_bundle
from tests.services.conftest import erase_document, find_on_disk
from tests.services.documents.test_warnings import service  # noqa: F401

# ruff: noqa: F811
FILES = {
    "oak.pdf": ["Oakby depot", "The lease has a break clause."],
    "elm.pdf": ["A break clause applies. The break clause is short."],
    "yew.pdf": ["The lease runs to its end."],
}
QUESTION = "Which documents have a break clause?"
LIST_READING = make_reading("oak.pdf, elm.pdf", kind="list", sweep=[{"item": "a break clause", "distinct": "document"}])


def ask(service, collection, *readings, question=QUESTION, **fields):
    """The reader gives `readings` in order, repeating the last, and lists a break clause on each page with one."""
    remaining = list(readings)

    def respond(prompt, images):
        keys, text = get_schema_keys(prompt), get_prompt_text(prompt)
        if "continues" in keys:
            entries = re.findall(r"Entry (\d+) [^\n]*\nIts exact words:\n([^\n]*)", text)
            return {"items": [{"entry": int(n), "name": "break clause"} for n, words in entries if "break" in words]}
        if "outcome" in keys:
            return remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if "readings" in keys:
            return {"readings": [{"value": "", "holds": True}]}
        return {"useful": []} if "useful" in keys else {}

    service.runtime.models.reader().respond = respond
    answer = service.post("/ask", question=question, collection=collection, **fields)
    assert service.post(f"/answers/{answer['id']}/replay")["identical"]
    return answer


def list_cited_pages(answer):
    return sorted((item["document_name"], item["page"]) for claim in answer["claims"] for item in claim["citations"])


@pytest.fixture
def documents(service, collection):
    return {name: service.ingest(make_pdf(*pages), name, collection=collection) for name, pages in FILES.items()}


def test_sweep_lists_documents_and_is_limited_to_the_scope(service, collection, documents):
    answer = ask(service, collection, LIST_READING)
    assert (answer["status"], list_cited_pages(answer)) == ("answered", [("elm.pdf", 1), ("oak.pdf", 2)])
    assert answer["coverage"] == {"pages_in_scope": 4, "pages_examined": 4}
    for wrong in ("oak.pdf", "oak.pdf, elm.pdf, yew.pdf"):
        assert ask(service, collection, LIST_READING | {"answer": wrong})["status"] == "uncertain"
    document_ids = [documents[name]["id"] for name in ("oak.pdf", "yew.pdf")]
    narrow = ask(service, collection, LIST_READING | {"answer": "oak.pdf"}, document_ids=document_ids)
    assert (narrow["status"], narrow["coverage"]["pages_in_scope"]) == ("answered", 3)


@pytest.mark.parametrize(("distinct", "count"), [("occurrence", "3"), ("page", "2")])
def test_phrase_sweep_counts_exact_matches(service, collection, documents, distinct, count):
    sweep = {"item": "", "phrase": "break clause", "distinct": distinct}
    answer = ask(service, collection, make_reading(count, kind="count", sweep=[sweep]))
    assert (answer["status"], answer["coverage"]["pages_examined"]) == ("answered", 4)


def test_failed_and_unreadable_documents_leave_a_sweep_incomplete(service, collection, documents, monkeypatch):
    def read_notes(_backend, page):
        if page == 3:
            raise UnreadableFileError("damaged_page", "The page is damaged.", "")
        return []

    monkeypatch.setattr(PdfBackend, "read_notes", read_notes)
    torn = service.ingest(make_pdf("Ash", "Fir", "Box"), "torn.pdf", collection=collection)
    assert service.ingest(b"%PDF-1.7 truncated", "broken.pdf", collection=collection)["status"] == "failed"
    answer = ask(service, collection, LIST_READING)
    assert (answer["status"], answer["reason"]) == (
        "uncertain",
        "Only 6 of 7 pages were examined. 2 of the documents in scope could not be read completely, or not yet.",
    )
    requests = [make_request("thumbnails"), make_request("open", pages=[3]), make_reading("")]
    assert ask(service, collection, *requests, document_ids=[torn["id"]])["status"] == "not_found"
    absent = ask(service, collection, make_reading(""))
    assert (absent["status"], sorted(absent["warnings"])) == (
        "not_found",
        [
            "1 of the documents in scope could not be ingested, and were not searched.",
            "1 of the documents in scope have pages or parts that could not be read; see their `warnings`.",
        ],
    )


def test_thumbnails_and_opened_pages_are_those_that_exist(service, collection, documents):
    requests = [make_request("thumbnails"), make_request("open", pages=[2, 10**30]), make_reading("")]
    answer = ask(service, collection, *requests, document_ids=[documents["oak.pdf"]["id"]])
    steps = service.get(f"/answers/{answer['id']}/evidence")["steps"]
    assert [len(step["selection"]["pages"]) for step in steps if step["kind"] == "find"] == [2, 1]
    assert [1, 2] in [step["view"]["thumbnail_pages"] for step in steps if step["kind"] == "view"]


@pytest.mark.parametrize(("suffix", "status"), [("", "uncertain"), (", unlike zorblatt-merger.pdf", "erased")])
def test_described_document_is_not_in_a_cited_bundle_and_is_erased(service, collection, suffix, status):
    fact = "The ferry carried 3,208 bicycles."
    service.ingest(make_pdf(fact, *["The ferry carried bicycles."] * 4), "ferry.pdf", collection=collection)
    metadata = '{"buyer": "Quillfeather"}'
    described = service.ingest(make_pdf("Minutes"), "zorblatt-merger.pdf", collection=collection, metadata=metadata)
    reading = make_reading(f"3,208{suffix}", make_quoted_claim(fact, "3,208", 1), unanswered=["Quillfeather's share"])
    answer = ask(service, collection, reading, question="Give the number of bicycles, 3,208 or not, of the ferry.")
    patterns = {b"zorblatt", b"Quillfeather"}
    bundle = b"".join(download_bundle(service, answer["id"]).values())
    assert ({pattern for pattern in patterns if pattern in bundle}, find_on_disk(service, *patterns)) == (
        set(),
        patterns,
    )
    assert erase_document(service, described).status_code == 204
    assert (find_on_disk(service, *patterns), service.get(f"/answers/{answer['id']}")["status"]) == (set(), status)


@pytest.mark.parametrize(
    ("schema", "kind", "text", "expected"),
    [
        ({"type": "integer"}, "count", "2 documents", 2),
        ({"type": "array", "items": {"type": "string"}}, "list", "oak.pdf; elm.pdf", ["oak.pdf", "elm.pdf"]),
    ],
)
def test_typed_answer_comes_from_a_sweep(service, collection, documents, schema, kind, text, expected):
    answer = ask(service, collection, LIST_READING | {"answer": text, "kind": kind}, schema=schema)
    assert (answer["status"], answer["reason"], answer["data"]) == ("answered", None, expected)
