"""Raw and fTelnet calls over WebSocket."""

import socket

import aiohttp
import pytest

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset
from doorserver.transports.connection_manager import SHUTDOWN_MESSAGE
from doorserver.web.websocket_calls import MAX_MESSAGE_BYTES
from tests.support.board import wait_until
from tests.support.web_client import (
    BINARY_FRAME,
    CONTINUATION_FRAME,
    PING_FRAME,
    WebClient,
    build_upgrade_request,
    build_websocket_frame,
    read_until_closed,
)

pytestmark = pytest.mark.lowest

with_each_websocket_path = pytest.mark.parametrize("path", ["/call", "/telnet"])


async def wait_for_single_caller(server):
    (caller,) = await wait_until(lambda: list(server.connection_manager.calls))
    return caller


@pytest.mark.parametrize("path", ["/telnet", "/"])
async def test_ftelnet_negotiates_and_plays_in_cp437(server, web_client, path):
    server.board.ensure_player("Ada")
    protocols = ("binary", "base64", "plain")
    ada = await web_client.connect_terminal(
        path, protocols=protocols, terminal_type="ansi-bbs", charset=Charset.CP437_SUITS
    )
    assert (ada.socket.protocol, ada.socket.compress) == ("binary", 0)
    await ada.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "♠", "35")
    await ada.type_and_expect("\r", "32")
    caller = await wait_for_single_caller(server)
    assert (caller.transport, caller.terminal_type) == ("ftelnet", "ansi-bbs")
    await ada.socket.close()
    await wait_until(lambda: not server.connection_manager.calls)


async def test_websocket_call_uses_utf8_regardless_of_charset_preference(server, web_client):
    board = server.board
    board.write(save_preferences, board.ensure_player("Ada"), Preferences(charset="cp437"))
    ada = await (await web_client.connect_terminal()).log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "♠")


@pytest.mark.parametrize("settings", [{"limits": {"calls": 1}}])
async def test_call_limit_is_shared_by_websocket_and_telnet_calls(server, web_client, settings):
    await (await server.connect_terminal()).expect_text("Handle:")
    terminal = await web_client.connect_terminal()
    ftelnet = await web_client.connect_terminal("/telnet")
    assert "lines are busy" in await terminal.expect_disconnect()
    assert "lines are busy" in terminal.disconnect_message
    assert "lines are busy" in await ftelnet.expect_disconnect()


async def test_server_shutdown_sends_message_and_normal_close_code(server, web_client):
    terminal = await web_client.connect_terminal()
    await terminal.expect_text("Handle:")
    await server.connection_manager.close()
    await terminal.expect_disconnect()
    assert (terminal.disconnect_message, terminal.socket.close_code) == (SHUTDOWN_MESSAGE, 1000)


@with_each_websocket_path
@pytest.mark.parametrize(
    "flood",
    [
        build_websocket_frame(PING_FRAME) * 5000,
        build_websocket_frame(BINARY_FRAME) * 5000,
        build_websocket_frame(BINARY_FRAME & 0x7F)
        + build_websocket_frame(CONTINUATION_FRAME) * 5000,
        build_websocket_frame(BINARY_FRAME, b"x" * 100) * 300,
    ],
    ids=["pings", "empty messages", "endless fragments", "keys"],
)
async def test_flood_of_any_frame_type_ends_call(web_client, caplog, path, flood):
    reader, writer = await web_client.open_raw_websocket(path)
    await reader.readuntil(b"Handle:")
    writer.write(flood)
    await read_until_closed(reader)
    await wait_until(lambda: "more input than anyone can type" in caplog.text)


@with_each_websocket_path
async def test_pasted_input_is_charged_to_quota_once(server, web_client, path):
    terminal = await web_client.connect_terminal(path)
    await terminal.expect_text("Handle:")
    for _ in range(3):  # three quarters of the input burst limit
        terminal.send(b"\0" * 4096)
    await terminal.type_and_expect("Zed", "Zed")


@with_each_websocket_path
@pytest.mark.parametrize(
    "invalid_frame",
    [
        b"\x82\xfe" + (MAX_MESSAGE_BYTES + 1).to_bytes(2) + bytes(4),
        build_websocket_frame(0xC2, b"zip"),
    ],
)
async def test_oversized_or_compressed_message_ends_call(web_client, caplog, path, invalid_frame):
    reader, writer = await web_client.open_raw_websocket(path)
    writer.write(invalid_frame)
    await read_until_closed(reader)
    await wait_until(lambda: "malformed, or over 8,192 bytes" in caplog.text)


@with_each_websocket_path
async def test_slow_reader_skips_frames_and_receives_latest(server, web_client, path):
    reader, writer = await web_client.open_raw_websocket(path)
    await reader.readuntil(b"Handle:")
    writer.transport.pause_reading()
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    caller = await wait_for_single_caller(server)
    full_canvas = Canvas()
    for y in range(24):
        full_canvas.put(0, y, "▒" * 79, colours.RED)
    for _ in range(5000):
        caller.display.invalidate_screen()
        caller.show_frame(full_canvas)
    assert caller.display.is_sending
    last_canvas = Canvas()
    last_canvas.put(0, 0, "newest")
    caller.show_frame(last_canvas)
    writer.transport.resume_reading()
    tail = b""
    while b"newest" not in tail:
        data = await reader.read(1 << 20)
        assert data
        tail = tail[-6:] + data


@with_each_websocket_path
async def test_abort_at_any_stage_releases_call_without_error(server, web_client, path):
    for trailing_bytes in (b"", build_websocket_frame(PING_FRAME) * 50, b"\x82"):
        _, writer = await web_client.open_raw_connection()
        writer.write(build_upgrade_request(path) + trailing_bytes)
        writer.transport.abort()
        _, writer = await web_client.open_raw_websocket(path)
        writer.write(trailing_bytes)
        writer.transport.abort()
    await wait_until(
        lambda: server.connection_manager.admitted_counts and not server.connection_manager.calls
    )


@pytest.mark.parametrize("protocols", [("base64",), ("plain", "base64")])
async def test_non_binary_subprotocol_is_rejected(web_client, caplog, protocols):
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await web_client.connect_terminal("/telnet", protocols=protocols)
    assert "subprotocol must be binary" in caplog.text


@with_each_websocket_path
async def test_request_without_websocket_handshake_is_rejected(server, web_client, path):
    assert "WebSocket handshake" in (await web_client.get(path)).text
    assert not server.connection_manager.admitted_counts


async def test_web_listener_accepts_ipv6_connections(board):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6")
    board.update_settings(web={"host": "::1"})
    async with board.seed_month().run_server() as server, WebClient(server, "[::1]") as web_client:
        await (
            await web_client.connect_terminal(headers={"Origin": web_client.origin})
        ).expect_text("Handle:")
        assert (await wait_for_single_caller(server)).address == "::1"
        assert (await web_client.get("/metrics")).status == 200
