"""Alembic's entry point. `Database.migrate` passes in an open transaction."""

from alembic import context

from folioscope.store.rows import BaseRow

context.configure(
    connection=context.config.attributes["connection"], target_metadata=BaseRow.metadata, render_as_batch=True
)
context.run_migrations()
