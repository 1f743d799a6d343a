"""Leases on hosted doors' nodes, and the queue for a busy door."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "door_leases",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("door", sa.Text(), nullable=False),
        sa.Column("node", sa.Integer(), nullable=False),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("occupant_id", sa.Integer()),
        sa.Column("handle", sa.Text(), nullable=False),
        sa.Column("is_exclusive", sa.Boolean(), nullable=False),
        sa.Column("renewed_ms", sa.BigInteger(), nullable=False),
        sa.Column("duration_ms", sa.Integer(), nullable=False),
        sa.Column("is_watchable", sa.Boolean(), nullable=False),
        sa.Column("screen", sa.Text()),
        sa.UniqueConstraint("door", "node"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "door_queue",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("door", sa.Text(), nullable=False),
        sa.Column(
            "call_id",
            sa.Integer(),
            sa.ForeignKey("calls.id", ondelete="CASCADE"),
            nullable=False,
            unique=True,
        ),
        sqlite_autoincrement=True,
    )
