import pytest

from doorserver.db.models import Hand
from doorserver.kit import IllegalMove
from doorserver.tournament.play.hands import CallSupersededError
from doorserver.tournament.play.moves import decode_moves

pytestmark = pytest.mark.quick


def read_stored_moves(board, hand):
    move_log = board.read(lambda db: db.get_one(Hand, hand.id).moves)
    return [move.text for move in decode_moves(move_log)]


def test_no_hand_is_dealt_before_the_month_is_ready(board):
    assert board.take_hand(board.begin_call("Ada")) is None


def test_open_hand_is_resumed_instead_of_dealing_another(board):
    board.seed_month().register_board()
    open_hand = board.play_hand("Ada", 1000, finish=False)
    board.clock.advance_time(days=2)
    for day in (None, 3):
        resumed = board.take_hand(board.begin_call("Ada"), day)
        assert (resumed.id, resumed.day, resumed.state) == (open_hand.id, 9, open_hand.state)


def test_superseded_call_cannot_move_deal_or_end_hand(board):
    board.seed_month()
    first_call = board.begin_call("Ada")
    hand = board.take_hand(first_call)
    board.play_moves(hand, "d")
    board.begin_call("Ada")
    assert not board.play_moves(hand, "d")
    with pytest.raises(CallSupersededError):
        board.take_hand(first_call)
    assert not board.end_hand(hand)
    assert read_stored_moves(board, hand) == ["d"]


def test_move_with_stale_move_count_is_rejected(board):
    board.seed_month()
    call = board.begin_call("Ada")
    hand = board.take_hand(call)
    stale_copy = board.take_hand(call)
    board.play_moves(hand, "d")
    assert not board.play_moves(stale_copy, "d")
    assert read_stored_moves(board, hand) == ["d"]


def test_move_on_finished_hand_is_rejected(board):
    hand = board.seed_month().play_hand("Ada")
    assert not board.play_moves(hand, "d")


def test_illegal_move_is_not_stored(board):
    board.seed_month()
    hand = board.take_hand(board.begin_call("Ada"))
    with pytest.raises(IllegalMove):
        board.play_moves(hand, "w")
    assert read_stored_moves(board, hand) == []


def test_move_times_do_not_decrease_when_clock_steps_back(board):
    board.seed_month()
    hand = board.take_hand(board.begin_call("Ada"))
    board.play_moves(hand, "d")
    board.clock.advance_time(minutes=-5)
    board.play_moves(hand, "d")
    move_log = board.read(lambda db: db.get_one(Hand, hand.id).moves)
    assert [move.elapsed for move in decode_moves(move_log)] == [1000, 1000]
