"""Two servers on PostgreSQL, of which one is suspended by SIGSTOP during a transaction."""

import asyncio
import json
import signal
import sys
import time
from pathlib import Path

import pytest

from doorserver.db import locks
from doorserver.tournament.play.moves import decode_moves
from doorserver.utils.errors import StorageError
from tests.faults import instrumented_process
from tests.support.board import TROVE_DEALS, encode_trove_moves
from tests.support.database import dump_tables
from tests.support.process import spawn_server
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient

MAX_DELAY_SECONDS = 10
PAR_MOVES = TROVE_DEALS[0]["par_line"]


@pytest.mark.parametrize(
    ("trigger", "keys"),
    [
        ({"phase": "moving", "sql_prefix": "COMMIT", "skip_count": 0}, "\r"),
        ({"phase": "dealing", "sql_prefix": "INSERT INTO day_scores", "skip_count": 0}, "1p"),
        ({"phase": "heartbeat", "sql_prefix": "DELETE FROM events", "skip_count": 1}, ""),
    ],
    ids=["in a move", "in a deal", "holding only the board lock"],
)
async def test_suspended_server_neither_blocks_the_other_nor_stores_stale_writes(
    postgres_board, trigger, keys
):
    board = postgres_board.seed_month()
    board.ensure_player("Ada")
    trigger = trigger | {"delay_seconds": 0, "suspends": True}
    config = json.dumps({"trigger": trigger, "now": board.clock().isoformat(), "migrations": None})
    command = (sys.executable, "-m", instrumented_process.__name__, config, "serve")
    async with board.run_server() as other_server:
        bob = await other_server.log_in("Bob")
        await bob.type_and_expect("1p", "Score 0", "quit")
        async with spawn_server(*command, cwd=Path(__file__).parents[2]) as (
            suspended_process,
            port,
            _,
        ):
            stale_terminal = await (await TerminalClient.connect(port)).log_in("Ada")
            if trigger["phase"] == "moving":
                await stale_terminal.start_trove_hand()
            stale_terminal.type_keys(keys)
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await suspended_process.stderr.readuntil(
                    instrumented_process.KILL_LOG_PREFIX.encode()
                )
            start_time = time.monotonic()
            stale_terminal.type_keys("\r\r")

            # Ada's new login needs a row that the suspended transaction has locked, and Bob's moves
            # queue behind that login.
            new_terminal = await other_server.connect_terminal()
            await asyncio.gather(
                new_terminal.log_in("Ada"),
                bob.type_and_expect(encode_trove_moves(PAR_MOVES[:20]) + "dy", "Result"),
            )
            await new_terminal.type_and_expect("1p", "Score 0", "quit")
            assert time.monotonic() - start_time < MAX_DELAY_SECONDS
            tables_before = dump_tables(board)
            assert [len(decode_moves(hand.moves)) for hand in tables_before["hands"]] == [20, 0]

            suspended_process.send_signal(signal.SIGCONT)
            await stale_terminal.expect_disconnect()
            await stale_terminal.close()
            assert b"logged in somewhere else" in stale_terminal.received
            resumed_terminal = await (await TerminalClient.connect(port)).log_in("Bob")
            await resumed_terminal.close()
            suspended_process.terminate()
            assert b"Traceback" not in await suspended_process.stderr.read()
            tables_after = dump_tables(board)
            for table in ("hands", "day_scores", "month_scores"):
                assert tables_after[table] == tables_before[table]
        await new_terminal.type_and_expect(encode_trove_moves(PAR_MOVES), "Score 25,200")
    assert board.run_command("check", "--json").json["differences"] == []


def test_stall_between_rows_of_a_statement_hits_the_idle_timeout(postgres_board, monkeypatch):
    """Guard against psycopg's pipeline mode, in which PostgreSQL's idle timeout never starts."""
    board = postgres_board
    other_database = postgres_board.open_installation().database
    board.ensure_player("Ada")

    class BlockingRow(dict):
        def __getitem__(self, name):
            with other_database.write():
                return super().__getitem__(name)

    monkeypatch.setattr(locks, "IDLE_TRANSACTION_TIMEOUT_SECONDS", 1)
    other_failures = []
    with (
        other_database.subscribe_to_failures(other_failures.append),
        pytest.raises(StorageError),
        board.installation.database.begin_transaction() as connection,
    ):
        rows = [{"call": 1}, {"call": 2}, BlockingRow(call=3)]
        connection.exec_driver_sql("UPDATE players SET call_id = %(call)s", rows)
    assert other_failures == []
    assert [player.call_id for player in dump_tables(board)["players"]] == [None]
