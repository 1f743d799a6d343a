"""The Triple Take solver: a depth-first search for the most cards that a known deck can clear.

A card's slot never affects later refills, even with the steady deck, where the last card dealt is
always the third one drawn. The search therefore treats the grid as a set of cards, and the slot
keys are computed afterwards.
"""

from doorserver.games.triple_take.cards import (
    NO_CARD,
    PACK,
    THIRD_CARD,
    Grid,
    find_completing_card_index,
    format_slot_keys,
)
from doorserver.games.triple_take.rules import CLEAR_BONUS, TRIPLE_POINTS, TripleTakeState
from doorserver.kit import TRIPLE_SIZE, DealPolicy, Solution, Solver

# Far more positions than random deals need, and about a second of CPU time.
DEFAULT_MAX_POSITIONS = 200_000
# Replacing a deal that is slow to solve is cheaper than finishing its search.
VETTING_MAX_POSITIONS = 10_000

# The same three cards as a bit mask and as bytes. A plain tuple is faster to build than a named
# one.
Triple = tuple[int, bytes]

_BIT_BY_CARD = tuple(1 << card for card in range(len(PACK)))
# `bytes.translate` requires tables of 256 entries.
_THIRD_CARD_TABLES = tuple(row.ljust(256, b"\0") for row in THIRD_CARD)


class TripleTakeSolver(Solver[TripleTakeState]):
    unit = "cards"

    def __init__(self, max_positions: int = DEFAULT_MAX_POSITIONS) -> None:
        self._max_positions = max_positions

    def measure(self, state: TripleTakeState) -> int:
        return state.grid.cleared_count

    def compute_points_left(self, state: TripleTakeState, result: int) -> int:
        """Return the points for going on to clear `result` cards in all, without speed bonuses."""
        card_count = max(0, result - self.measure(state))
        bonus = CLEAR_BONUS if card_count and result == len(PACK) else 0
        return card_count // TRIPLE_SIZE * TRIPLE_POINTS + bonus

    def solve(self, state: TripleTakeState) -> Solution:
        return _DepthFirstSearch(self._max_positions).solve_grid(state.grid)

    def vet(self, state: TripleTakeState, policy: DealPolicy) -> Solution | None:
        if policy == "raw":
            return self.solve(state)
        max_positions = min(self._max_positions, VETTING_MAX_POSITIONS)
        solution = _DepthFirstSearch(max_positions).solve_grid(state.grid)
        return solution if solution.par == len(PACK) else None


class _DepthFirstSearch:
    def __init__(self, max_positions: int) -> None:
        self._max_positions = max_positions
        self._is_steady = False
        self._visited_positions: set[tuple[int, bytes]] = set()
        self._path: list[bytes] = []
        self._best_path: list[bytes] = []

    def solve_grid(self, grid: Grid) -> Solution:
        self._is_steady = grid.steady
        cards = grid.cards.replace(bytes([NO_CARD]), b"")
        triples: list[Triple] = []
        cards, mask = _add_cards(cards, b"", 0, triples)
        self._search_position(cards, mask, triples, grid.deck)
        line = []
        for triple in self._best_path:
            slot_indices = tuple(map(grid.cards.index, triple))
            line.append(format_slot_keys(slot_indices))
            grid = grid.take_cards(slot_indices)
        proved = len(self._visited_positions) <= self._max_positions
        return Solution(grid.cleared_count, proved, tuple(line))

    def _search_position(self, cards: bytes, mask: int, triples: list[Triple], deck: bytes) -> bool:
        """Search from the position with face-up `cards`, their bit `mask`, and their `triples`.

        Return True to stop the whole search, because every card is cleared or the budget has run
        out.
        """
        if len(self._path) > len(self._best_path):
            self._best_path = self._path.copy()
        drawn_cards = deck[:TRIPLE_SIZE]
        remaining_deck = deck[TRIPLE_SIZE:]
        for taken_mask, taken_cards in triples:
            # The remaining cards determine the score, so a second visit cannot improve on the
            # first.
            remaining_mask = mask ^ taken_mask
            position = (remaining_mask, deck)
            if position in self._visited_positions:
                continue
            self._visited_positions.add(position)
            if len(self._visited_positions) > self._max_positions:
                return True
            next_triples = [triple for triple in triples if not triple[0] & taken_mask]
            next_cards, next_mask = _add_cards(
                drawn_cards, cards.translate(None, taken_cards), remaining_mask, next_triples
            )
            next_deck = remaining_deck
            if not next_triples and self._is_steady and remaining_deck:
                # This is the swap that `Grid._ensure_triple` makes.
                deck_index = find_completing_card_index(next_cards[:-1], remaining_deck)
                if deck_index is not None:
                    next_deck = (
                        remaining_deck[:deck_index]
                        + next_cards[-1:]
                        + remaining_deck[deck_index + 1 :]
                    )
                    others_mask = next_mask ^ _BIT_BY_CARD[next_cards[-1]]
                    next_cards, next_mask = _add_cards(
                        remaining_deck[deck_index : deck_index + 1],
                        next_cards[:-1],
                        others_mask,
                        next_triples,
                    )
            self._path.append(taken_cards)
            if self._search_position(next_cards, next_mask, next_triples, next_deck):
                return True
            self._path.pop()
        return not cards


def _add_cards(
    new_cards: bytes, cards: bytes, mask: int, triples: list[Triple]
) -> tuple[bytes, int]:
    """Return `cards` and `mask` with `new_cards` added, and append the new triples to `triples`."""
    for card in new_cards:
        for third in cards.translate(_THIRD_CARD_TABLES[card]):
            if third in cards and (second := THIRD_CARD[card][third]) < third:
                triple_mask = _BIT_BY_CARD[card] | _BIT_BY_CARD[second] | _BIT_BY_CARD[third]
                triples.append((triple_mask, bytes((card, second, third))))
        cards += bytes((card,))
        mask |= _BIT_BY_CARD[card]
    return cards, mask
