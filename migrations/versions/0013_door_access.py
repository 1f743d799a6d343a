"""Players' levels, doors' menu keys and closures, and the time of each player's last visit."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("players", sa.Column("level", sa.Integer()))
    op.add_column("door_times", sa.Column("played_at", sa.BigInteger()))
    op.add_column("door_states", sa.Column("position", sa.Integer()))
    op.add_column("door_states", sa.Column("menu_key", sa.Text()))
    op.add_column("door_states", sa.Column("closed_reason", sa.Text()))
    op.add_column(
        "door_states",
        sa.Column("has_failed_test", sa.Boolean(), server_default=sa.false(), nullable=False),
    )
