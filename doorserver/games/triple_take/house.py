"""Triple Take's house players and coach.

All three players simulate a human's search for a triple, which takes a random time that grows with
the difficulty of the grid. Each has its own `SearchProfile`. The Tortoise stops if a search exceeds
`TORTOISE_TIMEOUT_SECONDS`. The Falcon counts cards, and in the endgame takes the triple that is
most likely to clear them all.
"""

from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

from doorserver.games.triple_take.cards import (
    NO_CARD,
    PACK,
    PROPERTIES_BY_CARD,
    Grid,
    find_mismatches,
    format_slot_keys,
)
from doorserver.games.triple_take.rules import (
    MAX_SPEED_BONUS,
    OVER_MOVE,
    WRONG_CLAIM_PENALTY,
    TripleTakeState,
    parse_slot_keys,
)
from doorserver.games.triple_take.solver import TripleTakeSolver
from doorserver.kit import House, Mistake, SearchProfile, SlotIndices, Step, Strength

# The least time in which a person can read new cards and press three keys. It also exceeds a race's
# grace period for stale picks.
MIN_SEARCH_SECONDS = 2.0
# The longest search, as a multiple of `SearchProfile.typical_seconds`.
MAX_SEARCH_TIME_FACTOR = 3.0
_MEAN_TRIPLE_COUNT = 2.8  # among twelve cards
# A search's difficulty rises with the number of properties in which the triple's cards differ, and
# falls with the number of triples in the grid.
_BASE_DIFFICULTY = 0.7
_DIFFICULTY_PER_DIFFERENCE = 0.1
_SCARCITY_EXPONENT = 0.35
_SEARCH_TIME_LOG_SIGMA = 0.4  # the standard deviation of the log of the search time

TORTOISE_TIMEOUT_SECONDS = 48
# With at most `ENDGAME_DECK_SIZE` cards in the deck, the Falcon evaluates each triple over
# `SAMPLE_COUNT` random orders of them.
ENDGAME_DECK_SIZE = 9
SAMPLE_COUNT = 24
# The search budget for each sampled deck, in the estimate of what an early stop leaves.
STOP_SAMPLE_POSITION_BUDGET = 2_000

_SOLVER = TripleTakeSolver()
_STOP_SOLVER = TripleTakeSolver(STOP_SAMPLE_POSITION_BUDGET)


SEARCH_PROFILES = {
    Strength.TORTOISE: SearchProfile(24.0, 0.10),
    Strength.FOX: SearchProfile(12.0, 0.06),
    Strength.FALCON: SearchProfile(6.0, 0.03),
}


def simulate_triple_search(
    grid: Grid, profile: SearchProfile, rng: Random
) -> tuple[SlotIndices, float]:
    """Return a claim, which may be wrong, and its search time in seconds.

    `grid` must contain a triple.
    """
    triples = list(grid.iter_triples())
    # People find triples of similar cards more often.
    weights = [1 / _count_differing_properties(grid, triple) for triple in triples]
    slot_indices = rng.choices(triples, weights)[0]
    difference_count = _count_differing_properties(grid, slot_indices)
    scarcity = (_MEAN_TRIPLE_COUNT / len(triples)) ** _SCARCITY_EXPONENT
    difficulty = (_BASE_DIFFICULTY + _DIFFICULTY_PER_DIFFERENCE * difference_count) * scarcity
    time_factor = difficulty * rng.lognormvariate(0, _SEARCH_TIME_LOG_SIGMA)
    seconds = profile.typical_seconds * min(MAX_SEARCH_TIME_FACTOR, time_factor)
    other_indices = [
        index
        for index, card in enumerate(grid.cards)
        if card != NO_CARD and index not in slot_indices
    ]
    if other_indices and rng.random() < profile.error_rate:
        slot_indices = (*slot_indices[:2], rng.choice(other_indices))
    return slot_indices, max(MIN_SEARCH_SECONDS, seconds)


class Sight(NamedTuple):
    """The part of a state that a player can see.

    The `repr` of this class seeds the house players, so renaming it or a field changes their play.
    """

    board: Grid  # with an empty `deck`
    deck: int  # the number of cards in the deck


