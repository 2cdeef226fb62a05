"""Invariants of all views of the web app."""

import re

from playwright.sync_api import expect

from tests.web.browser_tab import FACT, MARKUP, QUESTION, make_file_payload, make_report_pdf


def iter_views(tab, name, question):
    """Open and yield each view and panel, with every `details` element expanded."""
    page = tab.page
    document_id = tab.service.get("/documents", collection=tab.collection)["items"][0]["id"]
    tab.navigate("/ask")
    tab.ask(question)
    expect(tab.summary).to_be_visible()
    answer_id = page.url.rpartition("/")[2]
    headings = {"/documents": "Documents", f"/documents/{document_id}": name, "/answers": "Answers"}
    headings |= {f"/ask/{answer_id}": question, "/ask": "Ask your documents", f"/answers/{answer_id}": question}

    def expand_details():
        page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
        expect(page.locator("details:not(details details, :has(.disclosure-content))")).to_have_count(0)
        return page.get_by_role("main")

    for route_path, heading in headings.items():
        tab.navigate(route_path)
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        yield expand_details()
    for panel in ("Steps", "Review", "Checks", "Models"):
        tab.open_panel(panel)
        yield expand_details()


def test_markup_in_a_file_name_a_question_and_a_page_shows_as_text(tab, collection):
    name, fact = f"{MARKUP}.pdf", f"The harbour ferry carried 3,208 bicycles {MARKUP}"
    page = tab.sign_in("operator", "/documents")
    page.get_by_label("Add to collection").fill(collection)
    tab.choose_files("Choose files", make_file_payload(name, make_report_pdf(fact)))
    expect(tab.get_rows("Documents")).to_contain_text(["Ready"])
    for view in iter_views(tab, name, f"{QUESTION} {MARKUP}"):
        expect(view).to_contain_text(MARKUP)
        assert page.locator("b, img[src=x]").count() == 0
    expect(page.locator("q")).to_have_text(fact)


def test_no_view_scrolls_horizontally_on_a_narrow_screen(tab):
    name = f"{'quarterly_report_' * 12}.pdf"
    tab.ingest(make_report_pdf(), name)
    tab.page.set_viewport_size({"width": 320, "height": 640})
    tab.sign_in("admin", "/documents")
    for _ in iter_views(tab, name, f"{QUESTION} {'x' * 150}"):
        assert tab.get_horizontal_overflow() == 0


def focus_with_tab_key(target):
    """Presses Tab until the target has the focus, and assert that the focus outline is visible."""
    expect(target).to_be_visible()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            break
        target.page.keyboard.press("Tab")
    expect(target).to_be_focused()
    expect(target).to_have_css("outline-style", "solid")


def test_the_keyboard_alone_signs_in_asks_inspects_and_reviews(tab):
    tab.ingest(make_report_pdf())
    tab.expected_errors.add("401")
    page = tab.navigate("/ask")
    keyboard = page.keyboard
    for field, text in (("Key", tab.create_key("analyst")["key"]), ("Question", QUESTION)):
        expect(page.get_by_label(field, exact=True)).to_be_focused()
        keyboard.insert_text(text)
        keyboard.press("Enter")
    focus_with_tab_key(page.get_by_role("button", name=f"1 {FACT}"))
    keyboard.press("Space")
    expect(page).to_have_url(re.compile("claim=1"))
    focus_with_tab_key(tab.get_button("Enlarge the page"))
    keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("img", name="The cited spot")).to_be_visible()
    keyboard.press("Escape")
    expect(tab.get_button("Enlarge the page")).to_be_focused()

    focus_with_tab_key(page.get_by_role("link", name="Open the full record"))
    keyboard.press("Enter")
    focus_with_tab_key(page.get_by_role("tab", name="Evidence"))
    keyboard.press("ArrowRight")
    keyboard.press("ArrowRight")
    focus_with_tab_key(page.get_by_label("Right", exact=True))
    keyboard.press("ArrowDown")
    focus_with_tab_key(page.get_by_label("The documents do not answer"))
    keyboard.press("Space")
    focus_with_tab_key(tab.get_button("Save review"))
    keyboard.press("Enter")
    expect(page.get_by_role("tabpanel")).to_contain_text("Marked wrong")
    [answer] = tab.service.get("/answers", collection=tab.collection)["items"]
    assert (answer["review"]["verdict"], answer["review"]["unanswerable"]) == ("wrong", True)


def test_the_api_reference_works_without_a_key_or_another_host(tab):
    tab.page.goto(f"{tab.service.url}/docs")
    tab.page.get_by_role("button", name="/healthz").first.click()
    tab.page.get_by_role("button", name="Try it out").click()
    tab.page.get_by_role("button", name="Execute").click()
    expect(tab.page.locator(".live-responses-table")).to_contain_text("200")
