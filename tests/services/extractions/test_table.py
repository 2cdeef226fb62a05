import pytest

from tests.services.extractions.invoices import (
    CUSTOMER,
    DUE,
    ORDER,
    TOTAL,
    get_column,
    make_invoice,
    run_extraction,
    wait_for_extraction,
)


@pytest.fixture(scope="module")
def extraction(guided_service, invoices):
    return run_extraction(guided_service, invoices, TOTAL, ORDER, CUSTOMER, DUE)


def list_names(service, extraction, **params):
    return [row["document_name"] for row in service.get(f"/extractions/{extraction['id']}", **params)["rows"]]


def test_cells_are_typed_and_null_where_the_document_is_silent(extraction):
    assert get_column(extraction, "total") == {"a.pdf": 2_500_000, "b.pdf": 1250.5, "c.pdf": 90}
    assert set(get_column(extraction, "total", "unit").values()) == {"$"}
    assert get_column(extraction, "order") == {"a.pdf": 412, "b.pdf": 7731, "c.pdf": None}
    assert get_column(extraction, "order", "status")["c.pdf"] == "not_found"
    assert '"order"' in get_column(extraction, "order", "reason")["c.pdf"]
    assert set(get_column(extraction, "due").values()) == {"2026-03-03"}
    assert extraction["status"] == "done"
    counts = {name: count for name, count in extraction["progress"].items() if count}
    assert counts == {"documents": 3, "cells": 12, "answered": 11, "not_found": 1}


def test_a_cell_is_a_stored_answer_that_replays_and_verifies(guided_service, extraction):
    row = extraction["rows"][2]
    for cell in row["cells"].values():
        answer = guided_service.get(f"/answers/{cell['answer_id']}")
        assert (answer["data"], answer["status"]) == (cell["value"], cell["status"])
        assert guided_service.post(f"/answers/{answer['id']}/replay")["identical"]
        assert guided_service.http.get(f"/answers/{answer['id']}/bundle").is_success
    [citation] = row["cells"]["total"]["citations"]
    assert citation["document_id"] == row["document_id"]
    assert guided_service.http.get(citation["crop_url"]).is_success
    assert guided_service.get("/audit/verify")["valid"]


def test_rows_are_paged_sorted_and_filtered(guided_service, extraction):
    first = guided_service.get(f"/extractions/{extraction['id']}", limit=2)
    assert (len(first["rows"]), first["total"]) == (2, 3)
    assert list_names(guided_service, extraction, cursor=first["next"]) == ["c.pdf"]
    assert list_names(guided_service, extraction, sort="total") == ["c.pdf", "b.pdf", "a.pdf"]
    assert list_names(guided_service, extraction, sort="order", descending=True) == ["b.pdf", "a.pdf", "c.pdf"]
    assert list_names(guided_service, extraction, status="not_found") == ["c.pdf"]
    assert list_names(guided_service, extraction, status="not_found", column="total") == []
    assert list_names(guided_service, extraction, status="pending") == []


def test_a_question_that_names_a_scale_gives_values_in_it(guided_service, invoices):
    column = TOTAL | {"question": "What is the total due, in thousands?"}
    extraction = run_extraction(guided_service, invoices, column)
    assert get_column(extraction, "total") == {"a.pdf": 2500, "b.pdf": 1.2505, "c.pdf": 0.09}
    assert set(get_column(extraction, "total", "scale").values()) == {1000}


def test_a_review_confirms_or_corrects_a_cell(guided_service, invoices):
    extraction = run_extraction(guided_service, invoices, TOTAL)
    row = extraction["rows"][2]

    def review_cell(**review):
        response = guided_service.http.put(f"/answers/{row['cells']['total']['answer_id']}/review", json=review)
        cell = guided_service.get(f"/extractions/{extraction['id']}/rows/{row['document_id']}")["cells"]["total"]
        return response.status_code, cell["value"], cell["review"], cell["extracted_value"]

    assert review_cell(verdict="wrong", correction="about ninety or so") == (422, 90, None, 90)
    assert review_cell(verdict="wrong", correction="3 million") == (200, 3_000_000, "corrected", 90)
    assert list_names(guided_service, extraction, sort="total") == ["b.pdf", "a.pdf", "c.pdf"]
    assert list_names(guided_service, extraction, status="answered", unreviewed=True) == ["a.pdf", "b.pdf"]
    assert review_cell(verdict="wrong") == (200, None, "rejected", 90)
    assert review_cell(verdict="wrong", unanswerable=True) == (200, None, "corrected", 90)
    assert review_cell(verdict="right") == (200, 90, "confirmed", 90)


