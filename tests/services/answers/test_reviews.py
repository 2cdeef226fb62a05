import asyncio
import csv
import io
import json
import random

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from typer.testing import CliRunner

from folioscope.cli.main import app
from folioscope.client import Client
from folioscope.services.answers import reviews
from folioscope.services.answers import service as answer_service
from tests.service import ADMIN_KEY, build_auth_header
from tests.services.audit.test_cited_bundles import download_bundle
from tests.services.conftest import FERRY_PDF, QUESTION

RIGHT, WRONG = {"verdict": "right"}, {"verdict": "wrong", "note": "Do not use"}
CORRECTED = {"verdict": "wrong", "correction": "77"}


@pytest.fixture
def answer_id(service, collection):
    service.ingest(FERRY_PDF, collection=collection)
    return service.post("/ask", question=QUESTION, collection=collection)["id"]


@pytest.fixture
def reviewers(service, collection):
    return [service.post("/keys", role="analyst", collections=[collection]) for _ in range(3)]


def put_review(service, answer_id, reviewer, review):
    return service.http.put(f"/answers/{answer_id}/review", json=review, headers=build_auth_header(reviewer["key"]))


def export_answers(service, collection, format):
    response = service.http.get("/answers/export", params={"collection": collection, "format": format})
    return response.raise_for_status().content.decode("utf-8-sig")


async def get_mcp_evidence(service, answer_id):
    async with (
        httpx2.AsyncClient(headers=build_auth_header(ADMIN_KEY), trust_env=False) as http,
        mcp.Client(streamable_http_client(f"{service.url}/mcp", http_client=http)) as client,
    ):
        return (await client.call_tool("get_evidence", {"answer_id": answer_id})).structured_content


def test_every_interface_and_export_gives_all_reviews(service, collection, answer_id, reviewers):
    put_review(service, answer_id, reviewers[0], WRONG).raise_for_status()
    answer = put_review(service, answer_id, reviewers[1], RIGHT).json()
    expected = service.get(f"/answers/{answer_id}/reviews")["items"]
    assert [(review["verdict"], review["key_id"]) for review in expected] == [
        ("wrong", reviewers[0]["id"]),
        ("right", reviewers[1]["id"]),
    ]
    assert (answer["reviews"], answer["review"], answer["review_verdict"]) == (expected, expected[1], "wrong")

    [row] = csv.DictReader(io.StringIO(export_answers(service, collection, "csv")))
    assert (json.loads(row["reviews"]), row["review"], row["review_verdict"]) == (expected, "right", "wrong")
    assert json.loads(export_answers(service, collection, "jsonl"))["reviews"] == expected
    assert asyncio.run(get_mcp_evidence(service, answer_id))["answer"]["reviews"] == expected
    for scope in ("cited", "full"):
        members = download_bundle(service, answer_id, scope=scope)
        assert json.loads(members["evidence.json"])["answer"]["reviews"] == expected
        for text in ("marked this answer wrong", "Do not use", reviewers[0]["id"], reviewers[1]["id"]):
            assert text.encode() in members["report.html"]
    assert (
        service.http.get(f"/answers/{answer_id}/reviews", headers=service.create_key("analyst", ["x"])).status_code
        == 404
    )
    assert service.http.get(f"/answers/{answer_id}/reviews", headers=service.create_key("app", "*")).status_code == 404


def test_the_client_and_commands_give_all_reviews_and_both_scopes(service, collection, answer_id, tmp_path):
    def run_command(*arguments):
        environment = {"FOLIOSCOPE_URL": service.url, "FOLIOSCOPE_KEY": ADMIN_KEY, "COLUMNS": "200"}
        return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False).stdout

    with Client(service.url, ADMIN_KEY) as client:
        client.add_review(answer_id, "wrong", note="Do not use")
        assert client.add_review(answer_id, "right").reviews == client.list_reviews(answer_id)
    output = run_command("evidence", answer_id)
    assert output.index("Marked wrong") < output.index("Note: Do not use") < output.index("Marked right")
    assert "wrong," in run_command("answers", "--collection", collection, "--review", "right")
    assert answer_id not in run_command("answers", "--collection", collection, "--review", "wrong")
    for options, expected in (([], "cited evidence only"), (["--scope", "full"], "the full trajectory")):
        run_command("bundle", answer_id, tmp_path / "bundle.zip", *options)
        assert f"Scope: {expected}" in run_command("verify", tmp_path / "bundle.zip")


@pytest.mark.parametrize(
    ("history", "expected_verdict", "expected_labels"),
    [
        ([(0, WRONG), (1, RIGHT)], "wrong", []),
        ([(0, WRONG), (0, RIGHT)], "right", ["3,208"]),
        ([(0, CORRECTED), (1, RIGHT)], "wrong", ["77"]),
        ([(0, CORRECTED), (1, WRONG)], "wrong", ["77"]),
        ([(0, CORRECTED), (1, CORRECTED | {"correction": "78"})], "wrong", []),
        ([(0, WRONG), (1, CORRECTED | {"correction": "3,208"})], "wrong", []),
        ([(0, RIGHT), (1, {"verdict": "wrong", "unanswerable": True})], "wrong", [None]),
    ],
)
def test_only_its_reviewer_can_retract_a_wrong_verdict(
    service, collection, answer_id, reviewers, history, expected_verdict, expected_labels
):
    for index, review in history:
        put_review(service, answer_id, reviewers[index], review).raise_for_status()
    assert service.get(f"/answers/{answer_id}")["review_verdict"] == expected_verdict
    labels = [json.loads(line)["answer"] for line in export_answers(service, collection, "eval").splitlines()]
    assert labels == expected_labels


def test_the_filter_always_agrees_with_review_verdict(service, collection, answer_id, reviewers):
    generator, seen = random.Random(3), set()
    for _ in range(25):
        review = generator.choice([RIGHT, RIGHT, WRONG])
        verdict = put_review(service, answer_id, generator.choice(reviewers), review).json()["review_verdict"]
        seen.add(verdict)
        for value in ("right", "wrong", "none"):
            assert len(service.get("/answers", collection=collection, review=value)["items"]) == (value == verdict)
    assert seen == {"right", "wrong"}


def test_a_repeated_review_adds_nothing_and_one_key_cannot_exhaust_the_limit(
    service, answer_id, reviewers, monkeypatch
):
    for index in range(reviews.MAX_REVIEWS_PER_KEY):
        put_review(service, answer_id, reviewers[0], RIGHT | {"note": str(index)}).raise_for_status()
    retried = put_review(service, answer_id, reviewers[0], RIGHT | {"note": str(index)})
    assert len(retried.json()["reviews"]) == reviews.MAX_REVIEWS_PER_KEY
    assert put_review(service, answer_id, reviewers[0], RIGHT).json()["code"] == "too_many_reviews"
    assert put_review(service, answer_id, reviewers[1], WRONG).json()["review_verdict"] == "wrong"
    monkeypatch.setattr(reviews, "MAX_REVIEWS_PER_ANSWER", reviews.MAX_REVIEWS_PER_KEY + 1)
    assert put_review(service, answer_id, reviewers[2], WRONG).status_code == 409


def test_an_export_of_several_batches_is_complete_and_ordered(service, collection, answer_id, monkeypatch):
    later_ids = [service.post("/ask", question=QUESTION, collection=collection)["id"] for _ in range(2)]
    monkeypatch.setattr(answer_service, "_BATCH_SIZE", 2)
    exported_ids = [json.loads(line)["id"] for line in export_answers(service, collection, "jsonl").splitlines()]
    assert exported_ids == [*reversed(later_ids), answer_id]
