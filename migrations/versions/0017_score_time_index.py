"""An index with which a deal finds its day's latest score without reading every player's."""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_index("ix_day_scores_latest", "day_scores", ["month_id", "day", "changed_at"])
