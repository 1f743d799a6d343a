"""The rules of Triple Take: moves and scoring."""

from typing import NamedTuple

from doorserver.games.triple_take.cards import NO_CARD, PACK, SLOT_KEYS, Grid
from doorserver.kit import (
    TRIPLE_SIZE,
    Deal,
    DealPolicy,
    IllegalMove,
    Move,
    Rules,
    SlotIndices,
    UnreadableMove,
)

CLASSIC_VARIANT = "classic"
STEADY_VARIANT = "steady"
#: The move for the OVER? button. Every other move is the keys of three slots, in any order.
OVER_MOVE = "over"

TRIPLE_POINTS = 300
MAX_SPEED_BONUS = 200
SPEED_BONUS_DECAY_PER_SECOND = 5
WRONG_CLAIM_PENALTY = 100
CLEAR_BONUS = 5_000


class TripleTakeState(NamedTuple):
    grid: Grid
    score: int = 0  # may be negative
    changed_at_ms: int = 0  # when the board last changed, in milliseconds since the deal
    called_over: bool = False

    @property
    def points(self) -> int:
        return max(0, self.score)

    @property
    def won(self) -> bool:
        return not self.grid.face_up_count

    @property
    def over(self) -> bool:
        return self.called_over or self.won

    def compute_speed_bonus(self, elapsed_ms: int) -> int:
        # If the clock steps backwards, the bonus must not exceed `MAX_SPEED_BONUS`.
        seconds = max(0, elapsed_ms - self.changed_at_ms) // 1000
        return max(0, MAX_SPEED_BONUS - SPEED_BONUS_DECAY_PER_SECOND * seconds)


def parse_slot_keys(text: str) -> SlotIndices:
    """Return the sorted slot indices for the three keys in `text`, or raise `UnreadableMove`."""
    slot_indices = tuple(sorted({SLOT_KEYS.find(key) for key in text}))
    if len(text) != TRIPLE_SIZE or len(slot_indices) != TRIPLE_SIZE or slot_indices[0] < 0:
        raise UnreadableMove(
            f"{text!r} is neither {OVER_MOVE!r} nor three different keys of {SLOT_KEYS}."
        )
    return slot_indices


class TripleTakeRules(Rules[TripleTakeState]):
    pack = PACK

    def variant(self, policy: DealPolicy) -> str:
        return CLASSIC_VARIANT if policy == "raw" else STEADY_VARIANT

    def start(self, deal: Deal) -> TripleTakeState:
        if deal.variant not in ("", CLASSIC_VARIANT, STEADY_VARIANT):
            raise ValueError(
                f"The deck is {CLASSIC_VARIANT} or {STEADY_VARIANT}, not {deal.variant!r}."
            )
        return TripleTakeState(
            Grid.from_card_codes(deal.cards, steady=deal.variant == STEADY_VARIANT)
        )

    def play(self, state: TripleTakeState, move: Move) -> TripleTakeState:
        slot_indices = None if move.text == OVER_MOVE else parse_slot_keys(move.text)
        if state.over:
            raise IllegalMove("This hand is over.")
        if slot_indices is None:
            if not state.grid.is_stuck:
                raise IllegalMove("Not yet: there is still a triple here.")
            return state._replace(called_over=True)
        for slot_index in slot_indices:
            if state.grid.cards[slot_index] == NO_CARD:
                raise IllegalMove(f"There is no card at {SLOT_KEYS[slot_index].upper()}.")
        if not state.grid.has_triple_at(slot_indices):
            return state._replace(score=state.score - WRONG_CLAIM_PENALTY)
        grid = state.grid.take_cards(slot_indices)
        earned_points = TRIPLE_POINTS + state.compute_speed_bonus(move.elapsed)
        if not grid.face_up_count:
            earned_points += CLEAR_BONUS
        return TripleTakeState(grid, state.score + earned_points, move.elapsed)
