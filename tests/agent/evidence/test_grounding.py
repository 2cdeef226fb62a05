import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.agent.evidence.grounding import is_same_value, locate_list_items, locate_value
from folioscope.agent.evidence.ledger import append_entry, select_entries
from folioscope.domain.corpus import PageRegion
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import PageRef, Word


def make_words(*lines):
    return [
        Word(text, Box(0.03 * column, 0.03 * line, 0.03 * column + 0.025, 0.03 * line + 0.02), line)
        for line, printed in enumerate(lines)
        for column, text in enumerate(printed.split())
    ]


@pytest.mark.parametrize(
    ("value", "context", "lines", "quote"),
    [
        ("4817", "", ["It rained. We sent 4,817 crates. Then"], "We sent 4,817 crates."),
        ("12", "plums", ["Pears 12", "Plums 12", "Figs 12"], "Plums 12"),
        ("2846", "", ["Il a vendu 2 846 tasses."], "Il a vendu 2 846 tasses."),
        ("172", "", ["Riverside 48 172 51"], "Riverside 48 172 51"),
        ("172", "", ["Riverside 48 172"], "Riverside 48 172"),
        (
            "9",
            "",
            ["Title", "We cooled 9 rooms in the refrig-", "eration wing."],
            "We cooled 9 rooms in the refrig-eration wing.",
        ),
        ("the lead auditor of Acme", "", ["Signed by Acme lead auditor"], "Signed by Acme lead auditor"),
        ("81", "", ["We sent 4,817 crates in 1981."], None),
        ("6.3", "", ["Earnings were 6.31"], None),
        ("40 lead auditors", "", ["The 12 lead auditors"], None),
        ("", "", ["Anything"], None),
    ],
)
def test_locate_value_returns_enclosing_sentence(value, context, lines, quote):
    match = locate_value(value, make_words(*lines), context)
    assert (match and match.quote) == quote


def test_locate_list_items_finds_each_item():
    words = make_words("Arial is plain", "Futura is round", "Courier is wide")
    assert [match.quote for match in locate_list_items("Arial and Courier", words, "")] == [
        "Arial is plain",
        "Courier is wide",
    ]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("4,817", "4817 pallets", True),
        ("25%", "25", True),
        ("6.31", "6.3", False),
        ("-5", "5", False),
        ("(87)", "87", False),
        ("$4.2M", "$4.2B", False),
        ("$1,383 million", "1,383", True),
        ("not approved", "approved", False),
        ("5 March 2020", "5 June 2020", False),
        ("Plan A", "Plan B", False),
        ("North", "North East", False),
        ("Oak Ltd", "the supplier Oak Ltd", True),
        ("3 million", "3 billion", False),
        ("the Superior Court", "SUPERIOR COURT", True),
        ("Port", "Port 2", False),
        ("", "", False),
    ],
)
def test_is_same_value_is_semantic_and_symmetric(one, other, expected):
    assert is_same_value(one, other) == is_same_value(other, one) == expected


@given(
    st.lists(st.text("ab1,.-\u8336", min_size=1, max_size=4), min_size=1, max_size=25), st.text("ab1, .", max_size=8)
)
def test_match_is_contiguous_span_of_page_words(texts, value):
    words = make_words(" ".join(texts))
    if match := locate_value(value, words, "a"):
        start = words.index(match.sentence[0])
        assert list(match.sentence) == words[start : start + len(match.sentence)]
        assert all(match.box.contains_center(word.box) for word in match.value)


@given(st.integers(0, 8), st.lists(st.integers(-2, 12)))
def test_select_entries_keeps_order_and_drops_duplicates(size, numbers):
    region = PageRegion(
        source=PageRef(document_id="d", document_name="d", version_id="v", page=1), page_size=Size(1, 1)
    )
    ledger = ()
    for _ in range(size):
        ledger = append_entry(ledger, region, "")
    chain = [entry.number for entry in select_entries(ledger, numbers)]
    assert chain == sorted({n for n in numbers if 1 <= n <= size}, key=numbers.index)
