"""Models for the occupied nodes of hosted doors, and for the callers who wait for one."""

from sqlalchemy import BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import AUTOINCREMENT_TABLE_ARGS, Base, Id


class DoorLease(Base):
    """An occupied node of a door. It expires `duration_ms` after `renewed_ms`."""

    __tablename__ = "door_leases"
    __table_args__ = (UniqueConstraint("door", "node"), AUTOINCREMENT_TABLE_ARGS)

    id: Mapped[Id]
    door: Mapped[str]
    node: Mapped[int]
    machine: Mapped[str]
    player_id: Mapped[int | None] = mapped_column("occupant_id")  # None for maintenance
    handle: Mapped[str]
    is_exclusive: Mapped[bool]
    renewed_ms: Mapped[int] = mapped_column(BigInteger)  # Unix time, by the database's clock
    duration_ms: Mapped[int]
    is_watchable: Mapped[bool]
    # The occupant's screen, only while a caller of another process is watching it.
    screen: Mapped[str | None] = mapped_column(deferred=True)


class DoorQueueEntry(Base):
    """A call that waits for a node. Entries are served in id order, while the call is online."""

    __tablename__ = "door_queue"
    __table_args__ = AUTOINCREMENT_TABLE_ARGS

    id: Mapped[Id]
    door: Mapped[str]
    call_id: Mapped[int] = mapped_column(ForeignKey("calls.id", ondelete="CASCADE"), unique=True)
