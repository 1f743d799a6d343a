"""House players, hints and mistake analysis, none of which may depend on unseen cards."""

import random
from functools import cache

import pytest

from doorserver.games.treasure_trove.cards import CARD_LABELS
from doorserver.kit import Deal, Move, Strength
from doorserver.tournament.house.coach import find_mistakes
from doorserver.tournament.house.players import choose_next_step, play_deal
from tests.support import triples, trove
from tests.support.board import TRIPLES_DEALS, TROVE_DEALS
from tests.support.long_run import choose_run_size

TROVE = trove.GAME
TRIPLES = triples.GAME
DEALS = {
    TROVE: [*map(trove.build_deal, TROVE_DEALS)],
    TRIPLES: [*map(triples.build_deal, TRIPLES_DEALS)],
}
parametrize_games = pytest.mark.parametrize("game", DEALS, ids=lambda game: game.code)
play_deal_cached = cache(play_deal)


def get_face_up_cards(game, state):
    """Return the face-up cards, computed independently of `House.see`."""
    if game is TRIPLES:
        return set(state.grid.cards)
    return {*state.face_up_cards, *(pile[-1] for pile in state.piles if pile)}


def shuffle_unseen_cards(game, deal, moves, rng):
    """Return a different deal that looks identical through `moves`, or None if none is found."""
    pack = game.rules.pack
    states = game.rules.states(deal, moves)
    revealed_cards = {
        pack[card]
        for state in states
        for card in get_face_up_cards(game, state)
        if card < len(pack)
    }
    if game is TROVE:
        revealed_cards.add(deal.cards[16])
    unseen_indexes = [index for index, card in enumerate(deal.cards) if card not in revealed_cards]
    for _ in range(20):
        cards = list(deal.cards)
        for index, source_index in zip(
            unseen_indexes, rng.sample(unseen_indexes, len(unseen_indexes)), strict=True
        ):
            cards[index] = deal.cards[source_index]
        alternative_deal = deal._replace(cards=tuple(cards))
        if alternative_deal != deal:
            return alternative_deal
    return None


def to_classic_deal(deal):
    """Return the classic variant, since the steady deck's layout depends on unseen cards."""
    return Deal(deal.cards, "classic") if deal.variant else deal


@parametrize_games
@pytest.mark.parametrize("strength", Strength)
def test_swapping_unseen_cards_changes_no_move_until_one_is_revealed(game, strength):
    rng = random.Random(strength)
    divergence_count = 0
    for number, deal in enumerate(map(to_classic_deal, DEALS[game][: choose_run_size(2, 20)])):
        moves = play_deal_cached(game, deal, strength).moves
        # Cut every second deal as late as possible, where the fewest cards are unseen.
        cuts = range(len(moves))[::-1] if number % 2 else rng.sample(range(len(moves)), len(moves))
        candidates = ((cut, shuffle_unseen_cards(game, deal, moves[:cut], rng)) for cut in cuts)
        cut, alternative_deal = next(
            (cut, alternative_deal) for cut, alternative_deal in candidates if alternative_deal
        )
        alternative_moves = play_deal(game, alternative_deal, strength).moves
        assert alternative_moves[: cut + 1] == moves[: cut + 1]
        divergence_count += alternative_moves != moves
    assert divergence_count


@parametrize_games
@pytest.mark.parametrize("seed", range(choose_run_size(5, 100)))
def test_swapping_unseen_cards_changes_no_hint_or_mistake(game, seed):
    rng = random.Random(seed)
    deal = to_classic_deal(rng.choice(DEALS[game]))
    moves = play_deal_cached(game, deal, Strength.TORTOISE).moves
    moves = moves[: rng.randrange(min(len(moves), 30) + 1)]
    alternative_deal = shuffle_unseen_cards(game, deal, moves, rng)
    assert choose_next_step(game, alternative_deal, moves) == choose_next_step(game, deal, moves)
    assert find_deal_mistakes(game, alternative_deal, moves) == find_deal_mistakes(
        game, deal, moves
    )


