"""Live matches, and the log of actions from which each is computed."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "matches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("ladder", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer()),
        sa.Column("opponent", sa.Text()),
        sa.Column("action_count", sa.Integer(), nullable=False),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_matches")),
        sa.UniqueConstraint("number", name=op.f("uq_matches_number")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "match_actions",
        sa.Column("match_id", sa.Integer(), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("time_ms", sa.BigInteger(), nullable=False),
        sa.Column("player_id", sa.Integer()),
        sa.Column("call_id", sa.Integer()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["match_id"], ["matches.id"], name=op.f("fk_match_actions_match_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("match_id", "sequence", name=op.f("pk_match_actions")),
        sqlite_with_rowid=False,
    )
