"""The Treasure Trove solver: the best score with every card known, and a line that achieves it.

Each order of the suits on the foundations is searched separately. With the order fixed, playing a
pile card immediately is always safe, so the only choice is which deck card to draw to and play
next.

The search is hardest at the start of the deck, where few plays can shift the packets. Each position
is therefore first searched in a relaxation, in which only a prefix of the deck needs drawing and
the other deck cards play as freely as pile cards. The relaxation is far smaller and never scores
less, so it gives an upper bound. It is bounded in turn by a relaxation with a shorter prefix.
"""

from contextlib import suppress
from itertools import pairwise, permutations

from doorserver.games.treasure_trove.cards import PACK, RANK_COUNT, SUIT_COUNT
from doorserver.games.treasure_trove.rules import (
    CARD_POINTS,
    COMPLETION_POINTS,
    DRAW,
    PACKET_SIZE,
    PLAY_DECK,
    PLAY_PILE,
    WIN_POINTS,
    TroveRules,
    TroveState,
)
from doorserver.kit import DealPolicy, Move, Solution, Solver

# The length of the deck prefix at each level of relaxation. Finer steps cost more than they save.
RELAXATION_PREFIX_SIZES = (0, 6, 12, 18, 24)

# A position is one integer made of four bit fields, each with one bit per card (deck cards lowest).
# From the least significant: played, rank present on the foundation above, foundation open, and
# uncovered. The card points are stored above the four fields. Playing a card is then one addition,
# and finding every playable card takes three shifts.
_CARD_COUNT = len(PACK)
_RANK_ALLOWED_SHIFT = _CARD_COUNT
_FOUNDATION_OPEN_SHIFT = 2 * _CARD_COUNT
_UNCOVERED_SHIFT = 3 * _CARD_COUNT
_POINTS_SHIFT = 4 * _CARD_COUNT
_ALL_CARDS_MASK = (1 << _CARD_COUNT) - 1

# Less than a second of CPU time. Most deals need a few hundred positions, and fewer than 0.1%
# exceed this limit.
DEFAULT_MAX_POSITIONS = 100_000
# The minimum par of a deal that each policy accepts.
MIN_PAR_BY_POLICY: dict[DealPolicy, int] = {"fair": 5_000, "winnable": WIN_POINTS}

_RULES = TroveRules()


class SearchBudgetExceededError(Exception):
    """The search visited more positions than its `SearchBudget` allows."""


class SearchBudget:
    """The number of positions that may still be searched, shared by a hand's searches."""

    def __init__(self, max_positions: int) -> None:
        self.remaining_positions = max_positions


class _PositionDeltaCache(dict[int, int]):
    """A lazily filled map from a card mask to the amount that playing it adds to a position."""

    def __missing__(self, card_mask: int) -> int:
        lowest_bit = card_mask & -card_mask
        delta = self[lowest_bit] + self[card_mask ^ lowest_bit]
        self[card_mask] = delta
        return delta


