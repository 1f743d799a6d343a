import asyncio
import logging

import pytest

from doorserver.maintenance import jobs, scheduler
from tests.support.board import TRIPLES, TROVE, wait_until
from tests.support.database import execute_sql
from tests.support.maintenance import list_backup_names, patch_trove_solver, seed_unsealed_month


@pytest.fixture
def short_intervals(monkeypatch):
    for name in (
        "CHECK_INTERVAL_SECONDS",
        "MAX_BULLETIN_INTERVAL_SECONDS",
        "PRUNE_INTERVAL_SECONDS",
    ):
        monkeypatch.setattr(scheduler, name, 0.01)


async def test_idle_server_runs_every_job(board, short_intervals):
    board.seed_month().seed_month("2027-08-01").play_hand("Ada", 1000)
    board.play_hand("Ada")
    hall_of_fame_path = board.data_dir / "bulletins" / f"{TROVE}-hall-of-fame.json"
    async with board.run_server():
        board.clock.set_time("2027-08-02 12:00")
        await wait_until(
            lambda: hall_of_fame_path.exists() and "Ada" in hall_of_fame_path.read_text()
        )
        board.clock.advance_time(days=8)  # pruning waits, after a month is sealed so late
        await wait_until(
            lambda: not execute_sql(board, "SELECT * FROM calls WHERE ended_at IS NOT NULL")
        )
    assert list_backup_names(board) == ["before-sealing-2027-03.db"]


async def test_failing_job_is_logged_once_and_others_continue(board, short_intervals, caplog):
    (seed_unsealed_month(board).seed_month().data_dir / "backups").touch()
    standings = board.data_dir / "bulletins" / f"{TROVE}-standings.json"
    async with board.run_server() as server:
        await wait_until(lambda: "Sealing must wait" in caplog.text)
        board.play_hand("Bob", 1000)
        await wait_until(lambda: standings.exists() and "Bob" in standings.read_text())
        assert not server.connection_manager.services.scheduler.is_shuffle_failing
    assert len([record for record in caplog.records if record.levelno == logging.ERROR]) == 1


async def test_shutdown_does_not_wait_for_sealing_lock(board):
    installation = seed_unsealed_month(board).seed_month().installation
    seal_actions = jobs.SEAL_JOB.run(installation, lambda *_: None)
    assert next(seal_actions).startswith("Backed up")  # the generator still holds the lock
    async with asyncio.timeout(30), board.run_server() as server:
        await (await server.connect_terminal()).expect_text("Handle:")
    assert len(list(seal_actions)) == 2


async def test_solver_error_is_logged_with_traceback(board, monkeypatch, caplog):
    patch_trove_solver(board, monkeypatch)
    async with board.run_server() as server:
        await wait_until(lambda: server.connection_manager.services.scheduler.is_shuffle_failing)
    assert "Treasure Trove 2027-03 could not be shuffled" in caplog.text
    assert "in solve" in caplog.text
    assert board.get_current_month(TRIPLES).commitment
