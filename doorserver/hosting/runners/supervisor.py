"""The supervisor: a small process that starts one door and exits after all of its processes.

It runs in an isolated interpreter and imports few modules, to start quickly. Its standard input is
a socket on which the server sends the arguments of `supervise_door` and receives the result. EOF on
that socket hangs up the door, so cleanup is the same whether the server requests it or is killed.
The supervisor inherits the node's lock, which is therefore released exactly when the door is gone.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` builds enums, slowly
import ctypes
import marshal
import os
import select
import sys
import time

from doorserver.hosting.runners.disk_usage import DiskMonitor
from doorserver.hosting.runners.memory_usage import MemoryMeter
from doorserver.hosting.runners.process_tree import POLL_INTERVAL_SECONDS, ProcessTree

# The delay between SIGTERM and SIGKILL.
SIGTERM_TIMEOUT_SECONDS = 2.0
_PROCESS_CHECK_INTERVAL_SECONDS = 0.5
# Shorter, because the check is one system call and a door can write hundreds of MiB a second.
_FREE_SPACE_CHECK_INTERVAL_SECONDS = 0.1
_PROMPT_DELAY_SECONDS = 0.03
_SERVER_FD = 0
_MAX_PENDING_SIGNAL_COUNT = 4096
_BWRAP_PROCESS_COUNT = 2
_PR_SET_CHILD_SUBREAPER = 36
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_CLEAR_ALL = 4
# Only the server stops the supervisor. The door gets the default disposition of every signal.
_IGNORED_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class _LimitMonitor:
    """The limits of one door. `exceeded_limit` names the first one exceeded, or is empty."""

    def __init__(
        self, disk_monitor: DiskMonitor, max_memory_bytes: int, max_process_count: int
    ) -> None:
        self._disk_monitor = disk_monitor
        self._memory_meter = MemoryMeter()
        self._max_memory_bytes = max_memory_bytes
        self._max_process_count = max_process_count
        self._next_process_check_time = time.monotonic() + _PROCESS_CHECK_INTERVAL_SECONDS
        self.exceeded_limit = disk_monitor.check_before_launch()

    def check_limits(self, tree: ProcessTree) -> bool:
        """Run the checks that are due, and return whether the door is within its limits."""
        if not self.exceeded_limit and time.monotonic() >= self._next_process_check_time:
            directories_by_pid = tree.list_live_processes()
            for pid in directories_by_pid:
                tree.lower_session_priority(pid)
            directories = list(directories_by_pid.values())
            if self._memory_meter.measure_bytes(directories) > self._max_memory_bytes:
                self.exceeded_limit = "memory_mb"
            elif len(directories) > self._max_process_count:
                self.exceeded_limit = "processes"
            self._next_process_check_time = time.monotonic() + _PROCESS_CHECK_INTERVAL_SECONDS
        if self._disk_monitor.is_scan_due():
            self.check_disk(tree)
        return not self.exceeded_limit

    def check_disk(self, tree: ProcessTree) -> None:
        if not self.exceeded_limit:
            directories = list(tree.list_live_processes().values())
            self.exceeded_limit = self._disk_monitor.find_exceeded_limit(directories)


def supervise_door(
    command: list[str],
    directory: str,
    descriptors: dict[int, int],
    carrier_fd: int | None,
    is_sandboxed: bool,
    grace_seconds: float,
    max_memory_bytes: int,
    max_process_count: int,
    max_disk_bytes: int,
    writable_paths: list[str],
    database_directory: str,
) -> tuple[int | None, str, bytes]:
    """Run `command` until it exits, exceeds a limit or is hung up, then end all its processes.

    `descriptors` maps each descriptor number in the door to the one that it duplicates.
    `carrier_fd` is the server's end of the door's connection, and is closed to hang up.
    `max_disk_bytes` applies to the total of `writable_paths`.

    Return the fields of `ExitResult`: the exit status (None if terminated), the name of any
    exceeded limit, and the tail of standard error.
    """
    if is_sandboxed:
        max_process_count += _BWRAP_PROCESS_COUNT
    disk_monitor = DiskMonitor(writable_paths, max_disk_bytes, database_directory)
    monitor = _LimitMonitor(disk_monitor, max_memory_bytes, max_process_count)
    if monitor.exceeded_limit:
        return None, monitor.exceeded_limit, b""
    tty_path = os.ttyname(descriptors[0]) if 0 in descriptors else None
    child_signal_fd = _open_child_signal_pipe()
    tree = ProcessTree(command, directory, descriptors)
    try:
        _wait_for_exit_or_hangup(tree, monitor, child_signal_fd, tty_path)
        status = tree.exit_status
        if status is None and not monitor.exceeded_limit:
            # bubblewrap kills all processes when the first one exits. That may be a wrapper script
            # whose game is still saving, so suspend bubblewrap until they have all exited.
            if is_sandboxed:
                os.kill(tree.root_pid, signal.SIGSTOP)
                tree.paused_pid = tree.root_pid
            if carrier_fd is not None:
                os.close(carrier_fd)
            _wait_for_all_processes(tree, monitor, grace_seconds)
        if not monitor.exceeded_limit:
            tree.send_signal(signal.SIGTERM)
            _wait_for_all_processes(tree, monitor, SIGTERM_TIMEOUT_SECONDS)
    finally:
        tree.paused_pid = None
        while tree.send_signal(signal.SIGKILL):
            time.sleep(POLL_INTERVAL_SECONDS)
    monitor.check_disk(tree)
    tree.read_stderr()
    return status, monitor.exceeded_limit, tree.stderr_tail


def _open_child_signal_pipe() -> int:
    """Return a descriptor that becomes readable when a child exits."""
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)
    return read_fd


def _wait_for_exit_or_hangup(
    tree: ProcessTree, monitor: _LimitMonitor, child_signal_fd: int, tty_path: str | None
) -> None:
    """Return when the door's first process exits, it exceeds a limit, or the server hangs up."""
    watched_fds = [_SERVER_FD, child_signal_fd, tree.stderr_fd]
    while True:
        timeout_seconds = _FREE_SPACE_CHECK_INTERVAL_SECONDS
        if tree.recent_stderr:
            timeout_seconds = _PROMPT_DELAY_SECONDS
        readable_fds, _, _ = select.select(watched_fds, [], [], timeout_seconds)
        if not readable_fds:
            _forward_stderr_prompt(tree.recent_stderr, tty_path)
            tree.recent_stderr = b""
        if tree.stderr_fd in readable_fds and not tree.read_stderr():
            watched_fds.remove(tree.stderr_fd)
        if child_signal_fd in readable_fds:
            os.read(child_signal_fd, _MAX_PENDING_SIGNAL_COUNT)
        tree.reap_children()
        if not monitor.check_limits(tree):
            return
        if tree.exit_status is not None or _SERVER_FD in readable_fds:
            return


