"""Allocation of a door's nodes across processes and machines.

On its own machine, an occupied node is a locked file that identifies its occupant. The kernel
releases the lock when the last process that shares it exits, so a crash frees the node as soon as
the door has stopped. Other machines see a lease in the database, which expires unless renewed.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout
from sqlalchemy.orm import Session

from doorserver.db.database import Database
from doorserver.db.models import DoorLease
from doorserver.hosting.door_config import Door, LocalDoor
from doorserver.hosting.door_loader import get_hosted_directory
from doorserver.hosting.node_leases import (
    HeldLease,
    get_lease_renewer,
    insert_lease,
    list_live_leases,
    lock_and_prune_leases,
)
from doorserver.hosting.sandbox import find_paths_ignoring_case, remove_tree
from doorserver.settings import Settings
from doorserver.utils.clock import get_boot_id
from doorserver.utils.errors import RequestError, StorageError
from doorserver.utils.file_locks import create_file_lock
from doorserver.utils.files import PRIVATE_FILE_MODE

# The maximum wait for another process to release a door's directory lock.
DIRECTORY_LOCK_TIMEOUT_SECONDS = 5
# Added to a door's `grace_seconds`: the time to detect a lost lease, and from SIGTERM to SIGKILL.
SHUTDOWN_MARGIN_SECONDS = 4.0
_LOCK_RETRY_INTERVAL_SECONDS = 0.005

# Receives the transaction and the count of free nodes, and returns whether one may be taken.
AdmissionCheck = Callable[[Session, int], bool]


class Occupant(NamedTuple):
    player_id: int | None
    handle: str
    is_exclusive: bool = False  # excludes all other occupants, as for setup and nightly commands
    is_watchable: bool = False  # the player lets other callers watch


class DoorBusy(NamedTuple):
    occupants: list[Occupant]  # may be empty, if the free nodes are reserved for the queue


@dataclass(frozen=True)
class NodeLease:
    number: int
    directory: Path  # initially empty; receives the drop file
    lock_fd: int | None  # None for the placeholder node of a sandbox check
    database_lease: HeldLease | None = None

    @property
    def is_lost(self) -> bool:
        """Whether the holder must stop using the door, because another machine may enter it."""
        return self.database_lease is not None and self.database_lease.is_lost


class NodePool:
    """The nodes of one door. Its methods block briefly on file locks and on the database.

    If `database` is None, only this machine's occupants are seen and excluded.
    """

    def __init__(self, settings: Settings, database: Database | None, door: Door) -> None:
        self._settings = settings
        self._database = database
        self._door = door
        self._directory = _get_nodes_directory(settings) / door.code

    def list_occupants(self, leases: Iterable[DoorLease]) -> list[Occupant]:
        """Return this machine's occupants, and those of other machines' `leases`, in node order."""
        with self._lock_directory():
            return _sort_occupants(self._read_local_occupants() | self._map_remote_leases(leases))

    def acquire_node(
        self, occupant: Occupant, check_admission: AdmissionCheck | None = None
    ) -> NodeLease | DoorBusy:
        """Lease the lowest free node to `occupant`, or return `DoorBusy`.

        A player gets at most one node, because two sessions could both spend one saved game.
        """
        door = self._door
        with self._lock_directory():
            with self._lock_occupants() as (db, occupants_by_node):
                occupants = _sort_occupants(occupants_by_node)
                free_count = count_free_nodes(door, occupants)
                has_conflict = any(
                    occupant.is_exclusive or other.player_id == occupant.player_id
                    for other in occupants
                )
                if not free_count or has_conflict:
                    return DoorBusy(occupants)
                if db and check_admission and not check_admission(db, free_count):
                    return DoorBusy(occupants)
                if not occupants:
                    self._remove_lock_files()  # stale if a server was killed
                number = min(set(range(1, len(occupants) + 2)) - set(occupants_by_node))
                database_lease = self._insert_lease(db, number, occupant) if db else None
            try:
                lock_fd = self._create_node_files(number, occupant)
            except OSError:
                with suppress(StorageError), self._lock_occupants():
                    pass  # deletes the lease, since its node is not locked
                raise
        if self._database and database_lease:
            get_lease_renewer(self._database).add_lease(self._database, database_lease)
        return NodeLease(number, self._directory / str(number), lock_fd, database_lease)

    def release_node(self, node: NodeLease) -> None:
        """Release `node`. Call this only after the door's processes have exited."""
        try:
            # After a failure, the next `acquire_node` does this cleanup, or the lease expires.
            with suppress(TimeoutError, StorageError), self._lock_directory():
                if not node.is_lost:  # otherwise it may be another machine's, on shared storage
                    remove_tree(node.directory)
                self._get_lock_path(node.number).unlink(missing_ok=True)
                with self._lock_occupants() as (_, occupants_by_node):
                    if not occupants_by_node:
                        self._remove_lock_files()
        finally:
            if self._database and node.database_lease:
                get_lease_renewer(self._database).remove_lease(node.database_lease)
            if node.lock_fd is not None:
                os.close(node.lock_fd)

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Serialize access to the node files, since testing a node's lock briefly acquires it."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._directory / "turn"
        lock = create_file_lock(path)
        try:
            lock.acquire(DIRECTORY_LOCK_TIMEOUT_SECONDS, _LOCK_RETRY_INTERVAL_SECONDS)
        except Timeout:
            raise TimeoutError(
                f"another process has held {path} for {DIRECTORY_LOCK_TIMEOUT_SECONDS} s,"
                " and may be suspended"
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _lock_occupants(self) -> Iterator[tuple[Session | None, dict[int, Occupant]]]:
        """Yield a write transaction, and all occupants by node. Hold the directory lock.

        Dead leases are deleted, and no machine can acquire a node until the block ends.
        """
        local_occupants = self._read_local_occupants()
        if self._database is None:
            yield None, local_occupants
            return
        machine_id = get_machine_id(self._settings)
        with self._database.write([]) as db:
            leases = lock_and_prune_leases(db, self._door.code, machine_id, list(local_occupants))
            yield db, local_occupants | self._map_remote_leases(leases)

    def _insert_lease(self, db: Session, number: int, occupant: Occupant) -> HeldLease:
        door = self._door
        lease = DoorLease(
            door=door.code,
            node=number,
            machine=get_machine_id(self._settings),
            player_id=occupant.player_id,
            handle=occupant.handle,
            is_exclusive=occupant.is_exclusive,
            is_watchable=occupant.is_watchable,
        )
        grace_seconds = door.grace_seconds if isinstance(door, LocalDoor) else 0
        return insert_lease(db, lease, grace_seconds + SHUTDOWN_MARGIN_SECONDS)

    def _create_node_files(self, number: int, occupant: Occupant) -> int:
        """Create the empty directory and the locked file of node `number`. Return the lock."""
        directory = self._directory / str(number)
        remove_tree(directory)
        directory.mkdir()
        for path in self._directory.glob(f"{number}.*.lock"):  # left by a crashed machine
            path.unlink(missing_ok=True)
        lock_fd = _acquire_node_lock(self._get_lock_path(number))
        try:
            os.write(lock_fd, json.dumps(occupant).encode())
        except OSError:  # a full disk
            _release_node_lock(lock_fd)
            raise
        return lock_fd

    def _get_lock_path(self, number: int) -> Path:
        """Return a path for this machine alone, since shared storage may not share its locks."""
        return self._directory / f"{number}.{get_machine_id(self._settings)}.lock"

    def _read_local_occupants(self) -> dict[int, Occupant]:
        """Return the occupant of each locked node, and delete the files of unlocked nodes."""
        occupants_by_node = {}
        for path in self._directory.glob(f"*.{get_machine_id(self._settings)}.lock"):
            try:
                _release_node_lock(_acquire_node_lock(path))
            except BlockingIOError:
                number = int(path.name.partition(".")[0])
                occupants_by_node[number] = Occupant(*json.loads(path.read_bytes()))
            else:
                path.unlink()
        return occupants_by_node

    def _map_remote_leases(self, leases: Iterable[DoorLease]) -> dict[int, Occupant]:
        machine_id = get_machine_id(self._settings)
        return {
            lease.node: Occupant(
                lease.player_id, lease.handle, lease.is_exclusive, lease.is_watchable
            )
            for lease in leases
            if lease.machine != machine_id
        }

    def _remove_lock_files(self) -> None:
        """Delete the door's own lock files, which its `lock_files` setting names."""
        if isinstance(self._door, LocalDoor):
            for pattern in self._door.lock_files:
                for path in find_paths_ignoring_case(self._door.directory, pattern):
                    with suppress(OSError):
                        path.unlink()


def count_free_nodes(door: Door, occupants: Sequence[Occupant]) -> int:
    if any(occupant.is_exclusive for occupant in occupants):
        return 0
    return max(0, door.nodes - len(occupants))


def list_door_occupants(
    settings: Settings, database: Database | None, door: Door
) -> list[Occupant]:
    """Return the occupants of `door`. `database` is as for `NodePool`.

    Omit any whose record is inaccessible. In that case no node can be acquired either.
    """
    leases = []
    if database:
        with suppress(StorageError), database.read() as db:
            leases = list_live_leases(db, DoorLease.door == door.code)
    return _list_accessible_occupants(settings, door, leases)


def list_occupants_by_door(
    settings: Settings, doors: Iterable[Door], leases_by_door: Mapping[str, list[DoorLease]]
) -> dict[str, list[Occupant]]:
    """Return the occupants of each of `doors` by code, given the result of `read_leases_by_door`.

    Only the files of doors that have a lease are read, so an idle door costs nothing.
    """
    occupants_by_door: dict[str, list[Occupant]] = {}
    for door in doors:
        occupants_by_door[door.code] = []
        if (leases := leases_by_door.get(door.code)) is not None:
            occupants_by_door[door.code] = _list_accessible_occupants(settings, door, leases)
    return occupants_by_door


def require_no_remote_leases(db: Session, settings: Settings, operation: str) -> None:
    """Raise `RequestError`, which names the verb `operation`, if another machine runs a door."""
    for lease in list_live_leases(db):
        if lease.machine != get_machine_id(settings):
            raise RequestError(
                f"Cannot {operation} while the door {lease.door} is in use by {lease.handle}"
                " on another machine."
            )


def get_machine_id(settings: Settings) -> str:
    """Return an id shared by the processes that see each other's node locks."""
    directory = _get_nodes_directory(settings)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    return f"{get_boot_id()}-{status.st_dev:x}-{status.st_ino:x}"


def _get_nodes_directory(settings: Settings) -> Path:
    return get_hosted_directory(settings) / ".nodes"


def _list_accessible_occupants(
    settings: Settings, door: Door, leases: list[DoorLease]
) -> list[Occupant]:
    try:
        return NodePool(settings, None, door).list_occupants(leases)
    except (OSError, ImportError):
        return []


def _sort_occupants(occupants_by_node: dict[int, Occupant]) -> list[Occupant]:
    return [occupants_by_node[number] for number in sorted(occupants_by_node)]


def _acquire_node_lock(path: Path) -> int:
    """Lock `path` and return its descriptor. Raise `BlockingIOError` if it is already locked.

    This bypasses `filelock`, because a child process inherits the descriptor and keeps the lock.
    """
    import fcntl  # unavailable on Windows, where the rest of the server still runs

    lock_fd = os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE_FILE_MODE)
    try:
        fcntl.flock(lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock_fd)
        raise
    return lock_fd


def _release_node_lock(lock_fd: int) -> None:
    """Unlock and close `lock_fd`.

    Closing alone is insufficient while a child forked by another thread has a copy of it.
    """
    import fcntl

    fcntl.flock(lock_fd, fcntl.LOCK_UN)
    os.close(lock_fd)
