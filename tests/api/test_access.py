import pytest

from folioscope.runtime.logs import configure_logs
from tests.files import make_pdf
from tests.service import ADMIN_KEY, build_auth_header

SHARED_PDF = make_pdf("The bakery sold 512 loaves.")
QUESTION = "How many loaves has the bakery sold?"


@pytest.fixture
def tenant(service, collection):
    """A collection with a document and an answer, and every URL path that exposes them."""
    document = service.ingest(SHARED_PDF, collection=collection)
    answer = service.post("/ask", question=QUESTION, collection=collection)
    paths = [f"/documents/{document['id']}{suffix}" for suffix in ("", "/original", "/pages/1/image", "/answers")]
    paths += [f"/answers/{answer['id']}", f"/answers/{answer['id']}/evidence"]
    paths += [answer["claims"][0]["citations"][0]["crop_url"], f"/documents?collection={collection}"]
    paths += [f"/answers/{answer['id']}/{suffix}" for suffix in ("bundle", "events", "entries/1/page")]
    paths += [f"/{route}?collection={collection}" for route in ("answers", "answers/export", "audit/records")]
    paths += [f"/documents/{document['id']}/{suffix}" for suffix in ("pages/1", "outline")]
    return {"document": document["id"], "paths": paths}


def test_only_health_and_session_routes_are_public(service):
    routes = [(method, path) for path, item in service.get("/openapi.json")["paths"].items() for method in item]
    assert len(routes) > 15
    open_routes = {
        path
        for method, path in routes
        if service.http.request(method, path, headers=build_auth_header("x")).status_code != 401
    }
    assert open_routes == {"/healthz", "/readyz", "/sign-in", "/sign-out"}


def test_tenants_are_isolated_even_with_an_identical_file(service, collection, tenant):
    name = f"{collection}-south"
    other_tenant_headers = service.create_key("operator", [name])
    duplicate_id = service.ingest(SHARED_PDF, collection=name, headers=other_tenant_headers)["id"]

    for path in tenant["paths"]:
        assert (
            service.http.get(path).status_code,
            service.http.get(path, headers=other_tenant_headers).status_code,
        ) == (200, 404)
    assert [d["id"] for d in service.http.get("/documents", headers=other_tenant_headers).json()["items"]] == [
        duplicate_id
    ]
    assert service.http.get("/answers", headers=other_tenant_headers).json()["items"] == []
    for route, field in (("/search", "query"), ("/ask", "question")):
        for scope, status in (
            ({}, 200),
            ({"filter": {}}, 200),
            ({"collection": collection}, 404),
            ({"document_ids": [tenant["document"]]}, 404),
            ({"document_ids": [duplicate_id, tenant["document"]]}, 404),
            ({"document_ids": []}, 422),
        ):
            response = service.http.post(
                route, json={field: QUESTION, "collection": name, **scope}, headers=other_tenant_headers
            )
            assert (response.status_code, tenant["document"] in response.text) == (status, False)
    assert service.upload(SHARED_PDF, headers=other_tenant_headers, collection=collection).status_code == 404
    assert service.upload(SHARED_PDF, headers=other_tenant_headers, replaces=tenant["document"]).status_code == 404
    assert service.http.delete(f"/documents/{tenant['document']}", headers=other_tenant_headers).status_code == 404

    service.http.delete(f"/documents/{duplicate_id}", headers=other_tenant_headers).raise_for_status()
    assert service.search("loaves", collection=name) == []
    assert service.search("loaves", collection=collection)
    assert service.http.get(f"/documents/{tenant['document']}/original").content == SHARED_PDF


def test_an_image_of_one_answer_cannot_be_fetched_through_another(service, collection, tenant):
    service.ingest(make_pdf("The mill ground 9 sacks."), collection=f"{collection}-south")
    own_answer = service.post(
        "/ask", question="How many sacks were ground at the mill?", collection=f"{collection}-south"
    )
    foreign_sha256 = tenant["paths"][6].rsplit("/", 1)[1]
    assert service.http.get(f"/answers/{own_answer['id']}/images/{foreign_sha256}").status_code == 404


