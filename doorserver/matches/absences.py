"""Detection of attendees whose own process cannot log their departure.

That process has crashed, or the player was banned or deleted and so cannot return to their seat.
"""

import asyncio
from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.community.calls import list_active_call_ids
from doorserver.db.database import Database
from doorserver.db.models import Call, Player, PlayerStatus
from doorserver.matches.match import ActionKind, Match
from doorserver.matches.replica import MatchReplica
from doorserver.matches.seats import Attendee
from doorserver.utils.clock import Clock

_TOPICS = (Call.__tablename__, f"{Player.__tablename__}.status")


class AbsenceMonitor:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._checked_inputs: object = None

    async def check_attendees(self, replicas: Iterable[MatchReplica[Match]]) -> None:
        """Log the departures of the attendees that this process does not serve.

        Run no query unless those attendees, the calls or the players' statuses have changed.
        """
        entries = [
            (replica, attendee, attendee.is_connected)
            for replica in replicas
            for attendee in replica.match.attendees.values()
            if attendee.call_id not in replica.subscribers
        ]
        attendees = [attendee for _, attendee, _ in entries]
        inputs = (
            self._database.changes.get_version(_TOPICS),
            [(attendee, is_connected) for _, attendee, is_connected in entries],
        )
        if not entries or inputs == self._checked_inputs:
            self._checked_inputs = inputs
            return
        active_call_ids, barred_player_ids = await self._database.run_read(
            _read_statuses, self._clock(), attendees
        )
        writes = []
        for replica, attendee, is_connected in entries:
            if attendee.player_id in barred_player_ids:
                writes.append(replica.submit_action(ActionKind.LEAVE, attendee))
            elif is_connected and attendee.call_id not in active_call_ids:
                writes.append(replica.submit_action(ActionKind.DISCONNECT, attendee))
        self._checked_inputs = inputs
        if writes:
            await asyncio.wait(writes)


def _read_statuses(
    db: Session, now: datetime, attendees: Collection[Attendee]
) -> tuple[set[int], set[int]]:
    """Return the ids of the attendees' active calls, and of their banned or deleted players."""
    barred_players = select(Player.id).where(
        Player.id.in_([attendee.player_id for attendee in attendees]),
        Player.status.in_([PlayerStatus.BANNED, PlayerStatus.DELETED]),
    )
    call_ids = [attendee.call_id for attendee in attendees]
    return set(list_active_call_ids(db, now, call_ids)), set(db.scalars(barred_players))
