"""Helpers for transport tests: a server checked for errors and leaks, and raw sockets."""

import asyncio
import contextlib
import logging
import socket
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import select

from doorserver.accounts.addresses import add_ban, parse_network
from doorserver.db.models import Hand
from tests.support.board import wait_until
from tests.support.terminal import TIMEOUT_SECONDS

SECOND_ADDRESS = "127.0.0.2"
THIRD_ADDRESS = "127.0.0.3"
ENABLED = {"enabled": True}


class _LogRecorder(logging.Handler):
    def __init__(self):
        super().__init__(logging.INFO)
        self.lines = []
        self.errors = []

    def emit(self, record):
        if record.levelno >= logging.ERROR:
            self.errors.append(self.format(record))
        elif record.name.startswith("doorserver"):
            self.lines.append(record.getMessage())

    def find_lines(self, *texts):
        return [line for line in self.lines if all(text in line for text in texts)]

    async def expect_line(self, *texts):
        try:
            return await wait_until(lambda: self.find_lines(*texts))
        except TimeoutError:
            raise AssertionError(f"{texts} is not in the log: {self.lines}") from None


@contextlib.asynccontextmanager
async def run_checked_server(board, **settings):
    """Run a server with a `log` recorder. On exit, fail if `log.errors` or a task remains."""
    board.update_settings(**settings)
    log = _LogRecorder()
    logger = logging.getLogger("doorserver")
    initial_tasks = asyncio.all_tasks()
    original_level = logger.level
    logger.setLevel(logging.INFO)
    logging.root.addHandler(log)
    try:
        async with board.seed_month().run_server() as server:
            server.log = log
            yield server
        # A fixture's teardown runs in a different task from its setup.
        initial_tasks.add(asyncio.current_task())
        await wait_until(lambda: asyncio.all_tasks() <= initial_tasks)
        assert log.errors == []
    finally:
        logging.root.removeHandler(log)
        logger.setLevel(original_level)


class RawSocketClient:
    """A socket that performs no negotiation and reads only in `read_until`."""

    def __init__(self, port, source="127.0.0.1"):
        self.sock = socket.socket()
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.sock.bind((source, 0))
        self.sock.connect(("127.0.0.1", port))
        self.sock.setblocking(False)
        self.received = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    async def send(self, data):
        with contextlib.suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(self.sock, data)
        await asyncio.sleep(0)

    async def read_until(self, expected=None):
        """Read until `expected` arrives, or until EOF if it is None. Return all bytes received."""
        async with asyncio.timeout(TIMEOUT_SECONDS):
            with contextlib.suppress(ConnectionError):
                while expected is None or expected not in self.received:
                    if not (data := await asyncio.get_running_loop().sock_recv(self.sock, 65536)):
                        break
                    self.received += data
        assert expected is None or expected in self.received
        return self.received


async def ban_address(server, address):
    board = server.board
    board.write(add_ban, board.clock(), parse_network(address), "a test", None)
    server.connection_manager.services.events.request_poll()
    await wait_until(
        lambda: "not accepted" in (server.connection_manager.get_rejection_reason(address) or "")
    )


def count_stored_moves(board):
    return sum(board.read(lambda db: db.scalars(select(Hand.move_count)).all()))


async def assert_enter_plays_one_move(terminal, board, enter_sequence="\r"):
    """From the lobby, open today's hand and assert that `enter_sequence` plays one move."""
    await terminal.type_and_expect("1p", "Hand 1 of", "Score 0", "quit")
    terminal.type_keys(enter_sequence)
    await wait_until(lambda: count_stored_moves(board))
    # Reaching the menu shows that the server has read all of `enter_sequence`.
    await terminal.type_and_expect("qq", "Resume", "Practice")
    assert count_stored_moves(board) == 1


def write_certificate(directory, passphrase=None):
    """Write a self-signed certificate for 127.0.0.1 and its key. Return the certificate's path."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=A test board")
    one_day = timedelta(days=1)
    loopback_name = x509.IPAddress(ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - one_day, now + one_day)
        .add_extension(x509.SubjectAlternativeName([loopback_name]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    encryption = (
        serialization.BestAvailableEncryption(passphrase)
        if passphrase
        else serialization.NoEncryption()
    )
    directory.mkdir(exist_ok=True)
    (directory / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption)
    )
    (directory / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    return directory / "certificate.pem"
