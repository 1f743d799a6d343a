"""The undocumented parts of asyncssh that `transports.ssh` relies on, one test for each.

After an upgrade of asyncssh, a failure here identifies the name that has changed.
"""

import pytest

from doorserver.transports.ssh import asyncssh
from doorserver.transports.ssh.crypto import LEGACY_CIPHERS_REQUIRED_MESSAGE
from doorserver.transports.ssh.session import TerminalSession
from tests.support.board import wait_until
from tests.support.transports import ENABLED, RawSocketClient, ban_address, run_checked_server

pytestmark = pytest.mark.lowest


@pytest.fixture
async def server(board, installed_host_keys):
    async with run_checked_server(board, ssh=ENABLED) as server:
        yield server


def connect_ssh(server, **options):
    return asyncssh.connect(
        "127.0.0.1", server.ports["ssh"], username="new", known_hosts=None, config=None, **options
    )


def build_legacy_kexinit_packet():
    """Return a KEXINIT packet (RFC 4253) that offers only a legacy key exchange."""
    name_lists = [[b"diffie-hellman-group14-sha1"], [b"ssh-ed25519"], *[[]] * 8]
    cookie = bytes(16)
    trailer = bytes(5)  # first_kex_packet_follows, and a reserved field
    payload = bytes([asyncssh.constants.MSG_KEXINIT]) + cookie
    payload += b"".join(map(asyncssh.packet.NameList, name_lists)) + trailer
    padding = bytes(8 + -(5 + len(payload)) % 8)
    return asyncssh.packet.String(bytes([len(padding)]) + payload + padding)


def get_protocol(server):
    (caller,) = server.connection_manager.calls
    return caller._sink


async def test_choose_alg_override_sends_legacy_cipher_hint_to_client(server):
    with RawSocketClient(server.ports["ssh"]) as client:
        await client.send(b"SSH-2.0-test\r\n" + build_legacy_kexinit_packet())
        assert LEGACY_CIPHERS_REQUIRED_MESSAGE.encode() in await client.read_until()


async def test_deferred_packets_count_output_during_key_exchange(server):
    async with connect_ssh(server) as client:
        connection = get_protocol(server)._connection
        assert connection.unsent_byte_count == 0
        client._transport.pause_reading()
        client._send_kexinit()
        await wait_until(lambda: not connection._kex_complete)
        connection.send_debug("x" * 1000)
        assert connection.unsent_byte_count >= 1000
        client.abort()


async def test_env_is_cleared_after_client_sends_variables(server, monkeypatch):
    received_variables = {}
    clear_environment = TerminalSession.clear_environment

    def record_and_clear_environment(session):
        if session._channel:
            received_variables.update(session._channel.get_environment_bytes())
        clear_environment(session)

    monkeypatch.setattr(TerminalSession, "clear_environment", record_and_clear_environment)
    async with connect_ssh(server) as client:
        await client.open_session(term_type="xterm", encoding=None, env={"NAME": "value"})
        assert received_variables == {b"NAME": b"value"}
        assert not get_protocol(server)._session._channel.get_environment_bytes()


async def test_protocol_factory_option_gives_each_connection_its_own_server(server):
    async with connect_ssh(server), connect_ssh(server):
        protocols = [caller._sink for caller in server.connection_manager.calls]
        assert len(protocols) == 2
        for protocol in protocols:
            assert protocol._auth_server._connection is protocol._connection


async def test_send_packet_delivers_rejection_as_disconnect_message(server):
    await ban_address(server, "127.0.0.1")
    with pytest.raises(asyncssh.DisconnectError, match="not accepted") as error:
        await connect_ssh(server)
    assert error.value.code == asyncssh.DISC_BY_APPLICATION
