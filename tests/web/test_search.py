from playwright.sync_api import expect

from tests.files import is_on_line, make_pdf
from tests.web.browser_tab import MARKUP, get_highlight_box, make_report_pdf


def test_exact_and_ranked_hits_are_highlighted_in_the_snippet_and_on_the_page(tab):
    tab.ingest(make_pdf(f"Going well {MARKUP}\nGoing concern is not in doubt.", "A concern, going forward"), "a.pdf")
    tab.ingest(make_pdf("Notes", "Basis\nof the accounts\ngoing concern"), "b.pdf")
    page = tab.sign_in("app", "/search")
    page.get_by_label("Exact phrase").check()
    page.get_by_role("searchbox").fill("going concern")
    page.keyboard.press("Enter")
    hits, viewer = tab.get_rows("Hits"), page.get_by_role("region", name="Page", exact=True)
    expect(page.get_by_role("heading", name="2 pages in 2 documents")).to_be_visible()
    expect(hits.locator("mark")).to_have_text(["Going concern", "going concern"])
    expect(hits.first).to_contain_text(MARKUP)
    assert page.locator("b, img[src=x]").count() == 0
    hits.first.get_by_role("button").press("ArrowDown")
    expect(viewer).to_contain_text("b.pdfpage 2")
    assert is_on_line(get_highlight_box(viewer, "Match"), 2)

    page.get_by_label("Best matches").check()
    expect(hits).to_have_count(4)
    page.set_viewport_size({"width": 320, "height": 640})
    page.reload()
    expect(hits.filter(has_text="forward").locator("mark")).to_have_text(["concern", "going"])
    assert tab.get_horizontal_overflow() == 0
    hits.first.click()
    expect(page.get_by_role("dialog").get_by_role("img", name="Match")).to_be_visible()


def test_the_hits_of_an_exact_search_are_paged(tab):
    def reduce_page_size(route):
        route.continue_(post_data=route.request.post_data_json | {"k": 2})

    tab.ingest(make_pdf(*["Total due"] * 3))
    tab.page.route("**/search", reduce_page_size)
    page = tab.sign_in("app", "/search?query=total+due&mode=exact")
    tab.get_button("Show more").click()
    expect(tab.get_rows("Hits")).to_contain_text(["page 1", "page 2", "page 3"])
    expect(tab.get_button("Show more")).to_be_hidden()
    page.get_by_role("searchbox").fill("due total")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No page holds this phrase")).to_be_visible()


def test_a_question_spans_the_chosen_collections(tab, service):
    tab.ingest(make_pdf("Nothing about transport"))
    other_collection = f"{tab.collection}-other"
    service.ingest(make_report_pdf(), "ferry.pdf", collection=other_collection)
    page = tab.sign_in("app", "/ask?collection=deleted", [tab.collection, other_collection])
    page.get_by_role("button", name=f"Collections: {tab.collection}").click()
    page.get_by_role("checkbox", name=other_collection).check()
    page.keyboard.press("Escape")
    tab.ask()
    expect(tab.cited_page).to_contain_text("ferry.pdf")
    expect(page.get_by_text(f"in {tab.collection}, {other_collection}")).to_be_visible()
