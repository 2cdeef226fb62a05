"""An embedded installation is restored into a cluster, synced and reindexed there, and restored back."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import obstore
import pytest
from obstore.store import S3Store

from folioscope.cli.commands.backup import get_keys_path, read_secrets, save_backup, save_keys
from folioscope.client import Client
from folioscope.runtime.restore import restore_installation
from folioscope.settings import Settings
from tests.cluster import servers
from tests.cluster.cluster_fixture import QUESTION, REPORT_PDF, Cluster, make_numbered_pdf
from tests.files import make_pdf
from tests.service import ADMIN_KEY, run_service

pytestmark = pytest.mark.cluster


def get_hit_summaries(service):
    hits = [hit for query in ("ferry bicycles", "entry7 of the mill") for hit in service.search(query, k=3)]
    return [(hit["document_id"], hit["page"], pytest.approx(hit["score"], abs=0.01)) for hit in hits]


def run_cli(cluster, *arguments, remote=True):
    env = cluster.env | ({"FOLIOSCOPE_URL": cluster.service.url} if remote else {})
    command = [Path(sys.executable).with_name("folioscope"), *arguments]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def restored_cluster(tmp_path_factory):
    """A separate cluster, since a restore needs an empty one, with the backup and the original's answer and hits."""
    backup_path = tmp_path_factory.mktemp("embedded") / "backup.tar"
    with run_service(backup_path.parent) as service, Client(service.url, ADMIN_KEY) as client:
        service.ingest(REPORT_PDF, metadata='{"year": 2026}')
        service.ingest(make_numbered_pdf(20))
        answer, expected_hits = client.ask(QUESTION), get_hit_summaries(service)
        save_keys(backup_path.parent, backup_path, save_backup(client, backup_path).signer)
    with (
        tempfile.TemporaryDirectory(prefix="cluster-") as directory,
        contextlib.closing(Cluster(Path(directory))) as cluster,
    ):
        cluster.env["FOLIOSCOPE_SIGNING_KEYS"] = get_keys_path(backup_path).read_text()
        cluster.start()
        assert "records verify" in run_cli(cluster, "restore", backup_path, remote=False)
        yield cluster, backup_path, answer, expected_hits


def test_hits_and_evidence_survive_restore_reindex_and_backup(restored_cluster, tmp_path):
    cluster, backup_path, answer, expected_hits = restored_cluster
    assert get_hit_summaries(cluster.service) == expected_hits
    assert cluster.service.http.get(answer.claims[0].citations[0].crop_url).is_success
    assert "already holds" in run_cli(cluster, "restore", backup_path, remote=False)
    old_name = cluster.service.get("/index")["name"]
    assert "The new index serves" in run_cli(cluster, "reindex", "--storage", "float32")
    assert get_hit_summaries(cluster.service) == expected_hits
    url = f"{cluster.env['FOLIOSCOPE_INDEX_URL']}/collections/{old_name}"
    assert httpx.get(url, headers={"api-key": servers.SECRET}, trust_env=False).status_code == 404
    assert "Saved and checked" in run_cli(cluster, "backup", tmp_path / "out.tar")
    assert restore_installation(
        Settings(data_dir=tmp_path), tmp_path / "out.tar", read_secrets(get_keys_path(backup_path))
    ).valid
    with run_service(tmp_path) as service:
        assert get_hit_summaries(service) == expected_hits


def test_a_bucket_is_synced(restored_cluster):
    cluster = restored_cluster[0]
    config = {name.lower(): value for name, value in cluster.env.items() if name.startswith("AWS_")}
    bucket = S3Store(servers.BUCKET, client_options={"allow_http": config.pop("aws_allow_http")}, **config)
    for name in ("a.pdf", "sub/b c.pdf", "sub/gone.pdf", "sub/~$lock.docx"):
        obstore.put(bucket, f"inbox/{name}", make_pdf(name))
    sync = ("ingest", f"s3://{servers.BUCKET}/inbox", "--sync", "--collection", "inbox")
    assert "3 sent, 0 unchanged, 0 deleted" in run_cli(cluster, *sync)
    obstore.put(bucket, "inbox/a.pdf", make_pdf("Changed"))
    obstore.delete(bucket, "inbox/sub/gone.pdf")
    assert "1 sent, 1 unchanged, 1 deleted" in run_cli(cluster, *sync)
    assert "cannot be listed" in run_cli(cluster, "ingest", "s3://no_such_bucket/inbox", "--sync")
    assert cluster.service.get("/collections/inbox")["documents"] == 2
    assert run_cli(cluster, "collections", "delete", "inbox", "--yes") == ""
    assert [item["name"] for item in cluster.service.get("/collections")["items"]] == ["default"]
    assert cluster.service.get("/audit/verify")["valid"]
