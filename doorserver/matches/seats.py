"""The people at a match: its attendees and seats, and the calls that this process serves."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Subscriber:
    """A call on this process that follows a match or the list. `wake` triggers its redraw."""

    player_id: int
    call_id: int
    name: str
    wake: Callable[[], None]
    last_outcome: object = None  # of the call's latest action, from `Match.apply_action`


@dataclass(eq=False, slots=True)
class Attendee:
    """A player or spectator who has joined a match from any process, and has not left it."""

    player_id: int
    call_id: int
    name: str
    reserved_until: float | None = None  # on the match's clock; set while disconnected

    @property
    def is_connected(self) -> bool:
        return self.reserved_until is None


@dataclass(eq=False, slots=True)
class Seat:
    name: str
    player_id: int | None  # None for the computer
    attendee: Attendee | None = None  # None for the computer, and for a player who has left
    is_ready: bool = False
    win_count: int = 0  # in this match, across rematches

    @property
    def is_away(self) -> bool:
        """Whether the seat's player has left or is disconnected."""
        return self.player_id is not None and not (self.attendee and self.attendee.is_connected)
