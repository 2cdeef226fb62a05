import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from folioscope.cli.main import app
from folioscope.domain.errors import FolioscopeError, ServiceUnavailableError
from folioscope.domain.values import ModelId
from folioscope.evaluation.run_log import open_run_log
from tests.fakes import LookupResponder, TermModels, get_prompt_text
from tests.files import make_image, make_pdf
from tests.service import ADMIN_KEY
from tests.vllm_mock import MODEL, VllmMock

FERRY_QUESTION = "How many bicycles did the harbour ferry carry?"
QUESTIONS = [
    {"question": FERRY_QUESTION, "answer": "3208", "document": "Transport.PDF", "pages": [2]},
    {"question": "How many lamps did the night tram lose?", "answer": 41, "document": "transport", "pages": [0]},
    {"question": "How many loaves did the town bakery sell?", "answer": "999", "document": "food.pdf", "pages": [1]},
    {"question": "Who built <script>the lighthouse</script>?", "answer": None, "document": "food.pdf"},
]


class EvaluationHarness:
    def __init__(self, directory, collection, reader):
        self.directory, self.collection, self.reader, self.output_directory = (
            directory,
            collection,
            reader,
            directory / "out",
        )
        self.documents_directory = directory / "documents"
        self.documents_directory.mkdir()
        pages = "Minutes", "The harbour ferry carried 3,208 bicycles.", "The night tram lost 41 lamps."
        (self.documents_directory / "transport.pdf").write_bytes(make_pdf(*pages))
        (self.documents_directory / "food.pdf").write_bytes(make_pdf("The town bakery sold 770 loaves."))
        self.write_questions(QUESTIONS)

    def write_questions(self, questions):
        (self.directory / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))

    def run(self, *options, ingest=True):
        location_options = [
            "--collection",
            self.collection,
            "--out",
            self.output_directory,
            *(["--documents", self.documents_directory] * ingest),
        ]
        arguments = ["eval", self.directory / "questions.jsonl", *location_options, *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    @property
    def report(self):
        return json.loads((self.output_directory / "report.json").read_text())

    def get_metric(self, key, policy=0):
        estimate = self.report["summaries"][policy]["figures"][key]
        return estimate and (round(estimate["value"]), estimate["count"])


@pytest.fixture
def harness(service, collection, tmp_path, monkeypatch):
    monkeypatch.setenv("FOLIOSCOPE_URL", service.url)
    monkeypatch.setenv("FOLIOSCOPE_KEY", ADMIN_KEY)
    return EvaluationHarness(tmp_path, collection, service.runtime.models.reader())


def list_answers(service, collection):
    return service.get("/answers", collection=collection)["items"][::-1]


def make_failing_responder(keyword=""):
    lookup = LookupResponder()

    def respond(prompt, images):
        if keyword in get_prompt_text(prompt).partition("uestion: ")[2].splitlines()[0]:
            raise ServiceUnavailableError("reader_unavailable", "The reader is down.", "Start it.")
        return lookup(prompt)

    return respond


def test_policies_run_sequentially_through_the_service(harness, service, collection):
    result = harness.run("--policy", "auto", "--policy", "auto-words", "--scoped", "--concurrency", 2)

    assert result.exit_code == 0
    assert re.search(r"Accuracy % +66\.7 +0\.0", result.stdout)
    assert [harness.get_metric(key) for key in ("accuracy", "not_found_unanswerable")] == [(67, 3), (100, 1)]
    assert [harness.get_metric(key) for key in ("page_recall", "coverage", "compactness")] == [(100, 2)] * 3
    assert "past the document's end (1)" in harness.report["notes"][0]
    assert harness.report["summaries"][1]["against_first"]["accuracy"]["value"] == -66.667
    requests = [
        service.get(f"/answers/{answer['id']}/evidence")["request"] for answer in list_answers(service, collection)
    ]
    assert [request["without"] for request in requests] == [[]] * 4 + [["words"]] * 4
    assert {len(request["document_ids"]) for request in requests} == {1}


def test_html_report_is_self_contained_and_links_to_evidence(harness):
    harness.run()
    page = (harness.output_directory / "report.html").read_text()
    assert "&lt;script&gt;the lighthouse" in page
    assert not re.search(r"<script|https?://|src=", page)
    links = re.findall(r'href="(evidence/[^"]+)"', page)
    saved = [json.loads((harness.output_directory / link).read_text()) for link in links]
    assert [evidence["answer"]["question"] for evidence in saved] == [row["question"] for row in QUESTIONS]
    assert saved[0]["request"]["document_ids"] is None
    assert saved[0]["chain"][0]["spot"]["source"]["page"] == 2


def test_outages_are_counted_separately_and_retried(harness, service, collection):
    harness.reader.respond = make_failing_responder("bakery")
    assert harness.run().exit_code == 3
    assert (harness.get_metric("accuracy"), harness.report["summaries"][0]["outages"]) == ((100, 2), 1)

    harness.reader.respond = LookupResponder()
    with (harness.output_directory / "runs.jsonl").open("a") as run_log:
        run_log.write('{"kind": "ran", "outc')
    assert harness.run().exit_code == 0
    assert harness.get_metric("accuracy") == (67, 3)
    assert (len(list_answers(service, collection)), len(service.get("/documents", collection=collection)["items"])) == (
        6,
        2,
    )


def test_evaluation_stops_after_consecutive_outages(harness, service, collection):
    harness.write_questions([QUESTIONS[0] | {"question": f"{FERRY_QUESTION} ({number})"} for number in range(8)])
    harness.reader.respond = make_failing_responder()
    assert harness.run().exit_code == 3
    assert (len(list_answers(service, collection)), harness.report["summaries"][0]["outages"]) == (5, 8)
    assert harness.get_metric("accuracy") is None


def test_invalid_reader_output_counts_as_wrong_not_as_outage(harness):
    harness.reader.respond = lambda prompt, images: "Gladly!"
    assert harness.run().exit_code == 0
    metrics = [harness.get_metric(key) for key in ("accuracy", "declined_unanswerable", "coverage")]
    assert metrics == [(0, 3), (0, 1), (0, 2)]
    assert "Failed runs, counted as wrong (4)" in harness.report["notes"][-1]


def test_larger_limit_reuses_previous_runs(harness, service, collection):
    harness.run("--limit", 1)
    assert harness.get_metric("answered_share")[1] == 2
    harness.run(ingest=False)
    assert (harness.get_metric("answered_share")[1], len(list_answers(service, collection))) == (4, 5)


def test_resuming_with_different_conditions_is_rejected(harness, service, monkeypatch):
    def assert_rejected(message, *options):
        with pytest.raises(FolioscopeError, match=f"What differs: {message}"):
            harness.run(*options)

    harness.run()
    run_log = (harness.output_directory / "runs.jsonl").read_text()
    assert_rejected("scope", "--scoped")
    with monkeypatch.context() as patch:
        patch.setattr(
            harness.reader, "card", harness.reader.card.model_copy(update={"model": ModelId(name="new", revision="2")})
        )
        assert_rejected("reader")
        assert_rejected("reader", "--policy", "auto-zoom")
    with monkeypatch.context() as patch:
        patch.setattr(TermModels, "rerank", lambda _, query, texts: [1000.0 * n for n in range(len(texts))])
        assert_rejected("retriever's results")
    harness.write_questions(QUESTIONS[:3])
    assert_rejected("questions")
    harness.write_questions(QUESTIONS)
    (harness.documents_directory / "more.pdf").write_bytes(make_pdf("More"))
    assert_rejected("documents")
    assert (harness.output_directory / "runs.jsonl").read_text() == run_log


def test_only_a_significant_drop_is_a_regression(harness):
    harness.write_questions([QUESTIONS[0] | {"question": f"{FERRY_QUESTION} (case {letter})"} for letter in "bcdefg"])
    harness.run()
    baseline, fingerprint = harness.output_directory / "report.json", harness.report["retriever"]["fingerprint"]

    def run_with_missing_answers(cases):
        lookup = LookupResponder()
        harness.output_directory = harness.directory / cases

        def respond(prompt, images):
            reply = lookup(prompt)
            should_omit = "claims" in reply and re.search(rf"case [{cases}]", get_prompt_text(prompt))
            return {"claims": [], "answer": ""} if should_omit else reply

        harness.reader.respond = respond
        return harness.run("--baseline", baseline)

    assert (run_with_missing_answers("b").exit_code, harness.get_metric("accuracy")) == (0, (83, 6))
    regressed = run_with_missing_answers("bcdef")
    assert regressed.exit_code == 1
    assert "Regression in auto: Accuracy % -83.3" in regressed.stdout
    assert harness.report["retriever"]["fingerprint"] == fingerprint
    for options, message in ((["--scoped"], "is pooled"), (["--policy", "taec"], "none of these policies")):
        with pytest.raises(FolioscopeError, match=message):
            harness.run("--baseline", baseline, *options)


def test_model_judge_verdicts_are_cached_and_outages_are_retried(harness, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", "key-of-the-judge")
    with VllmMock(api_key="key-of-the-judge") as judge:
        options = "--judge-url", judge.url, "--judge-model", MODEL, "--policy", "auto,auto-zoom"
        judge.respond = lambda prompt: "Perhaps." if "bakery" in get_prompt_text(prompt) else {"correct": False}
        assert harness.run(*options).exit_code == 3
        assert harness.get_metric("accuracy") == (0, 2)
        assert "The judge's reply contains no verdict" in harness.report["notes"][-1]

        judge.respond = lambda prompt: {"correct": '"reference": "999",\n "answer": "770"' in get_prompt_text(prompt)}
        assert harness.run(*options).exit_code == 0
        assert (harness.get_metric("accuracy"), harness.get_metric("accuracy", policy=1)) == ((33, 3), (33, 3))
        assert len(judge.requests) == 4
    harness.run()
    assert (harness.report["plan"]["judge"], harness.get_metric("accuracy")) == ("rules", (67, 3))


def test_slidevqa_deck_becomes_one_document(harness, service, collection):
    (deck := harness.documents_directory / "town.v2_95").mkdir()
    for number, text in enumerate(["Minutes", "The harbour ferry carried 3,208 bicycles."], 1):
        make_image(text).crop((0, 0, 640, 240)).save(deck / f"town-{number}-1024.jpg")
    urls = [f"https://slides.example/95/town-{number}-1024.jpg" for number in (1, 2)]
    harness.write_questions(
        [
            {
                "deck_name": deck.name,
                "image_urls": urls,
                "question": FERRY_QUESTION,
                "answer": "3208",
                "evidence_pages": [2],
            }
        ]
    )
    assert (harness.run().exit_code, harness.run().exit_code) == (0, 0)
    [document] = service.get("/documents", collection=collection)["items"]
    assert (document["name"], document["pages"]) == ("town.v2_95.tiff", 2)
    assert (harness.report["plan"]["format"], harness.get_metric("coverage")) == ("SlideVQA", (100, 1))


def test_missing_or_ambiguous_documents_are_rejected(harness, service, collection):
    def assert_rejected(message, *options, **keywords):
        with pytest.raises(FolioscopeError, match=message):
            harness.run(*options, **keywords)

    assert_rejected("holds no searchable document", ingest=False)
    harness.write_questions([{"question": FERRY_QUESTION, "answer": "1"}])
    assert_rejected("names no document", "--scoped")
    harness.write_questions([QUESTIONS[0] | {"document": "lost.pdf"}])
    assert_rejected("no searchable document `lost.pdf`")
    duplicate = service.ingest(
        make_pdf("The harbour ferry carried 5 bicycles."), "transport.pdf", collection=collection
    )
    harness.write_questions(QUESTIONS[:1])
    assert_rejected("could be doc_", ingest=False)
    harness.write_questions([{"question": FERRY_QUESTION, "answer": "5", "document": duplicate["id"], "pages": [1]}])
    harness.run("--scoped", ingest=False)
    assert harness.get_metric("accuracy") == (100, 1)
    with open_run_log(harness.output_directory):
        assert_rejected("Another evaluation is writing", "--scoped", ingest=False)


def test_check_option_prints_questions_without_running_them(harness):
    assert "3 answerable, 1 unanswerable" in harness.run("--check").stdout
    assert not harness.output_directory.exists()


def test_modules_shared_with_training_import_no_http_library():
    modules = ", ".join(
        f"folioscope.evaluation.{name}" for name in ("datasets.formats", "judges.base", "metrics.coverage")
    )
    code = f"import sys, {modules}; print(sorted({{'httpx', 'fastapi'}} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
