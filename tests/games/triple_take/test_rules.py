import pickle
from itertools import combinations

import pytest
from hypothesis import given, strategies as st

from doorserver.games.triple_take.cards import (
    CARD_BY_CODE,
    NO_CARD,
    PACK,
    SLOT_KEYS,
    find_mismatches,
    format_slot_keys,
    is_triple,
)
from doorserver.kit import IllegalMove, Move, UnreadableMove
from tests.support.triples import (
    RULES,
    VECTORS,
    build_deal,
    build_random_deal,
    build_stacked_deal,
    generate_random_states,
    replay_moves,
)

pytestmark = pytest.mark.quick

# Q W E is a triple, and Q W R is not.
OPENING_DEAL = build_stacked_deal("1REC 2GLS 3PSR 2PSR")
# These cards use only two values of each property, so they contain no triple.
NO_TRIPLE_CARD_CODES = "1GEC 1GER 1GLC 1GLR 1PEC 1PER 1PLC 1PLR 2GEC 2GER 2GLC 2GLR"
FIRST_VECTOR = VECTORS[0]


def list_card_codes(cards):
    return [PACK[card] for card in cards]


def test_is_triple_requires_each_property_all_equal_or_all_different():
    for card_codes in combinations(PACK, 3):
        cards = [CARD_BY_CODE[code] for code in card_codes]
        mismatch_count = sum(len(set(letters)) == 2 for letters in zip(*card_codes, strict=True))
        assert is_triple(*cards) == (mismatch_count == 0)
        assert len(find_mismatches(*cards)) == mismatch_count


@pytest.mark.parametrize("vector", VECTORS, ids=range(len(VECTORS)))
def test_vector_lines_replay_to_recorded_results(vector):
    for variant, prefix in (("classic", ""), ("steady", "steady_")):
        line = vector[f"{prefix}best_line"]
        state = replay_moves(build_deal(vector, variant), line)
        assert state.grid.cleared_count == vector[f"{prefix}most_cleared"] == 3 * len(line.split())

    state = RULES.start(build_deal(vector))
    for keys in vector["steady_eager_line"].split():
        assert format_slot_keys(next(state.grid.iter_triples())) == keys
        state = RULES.play(state, Move(keys))
    assert state.grid.is_stuck


@pytest.mark.parametrize("keys", ["qwe", "ewq", "weq"])
def test_take_refills_only_its_slots_in_reading_order(keys):
    grid = replay_moves(OPENING_DEAL, keys).grid
    assert list_card_codes(grid.cards) == [*OPENING_DEAL.cards[12:15], *OPENING_DEAL.cards[3:12]]
    assert (len(grid.deck), grid.face_up_count, grid.cleared_count) == (66, 12, 3)


@pytest.mark.parametrize(
    ("elapsed_ms", "expected_score"),
    [(0, 500), (999, 500), (1000, 495), (39_999, 305), (40_000, 300), (10**9, 300), (-5000, 500)],
)
def test_speed_bonus_decays_per_whole_second(elapsed_ms, expected_score):
    assert RULES.replay(OPENING_DEAL, [Move("qwe", elapsed_ms)]).score == expected_score


def test_wrong_claim_does_not_reset_speed_bonus_timer():
    first_keys, second_keys = FIRST_VECTOR["steady_best_line"].split()[:2]
    moves = [Move(first_keys, 60_000), Move("qwr", 65_000), Move(second_keys, 70_000)]
    assert RULES.replay(build_deal(FIRST_VECTOR), moves).score == 300 - 100 + 450


def test_backward_clock_step_earns_one_maximum_bonus():
    line = FIRST_VECTOR["steady_best_line"].split()
    moves = map(Move, line, [3_600_000, 5_000, 15_000])
    assert RULES.replay(build_deal(FIRST_VECTOR), moves).score == 300 + 500 + 450


def test_negative_score_gives_zero_points():
    state = replay_moves(OPENING_DEAL, "qwr qwr")
    assert (state.score, state.points) == (-200, 0)
    assert state.grid == RULES.start(OPENING_DEAL).grid
    assert RULES.play(state, Move("qwe")).points == 300


