from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.files import make_pdf
from tests.service import run_service
from tests.services.conftest import FERRY_PDF, QUESTION, execute_sql, get_blob_path, restore_database_on_exit


@pytest.fixture(scope="module")
def seeded_log(tmp_path_factory):
    """Record 1 is an upload, 2 an answer, 3 a key, 4 a review."""
    with run_service(tmp_path_factory.mktemp("log")) as service:
        service.ingest(FERRY_PDF)
        answer = service.post("/ask", question=QUESTION)
        service.create_key("app", "*")
        service.http.put(f"/answers/{answer['id']}/review", json={"verdict": "right"}).raise_for_status()
        yield service, answer


@pytest.fixture
def restored_service(seeded_log):
    """The same service, whose database is restored after the test."""
    with restore_database_on_exit(seeded_log[0]):
        yield seeded_log[0]


@pytest.mark.parametrize(
    ("statements", "record", "problem"),
    [
        (["UPDATE answers SET result = replace(result, '3,208', '9,999')"], 2, "was altered"),
        (["UPDATE steps SET event = replace(event, 'ferry', 'barge')"], 2, "was altered"),
        (["DELETE FROM steps WHERE number = 2"], 2, "was altered"),
        (["DELETE FROM answers"], 2, "is missing"),
        (["UPDATE versions SET name = 'other.pdf'"], 1, "was altered"),
        (["UPDATE keys SET role = 'admin'"], 3, "was altered"),
        (["UPDATE keys SET sealed_by = 1"], 3, "(sealed_by) was altered"),
        (["UPDATE reviews SET verdict = 'wrong'"], 4, "was altered"),
        (["UPDATE audit_records SET key_id = 'someone' WHERE number = 2"], 2, "record was altered"),
        (["DELETE FROM audit_records WHERE number = 2"], 2, "record is missing"),
        (["DELETE FROM audit_records WHERE number = 4"], None, "no record of"),
        (
            [
                "UPDATE audit_records SET number = number + 10 WHERE number IN (2, 3)",
                "UPDATE audit_records SET number = 15 - number WHERE number > 10",
            ],
            2,
            "out of order",
        ),
    ],
)
def test_a_database_change_is_detected_and_identified(restored_service, statements, record, problem):
    execute_sql(restored_service, *statements)
    verification = restored_service.get("/audit/verify")
    assert (verification["valid"], verification["first_fault"]["record"]) == (False, record)
    assert problem in verification["first_fault"]["problem"]


def test_an_altered_blob_is_detected_and_is_not_signed_into_a_bundle(seeded_log):
    service, answer = seeded_log
    sha256 = answer["claims"][0]["citations"][0]["crop_url"].rsplit("/", 1)[1]
    original_bytes = get_blob_path(service, sha256).read_bytes()
    get_blob_path(service, sha256).write_bytes(original_bytes + b"!")
    verification, bundle = service.get("/audit/verify"), service.http.get(f"/answers/{answer['id']}/bundle")
    get_blob_path(service, sha256).write_bytes(original_bytes)
    assert (verification["first_fault"]["subject"], sha256 in verification["first_fault"]["problem"]) == (
        answer["id"],
        True,
    )
    assert bundle.json()["code"] == "evidence_altered"


@pytest.mark.parametrize("change", ["answers SET question = 'Another?'", "reviews SET verdict = 'wrong'"])
def test_an_altered_answer_or_review_is_not_signed_into_a_bundle(seeded_log, restored_service, change):
    assert restored_service.http.get(f"/answers/{seeded_log[1]['id']}/bundle").is_success
    execute_sql(restored_service, f"UPDATE {change}")
    assert restored_service.http.get(f"/answers/{seeded_log[1]['id']}/bundle").json()["code"] == "evidence_altered"


def test_only_an_exported_head_exposes_a_clean_rollback(restored_service):
    head = restored_service.get("/audit/head")
    assert restored_service.post("/audit/verify", **head)["valid"]
    execute_sql(restored_service, "DELETE FROM audit_records WHERE number = 4", "DELETE FROM reviews")
    assert restored_service.get("/audit/verify")["valid"]
    assert "rolled back" in restored_service.post("/audit/verify", **head)["first_fault"]["problem"]
    assert restored_service.http.post("/audit/verify", json=head | {"hash": "0" * 64}).json()["code"] == "head_invalid"


def test_concurrent_changes_of_every_kind_are_chained(tmp_path):
    def run_lifecycle(number):
        document = service.ingest(FERRY_PDF, f"{number}.pdf")
        answer = service.post("/ask", question=QUESTION, document_ids=[document["id"]])
        service.http.get(f"/answers/{answer['id']}/bundle").raise_for_status()
        service.ingest(make_pdf("New"), f"{number}.pdf", replaces=document["id"])
        service.http.delete(f"/documents/{document['id']}").raise_for_status()
        service.http.delete(f"/keys/{service.post('/keys', role='app', collections='*')['id']}").raise_for_status()
        return service.get("/audit/verify")["valid"]

    with run_service(tmp_path, jobs={"ask_slots": 4}) as service, ThreadPoolExecutor(6) as pool:
        assert all(pool.map(run_lifecycle, range(6)))
        kinds = [record["kind"] for record in service.get("/audit/records")["items"]]
    expected_kinds = ["upload", "answer", "export", "replacement", "deletion", "key_created", "key_revoked"]
    assert sorted(kinds) == sorted(expected_kinds * 6)


def test_key_rotation_verifies_and_a_lost_key_is_reported(tmp_path):
    with run_service(tmp_path) as service:
        service.ingest(FERRY_PDF)
        answer, first = service.post("/ask", question=QUESTION), service.get("/audit/head")
        second = service.post("/audit/rotate")
    assert second["signer"] != first["signer"]
    keys = tmp_path / "signing-keys"
    keys.write_text(keys.read_text().split()[1])  # the old key is no longer needed
    with run_service(tmp_path) as service:
        assert service.http.get(f"/answers/{answer['id']}/bundle").is_success
        assert service.post("/audit/verify", **first) | {"head": None} == {
            "valid": True, "records": 4, "head": None, "first_fault": None, "warnings": []
        }  # fmt: skip
    keys.unlink()
    with run_service(tmp_path) as service:
        assert "does not hold" in service.get("/audit/verify")["first_fault"]["problem"]
        assert service.upload(make_pdf("More")).json()["code"] == "signing_key_missing"
        service.http.post("/audit/rotate", params={"lost": True}).raise_for_status()
        assert service.upload(make_pdf("More")).is_success
        assert "declared lost at record 5" in service.get("/audit/verify")["warnings"][0]
