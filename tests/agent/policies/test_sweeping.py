import re

import pytest

from tests.agent.scripted import ScriptedCorpus, make_quoted_claim, make_reading, run_policy
from tests.fakes import get_prompt_text, get_schema_keys

COURSES = {1: "Algebra 12", 3: "Botany 30", 6: "Chemistry 7", 7: "Algebra 12", 9: "Drawing 21"}
PAGES = [f"Course: {COURSES[n]} seats" if n in COURSES else "A photograph of the campus." for n in range(1, 10)]
QUESTION = "Tell me about the courses."


class SweepResponder:
    """Gives `readings` in order, repeating the last, and lists the courses on the pages of a sweep call."""

    def __init__(self, *readings, continuing_pages=()):
        self.readings, self.texts, self.continuing_pages = list(readings), [], continuing_pages

    def __call__(self, prompt, images):
        keys, text = get_schema_keys(prompt), get_prompt_text(prompt)
        if "continues" in keys:
            pages = [
                (int(entry), int(page)) for entry, page in re.findall(r"Entry (\d+) \(pages.pdf, page (\d+)", text)
            ]
            courses = [(entry, *COURSES[page].split()) for entry, page in pages if page in COURSES]
            items = [{"entry": entry, "name": name, "value": seats, "quote": name} for entry, name, seats in courses]
            return {"items": items, "continues": "after" if pages[-1][1] in self.continuing_pages else "no"}
        if "readings" in keys:
            return {"readings": [{"value": "", "holds": True}]}
        if "outcome" not in keys:
            return {"useful": []} if "useful" in keys else {}
        self.texts.append(text)
        return self.readings.pop(0) if len(self.readings) > 1 else self.readings[0]


def request_sweep(**fields):
    return make_reading("", outcome="more", sweep=[{"item": "a course", "distinct": "name"} | fields])


@pytest.fixture
def corpus(tmp_path):
    return ScriptedCorpus(tmp_path, PAGES)


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("count", "4", "5"),
        ("list", "Algebra, Botany, Chemistry and Drawing", "Algebra, Botany and Drawing"),
        ("largest", "Botany", "Drawing"),
        ("smallest", "Chemistry, with 7", "Algebra"),
        ("sum", "70", "82"),
    ],
)
def test_answer_must_equal_what_code_derives_from_the_distinct_items(corpus, kind, right, wrong):
    right_conclusion, wrong_conclusion = (
        run_policy(
            "auto", QUESTION, corpus, SweepResponder(request_sweep(), make_reading(answer, kind=kind))
        ).conclusion
        for answer in (right, wrong)
    )
    assert (right_conclusion.status, wrong_conclusion.status) == ("answered", "uncertain")
    assert [citation.source.page for citation in right_conclusion.citations] == [1, 3, 6, 9]
    assert right_conclusion.coverage.model_dump() == {"pages_in_scope": 9, "pages_examined": 9}


def test_reader_is_told_the_items_that_its_first_answer_missed(corpus):
    first = request_sweep() | {"outcome": "answer", "answer": "2", "kind": "count"}
    script = SweepResponder(first, make_reading("4", kind="count"))
    conclusion = run_policy("auto", QUESTION, corpus, script).conclusion
    assert (conclusion.status, conclusion.answer) == ("answered", "4")
    assert "4. Drawing: 21 (pages.pdf, page 9)" in script.texts[1]
    assert "The sweep's items give the count 4." in script.texts[1]


def test_sweep_over_its_page_limit_is_never_answered(corpus):
    script = SweepResponder(request_sweep(), make_reading("3", kind="count"))
    conclusion = run_policy("auto", QUESTION, corpus, script, max_sweep_pages=6).conclusion
    assert (conclusion.status, conclusion.answer, conclusion.coverage.pages_examined) == ("uncertain", "3", 6)
    assert conclusion.reason.startswith("Only 6 of 9 pages were examined.")


