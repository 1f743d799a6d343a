"""`drain`, against real `serve` processes."""

import asyncio
import re
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import aiohttp
import pytest

from doorserver.db.match_log import read_match_logs
from doorserver.games.triple_take.cards import format_slot_keys
from doorserver.matches.race_match import RaceMatch
from doorserver.transports.connection_manager import DRAINING_MESSAGE
from doorserver.utils.clock import read_system_clock
from tests.support.board import wait_until
from tests.support.browser import PHONE_DEVICE, BrowserTab, launch_chromium
from tests.support.database import execute_sql
from tests.support.haproxy import run_haproxy
from tests.support.hosting import enter_door, install_script_door
from tests.support.matches import RACE_SOLUTION
from tests.support.process import DOORSERVER_COMMAND, spawn_server
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient

SAVE_ON_HANGUP_SCRIPT = 'trap "" HUP; echo Ready; read; sleep 0.5; echo game > saved'
OPEN_CALLS_SQL = "SELECT id FROM calls WHERE ended_at IS NULL"


class ServerProcess(NamedTuple):
    process: asyncio.subprocess.Process
    ports: dict[str, int]


def prepare_board(board, **settings):
    board.update_settings(web={"enabled": True}, **settings)
    board.clock.set_time(read_system_clock().strftime("%Y-%m-%d %H:%M"))
    board.seed_month()
    for handle in ("Ada", "Bob"):
        board.ensure_player(handle)
    return board


@asynccontextmanager
async def start_server(*options):
    async with spawn_server(*DOORSERVER_COMMAND, *options, "serve") as (process, port, output):
        web_port = int(re.search(r"http://\S+:(\d+)/", output)[1])
        yield ServerProcess(process, {"telnet": port, "web": web_port})


@asynccontextmanager
async def start_drain(*options, timeout="5m"):
    """Yield a `drain` process, once it reports a call that it is waiting for."""
    process = await asyncio.create_subprocess_exec(
        *DOORSERVER_COMMAND, *options, "drain", "--timeout", timeout, stdout=asyncio.subprocess.PIPE
    )
    try:
        first_line = await asyncio.wait_for(process.stdout.readline(), TIMEOUT_SECONDS)
        assert first_line == b"Waiting for 1 call to end.\n"
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def assert_drain_completes(drain_process, server):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        assert await drain_process.stdout.read() == b"The server has stopped.\n"
        assert [await drain_process.wait(), await server.process.wait()] == [0, 0]


async def log_in(ports, handle):
    return await (await TerminalClient.connect(ports["telnet"])).log_in(handle)


async def get_health_status(ports):
    async with aiohttp.request("GET", f"http://127.0.0.1:{ports['web']}/healthz") as response:
        return response.status


async def test_drain_refuses_new_calls_warns_callers_and_stops_after_the_last(board):
    prepare_board(board)
    async with start_server() as server:
        ada = await log_in(server.ports, "Ada")
        assert await get_health_status(server.ports) == 200
        async with start_drain() as drain_process:
            await ada.expect_text("This server stops in 5 minutes.")
            assert await get_health_status(server.ports) == 503
            newcomer = await TerminalClient.connect(server.ports["telnet"])
            assert DRAINING_MESSAGE in await newcomer.expect_disconnect()
            await newcomer.close()

            await ada.type_and_expect("w", "Ada", "telnet")
            await ada.close()
            await assert_drain_completes(drain_process, server)
        assert b"drain calls=1 seconds=300" in await server.process.stderr.read()
    assert not list(board.data_dir.glob("*.sock"))


async def test_second_drain_shortens_timeout_and_hosted_door_is_warned_and_saves(board):
    directory = install_script_door(prepare_board(board), SAVE_ON_HANGUP_SCRIPT)
    async with start_server() as server:
        ada = await enter_door(await log_in(server.ports, "Ada"), "Ready")
        async with start_drain() as first_drain:
            await ada.expect_text("This server stops in 5 minutes.")
            result = await asyncio.to_thread(board.run_command, "drain", "--timeout", "1s")
            assert result.stdout.endswith("The server has stopped.\n")
            assert (directory / "saved").read_text() == "game\n"
            assert "shutting down" in await ada.expect_disconnect()
            await assert_drain_completes(first_drain, server)
        await ada.close()


async def test_drain_with_other_settings_file_leaves_server_running(server, tmp_path):
    (tmp_path / "other.toml").touch()
    result = server.board.run_command("--config", tmp_path / "other.toml", "drain")
    assert (result.exit_code, "Nothing was drained" in result.stderr) == (1, True)
    assert not server.connection_manager.drain.is_active


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Nothing was drained"), (["--timeout", "soon"], "'soon' is not a duration")],
)
def test_drain_failure_names_cause_and_creates_no_database(board, arguments, message):
    result = board.run_command("drain", *arguments)
    assert (result.exit_code, message in result.stderr) == (1, True)
    assert not (board.data_dir / "doorserver.db").exists()


