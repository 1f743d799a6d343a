"""The admin operations behind the sysop's menu, audited under the promoted player's name."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts.merge_suggestions import (
    MergeSuggestion,
    dismiss_merge_suggestion,
    list_merge_suggestions,
)
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.players import get_player
from doorserver.admin import messages, player_accounts, player_identities
from doorserver.admin.statistics import Statistics, read_month_statistics
from doorserver.community.calls import CallSummary, list_online_calls
from doorserver.db.audit import record_audit_entry, set_audit_actor
from doorserver.db.cached_queries import CachedQuery
from doorserver.db.locks import LockScope, Resource
from doorserver.db.models import DoorLease, News, Player, PlayerStatus
from doorserver.hosting import closures
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.door_reports import DoorReport, build_door_reports
from doorserver.hosting.node_leases import list_live_leases
from doorserver.hosting.records import list_failed_doors
from doorserver.maintenance.health_checks import collect_sysop_warnings
from doorserver.services.installation import Installation
from doorserver.utils.errors import RequestError
from doorserver.utils.logs import log_event

T = TypeVar("T")

MAX_MESSAGE_LENGTH = messages.MAX_MESSAGE_LENGTH
AUTHORIZATION_TOPICS = tuple(f"{Player.__tablename__}.{name}" for name in ("sysop", "status"))

log = logging.getLogger(__name__)

# The number of already-read notes listed, as context for the unread ones.
_READ_NOTE_LIMIT = 20


class NoteSummary(NamedTuple):
    id: int
    new: bool
    sent: datetime
    player: str
    text: str


class NewsItem(NamedTuple):
    id: int
    created_at: datetime
    text: str


class PlayerDetails(NamedTuple):
    player: PlayerInfo
    call: CallSummary | None  # None if the player is offline
    is_in_door: bool


class DashboardAlert(NamedTuple):
    subject: str
    timestamp: datetime | None
    text: str


class SysopDashboard(NamedTuple):
    """The data that the sysop's menu lists."""

    pending_players: list[PlayerInfo]
    notes: list[NoteSummary]  # unread notes first
    news: list[NewsItem]
    online_calls: list[CallSummary]
    alerts: list[DashboardAlert]
    merge_suggestions: list[MergeSuggestion]
    doors: list[DoorReport]


