import json

import pytest

from tests.files import make_pdf
from tests.services.audit.test_cited_bundles import download_bundle
from tests.table_documents import (
    ABSENT_YEAR_QUESTION,
    CONTINUED_PDF,
    CONTINUED_QUESTION,
    CONTINUED_QUOTE,
    FIRST_PAGE_TERMS,
    REVENUE_PDF,
    get_citation,
    run_guided_service,
)

FORM_PDF = make_pdf("Invoice\nInvoice number: 4471\nCustomer: Zorblatt Ltd\nTerms: 30 days")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with run_guided_service(tmp_path_factory.mktemp("guided")) as service:
        for name, content in {"depots.pdf": CONTINUED_PDF, "takeover.pdf": REVENUE_PDF}.items():
            service.ingest(content, name)
        yield service


def find_terms(members, *terms):
    return {term for term in terms for content in members.values() if term.encode() in content}


def test_a_cited_bundle_has_the_header_of_an_earlier_page_and_nothing_else_from_it(service):
    answer = service.post("/ask", question=CONTINUED_QUESTION)
    cited, full = (download_bundle(service, answer["id"], scope=scope) for scope in ("cited", "full"))
    uncited_terms = (*FIRST_PAGE_TERMS, "Letters sorted", "Zorblatt", "takeover")
    assert (find_terms(cited, *uncited_terms), find_terms(full, *uncited_terms)) == (set(), set(uncited_terms))
    evidence = json.loads(cited["evidence.json"])
    assert (evidence["claims"], evidence["claims"][0]["text"]) == (answer["claims"], CONTINUED_QUOTE)
    [header_view] = [step["view"] for step in evidence["steps"] if step["view"]["spot"]["source"]["page"] == 1]
    assert header_view["spot"]["box"] == pytest.approx(get_citation(answer)["labels"][1]["box"], abs=0.003)
    assert f"images/{header_view['image']}.jpg" in cited
    report = cited["report.html"].decode()
    assert 'class="label" title="Yarrowby"' in report
    assert f'class="label-crop i{header_view["image"]}"' in report
    assert f"depots.pdf, page 2, cell: {CONTINUED_QUOTE}" in full["report.html"].decode()


def test_a_header_on_an_earlier_page_is_not_masked(service):
    answer = service.post("/ask", question="What was Yarrowby's figure for shipped?")
    assert json.loads(download_bundle(service, answer["id"])["evidence.json"])["claims"][0]["text"] == CONTINUED_QUOTE


def test_a_not_found_reason_stays_readable_without_the_nearest_value_or_its_file_name(service):
    answer = service.post("/ask", question=ABSENT_YEAR_QUESTION)
    assert (answer["status"], answer["reason"].split()[0]) == ("not_found", "takeover.pdf")
    members = download_bundle(service, answer["id"])
    reason = json.loads(members["evidence.json"])["answer"]["reason"]
    assert reason == answer["reason"].replace("takeover.pdf", "[withheld]")
    assert find_terms(members, "takeover", "14,266", "13,870", "Zorblatt") == set()


def test_a_not_found_reason_does_not_export_an_uncited_label(service, collection):
    service.ingest(FORM_PDF, collection=collection)
    answer = service.post("/ask", question="What is the invoice date?", collection=collection)
    assert answer["reason"] == 'The form has "Invoice number", but not "invoice date".'
    reason = json.loads(download_bundle(service, answer["id"])["evidence.json"])["answer"]["reason"]
    assert reason == 'The form has "[withheld]", but not "invoice date".'