@pytest.mark.parametrize(
    ("role", "other_answer_status", "upload_status", "keys_status"),
    [("app", 404, 403, 403), ("analyst", 200, 403, 403), ("operator", 200, 202, 403), ("admin", 200, 202, 200)],
)
def test_each_role_includes_the_permissions_of_lower_roles(
    service, collection, tenant, role, other_answer_status, upload_status, keys_status
):
    key = service.create_key(role, [collection])
    own_answer = service.http.post("/ask", json={"question": QUESTION, "collection": collection}, headers=key).json()

    assert service.http.get(f"/answers/{own_answer['id']}/evidence", headers=key).status_code == 200
    assert service.http.get(tenant["paths"][4], headers=key).status_code == other_answer_status
    assert [service.http.get(path, headers=key).status_code for path in tenant["paths"][-2:]] == [200, 200]
    assert len(service.http.get("/answers", headers=key).json()["items"]) == (1 if role == "app" else 2)
    assert service.upload(SHARED_PDF, headers=key, collection=collection).status_code == upload_status
    assert service.http.delete(tenant["paths"][0], headers=key).status_code == (204 if upload_status == 202 else 403)
    assert service.http.get("/keys", headers=key).status_code == keys_status


def test_a_collection_admin_cannot_escalate_through_keys(service, collection):
    admin = service.create_key("admin", [collection])
    broader_key = service.post("/keys", role="app", collections=[collection, "other"])
    for collections, status in (([collection], 201), (["other"], 403), ("*", 403)):
        response = service.http.post("/keys", json={"role": "app", "collections": collections}, headers=admin)
        assert response.status_code == status
    assert broader_key["id"] not in service.http.get("/keys", headers=admin).text
    assert service.http.delete(f"/keys/{broader_key['id']}", headers=admin).status_code == 404


def test_a_key_is_stored_only_as_a_hash_and_stops_working_when_revoked(service):
    created = service.post("/keys", role="app", collections="*")
    assert service.http.get("/documents", headers=build_auth_header(created["key"])).status_code == 200
    assert not any(
        created["key"].encode() in path.read_bytes() for path in (service.runtime.data_directory.path / "db").iterdir()
    )
    assert created["key"] not in service.http.get("/keys").text
    service.http.delete(f"/keys/{created['id']}").raise_for_status()
    assert service.http.get("/documents", headers=build_auth_header(created["key"])).status_code == 401


def test_the_rate_limit_applies_per_key(service):
    limited_key, other = service.create_key("app", "*", requests_per_minute=2), service.create_key("app", "*")
    rejected = [r for _ in range(6) if (r := service.http.get("/documents", headers=limited_key)).status_code == 429]
    assert len(rejected) in (2, 3, 4)  # fewer if the rate limit window rolled over
    assert 1 <= int(rejected[0].headers["retry-after"]) <= 60
    assert service.http.get("/documents", headers=other).status_code == 200


def test_logs_contain_the_request_id_and_no_key_or_text(service, collection, capsys):
    def raise_with_prompt(prompt, images):
        raise ValueError(prompt.model_dump_json())

    service.ingest(SHARED_PDF, "bakery.pdf", collection=collection)
    configure_logs("debug")
    service.runtime.models.reader().respond = raise_with_prompt
    response = service.http.post(
        "/ask", json={"question": QUESTION, "collection": collection}, headers={"X-Request-Id": "r-1"}
    )
    configure_logs("error")
    logs = capsys.readouterr().err

    assert (response.status_code, response.headers["x-request-id"]) == (500, "r-1")
    assert '"request_id": "r-1"' in logs
    assert "ValueError" in logs
    assert not any(secret in logs + response.text for secret in (ADMIN_KEY, "loaves", "bakery"))


def test_metrics_count_requests_by_route_and_jobs_by_queue(service):
    service.http.get("/documents/unknown")
    metrics = service.http.get("/metrics").text
    assert 'folioscope_requests_total{route="/documents/{document_id}",status="404"}' in metrics
    assert 'folioscope_jobs{queue="embed"}' in metrics
    assert 'folioscope_ready{check="workers"} 1.0' in metrics
