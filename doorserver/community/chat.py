"""The chat room. Its lines are in the database, so callers of every process share it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from doorserver.community.calls import Activity, OnlineList
from doorserver.community.events import EventBus, EventKind
from doorserver.community.presence import OnlinePlayer, Presence
from doorserver.db.announcements import publish_message
from doorserver.db.cached_queries import CachedQuery
from doorserver.db.database import Database
from doorserver.db.json_rows import JsonRowsAggregate
from doorserver.db.locks import lock_events
from doorserver.db.models import ChatLine, Event, Player, PlayerStatus
from doorserver.settings import Limits
from doorserver.terminal.text import format_count, sanitize_text, to_plain_text
from doorserver.utils.clock import EPOCH, MILLISECOND, Clock
from doorserver.utils.errors import RequestError

HISTORY_LINE_COUNT = 100  # lines that a caller can scroll back through
# After a change, participants are woken one at a time, so that a full room does not delay moves.
WAKEUP_INTERVAL_SECONDS = 0.04
MAX_WAKEUP_DELAY_SECONDS = 1.0

_CHAT_TOPIC = ChatLine.__tablename__
_oldest_counted_line = (
    select(ChatLine.created_at)
    .where(
        ChatLine.player_id == bindparam("player_id"),
        ChatLine.created_at > bindparam("window_start"),
        ChatLine.created_at <= bindparam("now"),
    )
    .order_by(ChatLine.id.desc())
    .offset(bindparam("offset"))
    .limit(1)
)
_SENDER_QUERY = select(Player.muted, Player.status, _oldest_counted_line.scalar_subquery()).where(
    Player.id == bindparam("player_id")
)
_LINE_INSERT = insert(ChatLine).values(created_at=bindparam("now"))
_latest_lines = (
    select(ChatLine.id, ChatLine.created_at, Player.handle, ChatLine.text)
    .join(Player, Player.id == ChatLine.player_id)
    .order_by(ChatLine.id.desc())
    .limit(HISTORY_LINE_COUNT)
    .subquery()
)
_HISTORY_QUERY = select(JsonRowsAggregate(*_latest_lines.c))


class ChatMessage(NamedTuple):
    sent_at: datetime
    player: str
    text: str


def post_chat_message(
    db: Session, now: datetime, player_id: int, text: str, limits: Limits
) -> None:
    """Store `text` as a chat line, and announce it to other processes.

    Raise `RequestError` if the player is muted or exceeds `limits`. The rate limit is per player,
    so it holds across calls and processes.
    """
    connection = db.connection()
    window = timedelta(seconds=limits.chat_seconds)
    parameters = {
        "player_id": player_id,
        "window_start": now - window,
        "now": now,
        "offset": limits.chat_lines - 1,
    }
    is_muted, status, oldest_sent_at = connection.execute(_SENDER_QUERY, parameters).one()
    text = to_plain_text(sanitize_text(text))
    if is_muted or status != PlayerStatus.ACTIVE:
        raise RequestError("The sysop has muted you: you can read here, but not speak.")
    if not 1 <= len(text) <= limits.chat_line_length:
        raise RequestError(f"A line has 1 to {limits.chat_line_length:,} characters.")
    if oldest_sent_at:
        delay_text = format_count(ceil((oldest_sent_at + window - now).total_seconds()), "second")
        raise RequestError(f"Not so fast: you can send that in {delay_text}.")
    lock_events(connection)  # so that lines commit in id order
    connection.execute(_LINE_INSERT, {"player_id": player_id, "now": now, "text": text})
    publish_message(connection, _CHAT_TOPIC)


def read_chat_history(db: Session) -> tuple[ChatMessage, ...]:
    """Return the last `HISTORY_LINE_COUNT` messages, oldest first."""
    rows = sorted(db.connection().scalars(_HISTORY_QUERY).one())
    return tuple(_build_message(sent_at_ms, player, text) for _, sent_at_ms, player, text in rows)


@lru_cache(maxsize=2 * HISTORY_LINE_COUNT)
def _build_message(sent_at_ms: int, player: str, text: str) -> ChatMessage:
    """Return a shared message, since successive histories differ by only a line or two."""
    return ChatMessage(EPOCH + MILLISECOND * sent_at_ms, player, text)


class ChatRoom:
    """A process's view of the chat room. All local participants share one cached history."""

    def __init__(
        self,
        database: Database,
        events: EventBus,
        presence: Presence,
        clock: Clock,
        get_limits: Callable[[], Limits],
    ) -> None:
        self._database = database
        self._presence = presence
        self._clock = clock
        self._get_limits = get_limits
        self._local_handles: dict[OnlinePlayer, str] = {}
        self._participants: list[str] = []
        self._participants_source: OnlineList | None = None  # None if `_participants` is stale
        self._subscription = ExitStack()  # open while there is a local participant
        self._wakeup_queue: dict[OnlinePlayer, None] = {}  # an ordered set
        self._wakeup_timer: asyncio.TimerHandle | None = None
        self.history = CachedQuery(
            lambda: database.run_read(read_chat_history), database.changes, [_CHAT_TOPIC]
        )
        events.add_listener(EventKind.CHAT, self._on_chat_changed)
        events.add_listener(EventKind.RENAMED, self._on_player_renamed)

    @contextmanager
    def join_room(self, online_player: OnlinePlayer, handle: str) -> Iterator[None]:
        """Add `online_player` for the duration of the block, and wake its reader on changes."""
        self._presence.set_activity(online_player, Activity("In the chat room", in_chat=True))
        if not self._local_handles:
            self.history.mark_stale()
            self._subscription.enter_context(
                self._database.changes.subscribe(
                    _CHAT_TOPIC, lambda _payload: self._reload_history(), self._reload_history
                )
            )
        self._local_handles[online_player] = handle
        self._wake_participants()
        try:
            yield
        finally:
            del self._local_handles[online_player]
            self._wakeup_queue.pop(online_player, None)
            if not self._local_handles:
                self._subscription.close()
            self._wake_participants()

    def list_participants(self, online_list: OnlineList) -> list[str]:
        """Return the sorted handles of local participants and of remote ones in `online_list`."""
        if online_list is not self._participants_source:
            remote_handles = [
                call.player for call in online_list.chat_calls if call.node != self._presence.node
            ]
            self._participants = sorted(
                {*self._local_handles.values(), *remote_handles}, key=str.casefold
            )
            self._participants_source = online_list
        return self._participants

    async def post_message(self, player_id: int, text: str) -> None:
        await self._database.run_write_for_players(
            [player_id], post_chat_message, self._clock(), player_id, text, self._get_limits()
        )
        self._reload_history()

    async def _on_chat_changed(self, _event: Event) -> None:
        self._reload_history()

    async def _on_player_renamed(self, event: Event) -> None:
        for online_player in self._local_handles:
            if online_player.player_id == event.player_id:
                self._local_handles[online_player] = event.text
        await self._on_chat_changed(event)

    def _reload_history(self) -> None:
        self.history.mark_stale()
        self._wake_participants()

    def _wake_participants(self) -> None:
        self._participants_source = None
        self._wakeup_queue.update(dict.fromkeys(self._local_handles))
        if self._wakeup_timer is None:
            self._wake_next_participant()

    def _wake_next_participant(self) -> None:
        self._wakeup_timer = None
        if self._wakeup_queue:
            online_player = next(iter(self._wakeup_queue))
            del self._wakeup_queue[online_player]
            online_player.caller.wake_reader()
            self._wakeup_timer = asyncio.get_running_loop().call_later(
                min(WAKEUP_INTERVAL_SECONDS, MAX_WAKEUP_DELAY_SECONDS / len(self._local_handles)),
                self._wake_next_participant,
            )
