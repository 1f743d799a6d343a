"""A server process that imports doorserver once and forks each process under test.

Importing would otherwise dominate the cost of each kill. The fork server is also a child subreaper:
it adopts the descendants of a killed process, in any session or sandbox, so it can detect when the
last one exits.
"""

import ctypes
import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tests.faults import instrumented_process

# A door may take 20 seconds to save. Only a failing test waits this long.
ORPHAN_EXIT_TIMEOUT_SECONDS = 30
_PR_SET_CHILD_SUBREAPER = 36
_MAX_MESSAGE_BYTES = 1 << 17
_LAZY_IMPORTS = ("alembic.command", "openskill.models", "psycopg", "sqlalchemy.dialects.sqlite")
_SKIPPED_MODULE_PREFIXES = ("doorserver.__main__", "doorserver.transports.ssh", "doorserver.web")


class ProcessExit(NamedTuple):
    exit_code: int
    orphan_count: int  # descendants that outlived the process and then exited
    leaked_commands: list[str]  # command lines of the descendants that had to be killed


class ForkServerClient:
    """The test process's connection to the fork server, which runs one child at a time."""

    def __init__(self, control_socket):
        self._control_socket = control_socket

    def start_process(self, arguments, stdout_fd, stderr_fd):
        """Fork a process that runs `instrumented_process.main(*arguments)`. Return its PID."""
        request = [arguments, _build_environment()]
        socket.send_fds(
            self._control_socket, [json.dumps(request).encode()], [stdout_fd, stderr_fd]
        )
        return self._receive_message()

    def wait_for_exit(self):
        """Wait until the process and all of its descendants have exited."""
        return ProcessExit(*self._receive_message())

    def _receive_message(self):
        return json.loads(self._control_socket.recv(_MAX_MESSAGE_BYTES))


@contextmanager
def run_fork_server():
    client_socket, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = (sys.executable, "-m", __name__)
    repository_root = Path(__file__).parents[2]
    with (
        subprocess.Popen(
            command, stdin=server_socket, cwd=repository_root, env=_build_environment()
        ),
        client_socket,
    ):
        server_socket.close()
        yield ForkServerClient(client_socket)


def _build_environment():
    """Enable bytecode caching, so that worker processes do not each recompile doorserver."""
    return os.environ | {"PYTHONDONTWRITEBYTECODE": ""}


def _preload_modules():
    import typer.main
    from sqlalchemy.orm import configure_mappers

    import doorserver
    from doorserver.cli.app import app
    from doorserver.cli.command_index import load_command

    module_names = [
        module_info.name
        for module_info in pkgutil.walk_packages(doorserver.__path__, "doorserver.")
    ]
    for name in (*module_names, *_LAZY_IMPORTS):
        if not name.startswith(_SKIPPED_MODULE_PREFIXES):
            with suppress(ImportError):
                import_module(name)
    configure_mappers()
    typer.main.get_command = cache(typer.main.get_command)
    for name in typer.main.get_command(app).commands:
        load_command(name)
    gc.freeze()


def _run_child(arguments, environment, output_fds):
    for target_fd, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *output_fds]):
        os.dup2(descriptor, target_fd)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.exit(instrumented_process.main(*arguments))


def _reap_orphans():
    """Reap all adopted processes, killing any that outlast `ORPHAN_EXIT_TIMEOUT_SECONDS`.

    Return the number that exited in time, and the command lines of those that were killed.
    """
    exited_count = 0
    commands_by_killed_pid = {}
    deadline = time.monotonic() + ORPHAN_EXIT_TIMEOUT_SECONDS
    with suppress(ChildProcessError):
        while True:
            reaped_pid, _ = os.waitpid(-1, os.WNOHANG)
            if reaped_pid:
                if not commands_by_killed_pid:
                    exited_count += 1
                continue
            if time.monotonic() > deadline:
                for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                    commands_by_killed_pid.setdefault(pid, Path(f"/proc/{pid}/cmdline").read_text())
                    os.kill(int(pid), signal.SIGKILL)
            time.sleep(0.005)
    return exited_count, [*commands_by_killed_pid.values()]


def _main():
    _preload_modules()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    control_socket = socket.socket(fileno=0)
    while True:
        message, output_fds, *_ = socket.recv_fds(control_socket, _MAX_MESSAGE_BYTES, 2)
        if not message:
            return
        pid = os.fork()
        if pid == 0:
            control_socket.detach()
            arguments, environment = json.loads(message)
            _run_child(arguments, environment, output_fds)
        for descriptor in output_fds:
            os.close(descriptor)
        control_socket.send(json.dumps(pid).encode())
        _, wait_status = os.waitpid(pid, 0)
        orphan_count, leaked_commands = _reap_orphans()
        result = ProcessExit(os.waitstatus_to_exitcode(wait_status), orphan_count, leaked_commands)
        control_socket.send(json.dumps(result).encode())


if __name__ == "__main__":
    _main()
