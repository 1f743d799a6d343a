"""Floods, stalls and resets end only the offending call."""

import asyncio
import contextlib
import gc
import socket
import struct
import weakref
import zlib

import pytest

from doorserver.transports import stream_protocol
from doorserver.transports.telnet import MAX_SUBNEGOTIATION_BYTES
from tests.support.board import wait_until
from tests.support.terminal import DO, IAC, NAWS, PASSWORD, SB, SE, TTYPE, WILL
from tests.support.transports import (
    RawSocketClient,
    assert_enter_plays_one_move,
    run_checked_server,
)

MCCP3 = 87
MXP = 91
NO_RATE_LIMIT = {"input_bytes_per_second": 10**9}


def get_protocol(server):
    (caller,) = server.connection_manager.calls
    return caller._sink


async def log_in_with_small_send_buffer(server, client):
    """Log in, and return the server's transport and socket.

    The kernel's send buffer is reduced, because it would otherwise absorb megabytes.
    """
    await wait_until(lambda: server.connection_manager.calls)
    transport = get_protocol(server)._sink.transport
    server_socket = transport.get_extra_info("socket")
    server_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2048)
    server.board.ensure_player("Ada")
    await client.send(bytes([IAC, SB, TTYPE, 0, *b"xterm", IAC, SE]) + b"\x1b[1;2R")
    await client.send(f"Ada\r{PASSWORD}\r".encode())
    await client.read_until(b"LOBBY")
    return transport, server_socket


async def fill_send_buffer(server, client):
    (caller,) = server.connection_manager.calls
    await client.send(b"1p" + b"\x0c" * 60 + b"q")
    await wait_until(lambda: caller.display.is_sending and not caller.has_pending_keys)


async def test_compressed_stream_is_never_inflated(server):
    terminal = await server.log_in("Ada")
    protocol = get_protocol(server)
    initial_key_count = next(iter(server.connection_manager.calls)).key_press_count
    compressed_data = zlib.compress(b"\0" * 1_000_000)
    terminal.send(
        bytes([IAC, WILL, MCCP3, IAC, DO, MCCP3, IAC, SB, MCCP3, IAC, SE]) + compressed_data
    )
    (caller,) = server.connection_manager.calls
    await wait_until(lambda: caller.key_press_count > initial_key_count)
    assert caller.key_press_count - initial_key_count <= len(compressed_data)
    assert not protocol._negotiator.mccp3_active


async def test_mxp_data_is_not_stored(server):
    terminal = await server.log_in("Ada")
    terminal.send(bytes([IAC, WILL, MXP]) + bytes([IAC, SB, MXP, *b"g" * 50, IAC, SE]) * 40)
    await terminal.type_and_expect("1", "Main Menu")
    assert not get_protocol(server)._negotiator.mxp_data


async def test_unused_telnetlib3_callbacks_are_not_registered(server):
    await server.log_in("Ada")
    attributes = vars(get_protocol(server)._negotiator)
    tables = {name for name, value in attributes.items() if name.endswith("_callback") and value}
    assert tables == {"_iac_callback"}


@pytest.mark.parametrize("payload_unit", [b"g", bytes([IAC, IAC])], ids=["plain", "escaped-iac"])
async def test_unterminated_subnegotiation_buffer_is_bounded(board, payload_unit):
    async with run_checked_server(board, limits=NO_RATE_LIMIT) as server:
        terminal = await server.log_in("Ada")
        negotiator = get_protocol(server)._negotiator
        terminal.send(bytes([IAC, SB, TTYPE, 0]) + payload_unit * 20_000)
        await wait_until(lambda: negotiator._subnegotiation_byte_count == 20_002)
        assert len(negotiator._sb_buffer) == MAX_SUBNEGOTIATION_BYTES + 1
        terminal.send(bytes([IAC, SE]))
        await terminal.type_and_expect("1", "Main Menu")


