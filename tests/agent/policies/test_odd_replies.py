"""Replies that fit their schema, but that no sensible reader gives."""

import pytest

from tests.agent.scripted import ScriptedCorpus, make_quoted_claim, make_reading, make_request, run_policy
from tests.fakes import get_schema_keys

HUGE = 10**400
FACT = "Oak Ltd shipped 120 pallets."
CLAIM = make_quoted_claim(FACT, "120", 1)
ODD_READINGS = {
    "page number": make_request("open", pages=[HUGE, -1, 0]),
    "thumbnail number": make_request("thumbnails", pages=[HUGE]),
    "zoom box": make_request("zoom", pages=[1], box=[0, 0, HUGE, HUGE]),
    "claim box": make_reading("120", CLAIM | {"box": [0, -HUGE, HUGE, 9]}),
    "sweep range": make_reading("1", kind="count", sweep=[{"item": "a firm", "pages": [HUGE, -HUGE], "visual": True}]),
    "punctuation phrase": make_reading("1", kind="list", sweep=[{"item": "", "phrase": "."}]),
    "empty claim": make_reading("120", make_quoted_claim("", "", 1)),
    "empty table": make_reading("120", CLAIM, table=[[], []]),
    "empty names": make_reading("?", kind="largest", sweep=[{"item": "a firm"}]),
    "recursive result": make_reading("{r1}", CLAIM, calculations=[{"name": "", "expression": "r1 + c1"}]),
    "recursive unit": make_reading("{r1}", CLAIM, calculations=[{"name": "", "expression": "c1", "unit": "{r1}"}]),
    "many digits": make_reading(
        "{r1}", CLAIM | {"value": "9" * 5000}, calculations=[{"name": "", "expression": "c1 ** c1"}]
    ),
    "long value": make_reading("9" * 5000, make_quoted_claim("9" * 5000, "9" * 5000, 1)),
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return ScriptedCorpus(tmp_path_factory.mktemp("odd"), [FACT, "A map."])


def build_responder(*readings):
    """Gives `readings` in order, and then finds nothing."""
    remaining = list(readings)

    def respond(prompt, images):
        replies = {
            "continues": {"items": [{"entry": 1, "name": "", "value": "1", "box": [0, 0, HUGE, 1]}]},
            "useful": {"useful": []},
            "readings": {"readings": [{"value": "", "holds": False}]},
        }
        if "outcome" in (keys := get_schema_keys(prompt)):
            return remaining.pop(0) if remaining else make_reading("")
        return next((reply for key, reply in replies.items() if key in keys), {})

    return respond


@pytest.mark.parametrize("name", ODD_READINGS)
def test_odd_reading_ends_in_a_conclusion(corpus, name):
    trajectory = run_policy("auto", "Who shipped what?", corpus, build_responder(ODD_READINGS[name]))
    assert trajectory.conclusion.status != "answered" or name in ("claim box", "sweep range")
    assert all(event.model_dump_json() for event in trajectory.events)
