import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from folioscope.text.answer_formats import AnswerFormat, split_format_instructions
from folioscope.text.operations import find_condition
from folioscope.text.queries import parse_query
from folioscope.text.stems import is_misspelling, stem_phrase


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("Round your answer to two decimal places.", AnswerFormat(decimal_places=2)),
        ("Answer in millions.", AnswerFormat(scale="million")),
        ("Answer in percentage terms, rounded to 1 decimal.", AnswerFormat(decimal_places=1, is_percent=True)),
        ("Give your answer to the nearest hundred.", AnswerFormat(rounding_step=100)),
        ("Format the date as YYYY-MM.", AnswerFormat(date_pattern="YYYY-MM")),
        ("Give me an integer.", AnswerFormat()),
    ],
)
def test_format_instruction_is_set_aside(instruction, expected):
    text, answer_format = split_format_instructions(f"What was the revenue? {instruction}")
    assert (stem_phrase(text), answer_format) == (stem_phrase("revenue"), expected)


def test_second_sentence_stays_a_constraint():
    query = parse_query("What was the revenue? Answer for the North region in 2019.")
    assert [term.text for term in query.required_terms] == ["revenue", "North", "region"]
    assert [period.year for period in query.periods] == [2019]


def test_one_year_applies_to_every_quarter():
    periods = parse_query("Sales from Q1 to Q3 2022").periods
    assert [(period.year, period.quarter) for period in periods] == [(2022, 1), (2022, 3)]


@pytest.mark.parametrize(
    ("first", "second"), [("sold", "sells"), ("U.S.", "US"), ("non-current", "noncurrent"), ("o\ufffdce", "office")]
)
def test_variants_have_one_stem(first, second):
    assert stem_phrase(first) == stem_phrase(second)


def test_misspelling_is_one_edit():
    assert [is_misspelling("rushford", other) for other in ("rushferd", "rushfor", "rushfield")] == [True, True, False]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["how many", "which", "did", "2019", "Q1", "between", "and", "5", "May", "'s", "?"])))
def test_any_word_sequence_is_parsed(words):
    query = parse_query(" ".join(words))
    find_condition(query)
    assert all(query.text[term.start : term.end] == term.text for term in query.terms)