@pytest.mark.parametrize(
    "unit",
    [
        bytes([IAC, DO, 99]),
        bytes([IAC, WILL, TTYPE]),
        bytes([IAC, SB, NAWS, 0, IAC, SE]),
        bytes([IAC, SB, IAC, SE]),
        bytes([IAC, SB]) + b"x" * 1000,
        b"x",
    ],
    ids=["requests", "offers", "short-naws", "empty", "subnegotiation", "keys"],
)
async def test_flood_ends_only_its_call_with_one_log_line(board, unit):
    async with run_checked_server(board) as server:
        other_terminal = await server.log_in("Ada")
        server.log.lines.clear()
        with RawSocketClient(server.ports["telnet"]) as client:
            await client.send(unit * (100_000 // len(unit)))
            assert len(await client.read_until()) < 20_000
        assert await server.log.expect_line("more input than anyone can type") == server.log.lines
        assert len(server.log.lines) == 1
        await assert_enter_plays_one_move(other_terminal, board)


async def test_zero_window_size_is_harmless(server):
    terminal = await server.log_in("Ada")
    terminal.send(bytes([IAC, WILL, NAWS, IAC, SB, NAWS, 0, 0, 0, 0, IAC, SE]))
    await assert_enter_plays_one_move(terminal, server.board)


async def test_stalled_reader_skips_frames_and_recovers(server):
    with RawSocketClient(server.ports["telnet"]) as client:
        transport, _ = await log_in_with_small_send_buffer(server, client)
        await fill_send_buffer(server, client)
        assert transport.get_write_buffer_size() < 3 * stream_protocol.WRITE_HIGH_WATER_BYTES
        await client.send(b"qqg")
        assert b"Goodbye, Ada" in await client.read_until()


async def test_unread_replies_over_backlog_limit_abort_the_call(board):
    limits = NO_RATE_LIMIT | {"output_backlog_bytes": 32768}
    async with run_checked_server(board, limits=limits) as server:
        with RawSocketClient(server.ports["telnet"]) as client:
            _, server_socket = await log_in_with_small_send_buffer(server, client)
            await client.send(bytes([IAC, DO, 99]) * 20_000)
            await wait_until(
                lambda: server_socket.fileno() == -1 and not server.connection_manager.calls
            )


async def test_ending_a_call_closes_socket_of_stalled_reader(server, monkeypatch):
    monkeypatch.setattr(stream_protocol, "LINGER_SECONDS", 0.01)
    with RawSocketClient(server.ports["telnet"]) as client:
        _, server_socket = await log_in_with_small_send_buffer(server, client)
        await fill_send_buffer(server, client)
        next(iter(server.connection_manager.calls)).end_call("Kicked.")
        await wait_until(lambda: server_socket.fileno() == -1)


async def test_last_screen_that_drains_late_arrives_without_error(server):
    with RawSocketClient(server.ports["telnet"]) as client:
        await log_in_with_small_send_buffer(server, client)
        await fill_send_buffer(server, client)
        sink = get_protocol(server)._sink
        next(iter(server.connection_manager.calls)).end_call("Kicked.")
        await wait_until(lambda: sink._linger_timer)
        sink._linger_timer.cancel()
        assert (await client.read_until()).endswith(b"Kicked.\r\n")
        sink._abort_if_pending()


async def test_reset_ends_call_with_full_send_buffer(server):
    with RawSocketClient(server.ports["telnet"]) as client:
        _, server_socket = await log_in_with_small_send_buffer(server, client)
        await fill_send_buffer(server, client)
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    await wait_until(lambda: server_socket.fileno() == -1 and not server.connection_manager.calls)
    assert not server.connection_manager.services.presence.online_players


async def test_disconnect_at_any_prompt_leaks_nothing(board):
    login = f"Ada\r{PASSWORD}\r"
    prompts_by_keys = {
        "": "Handle:",
        "Ada\r": "Password:",
        "Nobody\r": "Sign up?",
        "new\rBob\rsecret\r": "Again:",
        login: "LOBBY",
        login + "1": "Main Menu",
        login + "1p": "Score 0",
    }
    async with run_checked_server(board) as server:
        board.ensure_player("Ada")
        tasks = None
        caller_references = []
        for keys, prompt in prompts_by_keys.items():
            terminal = await server.connect_terminal()
            await terminal.expect_text("Handle:")
            await terminal.type_and_expect(keys, prompt)
            server_socket = get_protocol(server)._sink.transport.get_extra_info("socket")
            caller_references.append(weakref.ref(next(iter(server.connection_manager.calls))))
            await terminal.close()
            await wait_until(
                lambda server_socket=server_socket: (
                    server_socket.fileno() == -1 and not server.connection_manager.calls
                )
            )
            tasks = tasks or asyncio.all_tasks()  # the server's own tasks have all started
        await wait_until(lambda: asyncio.all_tasks() <= tasks)
        await wait_until(
            lambda: gc.collect() >= 0 and not any(caller() for caller in caller_references)
        )


async def test_immediately_reset_connections_log_no_error(board):
    async with run_checked_server(board) as server:
        with contextlib.ExitStack() as exit_stack:
            for _ in range(40):
                sock = exit_stack.enter_context(RawSocketClient(server.ports["telnet"])).sock
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        await server.log_in("Ada")
        await wait_until(lambda: len(server.connection_manager.calls) == 1)
