"""Alembic's entry point. `doorserver.db.schema` supplies the connection and its transaction."""

from alembic import context

from doorserver.db.models import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
context.run_migrations()
