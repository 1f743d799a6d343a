"""The rules of a duel, in which each player plays the same deal against a shared time limit.

This module reads no clock. Each timestamp is a parameter, in seconds from an arbitrary origin.
"""

import json
import secrets
from collections import deque
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Self

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Deal, DealPolicy, IllegalMove, Move, Strength
from doorserver.tournament.deals.shuffle import find_vetted_deal
from doorserver.tournament.house.players import play_deal
from doorserver.tournament.months.lifecycle import SECRET_BYTES

DUEL_SECONDS = 300
HAND_OVER_MESSAGE = "Your hand is over."
_DEAL_POLICY: DealPolicy = "fair"
_HOUSE_HAND_INDEX = 0


class DuelDeal(NamedTuple):
    deal: Deal
    house_moves: tuple[Move, ...] = ()  # the house player's timed moves, if there is one

    def encode(self) -> str:
        return json.dumps(self)

    @classmethod
    def decode(cls, text: str) -> Self:
        (cards, variant), house_moves = json.loads(text)
        return cls(Deal(tuple(cards), variant), tuple(Move(*move) for move in house_moves))


def generate_duel_deal(game: AnyGame, strength: Strength | None) -> DuelDeal:
    """Generate a deal, with the house's moves if `strength` is given.

    This can take seconds, so run it in a worker process.
    """
    variant = game.rules.variant(_DEAL_POLICY)
    secret = secrets.token_bytes(SECRET_BYTES)
    vetted_deal = find_vetted_deal(
        game.rules, game.solver, variant, _DEAL_POLICY, secret, (game.code, date.min, 0)
    )
    deal = Deal(vetted_deal.cards, variant)
    return DuelDeal(deal, play_deal(game, deal, strength).moves if strength else ())


@dataclass(slots=True)
class DuelHand:
    state: Any
    move_count: int = 0
    is_stopped: bool = False  # by its player, or by the time limit
    has_scored: bool = False  # remains true if penalties reduce the points to 0

    @property
    def is_finished(self) -> bool:
        return self.is_stopped or self.state.over


class Duel:
    """The hands of a duel. If `has_house_player` is true, the first hand is the house's."""

    def __init__(
        self,
        game: AnyGame,
        duel_deal: DuelDeal,
        player_count: int,
        now: float,
        has_house_player: bool,
    ) -> None:
        self._rules = game.rules
        self._started_at = now
        self._has_house_player = has_house_player
        self.ends_at = now + DUEL_SECONDS
        self.hands = [DuelHand(game.rules.start(duel_deal.deal)) for _ in range(player_count)]
        self._house_moves = deque(
            move for move in duel_deal.house_moves if move.elapsed < DUEL_SECONDS * 1000
        )

    @property
    def next_event_time(self) -> float:
        """The time of the house's next move, or else `ends_at`."""
        pending_moves = self._house_moves
        return self._started_at + pending_moves[0].elapsed / 1000 if pending_moves else self.ends_at

    def check_move(self, player_index: int, text: str, now: float) -> None:
        """Raise `IllegalMove` if `play_move` would."""
        self._rules.play(self.hands[player_index].state, self._build_move(player_index, text, now))

    def play_move(self, player_index: int, text: str, now: float) -> Move:
        """Apply and return the move `text` at time `now`, or raise `IllegalMove`."""
        move = self._build_move(player_index, text, now)
        self._apply_move(player_index, move)
        return move

    def advance_to(self, now: float) -> None:
        """Apply the house's moves that are due by `now`, and stop every hand after `ends_at`."""
        while self._house_moves and self.next_event_time <= now:
            self._apply_move(_HOUSE_HAND_INDEX, self._house_moves.popleft())
        if self._has_house_player and not self._house_moves:
            self.hands[_HOUSE_HAND_INDEX].is_stopped = True
        if now >= self.ends_at:
            for hand in self.hands:
                hand.is_stopped = True

    def _build_move(self, player_index: int, text: str, now: float) -> Move:
        if self.hands[player_index].is_finished or now >= self.ends_at:
            raise IllegalMove(HAND_OVER_MESSAGE)
        return Move(text, round((now - self._started_at) * 1000))

    def _apply_move(self, player_index: int, move: Move) -> None:
        hand = self.hands[player_index]
        hand.state = self._rules.play(hand.state, move)
        hand.move_count += 1
        if hand.state.points > 0:
            hand.has_scored = True
