"""Fills a data directory with past answers by copying the rows of a real answer."""

import contextlib
import sqlite3
from pathlib import Path

_COPY_NUMBERS = "WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < :count)"
_NEW_ID = "printf('ans_%026d', n)"
_SHORTEST_STEP = "(SELECT event FROM steps WHERE answer_id = :id ORDER BY length(event) LIMIT 1)"
_TABLES = {  # per table: the rows to copy, and the columns to replace
    "answers": ("id = :id", {"id": _NEW_ID}),
    "steps": ("answer_id = :id", {"answer_id": _NEW_ID, "event": _SHORTEST_STEP}),  # real events would take 4 GB
    "answer_images": ("answer_id = :id", {"answer_id": _NEW_ID}),
    "answer_sources": ("answer_id = :id", {"answer_id": _NEW_ID}),
    "audit_records": ("subject_id = :id", {"subject_id": _NEW_ID, "number": "number + n"}),
}


def copy_answer(directory: Path, answer_id: str, count: int) -> None:
    """`answer_id` must be the subject of the last audit record. The audit log no longer verifies afterwards."""
    with contextlib.closing(sqlite3.connect(directory / "db" / "folioscope.db", timeout=60)) as database:
        for table, (condition, replacements) in _TABLES.items():
            names = [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])]
            columns = ", ".join(replacements.get(name, f'"{name}"') for name in names)
            statement = f"{_COPY_NUMBERS} INSERT INTO {table} SELECT {columns} FROM copy, {table} WHERE {condition}"
            with database:
                database.execute(statement, {"id": answer_id, "count": count})
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
