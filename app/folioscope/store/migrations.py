"""Applies the Alembic revisions of the package folioscope_migrations."""

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection


def upgrade_schema(connection: Connection, revision: str = "head") -> None:
    command.upgrade(_build_config(connection), revision)


def list_revisions() -> list[str]:
    """Return the revision ids, oldest first."""
    return [script.revision for script in ScriptDirectory.from_config(_build_config(None)).walk_revisions()][::-1]


def is_orm_object(name: str | None, *_: object) -> bool:
    """Alembic's `include_name`. The full-text index is specific to each database, so the ORM does not describe it."""
    return not (name or "").startswith("page_terms")


def _build_config(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "folioscope_migrations:")
    return config
