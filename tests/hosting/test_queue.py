"""The queue for a busy door."""

import re

import pytest

from doorserver.community.calls import HEARTBEAT_TIMEOUT
from doorserver.hosting import door_queue
from doorserver.hosting.queue_entries import RECONNECT_TIMEOUT
from doorserver.utils.clock import read_system_clock
from tests.support.board import wait_until
from tests.support.database import execute_sql
from tests.support.hosting import (
    create_second_machine,
    enter_door,
    find_pids_in_directory,
    install_script_door,
)
from tests.support.process import spawn_server
from tests.support.terminal import TerminalClient
from tests.support.web_client import WebClient
from tests.web.test_screen_resume import reconnect

YOUR_TURN = "It is your turn in Echo."


@pytest.fixture(autouse=True)
def _short_poll_interval(monkeypatch):
    monkeypatch.setattr(door_queue, "POLL_INTERVAL_SECONDS", 0.05)


async def join_queue(terminal, position):
    await enter_door(terminal, "Join the queue")
    await terminal.type_and_expect("j", f"You are {position} in the queue.")
    return terminal


async def test_callers_on_two_machines_enter_in_order_and_nobody_overtakes(multi_backend_board):
    board = multi_backend_board.seed_month()
    install_script_door(board)
    with create_second_machine(board) as second_board:
        async with board.run_server() as server, second_board.run_server() as second_server:
            ada = await enter_door(await server.log_in("Ada"), "Say something")
            grace = await join_queue(await second_server.log_in("Grace"), "1st")
            alan = await join_queue(await server.log_in("Alan"), "2nd")
            await ada.type_and_expect("q\r", "DOORS", "back")
            await grace.expect_text(YOUR_TURN, "Play")
            await ada.type_and_expect("1", "Echo is being held for the next caller")
            await ada.type_and_expect("j", "You are 3rd")
            await alan.type_and_expect("q", "LOBBY")
            await enter_door(alan, "You are 2nd")
            await grace.type_and_expect("p", "Say something")
            await alan.expect_text("busy with Grace", "You are 1st")
            await grace.close()
            await alan.expect_text(YOUR_TURN, "Play")
            await alan.type_and_expect("\r", "Say something")
            await ada.expect_text("busy with Alan", "You are 1st")


async def test_waiting_caller_is_told_their_turn_in_a_hand_or_in_another_door(server):
    install_script_door(server.board, nodes=2)
    install_script_door(server.board, "echo Elsewhere; read", code="other")
    players = [await enter_door(await server.log_in(name), "Say") for name in ("Ada", "Eve")]
    grace = await join_queue(await server.log_in("Grace"), "1st")
    alan = await join_queue(await server.log_in("Alan"), "2nd")
    await grace.type_and_expect("q", "LOBBY")
    await grace.start_trove_hand()
    await alan.type_and_expect("q", "LOBBY")
    await enter_door(alan, "Elsewhere", key="2")
    await players[0].close()
    await grace.expect_text(YOUR_TURN, "within 120 seconds")
    assert YOUR_TURN.encode() not in alan.received
    await players[1].close()
    await alan.expect_text(YOUR_TURN)
    await alan.type_and_expect("\r", "DOORS", "back")
    await alan.type_and_expect("1", "Say something")


@pytest.mark.parametrize("has_turn", [False, True])
@pytest.mark.parametrize("departure", ["hang-up", "kick", "leave", "new call"])
async def test_departed_caller_gives_way_to_the_next(server, departure, has_turn):
    install_script_door(server.board)
    ada = await enter_door(await server.log_in("Ada"), "Say something")
    grace = await join_queue(await server.log_in("Grace"), "1st")
    alan = await join_queue(await server.log_in("Alan"), "2nd")
    if has_turn:
        await ada.close()
        await grace.expect_text(YOUR_TURN)
    if departure == "hang-up":
        await grace.close()
    elif departure == "kick":
        assert server.board.run_command("kick", "Grace").exit_code == 0
    elif departure == "leave":
        await grace.type_and_expect("l", "LOBBY")
    else:
        await server.log_in("Grace")
    await alan.expect_text(YOUR_TURN if has_turn else "You are 1st")


async def test_unused_reservation_is_repeated_and_then_passes_on(server, monkeypatch):
    monkeypatch.setattr(door_queue, "REMINDER_INTERVAL_SECONDS", 0)
    install_script_door(server.board)
    install_script_door(server.board, "echo Elsewhere; read", code="other")
    ada = await enter_door(await server.log_in("Ada"), "Say something")
    grace = await join_queue(await server.log_in("Grace"), "1st")
    alan = await join_queue(await server.log_in("Alan"), "2nd")
    await grace.type_and_expect("q", "LOBBY")
    await enter_door(grace, "Elsewhere", key="2")
    await ada.close()
    await wait_until(lambda: grace.received.count(YOUR_TURN.encode()) > 1)
    services = server.connection_manager.services
    player = services.presence.online_players[server.board.ensure_player("Grace")]
    services.hosted_doors.queue.find_ticket(
        player
    ).reservation_deadline -= door_queue.RESERVATION_SECONDS
    await grace.expect_text("You missed your turn in Echo.")
    await alan.expect_text(YOUR_TURN, "Play")
    await alan.type_and_expect("p", "Say something")


