"""Calls into a game's `House` to play hands and suggest moves.

The house receives only observations (`House.see`), never the hidden state. A call can take
1 to 2 seconds, so run it in a worker process.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Deal, GameState, House, Move, Step, Strength
from doorserver.utils.errors import RequestError

# Bounds the hand of a house player that never stops.
MAX_MOVE_COUNT = 5_000


class HouseHandResult(NamedTuple):
    """A house player's whole hand."""

    moves: tuple[Move, ...]  # with simulated human timing
    points: int
    made: int  # in par's unit
    won: bool


def play_deal(game: AnyGame, deal: Deal, strength: Strength) -> HouseHandResult:
    """Play `deal` as the house player `strength`. The result is deterministic."""
    return play_from_state(game, game.rules.start(deal), strength)


def play_from_state(game: AnyGame, state: GameState, strength: Strength) -> HouseHandResult:
    """Play the hand whose initial state is `state` as the house player `strength`."""
    house = require_house(game)
    observations = [house.see(state)]
    moves: list[Move] = []
    elapsed_ms = 0
    while not state.over:
        steps = list(
            islice(_generate_steps(house, observations, strength), MAX_MOVE_COUNT - len(moves))
        )
        if not steps:
            break
        for step in steps:
            elapsed_ms += round(step.seconds * 1000)
            moves.append(Move(step.text, elapsed_ms))
            state = game.rules.play(state, moves[-1])
            observations.append(house.see(state))
    points, made, won = compute_outcome(game, state)
    return HouseHandResult(tuple(moves), points, made, won)


def compute_outcome(game: AnyGame, state: GameState) -> tuple[int, int, bool]:
    """Return the final `state`'s points, its result in par's unit, and whether it is a win."""
    made = game.solver.measure(state) if game.solver else state.points
    return state.points, made, state.won


def play_deal_at_all_strengths(game: AnyGame, deal: Deal) -> dict[Strength, HouseHandResult]:
    return {strength: play_deal(game, deal, strength) for strength in Strength}


def choose_next_step(
    game: AnyGame, deal: Deal, moves: Iterable[Move], strength: Strength = Strength.FALCON
) -> Step | None:
    """Return the step that `strength` would take after `moves`, or None if it would stop."""
    house = require_house(game)
    states = game.rules.states(deal, moves)
    if states[-1].over:
        return None
    return next(_generate_steps(house, [*map(house.see, states)], strength), None)


def require_house(game: AnyGame) -> House[Any, Any]:
    if game.house is None:
        raise RequestError(f"{game.name} has no house players.")
    return game.house


def _generate_steps(
    house: House[Any, Any], observations: Sequence[Any], strength: Strength
) -> Iterator[Step]:
    # Seed from the observations, since a seed derived from the deal would leak its hidden cards.
    rng = Random(f"{strength} {len(observations)} {observations[-1]!r}")
    return house.play(tuple(observations), strength, rng)