class SuitOrderSearch:
    """A memoized search with a fixed `suit_order`, valid for `state` and all its successors."""

    def __init__(self, state: TroveState, suit_order: bytes, budget: SearchBudget) -> None:
        self.suit_order = suit_order
        self._budget = budget
        self._bit_by_card = {
            card: 1 << index for index, card in enumerate(state.deck + b"".join(state.piles))
        }
        self._position_deltas = _PositionDeltaCache(
            {bit: bit for bit in self._bit_by_card.values()}
        )
        self._position_deltas[0] = 0
        self._start_position = state.points << _POINTS_SHIFT
        self._completion_bonuses: list[tuple[int, int]] = []
        covering_cards = {lower: upper for pile in state.piles for lower, upper in pairwise(pile)}
        for foundation_index in range(len(suit_order)):
            self._add_foundation(foundation_index, state.base, covering_cards)
        prefix_sizes = (
            *(size for size in RELAXATION_PREFIX_SIZES if size < len(state.deck)),
            len(state.deck),
        )
        self._prefix_masks = [(1 << size) - 1 for size in prefix_sizes]
        # For each level of relaxation: the known lower and upper bounds on each position's score.
        self._score_bounds: list[dict[int, tuple[int, int]]] = [{} for _ in prefix_sizes]

    def _add_foundation(
        self, foundation_index: int, base_rank: int, covering_cards: dict[int, int]
    ) -> None:
        suit = self.suit_order[foundation_index]
        unplayed_mask = 0
        for rank in range(RANK_COUNT):
            card = suit * RANK_COUNT + rank
            bit = self._bit_by_card.get(card)
            if bit is None:
                continue
            unplayed_mask |= bit
            self._position_deltas[bit] += CARD_POINTS[foundation_index] << _POINTS_SHIFT
            card_above = (
                self.suit_order[foundation_index - 1] * RANK_COUNT + rank
                if foundation_index
                else None
            )
            base_card = suit * RANK_COUNT + base_rank if rank != base_rank else None
            self._add_dependency(bit << _RANK_ALLOWED_SHIFT, card_above)
            self._add_dependency(bit << _FOUNDATION_OPEN_SHIFT, base_card)
            self._add_dependency(bit << _UNCOVERED_SHIFT, covering_cards.get(card))
        if unplayed_mask:
            self._completion_bonuses.append((unplayed_mask, COMPLETION_POINTS[foundation_index]))

    def _add_dependency(self, flag: int, card: int | None) -> None:
        """Make playing `card` set `flag`.

        If `card` is None or already played, set `flag` initially.
        """
        if card is not None and card in self._bit_by_card:
            self._position_deltas[self._bit_by_card[card]] += flag
        else:
            self._start_position += flag

    def search_for_score(self, state: TroveState, target_score: int) -> int:
        """Return an achievable score of at least `target_score`, or else an upper bound below it.

        Raise `SearchBudgetExceededError` if the budget runs out.
        """
        bit_by_card = self._bit_by_card
        deck_bits = [bit_by_card[card] for card in state.deck]
        unplayed_mask = sum(deck_bits) + sum(
            bit_by_card[card] for pile in state.piles for card in pile
        )
        position = (
            self._start_position
            + self._position_deltas[(1 << len(bit_by_card)) - 1 - unplayed_mask]
        )
        first_mask, second_mask, third_mask = (
            sum(deck_bits[offset::PACKET_SIZE]) for offset in range(PACKET_SIZE)
        )
        upcoming_mask = sum(deck_bits[state.drawn - 1 :: PACKET_SIZE]) if state.drawn else 0
        return self._search_at_level(
            len(self._prefix_masks) - 1,
            position,
            first_mask,
            second_mask,
            third_mask,
            upcoming_mask,
            target_score,
        )

    def _search_at_level(
        self,
        level: int,
        position: int,
        first_mask: int,
        second_mask: int,
        third_mask: int,
        upcoming_mask: int,
        target_score: int,
    ) -> int:
        """Run `search_for_score` on `position` in the relaxation with index `level`.

        `first_mask`, `second_mask` and `third_mask` partition the deck cards by their index within
        a packet on a new pass. `upcoming_mask` has the cards that would be on top during the
        remainder of the current pass.
        """
        position_deltas = self._position_deltas
        relaxed_mask = _ALL_CARDS_MASK ^ self._prefix_masks[level]
        while True:
            playable_mask = (
                position >> _RANK_ALLOWED_SHIFT
                & position >> _FOUNDATION_OPEN_SHIFT
                & position >> _UNCOVERED_SHIFT
                & ~position
            )
            if not playable_mask & relaxed_mask:
                break
            position += position_deltas[playable_mask & relaxed_mask]
        deck_mask = first_mask | second_mask | third_mask
        last_card_bit = 1 << deck_mask.bit_length() >> 1
        move_mask = playable_mask & (upcoming_mask | third_mask | last_card_bit)
        best_score = self._compute_score(position)
        if best_score >= target_score or not move_mask:
            return best_score

        key = deck_mask << _CARD_COUNT | move_mask
        lower_bound, upper_bound = self._score_bounds[level].get(key, (best_score, WIN_POINTS))
        if lower_bound >= target_score:
            return lower_bound
        if upper_bound < target_score:
            return upper_bound
        self._budget.remaining_positions -= 1
        if self._budget.remaining_positions < 0:
            raise SearchBudgetExceededError
        prefix_mask = self._prefix_masks[level - 1]
        relaxed_score = self._search_at_level(
            level - 1,
            position,
            first_mask & prefix_mask,
            second_mask & prefix_mask,
            third_mask & prefix_mask,
            upcoming_mask & prefix_mask,
            target_score,
        )
        if relaxed_score < target_score:
            self._score_bounds[level][key] = lower_bound, relaxed_score
            return relaxed_score

        if move_mask & last_card_bit:
            # Playing the last card shifts no packet, so cards that need a new pass can be played
            # after it.
            move_mask = move_mask & ~third_mask | last_card_bit
        while move_mask:
            # Try the last card first, because a play shifts only the cards after it.
            card_bit = 1 << move_mask.bit_length() - 1
            move_mask ^= card_bit
            earlier_mask = card_bit - 1
            later_mask = -card_bit << 1
            if first_mask & card_bit:
                same_offset_mask = first_mask
            elif second_mask & card_bit:
                same_offset_mask = second_mask
            else:
                same_offset_mask = third_mask
            # Removing the card moves each later card to the previous index within its packet.
            score = self._search_at_level(
                level,
                position + position_deltas[card_bit],
                first_mask & earlier_mask | second_mask & later_mask,
                second_mask & earlier_mask | third_mask & later_mask,
                third_mask & earlier_mask | first_mask & later_mask,
                1 << (deck_mask & earlier_mask).bit_length() >> 1 | same_offset_mask & later_mask,
                target_score,
            )
            if score >= target_score:
                self._score_bounds[level][key] = score, upper_bound
                return score
            best_score = max(best_score, score)
        self._score_bounds[level][key] = lower_bound, best_score
        return best_score

    def _compute_score(self, position: int) -> int:
        score = position >> _POINTS_SHIFT
        for card_mask, bonus in self._completion_bonuses:
            if position & card_mask != card_mask:
                break
            score += bonus
        return score


