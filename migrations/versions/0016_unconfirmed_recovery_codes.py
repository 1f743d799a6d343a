"""Whether each player has yet to confirm that they saved their recovery code."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column(
        "players",
        sa.Column(
            "is_recovery_code_unconfirmed", sa.Boolean(), server_default=sa.false(), nullable=False
        ),
    )
