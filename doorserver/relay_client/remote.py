"""The TLS connection to a remote hub, which is authenticated by a pinned certificate."""

import base64
import hashlib
import os
import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from doorserver.utils.errors import RequestError
from doorserver.utils.files import NOTEPAD_ENCODINGS, decode_text

DEFAULT_PORT = 5514
CONNECT_TIMEOUT_SECONDS = 10.0
# Enough for the longest secret in any supported encoding.
MAX_SECRET_FILE_BYTES = 1000
SECRET_ENV_VAR = "DOORSERVER_BOARD_SECRET"
HOST_KEY_ENV_VAR = "DOORSERVER_HOST_KEY"


def compute_fingerprint(certificate: bytes) -> str:
    """Return the fingerprint of a DER `certificate`, in characters that no shell or BBS alters."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(certificate).digest())
    return "SHA256:" + digest.decode().rstrip("=")


def read_secret(secret_path: str | None) -> str:
    """Read the board's secret from `secret_path`, or from the environment if that is None."""
    if secret_path is None:
        text = os.environ.get(SECRET_ENV_VAR, "")
        error_message = (
            f"--connect needs the board's secret: give --secret-file, or set {SECRET_ENV_VAR}."
        )
    else:
        try:
            # `Path.expanduser` would raise for a user that does not exist.
            with Path(os.path.expanduser(secret_path)).open("rb") as file:  # noqa: PTH111
                data = file.read(MAX_SECRET_FILE_BYTES + 1)
        except OSError as error:
            # The path is omitted, because it may be the secret itself, passed by mistake.
            raise RequestError(f"The --secret-file cannot be read: {error.strerror}.") from None
        text = decode_text(data, NOTEPAD_ENCODINGS) if len(data) <= MAX_SECRET_FILE_BYTES else ""
        error_message = (
            f"{secret_path} should hold the board's secret on one line, and nothing else."
        )
    lines = [line for line in text.rstrip("\x1a\0").splitlines() if line.strip()]
    if len(lines) != 1:
        raise RequestError(error_message)
    return lines[0]


def connect_to_hub(host_port: str, pinned_fingerprint: str | None) -> socket.socket:
    """Connect to `host_port`, and verify the hub's certificate before any data is sent.

    `pinned_fingerprint` defaults to the environment's. Raise `RequestError` on any failure.
    """
    host_port = host_port.strip()
    server_socket = _open_tls_connection(host_port)
    fingerprint = compute_fingerprint(server_socket.getpeercert(binary_form=True) or b"")
    pinned_fingerprint = (pinned_fingerprint or os.environ.get(HOST_KEY_ENV_VAR, "")).strip()
    if pinned_fingerprint in (fingerprint, fingerprint.removeprefix("SHA256:")):
        return server_socket
    server_socket.close()
    problem = "not the one that is pinned" if pinned_fingerprint else "not pinned"
    raise RequestError(
        f"The host key of {host_port} is {problem}, so nothing was sent. It is {fingerprint};"
        f" if the hub's sysop confirms that, give it as --host-key or {HOST_KEY_ENV_VAR}."
    )


def _open_tls_connection(host_port: str) -> ssl.SSLSocket:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # The fingerprint comparison in `connect_to_hub` replaces both of these checks.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    address = _parse_host_port(host_port)
    try:
        with socket.create_connection(address, CONNECT_TIMEOUT_SECONDS) as tcp_socket:
            tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            return context.wrap_socket(tcp_socket)
    except (ssl.SSLError, ConnectionResetError):
        raise RequestError(
            f"The TLS handshake with {host_port} failed: it is not the hub's connect.port,"
            " or the hub has banned this address."
        ) from None
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RequestError(f"The hub at {host_port} cannot be reached: {cause}.") from None


def _parse_host_port(host_port: str) -> tuple[str, int]:
    try:
        url = urlsplit("//" + host_port)
        if url.netloc == host_port and url.hostname and url.username is None:
            return url.hostname, url.port or DEFAULT_PORT
    except ValueError:
        pass
    raise RequestError(f"--connect takes HOST:PORT, such as doors.example.org:{DEFAULT_PORT}.")
