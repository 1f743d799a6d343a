"""A door cannot take the board's memory, disk or processor, and each stop is reported."""

import asyncio
import os
from pathlib import Path

import pytest

from doorserver.hosting.runners import disk_usage, process
from tests.support.board import wait_until
from tests.support.external_programs import require_program
from tests.support.hosting import enter_door, get_door_failure_logs, install_script_door

MIB = 1 << 20
WRITE_FILES_SCRIPT = "for n in {1..8}; do head -c 1M /dev/zero > $n.dat; done"
# Each holds 96 MiB that is in neither a process's data segment nor an ordinary file.
MEMORY_PROGRAMS = {
    "memfd": "fds = [os.memfd_create('m') for _ in range(96)]\n"
    "for fd in fds: os.write(fd, bytes(1 << 20))",
    "shared-mapping": "mapping = mmap.mmap(-1, 96 << 20)\n"
    "for _ in range(96): mapping.write(bytes(1 << 20))",
    "tmpfs": "for path in ('/tmp/a', '/dev/shm/a'):\n"
    "    for _ in range(48): open(path, 'ab').write(bytes(1 << 20))",
    "detached-system-v": "libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p\n"
    "for _ in range(96):\n"
    "    address = ctypes.c_void_p(libc.shmat(libc.shmget(0, 1 << 20, 0o600), None, 0))\n"
    "    ctypes.memset(address, 1, 1 << 20); libc.shmdt(address)",
}


def install_python_door(board, source, **door_settings):
    require_program("/usr/bin/python3")
    directory = install_script_door(board, "echo Ready; exec python3 door.py", **door_settings)
    (directory / "door.py").write_text(f"import ctypes, mmap, os, time\n{source}\ninput()\n")


def patch_supervisor(monkeypatch, source):
    """Run the Python `source` in each supervisor before it starts."""
    option, script = process._SUPERVISOR_ARGUMENTS
    monkeypatch.setattr(process, "_SUPERVISOR_ARGUMENTS", (option, f"{source}\n{script}"))


def simulate_disk(monkeypatch, directory, free_mib):
    """Make supervisors see a 1,000 MiB disk with `free_mib` free, less the files in `directory`."""
    source = f"""
import os
def statvfs(_path):
    used_mib = sum(entry.stat().st_size for entry in os.scandir({str(directory)!r})) >> 20
    free_mib = {free_mib} - used_mib
    return os.statvfs_result((1 << 20, 1 << 20, 1000, free_mib, free_mib, 0, 0, 0, 0, 255))
os.statvfs = statvfs
"""
    patch_supervisor(monkeypatch, source)


async def assert_reason_is_reported(board, caplog, expected):
    assert expected in get_door_failure_logs(caplog)[0]
    [row] = (await asyncio.to_thread(board.run_command, "hosted", "list", "--json")).json
    assert expected in row["failure"]
    status = (await asyncio.to_thread(board.run_command, "status", "--json")).json
    assert f"Hosted door echo: {row['failure']}" in status["warnings"]


@pytest.mark.parametrize("kind", MEMORY_PROGRAMS)
async def test_memory_outside_data_segment_counts_toward_memory_mb(server, caplog, kind):
    install_python_door(server.board, MEMORY_PROGRAMS[kind], memory_mb=64)
    await enter_door(await server.log_in("Ada"), "Echo stopped unexpectedly.")
    await assert_reason_is_reported(server.board, caplog, "exceeding memory_mb = 64")


async def test_mapped_memory_file_is_counted_once(server):
    source = (
        "fd = os.memfd_create('m'); os.ftruncate(fd, 40 << 20); mapping = mmap.mmap(fd, 0)\n"
        "for _ in range(40): mapping.write(bytes(1 << 20))\n"
        "time.sleep(1.1); print('Survived')"  # two checks
    )
    install_python_door(server.board, source, memory_mb=64)
    await enter_door(await server.log_in("Ada"), "Survived")


@pytest.mark.parametrize(
    "script",
    [
        WRITE_FILES_SCRIPT,
        f"cd /node; {WRITE_FILES_SCRIPT}",
        f"cd ../granted; {WRITE_FILES_SCRIPT}",
        "touch {1..1100}",
        "exec 5>deleted; rm deleted; head -c 8M /dev/zero >&5",
        f"mkdir -m 300 unreadable; cd unreadable; {WRITE_FILES_SCRIPT}",
        f"for n in {{1..20}}; do mkdir {'d' * 250}; cd {'d' * 250}; done; {WRITE_FILES_SCRIPT}",
    ],
)
async def test_door_exceeding_disk_mb_is_terminated(server, caplog, tmp_path, script):
    granted_directory = tmp_path / "doors" / "granted"
    install_script_door(
        server.board, f"echo Ready; {script}; read", disk_mb=4, write=[str(granted_directory)]
    )
    granted_directory.mkdir()
    await enter_door(await server.log_in("Ada"), "Echo stopped unexpectedly.")
    await assert_reason_is_reported(server.board, caplog, "exceeding disk_mb = 4")


