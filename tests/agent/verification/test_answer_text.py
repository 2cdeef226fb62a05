"""The reader confirms every check, so only code can reject an answer."""

import re

import pytest

from tests.agent.scripted import ScriptedCorpus, make_quoted_claim, make_reading, run_policy
from tests.fakes import get_prompt_text, get_schema_keys

FACTS = {
    "pallets": ("Oak Ltd shipped 120 pallets.", "120"),
    "points": ("The margin rose 3 percentage points.", "3"),
    "rate": ("The tax rate was 21%.", "21%"),
    "growth": ("Exports increased by 5%.", "5%"),
    "rent": ("The rent was HK$900.", "HK$900"),
    "debt": ("The debt was $1.2 billion.", "$1.2 billion"),
    "assets": ("The assets were $53,437 million.", "$53,437 million"),
    "form": ("The permit is form No. 47.", "No. 47"),
    "chair": ("The board elected its chair, Prof. Adler, in the spring.", "Adler"),
    "oak": ("Oakby employed 310 drivers in 2023.", "310"),
    "elm": ("Elmstow employed 450 drivers in 2023.", "450"),
    "case": ("The precedent is Hale v Finch [2019].", "Hale v Finch"),
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return ScriptedCorpus(tmp_path_factory.mktemp("facts"), ["\n".join(text for text, _ in FACTS.values())])


def conclude(corpus, answer, fact_names, question="What does the report state?", verdict="neither", **fields):
    claims = [make_quoted_claim(*FACTS[name], 1) for name in fact_names.split()]

    def respond(prompt, images):
        keys = get_schema_keys(prompt)
        if "readings" in keys:
            sentences = re.findall(r"^\d+\. (.*)", get_prompt_text(prompt).rpartition("against the page:")[2], re.M)
            prefixes = [sentence.partition("____")[0] for sentence in sentences]
            values = [next(value for text, value in FACTS.values() if text.startswith(start)) for start in prefixes]
            return {"readings": [{"value": value, "holds": True} for value in values]}
        reading = make_reading(answer, *claims, **fields) | {"outcome": "answer"}
        return {"verdict": verdict} if "verdict" in keys else reading

    return run_policy("auto", question, corpus, respond).conclusion


@pytest.mark.parametrize(
    ("fact_names", "wrong", "right"),
    [
        ("pallets", "120 million", "120 pallets"),
        ("pallets", "120 pallets, in takeover.pdf", "120 pallets, in pages.pdf"),
        ("points", "3%", "3 percentage points"),
        ("points", "3 basis points", "3 pp"),
        ("rate", "21 percentage points", "21 per cent"),
        ("growth", "a decrease of 5%", "an increase of 5%"),
        ("rent", "US$900", "HKD 900"),
        ("debt", "1.2 billion euros", "1.2 billion dollars"),
        ("debt", "$1,234 million", "$1,200 million"),
        ("assets", "$54.4 billion", "$53.4 billion"),
        ("form", "No. 48", "No. 47"),
        ("oak elm", "1. Oakby 310\n2. Elmstow 451", "1. Oakby 310\n2. Elmstow 450"),
        ("oak elm", "Oakby had 310 and Elmstow 450 [1, 3].", "Oakby had 310 and Elmstow 450 [1, 2]."),
        ("chair", "The board chose as its chair Prof. Baker [1].", "The board chose as its chair Prof. Adler [1]."),
        ("case", "Hale v Finch [2018]", "Hale v Finch [2019]"),
    ],
)
def test_wrong_answer_is_uncertain_and_right_answer_is_answered(corpus, fact_names, wrong, right):
    assert conclude(corpus, right, fact_names).reason is None
    assert conclude(corpus, wrong, fact_names).status == "uncertain"


@pytest.mark.parametrize(("yes", "no"), [("Ja", "Nein."), ("Oui", "Non"), ("True", "False"), ("是", "否")])
def test_yes_or_no_in_other_words_is_derived_again(corpus, yes, no):
    statuses = [conclude(corpus, answer, "oak elm", verdict="yes").status for answer in (yes, no)]
    assert statuses == ["answered", "uncertain"]


@pytest.mark.parametrize(
    ("header", "values", "status"),
    [
        ("2023", ("310", "450"), "answered"),
        ("2023", ("450", "310"), "uncertain"),
        ("2021", ("310", "450"), "uncertain"),
    ],
)
def test_table_cell_must_be_under_the_labels_of_its_claim(corpus, header, values, status):
    table = [["Depot", header], ["Oakby", values[0]], ["Elmstow", values[1]]]
    assert conclude(corpus, "", "oak elm", table=table).status == status


@pytest.mark.parametrize(("answer", "is_checked"), [("120 pallets", False), ("fewer than 120 pallets", True)])
def test_answer_that_adds_words_to_its_bound_value_is_checked(corpus, answer, is_checked):
    reading = make_reading(answer, make_quoted_claim(*FACTS["pallets"], 1))

    def respond(prompt, images):
        return {"problem": "It is exact."} if "problem" in get_schema_keys(prompt) else reading

    conclusion = run_policy("auto", "How many pallets did Oak Ltd ship?", corpus, respond).conclusion
    assert conclusion.status == ("uncertain" if is_checked else "answered")


def test_mark_with_thousands_of_digits_is_an_untraced_number(corpus):
    assert conclude(corpus, f"120 pallets [{'9' * 5000}]", "pallets").status == "uncertain"
