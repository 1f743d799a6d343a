import random
from itertools import count, islice

import pytest

from doorserver.games.treasure_trove.rules import WIN_POINTS
from doorserver.games.treasure_trove.solver import TroveSolver
from tests.support.trove import (
    RULES,
    VECTORS,
    apply_moves,
    build_random_deal,
    find_legal_moves,
    replay_vector,
)

SOLVER = TroveSolver()


def compute_exhaustive_par(state):
    """Return par by trying every legal move from every position, with no pruning."""
    visited_positions = set()
    pending_states = [state]
    best_points = 0
    while pending_states:
        state = pending_states.pop()
        position = (state.piles, state.deck, state.drawn, state.suits)
        if position not in visited_positions:
            visited_positions.add(position)
            best_points = max(best_points, state.points)
            pending_states += find_legal_moves(state).values()
    return best_points


def generate_endgame(seed, remaining_card_count):
    """Play randomly until `remaining_card_count` cards remain. Return None if stuck earlier."""
    rng = random.Random(seed)
    state = RULES.start(build_random_deal(seed))
    while len(state.deck) + sum(map(len, state.piles)) > remaining_card_count:
        if state.stuck:
            return None
        state = rng.choice(list(find_legal_moves(state).values()))
    return apply_moves(state, "d" * rng.randrange(3)) if state.deck else state


def test_solve_proves_vector_par_with_line_that_scores_it():
    for vector in VECTORS:
        solution = SOLVER.solve(replay_vector(vector))
        assert (solution.par, solution.proved) == (vector["par"], True)
        assert replay_vector(vector, solution.line).points == vector["par"]


@pytest.mark.parametrize(("remaining_card_count", "endgame_count"), [(10, 40), (17, 30), (24, 6)])
def test_endgame_par_matches_exhaustive_search(remaining_card_count, endgame_count):
    for state in islice(
        filter(None, (generate_endgame(seed, remaining_card_count) for seed in count())),
        endgame_count,
    ):
        solution = SOLVER.solve(state)
        assert (solution.par, solution.proved) == (compute_exhaustive_par(state), True)
        assert apply_moves(state, solution.line).points == solution.par


def test_par_is_constant_on_best_line_and_never_rises_on_greedy_line():
    for vector in VECTORS[:12]:
        best_line = vector["par_line"]
        greedy_line = vector["eager_line"]
        for move_count in range(0, len(best_line), 23):
            assert SOLVER.solve(replay_vector(vector, best_line[:move_count])).par == vector["par"]
        pars = [
            SOLVER.solve(replay_vector(vector, greedy_line[:move_count])).par
            for move_count in range(0, len(greedy_line), 9)
        ]
        assert pars == sorted(pars, reverse=True)


@pytest.mark.parametrize("vector", VECTORS[:5], ids=lambda vector: str(vector["par"]))
def test_solving_after_each_move_follows_initial_line_to_par(vector):
    state = replay_vector(vector)
    for move in SOLVER.solve(state).line:
        assert SOLVER.solve(state).line[0] == move
        state = apply_moves(state, move)
    assert SOLVER.solve(state) == (vector["par"], True, ())


def test_solution_line_never_repeats_position_or_ends_with_draw():
    for vector in VECTORS:
        state = replay_vector(vector)
        visited_positions = set()
        line = SOLVER.solve(state).line
        for move in line:
            state = apply_moves(state, move)
            assert (state.points, state.drawn) not in visited_positions
            visited_positions.add((state.points, state.drawn))
        assert line[-1:] != ("d",)


@pytest.mark.parametrize(
    ("policy", "min_par"), [("raw", 0), ("fair", 5_000), ("winnable", WIN_POINTS)]
)
def test_vet_accepts_only_deals_with_minimum_par_of_policy(policy, min_par):
    for vector in VECTORS:
        solution = SOLVER.vet(replay_vector(vector), policy)
        if vector["par"] < min_par:
            assert solution is None
        else:
            assert solution.par == replay_vector(vector, solution.line).points == vector["par"]


@pytest.mark.parametrize("max_positions", [0, 40, 400])
def test_exhausted_budget_returns_valid_unproved_line(max_positions):
    solver = TroveSolver(max_positions)
    unproved_count = 0
    for vector in VECTORS:
        solution = solver.solve(replay_vector(vector))
        assert replay_vector(vector, solution.line).points == solution.par <= vector["par"]
        if solution.proved:
            assert solution.par == vector["par"]
        else:
            unproved_count += 1
            assert solver.vet(replay_vector(vector), "fair") is None
    assert unproved_count
