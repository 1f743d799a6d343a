"""PROXY headers, accepted only from trusted proxies, on every listener except HTTP."""

import asyncio
import socket
import ssl
import struct
from ipaddress import ip_address

import pytest
from hypothesis import given, strategies as st

from doorserver.protocols import proxy
from doorserver.transports import tcp_listener
from doorserver.utils.errors import RequestError
from tests.support.board import wait_until
from tests.support.transports import (
    ENABLED,
    SECOND_ADDRESS,
    RawSocketClient,
    assert_enter_plays_one_move,
    ban_address,
    run_checked_server,
    write_certificate,
)

pytestmark = pytest.mark.lowest

# Documentation addresses, which appear only in headers and are never contacted.
CALLER_IPV4 = "192.0.2.7"
CALLER_IPV6 = "2001:db8::7"
V2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
V2_PROXY_COMMAND = 0x21
V2_TCP_OVER_IPV4 = 0x11
V2_TCP_OVER_IPV6 = 0x21
PROXY_SETTINGS = {"telnet": {"proxy_protocol": True}, "proxy": {"trusted": ["127.0.0.1"]}}


def build_v1_header(address):
    return f"PROXY TCP{ip_address(address).version} {address} {address} 4000 23\r\n".encode()


def build_v2_header(address, tlv_bytes=b""):
    packed = ip_address(address).packed
    body = packed * 2 + struct.pack("!HH", 4000, 23) + tlv_bytes
    family = V2_TCP_OVER_IPV4 if len(packed) == 4 else V2_TCP_OVER_IPV6
    return V2_SIGNATURE + struct.pack("!BBH", V2_PROXY_COMMAND, family, len(body)) + body


async def connect_with_header(server, header):
    terminal = await server.connect_terminal()
    terminal.send(header)
    return terminal


