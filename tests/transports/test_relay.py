"""`door` and `play` relayed to a running server. tests/cli/test_door.py covers standalone mode."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
import threading
from contextlib import contextmanager

import pytest
from hypothesis import example, given, strategies as st

from doorserver.protocols.relay import (
    PROTOCOL_VERSION,
    SOCKET_FILE_NAME,
    MessageDecoder,
    MessageType,
    encode_message,
)
from doorserver.relay_client.caller_io import CallerIo
from doorserver.relay_client.client import CallNotAcceptedError, RelayClient, resolve_socket_address
from doorserver.terminal.charsets import Charset
from doorserver.transports import local_relay, unix_listener
from doorserver.utils.clock import read_system_clock
from doorserver.utils.errors import RequestError
from tests.support.board import Board, wait_until
from tests.support.door_clients import wait_for_exit_code, write_door32
from tests.support.process import spawn_server
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient
from tests.support.transports import (
    assert_enter_plays_one_move,
    count_stored_moves,
    run_checked_server,
)

SLOW_IMPORT_MODULES = {
    "asyncio",
    "dataclasses",
    "logging",
    "pathlib",
    "pydantic",
    "sqlalchemy",
    "ssl",
    "typer",
}


def list_call_transports(server):
    return sorted(caller.transport for caller in server.connection_manager.calls)


def read_log(board):
    return (board.data_dir / "doorserver.log").read_text()


async def connect_unix_socket(board):
    with resolve_socket_address(str(board.data_dir)) as address:
        return await asyncio.open_unix_connection(address)


async def test_door_relays_to_server_without_slow_imports(board, doors, tmp_path):
    command = (sys.executable, "-X", "importtime", "-m", "doorserver")
    async with run_checked_server(board) as server:
        with (tmp_path / "imports").open("w") as imports:
            owl = await doors.spawn_door("Renée", command=command, stderr=imports)
        await owl.expect_text("LOBBY", "Renée")
        assert list_call_transports(server) == ["door"]
        await assert_enter_plays_one_move(owl, board)
        await owl.type_and_expect("qg", "Goodbye, Renée")
        assert await wait_for_exit_code(owl) == 0
        await server.log.expect_line("transport=door", "ending=goodbye")
    imported = set(re.findall(r"\| +(\w+)", (tmp_path / "imports").read_text()))
    assert "socket" in imported
    assert not imported & SLOW_IMPORT_MODULES


async def test_play_relays_to_server_and_sigterm_shows_goodbye(board, doors):
    board.ensure_player("Ada")
    async with run_checked_server(board) as server:
        ada = await doors.spawn_command(
            "play", f"--data-dir={board.data_dir}", charset=Charset.UTF8
        )
        await ada.log_in("Ada")
        assert list_call_transports(server) == ["local"]
        ada.process.send_signal(signal.SIGTERM)
        assert "Your progress is safe" in await ada.expect_disconnect()
        assert await wait_for_exit_code(ada) == 0


async def test_inherited_socket_carries_keys_and_window_size(board, doors, tmp_path):
    caller_socket, inherited_socket = socket.socketpair()
    async with run_checked_server(board) as server:
        with inherited_socket:
            drop_file_path = write_door32(tmp_path, socket_handle=inherited_socket.fileno())
            pty = await doors.spawn_command(
                "door", drop_file_path, pass_fds=[inherited_socket.fileno()]
            )
        owl = TerminalClient(
            *await asyncio.open_connection(sock=caller_socket), charset=Charset.CP437
        )
        await owl.expect_text("LOBBY")
        owl.send(b"\xff\xfa\x1f\0g\0g\xff\xf01")
        await owl.expect_text("Main Menu")
        assert [caller.display.size for caller in server.connection_manager.calls] == [(103, 103)]
        await owl.close()
        assert await wait_for_exit_code(pty) == 0
        await wait_until(lambda: not server.connection_manager.calls)


async def test_rejection_is_shown_and_logged_by_relay_and_server(board, doors):
    async with run_checked_server(board) as server:
        owl = await doors.spawn_door("Owl", 1, "--board", "XYZ")
        await owl.expect_text("There is no board XYZ")
        assert await wait_for_exit_code(owl) == 1
        assert server.log.find_lines("refused", "transport=door", "no board XYZ")
        assert "no board XYZ" in read_log(board)


async def test_full_server_rejects_door_with_busy_message(board, doors):
    async with run_checked_server(board, limits={"calls": 1}) as server:
        await server.log_in("Ada")
        await (await doors.spawn_door()).expect_text("All our lines are busy")


@pytest.mark.parametrize(
    ("stop_signal", "expected_message"),
    [(signal.SIGTERM, "shutting down"), (signal.SIGKILL, "stopped answering")],
)
async def test_server_exit_is_reported_and_hand_is_resumable(
    board, doors, stop_signal, expected_message
):
    board.clock.now = read_system_clock()
    board.seed_month()
    async with spawn_server() as (server, _, _):
        owl = await doors.spawn_door()
        await owl.expect_text("LOBBY")
        await owl.type_and_expect("1p", "Score 0", "quit")
        owl.type_keys("\r")
        await wait_until(lambda: count_stored_moves(board))
        server.send_signal(stop_signal)
        await owl.expect_text(expected_message)
        assert await wait_for_exit_code(owl) == 0
        await server.wait()
    assert (board.data_dir / SOCKET_FILE_NAME).exists() == (stop_signal == signal.SIGKILL)
    await (await doors.spawn_door()).expect_text("Your hand is waiting")
    assert ("socket is stale" in read_log(board)) == (stop_signal == signal.SIGKILL)


async def test_stale_socket_on_long_path_is_replaced_by_private_socket(tmp_path, doors):
    board = Board(tmp_path / ("long" * 30))
    with (
        socket.socket(socket.AF_UNIX) as stale_socket,
        resolve_socket_address(str(board.data_dir)) as address,
    ):
        stale_socket.bind(address)
    async with run_checked_server(board) as server:
        assert server.log.find_lines("stale-socket")
        assert (board.data_dir / SOCKET_FILE_NAME).stat().st_mode & 0o777 == 0o600
        await (await doors.spawn_door("Owl", 1, "--data-dir", board.data_dir)).expect_text("LOBBY")
        assert list_call_transports(server) == ["door"]
    board.close()


async def test_other_user_is_rejected_regardless_of_socket_permissions(board, monkeypatch):
    monkeypatch.setattr(local_relay, "_get_peer_uid", lambda _: os.geteuid() + 1)
    async with run_checked_server(board) as server:
        reader, writer = await connect_unix_socket(board)
        writer.write(
            encode_message(
                MessageType.PLAY,
                json.dumps({"protocol": PROTOCOL_VERSION, "release": "1"}).encode(),
            )
        )
        assert b"may not use the socket" in await reader.read()
        assert server.log.find_lines("refused", "may not use the socket")
        writer.close()


async def test_second_server_binds_socket_after_first_stops(board, doors, monkeypatch):
    monkeypatch.setattr(unix_listener, "LOCK_RETRY_SECONDS", 0.01)
    first_server = board.seed_month().run_server()
    await first_server.__aenter__()
    async with board.run_server() as second_server:
        await first_server.__aexit__(None, None, None)
        await wait_until((board.data_dir / SOCKET_FILE_NAME).exists)
        await (await doors.spawn_door()).expect_text("LOBBY")
        assert list_call_transports(second_server) == ["door"]


async def test_door_runs_standalone_while_server_drains(board, doors):
    async with run_checked_server(board) as server:
        server.connection_manager.drain.start_drain(300)
        terminal = await doors.spawn_door()
        await terminal.expect_text("LOBBY")
        assert list_call_transports(server) == []
        terminal.process.terminate()
        await terminal.expect_disconnect()


async def test_drop_file_in_non_utf8_directory_is_relayed(board, doors, tmp_path):
    directory = tmp_path / os.fsdecode(b"n\xf6de")
    directory.mkdir()
    async with run_checked_server(board) as server:
        await (await doors.spawn_command("door", write_door32(directory))).expect_text(
            "LOBBY", "Owl"
        )
        assert list_call_transports(server) == ["door"]


async def test_door_with_another_database_runs_standalone(board, doors, tmp_path):
    async with run_checked_server(board) as server:
        env = {"DOORSERVER_DATABASE__URL": f"sqlite:///{tmp_path}/other.db"}
        await (await doors.spawn_door(env=env)).expect_text("LOBBY")
        assert list_call_transports(server) == []
        assert "another database" in read_log(board)
        await doors.aclose()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            encode_message(MessageType.DOOR, b'{"protocol": 99, "release": "9.0"}'),
            "This door is release 9.0",
        ),
        (encode_message(MessageType.DOOR, b'{"secret": "sesame"'), "not a relay hello"),
        (
            encode_message(
                MessageType.DOOR,
                b'{"protocol": 1, "release": "1", "secret": "%b"}' % (b"sesame" * 2000),
            ),
            "a secret of more than 1,000 characters",
        ),
        (encode_message(MessageType.KEYS, b"sesame"), "not a relay hello"),
        (b"GET /sesame HTTP/1.1\r\n", "not a relay hello"),
    ],
)
async def test_invalid_handshake_returns_plain_text_error(board, data, cause):
    async with run_checked_server(board) as server:
        reader, writer = await connect_unix_socket(board)
        writer.write(data)
        assert cause.encode() in await reader.read()
        assert server.log.find_lines("refused", cause) and not server.log.find_lines("sesame")
        writer.close()


async def test_other_release_with_same_protocol_is_served_and_logged(board):
    async with run_checked_server(board) as server:
        reader, writer = await connect_unix_socket(board)
        writer.write(
            encode_message(
                MessageType.PLAY,
                json.dumps({"protocol": PROTOCOL_VERSION, "release": "9"}).encode(),
            )
        )
        await reader.readuntil(b"Handle:")
        assert server.log.find_lines("other-release", "release=9")
        writer.close()


@given(st.lists(st.tuples(st.sampled_from(MessageType), st.binary(max_size=9))), st.integers(1, 7))
def test_decoded_messages_are_independent_of_packet_boundaries(messages, packet_size):
    data = b"".join(encode_message(message_type, body) for message_type, body in messages)
    decoder = MessageDecoder()
    packets = (data[offset : offset + packet_size] for offset in range(0, len(data), packet_size))
    assert [message for packet in packets for message in decoder.feed(packet)] == messages


@contextmanager
def open_caller_io():
    """Yield a `CallerIo` on an inherited socket, and the caller's end of that socket."""
    existing_threads = set(threading.enumerate())
    door_socket, caller_socket = socket.socketpair()
    with door_socket:
        # `CallerIo` ignores a handle that is not inheritable, and uses standard I/O instead.
        door_socket.set_inheritable(True)
        caller_io = CallerIo(door_socket.fileno())
    with caller_io.socket:
        with caller_socket:
            caller_socket.settimeout(TIMEOUT_SECONDS)
            yield caller_io, caller_socket
        for thread in set(threading.enumerate()) - existing_threads:
            thread.join(TIMEOUT_SECONDS)


