"""A running server with active calls when its database is locked, full or unreachable."""

import asyncio
import contextlib
import resource
import signal
import sqlite3
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
from sqlalchemy import event, select

from doorserver.accounts.addresses import add_ban, list_active_bans, parse_network
from doorserver.community import calls
from doorserver.db import database, locks
from doorserver.db.models import Hand
from doorserver.matches.replica import NOT_STORED_MESSAGE
from doorserver.transports import connection_manager
from doorserver.utils.errors import StorageError
from tests.support.board import TROVE_DEALS, Board, encode_trove_moves, wait_until
from tests.support.external_programs import skip_missing_dependency
from tests.support.long_run import choose_run_size
from tests.support.matches import RACE_SOLUTION, MatchController
from tests.support.process import spawn_server
from tests.support.terminal import PASSWORD, TerminalClient
from tests.support.transports import SECOND_ADDRESS, count_stored_moves, run_checked_server

MOVE_NOT_SAVED_MESSAGE = "could not save that, so it was not played"
DATABASE_UNAVAILABLE_MESSAGE = "cannot reach its records"
CLUSTER_SCRIPT = Path(__file__).parents[2] / "scripts" / "postgres-cluster"


@pytest.fixture
def short_lock_timeout(monkeypatch):
    """Shorten the lock timeout. Request this fixture before the board fixture."""
    monkeypatch.setattr(locks, "LOCK_TIMEOUT_SECONDS", 1)


@contextlib.contextmanager
def hold_write_lock(board):
    """Hold the write lock, as another process does during a transaction."""
    with board.open_installation().database.begin_transaction() as connection:
        locks.disable_idle_timeout(connection)
        yield


def get_card_rows(terminal):
    """Return the screen rows with the cards and the score, without the message row."""
    return terminal.screen.lines[:20]


async def start_hand(terminal):
    await terminal.type_and_expect("1p\r", "Hand 1 of", "32", "quit")
    return terminal


async def expect_one_outage(log, cause=""):
    await log.expect_line("works again")
    [error] = log.errors
    assert "cannot be used" in error
    assert cause in error
    assert "Traceback" not in error
    log.errors.clear()


def get_player_activities(board):
    return {
        call.player: call.activity for call in board.read(calls.list_online_calls, board.clock())
    }


async def test_all_callers_blocked_by_a_lock_time_out_together(board):
    """Use the real lock timeout: one timeout per caller in series would fail the test."""
    async with run_checked_server(board) as server:
        players_in_hand = [
            await start_hand(await server.log_in(f"Player{index}"))
            for index in range(choose_run_size(2, 40))
        ]
        players_in_lobby = [
            await server.log_in(f"Other{index}") for index in range(choose_run_size(8, 40))
        ]
        original_rows = [get_card_rows(player) for player in players_in_hand]
        with hold_write_lock(board):
            for other in players_in_lobby:
                other.type_keys("sm")
            for player in players_in_hand:
                player.type_keys("\r\r\r")
            await asyncio.gather(
                *(player.expect_text(MOVE_NOT_SAVED_MESSAGE) for player in players_in_hand),
                *(
                    other.expect_text("TROUBLE", DATABASE_UNAVAILABLE_MESSAGE)
                    for other in players_in_lobby
                ),
            )
            assert [get_card_rows(player) for player in players_in_hand] == original_rows
        for other in players_in_lobby:
            await other.type_and_expect("\rsm", "Saved.")
        for player in players_in_hand:
            await player.type_and_expect("\rqq", "Resume")
        assert count_stored_moves(board) == 2 * len(
            players_in_hand
        )  # the type-ahead keys were discarded
        await expect_one_outage(server.log, "locked")


async def test_every_activity_recovers_after_a_lock_timeout(
    short_lock_timeout, multi_backend_board
):
    board = multi_backend_board
    async with run_checked_server(board) as server:
        match_controller = MatchController(server.connection_manager.services.matches)
        racers = await match_controller.start_race(server, "Ada", "Bob")
        # A race is rated only if more than one player scores.
        await racers[1].type_and_expect(RACE_SOLUTION[0], "Cleared 3")
        resigning_terminal = await start_hand(await server.log_in("Cy"))
        chat_terminal, scores_terminal, disconnecting_terminal = [
            await server.log_in(name) for name in ("Di", "Ed", "Flo")
        ]
        await chat_terminal.type_and_expect("c", "Say:")
        board.ensure_player("Gus")
        login_terminal = await server.connect_terminal()
        await login_terminal.expect_text("Handle:")
        with hold_write_lock(board):
            await disconnecting_terminal.close()
            login_terminal.type_keys(f"Gus\r{PASSWORD}\r")
            await asyncio.gather(
                racers[0].type_and_expect(RACE_SOLUTION[1], NOT_STORED_MESSAGE, "Cleared 3"),
                resigning_terminal.type_and_expect("dy", MOVE_NOT_SAVED_MESSAGE),
                chat_terminal.type_and_expect(
                    "still here\r", "cannot take that just now", "Say: still here"
                ),
                scores_terminal.type_and_expect("1sm", "Score Menu", "March 2027"),
            )
            assert DATABASE_UNAVAILABLE_MESSAGE in await login_terminal.expect_disconnect()
            board.clock.advance_time(seconds=2 * calls.HEARTBEAT_TIMEOUT.seconds)
            assert get_player_activities(board) == {}
        await chat_terminal.type_and_expect("\r", "Di: still here")
        await resigning_terminal.type_and_expect("dy", "Result")
        await server.log_in("Gus")
        await wait_until(
            lambda: set(get_player_activities(board)) == {"Ada", "Bob", "Cy", "Di", "Ed", "Gus"}
        )
        await wait_until(lambda: get_player_activities(board)["Ed"] == "Treasure Trove scores")
        await racers[0].type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "1138 +138")
        await expect_one_outage(server.log, "lock")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux has prlimit")
