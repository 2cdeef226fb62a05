"""Typed data from answers that are bound to a table."""

import pytest

from folioscope.domain.corpus import Binding, PageRegion
from folioscope.services.search.binder import bind_documents
from tests.agent.binding.builders import make_document, make_table
from tests.agent.scripted import ScriptedCorpus, run_policy

NUMBER, STRING = {"type": "number"}, {"type": "string"}
RESULTS = make_table("Results", "Item | 2021 | 2020\nRevenue | 17,907 | 15,000\nCosts | 5 | 6", unit="$", scale=10**6)


class TableCorpus(ScriptedCorpus):
    def __init__(self, directory, table):
        super().__init__(directory, ["Annual report"])
        self.document = make_document(table)

    def bind_question(self, question, hits, value):
        result = bind_documents(question, value, [self.document], hits)
        return Binding(result=result, pages=(PageRegion.from_hit(hits[0]),) * len(result.evidence))


def extract_fields(tmp_path, table, question, **fields):
    schema, corpus = {"type": "object", "properties": fields}, TableCorpus(tmp_path, table)
    conclusion = run_policy("auto", question, corpus, None, style="guided", family="smolvlm", schema=schema).conclusion
    return conclusion.status, conclusion.data


@pytest.mark.parametrize(("schema", "expected"), [(NUMBER, 17_907_000_000), (STRING, "$17,907 million")])
def test_value_keeps_the_scale_of_its_table(tmp_path, schema, expected):
    result = extract_fields(tmp_path, RESULTS, "What was revenue in 2021?", revenue=schema)
    assert result == ("answered", {"revenue": expected})


@pytest.mark.parametrize(
    ("question", "name", "expected"),
    [
        ("Read the 2021 results.", "revenue_in_millions", 17_907),
        ("What was revenue in 2021, in millions?", "revenue", 17_907),
        ("What was revenue in 2021, in billions?", "revenue", 17.907),
        ("What was the change in revenue from 2020 to 2021, in thousands?", "change", 2_907_000),
    ],
)
def test_number_is_in_the_requested_scale(tmp_path, question, name, expected):
    assert extract_fields(tmp_path, RESULTS, question, **{name: NUMBER}) == ("answered", {name: expected})


def test_scale_in_a_request_for_several_fields_is_uncertain(tmp_path):
    result = extract_fields(tmp_path, RESULTS, "Extract the 2021 results in millions.", revenue=NUMBER, costs=NUMBER)
    assert result == ("uncertain", {"revenue": 17_907_000_000, "costs": 5_000_000})


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("List the farms", ["Elm", "Oak and Ash", "Smith, Jones"]),
        ("Which farms picked more than 250 pears?", ["Oak and Ash"]),
    ],
)
def test_list_item_is_not_split_inside_its_label(tmp_path, question, expected):
    table = make_table("Harvest", "Farm | Pears | Apples\nElm | 210 | 5\nOak and Ash | 300 | 7\nSmith, Jones | 20 | 1")
    result = extract_fields(tmp_path, table, question, farms={"type": "array", "items": STRING})
    assert result == ("answered", {"farms": expected})
