"""Hosted doors: players' names in them, time spent, and how each last ran."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "door_aliases",
        sa.Column("player_id", sa.Integer(), sa.ForeignKey("players.id"), primary_key=True),
        sa.Column("number", sa.Integer(), nullable=False, unique=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False, unique=True),
    )
    op.create_table(
        "door_times",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("player_id", sa.Integer(), sa.ForeignKey("players.id"), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("door", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Integer(), nullable=False),
        sa.Column("visits", sa.Integer(), nullable=False),
        sa.UniqueConstraint("player_id", "day", "door"),
    )
    op.create_table(
        "door_states",
        sa.Column("door", sa.Text(), primary_key=True),
        sa.Column("nightly_on", sa.Date()),
        sa.Column("failed_at", sa.BigInteger()),
        sa.Column("failure", sa.Text()),
    )
