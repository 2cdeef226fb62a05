"""Writes a format fixture that uses every feature: `python -m tests.formats.write_fixture NAME`.

Run it on the commit of a release that changes a stored format. An existing fixture is never regenerated.
"""

import hashlib
import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from folioscope.cli.commands.backup import save_backup
from folioscope.client import Client
from folioscope.domain.readers import Reply
from tests.fakes import POLICIES, FunctionReader, LookupResponder, get_prompt_text, get_schema_keys
from tests.files import FIRST_LINE_PT, LEFT_PT, LINE_PT, create_pdf, make_pdf
from tests.service import ADMIN_KEY, run_service, wait_until

FIXTURE_DIRECTORY = Path(__file__).parent / "kept"
SIGNING_KEYS = f"{'11' * 32},{'22' * 32}"
QUESTION = "How many bicycles did the ferry carry?"
VALUE = "3,208"
COVERED_TEXT = "Thornquist"


class AgenticReplies(LookupResponder):
    """Replies to every policy's prompts, and answers QUESTION from the first entry."""

    def __call__(self, prompt, images=()):
        keys = get_schema_keys(prompt)
        if "observation" in keys:
            return {"observation": f"{VALUE} bicycles.", "relevant": True, "action": "consolidate"}
        if "thought" in keys:
            return {"thought": "The page gives the value.", "action": "answer"}
        if "notes" in keys:
            note = {"image": 1, "observation": f"{VALUE} bicycles.", "priority": 5}
            return {"notes": [note], "summary": "Found.", "outcome": "resolved", "action": "answer"}
        if "claims" in keys and "outcome" not in keys:
            claim = {"text": f"The ferry carried {VALUE} bicycles.", "value": VALUE, "entries": [1]}
            self._values[claim["text"]] = VALUE
            return {"claims": [claim], "answer": VALUE}
        if "reasoning" in keys:
            return {
                "reasoning": "In order.",
                "entries": [int(n) for n in re.findall(r"Entry (\d+)", get_prompt_text(prompt))],
            }
        return super().__call__(prompt, images)


def reply_extractively(prompt, images):
    return Reply(text="Yes" if prompt.choices else VALUE, input_tokens=10, output_tokens=2, probability=0.95)


def make_covered_pdf():
    pdf = create_pdf()
    pdf.add_page()
    for index, line in enumerate(["Statement of the harbour witness", COVERED_TEXT, "Signed on 4 March"]):
        pdf.text(LEFT_PT, FIRST_LINE_PT + LINE_PT * index, line)
    pdf.rect(LEFT_PT - 2, FIRST_LINE_PT + LINE_PT - 13, 72, 18, style="F")
    return bytes(pdf.output())


def get_user_visible_state(service):
    answers = service.get("/answers")["items"]
    evidence = [service.get(f"/answers/{answer['id']}/evidence") for answer in answers]
    documents = service.get("/documents")["items"]
    crops = [c["crop_url"] for a in evidence for claim in a["answer"]["claims"] for c in claim["citations"]]
    ready = [document for document in documents if document["status"] == "ready"]
    files = [f"/documents/{d['id']}/{part}" for d in ready for part in ("original", "pages/1/image")]
    hits = [service.search(QUESTION), service.search("apples", filter={"year": 2026})]
    return {
        "documents": documents,
        "deleted_documents": service.get("/documents", deleted=True)["items"],
        "versions": {d["id"]: service.get(f"/documents/{d['id']}/versions")["items"] for d in documents},
        "collections": service.get("/collections")["items"],
        "keys": service.get("/keys")["items"],
        "evidence": evidence,
        "replays": {
            answer["id"]: service.http.post(f"/answers/{answer['id']}/replay").json().get("identical")
            for answer in answers
        },
        "hits": [[[hit[key] for key in ("document_id", "page", "text")] for hit in results] for results in hits],
        "files": {
            url: hashlib.sha256(service.http.get(url).raise_for_status().content).hexdigest() for url in crops + files
        },
    }


def add_documents(service):
    """Returns the id of the document that answers QUESTION."""
    ferry_document_id = service.ingest(make_pdf(f"The ferry carried {VALUE} bicycles."), "ferry.pdf")["id"]
    service.ingest(make_pdf("Crate 7 holds 90 apples.", "Lid"), "crate.pdf", metadata='{"year": 2026}')
    service.ingest(make_covered_pdf(), "statement.pdf", collection="covered")
    service.ingest(make_pdf("Tide at noon", password="tide"), "locked.pdf", collection="formats", password="tide")
    service.ingest(b"depot,pallets\nNorth,12\n", "depots.csv", collection="formats")
    assert service.ingest(make_pdf("Truncated")[:300], "truncated.pdf", collection="formats")["status"] == "failed"
    return ferry_document_id


def add_answers(service, client):
    """Returns the id of a reviewed answer."""
    answers = [client.ask(QUESTION, policy=policy) for policy in POLICIES]
    typed_answer = client.ask(QUESTION, schema={"type": "integer"}, user="user-7")
    client.ask("And in 2019?", follows=typed_answer.id)
    client.ask(QUESTION, schema={"type": "string", "description": "Count them. " * 400 + QUESTION})
    review = {"verdict": "wrong", "correction": "4,000", "note": "The manifest was corrected."}
    service.http.put(f"/answers/{answers[0].id}/review", json=review).raise_for_status()
    return answers[0].id


def add_keys(service):
    """Returns the secrets by role. The operator's key is revoked."""
    roles = ("app", "analyst", "operator")
    keys = {role: service.post("/keys", role=role, collections=["default"], name=role) for role in roles}
    service.http.delete(f"/keys/{keys['operator']['id']}").raise_for_status()
    return {role: key["key"] for role, key in keys.items()}


def add_deletions(service, client):
    erased_id = service.ingest(make_pdf("The safe holds 12 coins."), collection="closed")["id"]
    client.ask("How many coins does the safe hold?", collection="closed")
    client.delete(erased_id, erase=True)
    service.ingest(make_pdf("Old timetable"), "timetable.pdf", collection="archive")
    service.http.delete("/collections/archive").raise_for_status()


def write_fixture(directory):
    reader = FunctionReader(reply_extractively, style="guided", family="smolvlm")
    with run_service(directory / "data", reader=reader, signing_keys=SIGNING_KEYS) as service:
        ferry_document_id = add_documents(service)
        for policy in POLICIES:
            assert service.post("/ask", question=QUESTION, policy=policy)["answer"] == VALUE
    with (
        run_service(directory / "data", reader=FunctionReader(AgenticReplies()), signing_keys=SIGNING_KEYS) as service,
        Client(service.url, ADMIN_KEY) as client,
    ):
        reviewed_id = add_answers(service, client)
        (directory / "keys.json").write_text(json.dumps(add_keys(service)))
        service.post("/audit/rotate")
        service.ingest(make_pdf("The ferry carried 4,000 bicycles."), "ferry.pdf", replaces=ferry_document_id)
        add_deletions(service, client)
        wait_until(lambda: service.runtime.open_current_index().count() == 6)
        (directory / "bundle.zip").write_bytes(client.download(f"/answers/{reviewed_id}/bundle"))
        save_backup(client, directory / "backup.tar")
        (directory / "observed.json").write_text(json.dumps(get_user_visible_state(service)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        write_fixture(Path(directory_name))
        with tarfile.open(FIXTURE_DIRECTORY / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            archive.add(directory_name, ".")
