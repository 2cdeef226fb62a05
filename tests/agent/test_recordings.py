"""Runs of each policy, with the real small reader and with a scripted agentic one, which must replay identically.

After a deliberate change to a policy, record the former again with `python -m tests.agent.test_recordings`.
"""

import gzip
import json
import tempfile
from pathlib import Path

import pytest

from folioscope.agent.options import RunOptions
from folioscope.agent.replay import find_first_difference
from folioscope.api.server import serve_in_background
from folioscope.client import Client
from folioscope.domain.answers import Conclusion
from folioscope.domain.events import EVENT_ADAPTER
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import ReaderCard
from folioscope.runtime.runtime import Runtime
from folioscope.settings import Settings
from folioscope.store.queries import answers
from tests.fakes import POLICIES

RECORDING_DIRECTORY = Path(__file__).parent / "recordings"
QUESTION = "How many tonnes of plums were picked at Riverside?"


@pytest.mark.parametrize("suffix", ["", "-agentic"])
@pytest.mark.parametrize("policy", POLICIES)
def test_a_recorded_run_replays_identically(policy, suffix, monkeypatch):
    record = json.loads(gzip.decompress((RECORDING_DIRECTORY / f"{policy}{suffix}.json.gz").read_bytes()))
    events = [EVENT_ADAPTER.validate_python(step) for step in record["steps"]]
    # The recordings omit images to stay small, so each image's bytes are replaced by its hash.
    monkeypatch.setattr(EncodedImage, "sha256", property(lambda image: image.data.decode()))
    images = {event.view.image: event.view.image.encode() for event in events if event.kind == "view"}
    run = (QUESTION, policy, RunOptions(**record["options"]), ReaderCard(**record["reader"]))
    conclusion = Conclusion(**record["conclusion"])

    assert conclusion.citations
    assert find_first_difference(*run, events, images, conclusion) is None
    assert find_first_difference(*run, events[:-1], images, conclusion).step == len(events)


def record_extractive_runs():
    with (
        tempfile.TemporaryDirectory() as directory,
        Runtime.open(Settings(data_dir=directory, profile="cpu")) as runtime,
        serve_in_background(runtime) as url,
        Client(url, runtime.admin_key) as client,
    ):
        client.wait([d for path in sorted(Path("examples/documents").iterdir()) for d in client.upload(path)])
        for policy in POLICIES:
            answer_id = client.ask(QUESTION, policy=policy).id
            with runtime.db.read() as tx:
                row, steps = (
                    answers.get_answer(tx, answer_id),
                    [step.event for step in answers.list_steps(tx, answer_id)],
                )
            provenance = {"options": row.run["options"], "reader": row.run["models"]["reader"]}
            record = {**provenance, "steps": steps, "conclusion": row.result["conclusion"]}
            (RECORDING_DIRECTORY / f"{policy}.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    record_extractive_runs()