async def test_door_over_disk_mb_does_not_start_until_files_are_deleted(server):
    directory = install_script_door(server.board, "touch ran; echo Ready; read", disk_mb=1)
    (directory / "large").write_bytes(os.urandom(2 * MIB))
    ada = await enter_door(await server.log_in("Ada"), "Echo could not be opened.")
    assert not (directory / "ran").exists()
    [row] = (await asyncio.to_thread(server.board.run_command, "hosted", "list", "--json")).json
    assert "exceeding disk_mb = 1" in row["problem"]
    (directory / "large").unlink()
    await ada.type_and_expect("\r", "LOBBY")
    await enter_door(ada, "Ready")


async def test_disk_mb_is_enforced_and_reported_after_hangup(server, caplog):
    script = f"trap '' HUP; echo Ready; read; {WRITE_FILES_SCRIPT}; sleep 99"
    install_script_door(server.board, script, disk_mb=4, grace_seconds=20)
    await (await enter_door(await server.log_in("Ada"), "Ready")).close()
    await wait_until(lambda: get_door_failure_logs(caplog))
    await server.connection_manager.services.hosted_doors.close()
    await assert_reason_is_reported(server.board, caplog, "exceeding disk_mb = 4")


async def test_door_writing_into_the_reserve_is_terminated(server, caplog, monkeypatch):
    script = "echo Ready; for n in {1..24}; do head -c 1M /dev/zero > $n.dat; done; read"
    simulate_disk(monkeypatch, install_script_door(server.board, script), free_mib=102)
    ada = await enter_door(await server.log_in("Ada"), "Echo stopped unexpectedly.")
    await assert_reason_is_reported(server.board, caplog, "free space for the database")
    await ada.type_and_expect("\r", "LOBBY")
    await enter_door(ada, "Echo could not be opened.")


def test_door_that_has_not_grown_continues_below_the_reserve(tmp_path, monkeypatch):
    monitor = disk_usage.DiskMonitor([str(tmp_path)], 512 * MIB, str(tmp_path))
    monkeypatch.setattr(disk_usage, "_read_free_bytes", lambda _path: 0)
    (tmp_path / "save").write_bytes(os.urandom(MIB // 2))
    assert monitor.find_exceeded_limit([]) == ""
    (tmp_path / "log").write_bytes(os.urandom(MIB))
    assert monitor.find_exceeded_limit([]) == disk_usage.FREE_SPACE_LIMIT


@pytest.mark.parametrize("is_sandboxed", [True, False])
async def test_door_has_lower_priority_than_the_server(server, is_sandboxed):
    script = "echo nice=$(nice) oom=$(cat /proc/self/oom_score_adj)"
    if Path("/proc/self/autogroup").exists():
        script = f"until grep -q 'nice 5' /proc/self/autogroup; do sleep 0.1; done; {script}"
    install_script_door(server.board, f"{script}; read", sandbox=is_sandboxed)
    await enter_door(await server.log_in("Ada"), f"nice={min(os.nice(0) + 5, 19)} oom=500")


async def test_door_runs_without_pidfd_open_or_proc_children(server, monkeypatch):
    source = """
import os, sys
vars(os).pop("pidfd_open", None)
def reject_children_file(event, arguments):
    if event == "open" and str(arguments[0]).endswith("/children"):
        raise FileNotFoundError
sys.addaudithook(reject_children_file)
"""
    patch_supervisor(monkeypatch, source)
    script = "echo Ready; read; for n in {1..9}; do sleep 99 & done; wait"
    install_script_door(server.board, script, processes=4, sandbox=False)
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("\r", "Echo stopped unexpectedly.")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os; del os.statvfs", "supervisor failed: AttributeError"),
        ("import os; os.read(0, 65536); os._exit(9)", "supervisor failed: it exited with status 9"),
    ],
)
def test_supervisor_failure_is_not_blamed_on_the_sandbox(board, monkeypatch, source, expected):
    install_script_door(board)
    patch_supervisor(monkeypatch, source)
    [row] = board.run_command("hosted", "list", "--json").json
    assert expected in row["problem"]
    assert "sandbox" not in row["problem"]
