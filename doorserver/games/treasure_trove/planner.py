"""Move planning with hidden cards, for the house players and the coach.

A *known state* is a `TroveState` with `UNSEEN` in place of each card that the player has not seen.
A *sample* is a full state that is consistent with it, and a move's value is its mean over the
samples. A *route* is a string of one-character moves that ends by playing a card, and a *run* is a
sequence of routes that ends where a hidden card is revealed.

Evaluating single plays would overrate any play that defers a choice, because the solver then makes
that choice with every card known. Whole runs are compared instead.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, permutations
from math import factorial, inf
from random import Random

from doorserver.games.treasure_trove.cards import PACK, RANK_COUNT, SUIT_COUNT
from doorserver.games.treasure_trove.rules import (
    DRAW,
    PACKET_SIZE,
    PLAY_DECK,
    PLAY_PILE,
    WIN_POINTS,
    TroveRules,
    TroveState,
)
from doorserver.games.treasure_trove.solver import (
    SearchBudget,
    SearchBudgetExceededError,
    SuitOrderSearch,
    create_searches,
)
from doorserver.kit import Move

UNSEEN = len(PACK)
_UNSEEN_BYTE = bytes([UNSEEN])
_RULES = TroveRules()

# The number of samples for the strongest player, and the search budget for one estimate of par.
SAMPLE_COUNT = 24
SAMPLE_POSITION_BUDGET = 1_500

# The number of short runs that are compared, and of positions that are searched to find them.
MAX_SHORT_RUNS = 8
SHORT_RUN_POSITION_BUDGET = 150


def mask_hidden_cards(state: TroveState) -> TroveState:
    """Replace every card with `UNSEEN`, except the top of each pile and the face-up deck cards."""
    piles = tuple(pile[-1:].rjust(len(pile), _UNSEEN_BYTE) for pile in state.piles)
    deck = state.face_up_cards.rjust(state.drawn, _UNSEEN_BYTE).ljust(len(state.deck), _UNSEEN_BYTE)
    return state._replace(piles=piles, deck=deck)


def build_known_state(observations: Sequence[TroveState]) -> TroveState:
    """Return the last of `observations`, with every deck card seen in any of them filled in."""
    deck = bytearray(observations[0].deck)
    for observation in observations:
        if UNSEEN not in deck:
            break
        if len(observation.deck) < len(deck):
            del deck[observation.drawn]
        deck[observation.drawn - len(observation.face_up_cards) : observation.drawn] = (
            observation.face_up_cards
        )
    return observations[-1]._replace(
        deck=bytes(deck).translate(None, _list_foundation_cards(observations[-1]))
    )


def apply_moves(state: TroveState, route: str) -> TroveState:
    """Return `state` after `route`, in which each character is one move."""
    for move in route:
        state = _RULES.play(state, Move(move))
    return state


def find_playable_routes(known_state: TroveState) -> dict[str, int]:
    """Return each known card that can be played next, keyed by its route, shortest route first."""
    route_by_card = {known_state.get_card_for_move(move): move for move in PLAY_PILE}
    state = known_state
    draws = ""
    visited_drawn_counts = set()
    while state.deck and state.drawn not in visited_drawn_counts:
        visited_drawn_counts.add(state.drawn)
        route_by_card.setdefault(state.get_card_for_move(PLAY_DECK), draws + PLAY_DECK)
        state = apply_moves(state, DRAW)
        draws += DRAW
    return {
        route: card
        for card, route in route_by_card.items()
        if card is not None and card != UNSEEN and known_state.can_play_card(card)
    }


def find_first_played_card(known_state: TroveState, run: str) -> int | None:
    """Return the first card that `run` plays, or None if it plays no known card."""
    for route, card in find_playable_routes(known_state).items():
        if run.startswith(route):
            return card
    return None


def is_suit_order_choice(state: TroveState, card: int) -> bool:
    """Return whether playing `card` opens a foundation that another suit could have opened."""
    return card // RANK_COUNT not in state.suits and len(state.suits) < SUIT_COUNT - 1


def sample_full_states(known_state: TroveState, sample_count: int) -> list[TroveState]:
    """Return up to `sample_count` full states that are consistent with `known_state`.

    The random seed comes from the known cards, so that consecutive hints follow the same plan.
    """
    known_cards = b"".join(known_state.piles) + known_state.deck
    unseen_cards = list(
        bytes(range(UNSEEN)).translate(None, known_cards + _list_foundation_cards(known_state))
    )
    if factorial(len(unseen_cards)) <= sample_count:
        return [_fill_unseen_cards(known_state, order) for order in permutations(unseen_cards)]
    rng = Random(known_cards)
    orders: list[list[int]] = []
    while len(orders) < sample_count:
        # A random Latin square, which puts each card at each index equally often.
        unseen_cards.sort(key=lambda _: rng.random())
        indices = sorted(range(len(unseen_cards)), key=lambda _: rng.random())
        orders += (
            [unseen_cards[index - shift] for index in indices] for shift in range(len(unseen_cards))
        )
    return [_fill_unseen_cards(known_state, order) for order in orders[:sample_count]]


class SampledState:
    """One sample. Its successors share its searches, and therefore their memoized bounds."""

    def __init__(
        self, state: TroveState, upper_bounds: dict[SuitOrderSearch, int], budget: SearchBudget
    ) -> None:
        self.state = state
        self._upper_bounds = upper_bounds
        self._budget = budget
        self._successors: dict[str, SampledState] = {}

    @cached_property
    def estimated_par(self) -> int:
        """The sample's par, or the best known upper bound if the search budget runs out."""
        self._budget.remaining_positions = SAMPLE_POSITION_BUDGET
        upper_bounds = self._upper_bounds
        with suppress(SearchBudgetExceededError):
            while True:
                search = max(upper_bounds, key=upper_bounds.__getitem__)
                target_score = upper_bounds[search]
                upper_bounds[search] = search.search_for_score(self.state, target_score)
                if upper_bounds[search] >= target_score:
                    break
        return max(upper_bounds.values())

    def get_successor(self, route: str) -> "SampledState":
        if route not in self._successors:
            state = apply_moves(self.state, route)
            upper_bounds = {
                search: bound
                for search, bound in self._upper_bounds.items()
                if search.suit_order.startswith(state.suits)
            }
            self._successors[route] = SampledState(state, upper_bounds, self._budget)
        return self._successors[route]

    def compute_loss(self, route: str) -> int:
        return self.estimated_par - self.get_successor(route).estimated_par