@pytest.mark.parametrize("seed", range(5))
def test_steady_deck_order_does_not_affect_observation(seed):
    state = TRIPLES.rules.start(DEALS[TRIPLES][seed])
    reversed_deck = state._replace(grid=state.grid._replace(deck=state.grid.deck[::-1]))
    assert TRIPLES.house.see(state) == TRIPLES.house.see(reversed_deck)


def find_deal_mistakes(game, deal, moves):
    moves = [move if isinstance(move, Move) else Move(move) for move in moves]
    return find_mistakes(game, game.rules.states(deal, moves), moves)


@parametrize_games
def test_house_hands_replay_to_their_scores_and_improve_with_strength(game):
    totals = []
    for strength in Strength:
        hands = {deal: play_deal_cached(game, deal, strength) for deal in DEALS[game][:3]}
        for deal, hand in hands.items():
            final_state = game.rules.replay(deal, hand.moves)
            assert (final_state.points, game.solver.measure(final_state), final_state.won) == (
                hand.points,
                hand.made,
                hand.won,
            )
        totals.append(sum(hand.points for hand in hands.values()))
    assert totals[0] < totals[1] < totals[2]


def test_eager_strategy_beats_tortoise():
    margins = [
        vector["eager_score"]
        - play_deal_cached(TROVE, trove.build_deal(vector), Strength.TORTOISE).points
        for vector in TROVE_DEALS
    ]
    assert min(margins) >= 0 and sum(margin > 0 for margin in margins) > len(margins) / 2


def test_following_hints_ends_hand_without_mistakes():
    deal = DEALS[TROVE][0]
    reasons = ""
    moves = [*play_deal_cached(TROVE, deal, Strength.FALCON).moves]
    first_hint_index = len(moves) * 2 // 3
    del moves[first_hint_index:]
    while step := choose_next_step(TROVE, deal, moves):
        moves.append(Move(step.text))
        reasons += step.why
        assert len(moves) < 400
    assert TROVE.rules.replay(deal, moves).points > TROVE_DEALS[0]["eager_score"]
    assert "Hold the" in reasons
    observations = [*map(TROVE.house.see, TROVE.rules.states(deal, moves))]
    for index in range(first_hint_index, len(moves)):
        assert TROVE.house.judge(observations[: index + 1], moves[index].text) is None


def test_premature_play_mistake_names_lost_card():
    vector = TROVE_DEALS[0]
    line = list(vector["eager_line"])
    mistakes = find_deal_mistakes(TROVE, trove.build_deal(vector), line)
    index = max(mistakes, key=lambda index: mistakes[index].cost)
    state = trove.replay_vector(vector, line[:index])
    played_card = CARD_LABELS[state.get_card_for_move("w")]
    expected_prefix = f"Playing the {played_card} now shifts the packets, and loses the "
    assert mistakes[index].why.startswith(expected_prefix)
    assert (
        CARD_LABELS.index(mistakes[index].why.removeprefix(expected_prefix)[:-1])
        in trove.replay_vector(vector, line).deck
    )
    better_state = trove.apply_moves(state, mistakes[index].better)
    assert (
        TROVE.solver.solve(better_state).par > TROVE.solver.solve(trove.apply_moves(state, "w")).par
    )


def test_stopping_with_playable_card_is_mistake():
    vector = TROVE_DEALS[0]
    line = vector["par_line"][:-1]
    assert (
        find_deal_mistakes(TROVE, trove.build_deal(vector), line)[len(line)].better
        == vector["par_line"][-1]
    )
    assert "before the whole deck" in find_deal_mistakes(TROVE, trove.build_deal(vector), "")[0].why


def test_triple_take_invalid_claim_is_mistake_but_choice_of_triple_is_not():
    deal = DEALS[TRIPLES][0]
    line = TRIPLES_DEALS[0]["steady_eager_line"].split()
    # The only mistake is stopping while a triple is available.
    assert find_deal_mistakes(TRIPLES, deal, line[:20]).keys() == {20}
    grid = TRIPLES.rules.start(deal).grid
    assert not grid.has_triple_at((0, 1, 2))
    mistake = find_deal_mistakes(TRIPLES, deal, ["qwe", *line[:3]])[0]
    assert (mistake.cost, mistake.better) == (100, line[0]) and "Q W E is no triple" in mistake.why
