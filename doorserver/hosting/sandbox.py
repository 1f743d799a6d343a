"""The bubblewrap and prlimit command lines that confine a door.

Also has file operations that are safe in a directory that an untrusted door can modify.
"""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from doorserver.db.urls import parse_database_url
from doorserver.hosting.door_config import LocalDoor, NativeDoor
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.settings import Settings
from doorserver.utils.errors import DoorError

PROGRAM_SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games"
# The mount point of the node directory inside the sandbox, for every node number.
SANDBOX_NODE_DIRECTORY = Path("/node")
SANDBOX_USER_NAME = "door"
BYTES_PER_MIB = 1 << 20

_TMPFS_ARGUMENTS = ("--size", str(64 * BYTES_PER_MIB), "--tmpfs")
_SYSTEM_PATHS = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/dotnet",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/terminfo",
)
_NETWORK_CONFIG_PATHS = ("/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", "/etc/ssl/certs")
_SANDBOX_HOST_NAME = "door"
# Earlier kernels apply RLIMIT_NPROC to all of a user's processes, not to one user namespace.
_MIN_NAMESPACED_NPROC_KERNEL = (5, 14)
_PACKAGES_BY_PROGRAM = {"bwrap": "bubblewrap", "prlimit": "util-linux", "setsid": "util-linux"}


def find_paths_ignoring_case(directory: Path, pattern: str) -> list[Path]:
    """Return the paths under `directory` that match the glob `pattern`, ignoring case as DOS does.

    Symlinks are not followed, because a door can point one at any target.
    """
    first_segment, _, remainder = pattern.removeprefix("./").lower().partition("/")
    matches = sorted(
        path for path in directory.glob("*") if fnmatchcase(path.name.lower(), first_segment)
    )
    if not remainder:
        return matches
    subdirectories = (path for path in matches if path.is_dir() and not path.is_symlink())
    return [
        path
        for subdirectory in subdirectories
        for path in find_paths_ignoring_case(subdirectory, remainder)
    ]


def remove_tree(directory: Path) -> None:
    """Remove `directory`, even if its contents are read-only or too deep for `shutil.rmtree`."""
    with suppress(OSError, RecursionError):
        shutil.rmtree(directory)
    if directory.exists():
        # Neither command follows symlinks inside the tree.
        for command in (("chmod", "-R", "u+rwx"), ("rm", "-rf")):
            with suppress(OSError):
                subprocess.run([*command, directory], capture_output=True, check=False)


def has_untrusted_symlink(path: Path, writable_directories: Iterable[Path]) -> bool:
    """Return whether a component of `path` is a symlink inside one of `writable_directories`."""
    symlinks = list(filter(os.path.islink, (path, *path.parents)))
    return any(
        symlink.parent.resolve().is_relative_to(os.path.realpath(directory))
        for directory in writable_directories
        for symlink in symlinks
    )


def find_system_program(name: str) -> str:
    """Return the path of the program `name`, or raise `DoorError`.

    The search uses `PROGRAM_SEARCH_PATH`, which a sandbox can access, not the server's PATH.
    """
    if path := shutil.which(name, path=PROGRAM_SEARCH_PATH):
        return path
    package = _PACKAGES_BY_PROGRAM.get(name, name)
    alternative = ", or write sandbox = false in the door's file" if name == "bwrap" else ""
    raise DoorError(f"{name} is not installed. Install the {package} package{alternative}.")


def build_prlimit_command(door: LocalDoor) -> list[str]:
    """Return the command prefix that applies the resource limits of `door`."""
    command = [
        find_system_program("prlimit"),
        "--core=0",
        f"--data={door.memory_mb * BYTES_PER_MIB}",
        f"--fsize={door.file_size_mb * BYTES_PER_MIB}",
    ]
    kernel_version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    # Otherwise the limit would count all of this user's processes, so only the supervisor checks.
    if door.sandbox and kernel_version >= _MIN_NAMESPACED_NPROC_KERNEL:
        command.append(f"--nproc={door.processes + 1}")
    return command


def build_etc_files(door: LocalDoor) -> dict[str, str]:
    """Return the contents of the sandbox's generated files, by path.

    Many programs fail if they cannot look up their own user, group or host name.
    """
    name = SANDBOX_USER_NAME
    home = re.sub("[:\n]", "_", str(door.directory))
    return {
        "/etc/passwd": f"{name}:x:{os.getuid()}:{os.getgid()}:{name}:{home}:/bin/sh\n",
        "/etc/group": f"{name}:x:{os.getgid()}:\n",
        "/etc/hosts": f"127.0.0.1 localhost {_SANDBOX_HOST_NAME}\n",
    }


