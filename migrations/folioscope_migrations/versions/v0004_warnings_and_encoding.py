"""The warnings and the text encoding of a version."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("versions", sa.Column("warnings", sa.JSON(none_as_null=True)))
    op.add_column("versions", sa.Column("encoding", sa.Text()))
    op.add_column(
        "versions", sa.Column("is_encoding_declared", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    has_warnings = sa.text("warnings IS NOT NULL")
    op.create_index(
        "ix_versions_with_warnings",
        "versions",
        ["collection", "state", "id"],
        sqlite_where=has_warnings,
        postgresql_where=has_warnings,
    )
    _backfill_unreadable_pages()


def _backfill_unreadable_pages() -> None:
    connection = op.get_bind()
    versions = sa.table("versions", sa.column("id", sa.Text()), sa.column("warnings", sa.JSON()))
    query = sa.text("SELECT version_id, problem, number FROM pages WHERE problem IS NOT NULL ORDER BY number")
    pages_by_version: dict[str, dict[str, list[int]]] = {}
    for version_id, problem, number in connection.execute(query):
        pages_by_version.setdefault(version_id, {}).setdefault(problem, []).append(number)
    for version_id, pages_by_problem in pages_by_version.items():
        records = [
            {"code": "page_unreadable", "message": problem, "pages": pages}
            for problem, pages in pages_by_problem.items()
        ]
        connection.execute(sa.update(versions).where(versions.c.id == version_id).values(warnings={"pages": records}))
