"""A ladder for each game's duels, beside that of the races."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("races", sa.Column("ladder", sa.Text(), nullable=False, server_default="RACES"))
    with op.batch_alter_table("race_ratings") as ratings:
        ratings.add_column(sa.Column("ladder", sa.Text(), nullable=False, server_default="RACES"))
        ratings.drop_constraint(op.f("pk_race_ratings"), type_="primary")
        ratings.create_primary_key(op.f("pk_race_ratings"), ["player_id", "ladder"])
