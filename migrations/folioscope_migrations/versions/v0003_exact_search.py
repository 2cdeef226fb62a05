"""The index of exact search, and the further collections of an answer. The service indexes the pending pages."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_DELETE_ROW = "DELETE FROM page_texts WHERE version_id = new.version_id AND page = new.number;"
_ADD_ROW = "INSERT INTO page_texts (version_id, page) SELECT new.version_id, new.number WHERE new.content IS NOT NULL;"
_SQLITE_STATEMENTS = (
    f"CREATE TRIGGER page_inserted AFTER INSERT ON pages BEGIN {_ADD_ROW} END",
    f"CREATE TRIGGER page_updated AFTER UPDATE OF content ON pages BEGIN {_DELETE_ROW} {_ADD_ROW} END",
    """CREATE VIRTUAL TABLE page_terms
    USING fts5(terms, content=page_texts, content_rowid=id, tokenize=ascii, detail=none, columnsize=0)""",
    # With the default of 4, a resumed merge can stop before it is complete.
    "INSERT INTO page_terms (page_terms, rank) VALUES ('usermerge', 2)",
    """CREATE TRIGGER page_text_indexed AFTER UPDATE OF terms ON page_texts WHEN old.terms IS NULL
    BEGIN INSERT INTO page_terms (rowid, terms) VALUES (new.id, new.terms); END""",
    """CREATE TRIGGER page_text_deleted AFTER DELETE ON page_texts WHEN old.terms IS NOT NULL
    BEGIN INSERT INTO page_terms (page_terms, rowid, terms) VALUES ('delete', old.id, old.terms); END""",
)
_POSTGRESQL_STATEMENTS = (
    f"""CREATE FUNCTION reset_page_text() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN {_DELETE_ROW} {_ADD_ROW} RETURN NULL; END $$""",
    """CREATE TRIGGER page_written AFTER INSERT OR UPDATE OF content ON pages
    FOR EACH ROW EXECUTE FUNCTION reset_page_text()""",
    "CREATE INDEX page_terms ON page_texts USING gin (string_to_array(terms, ' '))",
    # Planner statistics would hold samples of the text, which an erasure does not reach.
    "ALTER TABLE page_texts ALTER text SET STATISTICS 0, ALTER terms SET STATISTICS 0",
    "ALTER INDEX page_terms ALTER 1 SET STATISTICS 0",
)


def upgrade() -> None:
    op.create_table(
        "page_texts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.Column("page", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text()),
        sa.Column("terms", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_page_texts"),
        sa.ForeignKeyConstraint(
            ["version_id", "page"],
            ["pages.version_id", "pages.number"],
            name="fk_page_texts_version_id",
            ondelete="CASCADE",
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_page_texts_version_id_page", "page_texts", ["version_id", "page"], unique=True)
    _create_partial_index("ix_page_texts_pending", "page_texts", "id", "text IS NULL")
    _create_partial_index("ix_pages_unreadable", "pages", "version_id", "problem IS NOT NULL")
    for statement in _SQLITE_STATEMENTS if op.get_bind().dialect.name == "sqlite" else _POSTGRESQL_STATEMENTS:
        op.execute(statement)
    op.execute(
        "INSERT INTO page_texts (version_id, page) SELECT version_id, number FROM pages WHERE content IS NOT NULL"
    )

    op.create_table(
        "answer_collections",
        sa.Column("answer_id", sa.Text(), nullable=False),
        sa.Column("collection", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("answer_id", "collection", name="pk_answer_collections"),
        sa.ForeignKeyConstraint(["answer_id"], ["answers.id"], name="fk_answer_collections_answer_id"),
    )
    op.create_index("ix_answer_collections_collection_answer_id", "answer_collections", ["collection", "answer_id"])


def _create_partial_index(name: str, table: str, column: str, condition: str) -> None:
    op.create_index(name, table, [column], sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))
