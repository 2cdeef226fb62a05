import pytest

from tests.agent.scripted import ScriptedCorpus, make_reading, run_policy
from tests.fakes import get_schema_keys

REGIONS = {"North East": "30", "North": "21", "South West": "7"}
PLANS = {"Plan A": "", "Plan B": "", "Plan C": ""}
FIRMS = {"Oak, Ash and Sons": "", "Elm, Inc.": "", "Yew": ""}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return ScriptedCorpus(tmp_path_factory.mktemp("items"), ["A map of the sites."])


def conclude(corpus, items, kind, answer, distinct="name", **fields):
    pairs = items.items() if isinstance(items, dict) else items
    sweep = {"item": "a site", "distinct": distinct, "visual": True}
    reading = make_reading(answer, kind=kind, sweep=[sweep], **fields) | {"outcome": "answer"}

    def respond(prompt, images):
        if "continues" in (keys := get_schema_keys(prompt)):
            return {"items": [{"entry": 1, "name": name, "value": value} for name, value in pairs]}
        return reading if "outcome" in keys else {}

    return run_policy("auto", "Tell me about the sites.", corpus, respond).conclusion


@pytest.mark.parametrize(
    ("items", "kind", "wrong", "right"),
    [
        (REGIONS, "largest", "North", "North East"),
        (REGIONS, "smallest", "North, with 7", "South West, with 7"),
        (REGIONS, "smallest", "21", "7"),
        ({"Plan A": "9", "Plan B": "4"}, "largest", "Plan B", "Plan A"),
        ({"Oak": "9", "Elm": "9", "Yew": "4"}, "largest", "Oak", "Oak and Elm"),
        ({"Oak; Ash": "9", "Yew": "4"}, "largest", "Yew", "Oak; Ash, ahead of Yew"),
        ({"North East": "", "North": ""}, "list", "North East", "North, North East"),
        (REGIONS, "list", "North, North East, South West, South East", "South West, North East and North"),
        (PLANS, "list", "Plan B and Plan C", "Plans A, B and C"),
        (PLANS, "list", "Plan A, Plan B, Plan C, Plan D", "1. Plan A\n2. Plan B\n3. Plan C"),
        (FIRMS, "list", "Oak, Ash and Sons; Yew", "Oak, Ash and Sons; Elm; Yew"),
        ([("Oak", "12"), ("Oak", "15"), ("Elm", "")], "count", "3", "2"),
        ([("Oak", "$12"), ("Oak", "12.00"), ("Elm", "$3")], "sum", "27", "15"),
    ],
)
def test_wrong_answer_is_uncertain_and_right_answer_is_answered(corpus, items, kind, wrong, right):
    assert conclude(corpus, items, kind, right).reason is None
    assert conclude(corpus, items, kind, wrong).status == "uncertain"


@pytest.mark.parametrize("values", [("$5", "\u20ac3"), ("$5", "3%")])
def test_values_in_different_units_are_not_added(corpus, values):
    assert conclude(corpus, zip(("Oak", "Elm"), values, strict=True), "sum", "8").status == "uncertain"


def test_extreme_is_uncertain_if_deduplication_dropped_a_value(corpus):
    assert conclude(corpus, {"Oak": "5", "Elm": "9"}, "largest", "Oak", distinct="page").status == "uncertain"


@pytest.mark.parametrize(("row_count", "status"), [(3, "answered"), (2, "uncertain")])
def test_list_can_be_given_as_a_table(corpus, row_count, status):
    table = [["Region", "Sites"], *map(list, REGIONS.items())][: row_count + 1]
    assert conclude(corpus, REGIONS, "list", "", table=table).status == status