def _wait_for_all_processes(
    tree: ProcessTree, monitor: _LimitMonitor, timeout_seconds: float
) -> None:
    """Wait up to `timeout_seconds` for every process to exit, unless a limit is exceeded."""
    deadline = time.monotonic() + timeout_seconds
    while tree.list_live_processes() and time.monotonic() < deadline and monitor.check_limits(tree):
        tree.read_stderr()
        time.sleep(POLL_INTERVAL_SECONDS)


def _forward_stderr_prompt(stderr_output: bytes, tty_path: str | None) -> None:
    """Write `stderr_output` to the door's terminal if it ends in mid-line.

    Python's `input` and the shell's `read -p` write their prompts to standard error.
    """
    if tty_path and stderr_output and not stderr_output.endswith(b"\n"):
        try:
            tty_fd = os.open(tty_path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
            with os.fdopen(tty_fd, "wb", buffering=0) as tty_file:
                tty_file.write(stderr_output)
        except OSError:
            pass  # the door has made its terminal inaccessible


def main() -> None:
    for signal_number in _IGNORED_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    for inherited_fd in sys.argv[1:]:
        os.set_inheritable(int(inherited_fd), False)
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Clear ambient capabilities, which the server may have in order to listen on port 23. A door
    # must not inherit them, and bubblewrap refuses to run with them.
    prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    result: tuple[int | None, str, bytes] | str
    try:
        result = supervise_door(**marshal.load(sys.stdin.buffer))
    except Exception as error:
        result = f"{type(error).__name__}: {error}"
    os.write(_SERVER_FD, marshal.dumps(result))