def build_bwrap_command(
    settings: Settings,
    door: LocalDoor,
    node_directory: Path,
    environment: Mapping[str, str],
    extra_read_paths: Sequence[Path],
    file_fds: Mapping[str, int],
) -> list[str]:
    """Return the command prefix that runs a program in the sandbox of `door`.

    `file_fds` maps the path of each generated file to the descriptor that supplies its contents.
    """
    command = [find_system_program("bwrap"), "--unshare-all", "--unshare-user", "--disable-userns"]
    command += ["--cap-drop", "ALL", "--die-with-parent", "--hostname", _SANDBOX_HOST_NAME]
    for file_path, fd in file_fds.items():
        command += ["--perms", "0644", "--file", str(fd), file_path]
    command.append("--clearenv")
    for name, value in environment.items():
        command += ["--setenv", name, value]
    system_paths = list(_SYSTEM_PATHS)
    all_doors = load_door_catalog(settings).doors.values()
    local_doors = [other_door for other_door in all_doors if isinstance(other_door, LocalDoor)]
    granted_mounts = dict.fromkeys(extra_read_paths, "--ro-bind")
    if isinstance(door, NativeDoor):
        _validate_granted_paths(door, local_doors)
        granted_mounts |= dict.fromkeys(door.read, "--ro-bind")
        granted_mounts |= dict.fromkeys(door.write, "--bind")
        if door.network:
            command.append("--share-net")
            system_paths += _NETWORK_CONFIG_PATHS
    system_mounts = {Path(path): "--ro-bind-try" for path in system_paths}
    bind_mounts = system_mounts | granted_mounts | {door.directory: "--bind"}
    command += ["--proc", "/proc", "--dev", "/dev"]
    command += [*_TMPFS_ARGUMENTS, "/dev/shm", *_TMPFS_ARGUMENTS, "/tmp"]
    private_paths = _list_private_paths(settings, local_doors)
    bind_mounts = {
        _resolve_mount_point(path, bind_mounts, private_paths): bind_option
        for path, bind_option in bind_mounts.items()
    }
    command += _build_mount_arguments(bind_mounts, private_paths)
    command += ["--bind", str(node_directory), str(SANDBOX_NODE_DIRECTORY)]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(door.directory)]


def _validate_granted_paths(door: NativeDoor, local_doors: Sequence[LocalDoor]) -> None:
    writable_paths = []
    for local_door in local_doors:
        writable_paths.append(local_door.directory)
        if isinstance(local_door, NativeDoor):
            writable_paths += local_door.write
    for path in (*door.read, *door.write):
        if not os.access(path, os.F_OK):
            raise DoorError(f"The path {path} in the door's read or write setting does not exist.")
        if has_untrusted_symlink(path, writable_paths):
            raise DoorError(f"{path} follows a link that a door can change. Grant the real path.")


def find_database_file(settings: Settings) -> Path | None:
    """Return the path of the SQLite database, or None if the board uses PostgreSQL."""
    url = parse_database_url(settings.database.url, settings.data_dir)
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


def _list_private_paths(settings: Settings, doors: Sequence[LocalDoor]) -> list[Path]:
    """Return the paths that must be masked even when they are inside a bind mount."""
    paths = [settings.data_dir, settings.file.absolute(), settings.resolve_path(settings.tls.key)]
    paths.append(settings.resolve_path(settings.maintenance.backup_directory))
    if database_file := find_database_file(settings):
        paths += [Path(f"{database_file}{suffix}") for suffix in ("", "-wal", "-shm")]
    paths += [door.directory for door in doors]
    return [path.resolve() for path in paths if os.access(path, os.F_OK)]


def _resolve_mount_point(
    path: Path, bind_mounts: Iterable[Path], private_paths: Iterable[Path]
) -> Path:
    """Return the target of `path` if it is a symlink visible through another mount, else `path`.

    bubblewrap cannot mount on a symlink.
    """
    if path.is_symlink() and any(mount_point in path.parents for mount_point in bind_mounts):
        is_masked = any(map(path.parent.resolve().is_relative_to, private_paths))
        return path if is_masked else path.resolve()
    return path


def _build_mount_arguments(
    bind_mounts: Mapping[Path, str], private_paths: Iterable[Path]
) -> list[str]:
    """Return the bubblewrap arguments that apply `bind_mounts` and mask `private_paths`.

    Parents are mounted before children, so the most specific rule for a file takes effect.
    """
    sources = {mount_point: mount_point.resolve() for mount_point in bind_mounts}
    masked_paths = {
        mount_point / path.relative_to(source)
        for path in private_paths
        for mount_point, source in sources.items()
        if path.is_relative_to(source) and path not in sources.values()
    }
    mount_arguments = []
    remount_arguments = []
    mounted_paths: list[Path] = []
    for path in sorted({*bind_mounts, *masked_paths}):
        enclosing_mount = next(filter(path.is_relative_to, reversed(mounted_paths)), None)
        if path in bind_mounts:
            mount_arguments += [bind_mounts[path], str(path), str(path)]
        elif enclosing_mount not in bind_mounts:
            continue  # already inside a masked directory
        elif path.is_dir():
            mount_arguments += ["--tmpfs", str(path)]
            remount_arguments += ["--remount-ro", str(path)]
        else:
            mount_arguments += ["--ro-bind", os.devnull, str(path)]
        mounted_paths.append(path)
    return mount_arguments + remount_arguments
