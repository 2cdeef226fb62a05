import base64
import hashlib
import io
import json
import zipfile

import pytest

from folioscope.services.audit.masking import TextMasker
from tests.fakes import confirm_check, get_schema_keys
from tests.files import make_pdf
from tests.services.conftest import FERRY_PDF, QUESTION, execute_sql

FACT = "The harbour ferry carried 3,208 bicycles."
CITED_FILE = make_pdf("Harbour ferry payroll: Quillfeather earns 91,733.", FACT)
UNCITED_FILE = make_pdf("The harbour ferry bicycles will be sold to Zorblatt for 55,441.")
UNCITED_TERMS = ("Quillfeather", "91,733", "Zorblatt", "55,441", "takeover")


def download_bundle(service, answer_id, **params):
    response = service.http.get(f"/answers/{answer_id}/bundle", params=params).raise_for_status()
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def find_uncited_terms(members):
    return {term for term in UNCITED_TERMS for content in members.values() if term.encode() in content}


@pytest.fixture
def documents(service, collection):
    files = {"ferry.pdf": CITED_FILE, "takeover.pdf": UNCITED_FILE}
    return [
        service.ingest(data, name, collection=collection, metadata='{"year": 2026}') for name, data in files.items()
    ]


@pytest.fixture
def leaking_answer(service, collection, documents):
    """The reader views all three pages, repeats the uncited ones in every text that it writes, and cites one."""
    leak = "Zorblatt pays 55,441 and Quillfeather 91,733, says takeover.pdf"
    observations = []

    def respond(prompt, _):
        if "claims" in get_schema_keys(prompt):
            claim = {"text": f"{FACT} {leak}", "value": "3,208", "entries": [1]}
            return {"claims": [claim], "answer": f"3,208 ({leak})"}
        if "relevant" in get_schema_keys(prompt):
            observations.append(leak)
            action = (
                {"action": "search", "query": f"ferry {leak}"} if len(observations) < 3 else {"action": "consolidate"}
            )
            return {"observation": leak, "relevant": True, **action}
        return confirm_check(prompt, "3,208")

    service.runtime.models.reader().respond = respond
    return service.post("/ask", question=QUESTION, collection=collection, policy="score", without=["consolidation"])


def test_the_default_bundle_holds_nothing_from_uncited_pages(service, leaking_answer, documents):
    gold_pages = [{"document_id": documents[1]["id"], "page": 1}]
    review = {"verdict": "wrong", "correction": "55,441", "note": "See takeover.pdf", "gold_pages": gold_pages}
    service.http.put(f"/answers/{leaking_answer['id']}/review", json=review).raise_for_status()
    cited, full = (download_bundle(service, leaking_answer["id"], **params) for params in ({}, {"scope": "full"}))
    assert (find_uncited_terms(cited), find_uncited_terms(full)) == (set(), set(UNCITED_TERMS))

    [citation] = leaking_answer["claims"][0]["citations"]
    assert (citation["document_name"], citation["page"]) == ("ferry.pdf", 2)
    expected_images = {f"images/{citation[key].rpartition('/')[2]}.jpg" for key in ("image_url", "crop_url")}
    assert {name for name in cited if name.startswith("images/")} == expected_images
    uncited_images = [data for name, data in full.items() if name.startswith("images/") and name not in expected_images]
    assert len(uncited_images) >= 2
    assert not any(base64.b64encode(data) in cited["report.html"] for data in uncited_images)

    evidence = json.loads(cited["evidence.json"])
    assert evidence["answer"]["answer"].startswith("3,208 [withheld]")
    assert evidence["claims"][0]["citations"][0]["quote"] == FACT
    assert [(item["verdict"], item["note"]) for item in evidence["answer"]["reviews"]] == [("wrong", "See [withheld]")]
    assert ({step["kind"] for step in evidence["steps"]}, evidence["answer"]["searched"]) == ({"view"}, [])


