"""Stored house hands: the background job, score visibility, and the integrity check."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date

import pytest
from sqlalchemy import update

from doorserver.db.models import HouseHand
from doorserver.games.triple_take.house import TripleTakeHouse
from doorserver.kit import Step, Strength
from doorserver.maintenance.house_job import HOUSE_JOB
from doorserver.maintenance.jobs import JobCancelledError
from doorserver.tournament.house.house_scores import VisibleHouseScores, read_house_scores
from doorserver.tournament.house.stored_hands import find_nearest_unplayed_day
from doorserver.tournament.play.calendar import read_calendar
from doorserver.utils.file_locks import acquire_job_lock
from tests.support.board import TRIPLES, TROVE, wait_until
from tests.support.database import execute_sql
from tests.support.house import play_house_hand, seed_house_hands

FOX = Strength.FOX


def seed_small_month(board):
    """Seed one deal per day, and enable only Triple Take's house, which is fast."""
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    board.update_settings(**{f"tournament.{TRIPLES}": {"house": True}})
    return board.seed_month()


def get_played_days(board, game=TRIPLES):
    return {day for day, _ in board.read(read_house_scores, board.get_current_month(game).id)}


def run_house_job_until(board, day_count):
    def stop_at_day_count(*_):
        if len(get_played_days(board)) >= day_count:
            raise JobCancelledError

    with suppress(JobCancelledError):
        list(HOUSE_JOB.run(board.installation, stop_at_day_count))


def test_house_job_plays_nearest_days_first_and_resumes_after_cancel(multi_backend_board):
    board = seed_small_month(multi_backend_board)
    run_house_job_until(board, 2)
    assert get_played_days(board) == {9, 10}
    run_house_job_until(board, 5)
    assert get_played_days(board) == {7, 8, 9, 10, 11}
    assert get_played_days(board, TROVE) == set()
    stored = board.read(read_house_scores, board.get_current_month(TRIPLES).id)[9, 1]
    assert stored == {strength: play_house_hand(TRIPLES, 1, strength)[1:] for strength in Strength}
    assert board.run_command("check").exit_code == 0


async def test_background_job_runs_in_server_but_not_in_maintain(board):
    assert "house" not in seed_small_month(board).run_command("maintain").stdout
    assert not get_played_days(board)
    async with board.run_server():
        await wait_until(lambda: 9 in get_played_days(board))


def test_house_job_plays_nothing_while_its_lock_is_held(board):
    installation = seed_small_month(board).installation
    with acquire_job_lock(board.data_dir, "house"), pytest.raises(JobCancelledError):
        list(HOUSE_JOB.run(installation, lambda *_: None))
    assert not get_played_days(board)


def test_sealed_month_without_house_hands_is_still_selected(board):
    march = board.seed_month().get_current_month()
    board.clock.set_time("2027-04-20 12:00")
    board.seal_month(march)
    month, day = board.read(find_nearest_unplayed_day, [TROVE], board.clock())
    assert month.get_date(day) == date(2027, 3, 31)


class InvalidMoveHouse(TripleTakeHouse):
    def play(self, observations, strength, rng):
        yield Step("nonsense")


async def test_failing_house_is_logged_once_and_does_not_block_callers(board, monkeypatch, caplog):
    game = seed_small_month(board).installation.tournaments[TRIPLES].game
    monkeypatch.setattr(game, "house", InvalidMoveHouse())
    monkeypatch.setattr("doorserver.tournament.workers.WorkerPool.submit", submit_to_thread)
    async with board.run_server() as server:
        await wait_until(lambda: "The house was playing Triple Take 2027-03" in caplog.text)
        await (await server.log_in("Ada")).type_and_expect("2p", "Hand 1 of 1")
    assert [record.levelno for record in caplog.records].count(logging.ERROR) == 1


def submit_to_thread(_workers, function, *args):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *args)


def test_check_reports_and_repairs_invalid_house_score(board):
    run_house_job_until(seed_small_month(board), 1)
    board.write(lambda db: db.execute(update(HouseHand).filter_by(strength=2).values(points=1)))
    assert (
        "the Fox's hand 1 of day 9 does not replay to its score"
        in board.run_command("check").stdout
    )
    assert board.run_command("check", "--repair").exit_code == 0
    assert not get_played_days(board)


def test_month_reset_deletes_house_hands(board):
    run_house_job_until(seed_small_month(board), 1)
    assert board.run_command("month", "reset", TRIPLES, "--yes").exit_code == 0
    assert not execute_sql(board, "SELECT * FROM house_hands")


def test_house_hands_do_not_affect_reports(board):
    board.seed_month().play_hand("Ada", 900)
    board.play_hand("Bob", 500)
    reports = [("scores", TROVE), ("user", "list")]
    initial_reports = [board.run_command(*report, "--json").json for report in reports]
    seed_house_hands(board, days=(8, 9), points=lambda number, strength: 25_200)
    assert [board.run_command(*report, "--json").json for report in reports] == initial_reports
    assert board.read_standings().champs[9].player == "Ada"


def load_visible_scores(board, handle):
    month = board.get_current_month()
    settings = board.installation.tournaments[TROVE].settings
    calendar = board.read(
        read_calendar, settings, month, board.ensure_player(handle), board.clock()
    )
    return VisibleHouseScores(board.read(read_house_scores, month.id), calendar)


def test_house_points_for_today_include_only_hands_player_finished(multi_backend_board):
    board = multi_backend_board.seed_month()
    seed_house_hands(
        board, days=(8, 9, 10), points=lambda number, _: (25_200, 900, 300, 50, 7, 1)[number - 1]
    )
    full_day_points = 25_200 + 900 + 300 + 50  # one win, so one free hand
    assert load_visible_scores(board, "Ada").compute_day_points(FOX, 9) == 0
    assert load_visible_scores(board, "Ada").compute_month_points(FOX) == full_day_points
    board.play_hand("Ada", 900)
    board.play_hand("Ada", 900, finish=False)
    assert load_visible_scores(board, "Ada").compute_day_points(FOX, 9) == 25_200
    board.play_hand("Ada")
    board.play_hand("Ada", 900)
    assert load_visible_scores(board, "Ada").compute_month_points(FOX) == 2 * full_day_points


def test_win_count_includes_only_hands_finished_by_both(board):
    board.seed_month()
    scores = [board.play_hand("Ada", 900).state.points for _ in range(2)]
    board.play_hand("Ada", 9000, finish=False)
    assert load_visible_scores(board, "Ada").compute_player_record().hand_count == 0
    seed_house_hands(board, points=lambda number, _: scores[1] if number == 2 else 100)
    visible_scores = load_visible_scores(board, "Ada")
    record = visible_scores.compute_player_record()
    assert (record.win_counts[FOX], record.hand_count) == (1, 2)
