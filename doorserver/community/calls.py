"""The log of calls, whose open rows are who is online.

Who is on and who was, read once for all the callers who are looking.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from doorserver.community.events import EventKind, publish_event
from doorserver.db.models import Call, Event, Node, Player, PlayerStatus
from doorserver.utils.clock import MAX_CLOCK_SKEW
from doorserver.utils.errors import RequestError

HEARTBEAT_INTERVAL = timedelta(seconds=5)
# A node that has missed three heartbeats has crashed.
HEARTBEAT_TIMEOUT = 4 * HEARTBEAT_INTERVAL
# Far longer than any running process takes to read an event.
EVENT_RETENTION = timedelta(minutes=10)

CALL_SUPERSEDED_MESSAGE = "You have logged in somewhere else, so this call is over."


class Activity(NamedTuple):
    text: str
    in_chat: bool = False


class BrowserTab(NamedTuple):
    """The page, in a signed-in browser, that a call is made from."""

    sign_in_id: int
    name: str  # which the page makes up


class CallSummary(NamedTuple):
    player: str
    transport: str
    activity: str
    address: str | None
    since: datetime
    node: str


_CALL_SUMMARIES_QUERY = select(
    Player.handle, Call.transport, Call.activity, Call.address, Call.started_at, Call.node
).join(Player, Player.id == Call.player_id)


def begin_call(
    db: Session,
    now: datetime,
    player_id: int,
    node: str,
    transport: str,
    address: str | None,
    tab: BrowserTab | None = None,
) -> int:
    """Make this the player's current call. An earlier one, which may be a dead line, ends."""
    player = db.get_one(Player, player_id)
    if player.status != PlayerStatus.ACTIVE:
        raise RequestError("This account cannot log in.")
    disconnect_player(db, now, player, CALL_SUPERSEDED_MESSAGE)
    call = Call(
        player_id=player_id,
        node=node,
        transport=transport,
        address=address,
        activity="Logging in",
        started_at=now,
    )
    if tab:
        call.sign_in_id, call.tab = tab
    db.add(call)
    db.flush()
    player.call_id, player.last_call_at = call.id, now
    return call.id


def get_reconnect_block_reason(
    db: Session, now: datetime, player_id: int, tab: BrowserTab
) -> str | None:
    """Why a page that lost its line must not call back by itself: its call was ended for it
    while it could not hear, or the player is on somewhere else."""
    theirs = select(Call).filter_by(player_id=player_id).order_by(Call.id.desc()).limit(1)
    last = db.scalar(theirs.filter_by(tab=tab.name))
    if last:
        told = select(Event.text).filter_by(kind=EventKind.HANG_UP, subject=last.id)
        if disconnect_message := db.scalar(told.limit(1)):
            return disconnect_message
    current = db.scalar(theirs.where(_build_active_call_filter(now)))
    return CALL_SUPERSEDED_MESSAGE if current and current is not last else None


def end_call(db: Session, now: datetime, player_id: int, call_id: int) -> None:
    db.execute(update(Call).where(Call.id == call_id, Call.ended_at.is_(None)).values(ended_at=now))
    db.execute(
        update(Player).where(Player.id == player_id, Player.call_id == call_id).values(call_id=None)
    )


def end_orphaned_call(
    db: Session, now: datetime, player_id: int, node: str, active_call_id: int | None
) -> None:
    """End a player's call that is stored as this node's, unless it is the `live` one."""
    current = select(Call).join(Player, Player.call_id == Call.id).where(Player.id == player_id)
    if (call := db.scalar(current)) and call.node == node and call.id != active_call_id:
        end_call(db, now, player_id, call.id)


def disconnect_player(db: Session, now: datetime, player: Player, disconnect_message: str) -> bool:
    """End a player's call in whichever process has it. It can store no move after this."""
    call_id = player.call_id
    if call_id is None:
        return False
    end_call(db, now, player.id, call_id)
    publish_event(
        db, now, EventKind.HANG_UP, disconnect_message, player_id=player.id, subject=call_id
    )
    return True


def store_activities(db: Session, activities: Mapping[int, Activity]) -> None:
    for activity in set(activities.values()):
        doing = Call.id.in_([call for call, each in activities.items() if each == activity])
        values = {"activity": activity.text, "in_chat": activity.in_chat}
        db.connection().execute(update(Call).where(doing).values(values))


def list_online_calls(
    db: Session, now: datetime, *filters: ColumnElement[bool]
) -> list[CallSummary]:
    query = _CALL_SUMMARIES_QUERY.where(_build_active_call_filter(now), *filters).order_by(Call.id)
    return [CallSummary(*row) for row in db.execute(query)]


def count_online_calls(db: Session, now: datetime) -> int:
    return (
        db.scalar(select(func.count()).select_from(Call).where(_build_active_call_filter(now))) or 0
    )


def is_player_online(db: Session, now: datetime, player_id: int) -> bool:
    theirs = select(Call.id).where(Call.player_id == player_id, _build_active_call_filter(now))
    return db.scalar(theirs) is not None


def _build_active_call_filter(now: datetime) -> ColumnElement[bool]:
    """A call that a crashed process left open is not."""
    return Call.ended_at.is_(None) & Call.node.in_(
        select(Node.name).where(_build_running_node_filter(now))
    )


def _build_running_node_filter(now: datetime) -> ColumnElement[bool]:
    """Not one that crashed while the clock was ahead."""
    return (Node.seen_at > now - HEARTBEAT_TIMEOUT) & (Node.seen_at < now + MAX_CLOCK_SKEW)


def list_last_callers(db: Session, limit: int) -> list[CallSummary]:
    query = (
        _CALL_SUMMARIES_QUERY.where(Call.ended_at.is_not(None))
        .order_by(Call.id.desc())
        .limit(limit)
    )
    return [CallSummary(*row) for row in db.execute(query)]


def list_running_nodes(db: Session, now: datetime) -> list[Node]:
    return list(db.scalars(select(Node).where(_build_running_node_filter(now))))


def update_heartbeat(db: Session, now: datetime, node_name: str, command: str) -> None:
    node = db.get(Node, node_name) or Node(name=node_name, command=command, started_at=now)
    # By the last report's time, or a clock that jumps ahead would take events not yet heard.
    old = min(node.seen_at or now, now) - EVENT_RETENTION
    node.seen_at = now
    db.add(node)
    # With all that came before, some of which a wrong clock may have dated later.
    newest_old = select(func.max(Event.id)).where(Event.at < old).scalar_subquery()
    db.connection().execute(delete(Event).where(Event.id <= newest_old))


def unregister_node(db: Session, ended_at: datetime, node_name: str) -> None:
    """Forget a process that has stopped or crashed, and end the calls that it left open."""
    db.execute(
        update(Call)
        .where(Call.node == node_name, Call.ended_at.is_(None))
        .values(ended_at=ended_at)
    )
    db.execute(delete(Node).where(Node.name == node_name))


LAST_CALLERS_LIMIT = 55  # five pages


class OnlineList(NamedTuple):
    online_calls: list[CallSummary]  # the longest on first
    index_by_handle: dict[str, int]  # where in that list each handle is
    chat_calls: list[CallSummary]
    last_callers: list[CallSummary]


def read_online_list(db: Session, now: datetime) -> OnlineList:
    online = list_online_calls(db, now)
    places = {call.player: place for place, call in enumerate(online)}
    chatting = list_online_calls(db, now, Call.in_chat.is_(True))
    return OnlineList(online, places, chatting, list_last_callers(db, LAST_CALLERS_LIMIT))
