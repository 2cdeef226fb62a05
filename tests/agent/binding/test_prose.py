import pytest

from folioscope.agent.binding import bind_question, verify_value
from folioscope.domain.elements import TableRow
from tests.agent.binding.builders import make_block, make_box, make_document, make_labels, make_table

PARAGRAPHS = """
The trust was founded by Edith Crane in 1962. The head office is in Stourley.
The footbridge was designed by Anil Rao and built by Kestrel Engineering.
In 2023 the trust had 4,120 members, up from 3,870 in 2022. The trust expects 4,500 members by 2025.
Volunteers cleared 18 km of towpath and planted 650 trees. Donations rose 12% to $840,000.
Income was $2.4 million, while expenditure was $2.1 million. The cost of repairs was $41,000.
The Alder lock passed 920 boats in 2021. That rose to 1,480 in 2022, and the plan for 2023 is 1,600.
The Birch lock passed 610 boats in 2021. That fell to 590 in 2022.
In 2021, 2022 and 2023 the canteen served 9,100, 11,300 and 12,750 meals, respectively.
Unlike Cedar Wharf, Damson Wharf stored 75 barges. Rent is collected over 12 months.
The trust owns 47 cottages, including 30 in Stourley and four in Wexley.
The trust values its barges at historical cost.
6 The Wexley chandlery dipped 4,598 candles.
Le moulin de Sévry a livré 2 846 sacs.
青山茶厂今年包装了7359箱绿茶。
"""
DOCUMENT = make_document(*map(make_block, PARAGRAPHS.strip().splitlines()))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who founded the trust?", "Edith Crane"),
        ("When was the trust founded?", "1962"),
        ("Where is the head office?", "Stourley"),
        ("Who designed the footbridge?", "Anil Rao"),
        ("Who built the footbridge?", "Kestrel Engineering"),
        ("How many members did the trust have in 2022?", "3,870"),
        ("How many members did the trust have in 2023?", "4,120 members"),
        ("How many trees did volunteers plant?", "650 trees"),
        ("How much were donations?", "$840,000"),
        ("By what percentage did donations rise?", "12%"),
        ("What was expenditure?", "$2.1 million"),
        ("How many boats did Alder pass in 2022?", "1,480"),
        ("What is the plan for Alder in 2023?", "1,600"),
        ("Which lock passed the fewest boats in 2022?", "Birch"),
        ("How many more boats did Alder pass than Birch in 2021?", "310 boats"),
        ("How many meals did the canteen serve in 2022?", "11,300"),
        ("How many barges did Damson Wharf store?", "75 barges"),
        ("How many cottages does the trust own?", "47 cottages"),
        ("How many cottages does the trust own in Wexley?", "four"),
        ("How many candles did the Wexley chandlery dip?", "4,598 candles"),
        ("What did Alder's boats rise to in 2022?", "1,480"),
        ("Combien de sacs le moulin de Sévry a-t-il livrés ?", "2 846 sacs"),
        ("青山茶厂包装了多少箱绿茶\uff1f", "7359"),
    ],
)
def test_value_is_bound_to_its_clause(question, expected):
    result = bind_question(question, [DOCUMENT])
    assert (result.outcome, result.answer) == ("bound", expected)


@pytest.mark.parametrize(
    "question",
    [
        "How many members did the trust have in 2025?",
        "How many boats did Alder pass in 2023?",
        "How many boats did Birch pass in 2019?",
        "How many boats did Hazel pass in 2021?",
        "Who is the treasurer?",
    ],
)
def test_plan_or_other_period_is_not_the_answer(question):
    assert bind_question(question, [DOCUMENT]).outcome == "absent"


@pytest.mark.parametrize(
    "question",
    [
        "How many barges did Cedar Wharf store?",
        "How many trees did volunteers clear?",
        "What was the rent?",
        "What were repairs?",
    ],
)
def test_value_of_another_subject_is_not_bound(question):
    assert bind_question(question, [DOCUMENT]).outcome != "bound"


def test_evidence_has_the_sentence_and_the_box_of_the_value():
    (evidence,) = bind_question("What was the cost of repairs?", [DOCUMENT]).evidence
    assert (evidence.quote, evidence.value_box) == ("The cost of repairs was $41,000.", make_box(0, 14))
    assert evidence.box.x0 == make_box(0, 9).x0


@pytest.mark.parametrize(
    ("question", "value", "expected"),
    [
        ("Who built the footbridge?", "Kestrel Engineering", "bound"),
        ("Who built the footbridge?", "Anil Rao", "contradicted"),
        ("How does the trust value its barges?", "historical cost", "bound"),
        ("How does the trust value its barges?", "historical", "undecided"),
    ],
)
def test_proposed_text_is_verified(question, value, expected):
    assert verify_value(question, value, [DOCUMENT]).verdict == expected


def test_sentence_between_table_rows_is_bound():
    labels = make_labels("The Wexley nursery planted 2,755 saplings.", make_box(3, 0), 1)
    table = make_table("Receipt", "Item | Price\nOats | 26.94")
    document = make_document(table.model_copy(update={"rows": (TableRow(labels=labels, box=make_box(3, 0)),)}))
    assert bind_question("How many saplings did the Wexley nursery plant?", [document]).answer == "2,755 saplings"
