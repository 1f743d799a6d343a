import socket
import time

from tests.support.terminal import TIMEOUT_SECONDS


def find_unused_port():
    """Return a loopback port that has no listener."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until_listening(port, process):
    """Wait until loopback `port` accepts a connection. Fail if `process` exits first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not _is_port_listening(port):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def _is_port_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
