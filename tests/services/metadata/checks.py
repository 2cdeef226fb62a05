"""Checks of metadata and of scopes with several collections, which run on both databases."""

import json

from tests.files import make_pdf
from tests.services.conftest import FERRY_PDF, QUESTION

MANIFEST = "name;year;owner\nÉté (1).pdf;2025;Legal\nb;2026;Legal\nmissing.pdf;2026;Sales\n"


def post_manifest(service, collection, text, headers=None, **form):
    files = {"file": ("manifest.csv", text.encode())}
    return service.http.post(f"/collections/{collection}/metadata", files=files, data=form, headers=headers)


def assert_manifest_and_filters(service, collection):
    def list_names(**params):
        return [document["name"] for document in service.get("/documents", collection=collection, **params)["items"]]

    first = service.ingest(make_pdf("Lease"), "Été (1).pdf", collection=collection, metadata='{"draft": true}')
    second = service.ingest(make_pdf("Loan"), "2026/b.pdf", collection=collection)
    preview = post_manifest(service, collection, MANIFEST, dry_run=True).json()
    assert service.get(f"/documents/{second['id']}")["metadata"] == {}
    assert post_manifest(service, collection, MANIFEST).json() == preview
    assert (preview["documents_changed"], preview["types"]) == (2, {"year": "number", "owner": "text"})
    assert preview["unmatched"] == [{"row": 4, "name": "missing.pdf", "reason": "not_found"}]
    assert post_manifest(service, collection, MANIFEST).json()["documents_unchanged"] == 2
    assert service.get(f"/documents/{first['id']}")["metadata"] == {"draft": True, "year": 2025, "owner": "Legal"}

    assert list_names(filter=json.dumps({"year": {"gte": 2026}, "owner": "Legal"})) == ["2026/b.pdf"]
    assert list_names(name="éTÉ (") == ["Été (1).pdf"]
    assert list_names(name="%") == list_names(status="failed") == []
    assert list_names(status=["failed", "ready"], name=".PDF", cursor=second["id"]) == ["Été (1).pdf"]
    keys = service.get(f"/collections/{collection}/metadata")["items"]
    assert [tuple(key.values()) for key in keys] == [
        ("draft", 1, ["number"]),
        ("owner", 2, ["text"]),
        ("year", 2, ["number"]),
    ]
    values = service.get(f"/collections/{collection}/metadata/values", key="year", text="202", limit=1)
    assert (values["items"], values["total"]) == ([{"value": 2025, "documents": 1}], 2)
    return first, second


def assert_answer_needs_all_its_collections(service, collection):
    first, second = names = [f"{collection}-1", f"{collection}-2"]
    service.ingest(make_pdf("The harbour opened in spring."), "harbour.pdf", collection=first)
    ferry = service.ingest(FERRY_PDF, "ferry.pdf", collection=second, metadata='{"year": 2026}')
    full_key, *partial_keys = (service.create_key("analyst", scope) for scope in (names, [first], [second]))
    for mode in ("ranked", "exact"):
        assert {hit["document_name"] for hit in service.search("harbour", collections=names, mode=mode)} == {
            "harbour.pdf",
            "ferry.pdf",
        }
    assert {hit["document_id"] for hit in service.search("harbour", collections=names, filter={"year": 2026})} == {
        ferry["id"]
    }
    request = {"question": QUESTION, "collections": names}
    answer = service.http.post("/ask", json=request, headers=full_key).json()
    assert (answer["collections"], answer["claims"][0]["citations"][0]["document_id"]) == (names, ferry["id"])

    path = f"/answers/{answer['id']}"
    review = {"verdict": "right", "gold_pages": [{"document_id": ferry["id"], "page": 2}], "note": "See ferry.pdf"}
    requests = [("GET", f"{path}{suffix}", None) for suffix in ("", "/evidence", "/bundle", "/reviews", "/events")]
    requests += [("GET", answer["claims"][0]["citations"][0]["crop_url"], None), ("PUT", f"{path}/review", review)]
    requests += [("POST", f"{path}/replay", None), ("POST", "/ask", request)]
    requests += [("POST", "/search", {"query": "ferry", "collections": names})]
    lists = ["/answers", f"/answers?collection={first}", f"/answers?collection={second}", "/answers/export"]
    lists += [f"/documents/{ferry['id']}/answers?collection={second}", "/audit/records"]
    for key in (full_key, *partial_keys):
        for method, url, body in requests:
            status = service.http.request(method, url, json=body, headers=key).status_code
            assert status == (200 if key is full_key else 404), url
        for url in lists:
            assert (answer["id"] in service.http.get(url, headers=key).text) == (key is full_key), url

    follow_up = {"question": QUESTION, "follows": answer["id"]}
    assert (
        service.post("/ask", **follow_up)["collections"]
        == service.post(f"{path}/rerun")["after"]["collections"]
        == names
    )
    assert service.http.post("/ask", json=follow_up, headers=partial_keys[0]).status_code == 404
    assert service.http.post("/ask", json=follow_up | {"collection": first}).status_code == 404
    return answer, ferry
