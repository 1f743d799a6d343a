"""The ORM models. A schema change needs a migration; a test compares the two."""

from doorserver.db.models.accounts import (
    Ban,
    Board,
    FailedLogin,
    Identity,
    Invite,
    Player,
    PlayerStatus,
    SignIn,
)
from doorserver.db.models.base import Base
from doorserver.db.models.community import (
    AuditEntry,
    Call,
    ChatLine,
    Event,
    News,
    Node,
    Notice,
    Registration,
    SysopNote,
)
from doorserver.db.models.door_nodes import DoorLease, DoorQueueEntry
from doorserver.db.models.hosting import DoorAlias, DoorState, DoorTime
from doorserver.db.models.matches import (
    MatchAction,
    MatchEntry,
    MatchRating,
    MatchRecord,
    StoredMatch,
)
from doorserver.db.models.tournament import (
    DayLeader,
    DayScore,
    Disqualification,
    Hand,
    HouseHand,
    Month,
    MonthScore,
    StoredDeal,
    Winner,
)
from doorserver.db.models.usage import DailyUsage, UsageKind

__all__ = [
    "AuditEntry",
    "Ban",
    "Base",
    "Board",
    "Call",
    "ChatLine",
    "DailyUsage",
    "DayLeader",
    "DayScore",
    "Disqualification",
    "DoorAlias",
    "DoorLease",
    "DoorQueueEntry",
    "DoorState",
    "DoorTime",
    "Event",
    "FailedLogin",
    "Hand",
    "HouseHand",
    "Identity",
    "Invite",
    "MatchAction",
    "MatchEntry",
    "MatchRating",
    "MatchRecord",
    "Month",
    "MonthScore",
    "News",
    "Node",
    "Notice",
    "Player",
    "PlayerStatus",
    "Registration",
    "SignIn",
    "StoredDeal",
    "StoredMatch",
    "SysopNote",
    "UsageKind",
    "Winner",
]
