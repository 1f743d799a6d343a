"""Call and login limits, bans and shutdown."""

import asyncio
import contextlib

import pytest

from doorserver.accounts import authenticator
from doorserver.accounts.addresses import compute_rate_limit_key
from doorserver.screens.session import call
from doorserver.utils import logs
from tests.support.board import wait_until
from tests.support.terminal import PASSWORD
from tests.support.transports import (
    SECOND_ADDRESS,
    THIRD_ADDRESS,
    RawSocketClient,
    assert_enter_plays_one_move,
    ban_address,
    run_checked_server,
)


@pytest.fixture
def short_login_delay(monkeypatch):
    monkeypatch.setattr(authenticator, "INITIAL_DELAY_SECONDS", 0.0001)


@pytest.fixture
def recorded_delays(monkeypatch):
    """Record the authenticator's sleep durations. Each sleep lasts until `release_event` is set."""

    class DelayRecorder(list):
        release_event = asyncio.Event()

        async def sleep(self, seconds):
            self.append(seconds)
            await self.release_event.wait()

        def __getattr__(self, name):
            return getattr(asyncio, name)

    monkeypatch.setattr(authenticator, "asyncio", delays := DelayRecorder())
    return delays


async def connect_to_title_screen(server, source=SECOND_ADDRESS):
    terminal = await server.connect_terminal(source=source)
    await terminal.expect_text("Handle:")
    return terminal


async def read_rejection(server, source=SECOND_ADDRESS):
    return await (await server.connect_terminal(source=source)).expect_disconnect()


async def test_call_over_total_limit_is_rejected(board):
    async with run_checked_server(board, limits={"calls": 2}) as server:
        ada = await server.log_in("Ada")
        other_terminal = await connect_to_title_screen(server)
        assert "All our lines are busy" in await read_rejection(server, "127.0.0.1")
        await assert_enter_plays_one_move(ada, board)
        await other_terminal.close()
        await wait_until(lambda: len(server.connection_manager.calls) == 1)
        await connect_to_title_screen(server)


async def test_call_over_per_address_limit_is_rejected(board):
    async with run_checked_server(board, limits={"calls_per_address": 1}) as server:
        first_terminal = await connect_to_title_screen(server)
        assert "too many calls from your address" in await read_rejection(server)
        await server.log.expect_line(
            f"refused address={SECOND_ADDRESS} transport=telnet", "your address"
        )
        for source in (THIRD_ADDRESS, "127.0.0.1", "127.0.0.1"):
            await connect_to_title_screen(server, source)
        await first_terminal.close()
        await server.log.expect_line(f"call address={SECOND_ADDRESS}")
        await connect_to_title_screen(server)


def test_ipv6_addresses_in_one_prefix_share_a_rate_limit_key():
    assert (
        compute_rate_limit_key("2001:db8::1", ())
        == compute_rate_limit_key("2001:db8::ffff:2", ())
        == "2001:db8::/64"
    )


async def test_call_over_not_logged_in_limit_is_rejected(board):
    async with run_checked_server(board, limits={"calls_not_logged_in": 1}) as server:
        board.ensure_player("Ada")
        first_terminal = await connect_to_title_screen(server)
        assert "Too many callers are logging in" in await read_rejection(server, THIRD_ADDRESS)
        await first_terminal.log_in("Ada")
        await connect_to_title_screen(server, THIRD_ADDRESS)


async def test_login_timeout_ends_the_call(board):
    async with run_checked_server(board, limits={"login_seconds": 0.2}) as server:
        assert "too long to log in" in await read_rejection(server)


async def test_login_clears_the_login_deadline(server):
    await server.log_in("Ada")
    assert [caller.timer.deadline for caller in server.connection_manager.calls] == [None]


async def test_signup_over_per_address_limit_is_rejected(board):
    async with run_checked_server(board, limits={"signups_per_address": 1}) as server:
        first_terminal = await connect_to_title_screen(server)
        second_terminal = await connect_to_title_screen(server)
        await second_terminal.type_and_expect(f"new\rBob\r{PASSWORD}\r", "Again:")
        await first_terminal.type_and_expect(f"new\rAda\r{PASSWORD}\r{PASSWORD}\r", "LOBBY")
        await second_terminal.type_and_expect(f"{PASSWORD}\r", "Too many players have signed up")
        board.clock.advance_time(hours=25)
        await second_terminal.type_and_expect("new\r", "SIGN UP")


async def test_concurrent_password_hashes_are_limited(board, monkeypatch):
    active_hashes = []
    concurrency_samples = []
    verify_password = authenticator.verify_password

    def count_concurrent_hashes(*args):
        active_hashes.append(1)
        concurrency_samples.append(len(active_hashes))
        try:
            return verify_password(*args)
        finally:
            active_hashes.pop()

    monkeypatch.setattr(authenticator, "verify_password", count_concurrent_hashes)
    async with run_checked_server(board, limits={"password_hashes": 1}) as server:
        await asyncio.gather(*(server.log_in(handle) for handle in "ABCD"))
    assert concurrency_samples == [1, 1, 1, 1]


async def test_sysop_ban_ends_calls_and_rejects_new_ones(board):
    async with run_checked_server(board) as server:
        ada = await server.log_in("Ada", source=SECOND_ADDRESS)
        bob = await server.log_in("Bob", source=THIRD_ADDRESS)
        await ban_address(server, SECOND_ADDRESS)
        assert "not accepted" in await ada.expect_disconnect()
        assert "not accepted" in await read_rejection(server)
        await assert_enter_plays_one_move(bob, board)


