import json
import re
import threading
from urllib.parse import parse_qs, urlsplit

import openpyxl
import pytest
from playwright.sync_api import expect

from folioscope.schemas.extractions import DocumentCells, ExtractionCell
from tests.fakes import FunctionReader
from tests.files import make_pdf
from tests.services.extractions.invoices import TOTAL, make_invoice
from tests.web.browser_tab import MARKUP


@pytest.fixture(autouse=True)
def use_small_reader(service, monkeypatch):
    """Every cell then comes from the page structure."""
    reader = FunctionReader(lambda prompt, images: "unknown", style="guided")
    monkeypatch.setattr(service.runtime.models.reader, "cached_value", reader)


def get_column_cells(page, column_index):
    return page.locator(f".grid-body [role=row] > :nth-child({column_index + 1})")


def define_column(container, name, question, type_label):
    container.get_by_label("Column name").last.fill(name)
    container.get_by_label("Question").last.fill(question)
    container.get_by_label("Type").last.select_option(label=type_label)


def test_from_choosing_documents_to_the_exported_workbook(tab):
    conflicting_totals = make_pdf("Invoice\nCustomer: Elm Ltd\nTotal due: $300", "Statement\nTotal due: $310")
    for name, content, year in (
        ("a.pdf", make_invoice("$1,250.50", 7731), 2026),
        (f"b{MARKUP}.pdf", conflicting_totals, 2026),
        ("old.pdf", make_invoice("$5"), 2025),
    ):
        tab.ingest(content, name, metadata=json.dumps({"year": year}))
    page = tab.sign_in("analyst", "/extractions")
    page.get_by_role("link", name="New extraction").click()
    tab.add_metadata_filter("year", "2026")
    define_column(page, "Total", TOTAL["question"], "Number")
    tab.get_button("Add another column").click()
    define_column(page, MARKUP, "What is the customer?", "Text")
    expect(page.get_by_role("region", name="Estimate")).to_contain_text("Documents2Pages3Cells4")
    page.reload()  # the draft is in the URL
    tab.get_button("Start extraction").click()

    totals, panel = get_column_cells(page, 1), page.get_by_role("region", name="Selected cell")
    expect(totals).to_have_text(["$1,250.50", re.compile("Uncertain")])
    expect(get_column_cells(page, 2)).to_have_text(["Oakby Mills", "Elm Ltd"])
    expect(page.get_by_role("columnheader")).to_have_text(["Document", "Total", MARKUP])
    expect(panel.get_by_role("link", name="a.pdf")).to_be_visible()
    expect(panel.get_by_role("img", name="The cited spot")).to_be_in_viewport(ratio=1)
    page.keyboard.press("c")
    expect(totals.first).to_have_text("$1,250.50 (Confirmed)")

    page.get_by_label("Uncertain 1").check()
    expect(page.get_by_role("rowheader")).to_have_text([f"b{MARKUP}.pdf"])
    page.get_by_role("grid").press("Enter")
    tab.expected_errors.add("422")
    page.keyboard.type("many\n")
    expect(panel.get_by_role("alert")).to_be_visible()
    page.get_by_label("Correct value").fill("3,100")
    page.keyboard.press("Enter")
    expect(totals).to_have_text([re.compile(r"3,?100 \(Corrected\)")])
    expect(page.get_by_role("grid")).to_be_focused()
    page.get_by_label("All", exact=True).check()
    expect(totals).to_have_count(2)
    page.get_by_role("grid").press("ArrowUp")
    for direction, names in (("ascending", ["a.pdf", MARKUP]), ("descending", [MARKUP, "a.pdf"])):
        page.keyboard.press("Enter")
        expect(page.get_by_role("columnheader", name="Total")).to_have_attribute("aria-sort", direction)
        expect(page.get_by_role("rowheader")).to_contain_text(names)

    tab.get_button("Add column").click()
    define_column(page.get_by_role("dialog"), "Order", "What is the order number?", "Whole number")
    tab.confirm_dialog("Add")
    expect(get_column_cells(page, 3)).to_have_text(["\N{EN DASH} (Not found)", "7731"])
    tab.ingest(make_invoice("$90", 12), "c.pdf", metadata='{"year": 2026}')
    tab.get_button("Refresh").click()
    expect(totals.nth(2)).to_have_text("$90")
    expect(page.get_by_role("group", name="Progress")).to_have_text("Done")
    assert page.locator("b, img[src=x]").count() == 0

    tab.get_button("Export").click()
    with tab.capture_download(lambda: tab.confirm_dialog("Export")).open("rb") as file:
        header, *rows = openpyxl.load_workbook(file).worksheets[0].values
    records = [dict(zip(header, row, strict=True)) for row in rows]
    assert [(record["Total"], record["Order"]) for record in records] == [(1250.5, 7731), (3100, None), (90, 12)]
    page.set_viewport_size({"width": 320, "height": 640})
    assert tab.get_horizontal_overflow() == 0


