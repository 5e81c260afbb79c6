"""Alembic's entry point."""

from alembic import context

from headrace.store.migrations import SCHEMA

context.configure(connection=context.config.attributes["connection"], version_table_schema=SCHEMA)
context.run_migrations()
