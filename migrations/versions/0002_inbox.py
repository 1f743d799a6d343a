"""The inbox, flags in place of matched wording, and indexes that keep writes short."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("notices", sa.Column("read_at", sa.BigInteger()))
    op.add_column("months", sa.Column("reset_at", sa.BigInteger()))
    for table, flag in (("calls", "in_chat"), ("hands", "disqualified")):
        op.add_column(
            table, sa.Column(flag, sa.Boolean(), server_default=sa.false(), nullable=False)
        )
    for table, column in (("notices", "about_id"), ("notes", "player_id"), ("audit", "player_id")):
        op.create_index(f"ix_{table}_{column}", table, [column])
    # Format 0001 knew these hands by their reason alone.
    op.execute(
        """
        UPDATE hands SET disqualified = true WHERE id IN (
            SELECT hands.id FROM disqualifications
            JOIN months ON months.first_day = disqualifications.first_day
            JOIN hands ON hands.month_id = months.id
                AND hands.player_id = disqualifications.player_id
            WHERE hands.void_reason = 'Disqualified for the month. ' || disqualifications.reason
        )
        """
    )