def test_a_bundle_gives_the_source_hash_and_the_question_scope_and_logs_its_scope(service, collection, documents):
    scope = {"collection": collection, "document_ids": [item["id"] for item in documents], "filter": {"year": 2026}}
    answer = service.post("/ask", question=QUESTION, **scope)
    service.ingest(make_pdf("A later version"), "ferry.pdf", collection=collection, replaces=documents[0]["id"])
    members, expected_hash = download_bundle(service, answer["id"]), hashlib.sha256(CITED_FILE).hexdigest()
    sources, evidence = json.loads(members["sources.json"]), json.loads(members["evidence.json"])
    assert sources["question_scope"] == scope
    assert [(f["name"], f["version"], f["sha256"]) for f in sources["files"]] == [("ferry.pdf", 1, expected_hash)]
    assert expected_hash.encode() in members["report.html"]
    assert (evidence["answer"]["answer"], evidence["claims"][0]["text"]) == ("3,208", FACT)
    assert not find_uncited_terms(members)

    full = download_bundle(service, answer["id"], scope="full")
    assert json.loads(members["sealed.json"]) == {"record": json.loads(full["sealed.json"])["record"]}
    assert [json.loads(item["manifest.json"])["scope"] for item in (members, full)] == ["cited", "full"]
    records = service.get("/audit/records", collection=collection, limit=2)["items"]
    assert [record["details"] for record in records] == [{"format": "bundle", "scope": s} for s in ("full", "cited")]
    assert service.http.get(f"/answers/{answer['id']}/bundle", params={"scope": "all"}).status_code == 422


def test_an_answer_without_citations_exports_no_page(service, collection, documents):
    answer = service.post("/ask", question="Who built the lighthouse?", collection=collection)
    members = download_bundle(service, answer["id"])
    assert (answer["status"], find_uncited_terms(members)) == ("not_found", set())
    assert not any(name.startswith("images/") or b"ferry.pdf" in data for name, data in members.items())


def test_a_follow_up_does_not_export_the_earlier_answer(service, collection, documents):
    earlier = service.post("/ask", question="What does Quillfeather earn on the payroll?", collection=collection)
    lookup = service.runtime.models.reader().respond
    standalone = {"question": f"Besides 91,733, {QUESTION}"}
    service.runtime.models.reader().respond = lambda prompt, _: (
        standalone if get_schema_keys(prompt) == {"question"} else lookup(prompt)
    )
    answer = service.post("/ask", question="And bicycles?", follows=earlier["id"])
    members = download_bundle(service, answer["id"])
    assert (earlier["answer"], answer["answer"], find_uncited_terms(members)) == ("91,733", "3,208", set())
    assert json.loads(members["evidence.json"])["answer"]["standalone_question"] == f"Besides [withheld] {QUESTION}"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE versions SET sha256 = 'forged'",
        "DELETE FROM reviews WHERE verdict = 'wrong'",
        "UPDATE reviews SET content = json_set(content, '$.verdict', 'right') WHERE verdict = 'wrong'",
        "UPDATE answers SET result = json_set(result, '$.conclusion', 'malformed')",
    ],
)
def test_an_altered_source_earlier_review_or_result_is_not_signed(isolated_service, statement):
    isolated_service.ingest(FERRY_PDF)
    path = f"/answers/{isolated_service.post('/ask', question=QUESTION)['id']}"
    for verdict in ("wrong", "right"):
        isolated_service.http.put(f"{path}/review", json={"verdict": verdict}).raise_for_status()
    assert isolated_service.http.get(f"{path}/bundle").is_success
    execute_sql(isolated_service, statement)
    for scope in ("cited", "full"):
        assert isolated_service.http.get(f"{path}/bundle", params={"scope": scope}).json()["code"] == "evidence_altered"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yes. The ferry transported 3208 bicycles.", "Yes. The ferry transported 3208 bicycles."),
        ("The ferry will be sold.", "The ferry will be sold."),
        ("ZORBLATT Holdings offers 55441", "[withheld] offers [withheld]"),
        ("Write to j.doe@zorblatt.example today", "Write to [withheld] today"),
        ("it is secretly nearing total insolvency", "it is [withheld]"),
        ("From merger plan.pdf and ferry.pdf.", "From [withheld] and ferry.pdf."),
        ("The Merger file says so", "The [withheld] file says so"),
        ("渡轮的买方是王小明", "渡轮[withheld]"),
    ],
)
def test_only_text_that_is_unique_to_uncited_material_is_masked(text, expected):
    uncited = [
        "Yes, Zorblatt Holdings transported 3,208 and sold 55,441. Contact j.doe@zorblatt.example",
        "The firm is secretly nearing total insolvency. 它的买方是王小明",
    ]
    masker = TextMasker([FACT, "ferry.pdf", "渡轮"], uncited, ["deals/merger plan.pdf", "ferry.pdf"])
    assert masker.mask_text(text) == expected
