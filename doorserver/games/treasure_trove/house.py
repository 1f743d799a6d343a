"""Treasure Trove's house players and coach. Both use only cards that a player could have seen.

The Tortoise plays any playable card, and stops after `TORTOISE_MAX_DRAWS` draws. The Fox plays the
same way until it has seen the whole deck, and then plans with one sample of the hidden cards. The
Falcon views the whole deck before playing from it, which costs nothing, and then evaluates each
play over many samples.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import sqrt
from random import Random
from statistics import fmean, pstdev

from doorserver.games.treasure_trove import planner
from doorserver.games.treasure_trove.cards import CARD_LABELS, NUMBER_WORDS
from doorserver.games.treasure_trove.planner import (
    SAMPLE_COUNT,
    SAMPLE_POSITION_BUDGET,
    UNSEEN,
    SampledState,
    apply_moves,
    build_known_state,
    create_samples,
    find_best_run,
    find_first_played_card,
    find_playable_routes,
    find_safe_move,
    is_suit_order_choice,
)
from doorserver.games.treasure_trove.rules import (
    DRAW,
    PACKET_SIZE,
    PLAY_DECK,
    PLAY_PILE,
    TroveState,
)
from doorserver.games.treasure_trove.solver import TroveSolver
from doorserver.kit import House, Mistake, Step, Strength

# A move with no loss in this many samples is accepted without evaluating the others.
SCREENING_SAMPLE_COUNT = 8
# Fractions of the samples in which a move must score worse. See `_get_min_worse_fraction`.
HIGH_CONFIDENCE_FRACTION = 0.75
MEDIUM_CONFIDENCE_FRACTION = 0.5
# The number of samples that are played to the end, to find which card a mistake loses.
EXPLANATION_SAMPLE_COUNT = 3

_SOLVER = TroveSolver(SAMPLE_POSITION_BUDGET)

# About two passes through the deck.
TORTOISE_MAX_DRAWS = 22
# The mean duration of a draw. Playing a card takes twice as long.
DRAW_SECONDS = {Strength.TORTOISE: 2.0, Strength.FOX: 1.2, Strength.FALCON: 0.7}

_VIEW_DECK_REASON = "Seeing the whole deck first costs nothing."

MovesWithReasons = Iterator[tuple[str, str]]  # each move, with its reason for a hint


def find_mistake(known_state: TroveState, move: str | None, *, is_lenient: bool) -> Mistake | None:
    """Return a `Mistake` if `move` loses points on average. A `move` of None means stopping.

    If `is_lenient` is true, accept a move whose loss is rare or may be sampling noise.
    """
    if move is None:
        return _evaluate_stop(known_state)
    if move == find_safe_move(known_state) or _is_safe_move(known_state, move):
        return None
    samples = create_samples(known_state)
    screening_samples = samples[:SCREENING_SAMPLE_COUNT] if is_lenient else samples
    if not any(sample.compute_loss(move) for sample in screening_samples):
        return None
    # Hints choose moves the same way, so following a hint is never reported as a mistake.
    better_route = find_safe_move(known_state) or find_best_run(known_state, samples)
    if better_route.startswith(move):
        return None
    losses = [sample.compute_loss(move) - sample.compute_loss(better_route) for sample in samples]
    worse_samples = [sample for sample, loss in zip(samples, losses, strict=True) if loss > 0]
    cost = _round_to_hundred(fmean(losses))
    worse_fraction = len(worse_samples) / len(samples)
    # A mean within two standard errors of zero may be sampling noise.
    is_significant = cost > 2 * pstdev(losses) / sqrt(len(losses))
    is_frequent = worse_fraction >= _get_min_worse_fraction(known_state, move, better_route)
    if cost <= 0 or (is_lenient and not (is_significant and is_frequent)):
        return None
    explanation = _describe_mistake(
        known_state,
        move,
        better_route,
        worse_samples,
        is_confident=worse_fraction >= HIGH_CONFIDENCE_FRACTION,
    )
    return Mistake(cost, better_route[0], explanation, is_average=len(samples) > 1)


class TroveHouse(House[TroveState, TroveState]):
    def see(self, state: TroveState) -> TroveState:
        return planner.mask_hidden_cards(state)

    def play(
        self, seen: Sequence[TroveState], strength: Strength, chance: Random
    ) -> Iterator[Step]:
        known_state = build_known_state(seen)
        if strength is Strength.TORTOISE:
            draw_count = sum(observation.fanned == PACKET_SIZE for observation in seen)
            moves = _choose_greedy_moves(
                known_state, draw_limit_reached=draw_count >= TORTOISE_MAX_DRAWS
            )
        elif strength is Strength.FOX and UNSEEN in known_state.deck:
            moves = _choose_greedy_moves(known_state, draw_limit_reached=False)
        elif strength is Strength.FOX:
            moves = _choose_planned_moves(known_state, sample_count=1)
        else:
            moves = _choose_planned_moves(known_state, SAMPLE_COUNT)
        for move, reason in moves:
            mean_seconds = DRAW_SECONDS[strength] * (1 if move == DRAW else 2)
            yield Step(move, mean_seconds * (0.5 + chance.random()), reason)

    def judge(self, seen: Sequence[TroveState], move: str | None) -> Mistake | None:
        return find_mistake(build_known_state(seen), move, is_lenient=True)

    def compare(self, seen: Sequence[TroveState], move: str | None) -> Mistake | None:
        return find_mistake(build_known_state(seen), move, is_lenient=False)


def _round_to_hundred(points: float) -> int:
    return int(round(points, -2))


def _get_min_worse_fraction(known_state: TroveState, move: str, better_route: str) -> float:
    """Return the fraction of samples in which `move` must score worse to count as a mistake.

    The threshold is higher where `better_route` only defers a risk, because sampling cannot
    measure how much of that risk would remain.
    """
    if UNSEEN in known_state.deck:
        return HIGH_CONFIDENCE_FRACTION
    card = find_playable_routes(known_state).get(move)
    chooses_suit_order = card is not None and is_suit_order_choice(known_state, card)
    if chooses_suit_order or better_route == find_safe_move(known_state):
        return MEDIUM_CONFIDENCE_FRACTION
    return 0


def _find_cards_buried_by_draw(known_state: TroveState) -> set[int]:
    """Return the playable cards that a draw would make unreachable."""
    playable_cards = set(find_playable_routes(known_state).values())
    return playable_cards - set(find_playable_routes(apply_moves(known_state, DRAW)).values())


def _is_safe_move(known_state: TroveState, move: str) -> bool:
    if move == DRAW:
        return not _find_cards_buried_by_draw(known_state)
    card_by_route = find_playable_routes(known_state)
    if len(card_by_route) == 1 and UNSEEN not in known_state.deck:
        return True
    return move in PLAY_PILE and not is_suit_order_choice(known_state, card_by_route[move])


def _evaluate_stop(known_state: TroveState) -> Mistake | None:
    samples = create_samples(known_state, SCREENING_SAMPLE_COUNT)
    better_route = find_safe_move(known_state) or find_best_run(known_state, samples)
    mean_par = fmean(sample.get_successor(better_route).estimated_par for sample in samples)
    cost = _round_to_hundred(mean_par - known_state.points)
    if cost <= 0:
        return None
    if (card := find_first_played_card(known_state, better_route)) is None:
        return Mistake(cost, DRAW, "The hand stops before the whole deck has been seen.")
    reason = f"The hand stops while the {CARD_LABELS[card]} can still be played."
    return Mistake(cost, better_route[0], reason, is_average=len(samples) > 1)


def _describe_mistake(
    known_state: TroveState,
    move: str,
    better_route: str,
    worse_samples: list[SampledState],
    *,
    is_confident: bool,
) -> str:
    played_card = None if move == DRAW else known_state.get_card_for_move(move)
    if played_card is None:
        label = CARD_LABELS[min(_find_cards_buried_by_draw(known_state))]
        return f"Drawing buries the {label}, and the next pass will not turn it up."
    label = CARD_LABELS[played_card]
    lost_card_counts = Counter(
        _find_first_lost_card(known_state, sample, move, better_route)
        for sample in worse_samples[:EXPLANATION_SAMPLE_COUNT]
    )
    card = next((card for card, _ in lost_card_counts.most_common() if card is not None), None)
    if card is None:
        consequence = "leaves less to play"
    else:
        verb = "loses" if is_confident else "may lose"
        consequence = f"{verb} the {CARD_LABELS[card]}"
    is_blind = UNSEEN in known_state.deck and better_route == DRAW
    action = f"Playing the {label} {'before seeing the whole deck' if is_blind else 'now'}"
    if is_suit_order_choice(known_state, played_card) and _has_different_suit_order(
        worse_samples[0], move, better_route
    ):
        foundation_name = NUMBER_WORDS[len(known_state.suits)]
        verb = "gives" if is_confident else "may give"
        return f"{action} {verb} foundation {foundation_name} to the wrong suit."
    if move == PLAY_DECK:
        return f"{action} shifts the packets, and {consequence}."
    return f"{action} opens its foundation too soon, and {consequence}."


def _has_different_suit_order(sample: SampledState, move: str, better_route: str) -> bool:
    """Return whether `better_route` ends with another suit on the foundation that `move` opens."""
    state = apply_moves(sample.state, better_route)
    final_state = apply_moves(state, "".join(_SOLVER.solve(state).line))
    return not final_state.suits.startswith(apply_moves(sample.state, move).suits)


def _find_first_lost_card(
    known_state: TroveState, sample: SampledState, move: str, better_route: str
) -> int | None:
    """Return the first known card that is played after `better_route` but not after `move`."""
    better_cards = _list_played_cards(sample.state, better_route)
    actual_cards = _list_played_cards(sample.state, move)
    known_cards = known_state.deck + b"".join(known_state.piles)
    return next(
        (card for card in better_cards if card not in actual_cards and card in known_cards), None
    )


def _list_played_cards(state: TroveState, route: str) -> list[int]:
    """Return the cards played by `route` and by the best line that follows it."""
    cards = []
    for move in (*route, *_SOLVER.solve(apply_moves(state, route)).line):
        if move != DRAW and (card := state.get_card_for_move(move)) is not None:
            cards.append(card)
        state = apply_moves(state, move)
    return cards


def _choose_greedy_moves(known_state: TroveState, *, draw_limit_reached: bool) -> MovesWithReasons:
    """Yield the first move towards the nearest playable or unseen card, if there is one."""
    if card_by_route := find_playable_routes(known_state):
        move = next(iter(card_by_route))[0]
    elif UNSEEN in known_state.deck:
        move = DRAW
    else:
        return
    if not (draw_limit_reached and move == DRAW):
        yield move, ""


def _choose_planned_moves(known_state: TroveState, sample_count: int) -> MovesWithReasons:
    if move := find_safe_move(known_state):
        reason = _VIEW_DECK_REASON if move == DRAW else "It shifts no packet, so it can do no harm."
        yield move, reason
        return
    run = find_best_run(known_state, create_samples(known_state, sample_count))
    for index, move in enumerate(run[:1] if UNSEEN in known_state.deck else run):
        yield move, _describe_draw_reason(known_state, run[index:]) if move == DRAW else ""
        known_state = apply_moves(known_state, move)


def _describe_draw_reason(known_state: TroveState, run: str) -> str:
    target_card = find_first_played_card(known_state, run)
    top_card = known_state.get_card_for_move(PLAY_DECK)
    objective = (
        "see the rest of the deck"
        if target_card is None
        else f"reach the {CARD_LABELS[target_card]}"
    )
    if top_card is not None and known_state.can_play_card(top_card):
        return f"Hold the {CARD_LABELS[top_card]} back, and {objective} first."
    return f"Go on to {objective}."
