import random

import pytest

from folioscope.agent.binding import bind_question
from folioscope.domain.bindings import BindingResult
from tests.agent.binding.builders import make_box, make_document, make_fields, make_table

CRATES = make_document(
    make_table(
        "Crates shipped, by warehouse",
        """
        Warehouse | 2021  | 2022  | 2023
        Oakby     | 1,200 | 1,500 | 2,100
        Port Elm  | 3,400 | 3,300 | 3,900
        Elm       | 900   | 1,800 | 1,000
        Rushford  | 2,500 |       | 4,000
        Total     | 8,000 | 6,600 | 11,000
        """,
    )
)
PRODUCTS = make_document(
    make_table(
        "Price list",
        """
        SKU > Product       | Unit price | Weight (kg) | Buyer
        A-100 > Steel hinge | $4.20      | 0.15        | Ines Marlow
        A-101 > Brass hinge | $7.85      | 0.18        | Bo Lind
        C-310 > Padlock     | $12.50     | 0.31        | Ada Quill
        """,
    )
)
INVOICE = make_document(
    *make_fields(
        {
            "Invoice no.": "INV-0117",
            "Customer": "Pellam Foods",
            "Due date": "13 April 2024",
            "Phone": "020 7946 0112",
            "Net amount": "$565.00",
            "VAT (20%)": "$113.00",
            "Total due": "$678.00",
        }
    )
)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many crates did Oakby ship in 2022?", "1,500"),
        ("oakby crates FY22", "1,500"),
        ("How many crates were dispatched from the Elm warehouse in 2023?", "1,000"),
        ("How many crates did Port Elm handle in 2023?", "3,900"),
        ("How many crates were shipped? Answer for the Rushford site in 2021.", "2,500"),
        ("How many crates were shipped in total in 2021?", "8,000"),
        ("How many crates did Oakby ship in the latest year?", "2,100"),
        ("Which warehouse shipped the most crates in 2021?", "Port Elm"),
        ("Which warehouse shipped the second fewest crates in 2023?", "Oakby"),
        ("In which year did Elm ship the most?", "2022"),
        ("What was the highest number of crates shipped by a warehouse in 2023?", "4,000 (Rushford)"),
        ("Which warehouse grew the most from 2021 to 2023?", "Rushford"),
        ("How many warehouses shipped more than 2000 crates in 2023?", "3"),
        ("How many warehouses shipped between 1,000 and 3,000 crates in 2021?", "2"),
        ("Which warehouses shipped at most 1,200 crates in 2021?", "Oakby, Elm"),
        ("Which warehouse shipped 3,300 crates in 2022?", "Port Elm"),
        ("How many warehouses are listed?", "4"),
        ("How many crates did Oakby ship over all three years?", "4,800"),
        ("How many crates did Oakby ship from 2021 to 2023 in total?", "4,800"),
        ("How many crates did Oakby and Rushford ship together in 2021?", "3,700"),
        ("What was the average number of crates per warehouse in 2021?", "2,000"),
        ("How many more crates did Rushford ship than Oakby in 2023?", "1,900"),
        ("By how much did Elm's crates fall from 2022 to 2023?", "800"),
        ("What was the percentage change in Oakby's crates between 2021 and 2022?", "25%"),
        ("What is the ratio of Rushford to Oakby in 2021? Round to three decimal places.", "2.083"),
        ("What share of all crates in 2021 did Oakby ship?", "15%"),
        ("What is the difference between the highest and lowest warehouse in 2021?", "2,500"),
        ("Which shipped more in 2022, Oakby or Port Elm?", "Port Elm"),
        ("Did Oakby ship more crates than Rushford in 2021?", "No"),
        ("Did Oakby ship more than 1,000 crates in 2021?", "Yes"),
    ],
)
def test_table_question_is_bound(question, expected):
    result = bind_question(question, [CRATES])
    assert (result.outcome, result.answer) == ("bound", expected)


@pytest.mark.parametrize(
    ("question", "missing"),
    [
        ("How many crates did Oakby ship in 2019?", "2019"),
        ("How many crates did Rushford ship in 2022?", "2022"),
        ("How many crates did Zelby ship in 2021?", "Zelby"),
        ("how many crates did zelby ship in 2021", "zelby"),
        ("How many barrels did Oakby ship in 2021?", "barrels"),
        ("How many damaged crates did Oakby ship in 2021?", "damaged"),
        ("How many crates were shipped in 2021? Answer for the Zelby warehouse.", "Zelby"),
        ("Which warehouse shipped the most crates in 2030?", "2030"),
        ("How many more crates did Oakby ship than Zelby in 2021?", "Zelby"),
    ],
)
def test_missing_label_is_named(question, missing):
    result = bind_question(question, [CRATES])
    assert (result.outcome, result.answer, result.unmatched_terms) == ("absent", None, (missing,))
    assert missing in result.reason


@pytest.mark.parametrize(
    "question",
    [
        "How many crates did Oakby receive in 2021?",
        "How many crates did Oakby ship in March 2021?",
        "How many crates did Oakby not ship in 2021?",
        "How many crates did Oakby ship per day in 2021?",
        "How many crates did Oakby ship before 2023?",
        "Why did Oakby ship 1,200 crates in 2021?",
        "What colour is the Oakby row?",
        "",
        "?" * 1000,
    ],
)
def test_question_with_an_unmatched_part_is_not_bound(question):
    assert bind_question(question, [CRATES]).outcome != "bound"


