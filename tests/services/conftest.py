import contextlib
import sqlite3

import pytest

from tests.disk_search import find_patterns
from tests.files import make_pdf
from tests.service import run_service

FERRY_PDF = make_pdf("Transport", "The harbour ferry carried 3,208 bicycles.")
QUESTION = "How many bicycles did the harbour ferry carry?"


@pytest.fixture
def isolated_service(tmp_path):
    with run_service(tmp_path) as service:
        yield service


def execute_sql(service, *statements):
    """Run `statements` directly on the service's database, and return the rows of the last one."""
    with contextlib.closing(sqlite3.connect(service.runtime.data_directory.path / "db/folioscope.db")) as db, db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def get_blob_path(service, sha256):
    return service.runtime.data_directory.path / "blobs" / sha256[:2] / sha256


def find_on_disk(service, *byte_patterns):
    """Return the `byte_patterns` that occur in any file of the data directory."""
    return find_patterns(service.runtime.data_directory.path, *byte_patterns)


def erase_document(service, document):
    return service.http.delete(f"/documents/{document['id']}", params={"erase": True})


@contextlib.contextmanager
def restore_database_on_exit(service):
    """Restores the database's content at the end of the block."""
    live, saved = sqlite3.connect(service.runtime.data_directory.path / "db/folioscope.db"), sqlite3.connect(":memory:")
    with contextlib.closing(live), contextlib.closing(saved):
        live.backup(saved)
        yield
        saved.backup(live)
    assert service.get("/audit/verify")["valid"]