async def test_failed_logins_back_off_and_call_ends_after_five(board, recorded_delays):
    recorded_delays.release_event.set()
    async with run_checked_server(board) as server:
        board.ensure_player("Ada")
        terminal = await connect_to_title_screen(server)
        terminal.type_keys("Ada\rwrong guess\r" * 6)
        assert "too many tries" in await terminal.expect_disconnect()
        await (await connect_to_title_screen(server)).type_and_expect(
            "Ada\rwrong guess\r" * 2, "do not match"
        )
        await wait_until(lambda: len(recorded_delays) == 7)
        assert recorded_delays == [0.25, 0.5, 1, 2, 4, 8, 8]
        assert not server.log.find_lines("wrong guess")


async def test_automatic_ban_blocks_the_address_but_not_the_player(board, short_login_delay):
    async with run_checked_server(board, limits={"failed_logins": 2}) as server:
        same_address_terminal = await server.log_in("Bob", source=SECOND_ADDRESS)
        board.ensure_player("Ada")
        failing_terminal = await connect_to_title_screen(server)
        failing_terminal.type_keys("Ada\rwrong guess\r" * 2)
        assert "not accepted" in await failing_terminal.expect_disconnect()
        await server.log.expect_line(f"ban address={SECOND_ADDRESS} seconds=900")
        assert "not accepted" in await read_rejection(server)
        await server.log_in("Ada", source=THIRD_ADDRESS)
        await assert_enter_plays_one_move(same_address_terminal, board)
        board.clock.advance_time(seconds=901)
        await server.log_in("Ada", source=SECOND_ADDRESS)


async def test_parallel_connections_share_the_failed_login_limit(board, short_login_delay):
    async with run_checked_server(board, limits={"failed_logins": 3}) as server:
        board.ensure_player("Ada")
        terminals = [await connect_to_title_screen(server) for _ in range(8)]
        for terminal in terminals:
            terminal.type_keys("Ada\rwrong guess\r" * 5)
        await wait_until(lambda: not server.connection_manager.calls)
        assert len(server.log.find_lines("login-failed")) == 3


async def test_disconnect_does_not_bypass_failure_count_or_delay(board, recorded_delays):
    async with run_checked_server(board) as server:
        board.ensure_player("Ada")
        failing_terminal = await connect_to_title_screen(server)
        queued_terminal = await connect_to_title_screen(server)
        failing_terminal.type_keys("Ada\rwrong guess\r")
        await failing_terminal.close()
        await wait_until(lambda: recorded_delays)
        queued_terminal.type_keys(f"Ada\r{PASSWORD}\r")
        await server.log_in("Bob", source=THIRD_ADDRESS)
        assert [caller.handle for caller in server.connection_manager.calls] == [None, None, "Bob"]
        recorded_delays.release_event.set()
        await queued_terminal.expect_text("LOBBY")
        assert len(server.log.find_lines("login-failed")) == 1


@pytest.mark.parametrize("event", ["refused", "call"])
async def test_log_lines_from_one_address_are_rate_limited(board, event):
    async with run_checked_server(board) as server:
        if event == "refused":
            await ban_address(server, SECOND_ADDRESS)
        for _ in range(30):
            with RawSocketClient(server.ports["telnet"], SECOND_ADDRESS) as client:
                await client.send(b"x" * 20_000)
                await client.read_until()
        await (await connect_to_title_screen(server, THIRD_ADDRESS)).close()
        await server.log.expect_line(f"call address={THIRD_ADDRESS}")
    logged_count = len(server.log.find_lines(f"{event} address={SECOND_ADDRESS}"))
    assert logged_count < 30 and server.log.find_lines(f"not-logged lines={30 - logged_count}")


async def test_log_lines_from_many_addresses_are_rate_limited(board, monkeypatch):
    monkeypatch.setattr(logs, "MAX_TOTAL_LINES", 5)
    async with run_checked_server(board, limits={"calls": 1}) as server:
        ada = await server.log_in("Ada")
        with contextlib.ExitStack() as exit_stack:
            for host in range(2, 22):
                await exit_stack.enter_context(
                    RawSocketClient(server.ports["telnet"], f"127.0.0.{host}")
                ).read_until()
        await ada.close()
        await server.log.expect_line("call", "player=Ada")
    assert len(server.log.find_lines("refused")) == 5
    assert server.log.find_lines("not-logged lines=15")


async def test_unexpected_error_ends_only_its_call_and_is_logged_once(board, monkeypatch):
    async def raise_error(_session):
        raise ZeroDivisionError("a private detail")

    async with run_checked_server(board) as server:
        ada = await server.log_in("Ada")
        bob = await server.log_in("Bob")
        monkeypatch.setattr(call, "show_goodbye", raise_error)
        bob.type_keys("g")
        screen = await bob.expect_disconnect()
        assert "Sorry: something went wrong" in screen and "private" not in screen
        assert "ZeroDivisionError" in server.log.errors.pop()
        await assert_enter_plays_one_move(ada, board)
        assert (
            len(server.connection_manager.calls)
            == len(server.connection_manager.services.presence.online_players)
            == 1
        )


async def test_close_notifies_all_callers_and_rejects_new_calls(server):
    terminals = [await server.log_in("Ada"), await connect_to_title_screen(server)]
    await server.connection_manager.close()
    for terminal in [*terminals, await server.connect_terminal()]:
        assert "shutting down" in await terminal.expect_disconnect()
