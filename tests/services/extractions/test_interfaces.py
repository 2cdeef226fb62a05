import asyncio
import json

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from folioscope.cli.commands.extractions import parse_column
from folioscope.client import Client
from folioscope.domain.errors import InvalidRequestError
from tests.service import ADMIN_KEY
from tests.services.extractions.invoices import ORDER, TOTAL, make_invoice

TOTAL_SPEC = "total:number=What is the total due?"


def test_the_client_runs_pages_and_changes_an_extraction(guided_service, invoices):
    with Client(guided_service.url, ADMIN_KEY) as client:
        extraction_id = client.create_extraction([TOTAL], collection=invoices).id
        client.add_extraction_columns(extraction_id, [ORDER])
        assert client.wait_for_extraction(extraction_id).progress.answered == 5
        rows = client.iter_extraction_rows(extraction_id, sort="total", limit=2)
        assert [row.cells["total"].value for row in rows] == [90, 1250.5, 2_500_000]
        assert [column.name for column in client.remove_extraction_column(extraction_id, "order").columns] == ["total"]


def test_the_command_ingests_extracts_exports_and_refreshes(guided_service, command, collection, tmp_path):
    (tmp_path / "one.pdf").write_bytes(make_invoice("$12", 77))
    arguments = ("extract", "--docs", tmp_path / "one.pdf", "--collection", collection, "-c", TOTAL_SPEC)
    assert json.loads(command(guided_service, *arguments, "--dry-run", "--json").stdout)["cells"] == 1
    extraction = json.loads(command(guided_service, *arguments, "-o", tmp_path / "out.csv", "--json").stdout)
    assert '"one.pdf","12","answered"' in (tmp_path / "out.csv").read_text()
    table = command(guided_service, "extract", "--refresh", extraction["id"], "-c", f"order={ORDER['question']}").stdout
    assert table.split() == ["Document", "total", "order", "one.pdf", "12", "77"]
    assert extraction["id"] in command(guided_service, "extractions", "list", "--collection", collection).stdout
    assert command(guided_service, "extractions", "cancel", extraction["id"]).stdout.strip() == "2 answered"
    command(guided_service, "extractions", "delete", extraction["id"])
    assert guided_service.get("/extractions", collection=collection)["items"] == []


def test_a_column_option_has_a_name_an_optional_type_and_a_question():
    assert parse_column("a b=Is x=1: yes?") == {"name": "a b", "question": "Is x=1: yes?", "schema": {"type": "string"}}
    assert parse_column("state:paid|due=Is it paid?")["schema"] == {"enum": ["paid", "due"]}
    for spec in ("What is the total?", "total:money=How much?", "total:number="):
        with pytest.raises(InvalidRequestError, match="NAME:TYPE=QUESTION"):
            parse_column(spec)


def test_the_mcp_tool_returns_values_with_their_quotes(guided_service, invoices):
    async def call_tools():
        async with (
            httpx2.AsyncClient(
                headers=guided_service.create_key("app", [invoices]), trust_env=False, timeout=60
            ) as http,
            mcp.Client(streamable_http_client(f"{guided_service.url}/mcp", http_client=http)) as client,
        ):
            created = await client.call_tool("extract", {"collection": invoices, "columns": [TOTAL]})
            arguments = {"extraction_id": created.structured_content["id"], "cursor": "2"}
            return (await client.call_tool("get_extraction", arguments)).structured_content

    [row] = asyncio.run(call_tools())["rows"]
    cell = row["cells"]["total"]
    assert (cell["value"], cell["citations"]) == (90, [{"page": 1, "quote": "Total due: $90"}])
