"""A player's inbox notices, the board's news, and notes to the sysop."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from doorserver.community.events import EventKind, publish_event
from doorserver.db.database import Database
from doorserver.db.models import News, Notice, SysopNote
from doorserver.utils.clock import Clock

NOTICE_TOPICS = (Notice.__tablename__,)
NEWS_TOPICS = (News.__tablename__,)


class NoticeInfo(NamedTuple):
    """The columns of a `Notice` row at the time it was read."""

    id: int
    created_at: datetime
    text: str
    urgent: bool
    read_at: datetime | None

    @classmethod
    def from_row(cls, row: Notice) -> Self:
        return cls(row.id, row.created_at, row.text, row.urgent, row.read_at)


def create_notice(
    db: Session,
    now: datetime,
    player_id: int,
    text: str,
    *,
    urgent: bool = False,
    about_id: int | None = None,
) -> None:
    """Add `text` to the inbox of `player_id`, and publish a `NOTICE` event.

    An `urgent` notice is shown even if the player has muted notices. `about_id` is the id of a
    player named in `text`.
    """
    notice = Notice(
        player_id=player_id, created_at=now, text=text, urgent=urgent, about_id=about_id
    )
    db.add(notice)
    db.flush()
    publish_event(db, now, EventKind.NOTICE, player_id=player_id, subject=notice.id)


def rewrite_notice(db: Session, now: datetime, notice: Notice, text: str, about_id: int) -> None:
    """Replace the text of `notice`, and mark it unread. A call that has shown it does not again."""
    notice.text = text
    notice.about_id = about_id
    notice.read_at = None
    publish_event(db, now, EventKind.NOTICE, player_id=notice.player_id, subject=notice.id)


def list_notices(db: Session, player_id: int, *filters: ColumnElement[bool]) -> list[NoticeInfo]:
    """Return the player's notices that match `filters`, newest first."""
    query = select(Notice).where(Notice.player_id == player_id, *filters)
    return [NoticeInfo.from_row(row) for row in db.scalars(query.order_by(Notice.id.desc()))]


def list_unread_notices(db: Session, player_id: int) -> list[NoticeInfo]:
    return list_notices(db, player_id, Notice.read_at.is_(None))


def mark_notices_read(db: Session, now: datetime, notice_ids: Collection[int]) -> None:
    db.execute(update(Notice).where(Notice.id.in_(notice_ids)).values(read_at=now))


@dataclass(frozen=True)
class MessagesApi:
    """Asynchronous access to one player's notices and notes, and to the news."""

    database: Database
    clock: Clock
    player_id: int

    async def list_notices(self) -> list[NoticeInfo]:
        return await self.database.run_read(list_notices, self.player_id)

    async def list_unread_notices(self) -> list[NoticeInfo]:
        return await self.database.run_read(list_unread_notices, self.player_id)

    async def mark_notices_read(self, displayed_notices: list[NoticeInfo]) -> None:
        if notice_ids := [notice.id for notice in displayed_notices if notice.read_at is None]:
            await self.database.run_write_for_players(
                [self.player_id], mark_notices_read, self.clock(), notice_ids
            )

    async def list_news(self, limit: int) -> list[str]:
        query = select(News.text).order_by(News.id.desc()).limit(limit)
        return await self.database.run_read(lambda db: list(db.scalars(query)))

    async def count_unread_notes(self) -> int:
        """Count this player's notes that the sysop has not read."""
        query = select(func.count()).where(SysopNote.player_id == self.player_id, ~SysopNote.read)
        return await self.database.run_read(lambda db: db.scalars(query).one())

    async def send_note(self, text: str) -> None:
        note = SysopNote(player_id=self.player_id, created_at=self.clock(), text=text)
        await self.database.run_write_for_players([self.player_id], lambda db: db.add(note))
