"""A door's processes, as its supervisor starts, finds, signals and reaps them."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` builds enums, slowly
import os
import time

DOOR_NICENESS = 5  # added to the server's, which gives a door a third of the server's CPU share
POLL_INTERVAL_SECONDS = 0.02
SIGNAL_STATUS_OFFSET = 128  # as bubblewrap and shells report a fatal signal
_MAX_STDERR_BYTES = 2000
_READ_CHUNK_BYTES = 65536
_DOOR_OOM_SCORE_ADJUSTMENT = b"500"  # the kernel kills a door before the server or the database


class ProcessTree:
    """A process and its descendants. The supervisor is a subreaper, so it adopts all orphans."""

    def __init__(self, command: list[str], directory: str, fds: dict[int, int]) -> None:
        """Start `command` in `directory`. `fds` maps each of its descriptors to the source."""
        import fcntl  # unavailable on Windows, where the server still imports this module

        self.exit_status: int | None = None
        self.paused_pid: int | None = None
        self.stderr_tail = b""
        self.recent_stderr = b""  # the output since standard error was last idle
        # By process ID and the inode of its /proc directory, which differs if the ID is reused.
        self._is_descendant_by_key: dict[tuple[int, int], bool] = {}
        self._lowered_session_ids = {os.getsid(0)}  # the supervisor's own keeps its priority
        self.stderr_fd, stderr_write_fd = os.pipe()
        os.set_blocking(self.stderr_fd, False)
        null_fd = os.open(os.devnull, os.O_RDWR)
        fds = {0: null_fd, 1: stderr_write_fd, 2: stderr_write_fd} | fds
        # Copy the sources above every target, so that no dup2 overwrites a later source.
        copied_fds = {
            fd: fcntl.fcntl(source_fd, fcntl.F_DUPFD_CLOEXEC, max(fds) + 1)
            for fd, source_fd in fds.items()
        }
        file_actions = [(os.POSIX_SPAWN_DUP2, copy_fd, fd) for fd, copy_fd in copied_fds.items()]
        os.chdir(directory)
        own_adjustment = _swap_oom_score_adjustment(_DOOR_OOM_SCORE_ADJUSTMENT)  # to be inherited
        self.root_pid = os.posix_spawn(
            command[0], command, {}, file_actions=file_actions, setsigdef=signal.valid_signals()
        )
        _swap_oom_score_adjustment(own_adjustment)
        for source_fd in {*fds.values(), *copied_fds.values(), null_fd, stderr_write_fd}:
            os.close(source_fd)

    def read_stderr(self) -> bool:
        """Read available standard error into the buffers. Return False at EOF."""
        try:
            data = os.read(self.stderr_fd, _READ_CHUNK_BYTES)
        except BlockingIOError:
            return True
        self.stderr_tail = (self.stderr_tail + data)[-_MAX_STDERR_BYTES:]
        self.recent_stderr = (self.recent_stderr + data)[-_MAX_STDERR_BYTES:]
        if data:
            time.sleep(POLL_INTERVAL_SECONDS)  # limits the CPU cost of a flood
        return bool(data)

    def list_live_processes(self) -> dict[int, str]:
        """Return the /proc directory of a live thread of each descendant, by process ID.

        Zombies and `paused_pid` are omitted.
        """
        self.reap_children()
        directories_by_pid = {}
        for pid in self._list_descendants():
            try:
                thread_id = os.listdir(f"/proc/{pid}/task")[-1]  # the main thread may have exited
                directory = f"/proc/{pid}/task/{thread_id}"
                state, *_ = _read_stat_fields(directory)
            except (OSError, IndexError, ValueError):
                continue  # the process has just exited
            if state != b"Z" and pid != self.paused_pid:
                directories_by_pid[pid] = directory
        return directories_by_pid

    def lower_session_priority(self, pid: int) -> None:
        """Apply `DOOR_NICENESS` to the session of `pid`.

        With autogroup scheduling, a process's own niceness counts only within its session.
        """
        try:
            session_id = os.getsid(pid)
            if session_id not in self._lowered_session_ids:
                with open(f"/proc/{pid}/autogroup", "wb", buffering=0) as file:
                    file.write(b"%d" % DOOR_NICENESS)
                self._lowered_session_ids.add(session_id)
        except OSError:
            pass  # the kernel has no autogroups, or limits the rate of changes

    def send_signal(self, signal_number: int) -> bool:
        """Signal every live descendant. Return whether any child remains, including zombies."""
        for pid in self.list_live_processes():
            try:
                os.kill(pid, signal_number)
            except OSError:
                pass
        return self.reap_children()

    def reap_children(self) -> bool:
        """Reap exited children, and return whether any child remains."""
        while True:
            try:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self.root_pid:
                exit_code = os.waitstatus_to_exitcode(wait_status)
                self.exit_status = exit_code if exit_code >= 0 else SIGNAL_STATUS_OFFSET - exit_code

    def _list_descendants(self) -> list[int]:
        """Scan /proc, reading the parent of each process that is not yet classified.

        A subreaper's descendant never stops being one, so the result for each process is cached.
        """
        with os.scandir("/proc") as entries:
            inodes = {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
        is_descendant_by_pid = {0: False, os.getpid(): True}
        parents_by_pid = {}
        for pid, inode in inodes.items():
            if (pid, inode) in self._is_descendant_by_key:
                is_descendant_by_pid[pid] = self._is_descendant_by_key[pid, inode]
            elif pid != os.getpid():
                try:
                    parents_by_pid[pid] = int(_read_stat_fields(f"/proc/{pid}")[1])
                except (OSError, IndexError):
                    continue  # the process has just exited
        # A process whose parent has just exited stays unclassified until the next scan.
        while pids := [pid for pid, ppid in parents_by_pid.items() if ppid in is_descendant_by_pid]:
            for pid in pids:
                is_descendant_by_pid[pid] = is_descendant_by_pid[parents_by_pid.pop(pid)]
        self._is_descendant_by_key = {
            (pid, inode): is_descendant_by_pid[pid]
            for pid, inode in inodes.items()
            if pid in is_descendant_by_pid
        }
        del is_descendant_by_pid[os.getpid()]
        return [pid for pid, is_descendant in is_descendant_by_pid.items() if is_descendant]


def read_proc_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _read_stat_fields(directory: str) -> list[bytes]:
    """Return the fields of `directory`/stat that follow the name: the state, the parent, etc."""
    return read_proc_file(f"{directory}/stat").rpartition(b")")[2].split()


def _swap_oom_score_adjustment(value: bytes) -> bytes:
    """Set this process's oom_score_adj to `value` if permitted, and return the previous value."""
    try:
        with open("/proc/self/oom_score_adj", "r+b", buffering=0) as file:
            previous_value = file.read()
            file.write(value)
    except OSError:
        return value
    return previous_value
