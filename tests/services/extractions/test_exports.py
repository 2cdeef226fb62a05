import csv
import io
import json
from datetime import datetime

import openpyxl
import pytest

from tests.services.extractions.invoices import CUSTOMER, DUE, ORDER, TOTAL, make_invoice, run_extraction

FORMULA, MARKUP = '=HYPERLINK("x")', "<r><t>a</r>"


@pytest.fixture(scope="module")
def export(guided_service):
    """Downloads an extraction whose customer cells were corrected to FORMULA and MARKUP."""
    for name, total, order in (("=1+1.pdf", "-$40", 1234567890123456789), ("plain.pdf", "$1,250.50", None)):
        guided_service.ingest(make_invoice(total, order), name, collection="exported")
    extraction = run_extraction(guided_service, "exported", TOTAL, ORDER, CUSTOMER | {"name": "@customer"}, DUE)
    for row, correction in zip(extraction["rows"], (FORMULA, MARKUP), strict=True):
        path = f"/answers/{row['cells']['@customer']['answer_id']}/review"
        guided_service.http.put(path, json={"verdict": "wrong", "correction": correction}).raise_for_status()
    path = f"/extractions/{extraction['id']}/export"
    return lambda format: guided_service.http.get(path, params={"format": format}).raise_for_status().content


def test_the_workbook_has_typed_cells_statuses_and_sources(guided_service, export):
    workbook = openpyxl.load_workbook(io.BytesIO(export("xlsx")))
    due = datetime.fromisoformat("2026-03-03")
    assert list(workbook["Values"].values) == [
        ("Document", "total", "order", "@customer", "due"),
        ("=1+1.pdf", -40, "1234567890123456789", FORMULA, due),
        ("plain.pdf", 1250.5, None, f"{MARKUP} ", due),
    ]
    assert "f" not in {cell.data_type for row in workbook["Values"] for cell in row}
    assert list(workbook["Statuses"].values)[2] == ("plain.pdf", "answered", "not_found", "corrected", "answered")
    headers, *lines = workbook["Sources"].values
    source = dict(zip(headers, lines[4], strict=True))
    assert [source[name] for name in ("Document", "Column", "Unit", "Page")] == ["plain.pdf", "total", "$", 1]
    assert "1,250.50" in source["Quote"]
    assert f"{guided_service.url}/#/answers/{source['Answer id']}" in source["Link"]


def test_csv_escapes_text_but_not_negative_numbers(export):
    first, second = csv.DictReader(io.StringIO(export("csv").decode("utf-8-sig")))
    assert (first["document_name"], first["total"], first["'@customer"]) == ("'=1+1.pdf", "-40", f"'{FORMULA}")
    assert (second["order"], second["order (status)"], second["'@customer (status)"]) == ("", "not_found", "corrected")
    assert second["total (source)"].startswith("plain.pdf, page 1: ")


def test_json_lines_have_the_rows_of_the_api(export):
    cells = [json.loads(line)["cells"]["@customer"] for line in export("jsonl").splitlines()]
    assert [(cell["value"], cell["extracted_value"]) for cell in cells] == [
        (FORMULA, "Oakby Mills"),
        (MARKUP, "Oakby Mills"),
    ]


def test_the_answers_export_has_typed_data_reviews_and_usage(guided_service, export):
    content = guided_service.http.get("/answers/export", params={"collection": "exported", "text": "total"}).content
    lines = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert [(line["data"], line["input_tokens"]) for line in lines] == [("1250.5", "0"), ("-40", "0")]
