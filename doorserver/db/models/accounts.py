"""Models for players, boards, invites, bans and browser sign-ins."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import AUTOINCREMENT_TABLE_ARGS, Base, Flag, Id, PlayerId


class PlayerStatus(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    BANNED = "banned"
    DELETED = "deleted"  # an anonymized row, retained for sealed months' results


_IS_NOT_REMOVED = text("removed_at IS NULL")


class Board(Base):
    """Another BBS that sends its callers here."""

    __tablename__ = "boards"
    __table_args__ = (
        Index(
            "uq_boards_tag",
            "tag",
            unique=True,
            sqlite_where=_IS_NOT_REMOVED,
            postgresql_where=_IS_NOT_REMOVED,
        ),
    )

    id: Mapped[Id]
    tag: Mapped[str]
    secret_hash: Mapped[str | None]
    allow: Mapped[list[str]] = mapped_column(JSON, default=list)
    name_field: Mapped[int] = mapped_column(default=2)  # RLogin field; the other has the secret
    alias_line: Mapped[int | None]  # the alias's line in DOOR.SYS, if not the default
    last_address: Mapped[str | None]  # source address of its last authentication
    added_at: Mapped[datetime]
    removed_at: Mapped[datetime | None]  # soft delete, so that no new board inherits its players
    name: Mapped[str | None]  # the full name, for score tables
    charset: Mapped[str | None]  # the fallback when charset detection fails
    # Shown to the sysop as warnings.
    identity_flaws: Mapped[list[str] | None] = mapped_column("flaws", JSON)


class Player(Base):
    __tablename__ = "players"

    id: Mapped[Id]
    handle: Mapped[str]
    folded_handle: Mapped[str] = mapped_column("folded", unique=True)  # case-folded
    password_hash: Mapped[str | None]
    status: Mapped[str]
    muted: Mapped[bool] = mapped_column(default=False)  # by the sysop, in chat
    preferences: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    joined_at: Mapped[datetime]
    joined_from: Mapped[str | None] = mapped_column(index=True)
    last_call_at: Mapped[datetime | None]
    call_id: Mapped[int | None]  # the only call that may make this player's moves
    board_id: Mapped[int | None] = mapped_column(ForeignKey("boards.id"))
    sysop: Mapped[Flag]  # has access to the sysop menu
    level: Mapped[int | None]  # the security level for hosted doors, if the sysop has set one
    merged_into: Mapped[int | None]  # the id of the player that this one was merged into
    recovery_code_hash: Mapped[str | None]
    is_recovery_code_unconfirmed: Mapped[Flag]  # the player has not said that they saved it
    # Public keys in OpenSSH's one-line format, or NULL if there are none.
    ssh_keys: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))


class Identity(Base):
    """A caller's identity as reported by a board. A changed alias or number starts a new row."""

    __tablename__ = "identities"
    __table_args__ = (Index(None, "board_id", "alias"), Index(None, "board_id", "number"))

    id: Mapped[Id]
    board_id: Mapped[int] = mapped_column(ForeignKey("boards.id"))
    player_id: Mapped[PlayerId] = mapped_column(index=True)
    alias: Mapped[str]  # in lower case
    number: Mapped[str | None]
    kind: Mapped[str | None]  # the drop file format
    bbs: Mapped[str | None]  # the BBS name in the drop file
    real_name: Mapped[str | None]  # stored as a digest
    since: Mapped[datetime]
    seen_at: Mapped[datetime]
    current: Mapped[bool] = mapped_column(default=True)  # until another row replaces it
    replaces_id: Mapped[int | None]
    handle: Mapped[str | None]  # the player's handle when this row was replaced
    # An earlier identity that may be the same person, until the sysop dismisses the suggestion.
    possible_match_id: Mapped[int | None]


class Invite(Base):
    __tablename__ = "invites"

    code: Mapped[str] = mapped_column(primary_key=True)
    uses_left: Mapped[int]
    created_at: Mapped[datetime] = mapped_column("made_at")
    expires_at: Mapped[datetime | None]


class Ban(Base):
    __tablename__ = "bans"

    network: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]
    automatic: Mapped[bool]  # triggered by failed logins, not added by the sysop
    created_at: Mapped[datetime] = mapped_column("made_at")
    expires_at: Mapped[datetime | None]


class FailedLogin(Base):
    __tablename__ = "failed_logins"

    id: Mapped[Id]
    origin: Mapped[str] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column("at")


class SignIn(Base):
    """A browser session, identified by its cookie."""

    __tablename__ = "sign_ins"
    __table_args__ = AUTOINCREMENT_TABLE_ARGS

    id: Mapped[Id]
    token_hash: Mapped[str] = mapped_column(unique=True)
    player_id: Mapped[PlayerId] = mapped_column(index=True)
    is_persistent: Mapped[bool] = mapped_column("kept")  # the cookie outlives the browser session
    expires_at: Mapped[datetime]
