import pytest
from playwright.sync_api import expect

from tests.table_documents import (
    ABSENT_YEAR_QUESTION,
    CONTINUED_PDF,
    CONTINUED_QUESTION,
    PEARS_QUESTION,
    PEARS_QUOTE,
    REPORT_PDF,
    REVENUE_PDF,
    get_citation,
    run_guided_service,
)
from tests.web.browser_tab import get_highlight_box


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with run_guided_service(tmp_path_factory.mktemp("guided")) as service:
        yield service


def open_answer(tab, content, question):
    tab.ingest(content)
    answer_id = tab.create_answer(question)
    tab.sign_in("analyst", f"/answers/{answer_id}")
    return tab.service.get(f"/answers/{answer_id}")


def test_the_cell_and_its_headers_are_highlighted_and_the_bind_step_is_described(tab):
    citation = get_citation(open_answer(tab, REPORT_PDF, PEARS_QUESTION))
    expect(tab.page.get_by_role("button", name=f"1 {PEARS_QUOTE}")).to_be_visible()
    expected_boxes = {f"Header: {label['text']}": label["box"] for label in citation["labels"]}
    assert list(expected_boxes) == ["Header: High Meadow", "Header: Pears"]
    for name, box in (expected_boxes | {"The cited spot": citation["value_box"]}).items():
        assert get_highlight_box(tab.cited_page, name) == pytest.approx(box, abs=0.003)
    steps = tab.open_panel("Steps")
    expect(steps).to_contain_text(f"Matched the question to the page structure“{PEARS_QUOTE}”")
    steps.get_by_text("Values and labels").click()
    expect(steps).to_contain_text(f"Cell{PEARS_QUOTE} (report.pdf, page 2)")


def test_a_header_on_an_earlier_page_is_shown_as_a_crop(tab):
    open_answer(tab, CONTINUED_PDF, CONTINUED_QUESTION)
    expect(tab.page.get_by_text("Header “Parcels shipped” is on page 1.")).to_be_visible()
    crop = tab.page.get_by_role("img", name="Header: Parcels shipped")
    assert crop.evaluate("image => image.decode().then(() => image.width > 3 * image.height)")
    expect(tab.cited_page.get_by_role("img", name="Header:")).to_have_accessible_name("Header: Yarrowby")
    expect(tab.open_panel("Evidence").get_by_role("heading")).to_have_text(["Chain", "Ledger"])


def test_a_not_found_answer_shows_its_reason_and_the_nearest_value(tab):
    open_answer(tab, REVENUE_PDF, ABSENT_YEAR_QUESTION)
    expect(tab.summary).to_contain_text("report.pdf states this for other periods")
    expect(tab.open_panel("Steps")).to_contain_text("Nearest: “Westmere, 2024: 14,266”")