async def test_play_resumes_when_disk_space_is_available_again(board):
    """Simulate a full disk with an `RLIMIT_FSIZE` of 0, which fails every file write."""
    board.clock.now = datetime.now(UTC)
    board.seed_month().ensure_player("Ada")
    keys = encode_trove_moves(TROVE_DEALS[0]["par_line"])
    async with spawn_server() as (process, port, _):
        ada = await (await TerminalClient.connect(port)).log_in("Ada")
        await ada.type_and_expect("1p", "Score 0", "quit")
        original_rows = get_card_rows(ada)
        original_limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        _, hard_limit = original_limits
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, hard_limit))
        for _ in range(choose_run_size(5, 200)):
            await ada.type_and_expect("\r\r", MOVE_NOT_SAVED_MESSAGE)
            assert get_card_rows(ada) == original_rows
            await ada.type_and_expect("u", "for practice hands only")
        assert b"cannot be used: disk I/O error" in await process.stderr.readuntil(b"error.")
        assert count_stored_moves(board) == 0
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, original_limits)
        await ada.type_and_expect(keys, "Score 25,200")
        assert b"ERROR" not in await process.stderr.readuntil(b"works again")
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
        await ada.close()
    assert count_stored_moves(board) == len(TROVE_DEALS[0]["par_line"])
    assert board.run_command("check").exit_code == 0


class PostgresCluster:
    def __init__(self):
        if subprocess.run([CLUSTER_SCRIPT, "installed"]).returncode:
            skip_missing_dependency("PostgreSQL is not installed")
        self._directory = self._run_script("create")

    def run_command(self, command):
        return self._run_script(command, self._directory)

    def _run_script(self, *arguments):
        return subprocess.check_output([CLUSTER_SCRIPT, *arguments], text=True).strip()


@pytest.fixture
def cluster():
    """Provide a private cluster, so that stopping it does not affect other tests."""
    cluster = PostgresCluster()
    yield cluster
    cluster.run_command("remove")


async def test_play_resumes_after_postgresql_restarts(cluster, tmp_path):
    with contextlib.closing(Board(tmp_path / "board", cluster.run_command("start"))) as board:
        async with run_checked_server(board) as server:
            ada = await start_hand(await server.log_in("Ada"))
            bob = await start_hand(await server.log_in("Bob"))
            cy = await server.log_in("Cy")
            await cy.type_and_expect("c", "Say:")
            login_terminal = await server.connect_terminal()
            await login_terminal.expect_text("Handle:")
            original_rows = get_card_rows(ada)

            await asyncio.to_thread(cluster.run_command, "crash")
            await ada.type_and_expect("\r\r\r", "cannot save just now", "leave the hand waiting")
            assert get_card_rows(ada) == original_rows
            await bob.type_and_expect("\r", "cannot save just now")
            await bob.type_and_expect("q", "TROUBLE")
            await cy.type_and_expect("anyone?\r", "cannot take that just now")
            await login_terminal.type_and_expect("Ada\r", DATABASE_UNAVAILABLE_MESSAGE)
            assert (
                DATABASE_UNAVAILABLE_MESSAGE
                in await (await server.connect_terminal()).expect_disconnect()
            )

            await asyncio.to_thread(cluster.run_command, "start")
            await ada.expect_text(MOVE_NOT_SAVED_MESSAGE)
            await expect_one_outage(server.log)
            await ada.type_and_expect("\rqq", "Resume")
            await bob.type_and_expect("\r1p", "just as you left it")
            assert get_card_rows(bob) == original_rows
            await cy.type_and_expect("\r", "Cy: anyone?")
            await login_terminal.log_in("Ada")
            # The crash also broke the test's own pooled connections.
            board.installation.database.engine.dispose()
            assert count_stored_moves(board) == 3
            assert set(get_player_activities(board)) == {"Ada", "Bob", "Cy"}


