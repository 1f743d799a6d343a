"""Models for presence, events, notices, chat and the sysop's records."""

from datetime import datetime

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import AUTOINCREMENT_TABLE_ARGS, Base, Flag, Id, PlayerId


class Node(Base):
    """A running `serve`, `door` or `play` process. One with no recent heartbeat has crashed."""

    __tablename__ = "nodes"

    name: Mapped[str] = mapped_column(primary_key=True)
    command: Mapped[str]
    started_at: Mapped[datetime]
    seen_at: Mapped[datetime]


class Call(Base):
    """A logged-in call, past or present."""

    __tablename__ = "calls"
    __table_args__ = (Index(None, "ended_at", "node"), AUTOINCREMENT_TABLE_ARGS)

    id: Mapped[Id]
    player_id: Mapped[PlayerId] = mapped_column(index=True)
    node: Mapped[str]
    transport: Mapped[str]
    address: Mapped[str | None]
    activity: Mapped[str]
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime | None]
    in_chat: Mapped[Flag]
    # For a call from a signed-in browser: its `SignIn` and its tab name.
    sign_in_id: Mapped[int | None]
    tab: Mapped[str | None]


class Event(Base):
    """A message to all running processes, retained for a few minutes."""

    __tablename__ = "events"
    __table_args__ = AUTOINCREMENT_TABLE_ARGS

    id: Mapped[Id]
    created_at: Mapped[datetime] = mapped_column("at")
    kind: Mapped[str]
    player_id: Mapped[int | None]
    subject: Mapped[int | None]  # the ID of the related call, notice or chat line
    text: Mapped[str]


class Notice(Base):
    """A one-line message in a player's inbox."""

    __tablename__ = "notices"
    __table_args__ = AUTOINCREMENT_TABLE_ARGS

    id: Mapped[Id]
    player_id: Mapped[PlayerId] = mapped_column(index=True)
    about_id: Mapped[PlayerId | None] = mapped_column(index=True)  # a player named in `text`
    created_at: Mapped[datetime] = mapped_column("at")
    text: Mapped[str]
    urgent: Mapped[bool]  # shown even to a player who has muted notices
    read_at: Mapped[datetime | None]


class ChatLine(Base):
    __tablename__ = "chat_lines"
    __table_args__ = AUTOINCREMENT_TABLE_ARGS

    id: Mapped[Id]
    player_id: Mapped[PlayerId] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column("at")
    text: Mapped[str]


class Registration(Base):
    """One row if the door is registered, else none."""

    __tablename__ = "registration"

    bbs: Mapped[str] = mapped_column(primary_key=True)
    sysop: Mapped[str]
    created_at: Mapped[datetime] = mapped_column("at")


class News(Base):
    __tablename__ = "news"

    id: Mapped[Id]
    created_at: Mapped[datetime] = mapped_column("at")
    text: Mapped[str]


class SysopNote(Base):
    """A message from a caller to the sysop."""

    __tablename__ = "notes"

    id: Mapped[Id]
    player_id: Mapped[PlayerId] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column("at")
    text: Mapped[str]
    read: Mapped[bool] = mapped_column(default=False)


class AuditEntry(Base):
    __tablename__ = "audit"

    id: Mapped[Id]
    created_at: Mapped[datetime] = mapped_column("at")
    actor: Mapped[str]
    action: Mapped[str]
    # An id instead of a handle, so that a deleted player's handle is not retained.
    player_id: Mapped[PlayerId | None] = mapped_column(index=True)
    detail: Mapped[str]
    actor_id: Mapped[int | None]  # the actor's player id, if the sysop menu was used
