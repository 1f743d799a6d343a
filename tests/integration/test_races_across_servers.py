"""Races between callers of two servers, through failures, PgBouncer and a restore."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from doorserver.community.calls import HEARTBEAT_TIMEOUT
from doorserver.db import change_monitor
from doorserver.games.triple_take.cards import format_slot_keys
from doorserver.matches.match import COUNTDOWN_SECONDS
from doorserver.utils.clock import read_system_clock
from tests.support.board import Board, wait_until
from tests.support.database import execute_sql
from tests.support.matches import RACE_SOLUTION, MatchController
from tests.support.pgbouncer import run_pgbouncer
from tests.support.process import DOORSERVER_COMMAND, spawn_server
from tests.support.terminal import TerminalClient

_LISTENERS_SQL = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"


@pytest.fixture
def boards(tmp_path, postgres_url):
    with (
        closing(Board(tmp_path / "east", postgres_url)) as east,
        closing(Board(tmp_path / "west", postgres_url)) as west,
    ):
        west.clock = east.clock
        yield east, west


async def start_race(match_controller, host, guest):
    await host.type_and_expect("ro ", "READY")
    await guest.type_and_expect("r", "7 chairs free")
    guest.type_keys("j ")
    await guest.expect_text("The race starts in")
    match_controller.advance_time(COUNTDOWN_SECONDS)
    for terminal in (host, guest):
        await terminal.expect_text("GO!")


async def take_triple(match_controller, terminal):
    """Claim any triple on `terminal`, and wait until the controller's server has applied it."""
    match = match_controller.first_match
    grid = match.race.grid
    await terminal.expect_text(f"Cleared {grid.cleared_count}")
    terminal.type_keys(format_slot_keys(next(grid.iter_triples())))
    await wait_until(lambda: match.race.grid != grid)


def read_ladder(board):
    return execute_sql(board, "SELECT races, triples, rating FROM race_ratings ORDER BY rating")


async def test_race_finishes_and_is_rated_once_after_hosts_server_is_killed(boards):
    east, west = boards
    east.clock.now = read_system_clock()  # the server subprocess uses the system clock
    east.seed_month().ensure_player("Ada")
    command = (*DOORSERVER_COMMAND, "--data-dir", west.data_dir, "serve")
    async with east.run_server() as east_server:
        match_controller = MatchController(east_server.connection_manager.services.matches)
        bob = await east_server.log_in("Bob")
        async with spawn_server(*command) as (process, port, _):
            ada = await (await TerminalClient.connect(port)).log_in("Ada")
            await start_race(match_controller, ada, bob)
            for terminal in (ada, bob, ada):
                await take_triple(match_controller, terminal)
            process.kill()
            await ada.expect_disconnect()
            await ada.close()
        await take_triple(match_controller, bob)
        east.clock.now = read_system_clock() + HEARTBEAT_TIMEOUT
        await bob.expect_text("?Ada 2", "►Bob 2")
        ada = await east_server.log_in("Ada")
        await ada.expect_text("Your race is still on")
        await ada.type_and_expect("r", "►Ada 2", " Bob 2")
        race_match = match_controller.first_match
        while not race_match.race.is_over:
            await take_triple(match_controller, ada)
        await ada.expect_text("YOU WIN!", "1138 +138")
        await bob.expect_text("Ada wins!", "927  -73")
    assert read_ladder(east) == [(1, 2, 927), (1, len(race_match.race.takes) - 2, 1138)]


async def test_race_finishes_and_is_rated_once_while_listen_connections_are_cut(
    boards, postgres_url, monkeypatch
):
    monkeypatch.setattr(change_monitor, "MIN_RETRY_SECONDS", 3600)  # so that they stay cut
    east, west = boards
    async with east.seed_month().run_server() as east_server, west.run_server() as west_server:
        match_controller = MatchController(east_server.connection_manager.services.matches)
        match_controller.attach_manager(west_server.connection_manager.services.matches)
        ada, bob = await asyncio.gather(east_server.log_in("Ada"), west_server.log_in("Bob"))
        await start_race(match_controller, ada, bob)
        await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
        await ada.expect_text("Bob took")
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            terminated = connection.execute(
                f"SELECT pg_terminate_backend(pid, 10000) {_LISTENERS_SQL}"
            )
            assert terminated.fetchall() == [(True,), (True,)]
            await ada.type_and_expect(RACE_SOLUTION[1], "Cleared 6")
            await bob.expect_text("Cleared 6")
            await bob.type_and_expect(RACE_SOLUTION[2], "Cleared 9")
            await ada.expect_text("Cleared 9")
            await ada.type_and_expect("".join(RACE_SOLUTION[3:]), "YOU WIN!", "1138 +138")
            await bob.expect_text("Ada wins!", "927  -73")
            assert connection.execute(f"SELECT pid {_LISTENERS_SQL}").fetchall() == []
    assert read_ladder(east) == [(1, 2, 927), (1, 25, 1138)]


async def test_pushed_claim_reaches_other_server_without_reading_the_log(boards, monkeypatch):
    async def skip_load():
        pass

    east, west = boards
    async with east.seed_month().run_server() as east_server, west.run_server() as west_server:
        west_manager = west_server.connection_manager.services.matches
        match_controller = MatchController(east_server.connection_manager.services.matches)
        match_controller.attach_manager(west_manager)
        ada, bob = await asyncio.gather(east_server.log_in("Ada"), west_server.log_in("Bob"))
        await start_race(match_controller, ada, bob)
        monkeypatch.setattr(west_manager, "_load_matches", skip_load)
        await ada.type_and_expect(RACE_SOLUTION[0], "You took")
        await bob.expect_text("Ada took")


async def test_race_behind_pgbouncer_is_rated_once_with_one_server_polling(boards, postgres_url):
    east, west = boards
    with run_pgbouncer(postgres_url) as pooled_url:
        east.update_settings(database={"url": pooled_url, "listen_url": postgres_url})
        west.update_settings(database={"url": pooled_url})
        async with east.seed_month().run_server() as east_server, west.run_server() as west_server:
            match_controller = MatchController(east_server.connection_manager.services.matches)
            match_controller.attach_manager(west_server.connection_manager.services.matches)
            ada, bob = await asyncio.gather(east_server.log_in("Ada"), west_server.log_in("Bob"))
            await start_race(match_controller, ada, bob)
            await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
            await ada.expect_text("Bob took")
            await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "1138 +138")
            await bob.expect_text("Ada wins!", "927  -73")
        assert read_ladder(east) == [(1, 1, 927), (1, 26, 1138)]


async def test_race_in_restored_backup_continues_and_is_rated_once(multi_backend_board, tmp_path):
    board = multi_backend_board.seed_month()
    backup_path = tmp_path / "mid-race.db"
    async with board.run_server() as server:
        match_controller = MatchController(server.connection_manager.services.matches)
        ada, bob = await match_controller.start_race(server, "Ada", "Bob")
        await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
        result = await asyncio.to_thread(board.run_command, "backup", backup_path)
        assert result.exit_code == 0
        await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "1138 +138")
    assert board.run_command("restore", backup_path, "--yes").exit_code == 0
    assert read_ladder(board) == []
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.expect_text("Your race is still on")
        await ada.type_and_expect("r", "►Ada 0", "?Bob 1")
        await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "1138 +138")
    assert read_ladder(board) == [(1, 1, 927), (1, 26, 1138)]
