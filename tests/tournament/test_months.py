from datetime import date, timedelta

import pytest

from doorserver.db.models import Hand, Month
from doorserver.tournament.deals.storage import list_deals
from doorserver.tournament.months.finalization import read_hall_of_fame
from doorserver.tournament.months.lifecycle import apply_changed_month_settings, find_current_month
from doorserver.tournament.play.hands import DayChoice
from doorserver.tournament.standings.ranking import read_month_standings
from doorserver.utils.errors import RequestError
from tests.support.board import TROVE, resume_or_deal_hand
from tests.support.clock import parse_timestamp

pytestmark = pytest.mark.quick


def get_current_iso_date(board):
    month = board.get_current_month()
    return month.get_date(month.get_current_day(board.clock())).isoformat()


def apply_settings(board):
    return board.write(
        apply_changed_month_settings, board.installation.tournaments[TROVE], board.clock()
    )


def test_open_hand_is_playable_for_one_hour_after_month_end(board):
    board.seed_month().register_board().seed_month("2027-04-01")
    march = board.get_current_month()
    board.clock.set_time("2027-03-31 23:58")
    board.play_hand("Ada", finish=False)
    board.clock.set_time("2027-04-01 00:59")
    assert board.seal_month(march) is None
    hand = board.play_hand("Ada", 1000, finish=False)
    assert (hand.month.id, hand.day) == (march.id, 31)

    board.clock.set_time("2027-04-01 01:00")
    assert not board.play_moves(hand, "d")
    assert board.take_hand(board.begin_call("Ada")).month.label == "2027-04"
    [winner] = board.seal_month(march)
    assert (winner.player, winner.total) == ("Ada", hand.score.points + 5000)
    assert board.read(lambda db: db.get_one(Hand, hand.id).finished_at) == march.closes_at


def test_free_hand_cannot_start_after_month_end(board):
    board.update_settings(tournament={"hands_per_day": 1})
    board.seed_month().register_board().seed_month("2027-04-01")
    board.clock.set_time("2027-03-31 23:58")
    board.play_hand("Ada", finish=False)
    board.clock.set_time("2027-04-01 00:10")
    assert board.play_hand("Ada", 25200).state.won
    tournament = board.installation.tournaments[TROVE]
    choice = DayChoice(date(2027, 3, 31), after_hand_number=1)
    with pytest.raises(RequestError, match="March is not the month in play"):
        board.write(resume_or_deal_hand, tournament, board.begin_call("Ada"), board.clock(), choice)


def test_month_is_sealed_once_and_tied_players_all_win(board):
    board.update_settings(tournament={"champ_bonus": 0})
    march = board.seed_month().get_current_month()
    targets = {"Ada": 900, "Bob": 900, "Cy": 1}
    points = [board.play_hand(handle, target).score.points for handle, target in targets.items()]
    board.clock.set_time("2027-06-15 12:00")
    assert len(board.seal_month(march)) == 2
    assert board.seal_month(march) is None
    winners = board.read(read_hall_of_fame, TROVE)
    assert [(winner.player, winner.total) for winner in winners] == [
        ("Ada", points[0]),
        ("Bob", points[0]),
    ]
    sealed_month = board.read(lambda db: db.get_one(Month, march.id))
    standings = board.read(read_month_standings, sealed_month, parse_timestamp("2027-03-01 12:00"))
    assert len(standings.get_page()) == 3


@pytest.mark.parametrize(("year", "day_count"), [(2028, 29), (2027, 28)])
def test_february_has_deals_for_every_day_and_ends_on_march_1(board, year, day_count):
    board.clock.set_time(f"{year}-02-{day_count} 23:59")
    board.seed_month()
    assert len(board.read(list_deals, board.get_current_month())) == day_count * 6
    assert board.play_hand("Ada").day == day_count
    assert board.get_current_month().ends_at == parse_timestamp(f"{year}-03-01 00:00")


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("America/New_York", "2027-03-14", 23),
        ("America/New_York", "2027-11-07", 25),
        ("America/Havana", "2027-03-14", 23),  # its midnight does not exist
        ("Europe/London", "2027-10-31", 25),  # the month's last day
    ],
)
def test_days_start_at_local_midnight_across_daylight_saving_change(board, zone, day, hours):
    board.update_settings(board={"timezone": zone})
    board.clock.set_time(f"{day} 12:00")
    month = board.seed_month().get_current_month()
    number = date.fromisoformat(day).day
    start = month.get_day_start(number)
    end = month.get_day_start(number + 1)
    assert end - start == timedelta(hours=hours)
    second = timedelta(seconds=1)
    days = [month.get_current_day(timestamp) for timestamp in (start - second, start, end - second)]
    assert days == [number - 1, number, number]


def test_settings_change_deletes_unplayed_month(board):
    board.seed_month()
    assert apply_settings(board) == []
    board.update_settings(tournament={"hands_per_day": 5, "make_up": False})
    assert apply_settings(board) == [
        "Treasure Trove 2027-03 is unplayed, so it is reshuffled with the change to hands_per_day."
    ]
    assert board.get_current_month() is None


def test_settings_change_does_not_affect_played_month(board):
    board.seed_month().seed_month("2027-04-01").play_hand("Ada", 100)
    board.update_settings(tournament={"hands_per_day": 1, "champ_bonus": 1})
    march_message, april_message = apply_settings(board)
    assert "hands_per_day, champ_bonus takes effect on 2027-04-01" in march_message
    assert "2027-04 is unplayed" in april_message
    assert board.play_hand("Ada").number == 2
    assert board.read_standings().get_page()[0].bonus == 5000


@pytest.mark.parametrize(
    ("new_zone", "now", "expected_first_day"),
    [
        ("Asia/Tokyo", "2027-03-31 23:00", date(2027, 3, 1)),
        ("America/Los_Angeles", "2027-04-01 00:00", date(2027, 4, 1)),
    ],
)
def test_month_ends_in_its_stored_timezone_after_timezone_change(
    board, new_zone, now, expected_first_day
):
    board.seed_month().play_hand("Ada")
    board.update_settings(board={"timezone": new_zone})
    board.clock.set_time(now)
    assert (
        board.read(find_current_month, board.installation.tournaments[TROVE], board.clock())[0]
        == expected_first_day
    )
    board.seed_month()
    assert get_current_iso_date(board) == now[:10]
