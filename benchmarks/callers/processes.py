"""Server subprocesses, whose CPU time and memory are read from /proc."""

import ctypes
import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# utime, stime, cutime and cstime, among the fields of /proc/PID/stat after the command's name.
_CPU_TICK_FIELDS = slice(11, 15)


@dataclass
class ServerProcess:
    pid: int
    port: int
    listen_seconds: float | None  # from the start until the port sent a byte, if it was polled
    startup_seconds: float  # from the start until the server printed its port

    def get_cpu_seconds(self):
        """Return the user and system time of all threads and child processes."""
        tick_count = 0
        for stat in self._read_proc_files("stat"):
            fields = stat.rpartition(")")[2].split()
            tick_count += sum(map(int, fields[_CPU_TICK_FIELDS]))
        return tick_count / os.sysconf("SC_CLK_TCK")

    def get_resident_kib(self, include_children=False):
        """Return the resident set size. Child processes hold no per-caller state."""
        sizes = re.findall(r"VmRSS:\s*(\d+)", "".join(self._read_proc_files("status")))
        return sum(map(int, sizes if include_children else sizes[:1]))

    def _read_proc_files(self, file_name):
        """Return the text of /proc/PID/`file_name` for this process, and then for each child."""
        paths = Path(f"/proc/{self.pid}/task").glob("*/children")
        child_pids = [pid for path in paths for pid in path.read_text().split()]
        texts = [Path(f"/proc/{self.pid}/{file_name}").read_text()]
        for pid in child_pids:
            with suppress(FileNotFoundError, ProcessLookupError):  # it has just exited
                texts.append(Path(f"/proc/{pid}/{file_name}").read_text())
        return texts


class ProcessCpuClock:
    """The CPU time of process `pid`, in finer units than /proc has, and without its children."""

    def __init__(self, pid):
        self._clock_id = ctypes.c_int()
        if error_number := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(self._clock_id)):
            raise OSError(error_number, f"clock_getcpuclockid failed for process {pid}")

    def get_cpu_seconds(self):
        return time.clock_gettime(self._clock_id.value)


@contextmanager
def run_server_process(*command, log_path, port=0):
    """Run `command`, a server that prints `telnet HOST PORT`, and stop it on exit.

    A nonzero `port` is polled until it responds, which can happen before the server prints.
    """
    start_time = time.perf_counter()
    environ = os.environ | {"DOORSERVER_TELNET__PORT": str(port)}
    with log_path.open("a") as log_file:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log_file, env=environ, text=True
        )
    try:
        listen_seconds = None
        while port and listen_seconds is None and process.poll() is None:
            time.sleep(0.005)
            if _is_responding(port):
                listen_seconds = time.perf_counter() - start_time
        for line in process.stdout:
            if match := re.search(r"telnet \S+ (\d+)", line):
                break
        else:
            raise SystemExit(f"The server exited before it printed a port:\n{log_path.read_text()}")
        startup_seconds = time.perf_counter() - start_time
        yield ServerProcess(process.pid, int(match[1]), listen_seconds, startup_seconds)
    finally:
        process.terminate()
        process.communicate()


def _is_responding(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port), 10) as connection:
        return bool(connection.recv(1))
    return False
