"""The house players' hands."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    key = ("month_id", "day", "number", "strength")
    op.create_table(
        "house_hands",
        *(sa.Column(name, sa.Integer(), nullable=False) for name in (*key, "points", "made")),
        sa.Column("won", sa.Boolean(), nullable=False),
        sa.Column("moves", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["month_id"], ["months.id"], name=op.f("fk_house_hands_month_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint(*key, name=op.f("pk_house_hands")),
    )