def create_samples(known_state: TroveState, sample_count: int = SAMPLE_COUNT) -> list[SampledState]:
    budget = SearchBudget(SAMPLE_POSITION_BUDGET)
    return [
        SampledState(state, dict.fromkeys(create_searches(state, budget), WIN_POINTS), budget)
        for state in sample_full_states(known_state, sample_count)
    ]


def find_min_loss_route(routes: Iterable[str], samples: Sequence[SampledState]) -> str:
    """Return the route with the lowest total loss over `samples`. Ties go to the first."""
    best_route = ""
    min_loss = inf
    for route in routes:
        total_loss = 0
        for sample in samples:
            total_loss += sample.compute_loss(route)
            if total_loss >= min_loss:
                break
        else:
            best_route = route
            min_loss = total_loss
        if min_loss <= 0:
            break
    return best_route


def find_safe_move(known_state: TroveState) -> str | None:
    """Return a pile play or a draw that cannot lower par, or None if there is none."""
    card_by_route = find_playable_routes(known_state)
    if pile_move := _find_safe_pile_move(known_state, card_by_route):
        return pile_move
    # After a play has shifted this pass's packets, drawing may make a playable card unreachable.
    may_lose_card = card_by_route and known_state.drawn % PACKET_SIZE
    return DRAW if UNSEEN in known_state.deck and not may_lose_card else None


