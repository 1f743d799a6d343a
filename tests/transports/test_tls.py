"""Telnet over TLS."""

import asyncio
import ssl
from datetime import timedelta

import pytest

from doorserver.transports import stream_protocol
from doorserver.transports.tls import ReloadingCertificate
from doorserver.utils.clock import read_system_clock
from doorserver.utils.errors import RequestError
from tests.support.board import wait_until
from tests.support.terminal import PASSWORD, TerminalClient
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


@pytest.fixture
def client_tls_context(board):
    return ssl.create_default_context(cafile=write_certificate(board.data_dir))


async def connect_tls(server, client_tls_context):
    streams = await asyncio.open_connection(
        "127.0.0.1", server.ports["tls"], ssl=client_tls_context
    )
    server.terminals.append(TerminalClient(*streams))
    await server.terminals[-1].expect_text("Handle:")
    return server.terminals[-1]


async def test_caller_signs_up_without_encryption_warning_and_plays(board, client_tls_context):
    async with run_checked_server(board, tls=ENABLED, limits={"calls": 1}) as server:
        terminal = await connect_tls(server, client_tls_context)
        assert "does not encrypt" not in await terminal.type_and_expect(
            "new\r", "SIGN UP", "Handle:"
        )
        await terminal.type_and_expect(f"Ada\r{PASSWORD}\r{PASSWORD}\r", "LOBBY")
        await assert_enter_plays_one_move(terminal, board)
        terminal.type_keys("qg")
        await terminal.expect_disconnect()
        await server.log.expect_line("transport=tls player=Ada")


@pytest.mark.parametrize("method_name", ["close", "abort"])
async def test_disconnect_ends_the_call(board, client_tls_context, method_name):
    async with run_checked_server(board, tls=ENABLED) as server:
        getattr((await connect_tls(server, client_tls_context)).writer.transport, method_name)()
        await server.log.expect_line("transport=tls", "ending=hang-up")


async def test_proxy_header_and_client_hello_in_one_packet_are_accepted(board, client_tls_context):
    settings = {"tls": ENABLED | {"proxy_protocol": True}, "proxy": {"trusted": ["127.0.0.1"]}}
    async with run_checked_server(board, **settings) as server:
        incoming = ssl.MemoryBIO()
        outgoing = ssl.MemoryBIO()
        client = client_tls_context.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
        header = b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 992\r\n"
        with RawSocketClient(server.ports["tls"]) as raw_client:
            while not server.connection_manager.calls:
                try:
                    client.do_handshake()
                except ssl.SSLWantReadError:
                    await raw_client.send(header + outgoing.read())
                    header = b""
                    incoming.write(
                        await asyncio.get_running_loop().sock_recv(raw_client.sock, 65536)
                    )
                else:
                    await raw_client.send(outgoing.read())
                    await wait_until(lambda: server.connection_manager.calls)
            assert [caller.address for caller in server.connection_manager.calls] == ["192.0.2.7"]


async def test_plain_telnet_is_rejected_with_its_cause(board, client_tls_context):
    async with run_checked_server(board, tls=ENABLED) as server:
        with RawSocketClient(server.ports["tls"]) as raw_client:
            await raw_client.send(b"\xff\xfb\x18hello there\r\n")
            await raw_client.read_until()
        await server.log.expect_line("refused", "transport=tls", "The TLS handshake failed")


async def test_unfinished_handshake_is_counted_and_can_be_banned(board, client_tls_context):
    async with run_checked_server(board, tls=ENABLED, limits={"calls_per_address": 1}) as server:
        with RawSocketClient(server.ports["tls"], SECOND_ADDRESS) as silent_client:
            await wait_until(lambda: server.connection_manager.get_rejection_reason(SECOND_ADDRESS))
            for listener_name in ("tls", "telnet"):
                with RawSocketClient(server.ports[listener_name], SECOND_ADDRESS) as second_client:
                    await second_client.read_until()
                await server.log.expect_line(
                    f"transport={listener_name}", "too many calls from your address"
                )
            await ban_address(server, SECOND_ADDRESS)
            assert await silent_client.read_until() == b""
        assert not server.log.find_lines("took too long")