@pytest.mark.parametrize("change", ["closed", "restricted", "removed"])
async def test_caller_who_may_no_longer_enter_is_removed_from_the_queue(server, change):
    board = server.board
    install_script_door(board)
    ada = await enter_door(await server.log_in("Ada"), "Say something")
    grace = await join_queue(await server.log_in("Grace"), "1st")
    if change == "closed":
        execute_sql(board, "UPDATE door_states SET closed_reason = ''")
    elif change == "restricted":
        install_script_door(board, visibility="sysop")
    else:
        (board.data_dir / "hosted" / "echo.toml").unlink()
    await ada.close()
    await grace.expect_text("Echo is no longer open.")
    assert execute_sql(board, "SELECT * FROM door_queue") == []


async def test_killed_servers_node_and_queue_entry_come_free_on_another_machine(board):
    directory = install_script_door(board)
    board.clock.now = read_system_clock()
    board.seed_month()
    with create_second_machine(board) as second_board:
        async with spawn_server() as (process, port, _), second_board.run_server() as server:
            terminals = []
            for handle in ("Ada", "Grace"):
                board.ensure_player(handle)
                terminals.append(await (await TerminalClient.connect(port)).log_in(handle))
            await enter_door(terminals[0], "Say something")
            await join_queue(terminals[1], "1st")
            alan = await join_queue(await server.log_in("Alan"), "2nd")
            process.kill()
            await wait_until(lambda: not find_pids_in_directory(directory))
            board.clock.now = read_system_clock() + HEARTBEAT_TIMEOUT
            await alan.expect_text("busy with Ada", "You are 1st")
            execute_sql(board, "UPDATE door_leases SET renewed_ms = renewed_ms - duration_ms")
            await alan.expect_text(YOUR_TURN, "Play")
            await alan.type_and_expect("p", "Say something")
            for terminal in terminals:
                await terminal.close()


async def join_queue_by_browser(web_client, cookie):
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    await join_queue(call, "1st")
    await wait_until(lambda: call.control_messages["screens"][-1:] == [{"name": "queue"}])
    return call


@pytest.mark.parametrize("is_closed_first", [False, True])
async def test_browser_keeps_its_position_on_another_server(multi_backend_board, is_closed_first):
    board = multi_backend_board.seed_month()
    board.update_settings(web={"enabled": True})
    install_script_door(board)
    async with (
        board.run_server() as server,
        board.run_server() as second_server,
        WebClient(server) as web_client,
        WebClient(second_server) as second_client,
    ):
        ada = await enter_door(await server.log_in("Ada"), "Say something")
        cookie = await web_client.sign_in("Grace")
        grace = await join_queue_by_browser(web_client, cookie)
        if is_closed_first:
            await grace.socket.close()
            ended_calls_sql = "SELECT id FROM calls WHERE ended_at IS NOT NULL"
            await wait_until(lambda: execute_sql(board, ended_calls_sql))
        alan = await join_queue(await server.log_in("Alan"), "2nd")
        cookie = second_client.rename_cookie(cookie, web_client)
        grace = await reconnect(second_client, cookie, grace.control_messages)
        await grace.expect_text("You are 1st")
        await ada.close()
        await grace.expect_text(YOUR_TURN, "Play")
        await grace.type_and_expect("p", "Say something")
        await alan.expect_text("busy with Grace", "You are 1st")


async def test_closed_browser_loses_its_position_after_reconnect_timeout(board):
    board.update_settings(web={"enabled": True})
    install_script_door(board)
    async with board.seed_month().run_server() as server, WebClient(server) as web_client:
        await enter_door(await server.log_in("Ada"), "Say something")
        cookie = await web_client.sign_in("Grace")
        grace = await join_queue_by_browser(web_client, cookie)
        alan = await join_queue(await server.log_in("Alan"), "2nd")
        await grace.socket.close()
        ended_calls_sql = "SELECT id FROM calls WHERE ended_at IS NOT NULL"
        await wait_until(lambda: execute_sql(server.board, ended_calls_sql))
        server.board.clock.advance_time(seconds=RECONNECT_TIMEOUT.total_seconds() + 1)
        await alan.expect_text("You are 1st")
        grace = await reconnect(web_client, cookie, grace.control_messages)
        assert "in queue" not in await grace.expect_text("Echo", "busy")


async def test_door_menu_marks_the_door_that_the_caller_waits_for(server):
    install_script_door(server.board)
    ada = await enter_door(await server.log_in("Ada"), "Say something")
    grace = await join_queue(await server.log_in("Grace"), "1st")
    await grace.type_and_expect("qd", "details", "in queue")
    await ada.close()
    await grace.expect_text(YOUR_TURN)
    await grace.type_and_expect("=1", "Status")
    assert re.search("Status +your turn", grace.text)


async def test_browser_that_follows_a_door_link_keeps_its_position(board):
    board.update_settings(web={"enabled": True})
    install_script_door(board)
    async with board.seed_month().run_server() as server, WebClient(server) as web_client:
        await enter_door(await server.log_in("Ada"), "Say something")
        cookie = await web_client.sign_in("Grace")
        await join_queue_by_browser(web_client, cookie)
        await join_queue(await server.log_in("Alan"), "2nd")
        grace = await web_client.connect_terminal("/play?tab=b", cookie)
        await grace.socket.send_json({"size": (80, 25), "door": "echo"})
        await grace.expect_text("You are 1st")
