"""A launcher that execs DOSBox and passes its serial connections to the server.

DOSBox can connect its serial ports only over TCP. This script listens on loopback, which is private
to the door in a sandbox, and replaces <PORT1>, <PORT2>... in CONFIG with the port numbers. A child
process accepts the connections, sends their descriptors to the server and exits.

Usage: COUNT CONFIG DOSBOX ARGUMENT...
"""

import os
import socket
import sys

_SERVER_FD = 3
_ACCEPT_TIMEOUT_SECONDS = 30
# The state must be checked, because /proc/net/tcp lists every closed socket as owned by root.
_TCP_ESTABLISHED = "01"


def accept_from_same_user(listener: socket.socket) -> socket.socket:
    """Accept connections on `listener` until one comes from this process's user, and return it.

    Without a sandbox, another local user could connect before DOSBox does.
    """
    listener.settimeout(_ACCEPT_TIMEOUT_SECONDS)
    _, listener_port = listener.getsockname()
    while True:
        connection, (_, client_port) = listener.accept()
        if _is_own_connection(client_port, listener_port):
            return connection
        connection.close()


def _is_own_connection(client_port: int, listener_port: int) -> bool:
    """Return whether this user owns an established socket between the two ports."""
    own_uid = str(os.getuid())
    with open("/proc/net/tcp") as socket_table:  # noqa: PTH123
        for line in socket_table:
            _, local_address, remote_address, state, _, _, _, uid, *_ = line.split()
            if (
                local_address.endswith(f":{client_port:04X}")
                and remote_address.endswith(f":{listener_port:04X}")
                and state == _TCP_ESTABLISHED
                and uid == own_uid
            ):
                return True
    return False


def _main() -> None:
    port_count, config_path, *dosbox_command = sys.argv[1:]
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(port_count))]
    with open(config_path, "r+b") as file:  # noqa: PTH123
        text = file.read()
        for number, listener in enumerate(listeners, 1):
            _, port = listener.getsockname()
            text = text.replace(b"<PORT%d>" % number, b"%d" % port)
        file.seek(0)
        file.write(text)
        file.truncate()
    if os.fork():
        os.close(_SERVER_FD)
        os.execv(dosbox_command[0], dosbox_command)
    connections = [accept_from_same_user(listener) for listener in listeners]
    for connection in connections:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    fds = [connection.fileno() for connection in connections]
    socket.send_fds(socket.socket(fileno=_SERVER_FD), [b"."], fds)


if __name__ == "__main__":
    _main()
