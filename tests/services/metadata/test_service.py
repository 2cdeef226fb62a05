import io
import json
import zipfile

from tests.api.test_bound_answers import call_mcp_tool
from tests.files import make_pdf
from tests.services.conftest import erase_document
from tests.services.metadata import checks
from tests.services.metadata.checks import post_manifest


def test_manifest_sets_metadata_that_every_interface_filters_by(service, collection, command, tmp_path):
    _, second = checks.assert_manifest_and_filters(service, collection)
    (tmp_path / "manifest.csv").write_text("file,due\nb.pdf,01/02/2026\nc.pdf,\n")
    arguments = ("collections", "load-metadata", collection, tmp_path / "manifest.csv", "--date-order", "dmy")
    result = command(service, *arguments)
    assert (result.exit_code, "Row 3: c.pdf: No document" in result.output) == (1, True)
    assert "2026-02-01" in command(service, "collections", "metadata", collection, "due").output
    assert "owner" in command(service, "collections", "metadata", collection).output
    filters = ("--collection", collection, "--filter", '{"due": {"lte": "2026-03"}}', "--status", "ready", "--json")
    assert [item["id"] for item in json.loads(command(service, "documents", *filters).output)["items"]] == [
        second["id"]
    ]

    key, scope = service.create_key("app", [collection]), {"collection": collection, "filter": {"year": 2026}}
    assert len(call_mcp_tool(service, key, "list_documents", **scope).structured_content["items"]) == 1
    assert call_mcp_tool(service, key, "search", query="loan", mode="exact", **scope).structured_content["total"] == 1
    assert (
        call_mcp_tool(service, key, "list_metadata", collection=collection, key="year").structured_content["total"] == 2
    )


def test_invalid_or_forbidden_manifest_changes_nothing(service, collection):
    document = service.ingest(make_pdf("Lease"), "a.pdf", collection=collection)
    problem = post_manifest(service, collection, "name,year\na.pdf,2025\nA.PDF,2026").json()
    assert (problem["code"], problem["detail"][:12]) == ("invalid_manifest", "Row 3: Row 2")
    for role, names, status in (("analyst", [collection], 403), ("operator", ["other"], 404)):
        key = service.create_key(role, names)
        assert post_manifest(service, collection, "name,year\na.pdf,2025", key).status_code == status
    assert service.http.get(f"/collections/{collection}/metadata", headers=key).status_code == 404
    assert service.get(f"/documents/{document['id']}")["metadata"] == {}


def test_filter_that_no_document_can_match_is_reported(service, collection):
    service.ingest(make_pdf("Lease"), collection=collection, metadata='{"year": 2026}')
    service.ingest(make_pdf("Lease"), collection=f"{collection}-other", metadata='{"region": "north"}')
    deleted = service.ingest(make_pdf("Loan"), collection=collection, metadata='{"owner": "legal"}')
    service.http.delete(f"/documents/{deleted['id']}").raise_for_status()
    key, columns = service.create_key("analyst", [collection]), [{"name": "a", "question": "Who?"}]
    for metadata_filter, code, hint in (
        ({"Yaer": 2026}, "unknown_filter_key", "Did you mean `year`?"),
        ({"region": "north"}, "unknown_filter_key", "Its keys include `year`."),
        ({"owner": "legal"}, "unknown_filter_key", "Its keys include `year`."),
        ({"year": "2026"}, "filter_type_mismatch", "Give the value without quotes."),
    ):
        scope = {"collection": collection, "filter": metadata_filter}
        for response in (
            service.http.post("/search", json=scope | {"query": "lease"}),
            service.http.post("/search", json=scope | {"query": "lease", "mode": "exact"}),
            service.http.post("/ask", json=scope | {"question": "Who?"}),
            service.http.post("/extractions", json=scope | {"columns": columns}),
            service.http.get("/documents", params={"filter": json.dumps(metadata_filter)}, headers=key),
        ):
            assert (response.status_code, response.json()["code"], response.json()["hint"]) == (422, code, hint)
    assert service.search("lease", collection=collection, filter={"year": 1999}) == []


def test_answer_over_several_collections(service, collection, command):
    answer, ferry = checks.assert_answer_needs_all_its_collections(service, collection)
    names = answer["collections"]
    with zipfile.ZipFile(io.BytesIO(service.http.get(f"/answers/{answer['id']}/bundle").content)) as bundle:
        assert ", ".join(names) in bundle.read("report.html").decode()
    arguments = ("search", "--exact", "harbour", "--collection", names[0], "--collection", names[1])
    assert "Documents: 2." in command(service, *arguments).output
    request = {"query": "ferry", "collection": "other", "collections": names}
    assert service.http.post("/search", json=request).status_code == 422

    assert erase_document(service, ferry).status_code == 204
    assert service.get(f"/answers/{answer['id']}")["status"] == "erased"
    assert "ferry.pdf" not in service.http.get(f"/answers/{answer['id']}/reviews").text
