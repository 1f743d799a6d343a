"""The coach's costs, its comparison with the Falcon, and its wording."""

import random
import re
from functools import partial
from types import SimpleNamespace

import pytest

from doorserver.games.triple_take.cards import NO_CARD, format_slot_keys
from doorserver.kit import DisplayOptions, Move, Strength
from doorserver.screens.results.commentary import Commentary
from doorserver.tournament.house.coach import CostKind, analyze_replay, find_mistakes
from doorserver.tournament.house.players import choose_next_step, play_deal
from doorserver.tournament.play.replay import build_replay
from tests.support import triples, trove
from tests.support.board import TRIPLES_DEALS, TROVE_DEALS
from tests.support.long_run import choose_run_size

TROVE = trove.GAME
TRIPLES = triples.GAME
# Long enough for a triple to earn no speed bonus.
SLOW_MOVE_MS = 50_000


def build_slow_replay(game, deal, move_texts, player="Ada"):
    moves = [Move(text, number * SLOW_MOVE_MS) for number, text in enumerate(move_texts, 1)]
    return build_replay(game.rules, deal, player, moves, game.solver.solve(game.rules.start(deal)))


def build_eager_replay(deal_index):
    vector = TROVE_DEALS[deal_index]
    return build_slow_replay(TROVE, trove.build_deal(vector), vector["eager_line"])


def choose_random_move(game, state, rng):
    """Return a random legal move, or None if the hand has no more triples."""
    if game is TROVE:
        return rng.choice(list(trove.find_legal_moves(state)))
    if not (available_triples := list(state.grid.iter_triples())):
        return None
    slot_indices = [index for index, card in enumerate(state.grid.cards) if card != NO_CARD]
    is_guess = rng.random() < 0.1
    return format_slot_keys(
        rng.sample(slot_indices, 3) if is_guess else rng.choice(available_triples)
    )


def play_randomly(game, deal, rng):
    state = game.rules.start(deal)
    move_texts = []
    for _ in range(rng.randrange(40)):
        if state.over or not (text := choose_random_move(game, state, rng)):
            break
        move_texts.append(text)
        state = game.rules.play(state, Move(text))
    return build_slow_replay(game, deal, move_texts)


def compute_par_gain(game, state, par):
    """Return the points between `state` and `par`, independently of the solver's own method."""
    if game is TROVE:
        return par - state.points
    return (par - state.grid.cleared_count) * 100 + (5_000 if par == 81 else 0)


async def read_commentary(game, replay):
    """Return the facts of the review of `replay`, and its comment on every position."""

    async def run_inline(function, *args):
        return function(*args)

    commentary = Commentary(game, replay)
    await commentary.run_analysis(SimpleNamespace(run=run_inline))
    view = game.view(DisplayOptions())
    comments = [
        commentary.describe_move(index, partial(view.point_out, state)).text
        for index, state in enumerate(replay.states)
    ]
    return dict(commentary.build_facts(brief=False)), comments


@pytest.mark.parametrize("support", [trove, triples], ids=["trove", "triples"])
def test_random_play_costs_never_exceed_what_par_had_left(support):
    game = support.GAME
    cost_kinds = set()
    for seed in range(choose_run_size(6, 150)):
        replay = play_randomly(game, support.build_random_deal(seed), random.Random(seed))
        for index, mistake in analyze_replay(game, replay).mistakes.items():
            state = replay.states[index]
            penalty = 100 if "is no triple" in mistake.reason else 0
            assert 0 < mistake.cost <= compute_par_gain(game, state, replay.solution.par) + penalty
            cost_kinds.add(mistake.cost_kind)
    assert CostKind.AVERAGE in cost_kinds
    assert len(cost_kinds) > 1


async def test_average_above_par_is_shown_as_all_that_was_left():
    deals = map(trove.build_random_deal, range(20))
    replays = (build_slow_replay(TROVE, deal, "") for deal in deals)
    replay = next(replay for replay in replays if 0 < replay.solution.par < 8_000)
    assert find_mistakes(TROVE, replay.states, replay.moves)[0].cost > replay.solution.par
    _, comments = await read_commentary(TROVE, replay)
    assert comments[0].startswith(f"A mistake of up to {replay.solution.par:,}, all that was left.")


