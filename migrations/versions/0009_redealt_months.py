"""The closed days of a month that was dealt again, and the former secret of their deals."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column(
        "months", sa.Column("closed_day_count", sa.Integer(), server_default="0", nullable=False)
    )
    op.add_column("deals", sa.Column("former_secret", sa.Text()))
