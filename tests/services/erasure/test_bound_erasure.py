import gc

import pytest

from folioscope.domain.answers import Conclusion
from folioscope.domain.bindings import BindingResult
from folioscope.domain.corpus import Binding, PageRegion
from folioscope.domain.elements import Fact
from folioscope.domain.events import BindingEvent, FollowUpEvent
from folioscope.domain.pages import PageRef
from folioscope.services.erasure.redaction import redact_conclusion
from tests.services.conftest import erase_document, find_on_disk
from tests.table_documents import (
    ABSENT_YEAR_QUESTION,
    CONTINUED_PDF,
    CONTINUED_QUESTION,
    PEARS_QUESTION,
    REPORT_PDF,
    REVENUE_PDF,
    get_citation,
    make_table_pdf,
    run_guided_service,
)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with run_guided_service(tmp_path_factory.mktemp("guided")) as service:
        yield service


def assert_erased(service, document, *terms):
    """`terms` are on disk before the erasure of `document`, and not after it."""
    patterns = {term.encode() for term in terms}
    assert find_on_disk(service, *patterns) == patterns
    assert erase_document(service, document).status_code == 204
    assert find_on_disk(service, *patterns) == set()
    assert service.get("/audit/verify")["valid"]


def get_status(service, answer):
    return service.get(f"/answers/{answer['id']}")["status"]


def test_erasure_removes_a_bound_answer_its_labels_and_their_crops(service, collection):
    document = service.ingest(CONTINUED_PDF, "Grimsworth.pdf", collection=collection)
    answer = service.post("/ask", question=CONTINUED_QUESTION, collection=collection)
    [label_url] = get_citation(answer)["label_crop_urls"]
    label_crop = service.http.get(label_url).raise_for_status().content
    assert_erased(service, document, "Grimsworth", "Parcels shipped", "8,502")
    assert (get_status(service, answer), find_on_disk(service, label_crop)) == ("erased", set())
    for path in (label_url, f"/documents/{document['id']}/pages/1", f"/documents/{document['id']}/outline"):
        assert service.http.get(path).status_code == 404


def test_erasure_removes_a_not_found_reason_and_redacts_a_follow_up(service, collection):
    document = service.ingest(REVENUE_PDF, "Grimsworth.pdf", collection=collection)
    report = service.ingest(REPORT_PDF, collection=collection)
    absent, unrelated = (
        service.post("/ask", question=question, collection=collection)
        for question in (ABSENT_YEAR_QUESTION, PEARS_QUESTION)
    )
    assert (absent["status"], "Grimsworth.pdf" in absent["reason"]) == ("not_found", True)
    follow_up = service.post("/ask", question="And in 2023?", follows=absent["id"])
    later = service.post("/ask", question=PEARS_QUESTION, follows=follow_up["id"], document_ids=[report["id"]])
    assert (follow_up["answer"], later["answer"]) == ("13,870", unrelated["answer"])
    assert_erased(service, document, "Grimsworth", "13,870", "14,266", "Zorblatt")
    statuses = [get_status(service, answer) for answer in (absent, follow_up, later, unrelated)]
    assert statuses == ["erased", "erased", "answered", "answered"]
    assert service.get(f"/answers/{unrelated['id']}")["claims"] == unrelated["claims"]


@pytest.mark.parametrize("erased_index", [0, 1])
def test_erasure_removes_an_alternative_of_an_ambiguous_answer(service, collection, erased_index):
    names = [f"{name}{'ab'[erased_index]}" for name in ("Oxenby", "Pellam")]
    documents = [
        service.ingest(
            make_table_pdf("Table 1. Staff by depot", [("Depot", "Staff"), (name, "97"), ("Ash", "41"), ("Elm", "12")]),
            f"{index}.pdf",
            collection=collection,
        )
        for index, name in enumerate(names)
    ]
    answer = service.post("/ask", question="Which depot has the most staff?", collection=collection)
    assert (answer["status"], [name in answer["answer"] for name in names]) == ("uncertain", [True, True])
    assert_erased(service, documents[erased_index], names[erased_index])


@pytest.mark.parametrize(
    ("reason", "version_id", "is_kept"),
    [
        ('The value is for "Wexcombe".', "ver_erased", False),
        ('The value is for "Wexcombe".', "ver_other", True),
        ('The documents do not mention "Quillfeather".', "ver_other", False),
    ],
)
def test_a_reason_outside_the_chain_keeps_no_erased_label_or_previous_answer(reason, version_id, is_kept):
    """A typed answer repeats the reason of a field without a value, whose pages are not in its chain."""
    source = PageRef(document_id="doc", document_name="staff.pdf", version_id=version_id, page=1)
    binding = Binding(
        result=BindingResult(outcome="partial", reason=reason), pages=(PageRegion(source=source, page_size=(9, 9)),)
    )
    steps = [
        FollowUpEvent(answer_id="ans", question="Who leads?", answer="Quillfeather", version_ids=("ver_erased",)),
        BindingEvent(question="And drivers?", value=None, binding=binding),
    ]
    conclusion = Conclusion(status="not_found", answer=None, reason=f"/drivers: {reason}")
    redacted = redact_conclusion(conclusion, steps, {"ver_erased"}, "And drivers?")
    assert redacted.reason == (conclusion.reason if is_kept else "The reason quoted an erased document.")


def test_erasure_evicts_the_cached_structure(service, collection):
    def has_fact_in_memory():
        gc.collect()
        return any(type(item) is Fact and item.text == "73,019" for item in gc.get_objects())

    table = make_table_pdf("Table 1. Crates", [("Depot", "Crates", "Sacks"), ("Ash", "73,019", "6"), ("Elm", "7", "8")])
    document = service.ingest(table, collection=collection)
    assert service.post("/ask", question="How many crates has Ash?", collection=collection)["answer"] == "73,019"
    assert has_fact_in_memory()
    assert erase_document(service, document).status_code == 204
    assert not has_fact_in_memory()