def test_new_columns_and_a_refresh_compute_only_what_is_missing_or_outdated(guided_service, collection):
    _, replaced, deleted = (
        guided_service.ingest(make_invoice(total, 5), f"{name}.pdf", collection=collection)
        for name, total in (("kept", "$1"), ("replaced", "$2"), ("deleted", "$3"))
    )
    before = run_extraction(guided_service, collection, TOTAL)
    path, answer_ids = f"/extractions/{before['id']}", get_column(before, "total", "answer_id")
    guided_service.post(f"{path}/columns", columns=[ORDER])
    widened = wait_for_extraction(guided_service, before["id"])
    assert get_column(widened, "total", "answer_id") == answer_ids
    assert set(get_column(widened, "order").values()) == {5}

    guided_service.ingest(make_invoice("$20"), "replaced.pdf", collection=collection, replaces=replaced["id"])
    guided_service.ingest(make_invoice("$4"), "added.pdf", collection=collection)
    guided_service.http.delete(f"/documents/{deleted['id']}").raise_for_status()
    assert [row["source"] for row in guided_service.get(path)["rows"]] == ["deleted", "current", "replaced"]
    guided_service.post(f"{path}/refresh")
    after = wait_for_extraction(guided_service, before["id"])
    assert list(get_column(after, "total").items()) == [("added.pdf", 4), ("kept.pdf", 1), ("replaced.pdf", 20)]
    assert get_column(after, "total", "answer_id")["kept.pdf"] == answer_ids["kept.pdf"]

    assert guided_service.http.delete(f"{path}/columns", params={"name": "order"}).json()["progress"]["cells"] == 3
    assert guided_service.http.delete(f"{path}/columns", params={"name": "total"}).json()["code"] == "last_column"
    assert guided_service.http.delete(path).status_code == 204
    assert guided_service.http.get(path).json()["code"] == "extraction_not_found"
    assert guided_service.get(f"/answers/{answer_ids['kept.pdf']}")["data"] == 1


def test_documents_are_awaited_and_an_unreadable_one_fails_only_its_cells(guided_service, collection):
    guided_service.submit_document(make_invoice("$8"), "good.pdf", collection=collection)
    guided_service.submit_document(make_invoice("$9")[:300], "truncated.pdf", collection=collection)
    extraction = run_extraction(guided_service, collection, TOTAL)
    assert (extraction["status"], extraction["progress"]["failed"]) == ("done", 1)
    assert get_column(extraction, "total") == {"good.pdf": 8, "truncated.pdf": None}
    assert "could not be ingested" in get_column(extraction, "total", "reason")["truncated.pdf"]
    assert list_names(guided_service, extraction, status="failed", column="total") == ["truncated.pdf"]


def test_a_dry_run_estimates_and_stores_nothing(guided_service, invoices):
    before = guided_service.get("/extractions")["items"]
    scope = {"collection": invoices, "filter": {"file": ["a.pdf", "b.pdf"]}}
    columns = [TOTAL, {"name": "logo", "question": "What color is the logo?"}]
    estimate = guided_service.post("/extractions", columns=columns, dry_run=True, **scope)
    assert (estimate["documents"], estimate["cells"]) == (2, 4)
    assert estimate["tokens"]["max"] == 2 * estimate["tokens"]["expected"] > 0  # only the logo needs the reader
    assert guided_service.get("/extractions")["items"] == before


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"columns": [TOTAL, TOTAL]}, "duplicate_column"),
        ({"columns": [TOTAL | {"schema": {"type": "array"}}]}, "unsupported_schema"),
        ({"columns": [TOTAL | {"schema": {"type": "number", "x-shared-questions": 3}}]}, "unsupported_schema"),
        ({"columns": []}, "invalid_request"),
        ({"filter": {"file": "z.pdf"}}, "no_documents"),
        ({"document_ids": ["doc_missing"]}, "document_not_found"),
        ({"collection": "missing"}, "collection_not_found"),
    ],
)
def test_an_invalid_request_names_its_cause(guided_service, invoices, fields, code):
    body = {"collection": invoices, "columns": [TOTAL]} | fields
    assert guided_service.http.post("/extractions", json=body).json()["code"] == code


def test_roles_and_collections_limit_access(guided_service, invoices, extraction):
    http, path = guided_service.http, f"/extractions/{extraction['id']}"
    app, analyst, operator = (guided_service.create_key(role, [invoices]) for role in ("app", "analyst", "operator"))
    outsider = guided_service.create_key("admin", ["other"])

    def list_statuses(headers, path):
        requests = (("GET", ""), ("GET", "/export"), ("POST", "/refresh"), ("POST", "/cancel"))
        return [http.request(method, path + suffix, headers=headers).status_code for method, suffix in requests]

    assert list_statuses(app, path) == list_statuses(outsider, path) == [404] * 4
    assert list_statuses(analyst, path) == [200, 200, 403, 403]
    assert list_statuses(operator, path) == [200, 200, 202, 200]
    body = {"collection": invoices, "columns": [TOTAL]}
    assert http.post("/extractions", json=body, headers=outsider).status_code == 404
    own_id = http.post("/extractions", json=body, headers=app).json()["id"]
    wait_for_extraction(guided_service, own_id)
    assert list_statuses(app, f"/extractions/{own_id}") == [200, 403, 202, 200]
    assert [item["id"] for item in http.get("/extractions", headers=app).json()["items"]] == [own_id]
    assert http.get("/extractions", headers=outsider).json()["items"] == []