async def test_unfinished_handshake_times_out_and_releases_its_slot(board, client_tls_context):
    async with run_checked_server(
        board, tls=ENABLED, limits={"login_seconds": 0.05, "calls": 1}
    ) as server:
        with RawSocketClient(server.ports["tls"]) as raw_client:
            await raw_client.send(b"\x16\x03\x01\x02\x00")
            await raw_client.read_until()
        await server.log.expect_line("The TLS handshake took too long")
        assert server.connection_manager.get_rejection_reason(None) is None


async def test_unanswered_tls_shutdown_is_aborted(board, client_tls_context, monkeypatch):
    monkeypatch.setattr(stream_protocol, "LINGER_SECONDS", 0.01)
    async with run_checked_server(board, tls=ENABLED) as server:
        terminal = await connect_tls(server, client_tls_context)
        terminal.writer.transport._ssl_protocol._transport.pause_reading()
        (caller,) = server.connection_manager.calls
        server_socket = caller._sink._sink.transport.get_extra_info("socket")
        caller.end_call("Kicked.")
        await wait_until(lambda: server_socket.fileno() == -1)
        terminal.writer.transport.abort()


async def test_valid_renewal_is_loaded_and_invalid_one_is_ignored(board, client_tls_context):
    async with run_checked_server(board, tls=ENABLED) as server:
        (board.data_dir / "key.pem").write_text("half written")
        await connect_tls(server, client_tls_context)
        await connect_tls(server, client_tls_context)
        assert len(server.log.find_lines("no private key", "stays in use")) == 1
        await connect_tls(
            server, ssl.create_default_context(cafile=write_certificate(board.data_dir))
        )


def test_invalid_certificate_or_key_error_names_the_setting(tmp_path):
    certificate = write_certificate(tmp_path / "good")
    key = certificate.with_name("key.pem")
    other_certificate = write_certificate(tmp_path / "other")
    encrypted_certificate = write_certificate(tmp_path / "locked", b"phrase")
    for paths, expected_message in [
        ((tmp_path / "none", key), r"tls\.certificate is .*none, which cannot be read: No such"),
        ((certificate, tmp_path), r"tls\.key is .*, which cannot be read: Is a directory"),
        ((key, certificate), r"tls\.certificate is .*, which holds no certificate"),
        ((certificate, certificate), r"tls\.key is .*, which holds no private key"),
        ((other_certificate, key), r"tls\.key is .*, which is not the key of the certificate"),
        (
            (encrypted_certificate, encrypted_certificate.with_name("key.pem")),
            r"tls\.key is .*, which has a passphrase",
        ),
    ]:
        with pytest.raises(RequestError, match=expected_message):
            ReloadingCertificate(*paths)


def test_combined_pem_with_bom_and_crlf_is_loaded(tmp_path):
    combined_pem = write_certificate(tmp_path).read_bytes() + (tmp_path / "key.pem").read_bytes()
    path = tmp_path / "both.pem"
    path.write_bytes(b"\xef\xbb\xbf" + combined_pem.replace(b"\n", b"\r\n"))
    assert ReloadingCertificate(path, path).get_context().minimum_version == ssl.TLSVersion.TLSv1_2


async def test_status_and_log_warn_before_certificate_expires(board, client_tls_context, caplog):
    def get_status_warnings(**clock_offset):
        board.clock.now = read_system_clock() + timedelta(**clock_offset)
        return "".join(board.run_command("status", "--json").json["warnings"])

    board.update_settings(tls=ENABLED)
    assert not get_status_warnings(days=-14)
    assert "certificate.pem ran out on" in get_status_warnings(days=2)
    assert "certificate.pem runs out in 10 days" in get_status_warnings(days=-10)
    async with run_checked_server(board):
        await wait_until(lambda: "runs out in 10 days" in caplog.text)
    write_certificate(board.data_dir / "new").replace(board.data_dir / "certificate.pem")
    assert "key.pem, which is not the key of the certificate" in get_status_warnings()
    (board.data_dir / "key.pem").unlink()
    assert "key.pem, which cannot be read" in get_status_warnings()
