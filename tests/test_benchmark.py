"""Tests the parts of `make bench` that need no baseline library."""

import pypdfium2 as pdfium
import pytest

from benchmarks.speed import generated
from benchmarks.speed.history import copy_answer
from benchmarks.speed.inputs import load_inputs
from folioscope.evaluation.datasets.formats import load_questions
from tests.files import make_pdf
from tests.service import run_service


def test_generated_inputs_contain_each_fact_and_respect_max_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(generated, "_DOCUMENT_COUNT", 3)
    file = generated.generate_inputs(tmp_path)
    texts = {}
    for path in (tmp_path / "documents").iterdir():
        with pdfium.PdfDocument(path) as document:
            texts[path.name] = [page.get_textpage().get_text_bounded() for page in document]
    assert [len(pages) for pages in texts.values()] == [20] * 3
    assert not any(texts.pop("report-1.pdf"))  # a scan
    text_layer_questions = [
        question for question in load_questions(file).questions if question.sources[0].document in texts
    ]
    assert [q.answer in texts[q.sources[0].document][q.sources[0].pages[0] - 1] for q in text_layer_questions] == [
        True
    ] * 10
    inputs = load_inputs(file, max_pages=45)
    assert (inputs.page_count, len(inputs.questions)) == (40, 10)
    with pytest.raises(SystemExit, match="No question"):
        load_inputs(file, max_pages=5)


def test_service_answers_after_history_is_copied(tmp_path):
    with run_service(tmp_path) as service:
        service.ingest(make_pdf("The depot shipped 7 crates."))
        copy_answer(tmp_path, service.post("/ask", question="How many crates did the depot ship?")["id"], 30)
        service.post("/ask", question="Who shipped crates?")
        assert len(service.get("/answers", limit=100)["items"]) == 32
