"""Who each board's callers are, in a table of their own; co-sysops; and more about boards."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    identities = op.create_table(
        "identities",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("board_id", sa.Integer(), nullable=False),
        sa.Column("player_id", sa.Integer(), nullable=False),
        sa.Column("alias", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Text()) for name in ("number", "kind", "bbs", "real_name")),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("replaces_id", sa.Integer()),
        sa.Column("handle", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_identities")),
        sa.ForeignKeyConstraint(["board_id"], ["boards.id"], name=op.f("fk_identities_board_id")),
        sa.ForeignKeyConstraint(
            ["player_id"], ["players.id"], name=op.f("fk_identities_player_id")
        ),
    )
    for columns in (["player_id"], ["board_id", "alias"], ["board_id", "number"]):
        op.create_index(f"ix_identities_{'_'.join(columns)}", "identities", columns)
    op.bulk_insert(identities, _known_callers())
    with op.batch_alter_table("players") as players:
        for column in ("board_user", "board_alias"):
            players.drop_constraint(f"uq_players_board_id_{column}", type_="unique")
            players.drop_column(column)
        players.add_column(
            sa.Column("sysop", sa.Boolean(), server_default=sa.false(), nullable=False)
        )
        players.add_column(sa.Column("merged_into", sa.Integer()))
    op.add_column("boards", sa.Column("name", sa.Text()))
    op.add_column("boards", sa.Column("charset", sa.Text()))
    op.add_column("boards", sa.Column("flaws", sa.JSON()))
    op.add_column("audit", sa.Column("actor_id", sa.Integer()))


def _known_callers() -> list[dict[str, object]]:
    query = """
        SELECT id, board_id, board_user, board_alias, handle, joined_at, last_call_at FROM players
        WHERE board_id IS NOT NULL ORDER BY id
    """
    players = op.get_bind().execute(sa.text(query)).all()
    held = [(player.board_id, player.board_alias) for player in players if player.board_alias]

    def alias_of(board_id: int, handle: str) -> str:
        """Format 0003 forgot an alias that passed to someone else. Empty is not known."""
        shown = re.sub(r"^\[.*?\]", "", handle).lower()
        for name in (shown, re.sub(r" \d+$", "", shown)):
            fits = [alias for board, alias in held if board == board_id and _shows(name, alias)]
            if len(fits) == 1:
                return str(fits[0])
        return ""

    return [
        {
            "board_id": player.board_id,
            "player_id": player.id,
            "alias": player.board_alias or alias_of(player.board_id, player.handle),
            "number": None if player.board_user == "999999" else player.board_user,
            "since": player.joined_at,
            # One who has lost their alias must not be found by it before its holder is.
            "seen_at": (player.last_call_at or player.joined_at) if player.board_alias else 0,
            "current": True,
        }
        for player in players
    ]


def _shows(name: str, alias: str) -> bool:
    """Whether a handle could have been made from this alias, which may have been cut short."""
    whole = " ".join(alias.split()).replace("[", "(").replace("]", ")")
    return name == whole or (name.endswith("..") and whole.startswith(name[:-2]))