@pytest.mark.parametrize(
    ("game", "deal"),
    [(TROVE, trove.build_deal(TROVE_DEALS[0])), (TRIPLES, triples.build_deal(TRIPLES_DEALS[0]))],
    ids=["trove", "triples"],
)
async def test_early_stop_costs_what_best_play_would_gain(game, deal):
    solution = game.solver.solve(game.rules.start(deal))
    late_stop = build_slow_replay(game, deal, solution.line[:-2])
    _, comments = await read_commentary(game, late_stop)
    points_left = compute_par_gain(game, late_stop.states[-1], solution.par)
    assert comments[-1].startswith(f"A mistake of {points_left:,}. The hand stops")

    _, comments = await read_commentary(game, build_slow_replay(game, deal, []))
    cost = re.match(r"A mistake of about ([\d,]+) on average\. The hand stops", comments[0])[1]
    assert int(cost.replace(",", "")) > 5_000


async def test_eager_hand_without_mistakes_shows_where_falcon_differs():
    replay = build_eager_replay(2)
    facts, comments = await read_commentary(TROVE, replay)
    assert (replay.states[-1].points, facts["Falcon differs"]) == (700, "move 1")
    assert "Mistakes" not in facts
    assert comments[0].startswith(
        "The Falcon made 25,200, and here it would draw."
        " Playing the K♣ before seeing the whole deck"
    )
    assert comments[8].endswith("The Falcon had already chosen better, at move 1.")
    assert "bad luck" not in " ".join(comments)


@pytest.mark.parametrize("deal_index", [1, 3, 5])
def test_divergence_is_move_that_falcon_would_make_there(deal_index):
    replay = build_eager_replay(deal_index)
    index, falcon_move, *_ = analyze_replay(TROVE, replay).divergence
    deal = trove.build_deal(TROVE_DEALS[deal_index])
    assert choose_next_step(TROVE, deal, replay.moves[:index]).text == falcon_move
    assert falcon_move != replay.moves[index].text


def test_hand_that_matches_falcon_has_no_divergence():
    assert analyze_replay(TROVE, build_eager_replay(4)).divergence is None


def test_slow_hand_attributes_lead_to_speed():
    deal = triples.build_deal(TRIPLES_DEALS[5])
    falcon_line = [move.text for move in play_deal(TRIPLES, deal, Strength.FALCON).moves]
    for line in (TRIPLES_DEALS[5]["steady_eager_line"].split(), falcon_line):
        divergence = analyze_replay(TRIPLES, build_slow_replay(TRIPLES, deal, line)).divergence
        assert "lead is speed" in divergence.reason


def test_endgame_triple_that_counting_avoids_is_worse_than_falcons():
    vector = TRIPLES_DEALS[1]
    line = vector["steady_eager_line"].split()
    states = build_slow_replay(TRIPLES, triples.build_deal(vector), line[:21]).states
    observations = [*map(TRIPLES.house.see, states)]
    assert TRIPLES.house.judge(observations, line[21]) is None
    finding = TRIPLES.house.compare(observations, line[21])
    assert finding.why.startswith("It counts the 6 cards still to come")
    assert TRIPLES.house.compare(observations, finding.better) is None


@pytest.mark.parametrize("support", [trove, triples], ids=["trove", "triples"])
async def test_review_of_house_hand_never_says_you(support):
    comments = []
    for seed in range(3):
        deal = support.build_random_deal(seed)
        line = [move.text for move in play_deal(support.GAME, deal, Strength.TORTOISE).moves]
        replay = build_slow_replay(support.GAME, deal, line, "Tortoise")
        comments += (await read_commentary(support.GAME, replay))[1]
    text = " ".join(comments)
    assert "A mistake" in text
    assert not re.search(r"\byour?\b", text, re.IGNORECASE)
