"""Each player's recovery code and SSH public keys."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("players", sa.Column("recovery_code_hash", sa.Text()))
    op.add_column("players", sa.Column("ssh_keys", sa.JSON()))
