from playwright.sync_api import expect

from tests.files import make_pdf
from tests.web.browser_tab import MARKUP, make_file_payload


def test_metadata_is_loaded_filtered_by_and_edited(tab, service):
    document_id = tab.ingest(make_pdf("One"), "north.pdf", metadata='{"code": "007", "old": true, "tags": ["a, b", 3]}')
    tab.ingest(make_pdf("Two"), "south.pdf")
    page, rows = tab.sign_in("operator", "/documents"), tab.get_rows("Documents")
    tab.get_button("Load metadata").click()
    manifest = f"name,year,owner\nnorth.pdf,2026,{MARKUP}\nsouth.pdf,2024,Elm\nwest.pdf,2020,Oak\n"
    page.get_by_label("CSV file").set_input_files(make_file_payload("manifest.csv", manifest.encode()))
    expect(page.get_by_role("dialog")).to_contain_text("Will change2 documents1 row matches no document.")
    assert "year" not in service.get(f"/documents/{document_id}")["metadata"]
    tab.confirm_dialog("Apply")
    expect(rows).to_contain_text(["owner Elm", f"owner {MARKUP}"])

    page.get_by_label("Name", exact=True).fill("SOUTH")
    expect(rows).to_contain_text(["south.pdf"])
    expect(rows).to_have_count(1)
    page.get_by_label("Status").select_option("Failed")
    page.get_by_role("link", name="Clear the filters").click()
    tab.get_button("Filter by metadata").click()
    page.get_by_role("combobox", name="Key").select_option("year")
    page.get_by_label("Condition").select_option("is in a range")
    page.get_by_label("From").fill("2025")
    tab.confirm_dialog("Apply")
    expect(rows).to_have_count(1)

    page.get_by_role("link", name="north.pdf").click()
    tab.get_button("Edit").click()
    keys = page.get_by_role("dialog").get_by_label("Key", exact=True)
    old_index = keys.evaluate_all("inputs => inputs.map(input => input.value)").index("old")
    tab.get_button("Remove this key").nth(old_index).click()
    tab.get_button("Add a key").click()
    page.keyboard.type("pages")
    page.keyboard.press("Tab")
    page.keyboard.type("12\n")
    expect(page.get_by_role("region", name="Metadata")).to_contain_text("pages12")
    expected = {"code": "007", "tags": ["a, b", 3], "year": 2026, "owner": MARKUP, "pages": 12}
    assert service.get(f"/documents/{document_id}")["metadata"] == expected
    assert page.locator("b, img[src=x]").count() == 0

    page.get_by_role("main").get_by_role("link", name="Documents").click()
    expect(page.get_by_text("year is at least 2025")).to_be_visible()
    tab.get_button("Remove the filter on year").click()
    expect(rows).to_have_count(2)
