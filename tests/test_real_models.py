"""The cpu profile's real models, from the command line, on the example documents."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from folioscope.client import Client
from folioscope.store.data_directory import DataDirectory
from tests.service import wait_until

pytestmark = pytest.mark.models
COMMAND = [sys.executable, "-c", "from folioscope.cli.main import main; main()"]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A data directory with the examples in it, and a server running on it."""
    data_directory = tmp_path_factory.mktemp("real")
    with subprocess.Popen([*COMMAND, "serve", "--port", "0", "--data-dir", data_directory]) as server:
        try:
            wait_until(
                lambda: server.poll() is not None or DataDirectory(data_directory).read_server_info(), timeout_s=900
            )
            subprocess.run(
                [*COMMAND, "ingest", Path(__file__).parents[1] / "examples/documents", "--data-dir", data_directory],
                check=True,
            )
            yield data_directory
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


@pytest.fixture
def client(data_directory):
    with Client(*DataDirectory(data_directory).read_server_info()) as client:
        yield client


@pytest.mark.parametrize(
    ("question", "value", "name", "page"),
    [
        ("How many litres of juice did the cooperative press in 2025?", "412,000", "annual-report.pdf", 1),
        ("How many tonnes of pears were picked at High Meadow?", "210", "annual-report.pdf", 2),
        ("How many visitors did the farm shop have in autumn?", "8,700", "visitors-slide.pdf", 1),
        ("How many bottles did the glassworks deliver?", "14,400", "delivery-note.jpg", 1),
    ],
)
def test_text_a_table_a_chart_and_a_scan_are_answered_and_cited(client, question, value, name, page):
    answer = client.ask(question)
    [citation] = answer.claims[0].citations
    assert answer.status == "answered"
    assert value.replace(",", "") in answer.answer.replace(",", "")
    assert (citation.document_name, citation.page, value in citation.quote) == (name, page, True)
    assert len(client.evidence(answer.id).run.models.reader.model.revision) == 40
    assert client.replay(answer.id).identical


def test_a_table_cell_is_cited_with_its_headers(client):
    [citation] = client.ask("How many tonnes of pears were picked at High Meadow?").claims[0].citations
    assert (citation.quote, [label.text for label in citation.labels]) == (
        "High Meadow, Pears: 210",
        ["High Meadow", "Pears"],
    )


def test_the_small_reader_is_verified_by_binding(client):
    answer = client.ask("How many bottles did the glassworks deliver?", policy="single")
    assert (answer.status, answer.usage.calls) == ("answered", 1)


def test_unanswerable_question_is_not_found(client):
    assert client.ask("Who composed the national anthem of Norway?").status == "not_found"


def test_doctor_passes(data_directory):
    output = subprocess.run(
        [*COMMAND, "doctor", "--json", "--data-dir", data_directory], capture_output=True, check=True
    ).stdout
    assert {"reader", "embedder", "index", "workers"} <= {
        c["check"] for c in json.loads(output)["checks"] if c["state"] == "ok"
    }


def test_a_stop_in_the_middle_of_a_model_call_is_a_clean_exit(tmp_path):
    (tmp_path / "long.txt").write_text(" ".join(f"Crate {number} holds apples." for number in range(20_000)))
    script = f"{COMMAND[-1].removesuffix('main()')}from folioscope.runtime.runtime import Runtime;"
    script += "Runtime.load_models = lambda _: None; main()"  # the reader is not needed
    with subprocess.Popen([*COMMAND[:-1], script, "serve", "--port", "0", "--data-dir", tmp_path / "data"]) as server:
        try:
            with Client(*wait_until(DataDirectory(tmp_path / "data").read_server_info)) as client:
                [document] = client.upload(tmp_path / "long.txt")
                wait_until(lambda: client.document(document.id).pages_done > 1, timeout_s=300)
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
