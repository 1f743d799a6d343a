"""The protocol of `drain`, which has one decimal number on each line.

The command sends the timeout in seconds. The server sends each change in its number of open calls,
and `STOPPED_LINE` when it has stopped.
"""

import hashlib
import os
import socket
from pathlib import Path

STOPPED_LINE = b"stopped\n"

_SERVER_ID_LENGTH = 12


def get_drain_socket_name(settings_path: Path) -> str:
    """Return the socket's file name for the server with `settings_path` on this host.

    Servers that share a data directory thus have a socket each.
    """
    identity = os.fsencode(f"{socket.gethostname()}:{settings_path.resolve()}")
    return f"drain-{hashlib.sha256(identity).hexdigest()[:_SERVER_ID_LENGTH]}.sock"
