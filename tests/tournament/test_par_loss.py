import random

import pytest

from doorserver.games.treasure_trove.solver import TroveSolver
from doorserver.kit import Move
from doorserver.tournament.play.replay import ParLoss, build_replay, find_par_loss
from tests.support import triples, trove

pytestmark = pytest.mark.quick


def analyze_line(game, deal, line, par, solver=None):
    replay = build_replay(game.rules, deal, "Ada", [Move(text) for text in line], None)
    return replay, find_par_loss(solver or game.solver, replay, par)


def iter_below_par_hands():
    for vector in [
        candidate for candidate in trove.VECTORS if candidate["eager_score"] < candidate["par"]
    ][:6]:
        yield trove.GAME, trove.build_deal(vector), vector["eager_line"], vector["par"]
    for vector in [
        candidate
        for candidate in triples.VECTORS
        if len(candidate["steady_eager_line"].split()) < 27
    ][:2]:
        yield triples.GAME, triples.build_deal(vector), vector["steady_eager_line"].split(), 81


@pytest.mark.parametrize(("game", "deal", "line", "par"), list(iter_below_par_hands()))
def test_best_move_keeps_par_and_played_move_loses_it(game, deal, line, par):
    replay, par_loss = analyze_line(game, deal, line, par)
    assert (
        game.solver.solve(
            game.rules.play(replay.states[par_loss.move_index], Move(par_loss.best_move))
        ).par
        == par
    )
    if par_loss.move_index < len(line):
        assert (
            game.solver.solve(replay.states[par_loss.move_index + 1]).par == par_loss.best_remaining
        )
    assert par_loss.is_proved and par_loss.best_remaining < par


def test_hand_that_makes_par_has_no_par_loss():
    vector = trove.VECTORS[0]
    assert (
        analyze_line(trove.GAME, trove.build_deal(vector), vector["par_line"], vector["par"])[1]
        is None
    )


def test_stopping_before_par_is_reported_as_par_loss():
    vector = trove.VECTORS[0]
    line = vector["par_line"][:-1]
    replay, par_loss = analyze_line(trove.GAME, trove.build_deal(vector), line, vector["par"])
    assert par_loss == ParLoss(len(line), vector["par_line"][-1], replay.states[-1].points, True)


class FlakySolver(TroveSolver):
    """A solver that reports a truncated search for about half of the states with points."""

    def __init__(self, seed):
        super().__init__()
        self.rng = random.Random(seed)

    def solve(self, state):
        solution = super().solve(state)
        is_truncated = state.points and self.rng.random() < 0.5
        return (
            solution._replace(par=state.points, proved=False, line=()) if is_truncated else solution
        )


@pytest.mark.parametrize("seed", range(4))
def test_truncated_search_never_suggests_played_move_or_proves_wrong_loss(seed):
    game, deal, line, par = next(iter_below_par_hands())
    _, par_loss = analyze_line(game, deal, line, par, FlakySolver(seed))
    assert par_loss.best_move != line[par_loss.move_index : par_loss.move_index + 1]
    assert not par_loss.is_proved or par_loss == analyze_line(game, deal, line, par)[1]