@given(st.binary(max_size=6) | st.sampled_from([b"nan", b"-1", b"1e999", b"9"]), st.binary())
@example(idle_seconds=b"9", trailing_data=b"")
@example(idle_seconds=b"1e-9", trailing_data=encode_message(MessageType.END))
@example(idle_seconds=b"9", trailing_data=b"plain text")
def test_arbitrary_server_data_ends_the_relay_or_raises_request_error(idle_seconds, trailing_data):
    relay_socket, server_socket = socket.socketpair()
    signal_reader, signal_writer = socket.socketpair()
    with (
        relay_socket,
        server_socket,
        signal_reader,
        signal_writer,
        open_caller_io() as (caller_io, caller_socket),
    ):
        server_socket.sendall(
            encode_message(MessageType.ACCEPTED, idle_seconds)
            + encode_message(MessageType.SCREEN, b"Hello")
            + trailing_data
        )
        server_socket.shutdown(socket.SHUT_WR)
        try:
            RelayClient("play", caller_io).run(relay_socket, signal_reader)
        except CallNotAcceptedError:
            return  # `idle_seconds` is invalid, so no output is expected
        except RequestError:
            pass  # `trailing_data` is a rejection, which follows the screen
        assert caller_socket.recv(5) == b"Hello"


def test_long_screen_is_split_and_reassembled():
    screen = bytes(range(256)) * 600
    messages = MessageDecoder().feed(encode_message(MessageType.SCREEN, screen))
    assert b"".join(body for _, body in messages) == screen