def test_evidence_has_the_cell_and_its_headers():
    result = bind_question("How many crates did Port Elm ship in 2022?", [CRATES])
    (evidence,) = result.evidence
    assert (evidence.quote, evidence.value_box, evidence.page) == ("Port Elm, 2022: 3,300", make_box(3, 2), 1)
    assert [label.text for label in evidence.labels] == ["Port Elm", "2022"]
    assert BindingResult.model_validate_json(result.model_dump_json()) == result


def test_calculation_cites_its_operands():
    result = bind_question("By how much did Oakby's crates increase from 2021 to 2023?", [CRATES])
    assert (result.calculation.operation, result.calculation.expression) == ("difference", "2,100 - 1,200")
    assert {evidence.text for evidence in result.evidence} == {"1,200", "2,100"}


def test_question_without_a_year_gives_every_value():
    result = bind_question("How many crates did Oakby ship?", [CRATES])
    assert (result.outcome, [item.text for item in result.evidence]) == ("ambiguous", ["2,100", "1,500", "1,200"])


def test_documents_conflict_only_if_their_values_differ():
    documents = [
        make_document(make_table("Crates shipped", f"Site | 2021\nOakby | {value}"), name=name)
        for name, value in (("draft.pdf", "1,250"), ("copy.pdf", "1,200"))
    ]
    question = "How many crates did Oakby ship in 2021?"
    assert bind_question(question, [CRATES, documents[1]]).outcome == "bound"
    result = bind_question(question, [CRATES, documents[0]])
    assert result.outcome == "ambiguous" and "draft.pdf" in result.answer


def test_misspelled_name_is_partial():
    result = bind_question("How many crates did Rushferd ship in 2021?", [CRATES])
    assert (result.outcome, result.answer, result.unmatched_terms) == ("partial", "2,500", ("Rushferd",))


def test_doubtful_layout_is_partial():
    document = make_document(make_table("Crates", "Site | 2021\nOakby | 7", is_ambiguous=True))
    assert bind_question("How many crates did Oakby have in 2021?", [document]).outcome == "partial"


def test_unknown_name_is_not_absent_from_an_incomplete_scope():
    question = "Who founded the Vexmoor observatory?"
    assert bind_question(question, [CRATES]).outcome == "absent"
    assert bind_question(question, [CRATES], is_scope_complete=False).outcome == "undecided"


def test_spanning_header_must_be_requested():
    grid = "Site | Domestic > 2021 | Domestic > 2022 | Export > 2021\nOakby | 10 | 20 | 30\nElm | 40 | 50 | 60"
    document = make_document(make_table("Domestic and export crates", grid))
    assert bind_question("How many crates did Elm export in 2021?", [document]).answer == "60"
    assert bind_question("How many export crates did Elm have in 2022?", [document]).outcome != "bound"
    assert bind_question("How many crates did Elm have in 2021?", [document]).outcome != "bound"


def test_title_narrows_the_measure():
    document = make_document(make_table("Revenue growth", "Region | 2021\nNorth | 4.1\nSouth | 2.0"))
    assert bind_question("What was North's revenue growth in 2021?", [document]).outcome == "bound"
    assert bind_question("What was North's revenue in 2021?", [document]).outcome == "partial"


@pytest.mark.parametrize(
    ("document", "question", "expected"),
    [
        (PRODUCTS, "How much does a padlock cost?", "$12.50"),
        (PRODUCTS, "What is the weight of A-101?", "0.18"),
        (PRODUCTS, "What is the SKU of the steel hinge?", "A-100"),
        (PRODUCTS, "Who is the buyer of the brass hinge?", "Bo Lind"),
        (PRODUCTS, "Which product is the cheapest?", "Steel hinge"),
        (PRODUCTS, "What is the price of the copper hinge?", None),
        (INVOICE, "What's the invoice number?", "INV-0117"),
        (INVOICE, "Who is the customer?", "Pellam Foods"),
        (INVOICE, "When is payment due? Format the date as YYYY-MM-DD.", "2024-04-13"),
        (INVOICE, "What is the phone number?", "020 7946 0112"),
        (INVOICE, "How much tax was charged?", "$113.00"),
        (INVOICE, "What is the total amount?", "$678.00"),
        (INVOICE, "What is the contract number?", None),
        (INVOICE, "What is the discount?", None),
    ],
)
def test_text_cells_and_form_fields(document, question, expected):
    result = bind_question(question, [document])
    assert (result.outcome, result.answer) == ("bound" if expected else "absent", expected)


@pytest.mark.parametrize("question", ["What is the order number?", "Which purchase order does the invoice refer to?"])
def test_another_identifier_is_no_guess_for_the_requested_one(question):
    fields = make_fields({"Invoice number": "92014", "Customer number": "18588", "Purchase order": "86133"})
    assert bind_question(question, [make_document(*fields, name="invoice.pdf")]).answer == "86133"


@pytest.mark.parametrize("seed", range(5))
def test_generated_table_binds_exactly_its_printed_cells(seed):
    generator = random.Random(seed)
    sites, years = ["Oakby", "Elm", "Port Elm", "North Quay", "Rushford"], [2019, 2020, 2021, 2022]
    values = {(site, year): f"{generator.randrange(1, 9999):,}" for site in sites for year in years}
    values |= dict.fromkeys(generator.sample(sorted(values), 3), "")
    lines = [["Site", *map(str, years)], *([site, *(values[site, year] for year in years)] for site in sites)]
    lines = [list(line) for line in zip(*lines, strict=True)] if seed % 2 else lines
    document = make_document(make_table("Crates shipped", "\n".join(map("|".join, lines))))
    for (site, year), value in values.items():
        result = bind_question(f"How many crates did {site} ship in {year}?", [document])
        assert (result.answer if result.outcome == "bound" else "") == value
