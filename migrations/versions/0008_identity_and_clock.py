"""Merge suggestions, withheld months, and a monotonic timestamp for each hand's deal."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("identities", sa.Column("possible_match_id", sa.Integer()))
    op.add_column(
        "months", sa.Column("withheld", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.add_column("hands", sa.Column("boot_id", sa.Text()))
    op.add_column("hands", sa.Column("dealt_monotonic_ms", sa.BigInteger()))
