"""Two servers with separate data directories that share one PostgreSQL database."""

import logging
from contextlib import closing, nullcontext

import pytest

from doorserver.community.calls import HEARTBEAT_TIMEOUT, list_online_calls
from doorserver.db.database import Database
from doorserver.maintenance.scheduler import Scheduler
from doorserver.tournament.standings.store import STANDINGS_TOPICS
from doorserver.utils.clock import read_system_clock
from tests.support.backups import read_player_handles
from tests.support.board import TROVE, TROVE_DEALS, Board, encode_trove_moves, wait_until
from tests.support.database import execute_sql
from tests.support.pgbouncer import run_pgbouncer
from tests.support.process import DOORSERVER_COMMAND, spawn_server
from tests.support.terminal import TerminalClient


@pytest.fixture
def boards(tmp_path, postgres_url, request):
    open_connection_route = getattr(request, "param", nullcontext)
    with (
        open_connection_route(postgres_url) as url,
        closing(Board(tmp_path / "east", url)) as east,
        closing(Board(tmp_path / "west", url)) as west,
    ):
        west.clock = east.clock
        yield east, west


@pytest.mark.parametrize(
    "boards", [nullcontext, run_pgbouncer], ids=["direct", "pgbouncer"], indirect=True
)
async def test_two_servers_share_scores_online_list_chat_notices_and_takeover(
    boards, tmp_path, caplog
):
    east, west = boards
    async with east.seed_month().run_server() as east_server, west.run_server() as west_server:
        ada = await east_server.log_in("Ada")
        bob = await west_server.log_in("Bob")
        await bob.type_and_expect("w", "Ada", "Bob", "telnet")
        assert [row["player"] for row in west.run_command("who", "--json").json] == ["Ada", "Bob"]

        await bob.type_and_expect("qc", "CHAT")
        await ada.type_and_expect("c", "CHAT")
        ada.type_keys("Good luck, west\r")
        await bob.expect_text("Good luck, west")
        for terminal in (ada, bob):
            await terminal.type_and_expect("\x1b", "LOBBY")

        line = TROVE_DEALS[0]["par_line"]
        await ada.type_and_expect("1p", "Score 0", "quit")
        await ada.type_and_expect(encode_trove_moves(line[:20]) + "dy", "You are Champ")
        await bob.type_and_expect("1p", "Score 0", "Champ: Ada")
        await bob.type_and_expect(encode_trove_moves(line), "Score 25,200")
        await bob.type_and_expect("x", "You are Champ")
        await ada.expect_text("Bob took your Champ day")
        standings = east.run_command("scores", TROVE, "--json").json["standings"]
        assert [row["player"] for row in standings] == ["Bob", "Ada"]

        await west_server.log_in("Ada")
        assert "logged in somewhere else" in await ada.expect_disconnect()

        assert west.run_command("backup", tmp_path / "backup.db").exit_code == 0
        assert read_player_handles(tmp_path / "backup.db") == ["Ada", "Bob"]
        assert east.run_command("check", "--json").json["differences"] == []
        assert "cannot be used" not in caplog.text
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


async def test_pushed_scores_chat_and_takeover_need_no_poll_and_no_reload(boards, monkeypatch):
    east, west = boards
    for handle in ("Ada", "Bob"):
        east.ensure_player(handle)
    east.seed_month().close()  # sends its announcements

    async def do_nothing(*_):
        pass

    monkeypatch.setattr(Database, "poll_outside_writes", do_nothing)
    monkeypatch.setattr(Scheduler, "run", do_nothing)
    async with east.run_server() as east_server, west.run_server() as west_server:
        ada = await (await east_server.connect_terminal()).log_in("Ada")
        bob = await (await west_server.connect_terminal()).log_in("Bob")
        for terminal in (ada, bob):
            await terminal.type_and_expect("c", "CHAT")
        ada.type_keys("Good luck, west\r")
        await bob.expect_text("Good luck, west")
        for terminal in (ada, bob):
            await terminal.type_and_expect("\x1b", "LOBBY")
            await terminal.type_and_expect("1p", "Score 0", "quit")
        changes = west_server.connection_manager.services.database.changes
        version = changes.get_version(STANDINGS_TOPICS)
        ada.type_keys(encode_trove_moves(TROVE_DEALS[0]["par_line"][:20]))
        await bob.expect_text("Champ: Ada")
        assert changes.get_version(STANDINGS_TOPICS) == version
        await (await west_server.connect_terminal()).log_in("Ada")
        assert "logged in somewhere else" in await ada.expect_disconnect()


async def test_crashed_servers_callers_go_offline_and_can_log_in_to_other_server(boards):
    east, west = boards
    east.clock.now = read_system_clock()  # the server subprocess uses the system clock
    east.seed_month().ensure_player("Ada")
    command = (*DOORSERVER_COMMAND, "--data-dir", west.data_dir, "serve")

    def list_online_handles():
        return [call.player for call in east.read(list_online_calls, east.clock())]

    async with east.run_server() as east_server:
        await east_server.log_in("Bob")
        async with spawn_server(*command) as (process, port, _):
            ada = await (await TerminalClient.connect(port)).log_in("Ada")
            assert list_online_handles() == ["Bob", "Ada"]
            process.kill()
            await ada.expect_disconnect()
            await ada.close()
        assert len(execute_sql(east, "SELECT * FROM calls WHERE ended_at IS NULL")) == 2
        east.clock.now = read_system_clock() + HEARTBEAT_TIMEOUT
        await wait_until(lambda: list_online_handles() == ["Bob"])
        await east_server.log_in("Ada")
        assert list_online_handles() == ["Bob", "Ada"]