def find_best_run(known_state: TroveState, samples: Sequence[SampledState]) -> str:
    """Return the run with the lowest loss over `samples`, or "" if no card can be played."""
    if UNSEEN in known_state.deck:
        return find_min_loss_route([*find_playable_routes(known_state), DRAW], samples)

    def iter_candidate_runs() -> Iterator[str]:
        yield from islice(_iter_short_runs(known_state), MAX_SHORT_RUNS)
        yield _build_min_loss_run(known_state, samples)

    return find_min_loss_route(iter_candidate_runs(), samples)


def _list_foundation_cards(state: TroveState) -> bytes:
    foundations = zip(state.suits, state.held, strict=False)
    return bytes(
        suit * RANK_COUNT + rank
        for suit, rank_mask in foundations
        for rank in range(RANK_COUNT)
        if rank_mask >> rank & 1
    )


def _fill_unseen_cards(known_state: TroveState, order: Sequence[int]) -> TroveState:
    remaining_cards = iter(order)
    *piles, deck = (
        bytes(next(remaining_cards) if card == UNSEEN else card for card in cards)
        for cards in (*known_state.piles, known_state.deck)
    )
    return known_state._replace(piles=tuple(piles), deck=deck)


def _find_safe_pile_move(known_state: TroveState, card_by_route: dict[str, int]) -> str | None:
    for move in PLAY_PILE:
        if move in card_by_route and not is_suit_order_choice(known_state, card_by_route[move]):
            return move
    return None


def _iter_short_runs(known_state: TroveState) -> Iterator[str]:
    """Yield runs that end with a pile play, in ascending order of deck cards played."""
    queue = deque([("", known_state)])
    visited_positions: set[tuple[bytes, int, bytes]] = set()
    while queue:
        run, state = queue.popleft()
        card_by_route = find_playable_routes(state)
        if pile_move := _find_safe_pile_move(state, card_by_route):
            yield run + pile_move
            continue
        for route in sorted(
            card_by_route, key=lambda route: -state.deck.find(card_by_route[route])
        ):
            if route in PLAY_PILE:
                yield run + route
            elif len(visited_positions) < SHORT_RUN_POSITION_BUDGET:
                next_state = apply_moves(state, route)
                position = (next_state.deck, next_state.drawn, next_state.suits)
                if position not in visited_positions:
                    visited_positions.add(position)
                    queue.append((run + route, next_state))


def _build_min_loss_run(known_state: TroveState, samples: Sequence[SampledState]) -> str:
    """Build a run greedily, by choosing the route with the lowest loss at each step."""
    run = ""
    while card_by_route := find_playable_routes(known_state):
        if pile_move := _find_safe_pile_move(known_state, card_by_route):
            return run + pile_move
        routes = sorted(
            card_by_route,
            key=lambda route: _compute_tie_break_key(known_state, route, card_by_route[route]),
        )
        route = find_min_loss_route(routes, samples) if len(routes) > 1 else routes[0]
        if route in PLAY_PILE:
            return run + route
        run = run + route
        known_state = apply_moves(known_state, route)
        samples = [sample.get_successor(route) for sample in samples]
    return run


def _compute_tie_break_key(
    known_state: TroveState, route: str, card: int
) -> tuple[bool, bool, int, int]:
    """Return a sort key for routes of equal loss.

    In order of priority, prefer a route that leaves the suit order open, makes a pile card
    playable, leaves more cards playable, and shifts fewer packets.
    """
    next_state = apply_moves(known_state, route)
    enables_pile_play = any(
        pile and next_state.can_play_card(pile[-1]) for pile in known_state.piles
    )
    return (
        is_suit_order_choice(known_state, card),
        not enables_pile_play,
        -len(find_playable_routes(next_state)),
        -known_state.deck.find(card),
    )
