"""Assertions that the board's scores, ranks and eligibility match the reference model."""

from sqlalchemy import select

from doorserver.db.models import Hand, Month
from doorserver.tournament.months.finalization import read_hall_of_fame
from doorserver.tournament.months.lifecycle import find_ready_month
from doorserver.tournament.play.calendar import read_calendar
from doorserver.tournament.play.hands import find_open_hand
from doorserver.tournament.standings.ranking import read_day_standings, read_month_standings
from tests.faults.reference_model import CHAMP_BONUS_POINTS, get_month_start, list_month_days

_HANDS_QUERY = select(
    Hand.player_id, Hand.day, Hand.number, Hand.points, Hand.move_count, Hand.void_reason
)


def list_months(db, game):
    return list(db.scalars(select(Month).where(Month.game == game).order_by(Month.first_day)))


def assert_same_reason(actual, expected):
    assert (actual is None and expected is None) or (actual and expected and expected in actual), (
        actual,
        expected,
    )


def assert_scores_match(db, month, model, player_ids):
    now = model.clock()
    first_day = month.first_day
    rows = db.execute(_HANDS_QUERY.where(Hand.month_id == month.id).order_by(Hand.id))
    assert [
        (row.player_id, row.day, row.number, row.points, row.move_count, bool(row.void_reason))
        for row in rows
    ] == [
        (
            player_ids[hand.player],
            hand.day.day,
            hand.number,
            hand.game_state.points,
            len(hand.moves),
            hand.is_void,
        )
        for hand in model.hands
        if get_month_start(hand.day) == first_day
    ]
    champs = {
        champ.date: (champ.player, champ.points)
        for champ in read_month_standings(db, month, now).champs.values()
    }
    assert champs == model.compute_champs(first_day)
    table = read_month_standings(db, month, now).get_page()
    standings = {row.player: (row.rank, row.points, row.bonus, row.total) for row in table}
    assert standings == model.compute_standings(first_day)
    assert [row.rank for row in table] == sorted(row.rank for row in table)


def assert_ranks_match(db, month, model, player_ids, player, day):
    """Check the rank of `player` and the standings of `day`, which use separate code paths."""
    table = model.compute_standings(month.first_day)
    rank_info = read_month_standings(db, month, model.clock()).get_rank_info(player_ids[player])
    assert (rank_info.rank, rank_info.points, rank_info.bonus, rank_info.total) == table.get(
        player, (0, 0, 0, 0)
    )
    assert rank_info.player_count == len(table)
    points_by_player = model.compute_day_points(day)
    champ_handles = model.find_high_scorers(day)[:1]
    assert {
        row.player: (row.rank, row.points, row.bonus)
        for row in read_day_standings(db, month, day.day).get_page()
    } == {
        handle: (
            1 + sum(other_points > day_points for other_points in points_by_player.values()),
            day_points,
            CHAMP_BONUS_POINTS if handle in champ_handles else 0,
        )
        for handle, day_points in points_by_player.items()
    }


def assert_hall_of_fame_matches(db, game, model):
    """Check the hall of fame. Every closed month must already be sealed."""
    winners = [
        (winner.first_day, winner.player, winner.total) for winner in read_hall_of_fame(db, game)
    ]
    assert sorted(winners) == sorted(model.compute_hall_of_fame())


def assert_eligibility_matches(db, tournament, model, player_ids):
    now = model.clock()
    game = tournament.game.code
    month = find_ready_month(db, tournament, now)
    days = list_month_days(get_month_start(model.today))
    assert (month.get_date(month.get_current_day(now)), month.day_count) == (model.today, len(days))
    for player, player_id in player_ids.items():
        actual_hand_key = None
        if open_hand := find_open_hand(db, game, player_id, now):
            hand, hand_month = open_hand
            actual_hand_key = (hand_month.get_date(hand.day), hand.number)
        expected_hand = model.find_open_hand(player)
        assert actual_hand_key == (expected_hand and (expected_hand.day, expected_hand.number))
        calendar = read_calendar(db, tournament.settings, month, player_id, now)
        assert_same_reason(calendar.get_play_block_reason(), model.get_menu_rejection(player))
        for day in days:
            assert_same_reason(
                calendar.get_day_block_reason(day.day), model.get_calendar_rejection(player, day)
            )
            assert calendar.get_day_status(day.day).name.lower() == model.get_day_status(
                player, day
            )
