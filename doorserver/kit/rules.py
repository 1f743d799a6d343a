"""Interfaces for a game's rules and solver. Both must be pure: no clock, randomness or I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import accumulate
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

DealPolicy = Literal["fair", "winnable", "raw"]


class IllegalMove(Exception):
    """A move that the rules reject. The player sees the message and is not penalized."""


class UnreadableMove(ValueError):
    """Move text that the game cannot parse."""


class Deal(NamedTuple):
    cards: tuple[str, ...]
    variant: str = ""


class Move(NamedTuple):
    """A stored move: a short token with no white space, and its time."""

    text: str
    elapsed: int = 0  # milliseconds since the deal


class GameState(Protocol):
    """The attributes that the server reads from a game's immutable, picklable state."""

    @property
    def points(self) -> int:
        """The score if the hand ended now. It is never negative."""

    @property
    def won(self) -> bool:
        """Whether the hand has earned a free hand. A won hand is also over."""

    @property
    def over(self) -> bool: ...


State = TypeVar("State", bound=GameState)


class Rules(ABC, Generic[State]):
    #: Every card, as a token with no white space. The order is irrelevant.
    pack: tuple[str, ...]

    @abstractmethod
    def start(self, deal: Deal) -> State: ...

    @abstractmethod
    def play(self, state: State, move: Move) -> State:
        """Return the state after `move`. Raise `IllegalMove` or `UnreadableMove` to reject it."""

    def variant(self, policy: DealPolicy) -> str:
        """Return the rules variant for a tournament with the deal policy `policy`."""
        return ""

    def read_card(self, word: str) -> str:
        """Return the pack's spelling of the typed card `word`, or `word` if none matches."""
        spellings = {card.casefold(): card for card in self.pack}
        return word if word in self.pack else spellings.get(word.casefold(), word)

    def replay(self, deal: Deal, moves: Iterable[Move]) -> State:
        state = self.start(deal)
        for move in moves:
            state = self.play(state, move)
        return state

    def states(self, deal: Deal, moves: Iterable[Move]) -> tuple[State, ...]:
        """Return the state before each of `moves`, followed by the final state."""
        return tuple(accumulate(moves, self.play, initial=self.start(deal)))


class Solution(NamedTuple):
    par: int  # the whole hand's result, including points scored before `line`
    proved: bool  # if false, `par` is only a lower bound
    line: tuple[str, ...]  # the moves that achieve `par`


class Solver(ABC, Generic[State]):
    """A search for the best result of a deal with all cards known.

    Its budget must be counted in positions, not seconds, so that every machine accepts the same
    deals.
    """

    #: The unit of par.
    unit = "points"

    @abstractmethod
    def solve(self, state: State) -> Solution:
        """Return the best result reachable from `state`, which may be mid-hand."""

    def measure(self, state: State) -> int:
        """Return the result of `state` so far, in `unit`."""
        return state.points

    def compute_points_left(self, state: State, result: int) -> int | None:
        """Return the points gained between `state` and a final `result`, in `unit`, or None.

        The coach caps the cost of a mistake with this. Override it if `unit` is not points.
        """
        return result - self.measure(state) if self.unit == "points" else None

    def vet(self, state: State, policy: DealPolicy) -> Solution | None:
        """Return the solution of a new deal, or None if `policy` rejects it.

        The `raw` policy must accept every deal.
        """
        return self.solve(state)
