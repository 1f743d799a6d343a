import pickle
from math import ceil

import pytest
from hypothesis import given, strategies as st

from doorserver.games.treasure_trove.cards import PACK
from doorserver.games.treasure_trove.rules import PACKET_SIZE, WIN_POINTS
from doorserver.kit import IllegalMove, Move, UnreadableMove
from tests.support.trove import (
    RULES,
    VECTORS,
    apply_moves,
    build_initial_state,
    build_random_deal,
    find_legal_moves,
    replay_vector,
)

pytestmark = pytest.mark.quick


def format_card_codes(cards):
    return " ".join(PACK[card] for card in cards)


def iter_random_walk_states(seed, choices):
    """Yield each state along the legal moves that `choices` selects, from the deal for `seed`."""
    state = RULES.start(build_random_deal(seed))
    for choice in choices:
        next_states = list(find_legal_moves(state).values())
        if next_states:
            state = next_states[choice % len(next_states)]
            yield state


@pytest.mark.parametrize(
    ("score_field", "line_field"), [("par", "par_line"), ("eager_score", "eager_line")]
)
def test_vector_line_replays_to_its_recorded_score(score_field, line_field):
    for vector in VECTORS:
        state = replay_vector(vector, vector[line_field])
        assert state.points == vector[score_field]
        assert state.won == state.over == (vector[score_field] == 25_200)


def test_initial_state_has_no_points_or_face_up_cards():
    state = replay_vector(VECTORS[0])
    assert (state.points, state.face_up_cards, len(state.deck), WIN_POINTS) == (0, b"", 35, 25_200)
    assert pickle.loads(pickle.dumps(state)) == state


def test_playing_whole_packet_uncovers_previous_card():
    state = apply_moves(build_initial_state("7H", deck="2S 3S 4S AH 2H 3H"), "dd")
    assert format_card_codes(state.face_up_cards) == "AH 2H 3H"
    assert format_card_codes(apply_moves(state, "w").face_up_cards) == "AH 2H"
    assert format_card_codes(apply_moves(state, "www").face_up_cards) == "4S"


def test_draw_after_short_last_packet_restarts_deck():
    state = apply_moves(build_initial_state("7H", deck="2S 3S 4S"), "d" * 12)
    assert len(state.face_up_cards) == 2
    assert format_card_codes(apply_moves(state, "d").face_up_cards) == "2S 3S 4S"


@pytest.mark.parametrize(
    ("line", "expected_reason"),
    [
        ("w", "Draw first"),
        ("2", "Q♠ has no foundation until 7♠ opens one"),
        ("12", "Q♠ needs a queen on foundation one"),
        ("134", "8♦ needs an eight on foundation two"),
    ],
)
def test_illegal_move_error_gives_reason(line, expected_reason):
    state = apply_moves(build_initial_state("7H", tops="7S QS 7D 8D"), line[:-1])
    with pytest.raises(IllegalMove, match=f"^{expected_reason}$"):
        apply_moves(state, line[-1])


@pytest.mark.parametrize(
    ("move", "expected_reason"), [("3", "Pile three is empty"), ("w", "deck"), ("d", "deck")]
)
def test_move_from_empty_pile_or_deck_raises_illegal_move(move, expected_reason):
    with pytest.raises(IllegalMove, match=expected_reason):
        apply_moves(replay_vector(VECTORS[0], VECTORS[0]["par_line"]), move)


@pytest.mark.parametrize("text", ["", "0", "5", "12", "D", "dd"])
def test_invalid_move_text_raises_unreadable_move(text):
    with pytest.raises(UnreadableMove):
        RULES.play(replay_vector(VECTORS[0]), Move(text))


def test_read_card_normalizes_case_and_ten():
    assert [RULES.read_card(code) for code in ("10H", "10h", "th", "qS")] == ["TH"] * 3 + ["QS"]


def test_stuck_is_set_only_after_full_pass_with_no_playable_card():
    for vector in VECTORS:
        state = replay_vector(vector, vector["eager_line"])
        if state.won or not state.deck:
            assert state.stuck != state.won
            continue
        draws_left_in_pass = ceil((len(state.deck) - state.drawn) / PACKET_SIZE)
        draws_per_pass = ceil(len(state.deck) / PACKET_SIZE)
        draw_count = draws_per_pass if state.drawn == 0 else draws_left_in_pass + draws_per_pass
        assert not apply_moves(state, "d" * (draw_count - 1)).stuck
        assert apply_moves(state, "d" * draw_count).stuck
        assert apply_moves(state, "d" * (draw_count + 1)).stuck


def test_unplayed_playable_card_prevents_stuck():
    assert not apply_moves(build_initial_state("7H", deck="2S 3S AH"), "d" * 30).stuck
    assert not apply_moves(build_initial_state("7H", tops="AH 2S 3S 4S"), "d" * 30).stuck


@given(st.integers(0, 10_000), st.lists(st.integers(0, 5), min_size=120, max_size=250))
def test_random_legal_moves_preserve_state_invariants(seed, choices):
    for state in iter_random_walk_states(seed, choices):
        foundation_cards = [
            suit * 13 + rank
            for suit, rank_mask in zip(state.suits, state.held, strict=False)
            for rank in range(13)
            if rank_mask >> rank & 1
        ]
        assert sorted([*foundation_cards, *state.deck, *b"".join(state.piles)]) == list(range(52))
        assert all(state.held[row] & ~state.held[row - 1] == 0 for row in (1, 2, 3))
        assert all(rank_mask >> state.base & 1 for rank_mask in state.held if rank_mask)
        # A complete foundation earns a bonus of ten cards, and the first card scores nothing.
        foundations = zip(state.held, (100, 200, 300, 500), strict=True)
        assert state.points + 100 == sum(
            card_points * (rank_mask.bit_count() + (10 if rank_mask.bit_count() == 13 else 0))
            for rank_mask, card_points in foundations
        )
        if state.stuck:
            assert set(find_legal_moves(state)) <= {"d"}
            assert not state.deck or apply_moves(state, "d").stuck
