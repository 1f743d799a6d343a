"""Node leases in the database, which tell other machines that a door's node is occupied.

Lease ages are measured by the database's clock, so the machines' clocks need not agree.
"""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from sqlalchemy import BigInteger, ColumnElement, delete, func, literal_column, select, update
from sqlalchemy.orm import Session

from doorserver.db.announcements import mark_heartbeat
from doorserver.db.database import Database
from doorserver.db.locks import lock_door_leases
from doorserver.db.models import DoorLease
from doorserver.utils.errors import StorageError

RENEWAL_INTERVAL_SECONDS = 5.0
# A holder that has not renewed its lease for this long must stop the door.
LEASE_TIMEOUT_SECONDS = 20.0

_CURRENT_TIME_MS_SQL = {
    "sqlite": "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
}


@dataclass(eq=False)
class HeldLease:
    """A lease that this process holds."""

    id: int
    can_expire: bool  # False on SQLite, where every process sees the node's file lock
    renewal_time: float = field(default_factory=time.monotonic)
    is_revoked: bool = False  # its row has been deleted

    @property
    def is_lost(self) -> bool:
        """Whether another machine has the node, or may take it once the door has had its grace."""
        age_seconds = time.monotonic() - self.renewal_time
        return self.can_expire and (self.is_revoked or age_seconds > LEASE_TIMEOUT_SECONDS)


def list_live_leases(db: Session, *filters: ColumnElement[bool]) -> list[DoorLease]:
    """Return the unexpired leases that match `filters`, oldest first."""
    query = select(DoorLease).where(_build_live_filter(db), *filters).order_by(DoorLease.id)
    return list(db.scalars(query))


def read_leases_by_door(db: Session) -> dict[str, list[DoorLease]]:
    """Return the unexpired leases by door code. A door with only expired ones has an empty list."""
    leases_by_door: dict[str, list[DoorLease]] = {}
    for lease, is_live in db.execute(select(DoorLease, _build_live_filter(db))):
        leases = leases_by_door.setdefault(lease.door, [])
        if is_live:
            leases.append(lease)
    return leases_by_door


def lock_and_prune_leases(
    db: Session, door_code: str, machine_id: str, locked_nodes: Collection[int]
) -> list[DoorLease]:
    """Lock the door's leases until `db` ends, delete dead ones, and return other machines' leases.

    A lease of `machine_id` is alive only if its node is in `locked_nodes`. Any other is alive until
    it expires.
    """
    lock_door_leases(db.connection())
    is_local = DoorLease.machine == machine_id
    is_dead = (is_local & DoorLease.node.not_in(locked_nodes)) | (
        ~is_local & ~_build_live_filter(db)
    )
    db.connection().execute(delete(DoorLease).where(DoorLease.door == door_code, is_dead))
    return list(db.scalars(select(DoorLease).where(DoorLease.door == door_code, ~is_local)))


def insert_lease(db: Session, lease: DoorLease, shutdown_seconds: float) -> HeldLease:
    """Store `lease`. Its expiry includes `shutdown_seconds`, the longest that the door can save."""
    renewal_time = time.monotonic()
    lease.renewed_ms = db.scalars(select(_build_current_time_ms(db))).one()
    lease.duration_ms = round((LEASE_TIMEOUT_SECONDS + shutdown_seconds) * 1000)
    db.add(lease)
    db.flush()
    return HeldLease(lease.id, db.get_bind().dialect.name != "sqlite", renewal_time)


class LeaseRenewer:
    """Renews all of a process's leases with one write, on a thread that runs while it has any."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leases: set[HeldLease] = set()
        self._stop_event = threading.Event()

    def add_lease(self, database: Database, lease: HeldLease) -> None:
        with self._lock:
            if not self._leases:
                self._stop_event = threading.Event()
                arguments = (database, self._stop_event)
                threading.Thread(
                    target=self._run, args=arguments, name="leases", daemon=True
                ).start()
            self._leases.add(lease)

    def remove_lease(self, lease: HeldLease) -> None:
        with self._lock:
            self._leases.discard(lease)
            if not self._leases:
                self._stop_event.set()

    def _run(self, database: Database, stop_event: threading.Event) -> None:
        while not stop_event.wait(RENEWAL_INTERVAL_SECONDS):
            with suppress(StorageError):  # `HeldLease.is_lost` bounds the outage
                self._renew_leases(database)

    def _renew_leases(self, database: Database) -> None:
        with self._lock:
            leases_by_id = {lease.id: lease for lease in self._leases}
        renewal_time = time.monotonic()
        # No topics are published, because a renewal changes nothing that a screen shows.
        with database.begin_transaction([], topics=()) as connection, Session(connection) as db:
            mark_heartbeat(connection)
            lock_door_leases(connection)
            is_held = DoorLease.id.in_(leases_by_id)
            connection.execute(
                update(DoorLease).where(is_held).values(renewed_ms=_build_current_time_ms(db))
            )
            renewed_ids = set(db.scalars(select(DoorLease.id).where(is_held)))
        for lease in leases_by_id.values():
            lease.renewal_time = renewal_time
            lease.is_revoked = lease.id not in renewed_ids


_renewers: WeakKeyDictionary[Database, LeaseRenewer] = WeakKeyDictionary()


def get_lease_renewer(database: Database) -> LeaseRenewer:
    return _renewers.setdefault(database, LeaseRenewer())


def _build_live_filter(db: Session) -> ColumnElement[bool]:
    """Match unexpired leases. One from the future expires too, in case the clock was set back."""
    return func.abs(_build_current_time_ms(db) - DoorLease.renewed_ms) < DoorLease.duration_ms


def _build_current_time_ms(db: Session) -> ColumnElement[int]:
    return literal_column(_CURRENT_TIME_MS_SQL[db.get_bind().dialect.name], BigInteger)
