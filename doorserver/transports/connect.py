"""The listener for `door --connect`, and the host key that remote relays pin."""

import asyncio
import logging
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from doorserver.accounts.boards import HOME_TAG, TAG_PATTERN
from doorserver.connection import Caller
from doorserver.relay_client.remote import compute_fingerprint
from doorserver.services.handshake import HandshakeResult
from doorserver.transports.board_auth import BoardAuthenticator, BoardClaim
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.relay_server import RelayHello, RelayProtocol
from doorserver.transports.tcp_listener import accept_connections
from doorserver.utils.errors import RequestError
from doorserver.utils.files import MAX_PEM_FILE_BYTES, create_file_if_missing, read_limited_file
from doorserver.utils.logs import log_event

HOST_KEY_FILE_NAME = "relay_host_key.pem"

# Relays trust the certificate by its fingerprint, so it never needs to expire.
_NOT_VALID_BEFORE = datetime(2000, 1, 1, tzinfo=UTC)
_NOT_VALID_AFTER = datetime(9999, 12, 31, tzinfo=UTC)

log = logging.getLogger(__name__)


class RelayHostKey(NamedTuple):
    tls_context: ssl.SSLContext
    fingerprint: str


@asynccontextmanager
async def run_listener(connection_manager: ConnectionManager) -> AsyncIterator[int]:
    """Accept calls from remote relays, and yield the port."""
    data_dir = connection_manager.services.settings.data_dir
    host_key = await asyncio.to_thread(load_relay_host_key, data_dir)
    log_event(log, "host-key", type="connect", fingerprint=host_key.fingerprint)
    board_authenticator = BoardAuthenticator(connection_manager, requires_secret=True)
    await board_authenticator.open()
    async with accept_connections(
        connection_manager,
        "connect",
        protocol_factory=lambda: RemoteRelayProtocol(board_authenticator),
        get_tls_context=lambda: host_key.tls_context,
    ) as port:
        yield port


class RemoteRelayProtocol(RelayProtocol):
    """One call from a relay on another machine, which must authenticate its board."""

    missing_hello_message = (
        "The relay disconnected before its hello. It may have pinned another host key."
    )

    def __init__(self, board_authenticator: BoardAuthenticator) -> None:
        super().__init__(board_authenticator.connection_manager, "connect")
        self._board_authenticator = board_authenticator

    def is_shared_address(self, address: str) -> bool:
        return self._board_authenticator.is_board_address(address)

    async def identify_caller(self, caller: Caller, hello: RelayHello) -> HandshakeResult:
        await self._board_authenticator.reload_boards()
        tag = hello.board or HOME_TAG
        # An invalid tag is not logged, because it may be a secret passed to the wrong option.
        loggable_tag = tag.upper() if re.fullmatch(TAG_PATTERN, tag) else "?"
        claim = BoardClaim(
            loggable_tag, self._board_authenticator.find_by_tag(tag), alias="", secret=hello.secret
        )
        board = await self._board_authenticator.authenticate_for_call(caller, claim)
        handshake = await self.identify_door_caller(board.tag, hello)
        credentials = handshake.credentials._replace(board=board, board_address=caller.address)
        return handshake._replace(credentials=credentials)


def load_relay_host_key(data_dir: Path) -> RelayHostKey:
    """Load the private key and certificate from `data_dir`, generating them if missing."""
    path = data_dir / HOST_KEY_FILE_NAME
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.num_tickets = 0
    try:
        create_file_if_missing(path, _generate_key_pem)
        certificate = x509.load_pem_x509_certificate(read_limited_file(path, MAX_PEM_FILE_BYTES))
        context.load_cert_chain(path, password="")
    except (ValueError, ssl.SSLError):
        raise RequestError(
            f"{path} is damaged: restore it, or delete it to generate a new host key,"
            " which every board must then pin."
        ) from None
    except OSError as error:
        raise RequestError(f"The host key {path} cannot be used: {error.strerror}.") from None
    fingerprint = compute_fingerprint(certificate.public_bytes(serialization.Encoding.DER))
    return RelayHostKey(context, fingerprint)


def _generate_key_pem() -> bytes:
    """Return a new private key and its self-signed certificate, in PEM format."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=doorserver")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=_NOT_VALID_BEFORE,
        not_valid_after=_NOT_VALID_AFTER,
    ).sign(key, hashes.SHA256())
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key_pem + certificate.public_bytes(serialization.Encoding.PEM)
