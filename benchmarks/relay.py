"""Measure `door`'s time to the first screen, and its memory, while `serve` is running.

python -m benchmarks.relay [--calls 30]
"""

import argparse
import compileall
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import doorserver
from benchmarks.callers.processes import run_server_process
from doorserver.utils.clock import read_system_clock
from tests.support.board import Board
from tests.support.door_clients import write_door32

TARGET_STARTUP_RATIO = 4
TARGET_MIB = 20
# The installed command, as a BBS runs it.
DOORSERVER_EXECUTABLE = str(Path(sys.executable).with_name("doorserver"))


def measure_python_startup():
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return time.perf_counter() - start_time


def measure_call(*command):
    """Run `command` on a pty. Return the seconds until the lobby is drawn, and its peak MiB."""
    master_fd, slave_fd = os.openpty()
    start_time = time.perf_counter()
    received = b""
    with subprocess.Popen(command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd) as door:
        os.close(slave_fd)
        try:
            while b"goodbye" not in received:  # in the lobby's last row
                if not select.select([master_fd], [], [], 30)[0]:
                    raise SystemExit(f"No lobby after 30 s of silence. Received:  {received!r}")
                data = os.read(master_fd, 65536)
                received += data
                os.write(master_fd, b"\x1b[1;4R" * data.count(b"\x1b[6n"))
            seconds = time.perf_counter() - start_time
            status = Path(f"/proc/{door.pid}/status").read_text()
        finally:
            os.close(master_fd)
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=30)
    call_count = parser.parse_args().calls
    compileall.compile_dir(Path(doorserver.__file__).parent, quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as name:
        temp_directory = Path(name)
        board = Board(temp_directory / "board")
        board.clock.now = read_system_clock()
        board.seed_month().close()
        program = (DOORSERVER_EXECUTABLE, "--data-dir", str(board.data_dir))
        door = (*program, "door", str(write_door32(temp_directory)))
        with run_server_process(*program, "serve", log_path=temp_directory / "log"):
            measure_call(*door)  # creates the player, and warms the server's caches
            samples = [(measure_python_startup(), *measure_call(*door)) for _ in range(call_count)]
        standalone_seconds, standalone_mib = measure_call(*door)
    python_timings, door_timings, sizes_mib = zip(*samples, strict=True)
    python_seconds = statistics.median(python_timings)
    door_seconds = statistics.median(door_timings)
    ratio = door_seconds / python_seconds
    print(f"A bare Python: {python_seconds * 1000:.0f} ms (medians of {call_count}, interleaved)")
    print(f"First screen:  {door_seconds * 1000:.0f} ms, {ratio:.1f}x")
    print(f"Peak memory:   {max(sizes_mib):.1f} MiB")
    print(f"With no server, once: {standalone_seconds * 1000:.0f} ms, {standalone_mib:.0f} MiB")
    if ratio > TARGET_STARTUP_RATIO or max(sizes_mib) > TARGET_MIB:
        sys.exit(f"Missed the target: {TARGET_STARTUP_RATIO}x and {TARGET_MIB} MiB.")


if __name__ == "__main__":
    main()