@dataclass(frozen=True)
class SysopApi:
    """Operations as `player_id`. Each checks authorization, so `user demote` applies at once."""

    installation: Installation
    player_id: int

    async def is_authorized(self) -> bool:
        return await self.installation.database.run_read(self._is_sysop)

    def create_dashboard_query(self) -> CachedQuery[SysopDashboard]:
        return CachedQuery(
            lambda: self._run_authorized_read(self._build_dashboard),
            self.installation.database.changes,
            is_slow=True,
        )

    async def load_player_details(self, handle: str) -> PlayerDetails:
        def query_player(db: Session) -> PlayerDetails:
            player = get_player(db, handle)
            calls = list_online_calls(db, self.installation.clock(), Player.id == player.id)
            is_in_door = bool(list_live_leases(db, DoorLease.player_id == player.id))
            return PlayerDetails(PlayerInfo.from_row(player), next(iter(calls), None), is_in_door)

        return await self._run_authorized_read(query_player)

    async def load_statistics(self, month: date) -> Statistics:
        return await self._run_authorized_read(lambda db: read_month_statistics(db, month))

    async def authorize_screen_view(self, player: PlayerInfo) -> int:
        """Audit a view of the door screen of `player`, and return the id of their node's lease."""

        def audit_view(db: Session, now: datetime) -> int:
            _require_ordinary_player(db.get_one(Player, player.id))
            leases = list_live_leases(db, DoorLease.player_id == player.id)
            if not leases:
                raise RequestError(f"{player.handle} is no longer in a door.")
            record_audit_entry(db, now, "view screen", leases[-1].door, player.id)
            return leases[-1].id

        return await self._run_authorized_write([player.id], audit_view)

    async def approve_player(self, player: PlayerInfo) -> None:
        await self._apply_player_action(player, player_accounts.approve_player)

    async def kick_player(self, player: PlayerInfo, reason: str) -> None:
        await self._apply_player_action(player, player_accounts.kick_player, reason)

    async def set_muted(self, player: PlayerInfo, muted: bool) -> None:
        await self._apply_player_action(player, player_accounts.set_muted, muted)

    async def ban_player(self, player: PlayerInfo, reason: str) -> None:
        await self._apply_player_action(player, player_accounts.ban_player, reason)
        log_event(log, "player-ban", player=player.handle, reason=reason or "sysop")

    async def unban_player(self, player: PlayerInfo) -> None:
        await self._apply_player_action(player, player_accounts.unban_player)

    async def merge_players(self, suggestion: MergeSuggestion) -> None:
        """Merge the new player of `suggestion` into the old one, unless either is a sysop."""

        def apply_merge(db: Session, _now: datetime) -> None:
            source, target = _load_suggested_players(db, suggestion)
            for player in (source, target):
                _require_ordinary_player(player)
            player_identities.merge_players(db, self.installation, source, target)

        await self._run_authorized_write(None, apply_merge)
        log_event(log, "merge", player=suggestion.old_handle, other=suggestion.new_handle)

    async def dismiss_merge_suggestion(self, suggestion: MergeSuggestion) -> None:
        def apply_dismissal(db: Session, now: datetime) -> None:
            source, target = _load_suggested_players(db, suggestion)
            dismiss_merge_suggestion(db, suggestion.identity_id)
            record_audit_entry(db, now, "merge dismiss", f"is not player #{target.id}", source.id)

        await self._run_authorized_write(Resource.ACCOUNTS, apply_dismissal)

    async def mark_note_read(self, note_id: int) -> None:
        await self._run_authorized_write(
            Resource.MESSAGES, lambda db, now: messages.mark_notes_read(db, now, [note_id])
        )

    async def reply_to_note(self, note_id: int, text: str) -> None:
        await self._run_authorized_write(
            Resource.MESSAGES, lambda db, now: messages.reply_to_note(db, now, note_id, text)
        )

    async def post_news(self, text: str) -> None:
        await self._run_authorized_write(
            Resource.MESSAGES, lambda db, now: messages.post_news(db, now, text)
        )

    async def remove_news(self, news_id: int) -> None:
        await self._run_authorized_write(
            Resource.MESSAGES, lambda db, now: messages.remove_news(db, now, news_id)
        )

    async def close_door(self, door_code: str, reason: str) -> None:
        await self._run_authorized_write(
            Resource.DOORS, lambda db, now: closures.close_door(db, now, door_code, reason)
        )

    async def open_door(self, door_code: str) -> None:
        await self._run_authorized_write(
            Resource.DOORS, lambda db, now: closures.open_door(db, now, door_code)
        )

    async def _apply_player_action(
        self, target: PlayerInfo, action: Callable[..., object], *args: object
    ) -> None:
        """Reload `target` and call `action` on it. Reject deleted players and sysops."""

        def apply_action(db: Session, now: datetime) -> None:
            player = db.get_one(Player, target.id)
            if player.status == PlayerStatus.DELETED:
                raise RequestError("That player has just been deleted.")
            _require_ordinary_player(player)
            action(db, now, player, *args)

        await self._run_authorized_write([target.id], apply_action)

    async def _run_authorized_read(self, query: Callable[[Session], T]) -> T:
        def authorize_and_read(db: Session) -> T:
            self._require_sysop(db)
            return query(db)

        return await self.installation.database.run_read(authorize_and_read)

    async def _run_authorized_write(
        self, scope: LockScope, change: Callable[[Session, datetime], T]
    ) -> T:
        def authorize_and_write(db: Session) -> T:
            self._require_sysop(db)
            set_audit_actor(db, db.get_one(Player, self.player_id))
            return change(db, self.installation.clock())

        return await self.installation.database.run_scoped_write(scope, authorize_and_write)

    def _is_sysop(self, db: Session) -> bool:
        player = db.get_one(Player, self.player_id)
        return player.sysop and player.status == PlayerStatus.ACTIVE

    def _require_sysop(self, db: Session) -> None:
        if not self._is_sysop(db):
            raise RequestError(player_accounts.SYSOP_REVOKED_MESSAGE)

    def _build_dashboard(self, db: Session) -> SysopDashboard:
        notes = [NoteSummary(**note) for note in messages.list_notes(db, _READ_NOTE_LIMIT)]
        pending_query = select(Player).filter_by(status=PlayerStatus.PENDING).order_by(Player.id)
        news_query = select(News.id, News.created_at, News.text).order_by(News.id.desc())
        # Unread notes oldest first, then read notes newest first.
        notes.sort(key=lambda note: (not note.new, note.id if note.new else -note.id))
        doors, config_errors = load_door_catalog(self.installation.settings)
        reports = build_door_reports(db, self.installation.settings, doors)
        return SysopDashboard(
            pending_players=[PlayerInfo.from_row(row) for row in db.scalars(pending_query)],
            notes=notes,
            news=[NewsItem(*row) for row in db.execute(news_query)],
            online_calls=list_online_calls(db, self.installation.clock()),
            alerts=list(self._iter_alerts(db, reports, config_errors)),
            merge_suggestions=list_merge_suggestions(db),
            doors=list(reports.values()),
        )

    def _iter_alerts(
        self, db: Session, reports: dict[str, DoorReport], config_errors: dict[str, str]
    ) -> Iterator[DashboardAlert]:
        for state in list_failed_doors(db):
            name = reports[state.door].name if state.door in reports else state.door
            yield DashboardAlert(name, state.failed_at, state.failure or "")
        yield from (DashboardAlert(code, None, message) for code, message in config_errors.items())
        for report in reports.values():
            yield from (DashboardAlert(report.name, None, warning) for warning in report.warnings)
        warnings = collect_sysop_warnings(db, self.installation)
        yield from (DashboardAlert("Warning", None, warning) for warning in warnings)


def _require_ordinary_player(player: Player) -> None:
    if player.sysop:
        raise RequestError(f"{player.handle} is a sysop, so that takes the command line.")


def _load_suggested_players(db: Session, suggestion: MergeSuggestion) -> tuple[Player, Player]:
    """Return the new and the old player. Raise `RequestError` if `suggestion` is outdated."""
    if suggestion not in list_merge_suggestions(db):
        raise RequestError("One of those players has just changed, so nothing was done.")
    return get_player(db, suggestion.new_handle), get_player(db, suggestion.old_handle)