async def test_browser_keeps_playing_on_draining_server_when_there_is_no_other(board):
    prepare_board(board)
    async with start_server() as server, launch_chromium() as browser:
        tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
        await tab.type_and_expect("2", "Main Menu")
        await tab.type_and_expect("p", "Cleared 0")
        async with tab.page.expect_response("**/healthz") as response_info, start_drain():
            pass
        assert (await response_info.value).status == 503
        await tab.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
        assert execute_sql(board, "SELECT count(*) FROM calls") == [(1,)]


@asynccontextmanager
async def run_servers_behind_haproxy(board, directory):
    """Yield the proxy's ports, and two servers by their command-line options."""
    prepare_board(board, telnet={"proxy_protocol": True}, proxy={"trusted": ["127.0.0.1"]})
    async with AsyncExitStack() as stack:
        servers_by_options = {}
        for name in ("east", "west"):  # in one data directory, as in compose.yaml
            settings_path = board.data_dir / f"{name}.toml"
            settings_path.write_text((board.data_dir / "doorserver.toml").read_text())
            options = ("--config", str(settings_path))
            servers_by_options[options] = await stack.enter_async_context(start_server(*options))
        all_ports = [server.ports for server in servers_by_options.values()]
        yield stack.enter_context(run_haproxy(directory, *all_ports)), servers_by_options


async def drain_occupied_server(servers_by_options):
    [(options, server)] = [
        item for item in servers_by_options.items() if await count_players(item[1].ports)
    ]
    async with start_drain(*options) as drain_process:
        await assert_drain_completes(drain_process, server)


async def test_browser_hand_continues_when_its_server_drains_behind_haproxy(
    postgres_board, tmp_path
):
    board = postgres_board
    async with (
        run_servers_behind_haproxy(board, tmp_path) as (proxy_ports, servers_by_options),
        launch_chromium() as browser,
    ):
        tab = await BrowserTab.open(browser, None, PHONE_DEVICE, port=proxy_ports["web"])
        await tab.log_in("Ada")
        await tab.type_and_expect("2", "Main Menu")
        await tab.type_and_expect("p", "Cleared 0")
        await tab.type_and_expect(RACE_SOLUTION[0], "Cleared 3")

        await drain_occupied_server(servers_by_options)

        await tab.expect_text("just as you left it", "Cleared 3")
        await tab.type_and_expect(RACE_SOLUTION[1], "Cleared 6")
        bob = await log_in(proxy_ports, "Bob")
        await bob.type_and_expect("w", "Ada", "Bob")
        await bob.close()
        await wait_until(lambda: execute_sql(board, "SELECT move_count FROM hands") == [(2,)])


async def test_browser_race_continues_when_its_server_drains_behind_haproxy(
    postgres_board, tmp_path
):
    board = postgres_board
    async with (
        run_servers_behind_haproxy(board, tmp_path) as (proxy_ports, servers_by_options),
        launch_chromium() as browser,
    ):
        ada = await (await BrowserTab.open(browser, None, port=proxy_ports["web"])).log_in("Ada")
        await ada.type_and_expect("ro ", "READY")
        bob = await log_in(proxy_ports, "Bob")
        await bob.type_and_expect("r", "7 chairs free")
        await bob.type_and_expect("j ", "Cleared 0")
        await ada.expect_text("Cleared 0")
        await ada.type_and_expect(find_triple_keys(board), "Cleared 3")
        await bob.expect_text("Ada took")
        await bob.close()
        await wait_until(lambda: len(execute_sql(board, OPEN_CALLS_SQL)) == 1)

        await drain_occupied_server(servers_by_options)

        bob = await log_in(proxy_ports, "Bob")
        await bob.type_and_expect("r", " Ada 1", "►Bob 0")
        await bob.type_and_expect(find_triple_keys(board), "Cleared 6")
        await ada.expect_text("Bob took")
        await ada.type_and_expect(find_triple_keys(board), "Cleared 9", "►Ada 2", " Bob 1")
        await bob.close()


def find_triple_keys(board):
    """Return the keys of a triple on the grid of the only open match, by replaying its log."""
    [(row, logged_actions)] = board.read(read_match_logs, {})
    match = RaceMatch(row.number)
    for _, action, handle in logged_actions:
        match.apply_action(action, handle)
    return format_slot_keys(next(match.race.grid.iter_triples()))


async def count_players(ports):
    async with aiohttp.request("GET", f"http://127.0.0.1:{ports['web']}/metrics") as response:
        return float(re.search(r"(?m)^doorserver_players_online (\S+)", await response.text())[1])
