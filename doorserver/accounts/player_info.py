"""The immutable value that represents a player outside a database session."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, Self

from doorserver.accounts.ssh_keys import SshKey, read_ssh_keys
from doorserver.db.models import Player, PlayerStatus


class RecoveryCodeStatus(Enum):
    MISSING = auto()  # the player has a password, but no code
    UNCONFIRMED = auto()  # the player has not said that they saved the code
    SETTLED = auto()  # the code is confirmed, or the player has no password


@dataclass(frozen=True, slots=True)
class PlayerInfo:
    """The columns of a `Player` row at the time it was read."""

    id: int
    handle: str
    password_hash: str | None = field(repr=False)
    status: PlayerStatus
    muted: bool
    sysop: bool
    preferences: Mapping[str, Any]
    joined_at: datetime
    joined_from: str | None
    last_call_at: datetime | None
    recovery_code_hash: str | None = field(repr=False)
    is_recovery_code_unconfirmed: bool
    ssh_keys: tuple[SshKey, ...] = field(repr=False)
    # Not a column: the player gave their recovery code, which permits only a new password.
    is_recovering: bool = False

    @classmethod
    def from_row(cls, row: Player) -> Self:
        return cls(
            id=row.id,
            handle=row.handle,
            password_hash=row.password_hash,
            status=PlayerStatus(row.status),
            muted=row.muted,
            sysop=row.sysop,
            preferences=MappingProxyType(row.preferences),
            joined_at=row.joined_at,
            joined_from=row.joined_from,
            last_call_at=row.last_call_at,
            recovery_code_hash=row.recovery_code_hash,
            is_recovery_code_unconfirmed=row.is_recovery_code_unconfirmed,
            ssh_keys=read_ssh_keys(row),
        )

    @property
    def recovery_code_status(self) -> RecoveryCodeStatus:
        if self.password_hash is None:
            return RecoveryCodeStatus.SETTLED
        if self.recovery_code_hash is None:
            return RecoveryCodeStatus.MISSING
        if self.is_recovery_code_unconfirmed:
            return RecoveryCodeStatus.UNCONFIRMED
        return RecoveryCodeStatus.SETTLED

    @property
    def is_pending(self) -> bool:
        return self.status is PlayerStatus.PENDING

    @property
    def is_active(self) -> bool:
        return self.status is PlayerStatus.ACTIVE

    @property
    def is_banned(self) -> bool:
        return self.status is PlayerStatus.BANNED
