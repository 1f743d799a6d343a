from itertools import combinations

import pytest

from doorserver.games.triple_take.cards import NO_CARD, is_triple
from doorserver.games.triple_take.solver import TripleTakeSolver
from doorserver.kit import Move
from tests.support.triples import (
    GAME,
    RULES,
    VECTORS,
    build_deal,
    build_random_deal,
    generate_random_states,
    replay_moves,
)

SOLVER = GAME.solver


def compute_exhaustive_par(grid):
    """Return the most cards that any order of play clears, with no memoization or pruning."""
    occupied_indices = [index for index, card in enumerate(grid.cards) if card != NO_CARD]
    return max(
        (
            compute_exhaustive_par(grid.take_cards(slot_indices))
            for slot_indices in combinations(occupied_indices, 3)
            if is_triple(*(grid.cards[index] for index in slot_indices))
        ),
        default=grid.cleared_count,
    )


def apply_moves(state, line):
    for keys in line:
        state = RULES.play(state, Move(keys))
    return state


@pytest.mark.parametrize(("variant", "prefix"), [("classic", ""), ("steady", "steady_")])
def test_solve_proves_recorded_par_of_every_vector(variant, prefix):
    for vector in VECTORS:
        deal = build_deal(vector, variant)
        par, proved, line = SOLVER.solve(RULES.start(deal))
        assert (par, proved) == (vector[f"{prefix}most_cleared"], True)
        assert SOLVER.measure(replay_moves(deal, line)) == par


@pytest.mark.parametrize("variant", ["classic", "steady"])
def test_endgame_par_matches_exhaustive_search(variant):
    pars = set()
    for seed in range(60):
        for state in generate_random_states(build_random_deal(seed, variant), seed):
            if len(state.grid.deck) <= 12:
                par, proved, line = SOLVER.solve(state)
                assert (par, proved) == (compute_exhaustive_par(state.grid), True)
                assert apply_moves(state, line).grid.cleared_count == par
                pars.add(par)
    assert {72, 75, 81} <= pars


def test_par_never_rises_during_hand_and_ends_at_cleared_count():
    for seed in range(5):
        states = list(generate_random_states(build_random_deal(seed), seed))
        pars = [SOLVER.solve(state).par for state in states]
        assert pars == sorted(pars, reverse=True)
        assert pars[-1] == SOLVER.measure(states[-1])


def test_won_state_returns_empty_line():
    state = replay_moves(build_deal(VECTORS[0]), VECTORS[0]["steady_best_line"])
    assert SOLVER.solve(state) == (81, True, ())


def test_exhausted_budget_returns_valid_unproved_line():
    state = RULES.start(build_random_deal(1))
    solution = TripleTakeSolver(max_positions=10).solve(state)
    assert not solution.proved
    assert 0 < solution.par == apply_moves(state, solution.line).grid.cleared_count
    assert TripleTakeSolver(max_positions=10).vet(state, "fair") is None


def test_only_raw_policy_accepts_unclearable_deal():
    unclearable_vector = next(vector for vector in VECTORS if vector["most_cleared"] < 81)
    state = RULES.start(build_deal(unclearable_vector, "classic"))
    assert SOLVER.vet(state, "raw").par == unclearable_vector["most_cleared"]
    assert SOLVER.vet(state, "fair") is None
    assert SOLVER.vet(state, "winnable") is None


@pytest.mark.parametrize("policy", ["fair", "winnable"])
def test_vetted_deal_has_proved_winning_line(policy):
    state = RULES.start(build_deal(VECTORS[0]))
    solution = SOLVER.vet(state, policy)
    assert solution.proved and apply_moves(state, solution.line).won
