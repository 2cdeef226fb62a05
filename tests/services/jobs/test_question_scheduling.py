import contextlib

import pytest

from folioscope.store.database import Database
from folioscope.store.queries import jobs


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(Database(tmp_path / "jobs.db")) as database:
        database.migrate()
        yield database


def add_questions(db, key_ids):
    with db.write() as tx:
        for key_id in key_ids:
            jobs.enqueue_question(tx, "answer", key_id)


def claim_questions(db, count, *, finish=True):
    """Returns the key ids in the order of their claims."""
    key_ids = ""
    for _ in range(count):
        with db.write() as tx:
            [job] = jobs.claim_jobs(tx, "ask", 1)
            key_ids += job.key_id
            if finish:
                jobs.finish_job(tx, job)
    return key_ids


def test_one_slot_serves_keys_in_round_robin_order(db):
    add_questions(db, "aaaaaa")
    assert claim_questions(db, 2) == "aa"
    add_questions(db, "bbbc")
    assert claim_questions(db, 8) == "abcababa"


def test_a_key_that_keeps_submitting_does_not_starve_a_backlog(db):
    add_questions(db, "aaaa")
    order = ""
    for _ in range(4):
        add_questions(db, "b")
        order += claim_questions(db, 2)
    assert order == "abababab"


def test_a_free_slot_goes_to_the_key_with_the_fewest_running_questions(db):
    add_questions(db, "aaaaaa")
    assert claim_questions(db, 3, finish=False) == "aaa"
    add_questions(db, "bbbb")
    assert claim_questions(db, 7, finish=False) == "bbbabaa"