@contextlib.contextmanager
def fail_after_commit(server, statement):
    """Make the next transaction that runs `statement` commit and then raise an error."""
    engine = server.connection_manager.services.database.engine
    target_connection = None
    has_failed = False

    def record_statement(connection, _cursor, sql, *_):
        nonlocal target_connection
        if statement in sql and target_connection is None:
            target_connection = connection.connection.driver_connection

    def commit_then_raise(connection):
        nonlocal has_failed
        connection.commit()
        if not has_failed and connection.driver_connection is target_connection:
            has_failed = True
            raise sqlite3.OperationalError("disk I/O error")

    event.listen(engine, "before_cursor_execute", record_statement)
    with mock.patch.object(engine.dialect, "do_commit", commit_then_raise):
        yield
    assert has_failed


async def test_move_committed_despite_error_is_not_played_twice(board):
    async with run_checked_server(board) as server:
        ada = await start_hand(await server.log_in("Ada"))
        bob = await start_hand(await server.log_in("Bob"))
        await bob.type_and_expect("\r", "29")
        with fail_after_commit(server, "UPDATE hands"):
            await ada.type_and_expect("\r\r\r", "that move was kept")
        assert get_card_rows(ada) == get_card_rows(bob)
        await ada.type_and_expect("\rqq", "Resume")
        assert sorted(board.read(lambda db: db.scalars(select(Hand.move_count)).all())) == [2, 3]
        await expect_one_outage(server.log)


@pytest.mark.parametrize(
    "keys", ["dy", encode_trove_moves(TROVE_DEALS[0]["par_line"])], ids=["ended", "won"]
)
async def test_hand_end_committed_despite_error_shows_the_result(board, keys):
    async with run_checked_server(board) as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("1p" + keys[:-1], "quit" if keys[-1] != "y" else "(Y/N)")
        expected_move_count = 0 if keys == "dy" else len(TROVE_DEALS[0]["par_line"]) - 1
        await wait_until(lambda: count_stored_moves(board) == expected_move_count)
        with fail_after_commit(server, "UPDATE hands"):
            ada.type_keys(keys[-1])
            await expect_one_outage(server.log)
        await ada.type_and_expect(
            "x", "Result", "Score 25,200" if expected_move_count else "Score 0"
        )


async def test_login_committed_despite_error_leaves_no_stale_online_call(board):
    async with run_checked_server(board) as server:
        board.ensure_player("Ada")
        ada = await server.connect_terminal()
        await ada.expect_text("Handle:")
        with fail_after_commit(server, "INSERT INTO calls"):
            ada.type_keys(f"Ada\r{PASSWORD}\r")
            assert DATABASE_UNAVAILABLE_MESSAGE in await ada.expect_disconnect()
        await expect_one_outage(server.log)
        await wait_until(lambda: get_player_activities(board) == {})


async def test_exhausted_connection_pool_is_handled_as_an_outage(short_lock_timeout, board):
    async with run_checked_server(board) as server:
        ada = await server.log_in("Ada")
        server_database = server.connection_manager.services.database
        with contextlib.ExitStack() as connections:
            with pytest.raises(StorageError, match="every connection to it is busy"):
                while True:
                    connections.enter_context(server_database.connect())
            await ada.type_and_expect("1", "TROUBLE")
        await ada.type_and_expect("\r1", "Main Menu")
        await expect_one_outage(server.log, "busy")


async def test_error_screens_do_not_disclose_the_database_path(board):
    """Each case has the keys to a screen, its text, and a key that triggers a query."""
    cases = [
        *(("", "LOBBY", key) for key in "1sn"),
        ("r", "ladder", "l"),
        ("1", "Main Menu", "i"),
        ("1c", "Legend", "\r"),
        ("1s", "Score Menu", "r"),
        ("1pdy", "Result", "r"),
    ]
    storage_error = StorageError("The database /where/it/is cannot be used: it is gone.")
    async with run_checked_server(board) as server:
        for keys, expected_text, query_key in cases:
            ada = await server.log_in("Ada")
            await ada.type_and_expect(keys, expected_text)
            with mock.patch.object(database.Database, "read", side_effect=storage_error):
                assert "/where" not in await ada.type_and_expect(query_key, "TROUBLE")


async def test_failed_ban_query_is_retried(board, monkeypatch):
    failures = [StorageError("The database is gone.")]

    def fail_first_read(db, now):
        if failures:
            raise failures.pop()
        return list_active_bans(db, now)

    async with run_checked_server(board) as server:
        ada = await server.log_in("Ada", source=SECOND_ADDRESS)
        monkeypatch.setattr(connection_manager, "list_active_bans", fail_first_read)
        board.write(add_ban, board.clock(), parse_network(SECOND_ADDRESS), "a test", None)
        assert "not accepted" in await ada.expect_disconnect()
        assert not failures


def test_postgresql_connection_sets_tcp_timeout_and_keeps_url_options(postgres_url, tmp_path):
    url = f"{postgres_url}?keepalives_idle=77"
    board = Board(tmp_path / "board", url)
    with contextlib.closing(board), board.installation.database.connect() as connection:
        parameters = connection.connection.driver_connection.info.get_parameters()
    assert (parameters["tcp_user_timeout"], parameters["keepalives_idle"]) == ("10000", "77")