def test_clearing_all_cards_wins_and_ends_hand():
    state = replay_moves(build_deal(FIRST_VECTOR), FIRST_VECTOR["steady_best_line"])
    assert state.won and state.over
    assert state.points == 27 * 500 + 5000
    with pytest.raises(IllegalMove, match="hand is over"):
        RULES.play(state, Move("over"))


def test_grid_without_triple_ends_only_on_over_move():
    assert not RULES.start(build_stacked_deal(NO_TRIPLE_CARD_CODES)).over
    state = replay_moves(build_stacked_deal(NO_TRIPLE_CARD_CODES), "over")
    assert state.over and not state.won and state.score == 0


def test_over_move_with_triple_remaining_raises_illegal_move():
    with pytest.raises(IllegalMove, match="still a triple"):
        replay_moves(OPENING_DEAL, "over")


def test_claim_of_empty_slot_raises_illegal_move():
    line = FIRST_VECTOR["steady_best_line"].split()
    with pytest.raises(IllegalMove, match="no card at"):
        replay_moves(build_deal(FIRST_VECTOR), [*line[:24], line[23]])


@pytest.mark.parametrize("text", ["", "qw", "qqw", "qwer", "qweq", "qwp", "QWE", "q w"])
def test_invalid_move_text_raises_unreadable_move(text):
    with pytest.raises(UnreadableMove):
        replay_moves(OPENING_DEAL, [text])


def test_steady_deck_swaps_last_card_for_first_completing_card():
    grid = RULES.start(
        build_stacked_deal(f"{NO_TRIPLE_CARD_CODES} 2PEC 2PER 3GEC 3GER", "steady")
    ).grid
    assert list_card_codes(grid.cards) == [*NO_TRIPLE_CARD_CODES.split()[:11], "3GEC"]
    assert list_card_codes(grid.deck[:4]) == ["2PEC", "2PER", "2GLR", "3GER"]


def test_steady_deck_without_completing_card_makes_no_swap():
    cards = bytes(
        CARD_BY_CODE[code] for code in f"{NO_TRIPLE_CARD_CODES} 2PEC 2PER 2PLC 2PLR".split()
    )
    grid = RULES.start(OPENING_DEAL).grid._replace(cards=cards[:12], deck=cards[12:], steady=True)
    next_grid = grid.take_cards((0, 1, 2))
    assert (next_grid.cards, next_grid.deck) == (cards[12:15] + cards[3:12], cards[15:])


def test_only_raw_policy_uses_classic_variant():
    variants = [RULES.variant(policy) for policy in ("fair", "winnable", "raw")]
    assert variants == ["steady", "steady", "classic"]


def test_unknown_variant_raises_error_that_names_it():
    with pytest.raises(ValueError, match="'stedy'"):
        RULES.start(build_random_deal(0, "stedy"))


@given(st.integers(), st.sampled_from(["classic", "steady"]))
def test_random_play_removes_only_triples_and_never_duplicates_cards(seed, variant):
    previous_cards = None
    for state in generate_random_states(build_random_deal(seed, variant), seed):
        grid = state.grid
        remaining_cards = [card for card in grid.cards + grid.deck if card != NO_CARD]
        assert len(grid.cards) == len(SLOT_KEYS)
        assert len(set(remaining_cards)) == len(remaining_cards) == 81 - grid.cleared_count
        assert grid.face_up_count == 12 or not grid.deck
        assert previous_cards is None or is_triple(*(previous_cards - set(remaining_cards)))
        previous_cards = set(remaining_cards)
    assert pickle.loads(pickle.dumps(state)) == state
    assert RULES.play(state, Move("over")).over if grid.face_up_count else state.won


def test_random_play_empties_nearly_all_steady_decks_and_under_half_of_classic_decks():
    def count_emptied_decks(variant):
        return sum(
            not [*generate_random_states(build_random_deal(seed, variant), seed)][-1].grid.deck
            for seed in range(500)
        )

    assert count_emptied_decks("steady") >= 495
    assert count_emptied_decks("classic") < 250
