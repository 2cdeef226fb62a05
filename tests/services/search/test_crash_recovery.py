"""The service is killed just before a seeded database commit, and finishes the work after a restart.

The lines are too short for text layer validation, so a restarted renderer does not load the OCR model.
"""

import contextlib
import random

from folioscope.services.documents.reread_job import get_reread_progress
from folioscope.services.search.index_registry import read_registry
from folioscope.store.database import Database
from tests.files import make_pdf
from tests.service import run_service, wait_until
from tests.service_process import ServiceProcess
from tests.services.documents.outdated import (
    SECRET,
    assert_index_matches_rows,
    ingest_with_covered_words,
    mark_all_outdated,
    wait_for_reread,
)

KILL_COUNT = 2


def open_database(data_dir):
    return contextlib.closing(Database(data_dir / "db/folioscope.db"))


def kill_during_work(data_dir, seed, start_work):
    """Each process continues the work of the one that was killed before it."""
    generator = random.Random(seed)
    for index in range(KILL_COUNT):
        with ServiceProcess(data_dir) as service:
            if index == 0:
                start_work(service)
            service.schedule_kill(generator.randint(3, 6))
            service.wait_for_exit()


def test_a_reindex_survives_kills(tmp_path):
    texts = [f"hay {number}" for number in range(18)]
    with run_service(tmp_path) as service:
        service.ingest(make_pdf(*texts[:17]))
        service.ingest(make_pdf(texts[17]))
        old_name = service.get("/index")["name"]
    kill_during_work(tmp_path, 1, lambda service: service.post("/index/rebuild"))
    with open_database(tmp_path) as db:
        assert read_registry(db).rebuild, "the last kill must interrupt the rebuild"
    with run_service(tmp_path) as service:
        assert len(service.search("hay", k=100)) == len(texts)
        wait_until(lambda: (status := service.get("/index"))["rebuild"] is None and status["indexes_to_drop"] == 0)
        assert [path.name for path in (tmp_path / "index").iterdir()] == [service.get("/index")["name"]] != [old_name]
        assert_index_matches_rows(service, texts)
        assert service.get("/audit/verify")["valid"]


def test_a_reread_survives_kills(tmp_path):
    def start_reread(_):
        with open_database(tmp_path) as db:
            mark_all_outdated(db)

    with run_service(tmp_path) as service:
        ingest_with_covered_words(service, f"hay\n{SECRET}", *["hay a"] * 7, f"hay b\n{SECRET}")
        ingest_with_covered_words(service, f"hay c\n{SECRET}")
    kill_during_work(tmp_path, 2, start_reread)
    with open_database(tmp_path) as db, db.read() as tx:
        assert get_reread_progress(tx).documents_pending, "the last kill must interrupt the re-read"
    with run_service(tmp_path) as service:
        assert len(service.search("hay", k=100)) == 10
        assert wait_for_reread(service)["documents_failed"] == 0
        assert_index_matches_rows(service, ["hay", *["hay a"] * 7, "hay b", "hay c"])
        assert service.get("/audit/verify")["valid"]
