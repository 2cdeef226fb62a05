"""Records scripted runs of an agentic reader. After a deliberate change: `python -m tests.agent.record_agentic`."""

import gzip
import json
import tempfile
from pathlib import Path

from tests.agent.scripted import ScriptedCorpus, ScriptedResponder, make_claim, make_reading, make_request, run_policy
from tests.fakes import FunctionReader

RECORDING_DIRECTORY = Path(__file__).parent / "recordings"
QUESTION = "How many tonnes of plums were picked at Riverside?"
PAGES = ["The canteen opens at noon.", "Riverside picked 64 tonnes of plums.", "Riverside is the oldest orchard."]
ZOOM = {"action": "zoom", "box": [50, 50, 600, 300]}
NOTE = {"image": 2, "observation": "64 tonnes of plums.", "priority": 5}
REVIEW = {"notes": [NOTE], "summary": "Found the value.", "outcome": "open"}
SLOTS, ORDER = {"slots": ["plums", "Riverside"]}, {"reasoning": "The close-up first.", "entries": [2, 1]}


def make_answer_replies(entry_number):
    return [{"claims": [make_claim(PAGES[1], "64", entry_number)], "answer": "64 tonnes"}]


SCRIPTS = {
    "auto": [
        make_request("thumbnails"),
        make_reading(
            "", outcome="more", requests=[{"action": "search", "text": "plums"}, {"action": "open", "pages": [2]}]
        ),
        make_reading("", outcome="more", sweep=[{"item": "a plum harvest"}]),
        {"items": [{"entry": 2, "name": "Riverside", "value": "64", "quote": PAGES[1]}]},
        make_reading("64 tonnes", kind="sum"),
    ],
    "score": [
        {"observation": "Opening hours.", "relevant": False, "action": "search", "query": "plums"},
        "not JSON",
        {"observation": "A harvest figure.", "relevant": True} | ZOOM,
        {"observation": "64 tonnes of plums.", "relevant": True, "action": "consolidate"},
        ORDER,
        *make_answer_replies(2),
    ],
    "taec": [
        SLOTS,
        REVIEW | {"action": "search", "query": "plums", "after": 1},
        {"notes": [], "summary": "Nothing new.", "outcome": "failed", "action": "answer"},
        *make_answer_replies(1),
    ],
    "react": [
        {"thought": "Search again.", "action": "search", "query": "plums"},
        {"thought": "Page 2 has it.", "action": "answer"},
        *make_answer_replies(2),
    ],
    "single": make_answer_replies(2),
}


def record_runs(directory):
    for policy, replies in SCRIPTS.items():
        trajectory = run_policy(policy, QUESTION, ScriptedCorpus(directory, PAGES), ScriptedResponder(*replies))
        assert trajectory.conclusion.status == "answered"
        record = {
            "options": {},
            "reader": FunctionReader(None).card.model_dump(mode="json"),
            "steps": [event.model_dump(mode="json") for event in trajectory.events],
            "conclusion": trajectory.conclusion.model_dump(mode="json"),
        }
        path = RECORDING_DIRECTORY / f"{policy}-agentic.json.gz"
        path.write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        record_runs(Path(directory))
