import asyncio
import base64
import io
import subprocess
import sys

import httpx2
import mcp
import openai
import pytest
from mcp.client.streamable_http import streamable_http_client
from PIL import Image

from folioscope.client import Client
from folioscope.domain.errors import NotFoundError, ServiceUnavailableError
from tests.files import make_pdf
from tests.service import ADMIN_KEY, run_service

FERRIES = make_pdf("The Northgate ferry carried 3,208 bicycles.", "The Southgate ferry carried 977 bicycles.")
QUESTION = "How many bicycles did the Northgate ferry carry?"


@pytest.fixture
def ferries(service, collection):
    return service.ingest(FERRIES, "![x](y) ferries.pdf", collection=collection)


@pytest.fixture
def openai_client(service):
    return openai.OpenAI(base_url=f"{service.url}/v1", api_key=ADMIN_KEY, max_retries=0)


def test_a_schema_gives_typed_data_and_replays(service, collection, ferries):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    answer = service.post("/ask", question=QUESTION, collection=collection, schema=schema)
    assert (answer["data"], answer["claims"][0]["field"]) == ({"count": 3208}, "/count")
    assert service.post(f"/answers/{answer['id']}/replay")["identical"]
    rejected = service.http.post("/ask", json={"question": QUESTION, "collection": collection, "schema": {}})
    assert (rejected.status_code, rejected.json()["code"]) == (422, "unsupported_schema")


def test_a_follow_up_keeps_the_scope_and_records_its_standalone_question(service, collection, ferries):
    first = service.post("/ask", question=QUESTION, collection=collection, document_ids=[ferries["id"]])
    second = service.post("/ask", question="And Southgate?", follows=first["id"])
    evidence = service.get(f"/answers/{second['id']}/evidence")
    assert (second["answer"], second["standalone_question"]) == ("977", QUESTION.replace("North", "South"))
    assert (evidence["steps"][0]["answer"], evidence["request"]["document_ids"]) == ("3,208", [ferries["id"]])
    assert service.post(f"/answers/{second['id']}/replay")["identical"]
    other_key_response = service.http.post(
        "/ask", json={"question": "And?", "follows": first["id"]}, headers=service.create_key("app", "*")
    )
    assert other_key_response.status_code == 404


def test_erasure_redacts_a_follow_up_that_never_read_the_document(tmp_path):
    with run_service(tmp_path) as service:
        erased_document = service.ingest(make_pdf("The Northgate ferry carried 3,208 bicycles."))
        other = service.ingest(make_pdf("The Southgate ferry carried 977 bicycles."))
        first = service.post("/ask", question=QUESTION, document_ids=[erased_document["id"]])
        second = service.post("/ask", question="And Southgate?", follows=first["id"], document_ids=[other["id"]])
        service.http.delete(f"/documents/{erased_document['id']}?erase=true").raise_for_status()
        assert "3,208" not in service.http.get(f"/answers/{second['id']}/evidence").text
        assert service.get(f"/answers/{second['id']}")["answer"] == "977"


def test_the_openai_client_gets_a_cited_answer_and_can_follow_up_in_a_stream(openai_client, collection, ferries):
    assert collection in [model.id for model in openai_client.models.list()]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
    ]
    response = openai_client.chat.completions.create(model=collection, messages=messages, temperature=0.7)
    text = response.choices[0].message.content
    assert text.startswith('3,208\n\nSources:\n- !\\[x\\](y) ferries.pdf, page 1: "The Northgate ferry carried')
    assert response.folioscope["claims"][0]["citations"][0]["document_id"] == ferries["id"]

    messages += [{"role": "assistant", "content": text}, {"role": "user", "content": "And Southgate?"}]
    stream_fields = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, usage = openai_client.chat.completions.create(model=collection, messages=messages, **stream_fields)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks).startswith("977\n")
    assert (chunks[-1].choices[0].finish_reason, usage.usage.total_tokens) == ("stop", 220)


def test_the_openai_client_receives_error_codes(service, openai_client, collection, ferries):
    def raise_unavailable(prompt, images):
        raise ServiceUnavailableError("reader_unavailable", "The reader is down.", "Start it.")

    messages = [{"role": "user", "content": QUESTION}]
    with pytest.raises(openai.NotFoundError) as rejected:
        openai_client.chat.completions.create(model="nowhere", messages=messages)
    assert rejected.value.code == "collection_not_found"
    service.runtime.models.reader().respond = raise_unavailable
    with pytest.raises(openai.APIError, match="The reader is down"):
        list(openai_client.chat.completions.create(model=collection, messages=messages, stream=True))


def test_the_mcp_client_searches_asks_views_and_audits_within_its_key(service, collection, ferries):
    async def run_mcp_session(headers, action):
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            mcp.Client(streamable_http_client(f"{service.url}/mcp", http_client=http)) as client,
        ):
            return await action(client)

    async def call_all_tools(client):
        scope = {"collection": collection}
        [hit] = (await client.call_tool("search", {"query": "Southgate", "k": 1, **scope})).structured_content["hits"]
        view = await client.call_tool("view_page", {name: hit[name] for name in ("document_id", "page", "box")})
        answer = (await client.call_tool("ask", {"question": QUESTION, **scope})).structured_content
        evidence = (await client.call_tool("get_evidence", {"answer_id": answer["id"]})).structured_content
        return hit["page"], Image.open(io.BytesIO(base64.b64decode(view.content[0].data))), answer, evidence

    page, close_up, answer, evidence = asyncio.run(
        run_mcp_session(service.create_key("app", [collection]), call_all_tools)
    )
    assert (page, answer["answer"], evidence["claims"]) == (2, "3,208", answer["claims"])
    assert close_up.width > 4 * close_up.height

    arguments = {"document_id": ferries["id"], "page": 1}
    rejected = asyncio.run(
        run_mcp_session(service.create_key("app", ["other"]), lambda client: client.call_tool("view_page", arguments))
    )
    assert (rejected.is_error, "document_not_found" in rejected.content[0].text) == (True, True)
    assert service.http.post("/mcp", json={}, headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_the_client_streams_raises_typed_errors_and_imports_no_server_library(service, collection, ferries):
    with Client(service.url, ADMIN_KEY) as client:
        *steps, answer = client.stream(QUESTION, collection=collection)
        assert (steps, answer) == (client.evidence(answer.id).steps, client.answer(answer.id))
        with pytest.raises(NotFoundError) as rejected:
            client.ask(QUESTION, collection="nowhere")
    assert rejected.value.code == "collection_not_found"
    heavy_modules = {"torch", "sqlalchemy", "fastapi", "PIL"}
    script = f"import sys, folioscope.client.sync; print({heavy_modules} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "set()\n"
    )
