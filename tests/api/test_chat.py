import pytest
from markdown_it import MarkdownIt

from tests.agent.scripted import make_quoted_claim, make_reading
from tests.fakes import get_schema_keys
from tests.files import make_pdf

FACTS = {"Oakby employed 310 drivers.": "310", "Elmstow employed 450 drivers.": "450"}


@pytest.fixture
def render_reply(service, collection):
    """Returns the HTML that a front end makes of the chat message for a scripted answer."""
    service.ingest(make_pdf("\n".join(FACTS)), collection=collection)

    def render(answer, **fields):
        reading = make_reading(answer, *(make_quoted_claim(*fact, 1) for fact in FACTS.items()), **fields)
        service.runtime.models.reader().respond = lambda prompt, _: (
            reading if "outcome" in get_schema_keys(prompt) else {}
        )
        messages = [{"role": "user", "content": "Compare the depots."}]
        response = service.post("/v1/chat/completions", model=collection, messages=messages)
        return MarkdownIt("commonmark").enable("table").render(response["choices"][0]["message"]["content"])

    return render


def test_table_and_citation_marks_are_rendered(render_reply):
    table = [["Depot", "Drivers"], ["Oakby\n| <b>", "310"], ["Elmstow", "450"]]
    html = render_reply("Oakby has 310 [1].\nElmstow has 450 [2].", table=table)
    assert html.startswith("<p>Oakby has 310 [1].<br />\nElmstow has 450 [2].</p>\n<table>")
    assert (html.count("<table>"), html.count("<td>"), "<td>Oakby | &lt;b&gt;</td>" in html) == (1, 4, True)
    assert "<li>[2] file.pdf, page 1: &quot;Elmstow employed 450 drivers.&quot;</li>" in html


def test_answer_lines_stay_text(render_reply):
    html = render_reply("[1]: x.png\n\n![1] see [1](x) \\[1]\n# a\n===\n~~~\n| a | b |\n|---|---|\n> <img src=x>")
    assert [tag for tag in ("<a", "<img", "<h", "<pre", "<table", "<blockquote") if tag in html] == []
