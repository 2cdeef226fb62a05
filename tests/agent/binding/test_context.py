"""Questions with a task description, a field label, an earlier question or a relative period."""

import pytest

from folioscope.agent.binding import bind_question
from tests.agent.binding.builders import make_block, make_document, make_fields, make_table

CRATES = make_document(make_table("Crates shipped", "Depot | 2020 | 2021\nOakby | 310 | 455\nElm | 120 | 150"))
PAYSLIP = make_document(*make_fields({"Employee name": "Dana Whitlock", "Tax amount": "612", "Hours worked": "152"}))
RELEASE = make_document(
    make_block("Tamber Reports Third Quarter 2023 Results and Fiscal 2024 Outlook", kind="heading"),
    make_table(
        "Statements of Income",
        """ | 12 Weeks Ended 9/9/2023 | 12 Weeks Ended 9/3/2022 | 36 Weeks Ended 9/9/2023
        Revenue | 400 | 380 | 1,160""",
    ),
    make_table("Balance Sheets", " | 9/9/2023 | 12/31/2022 | 9/3/2022\nTotal assets | 900 | 870 | 820"),
    make_table("Segment revenue", "Segment | Q3 2023 | Q3 2022\nEurope | 69 | 60\nAsia | 31 | 30"),
)


@pytest.mark.parametrize(
    ("document", "question", "expected"),
    [
        (PAYSLIP, "Read the payslip. What is the tax amount?", "612"),
        (PAYSLIP, "Extract the name, tax and hours. What is the hours worked?", "152"),
        (PAYSLIP, "Who is the employee?", "Dana Whitlock"),
        (CRATES, "Extract the 2020 figures. What is the crates of Elm?", "120"),
        (CRATES, "We are planning next year. How many crates did Elm ship in 2021?", "150"),
        (CRATES, "How many crates did Elm ship in 2021? Answer with the load.", "150"),
        (CRATES, "Which depot shipped the most crates in 2021? Answer with one of: Oakby; Elm", "Oakby"),
        (
            CRATES,
            "List each name of the depots. Extract the depots. Answer with semicolons between them.",
            "Oakby, Elm",
        ),
        (CRATES, "Check the table. Yes or no: Elm shipped more than 100 crates in 2020? Answer yes or no.", "Yes"),
        (CRATES, "How many crates did it ship in 2021? This follows: How many crates did Elm ship in 2020?", "150"),
        (CRATES, "How many crates did Elm ship the year before 2021?", "120"),
        (CRATES, "How many crates did Elm ship over both years?", "270"),
        (RELEASE, "What was revenue in the quarter?", "400"),
        (RELEASE, "What was revenue in the prior-year quarter?", "380"),
        (RELEASE, "What was year-to-date revenue?", "1,160"),
        (RELEASE, "What was revenue in the first nine months of 2023?", "1,160"),
        (RELEASE, "What were total assets at the end of 2022?", "870"),
        (RELEASE, "What were total assets at the end of Q3 2022?", "820"),
        (RELEASE, "By how much did Europe's revenue grow in Q3 2023?", "9"),
    ],
)
def test_question_is_bound(document, question, expected):
    result = bind_question(question, [document])
    assert (result.outcome, result.answer) == ("bound", expected)


@pytest.mark.parametrize(
    ("document", "question"),
    [
        (CRATES, "Extract the 2018 figures. What is the crates of Elm?"),
        (CRATES, "Extract the figures for Zelby. What is the crates in 2020?"),
        (CRATES, "Extract the planned figures for Elm. What is the crates in 2020?"),
        (CRATES, "How many crates did Elm ship in 2021? Answer with the export figure."),
        (CRATES, "What was Elm's profit in 2021?"),
        (PAYSLIP, "What is the employer name?"),
        (PAYSLIP, "What is the VAT number?"),
        (RELEASE, "What was revenue in the first half of 2023?"),
    ],
)
def test_missing_value_is_absent(document, question):
    assert bind_question(question, [document]).outcome == "absent"


@pytest.mark.parametrize(
    ("document", "question", "expected"),
    [
        (CRATES, "What was Elm's throughput in 2021?", "150"),
        (CRATES, "How many items did Elm ship in 2021?", "150"),
        (PAYSLIP, "How many hours did Dana Whitlock work?", "152"),
    ],
)
def test_unknown_wording_is_partial(document, question, expected):
    result = bind_question(question, [document])
    assert (result.outcome, result.answer) == ("partial", expected)


def test_balances_of_one_year_are_not_summed():
    assert bind_question("What were total assets in 2022?", [RELEASE]).outcome == "ambiguous"