def test_a_running_extraction_is_cancelled_resumed_and_deleted(tab, service, monkeypatch):
    tab.ingest(make_invoice("$90"))
    embedder, release_event = service.runtime.embedder(), threading.Event()
    embed = embedder.embed_pages
    monkeypatch.setattr(embedder, "embed_pages", lambda pages: release_event.wait(60) and embed(pages))
    service.submit_document(make_invoice("$75"), "slow.pdf", collection=tab.collection)
    try:
        service.post("/extractions", collection=tab.collection, name="Totals", columns=[TOTAL])
        page = tab.sign_in("operator", "/extractions")
        expect(tab.get_rows("Extractions")).to_contain_text(["Running"])
        page.get_by_role("link", name="Totals").click()
        expect(page.get_by_role("group", name="Progress")).to_contain_text("1 of 2 cells")
        expect(page.get_by_role("img", name="Pending")).to_have_count(1)
        tab.get_button("Cancel").click()
        expect(get_column_cells(page, 1)).to_have_text(["$90", "\N{EN DASH} (Cancelled)"])
    finally:
        release_event.set()
    tab.get_button("Resume").click()
    expect(get_column_cells(page, 1)).to_have_text(["$90", "$75"])
    tab.get_button("Delete the extraction").click()
    tab.confirm_dialog("Delete")
    expect(page.get_by_text("No extractions yet")).to_be_visible()


def test_a_large_grid_loads_and_renders_only_the_rows_in_view(tab, service):
    def respond_with_large_table(route):
        query = parse_qs(urlsplit(route.request.url).query)
        offsets.append(offset := int(query.get("cursor", [0])[0]))
        rows = [make_row(index) for index in range(offset, offset + int(query["limit"][0]))]
        route.fulfill(json=summary | {"rows": rows, "total": 2000})

    def make_row(index):
        cells = {column["name"]: ExtractionCell(value=index, status="answered") for column in columns}
        if index == 120:
            cells["column 8"] = ExtractionCell(value=-1, status="uncertain")
        row = DocumentCells(document_id=f"doc_{index}", document_name=f"{index}.pdf", source="current", cells=cells)
        return row.model_dump(mode="json")

    tab.ingest(make_invoice("$90"))
    offsets, columns = [], [TOTAL | {"name": f"column {index}"} for index in range(10)]
    summary = service.post("/extractions", collection=tab.collection, columns=[TOTAL])
    summary |= {"status": "done", "columns": columns, "progress": summary["progress"] | {"uncertain": 1}}
    tab.page.route(f"**/extractions/{summary['id']}?*", respond_with_large_table)
    page = tab.sign_in("analyst", f"/extractions/{summary['id']}")
    selected_cell = page.get_by_role("gridcell", selected=True)
    expect(page.get_by_role("grid")).to_be_focused()
    page.keyboard.press("Control+End")
    expect(selected_cell).to_have_text("1999")
    expect(selected_cell).to_be_in_viewport(ratio=0.98)
    assert (offsets, page.get_by_role("row").count() < 40) == ([0, 1950], True)
    page.keyboard.press("n")
    expect(selected_cell).to_have_text("-1 (Uncertain)")
    expect(selected_cell).to_be_in_viewport(ratio=0.98)
