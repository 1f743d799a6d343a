import pytest

from doorserver.tournament.play.calendar import DayStatus, read_calendar
from doorserver.utils.errors import RequestError
from tests.support.board import TROVE

pytestmark = pytest.mark.quick

WINNING_POINTS = 25200


def load_calendar(board, handle="Ada"):
    settings = board.installation.tournaments[TROVE].settings
    return board.read(
        read_calendar,
        settings,
        board.get_current_month(),
        board.ensure_player(handle),
        board.clock(),
    )


def setup_registered_board(board, **settings):
    """Register the board with tournament `settings`, and finish Ada's hands for today."""
    board.update_settings(tournament=settings)
    board.seed_month().register_board().play_todays_hands("Ada")


def get_deal_error(board, day, **options):
    with pytest.raises(RequestError) as error_info:
        board.take_hand(board.begin_call("Ada"), day, **options)
    return str(error_info.value)


def test_unregistered_board_allows_all_of_today_but_no_other_day(board):
    board.seed_month()
    assert "doorserver register" in get_deal_error(board, 9)
    numbers = [board.play_hand("Ada", points).number for points in (WINNING_POINTS, 0, 0, 0)]
    assert numbers == [1, 2, 3, 4]
    for day in (8, 10):
        assert "doorserver register" in get_deal_error(board, day)
    board.register_board()
    assert board.play_hand("Ada", day=8).day == 8


def test_other_days_require_todays_regular_hands_but_not_free_ones(board):
    board.seed_month().register_board()
    board.play_hand("Ada", WINNING_POINTS)
    board.play_hand("Ada")
    assert get_deal_error(board, 3) == "Finish today's hands first."
    board.play_hand("Ada")
    assert board.play_hand("Ada", day=3).day == 3
    assert load_calendar(board).get_day_status(9) is DayStatus.BEGUN


def test_begun_day_continues_at_next_hand(board):
    board.seed_month().register_board()
    board.play_hand("Ada", WINNING_POINTS)
    board.clock.advance_time(days=2)
    board.play_todays_hands("Ada")
    assert [load_calendar(board).get_day_status(day).name for day in (9, 10, 11, 12)] == [
        "BEGUN",
        "MISSED",
        "PLAYED",
        "UNTOUCHED",
    ]
    assert [board.play_hand("Ada", day=9).number for _ in range(3)] == [2, 3, 4]
    assert load_calendar(board).get_day_status(9) is DayStatus.PLAYED
    assert get_deal_error(board, 9) == "You have played all the hands of the 9th."


def test_winning_free_hands_earns_more_up_to_limit(board):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 2})
    board.seed_month()
    assert [board.play_hand("Ada", WINNING_POINTS).number for _ in range(3)] == [1, 2, 3]
    assert get_deal_error(board, None) == "You have played all today's hands."


def test_first_free_hand_is_same_deal_for_all_players(board):
    board.seed_month()
    for handle, scores in [("Ada", (WINNING_POINTS, 0, 0)), ("Bob", (0, 0, WINNING_POINTS))]:
        for points in scores:
            board.play_hand(handle, points)
    ada_hand, bob_hand = (board.take_hand(board.begin_call(handle)) for handle in ("Ada", "Bob"))
    assert (ada_hand.number, ada_hand.state) == (4, bob_hand.state)


def test_disabled_make_up_blocks_only_past_days(board):
    setup_registered_board(board, make_up=False)
    assert "does not allow making up" in get_deal_error(board, 8)
    assert board.play_hand("Ada", day=10).day == 10


def test_disabled_play_ahead_blocks_only_future_days(board):
    setup_registered_board(board, play_ahead=False)
    assert "does not allow playing ahead" in get_deal_error(board, 10)
    assert board.play_hand("Ada", day=8).day == 8


def test_play_ahead_is_blocked_before_opening_day(board):
    setup_registered_board(board, play_ahead_opens=10)
    assert get_deal_error(board, 20) == "Playing ahead opens on the 10th."
    board.clock.advance_time(days=1)
    board.play_todays_hands("Ada")
    assert board.play_hand("Ada", day=20).day == 20


def test_play_ahead_is_blocked_by_missed_days_if_configured(board):
    board.clock.set_time("2027-03-02 12:00")
    setup_registered_board(board, play_ahead_needs_no_missed_days=True)
    assert "Make up your missed days" in get_deal_error(board, 3)
    board.play_hand("Ada", day=1)
    assert board.play_hand("Ada", day=3).day == 3


def test_extra_day_limit_blocks_new_days_but_not_started_ones(board):
    setup_registered_board(board, extra_days_per_day=1)
    board.play_hand("Ada", day=1)
    assert "1 extra day each day" in get_deal_error(board, 20)
    assert board.play_hand("Ada", day=1).number == 2
    board.clock.advance_time(days=1)
    board.play_todays_hands("Ada")
    assert board.play_hand("Ada", day=20).day == 20


def test_day_played_ahead_cannot_be_played_again_on_its_date(board):
    setup_registered_board(board, hands_per_day=1)
    board.play_hand("Ada", day=10)
    board.clock.advance_time(days=1)
    assert get_deal_error(board, None) == "You have played all today's hands."
    assert board.play_hand("Ada", day=1).day == 1


def test_unregistered_board_allows_only_just_won_free_hand_after_midnight(board):
    board.update_settings(tournament={"hands_per_day": 2})
    board.seed_month()
    board.clock.set_time("2027-03-09 23:50")
    board.play_hand("Bob", finish=False)
    board.play_hand("Ada")
    board.play_hand("Ada", finish=False)
    board.clock.set_time("2027-03-10 00:10")

    assert board.play_hand("Bob", WINNING_POINTS).day == 9
    with pytest.raises(RequestError, match="unregistered"):
        board.take_hand(board.begin_call("Bob"), 9, after_hand_number=1)

    assert board.play_hand("Ada", WINNING_POINTS).day == 9
    assert "unregistered" in get_deal_error(board, 9)
    free_hand = board.take_hand(board.begin_call("Ada"), 9, after_hand_number=2)
    assert (free_hand.day, free_hand.number) == (9, 3)
