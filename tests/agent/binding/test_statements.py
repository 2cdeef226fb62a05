import pytest

from folioscope.agent.binding import bind_question, verify_value
from tests.agent.binding.builders import make_block, make_document, make_table

QUARTER, YEAR = "13 Weeks Ended >", "52 Weeks Ended >"
CURRENT, PREVIOUS = "January 28, 2023", "January 29, 2022"
MILLIONS = {"unit": "$", "scale": 10**6}
FILING = make_document(
    make_block("Verra announces fourth quarter fiscal 2022 results", kind="heading"),
    make_block("Net sales for fiscal 2022 increased 18.3% to $10.2 billion."),
    make_table(
        "Consolidated Statements of Income",
        f"""
        | {QUARTER} {CURRENT} | {QUARTER} {CURRENT} | {YEAR} {CURRENT} | {YEAR} {PREVIOUS}
        Net sales                            | 3,211 | 100.0% | 10,190 | 8,614
        Cost of sales                        | 2,004 | 62.4%  | 6,150  | 5,250
        Gross profit                         | 1,207 | 37.6%  | 4,040  | 3,364
        Selling, general and administrative  | 760   | 23.7%  | 2,390  | 2,060
        Interest expense, net                | (4)   | (0.1%) | (5)    | (2)
        Net income                           | 338   | 10.5%  | 1,239  | 982
        Diluted earnings per share           | 6.65  |        | 24.01  | 17.98
        """,
        page=2,
        **MILLIONS,
    ),
    make_table(
        "Consolidated Balance Sheets",
        f"""
        | {CURRENT} | {PREVIOUS}
        Current assets > Cash and cash equivalents          | 731   | 428
        Current assets > Merchandise inventories, net       | 1,598 | 1,490
        Total current assets                                | 2,400 | 1,918
        Accrued salaries and bene\ufffdts                   | 440   | 364
        Current portion of long-term debt                   | 71    | 73
        Total current liabilities                           | 1,600 | 1,560
        Long-term debt, excluding current portion           | 6,472 | 6,484
        """,
        page=3,
        **MILLIONS,
    ),
    make_table(
        "Consolidated Statements of Cash Flows",
        f"""
        | {YEAR} {CURRENT} | {YEAR} {PREVIOUS}
        Changes in operating assets > Merchandise inventories | (108) | (330)
        Net cash provided by operating activities             | 1,480 | 1,055
        Dividends paid                                        | (89)  | (80)
        """,
        page=3,
        **MILLIONS,
    ),
    name="verra-results.pdf",
)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (f"What were net sales for the 13 weeks ended {CURRENT}?", "$3,211 million"),
        ("What was Verra's revenue in Q4 FY2022?", "$3,211 million"),
        ("What were sales in fiscal 2022?", "$10,190 million"),
        ("What were sales in fiscal 2021? Answer in billions.", "$8.614 billion"),
        ("What was COGS for the year ended 1/28/2023?", "$6,150 million"),
        ("What was SG&A in FY21?", "$2,060 million"),
        ("What was interest expense in fiscal 2022?", "$-5 million"),
        ("What was diluted EPS in fiscal 2022?", "$24.01"),
        (f"How much cash did Verra have at {PREVIOUS}?", "$428 million"),
        (f"What was inventory at {CURRENT}?", "$1,598 million"),
        (f"What were accrued salaries and benefits at {CURRENT}?", "$440 million"),
        (f"What was the current portion of long-term debt at {CURRENT}?", "$71 million"),
        (f"What was long-term debt at {CURRENT}?", "$6,472 million"),
        ("What was operating cash flow in fiscal 2021?", "$1,055 million"),
        ("How much did Verra pay in dividends in fiscal 2022?", "$89 million"),
        (f"By how much did inventories increase from {PREVIOUS} to {CURRENT}?", "$108 million"),
        ("By what percentage did net income grow in fiscal 2022?", "26.17%"),
        (f"What was the current ratio at {CURRENT}?", "1.5"),
        ("What was the gross margin in fiscal 2022? Round to one decimal place.", "39.6%"),
        ("What was SG&A as a percentage of net sales in fiscal 2022?", "23.45%"),
    ],
)
def test_statement_question_is_bound(question, expected):
    result = bind_question(question, [FILING])
    assert (result.outcome, result.answer) == ("bound", expected)


@pytest.mark.parametrize(
    "question",
    [
        "What were net sales for the 26 weeks ended July 30, 2022?",
        "What were net sales in fiscal 2018?",
        f"How much goodwill did Verra have at {CURRENT}?",
        "What were Norrith's net sales in fiscal 2022?",
    ],
)
def test_missing_line_period_or_company_is_absent(question):
    assert bind_question(question, [FILING]).outcome == "absent"


def test_quarter_and_year_with_one_end_date_are_ambiguous():
    assert bind_question(f"What was net income for the period ended {CURRENT}?", [FILING]).outcome == "ambiguous"


def test_measure_with_several_definitions_is_partial():
    result = bind_question("What was inventory turnover in fiscal 2022?", [FILING])
    assert (result.outcome, result.answer, len(result.evidence)) == ("partial", "3.98", 3)
    assert "average inventories" in result.reason


@pytest.mark.parametrize(
    ("question", "value", "expected"),
    [
        ("What were net sales in fiscal 2022?", "10,190", "bound"),
        ("What were net sales in fiscal 2022?", "$10.2 billion", "bound"),
        ("What were net sales in fiscal 2022?", "$10,190 billion", "contradicted"),
        ("What were net sales in fiscal 2022?", "6,150", "contradicted"),
        ("What were net sales in fiscal 2018?", "8,614", "contradicted"),
        ("What was interest expense in fiscal 2022?", "$5 million", "undecided"),
        ("What were net sales?", "10,190", "undecided"),
        ("Net income was $982 million in fiscal 2021.", "$982 million", "bound"),
        ("Net income was $982 million in fiscal 2022.", "$982 million", "contradicted"),
    ],
)
def test_proposed_value_is_verified(question, value, expected):
    verification = verify_value(question, value, [FILING])
    assert verification.verdict == expected
    assert verification.evidence or expected == "undecided"
