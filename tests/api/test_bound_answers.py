import asyncio
import csv
import io
import json

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from folioscope.client import Client
from folioscope.domain.errors import NotFoundError
from folioscope.domain.geometry import Box
from tests.files import make_pdf
from tests.service import ADMIN_KEY
from tests.table_documents import (
    CONTINUED_PDF,
    CONTINUED_QUESTION,
    CONTINUED_QUOTE,
    PEARS_QUESTION,
    PEARS_QUOTE,
    REPORT_PDF,
    get_citation,
    run_guided_service,
)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with run_guided_service(tmp_path_factory.mktemp("guided")) as service:
        yield service


@pytest.fixture(scope="module")
def report_id(service):
    return service.ingest(REPORT_PDF, "annual-report.pdf")["id"]


@pytest.fixture(scope="module")
def answer(service, report_id):
    return service.post("/ask", question=PEARS_QUESTION)


def call_mcp_tool(service, headers, name, **arguments):
    async def run_session():
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            mcp.Client(streamable_http_client(f"{service.url}/mcp", http_client=http)) as client,
        ):
            return await client.call_tool(name, arguments)

    return asyncio.run(run_session())


def test_a_table_answer_cites_the_cell_and_its_headers_and_replays(service, answer):
    citation = get_citation(answer)
    assert (answer["status"], answer["answer"].split()[0], citation["quote"]) == ("answered", "210", PEARS_QUOTE)
    assert [(label["text"], label["page"]) for label in citation["labels"]] == [("High Meadow", 2), ("Pears", 2)]
    value, row, column = Box(*citation["value_box"]), *(Box(*label["box"]) for label in citation["labels"])
    assert (row.x1 < value.x0, row.y0 < value.center[1] < row.y1) == (True, True)
    assert (column.y1 < value.y0, column.x0 < value.center[0] < column.x1) == (True, True)
    steps = service.get(f"/answers/{answer['id']}/evidence")["steps"]
    assert [step["kind"] for step in steps] == ["search", "bind", "view", "view"]
    assert service.post(f"/answers/{answer['id']}/replay")["identical"]


def test_a_header_on_an_earlier_page_has_its_own_crop(service, collection, command):
    service.ingest(CONTINUED_PDF, collection=collection)
    answer = service.post("/ask", question=CONTINUED_QUESTION, collection=collection)
    citation = get_citation(answer)
    assert (citation["page"], citation["quote"]) == (2, CONTINUED_QUOTE)
    assert [label["page"] for label in citation["labels"]] == [2, 1]
    [url] = citation["label_crop_urls"]
    assert service.http.get(url).headers["content-type"] == "image/jpeg"
    assert service.post(f"/answers/{answer['id']}/replay")["identical"]
    assert f'"{CONTINUED_QUOTE}" (headers on page 1)' in command(service, "evidence", answer["id"]).stdout


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (PEARS_QUESTION, f'- annual-report.pdf, page 2: "{PEARS_QUOTE}"'),
        ("How many tonnes of cherries were picked at Mill Lane?", 'do not mention "cherries"'),
        ("How many more tonnes of apples than pears were picked at Riverside?", "Calculated as 480 - 172"),
    ],
)
def test_a_chat_message_has_the_quote_reason_and_calculation(service, report_id, question, expected):
    response = service.post("/v1/chat/completions", model="default", messages=[{"role": "user", "content": question}])
    assert expected in response["choices"][0]["message"]["content"]


def test_exports_carry_the_quote_and_labels(service, answer):
    csv_text, jsonl_text = (service.http.get("/answers/export", params={"format": f}).text for f in ("csv", "jsonl"))
    quotes = {row["id"]: row["quotes"] for row in csv.DictReader(io.StringIO(csv_text.removeprefix("\ufeff")))}
    assert quotes[answer["id"]] == f'annual-report.pdf, page 2: "{PEARS_QUOTE}"'
    assert answer in map(json.loads, jsonl_text.splitlines())


def test_the_client_gets_pages_and_outlines(service, report_id, answer):
    with Client(service.url, ADMIN_KEY) as client:
        [table] = [element for element in client.get_page(report_id, 2).elements if element.type == "table"]
        [fact] = [fact for fact in table.facts if fact.text == "210"]
        assert list(fact.box) == get_citation(answer)["value_box"]
        outline = client.get_outline(report_id)
        assert ("section", "Harvest by site", 2) in [(item.kind, item.title, item.page) for item in outline.items]
        assert (outline.pages, outline.pages_examined) == (2, 2)
        for page in (-1, 0, 3, 10**30):
            with pytest.raises(NotFoundError) as rejected:
                client.get_page(report_id, page)
            assert rejected.value.code == "page_not_found"


def test_the_page_and_outline_follow_replacement_and_deletion(service, collection):
    document_id = service.ingest(make_pdf("The first draft."), collection=collection)["id"]
    paths = [f"/documents/{document_id}/{suffix}" for suffix in ("pages/1", "outline")]
    assert "first draft" in service.get(paths[0])["text"]
    service.ingest(make_pdf("The second draft.", "An appendix."), collection=collection, replaces=document_id)
    assert ("second draft" in service.get(paths[0])["text"], service.get(paths[1])["pages"]) == (True, 2)
    service.http.delete(f"/documents/{document_id}").raise_for_status()
    assert [service.http.get(path).json()["code"] for path in paths] == ["document_not_found"] * 2


def test_commands_print_pages_outlines_and_the_bind_step(service, report_id, answer, command):
    assert "| High Meadow | 925 | 210 | 64 |" in command(service, "page", report_id, 2).stdout.splitlines()
    assert "Harvest by site" in command(service, "outline", report_id).stdout
    for arguments, path in ((("page", report_id, 2), "pages/2"), (("outline", report_id), "outline")):
        assert json.loads(command(service, *arguments, "--json").stdout) == service.get(
            f"/documents/{report_id}/{path}"
        )
    assert f'"{PEARS_QUOTE}"' in command(service, "ask", PEARS_QUESTION).stdout


def test_mcp_tools_give_pages_outlines_and_labels_within_their_key(service, report_id, answer):
    key, other_key = (service.create_key("analyst", [name]) for name in ("default", "other"))
    page_arguments = {"document_id": report_id, "page": 2}
    page = service.get(f"/documents/{report_id}/pages/2")
    assert call_mcp_tool(service, key, "get_page", **page_arguments, include_elements=True).structured_content == page
    del page["elements"]
    assert call_mcp_tool(service, key, "get_page", **page_arguments).structured_content == page
    outline = call_mcp_tool(service, key, "get_outline", document_id=report_id).structured_content
    assert outline == service.get(f"/documents/{report_id}/outline")
    evidence = call_mcp_tool(service, key, "get_evidence", answer_id=answer["id"]).structured_content
    assert evidence["claims"] == answer["claims"]
    assert evidence["steps"][1] == f'bind: bound: {answer["answer"]} ("{PEARS_QUOTE}")'
    for name, arguments in (("get_page", page_arguments), ("get_outline", {"document_id": report_id})):
        assert "document_not_found" in call_mcp_tool(service, other_key, name, **arguments).content[0].text
