"""Enforcement of a door's disk limit and of the database's free space, for its supervisor."""

import errno
import os
import stat
import time

from doorserver.hosting.runners.memory_usage import BYTES_PER_BLOCK, list_deleted_open_files

FREE_SPACE_LIMIT = "free_space"  # reported like the name of an exceeded setting
# The free space that doors leave on the database's disk: this many MiB, or a tenth of a small disk.
RESERVE_MIB = 256
_RESERVE_DISK_DIVISOR = 10
# Allocated while the door runs. If the door fills the disk between two checks, this is then freed.
_PREALLOCATED_BYTES = 16 << 20
# A door that has grown by less than this is not why space is low, so it may finish its visit.
_ALLOWED_GROWTH_BYTES = 1 << 20
_MIN_ENTRY_BYTES = 4096  # charged even for an empty file, which bounds the number of inodes
_MIN_SCAN_INTERVAL_SECONDS = 1.0
_SCAN_INTERVAL_FACTOR = 100  # times a scan's CPU time, so that routine scans take 1% of a core


class DiskMonitor:
    """A monitor that scans a door's directories when free space falls, and otherwise rarely."""

    def __init__(self, directories: list[str], max_bytes: int, database_directory: str) -> None:
        self._directories = directories
        self._paths_by_device = {os.stat(path).st_dev: path for path in directories}
        self._max_bytes = max_bytes
        self._database_directory = database_directory
        usage = os.statvfs(database_directory)
        disk_bytes = usage.f_blocks * usage.f_frsize
        self._reserve_bytes = min(RESERVE_MIB << 20, disk_bytes // _RESERVE_DISK_DIVISOR)
        self._preallocated_bytes = 0
        self._initial_bytes = 0
        self._next_scan_time = 0.0
        self._next_scan_free_bytes = 0

    def check_before_launch(self) -> str:
        """Return the limit that prevents the door from starting, or "" after preallocating."""
        if _read_free_bytes(self._database_directory) < self._reserve_bytes:
            return FREE_SPACE_LIMIT
        self._initial_bytes = self._measure_bytes([])
        if self._initial_bytes > self._max_bytes:
            return "disk_mb"
        size = min(_PREALLOCATED_BYTES, self._reserve_bytes // 2)
        try:
            # The file has no name, so it is freed when the supervisor exits.
            fd = os.open(self._database_directory, os.O_TMPFILE | os.O_WRONLY, 0o600)
            os.posix_fallocate(fd, 0, size)
            self._preallocated_bytes = size
        except OSError:
            pass  # the file system supports neither, so only the checks protect the reserve
        return ""

    def is_scan_due(self) -> bool:
        return (
            time.monotonic() >= self._next_scan_time
            or self._read_writable_free_bytes() < self._next_scan_free_bytes
        )

    def find_exceeded_limit(self, process_directories: list[str]) -> str:
        """Scan the door's files, and return the name of the exceeded limit, or ""."""
        start_cpu_seconds = time.process_time()
        free_bytes = self._read_writable_free_bytes()
        used_bytes = self._measure_bytes(process_directories)
        if used_bytes > self._max_bytes:
            return "disk_mb"
        database_free_bytes = _read_free_bytes(self._database_directory) + self._preallocated_bytes
        reserve_headroom_bytes = max(
            database_free_bytes - self._reserve_bytes,
            self._initial_bytes + _ALLOWED_GROWTH_BYTES - used_bytes,
        )
        if reserve_headroom_bytes < 0:
            return FREE_SPACE_LIMIT
        headroom_bytes = min(self._max_bytes - used_bytes, reserve_headroom_bytes)
        self._next_scan_free_bytes = free_bytes - headroom_bytes
        scan_seconds = time.process_time() - start_cpu_seconds
        self._next_scan_time = time.monotonic() + max(
            _MIN_SCAN_INTERVAL_SECONDS, scan_seconds * _SCAN_INTERVAL_FACTOR
        )
        return ""

    def _read_writable_free_bytes(self) -> int:
        return sum(map(_read_free_bytes, self._paths_by_device.values()))

    def _measure_bytes(self, process_directories: list[str]) -> int:
        """Return the bytes in the door's directories and in its deleted but open files."""
        statuses = [
            status
            for directory in process_directories
            for _, status in list_deleted_open_files(directory)
            if status.st_dev in self._paths_by_device
        ]
        try:
            statuses += _list_file_statuses(self._directories)
        except OSError:
            return self._max_bytes + 1  # files that cannot be measured could fill the disk
        bytes_by_inode = {
            (status.st_dev, status.st_ino): status.st_blocks * BYTES_PER_BLOCK
            for status in statuses
        }
        return sum(max(size, _MIN_ENTRY_BYTES) for size in bytes_by_inode.values())


def _read_free_bytes(path: str) -> int:
    """Return the available bytes on the disk of `path`, or 0 if the door has removed `path`."""
    try:
        usage = os.statvfs(path)
    except OSError:
        return 0
    free_bytes = usage.f_bavail * usage.f_frsize
    if usage.f_files:  # 0 if inodes are allocated on demand
        return min(free_bytes, usage.f_favail * _MIN_ENTRY_BYTES)
    return free_bytes


def _list_file_statuses(root_paths: list[str]) -> list[os.stat_result]:
    """Return the status of each of `root_paths` and all below it, without following symlinks.

    Raise `OSError` if the door has hidden files, by too long a path or an unreadable directory.
    """
    statuses = []
    pending_paths = list(root_paths)
    while pending_paths:
        path = pending_paths.pop()
        status = None
        try:
            status = os.lstat(path)
            statuses.append(status)
            if stat.S_ISDIR(status.st_mode):
                pending_paths += [f"{path}/{name}" for name in os.listdir(path)]
        except OSError as error:  # usually, the door has just removed it
            is_foreign = status is not None and status.st_uid != os.getuid()  # as is lost+found
            if error.errno in (errno.ENAMETOOLONG, errno.EACCES) and not is_foreign:
                raise
    return statuses