def create_searches(state: TroveState, budget: SearchBudget) -> list[SuitOrderSearch]:
    """Return one search for each order in which the remaining foundations could be opened."""
    unopened_suits = [suit for suit in range(SUIT_COUNT) if suit not in state.suits]
    return [
        SuitOrderSearch(state, state.suits + bytes(suits), budget)
        for suits in permutations(unopened_suits)
    ]


class TroveSolver(Solver[TroveState]):
    def __init__(self, max_positions: int = DEFAULT_MAX_POSITIONS) -> None:
        self._max_positions = max_positions

    def solve(self, state: TroveState) -> Solution:
        budget = SearchBudget(self._max_positions)
        searches = create_searches(state, budget)
        with suppress(SearchBudgetExceededError):
            if solution := _prove_par(state, searches, min_par=0):
                return solution
        return self._find_unproved_solution(state, searches, budget)

    def vet(self, state: TroveState, policy: DealPolicy) -> Solution | None:
        if policy == "raw":
            return self.solve(state)
        try:
            return _prove_par(
                state,
                create_searches(state, SearchBudget(self._max_positions)),
                MIN_PAR_BY_POLICY[policy],
            )
        except SearchBudgetExceededError:
            return None

    def _find_unproved_solution(
        self, state: TroveState, searches: list[SuitOrderSearch], budget: SearchBudget
    ) -> Solution:
        """Raise the target score until a second budget, split among `searches`, runs out."""
        best_search = searches[0]
        par = state.points
        for search in searches:
            budget.remaining_positions = self._max_positions // len(searches)
            with suppress(SearchBudgetExceededError):
                while (score := search.search_for_score(state, par + 1)) > par:
                    best_search = search
                    par = score
        return _build_solution(state, best_search, par, proved=par == WIN_POINTS)


def _prove_par(state: TroveState, searches: list[SuitOrderSearch], min_par: int) -> Solution | None:
    """Return the proved best solution, or None if par is below `min_par`.

    Repeatedly search for the highest upper bound of any suit order, until one is achieved.
    """
    upper_bounds = dict.fromkeys(searches, WIN_POINTS)
    while (target_score := max(upper_bounds.values())) >= min_par:
        # Ties go to the first suit order, so that consecutive hints follow the same plan.
        search = max(upper_bounds, key=upper_bounds.__getitem__)
        upper_bounds[search] = search.search_for_score(state, target_score)
        if upper_bounds[search] >= target_score:
            return _build_solution(state, search, target_score, proved=True)
    return None


def _build_solution(state: TroveState, search: SuitOrderSearch, par: int, proved: bool) -> Solution:
    """Build a line that scores `par`, drawing only when no visible card preserves par."""
    line = []
    while state.points < par:
        move = next(
            (
                candidate
                for candidate in (*PLAY_PILE, PLAY_DECK)
                if _is_par_preserving_move(state, candidate, search, par)
            ),
            DRAW,
        )
        state = _RULES.play(state, Move(move))
        line.append(move)
    return Solution(state.points, proved, tuple(line))


def _is_par_preserving_move(
    state: TroveState, move: str, search: SuitOrderSearch, par: int
) -> bool:
    card = state.get_card_for_move(move)
    if card is None or not state.can_play_card(card):
        return False
    if search.suit_order[state.get_foundation_index(card)] != card // RANK_COUNT:
        return False
    try:
        return (
            move != PLAY_DECK or search.search_for_score(_RULES.play(state, Move(move)), par) >= par
        )
    except SearchBudgetExceededError:
        # The line that the search found first is memoized, so following it uses no budget.
        return False