def test_interrupted_sweep_is_never_answered(tmp_path):
    corpus = ScriptedCorpus(tmp_path, PAGES * 2)
    script = SweepResponder(request_sweep(), make_reading("4", kind="count"))
    conclusion = run_policy("auto", QUESTION, corpus, script, pages_per_call=1, interrupt=lambda: "Timeout.").conclusion
    assert (conclusion.status, conclusion.coverage.pages_examined) == ("uncertain", 16)


def test_page_range_is_extended_while_its_list_continues(corpus):
    script = SweepResponder(request_sweep(pages=[6, 6]), make_reading("2", kind="count"), continuing_pages={6, 7})
    conclusion = run_policy("auto", QUESTION, corpus, script).conclusion
    assert (conclusion.status, conclusion.coverage.pages_examined) == ("answered", 3)


def test_phrase_is_counted_without_a_model(corpus):
    sweep = request_sweep(item="", phrase="algebra", distinct="page")
    trajectory = run_policy("auto", QUESTION, corpus, SweepResponder(sweep, make_reading("Pages 1 and 7", kind="list")))
    assert (trajectory.conclusion.status, trajectory.conclusion.coverage.pages_examined) == ("answered", 9)
    assert [event.purpose for event in trajectory.events if event.kind == "ask"] == ["answer", "answer", "answer_check"]


@pytest.mark.parametrize(("max_sweep_pages", "status", "examined_count"), [(9, "answered", 9), (8, "uncertain", 1)])
def test_guessed_phrase_does_not_count_as_examining_other_pages(corpus, max_sweep_pages, status, examined_count):
    script = SweepResponder(
        request_sweep(phrase="Botany"), make_reading("4" if status == "answered" else "1", kind="count")
    )
    conclusion = run_policy("auto", QUESTION, corpus, script, max_sweep_pages=max_sweep_pages).conclusion
    assert (conclusion.status, conclusion.coverage.pages_examined) == (status, examined_count)


def test_excluded_and_added_items_change_the_count(corpus):
    added = make_quoted_claim("The campus photograph shows a pottery course.", "pottery", 1, "")
    excluded = [{"item": number, "reason": "It is cancelled."} for number in (1, 2)]
    first = request_sweep() | {"claims": [make_quoted_claim(PAGES[0], "12", 1)]}
    review = make_reading("3", added, kind="count", excluded=excluded, added=[1])
    conclusion = run_policy("auto", QUESTION, corpus, SweepResponder(first, review)).conclusion
    assert (conclusion.status, [claim.value for claim in conclusion.claims]) == ("answered", ["pottery", "7", "21"])


def test_empty_sweep_gives_a_count_of_zero_but_no_list(corpus):
    conclusions = [
        run_policy("auto", QUESTION, corpus, SweepResponder(request_sweep(pages=[4, 5]), reading)).conclusion
        for reading in (make_reading("0", kind="count"), make_reading("None", kind="list"))
    ]
    assert [conclusion.status for conclusion in conclusions] == ["answered", "not_found"]


def test_list_without_a_sweep_is_uncertain(corpus):
    def respond(prompt, images):
        replies = {
            "readings": {"readings": [{"value": "Algebra", "holds": True}]},
            "needs_sweep": {"needs_sweep": True},
        }
        reading = make_reading("Algebra", make_quoted_claim("One subject on offer is Algebra.", "Algebra", 1, PAGES[0]))
        return next((replies[key] for key in replies if key in get_schema_keys(prompt)), reading)

    conclusion = run_policy("auto", "Which subjects are on offer?", corpus, respond).conclusion
    assert (conclusion.status, "no sweep" in conclusion.reason) == ("uncertain", True)


def test_numbered_figures_are_counted_from_the_outline(tmp_path):
    corpus = ScriptedCorpus(tmp_path, [f"Figure {number}. A view of the campus" for number in (1, 2, 3)])
    trajectory = run_policy("auto", "How many figures are there?", corpus, SweepResponder())
    assert (trajectory.conclusion.status, trajectory.conclusion.answer, trajectory.usage.calls) == ("answered", "3", 0)
