"""Lists and guesses from the prose of a long document."""

import pytest

from folioscope.agent.binding import bind_question
from tests.agent.binding.builders import make_block, make_document, make_table

REPORT = make_document(
    make_block("The trust has two priorities:"),
    make_block("longer opening hours", kind="list_item"),
    make_block("a mobile library", kind="list_item"),
    make_block("Leeds, 8 February 2021. Write to office@trust.example for a copy.", page=2),
    make_block("The weighted-average method is used to value the book stock.", page=3),
    make_block("Overall, 89% of owners support the new footbridge, compared with 19% of tenants.", page=4),
    make_block("Of the reserve, $891 million was related to the northern reportable segment.", page=5),
    make_block("The Weston branch lent 41,200 books in 2022. A year later it lent 44,950.", page=12),
)


@pytest.mark.parametrize(
    ("question", "outcome", "expected"),
    [
        ("What are the trust's priorities?", "bound", "longer opening hours; a mobile library"),
        ("How many books did Weston lend in 2023?", "bound", "44,950"),
        ("What is the email address?", "partial", "office@trust.example"),
        ("Format the date on page 2 as YYYY-MM-DD.", "partial", "2021-02-08"),
        ("Which page mentions the footbridge?", "partial", "Page 4"),
        ("How is the book stock valued?", "partial", "The weighted-average method is used to value the book stock."),
    ],
)
def test_text_gives_the_answer(question, outcome, expected):
    result = bind_question(question, [REPORT])
    assert (result.outcome, result.answer) == (outcome, expected)


def test_contrasted_group_gets_its_own_value():
    assert bind_question("What percentage of tenants support the new footbridge?", [REPORT]).answer == "19%"


def test_incidental_number_is_not_bound():
    assert bind_question("What is the reportable segment?", [REPORT]).outcome != "bound"


def test_question_over_the_comparison_limit_is_undecided(monkeypatch):
    document = make_document(make_table("Crates shipped", "Depot | 2020 | 2021\nElm | 120 | 150"))
    monkeypatch.setattr("folioscope.agent.binding.documents.MAX_COMPARISONS", 1)
    result = bind_question("How many crates did Elm ship in 2021?", [document])
    assert (result.outcome, result.reason) == ("undecided", "The question fits too many values to compare them all.")


def test_superlative_without_a_measure_is_not_bound_in_a_long_document():
    document = make_document(make_table("Models", "Model | Page\nSetup | 12\nFAQ | 51", page=12))
    assert bind_question("Which model is the best?", [document]).outcome != "bound"
