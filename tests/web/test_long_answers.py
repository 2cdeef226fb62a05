import re

from playwright.sync_api import expect

from tests.web.browser_tab import MARKUP, make_report_pdf


def open_modified_answer(tab, get_fields):
    """Open a real answer in which `get_fields(claim)` replaces fields."""

    def inject_fields(route):
        evidence = route.fetch().json()
        answer = evidence["answer"] | get_fields(evidence["answer"]["claims"][0])
        route.fulfill(json=evidence | {"answer": answer, "claims": answer["claims"]})

    tab.ingest(make_report_pdf())
    tab.page.route("**/evidence", inject_fields)
    return tab.sign_in("analyst", f"/answers/{tab.create_answer()}")


def test_a_table_calculations_coverage_and_open_parts_are_shown_as_text(tab):
    fields = {
        "status": "uncertain",
        "answer": f"Loads in [2024]:\n\n| Ferry | Load |\n| --- | --- |\n| {MARKUP} | 3,208 [1] |",
        "table": {"columns": ["Ferry", "Load"], "rows": [[MARKUP, "3,208 [1]"]]},
        "calculations": [
            {"name": "net_debt", "expression": "9 - 5", "result": "$4 million", "unit": "USD millions"},
            {"name": "cover", "expression": "9 / 3", "result": "3", "unit": "times"},
        ],
        "coverage": {"pages_in_scope": 40, "pages_examined": 32},
        "unanswered": [f"The fare {MARKUP}"],
        "warnings": ["1 document could not be read."],
    }
    page = open_modified_answer(tab, lambda _: fields)
    expect(tab.summary.get_by_role("cell")).to_have_text([MARKUP, "3,208 [1]"])
    expect(tab.summary.locator(".answer")).to_have_text("Loads in [2024]:")
    expect(tab.summary.get_by_role("link")).to_have_text(["[1]"])
    expect(page.get_by_role("group", name="Calculations")).to_have_text(
        "Net debt9 - 5 = $4 millionCover9 / 3 = 3 times"
    )
    for expected_text in ("Examined 32 of 40 pages", f"Not answeredThe fare {MARKUP}", "1 document could not be read."):
        expect(tab.summary).to_contain_text(expected_text)
    page.set_viewport_size({"width": 320, "height": 640})
    assert (page.locator("b, img[src=x]").count(), tab.get_horizontal_overflow()) == (0, 0)


def test_citation_marks_and_the_keyboard_select_among_hundreds_of_claims(tab):
    def get_fields(claim):
        claims = [claim | {"text": f"Fact {number}"} for number in range(1, 301)]
        claims[249] |= {"verdict": "unsupported", "kind": "visual", "reason": "A second look read 3,280."}
        return {"answer": "Ferries ran [1][250]. They were full [300].", "claims": claims}

    page = open_modified_answer(tab, get_fields)
    selected_claim = page.get_by_role("list", name="Claims").get_by_role("button", expanded=True)
    page.get_by_role("link", name="Claim 250, not confirmed").click()
    expect(selected_claim).to_have_text("250Fact 250Not confirmedRead from the imageA second look read 3,280.")
    expect(selected_claim).to_be_in_viewport()
    expect(page.get_by_role("img", name="Close-up of")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    expect(page).to_have_url(re.compile("claim=251"))
    page.get_by_label("Only the 1 not confirmed").check()
    expect(tab.get_rows("Claims")).to_have_count(1)
    page.get_by_role("link", name="Claim 300").click()
    expect(selected_claim).to_contain_text("Fact 300")
    expect(page.get_by_role("region", name="Chain")).to_contain_text("300 claims")
    expect(tab.open_panel("Steps")).to_contain_text("Listed 1 document in scope")
