"""Measurement of all the memory that a door holds, for its supervisor."""

import ctypes
import os
import stat

from doorserver.hosting.runners.process_tree import read_proc_file

BYTES_PER_BLOCK = 512  # the unit of `st_blocks`
_BYTES_PER_KIB = 1024
_TMPFS_PATHS = ("/tmp", "/dev/shm")
_SHARED_MAPPING_PREFIXES = (b"/memfd:", b"/dev/zero", b"/SYSV")
_NS_GET_USERNS = 0xB701


class MemoryMeter:
    """A meter of private pages, swap, shared memory, memfd files and the sandbox's tmpfs mounts.

    Pages of ordinary files are not counted, because the kernel can reclaim them.
    """

    def __init__(self) -> None:
        self._host_devices = {os.stat(path).st_dev for path in _TMPFS_PATHS if os.path.isdir(path)}
        self._is_in_ipc_namespace = False

    def measure_bytes(self, process_directories: list[str]) -> int:
        """Return the bytes held by the processes that have these /proc directories."""
        private_bytes = 0
        shared_bytes_by_inode: dict[int, int] = {}
        tmpfs_bytes_by_device: dict[int, int] = {}
        for directory in process_directories:
            try:
                sizes = _parse_sizes(read_proc_file(f"{directory}/status").splitlines())
                private_bytes += sizes.get(b"RssAnon:", 0) + sizes.get(b"VmSwap:", 0)
                tmpfs_bytes_by_device |= self._measure_tmpfs_mounts(directory)
                shared_objects = [
                    (status.st_ino, status.st_blocks * BYTES_PER_BLOCK)
                    for name, status in list_deleted_open_files(directory)
                    if name.startswith("/memfd:")
                ]
                if sizes.get(b"RssShmem:"):
                    shared_objects += _list_shared_mappings(directory)
                for inode, size in shared_objects:
                    shared_bytes_by_inode[inode] = max(size, shared_bytes_by_inode.get(inode, 0))
                self._enter_ipc_namespace(directory)
            except OSError:
                continue  # the process has just exited, or the sandbox is still being built
        if self._is_in_ipc_namespace:
            shared_bytes_by_inode |= _measure_system_v_segments()
        return (
            private_bytes
            + sum(shared_bytes_by_inode.values())
            + sum(tmpfs_bytes_by_device.values())
        )

    def _measure_tmpfs_mounts(self, process_directory: str) -> dict[int, int]:
        """Return the bytes used in each tmpfs that is private to the process, by device."""
        bytes_by_device = {}
        for path in _TMPFS_PATHS:
            mount_path = f"{process_directory}/root{path}"
            if not os.path.isdir(mount_path):
                continue
            # One descriptor for both calls, because bubblewrap may change the root between them.
            fd = os.open(mount_path, os.O_PATH)
            device = os.fstat(fd).st_dev
            usage = os.fstatvfs(fd)
            os.close(fd)
            if device not in self._host_devices:
                bytes_by_device[device] = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        return bytes_by_device

    def _enter_ipc_namespace(self, process_directory: str) -> None:
        """Join the process's IPC namespace if it has its own, to see its detached segments."""
        path = f"{process_directory}/ns/ipc"
        if self._is_in_ipc_namespace or os.path.samefile(path, "/proc/self/ns/ipc"):
            return
        libc = ctypes.CDLL(None)
        with open(path, "rb") as ipc_namespace:
            owner_fd = libc.ioctl(ipc_namespace.fileno(), _NS_GET_USERNS)
            libc.setns(owner_fd, 0)  # grants the capability that the next call requires
            os.close(owner_fd)
            self._is_in_ipc_namespace = libc.setns(ipc_namespace.fileno(), 0) == 0


def list_deleted_open_files(process_directory: str) -> list[tuple[str, os.stat_result]]:
    """Return the name and status of each regular file that only a descriptor keeps in existence."""
    files = []
    try:
        fds = os.listdir(f"{process_directory}/fd")
    except OSError:
        return []  # the process has just exited
    for fd in fds:
        path = f"{process_directory}/fd/{fd}"
        try:
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                files.append((os.readlink(path), status))
        except OSError:
            continue  # the descriptor has just been closed
    return files


def _parse_sizes(lines: list[bytes]) -> dict[bytes, int]:
    """Return the bytes of each line such as `Rss: 4 kB`, by its label."""
    rows = (line.split() for line in lines if line.endswith(b" kB"))
    return {row[0]: int(row[1]) * _BYTES_PER_KIB for row in rows if row[1].isdigit()}


def _list_shared_mappings(process_directory: str) -> list[tuple[int, int]]:
    """Return the inode and resident bytes of each mapping of memory that has no path."""
    mappings = []
    inode = None
    for line in read_proc_file(f"{process_directory}/smaps").splitlines():
        label, *fields = line.split()
        if not label.endswith(b":"):  # a header: permissions, offset, device, inode and name
            is_shared_memory = b"".join(fields[4:]).startswith(_SHARED_MAPPING_PREFIXES)
            inode = int(fields[3]) if is_shared_memory else None
        elif label == b"Rss:" and inode is not None:
            mappings.append((inode, int(fields[0]) * _BYTES_PER_KIB))
    return mappings


def _measure_system_v_segments() -> dict[int, int]:
    """Return the bytes of each segment by its ID, which is also the inode of its mappings."""
    header, *rows = (line.split() for line in read_proc_file("/proc/sysvipc/shm").splitlines())
    segments = (dict(zip(header, row, strict=True)) for row in rows)
    return {
        int(segment[b"shmid"]): int(segment[b"rss"]) + int(segment[b"swap"]) for segment in segments
    }
