import random
from datetime import timedelta

import pytest

from doorserver.community.notices import list_unread_notices
from doorserver.db.models import DayScore, Hand
from doorserver.tournament.play.moves import rebuild_totals
from doorserver.tournament.standings import ranking
from tests.support.board import TRIPLES, TROVE

pytestmark = pytest.mark.quick


def read_standing_rows(board, game=TROVE):
    rows = board.read(
        ranking.read_month_standings, board.get_current_month(game), board.clock()
    ).get_page()
    return [(row.rank, row.player, row.points, row.bonus) for row in rows]


def read_champs(board):
    rows = board.read(
        ranking.read_month_standings, board.get_current_month(), board.clock()
    ).champs.values()
    return [(champ.date.day, champ.player) for champ in rows]


def test_tied_day_is_won_by_player_who_scored_first(board):
    board.seed_month()
    board.ensure_player("Ada")
    ada = board.play_hand("Ada", 100, finish=False)
    points = board.play_hand("Bob", 1000).score.points
    board.play_hand("Ada", 1000)
    assert ada.score.points < points
    assert read_standing_rows(board) == [(1, "Bob", points, 5000), (2, "Ada", points, 0)]
    board.play_hand("Bob")  # a later hand that scores nothing does not change his points
    assert read_champs(board) == [(9, "Bob")]


@pytest.mark.parametrize(
    ("bob_points", "bob_delay_seconds", "expected_champ"),
    [(200, 1, "Bob"), (100, -1, "Bob"), (100, 1, "Ada"), (100, 0, "Ada")],
    ids=["more points", "earlier", "later", "same time"],
)
def test_day_leaders_and_day_standings_agree_on_champ(
    board, bob_points, bob_delay_seconds, expected_champ
):
    month = board.seed_month().get_current_month()
    scores = [
        DayScore(
            month_id=month.id,
            player_id=board.ensure_player(handle),
            day=9,
            points=points,
            changed_at=board.clock() + timedelta(seconds=delay_seconds),
        )
        for handle, points, delay_seconds in [
            ("Ada", 100, 0),
            ("Bob", bob_points, bob_delay_seconds),
        ]
    ]
    board.write(lambda db: db.add_all(scores))
    champ = board.read(ranking.read_day_leaders, month)[9]
    assert champ.player == expected_champ
    assert board.read(ranking.read_day_standings, month, 9).leader == champ


def test_move_that_beats_champ_transfers_bonus_and_sends_notice(board):
    board.seed_month()
    points = board.play_hand("Ada", 1000).score.points
    bob_points = board.play_hand("Bob", points + 1, finish=False).score.points
    assert read_standing_rows(board) == [(1, "Bob", bob_points, 5000), (2, "Ada", points, 0)]
    [notice] = board.read(list_unread_notices, board.ensure_player("Ada"))
    assert notice.text.startswith("Bob took your Champ day, 9 Mar")


def test_zero_points_win_no_bonus_and_equal_totals_share_rank(board):
    board.seed_month()
    board.play_hand("Ada")
    board.play_hand("Bob")
    assert read_champs(board) == []
    points = board.play_hand("Cy", 100).score.points
    assert read_standing_rows(board) == [
        (1, "Cy", points, 5000),
        (2, "Ada", 0, 0),
        (2, "Bob", 0, 0),
    ]
    rank_info = board.read(
        ranking.read_month_standings, board.get_current_month(), board.clock()
    ).get_rank_info(board.ensure_player("Bob"))
    assert (rank_info.rank, rank_info.player_count, rank_info.points_behind) == (
        2,
        3,
        points + 5000,
    )


def test_day_played_ahead_is_banked_until_its_date(board):
    board.seed_month().register_board().play_todays_hands("Ada")
    points = board.play_hand("Ada", 1000, day=11).score.points
    board.clock.set_time("2027-03-10 23:59:59")
    assert (read_standing_rows(board), read_champs(board)) == ([(1, "Ada", 0, 0)], [])
    board.clock.advance_time(seconds=1)
    assert (read_standing_rows(board), read_champs(board)) == (
        [(1, "Ada", points, 5000)],
        [(11, "Ada")],
    )
    assert board.take_hand(board.begin_call("Ada")).number == 2


def test_each_game_has_separate_standings(board):
    board.seed_month()
    board.play_hand("Ada", 100, finish=False)
    board.play_hand("Bob", 1, game=TRIPLES)
    assert [handle for _, handle, _, _ in read_standing_rows(board)] == ["Ada"]
    # A triple taken after one second scores 495.
    assert read_standing_rows(board, TRIPLES) == [(1, "Bob", 495, 5000)]
    assert board.take_hand(board.begin_call("Ada"), game=TRIPLES).move_count == 0


def test_day_standings_page_preserves_shared_ranks(board):
    board.seed_month()
    for handle, points in [("Ada", 2000), ("Bob", 100), ("Cy", 100), ("Di", 0)]:
        board.play_hand(handle, points)
    page = board.read(ranking.read_day_standings, board.get_current_month(), 9).get_page(2, 2)
    assert [(row.rank, row.player, row.bonus) for row in page] == [(2, "Cy", 0), (4, "Di", 0)]


def test_month_standings_pages_share_ranks_and_exclude_banked_points(multi_backend_board):
    board = multi_backend_board.seed_month()
    rng = random.Random(1)
    month = board.get_current_month()
    players = [board.ensure_player(f"P{number}") for number in range(7)]
    scores = {
        (player_id, day): rng.choice((0, 100))
        for player_id in players
        for day in range(1, 32, player_id)
    }
    hand_columns = {"month_id": month.id, "number": 1, "dealt_at": board.clock()}
    with board.installation.database.write() as db:
        db.add_all(
            Hand(player_id=player_id, day=day, points=points, **hand_columns)
            for (player_id, day), points in scores.items()
        )
        for player in players:
            rebuild_totals(db, month.id, player)
    month.champ_bonus = 0
    for today in range(1, 32):
        totals = {
            player_id: sum(scores.get((player_id, day), 0) for day in range(today + 1))
            for player_id in players
        }
        expected = sorted(
            (1 + sum(total > totals[player_id] for total in totals.values()), player_id)
            for player_id in players
        )
        for offset in range(len(players)):
            page = board.read(
                ranking.read_month_standings, month, month.get_day_start(today)
            ).get_page(offset, 3)
            assert [(row.rank, row.player_id) for row in page] == expected[offset : offset + 3]
            assert all(row.total == totals[row.player_id] for row in page)
