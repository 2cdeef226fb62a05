from dataclasses import replace

import pytest

from folioscope.agent.binding import bind_question
from folioscope.domain.elements import OutlineEntry
from tests.agent.binding.builders import make_block, make_document

ENTRIES = [
    ("section", "1 Introduction", 1, 1),
    ("figure", "Figure 1: The pipeline", 2, 1),
    ("section", "2 Method", 1, 2),
    ("section", "2.1 Sampling", 2, 2),
    ("section", "2.2 Weighting", 2, 3),
    ("table", "", 3, 3),
    ("section", "3 Results", 1, 4),
    ("figure", "Figure 2: Yield by plot", 2, 4),
]
PAPER = make_document(
    make_block("Barley was sown in rows. Barley needs rain.", page=2),
    *(
        OutlineEntry(kind=kind, title=title, level=level, page=page, last_page=page)
        for kind, title, level, page in ENTRIES
    ),
)


@pytest.mark.parametrize(
    ("question", "outcome", "expected"),
    [
        ("How many pages does the paper have?", "bound", "4"),
        ("How many figures are there in the document?", "bound", "2"),
        ("Which pages have a figure?", "bound", "1, 4"),
        ("What is the title of section 3?", "bound", "Results"),
        ("What is the caption of Figure 2?", "bound", "Yield by plot"),
        ("On which page is Figure 2?", "bound", "Page 4"),
        ('Which subsections does the section "Method" include?', "bound", "Sampling, Weighting"),
        ("How many tables are in the paper?", "partial", "1"),
        ('How many times does "barley" appear on page 2?', "partial", "2"),
        ("What is on page 2?", "partial", "2 Method; 2.1 Sampling"),
    ],
)
def test_question_about_the_document(question, outcome, expected):
    result = bind_question(question, [PAPER])
    assert (result.outcome, result.answer) == (outcome, expected)


def test_count_with_a_condition_on_content_is_not_answered():
    assert bind_question("How many figures show barley?", [PAPER]).answer is None


def test_outline_of_a_partly_loaded_document_is_not_used():
    assert bind_question("How many figures are there?", [replace(PAPER, page_count=30)]).outcome == "undecided"


def test_gap_in_the_numbering_makes_a_count_partial():
    document = make_document(*PAPER.structure.outline, make_block("See Figure 3."))
    assert bind_question("How many figures are there?", [document]).outcome == "partial"
