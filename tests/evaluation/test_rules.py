import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.evaluation.judges.rules import is_correct

QUESTION = "What did the 3 sites report for 2025, in the harvest table?"
COLORS = ("green", "yellow")
SENTENCE = "the lower of cost or net realizable value at the end of each year"

CORRECT_CASES = [
    ("412,000", "412000"),
    ("412000", "The 3 sites pressed 412 000 litres in 2025."),
    ("412000", "412,000 litres in 2024"),
    ("412,000 litres", "412,000 liters"),
    ("12 kg", "12 kilograms"),
    ("7", "Seven."),
    ("3", "3"),
    ("0", "None"),
    ("1914", "It was in 1914."),
    ("18.29%", "18.3 percent"),
    ("18.29%", "0.1829"),
    ("0.263", "26.3%"),
    ("26%", "26.4%"),
    ("26%", "26"),
    ("12,5 %", "12.5%"),
    ("1.234.567,5", "1,234,567.5"),
    ("0.5", ".5"),
    ("-4.2", "\u22124.2"),
    ("-87", "(87)"),
    ("(87)", "-87"),
    ("-1200000", "$(1.2) million"),
    ("2019", "In Smith (2019)"),
    ("-12%", "(12%)"),
    ("-87", "It was (87)"),
    ("45%", "Less than half (45%)"),
    ("US$ 4 million", "4,000,000"),
    ("42", "Forty-two"),
    ("435000000", "$435 million"),
    ("1383", "$1,383 million"),
    ("$3bn", "3,000 million dollars"),
    ("6063.00", "6,063"),
    ("2021-02-08", "February 8th, 2021"),
    ("9 October 2025", "2025-10-09"),
    ("9 October 2025", "October 9, 2025"),
    ("2009-07", "July 2009"),
    ("514-312-0292", "(514) 312-0292"),
    ("Café Noir", "It is the CAFE NOIR."),
    ("Pre-training", "pretraining"),
    ("the Mill Lane site", "Mill Lane"),
    ("Paris", "Paris, France"),
    ("4G", "4G"),
    ("A", "a"),
    ("yes", "The answer is yes."),
    ("no", "No, it did not."),
    ("東京", "東京です"),
    (SENTENCE, "The lower of cost or net realisable value at the end of each year."),
    (COLORS, "Yellow and green"),
    (COLORS, "['green', 'yellow']"),
    (("yellow", "black and white"), "black and white, yellow"),
    ("apples, pears, plums", "Plums, apples and pears."),
    (("16", "19", "25"), "25,16,19"),
    (("1", "2", "3"), "1, 2 and 3"),
    (("Page 45", "Page 49"), "pages 45 and 49"),
    (("$35,000", "$40,684"), "40684 and 35000"),
    ((), "[]"),
    ((), "None"),
]
INCORRECT_CASES = [
    ("412,000", "412"),
    ("412,000", "412,001"),
    ("412,000", ""),
    ("7", "17"),
    ("7", "7.4"),
    ("7", "6 or 7"),
    ("7", "5, 6, 7"),
    ("7", "not 7"),
    ("3", "The 3 sites reported 8."),
    ("4.2", "-4.2"),
    ("87", "(87)"),
    ("(87)", "87"),
    ("18.29%", "19%"),
    ("26%", "27%"),
    ("0.0", "0.04"),
    ("3 million", "3 billion"),
    ("12 kg", "12 tonnes"),
    ("9 October 2025", "9 March 2025"),
    ("2009-07", "July 2010"),
    ("10 Downing Street", "10 Main Street"),
    ("Pier 45", "Pier 39"),
    ("4G", "4"),
    ("red", "hundred"),
    ("red", "It isn't red."),
    ("red", "red or blue"),
    ("red", "green, red, blue"),
    ("red", "The brochure shows red cars beside long rows of trees under bright morning light near old houses."),
    ("yes", "No"),
    ("no", "yes and no"),
    ("apple juice", "apple"),
    (SENTENCE, "the higher of price or gross value at the start of each year"),
    (COLORS, "green"),
    (COLORS, "green, yellow and red"),
    (("16", "19", "25"), "16, 19"),
    (("16", "19", "25"), "16, 19, 25, 31"),
    (("2015-03-24", "2015-03-25"), "2015-03-24"),
    ((), "green"),
]


@pytest.mark.parametrize(("gold", "answer"), CORRECT_CASES)
def test_equivalent_answer_is_correct(gold, answer):
    assert is_correct(QUESTION, gold, answer)


@pytest.mark.parametrize(("gold", "answer"), INCORRECT_CASES)
def test_different_hedged_or_verbose_answer_is_incorrect(gold, answer):
    assert not is_correct(QUESTION, gold, answer)


def test_repeating_question_options_is_incorrect():
    question = "Which picked more, Mill Lane or High Meadow?"
    assert is_correct(question, "High Meadow", "High Meadow picked more than Mill Lane.")
    for answer in ("Mill Lane", question, "Mill Lane and High Meadow", "Mill Lane picked more than High Meadow."):
        assert not is_correct(question, "High Meadow", answer)


@given(st.text(min_size=1), st.text("0123456789.,-% amkor[]"))
def test_any_gold_matches_itself_and_any_answer_gets_verdict(gold, other):
    assert is_correct(QUESTION, gold, gold)
    assert is_correct(QUESTION, other, gold) in (True, False)
    assert is_correct(QUESTION, (gold, other), other) in (True, False)
