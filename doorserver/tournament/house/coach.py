"""The coach: the analysis of a finished hand for its review.

The game's house judges each decision on what was visible. This module then bounds each cost by what
the deal really had left, and compares the hand with the Falcon's. It can take several seconds, so
run it in a worker process.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Mistake, Move, Strength
from doorserver.tournament.house.players import HouseHandResult, play_from_state, require_house
from doorserver.tournament.play.replay import ParLoss, Replay, find_par_loss

# The Falcon did far better than a hand that scored at most this fraction of its points.
MAX_FRACTION_OF_FALCON_POINTS = 0.75


class CostKind(Enum):
    EXACT = auto()
    AVERAGE = auto()  # over guesses at the hidden cards
    CAPPED = auto()  # lowered to the points that the deal had left


class BoundedMistake(NamedTuple):
    """A `Mistake` whose `cost`, in points, is at most what the deal had left."""

    cost: int
    cost_kind: CostKind
    better: str
    reason: str


class Divergence(NamedTuple):
    """The first decision at which a hand departed from the play of a Falcon that did far better."""

    move_index: int
    falcon_move: str | None  # None if it stopped
    falcon_points: int
    reason: str
    is_inferior: bool  # whether the decision was worse than the Falcon's on what was visible


class ReplayAnalysis(NamedTuple):
    par_loss: ParLoss | None
    mistakes: Mapping[int, BoundedMistake]  # by move index
    divergence: Divergence | None


def analyze_replay(game: AnyGame, replay: Replay) -> ReplayAnalysis:
    """Find where `replay` lost par, its mistakes, and where it departed from the Falcon's play."""
    solver = game.solver
    solution = replay.solution
    par_loss = find_par_loss(solver, replay, solution.par) if solver and solution else None
    if game.house is None:
        return ReplayAnalysis(par_loss, {}, None)
    mistakes = {
        index: bounded_mistake
        for index, mistake in find_mistakes(game, replay.states, replay.moves).items()
        if (bounded_mistake := _limit_mistake_cost(game, replay, index, mistake)).cost > 0
    }
    return ReplayAnalysis(par_loss, mistakes, _find_divergence(game, replay, mistakes))


def find_mistakes(
    game: AnyGame, states: Sequence[Any], moves: Sequence[Move]
) -> dict[int, Mistake]:
    """Return a finished hand's mistakes by move index. Stopping early has index `len(moves)`."""
    house = require_house(game)
    observations = [*map(house.see, states)]
    return {
        index: mistake
        for index, decision in enumerate(_list_decisions(states, moves))
        if (mistake := house.judge(observations[: index + 1], decision))
    }


def _list_decisions(states: Sequence[Any], moves: Sequence[Move]) -> list[str | None]:
    """Return the text of each move, followed by None if the player chose to stop."""
    decisions: list[str | None] = [move.text for move in moves]
    if not states[-1].over:
        decisions.append(None)
    return decisions


def _limit_mistake_cost(
    game: AnyGame, replay: Replay, index: int, mistake: Mistake
) -> BoundedMistake:
    max_cost = _compute_max_cost(game, replay, index, mistake.is_average)
    if max_cost is not None and mistake.cost > max_cost:
        return BoundedMistake(max_cost, CostKind.CAPPED, mistake.better, mistake.why)
    cost_kind = CostKind.AVERAGE if mistake.is_average else CostKind.EXACT
    return BoundedMistake(mistake.cost, cost_kind, mistake.better, mistake.why)


def _compute_max_cost(game: AnyGame, replay: Replay, index: int, is_average: bool) -> int | None:
    """Return the points left at move `index`, plus any that the move deducts, or None if unknown.

    An average includes guesses that are richer than the real deal, so for one the position is
    solved. An exact cost needs only par, which avoids a search for each of many wrong claims.
    """
    solver = game.solver
    if solver is None or replay.solution is None:
        return None
    state = replay.states[index]
    best_result = replay.solution.par
    if is_average:
        best_result = min(best_result, solver.solve(state).par)
    points_left = solver.compute_points_left(state, best_result)
    if points_left is None:
        return None
    next_state = replay.states[min(index + 1, len(replay.moves))]
    deducted_points: int = max(0, state.points - next_state.points)
    return max(0, points_left) + deducted_points


def _find_divergence(
    game: AnyGame, replay: Replay, mistakes: Mapping[int, BoundedMistake]
) -> Divergence | None:
    """Return where `replay` departed from the Falcon's play, or None unless that did far better.

    Prefer the first decision that was worse than the Falcon's, since an earlier difference, such as
    the order of two safe moves, teaches nothing. Otherwise return the first difference.
    """
    house = require_house(game)
    final_state = replay.states[-1]
    falcon = play_from_state(game, replay.states[0], Strength.FALCON)
    if not falcon.points or final_state.points > falcon.points * MAX_FRACTION_OF_FALCON_POINTS:
        return None
    decisions = _list_decisions(replay.states, replay.moves)
    falcon_decisions = [*(move.text for move in falcon.moves), None]
    decision_pairs = enumerate(zip(decisions, falcon_decisions, strict=False))
    first_index = next(
        (index for index, (own, other) in decision_pairs if own != other), len(replay.moves)
    )
    reason = "The coach sees nothing against either choice."
    if house.bonus_advice and _is_lead_mostly_bonus(game, final_state, falcon, mistakes):
        reason = house.bonus_advice
    else:
        observations = [*map(house.see, replay.states)]
        for index, decision in enumerate(decisions[first_index:], first_index):
            if mistake := mistakes.get(index):
                return Divergence(
                    index, mistake.better, falcon.points, mistake.reason, is_inferior=True
                )
            if finding := house.compare(observations[: index + 1], decision):
                return Divergence(
                    index, finding.better, falcon.points, finding.why, is_inferior=True
                )
    falcon_move = falcon_decisions[first_index]
    return Divergence(first_index, falcon_move, falcon.points, reason, is_inferior=False)


def _is_lead_mostly_bonus(
    game: AnyGame, final_state: Any, falcon: HouseHandResult, mistakes: Mapping[int, BoundedMistake]
) -> bool:
    """Return whether both the Falcon's result and `mistakes` explain under half of its lead."""
    solver = game.solver
    result_points = solver.compute_points_left(final_state, falcon.made) if solver else None
    if result_points is None:
        return False
    mistake_points = sum(mistake.cost for mistake in mistakes.values())
    lead_points: int = falcon.points - final_state.points
    return 2 * max(result_points, mistake_points) < lead_points