@pytest.mark.parametrize(
    ("header", "address"),
    [
        (build_v1_header(CALLER_IPV4), CALLER_IPV4),
        (build_v1_header(CALLER_IPV6), CALLER_IPV6),
        (build_v2_header(CALLER_IPV4), CALLER_IPV4),
        (build_v2_header(CALLER_IPV6, b"\x02\x00\x03bbs"), CALLER_IPV6),
        (build_v2_header(f"::ffff:{CALLER_IPV4}"), CALLER_IPV4),
        (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
        (V2_SIGNATURE + b"\x20\x00\x00\x00", "127.0.0.1"),
    ],
    ids=["v1", "v1-ipv6", "v2", "v2-ipv6-extras", "v2-mapped", "unknown", "health-check"],
)
async def test_header_sets_caller_address_and_preserves_following_keys(board, header, address):
    async with run_checked_server(board, **PROXY_SETTINGS) as server:
        await (await connect_with_header(server, header + b"new\r")).expect_text("SIGN UP")
        assert [caller.address for caller in server.connection_manager.calls] == [address]


@pytest.mark.parametrize("build_header", [build_v1_header, build_v2_header])
async def test_header_sent_bytewise_is_accepted(board, build_header):
    async with run_checked_server(board, **PROXY_SETTINGS) as server:
        board.ensure_player("Ada")
        terminal = await server.connect_terminal()
        for byte in build_header(CALLER_IPV4):
            terminal.send(bytes([byte]))
            await asyncio.sleep(0)
        await assert_enter_plays_one_move(await terminal.log_in("Ada"), board)


@pytest.mark.parametrize("listener_name", ["telnet", "tls", "ssh", "rlogin"])
async def test_ban_applies_to_proxied_address_on_every_listener(board, listener_name):
    write_certificate(board.data_dir)
    settings = PROXY_SETTINGS | {listener_name: ENABLED | {"proxy_protocol": True, "port": 0}}
    async with run_checked_server(board, **settings) as server:
        await ban_address(server, CALLER_IPV4)
        with RawSocketClient(server.ports[listener_name]) as client:
            await client.send(build_v2_header(CALLER_IPV4))
            await client.read_until(None if listener_name == "tls" else b"not accepted")
        await server.log.expect_line(
            f"refused address={CALLER_IPV4} transport={listener_name}", "not accepted"
        )


async def test_per_address_limit_counts_callers_instead_of_the_proxy(board):
    limits = {"calls_per_address": 1, "exempt": []}
    async with run_checked_server(board, limits=limits, **PROXY_SETTINGS) as server:
        first = await server.connect_terminal()
        second = await server.connect_terminal()
        for terminal, address in ((first, CALLER_IPV4), (second, CALLER_IPV6)):
            terminal.send(build_v1_header(address))
            await terminal.expect_text("Handle:")
        rejected_terminal = await connect_with_header(server, build_v1_header(CALLER_IPV4))
        assert "too many calls from your address" in await rejected_terminal.expect_disconnect()


@pytest.mark.parametrize("listener_name", ["telnet", "tls", "ssh", "rlogin"])
@pytest.mark.parametrize(
    ("limit", "reason"), [("calls", "lines are busy"), ("calls_per_address", "too many calls")]
)
async def test_rejection_over_a_limit_uses_the_callers_protocol(
    board, listener_name, limit, reason
):
    tls_context = ssl.create_default_context(cafile=write_certificate(board.data_dir))
    settings = PROXY_SETTINGS | {listener_name: ENABLED | {"proxy_protocol": True, "port": 0}}
    async with run_checked_server(board, limits={limit: 1}, **settings) as server:
        await (await connect_with_header(server, build_v1_header(CALLER_IPV4))).expect_text(
            "Handle:"
        )
        with RawSocketClient(server.ports[listener_name]) as client:
            await client.send(build_v2_header(CALLER_IPV4))
            if listener_name == "tls":
                reader, writer = await asyncio.open_connection(
                    sock=client.sock.dup(), ssl=tls_context, server_hostname="127.0.0.1"
                )
                assert reason.encode() in await reader.readline()
                writer.transport.abort()
            else:
                expected_prefix = {"ssh": b"SSH-2.0-", "rlogin": b"\0"}.get(listener_name, b"")
                assert (await client.read_until(reason.encode())).startswith(expected_prefix)
        await server.log.expect_line(
            f"refused address={CALLER_IPV4} transport={listener_name}", reason
        )


async def test_full_server_limits_connections_awaiting_a_header(board, monkeypatch):
    monkeypatch.setattr(tcp_listener, "MAX_REJECTED_CONNECTIONS", 1)
    monkeypatch.setattr(tcp_listener, "REJECTION_TIMEOUT_SECONDS", 600)
    async with run_checked_server(board, limits={"calls": 1}, **PROXY_SETTINGS) as server:
        await (await connect_with_header(server, build_v1_header(CALLER_IPV4))).expect_text(
            "Handle:"
        )
        pending_terminal = await server.connect_terminal()
        excess_terminal = await server.connect_terminal()
        assert "lines are busy" in await excess_terminal.expect_disconnect()
        pending_terminal.send(build_v1_header(CALLER_IPV6))
        assert "lines are busy" in await pending_terminal.expect_disconnect()
        await server.log.expect_line(f"refused address={CALLER_IPV6}")


async def test_header_from_untrusted_address_is_rejected(board):
    async with run_checked_server(board, **PROXY_SETTINGS) as server:
        with RawSocketClient(server.ports["telnet"], SECOND_ADDRESS) as client:
            await client.send(build_v1_header(CALLER_IPV4))
            await client.read_until()
        await server.log.expect_line(f"refused address={SECOND_ADDRESS}", "proxy.trusted")
        assert not server.log.find_lines(CALLER_IPV4)


async def test_header_is_ignored_when_proxy_protocol_is_off(board):
    async with run_checked_server(board, proxy=PROXY_SETTINGS["proxy"]) as server:
        await (await connect_with_header(server, build_v1_header(CALLER_IPV4))).expect_text(
            "Handle:"
        )
        assert [caller.address for caller in server.connection_manager.calls] == ["127.0.0.1"]


async def test_invalid_header_logs_cause_without_contents(board):
    invalid_headers = [
        (b"\0a secret\0handle\0", "missing"),
        (b"PROXY TCP4 secret 192.0.2.1 1 2\r\n", "malformed"),
        (b"PROXY TCP4 192.0.2.1 192.0.2.1 1 99999\r\n", "malformed"),
        (b"PROXY TCP4 \xff 192.0.2.1 1 2\r\n", "malformed"),
        (build_v1_header(CALLER_IPV4).replace(b"\r", b""), "malformed"),
        (V2_SIGNATURE + b"\x31\x11\x00\x00", "malformed"),
        (V2_SIGNATURE + b"\x21\x11\x00\x02ab", "malformed"),
        (b"PROXY " + b"secret" * 1000, "too long"),
        (V2_SIGNATURE + b"\x21\x11\xff\xff", "too long"),
        (build_v2_header(CALLER_IPV4)[:-1], "cut short"),
    ]
    async with run_checked_server(board, **PROXY_SETTINGS) as server:
        for header, cause in invalid_headers:
            server.log.lines.clear()
            with RawSocketClient(server.ports["telnet"]) as client:
                client.sock.send(header)
                client.sock.shutdown(socket.SHUT_WR)
                await client.read_until()
            (line,) = await server.log.expect_line("refused", "PROXY header", cause)
            assert "secret" not in line


async def test_missing_header_times_out(board, monkeypatch):
    monkeypatch.setattr(tcp_listener, "PROXY_HEADER_TIMEOUT_SECONDS", 0.01)
    async with run_checked_server(board, **PROXY_SETTINGS) as server:
        assert "took too long" in await (await connect_with_header(server, b"")).expect_disconnect()
        await server.log.expect_line("refused", "PROXY header took too long")


async def test_connections_awaiting_a_header_are_counted_and_closed_at_shutdown(board):
    async with run_checked_server(
        board, limits={"calls_not_logged_in": 1}, **PROXY_SETTINGS
    ) as server:
        pending_terminal = await server.connect_terminal()
        await wait_until(lambda: server.connection_manager.get_rejection_reason(None))
        assert "Too many callers" in await (await server.connect_terminal()).expect_disconnect()
        await server.connection_manager.close()
        await pending_terminal.expect_disconnect()


async def test_proxy_protocol_without_trusted_proxy_fails_at_startup(board):
    with pytest.raises(RequestError, match=r"telnet\.proxy_protocol is on.*proxy\.trusted"):
        async with run_checked_server(board, telnet={"proxy_protocol": True}):
            pass


@given(
    st.sampled_from(
        [b"", b"PROXY ", b"PROXY TCP6 ", V2_SIGNATURE, build_v2_header(CALLER_IPV4)[:14] + b"\0"]
    ),
    st.binary(max_size=300),
)
def test_arbitrary_bytes_parse_or_raise_within_the_size_limit(prefix, suffix):
    stream = prefix + suffix + b"\0" * proxy.MAX_V2_HEADER_BYTES
    header = b""
    try:
        while isinstance(read_size := proxy.parse_proxy_header(header), int):
            header = stream[: len(header) + read_size]
    except RequestError as error:
        assert str(error).startswith("The PROXY header is")
    assert len(header) <= proxy.MAX_V2_HEADER_BYTES
