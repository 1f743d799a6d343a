"""Messages between the sysop and callers: broadcasts, lobby news and notes."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.community.calls import count_online_calls
from doorserver.community.events import EventKind, publish_event
from doorserver.community.notices import create_notice
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import News, Player, SysopNote
from doorserver.terminal.validation import validate_line
from doorserver.utils.errors import RequestError

# The longest text that always fits in the lobby's news box.
MAX_MESSAGE_LENGTH = 240


def broadcast_message(db: Session, now: datetime, text: str) -> int:
    """Send `text` to every online player, and return the number of recipients."""
    text = validate_line(text, "message", MAX_MESSAGE_LENGTH)
    publish_event(db, now, EventKind.BROADCAST, text)
    record_audit_entry(db, now, "broadcast", text)
    return count_online_calls(db, now)


def post_news(db: Session, now: datetime, text: str) -> News:
    news = News(created_at=now, text=validate_line(text, "news", MAX_MESSAGE_LENGTH))
    db.add(news)
    db.flush()
    record_audit_entry(db, now, "news post", f"#{news.id} {news.text}")
    return news


def list_news(db: Session) -> list[dict[str, Any]]:
    newest_first = db.scalars(select(News).order_by(News.id.desc()))
    return [{"id": news.id, "posted": news.created_at, "text": news.text} for news in newest_first]


def remove_news(db: Session, now: datetime, news_id: int) -> News:
    news = db.get(News, news_id)
    if news is None:
        raise RequestError(f"There is no news item {news_id}. `doorserver news` lists them.")
    db.delete(news)
    record_audit_entry(db, now, "news remove", f"#{news.id} {news.text}")
    return news


def list_notes(db: Session, read_note_limit: int) -> list[dict[str, Any]]:
    """Return every unread note and the latest `read_note_limit` read notes, oldest first."""
    query = select(SysopNote, Player.handle).join(Player).order_by(SysopNote.id.desc())
    rows = [
        *db.execute(query.where(~SysopNote.read)),
        *db.execute(query.where(SysopNote.read).limit(read_note_limit)),
    ]
    notes = [
        {
            "id": note.id,
            "new": not note.read,
            "sent": note.created_at,
            "player": handle,
            "text": note.text,
        }
        for note, handle in rows
    ]
    return sorted(notes, key=lambda note: note["id"])


def mark_notes_read(db: Session, now: datetime, note_ids: Collection[int]) -> None:
    for note_id in note_ids:
        if note := db.get(SysopNote, note_id):
            note.read = True
    record_audit_entry(db, now, "feedback read", " ".join(f"#{note_id}" for note_id in note_ids))


def reply_to_note(db: Session, now: datetime, note_id: int, text: str) -> Player:
    """Send `text` to the note's author, mark the note read, and return the author."""
    note = db.get(SysopNote, note_id)
    if note is None:
        raise RequestError(f"There is no note {note_id}. `doorserver feedback` lists them.")
    text = validate_line(text, "reply", MAX_MESSAGE_LENGTH)
    note.read = True
    create_notice(db, now, note.player_id, f"The sysop replies: {text}", urgent=True)
    record_audit_entry(db, now, "feedback reply", f"#{note.id} {text}", note.player_id)
    return db.get_one(Player, note.player_id)