class TripleTakeHouse(House[TripleTakeState, Sight]):
    bonus_advice = f"Most of its lead is speed: a quick triple earns up to {MAX_SPEED_BONUS} more."

    def see(self, state: TripleTakeState) -> Sight:
        return Sight(state.grid._replace(deck=b""), len(state.grid.deck))

    def play(self, seen: Sequence[Sight], strength: Strength, chance: Random) -> Iterator[Step]:
        board, deck_count = seen[-1]
        profile = SEARCH_PROFILES[strength]
        if board.is_stuck:
            yield Step(OVER_MOVE, profile.typical_seconds)
            return
        slot_indices, seconds = simulate_triple_search(board, profile, chance)
        if strength is Strength.TORTOISE and seconds > TORTOISE_TIMEOUT_SECONDS:
            return
        if (
            strength is Strength.FALCON
            and deck_count <= ENDGAME_DECK_SIZE
            and board.has_triple_at(slot_indices)
        ):
            mean_points = _compute_mean_points(_sample_full_grids(seen, chance), board)
            slot_indices = max(mean_points, key=mean_points.__getitem__)
        yield Step(format_slot_keys(slot_indices), seconds)

    def judge(self, seen: Sequence[Sight], move: str | None) -> Mistake | None:
        """Report a wrong claim, an early stop, or a suboptimal triple once the deck is empty.

        While the deck has cards, the choice between triples depends on hidden information.
        """
        board, deck_count = seen[-1]
        triples = list(board.iter_triples())
        if move == OVER_MOVE or not (move or triples):
            return None
        if not deck_count:
            triples.sort(key=lambda triple: -_compute_max_points(board, triple))
        better_move = format_slot_keys(triples[0]) if triples else OVER_MOVE
        if move is None:
            reason = f"The hand stops while {_format_key_labels(triples[0])} is still a triple."
            return Mistake(_estimate_points_left(seen), better_move, reason, bool(deck_count))
        slot_indices = parse_slot_keys(move)
        key_labels = _format_key_labels(slot_indices)
        if not board.has_triple_at(slot_indices):
            cards = (board.cards[slot_index] for slot_index in slot_indices)
            name, pair_value, odd_value = find_mismatches(*cards)[0]
            values = f"{pair_value}, {pair_value} and {odd_value}"
            reason = f"{key_labels} is no triple: its {name}s are {values}."
            return Mistake(WRONG_CLAIM_PENALTY, better_move, reason, is_average=False)
        if deck_count:
            return None
        cost = _compute_max_points(board, triples[0]) - _compute_max_points(board, slot_indices)
        if not cost:
            return None
        reason = f"The deck is empty, and {key_labels} strands cards that could have gone."
        return Mistake(cost, better_move, reason, is_average=False)

    def compare(self, seen: Sequence[Sight], move: str | None) -> Mistake | None:
        """Report a triple that is worse than another over the orders of the deck's last cards."""
        board, deck_count = seen[-1]
        if move is None or move == OVER_MOVE or not 0 < deck_count <= ENDGAME_DECK_SIZE:
            return None
        slot_indices = parse_slot_keys(move)
        if not board.has_triple_at(slot_indices):
            return None
        mean_points = _compute_mean_points(_sample_full_grids(seen, Random(board.cards)), board)
        best_triple = max(mean_points, key=mean_points.__getitem__)
        cost = round(mean_points[best_triple] - mean_points[slot_indices])
        if cost <= 0:
            return None
        reason = (
            f"It counts the {deck_count} cards still to come, and"
            f" {_format_key_labels(slot_indices)} is likelier to strand some."
        )
        return Mistake(cost, format_slot_keys(best_triple), reason)


def _count_differing_properties(grid: Grid, triple: SlotIndices) -> int:
    first, second = (PROPERTIES_BY_CARD[grid.cards[slot_index]] for slot_index in triple[:2])
    return sum(
        first_value != second_value for first_value, second_value in zip(first, second, strict=True)
    )


def _sample_full_grids(observations: Sequence[Sight], rng: Random) -> set[Grid]:
    """Return the current grid with up to `SAMPLE_COUNT` random orders of the unseen cards."""
    seen_cards = b"".join(sight.board.cards for sight in observations)
    unseen_cards = [card for card in range(len(PACK)) if card not in seen_cards]
    orders = (sorted(unseen_cards, key=lambda _: rng.random()) for _ in range(SAMPLE_COUNT))
    return {observations[-1].board._replace(deck=bytes(order)) for order in orders}


def _compute_max_points(grid: Grid, triple: SlotIndices) -> int:
    """Return the most points that can be gained by taking `triple`, ignoring speed bonuses."""
    cleared_count = _SOLVER.solve(TripleTakeState(grid.take_cards(triple))).par
    return _SOLVER.compute_points_left(TripleTakeState(grid), cleared_count)


def _compute_mean_points(grids: set[Grid], board: Grid) -> dict[SlotIndices, float]:
    """Return the mean of `_compute_max_points` over `grids`, for each triple of `board`."""
    return {
        triple: fmean(_compute_max_points(grid, triple) for grid in grids)
        for triple in board.iter_triples()
    }


def _estimate_points_left(observations: Sequence[Sight]) -> int:
    """Return the mean points that best play gains over sampled decks, to the nearest 100."""
    grids = _sample_full_grids(observations, Random(observations[-1].board.cards))
    mean_points = fmean(
        _STOP_SOLVER.compute_points_left(state, _STOP_SOLVER.solve(state).par)
        for state in map(TripleTakeState, grids)
    )
    return int(round(mean_points, -2))


def _format_key_labels(slot_indices: SlotIndices) -> str:
    return " ".join(format_slot_keys(slot_indices).upper())
