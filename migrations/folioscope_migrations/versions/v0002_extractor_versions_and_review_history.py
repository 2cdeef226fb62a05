"""Extractor versions, several reviews per answer, the key of a job, the audit record of each row, and index names."""

import hashlib
import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TABLE_BY_ID_PREFIX = {"doc": "documents", "key": "keys", "rev": "reviews", "ver": "versions"}
_BATCH_SIZE = 5000


def upgrade() -> None:
    for table in ("pages", "versions"):
        op.add_column(table, sa.Column("extractor_version", sa.Integer(), nullable=False, server_default="1"))
    op.drop_index("ix_versions_state", "versions")
    op.create_index("ix_versions_state_extractor_version", "versions", ["state", "extractor_version"])

    is_deleted = sa.text("deleted_at IS NOT NULL")
    op.create_index("ix_documents_deleted", "documents", ["id"], sqlite_where=is_deleted, postgresql_where=is_deleted)

    op.drop_index("ix_reviews_answer_id", "reviews")
    op.create_index("ix_reviews_answer_id", "reviews", ["answer_id"])
    op.create_index("ix_audit_records_kind", "audit_records", ["kind"])
    op.create_index("ix_audit_records_subject_id", "audit_records", ["subject_id"])
    op.create_index(
        "ix_answer_sources_version_id_cited_answer_id", "answer_sources", ["version_id", "cited", "answer_id"]
    )

    op.add_column("jobs", sa.Column("key_id", sa.Text()))
    op.add_column("jobs", sa.Column("round_number", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE jobs SET key_id = (SELECT key_id FROM answers WHERE answers.id = jobs.subject_id)")

    for table in _TABLE_BY_ID_PREFIX.values():
        op.add_column(table, sa.Column("sealed_by", sa.Integer()))
    _backfill_sealed_by()
    _store_index_names()


def _store_index_names() -> None:
    connection = op.get_bind()
    facts = sa.table("facts", sa.column("name", sa.Text()), sa.column("value", sa.JSON()))
    for name, value in connection.execute(sa.select(facts).where(facts.c.name.in_(["index", "other indexes"]))).all():
        if name == "index":
            records = [value]
        else:
            records = [entry["record"] for entry in (value["rebuild"], *value["retired"]) if entry]
        for record in filter(None, records):
            record["name"] = _derive_index_name(record)
            del record["id"]
        connection.execute(sa.update(facts).where(facts.c.name == name).values(value=value))


def _derive_index_name(record: dict[str, Any]) -> str:
    """As schema 0001 did: from the record's compact JSON, with its keys in the stored order."""
    serialized = json.dumps(record, separators=(",", ":"), ensure_ascii=False)
    return f"folioscope-{hashlib.sha256(serialized.encode()).hexdigest()[:16]}"


def _backfill_sealed_by() -> None:
    """Records are applied in order, so each row ends with the last one that holds its digest."""
    connection, last_number = op.get_bind(), 0
    records = sa.table("audit_records", sa.column("number", sa.BigInteger()), sa.column("seals", sa.JSON()))
    query = sa.select(records).order_by(records.c.number).limit(_BATCH_SIZE)
    while batch := connection.execute(query.where(records.c.number > last_number)).all():
        for prefix, table in _TABLE_BY_ID_PREFIX.items():
            rows = [
                {"id": row_id, "number": number}
                for number, digests in batch
                for row_id in digests
                if row_id.startswith(prefix)
            ]
            if rows:
                connection.execute(sa.text(f"UPDATE {table} SET sealed_by = :number WHERE id = :id"), rows)
        last_number = batch[-1].number
