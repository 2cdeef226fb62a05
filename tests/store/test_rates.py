from folioscope.store.database import Database
from folioscope.store.queries import keys


def test_request_count_survives_a_late_request_and_resets_on_clock_rollback(tmp_path):
    db = Database(tmp_path / "db")
    db.migrate()
    with db.write() as tx:
        assert [keys.increment_request_count(tx, "key", minute) for minute in (8, 8, 7, 8, 9, 2)] == [1, 2, 3, 4, 1, 1]
