"""Extractions, their documents and cells, and the index that orders background jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "extractions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("collection", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("scope", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("columns", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_extractions")),
    )
    _create_documents_table()
    _create_cells_table()
    for table, *columns in (
        ("extractions", "collection", "id"),
        ("extractions", "key_id", "id"),
        ("extraction_documents", "document_id"),
        ("extraction_documents", "extraction_id", "position"),
        ("extraction_documents", "state", "extraction_id"),
        ("extraction_cells", "answer_id"),
        ("extraction_cells", "document_id"),
        ("jobs", "queue", "owner", "round_number", "id"),
    ):
        op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns)


def _create_documents_table() -> None:
    op.create_table(
        table := "extraction_documents",
        _build_reference(table, "extraction_id", "extractions"),
        _build_reference(table, "document_id", "documents"),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("extraction_id", "document_id", name=op.f(f"pk_{table}")),
    )


def _create_cells_table() -> None:
    op.create_table(
        table := "extraction_cells",
        _build_reference(table, "extraction_id", "extractions"),
        _build_reference(table, "document_id", "documents"),
        sa.Column("column_id", sa.Text(), nullable=False),
        _build_reference(table, "answer_id", "answers"),
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("is_reviewed", sa.Boolean(), nullable=False),
        sa.Column("sort_number", sa.Double()),
        sa.Column("sort_text", sa.Text()),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.Integer(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("extraction_id", "document_id", "column_id", name=op.f(f"pk_{table}")),
    )


def _build_reference(table: str, column: str, target_table: str) -> sa.Column[str]:
    foreign_key = sa.ForeignKey(f"{target_table}.id", name=op.f(f"fk_{table}_{column}"))
    return sa.Column(column, sa.Text(), foreign_key, nullable=False)
