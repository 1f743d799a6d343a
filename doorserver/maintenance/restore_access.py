"""What a restore carries over from the database that it replaces, so that no access is revived.

This covers bans, secrets, privileges, published deals, and the user numbers and aliases that doors
have seen.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Executable, delete, func, select, update
from sqlalchemy.orm import Session

from doorserver.accounts.players import get_player_level
from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.models import (
    AuditEntry,
    Ban,
    Base,
    Board,
    DoorAlias,
    Identity,
    Invite,
    Month,
    Player,
    PlayerStatus,
    SignIn,
)
from doorserver.db.urls import build_sqlite_url
from doorserver.games.catalogue import get_game_name
from doorserver.hosting.records import read_alias_ledger, read_door_states
from doorserver.maintenance.backup_verification import VerifiedBackup
from doorserver.maintenance.restore_access_writes import (
    copy_door_closure,
    execute_audited,
    execute_statement,
    insert_alias,
    insert_banned_player,
    merge_row,
    redeal_restored_month,
    retire_alias,
)
from doorserver.services.backup_directory import find_newest_database_backup
from doorserver.services.installation import open_database, require_existing_database
from doorserver.settings import Settings
from doorserver.terminal.text import format_count
from doorserver.tournament.months.redealing import list_published_commitments, plan_redeal
from doorserver.utils.clock import EPOCH
from doorserver.utils.errors import DoorserverError

# The attributes that authenticate a player or a board. Their newer values are kept.
PLAYER_SECRET_ATTRIBUTES = ("password_hash",)
# A ban and a deletion also clear these.
SECONDARY_CREDENTIAL_ATTRIBUTES = ("recovery_code_hash", "is_recovery_code_unconfirmed", "ssh_keys")
BOARD_SECRET_ATTRIBUTES = ("secret_hash", "allow")
_MAX_LISTED_NAMES = 10


class AccessChange(NamedTuple):
    """One change to the restored data."""

    summary: str | None  # the preview's heading for changes of this kind, if it lists them
    name: str  # the player, board or address that it affects
    apply: Callable[[Session], object]


def plan_access_changes(
    backup: VerifiedBackup, settings: Settings, now: datetime
) -> list[AccessChange]:
    """Compare `backup` with the board's database, or if that is lost, with its newest backup."""
    with suppress(DoorserverError):
        require_existing_database(settings)
        with open_database(settings) as database:
            if (changes := _compare_databases(database, backup.database, now)) is not None:
                return changes
    newest = find_newest_database_backup(settings, now)
    backup_time = (backup.archive and backup.archive.created_at) or EPOCH
    if newest and newest.created_at >= backup_time:
        with (
            suppress(DoorserverError),
            closing(Database(build_sqlite_url(newest.path))) as database,
        ):
            return _compare_databases(database, backup.database, now) or []
    return []


def describe_access_changes(changes: list[AccessChange]) -> list[str]:
    """Return a sentence for each kind of change in `changes`."""
    lines = ["It ends every browser's sign-in."]
    for summary in dict.fromkeys(change.summary for change in changes if change.summary):
        names = [change.name for change in changes if change.summary == summary]
        if len(names) > _MAX_LISTED_NAMES:
            names[_MAX_LISTED_NAMES:] = [format_count(len(names) - _MAX_LISTED_NAMES, "other")]
        lines.append(f"{summary}: {', '.join(names)}.")
    return lines


def apply_access_changes(
    db: Session, settings: Settings, now: datetime, changes: list[AccessChange]
) -> None:
    """End every sign-in in the restored data, apply `changes`, and retire the ledger's aliases."""
    db.execute(delete(SignIn))
    for change in changes:
        change.apply(db)
        db.flush()
    for number, digest in read_alias_ledger(settings):
        retire_alias(number, digest, now, db)


def _compare_databases(
    database: Database, backup: Database, now: datetime
) -> list[AccessChange] | None:
    """Return the changes, or None if `database` has not been upgraded or has never been used."""
    if schema.get_revision(database) != schema.REVISIONS[-1]:
        return None
    with database.read() as db, backup.read() as backup_db:
        if not any(
            db.scalar(select(func.count()).select_from(table)) for table in (Player, AuditEntry)
        ):
            return None
        comparison = _AccessComparison(db, backup_db, now)
        return [
            *comparison.compare_boards(),
            *comparison.compare_players(),
            *comparison.compare_aliases(),
            *comparison.compare_door_closures(),
            *comparison.compare_bans_and_invites(),
            *comparison.compare_months(),
        ]


class _AccessComparison:
    """A comparison of the replaced data in `db` with the restored data in `backup_db`.

    A row is the same in both if its id and its creation time are, because ids are reused. The
    backup can be the newer one, as when a second restore corrects the first.
    """

    def __init__(self, db: Session, backup_db: Session, now: datetime) -> None:
        self._db = db
        self._backup_db = backup_db
        self._now = now
        self._players = {player.id: player for player in db.scalars(select(Player))}
        self._backup_players = {player.id: player for player in backup_db.scalars(select(Player))}
        self._audit_times = _read_player_audit_times(db)
        self._backup_audit_times = _read_player_audit_times(backup_db)

    def compare_players(self) -> Iterator[AccessChange]:
        for player in self._players.values():
            if backup_player := self._find_backup_player(player):
                yield from self._compare_player(player, backup_player)
            if self._is_banned(player):
                # With the present identities, since a board's caller may have a new alias.
                identities = self._db.execute(
                    select(Identity, Board).join(Board).where(Identity.player_id == player.id)
                ).all()
                player_id = backup_player.id if backup_player else None
                apply = partial(insert_banned_player, player, player_id, list(identities))
                summary = None if backup_player else "These players stay banned"
                yield AccessChange(summary, player.handle, apply)

    def compare_boards(self) -> Iterator[AccessChange]:
        last_change = select(func.max(AuditEntry.created_at)).where(
            AuditEntry.action.startswith("board ")
        )
        is_backup_newer = (self._backup_db.scalar(last_change) or EPOCH) > (
            self._db.scalar(last_change) or EPOCH
        )
        for board in self._db.scalars(select(Board)):
            backup_board = self._backup_db.get(Board, board.id)
            if (
                backup_board is None
                or backup_board.added_at != board.added_at
                or backup_board.removed_at
            ):
                continue
            values = _find_changed_values(
                board, backup_board, ("removed_at", *BOARD_SECRET_ATTRIBUTES)
            )
            if values and (board.removed_at or not is_backup_newer):
                summary = "These boards keep their present secret and addresses"
                if board.removed_at:
                    summary = "These boards stay removed"
                statement = update(Board).filter_by(id=board.id).values(values)
                apply = partial(execute_audited, statement, self._now, "board set", board.tag, None)
                yield AccessChange(summary, board.tag, apply)

    def compare_aliases(self) -> Iterator[AccessChange]:
        backup_aliases = set(self._backup_db.execute(select(DoorAlias.number, DoorAlias.digest)))
        for alias in self._db.scalars(select(DoorAlias).order_by(DoorAlias.number)):
            if (alias.number, alias.digest) not in backup_aliases:
                has_owner = alias.name and self._find_backup_player(self._players[alias.player_id])
                apply = partial(insert_alias, alias, self._now)
                if not has_owner:
                    apply = partial(retire_alias, alias.number, alias.digest, self._now)
                yield AccessChange(None, alias.name, apply)

    def compare_door_closures(self) -> Iterator[AccessChange]:
        backup_states = read_door_states(self._backup_db)
        for code, state in read_door_states(self._db).items():
            was_open = code not in backup_states or backup_states[code].closed_reason is None
            if was_open and state.closed_reason is not None:
                yield AccessChange(
                    "These doors stay closed", code, partial(copy_door_closure, state)
                )

    def compare_bans_and_invites(self) -> Iterator[AccessChange]:
        for ban in self._db.scalars(select(Ban)):
            backup_ban = self._backup_db.get(Ban, ban.network)
            if backup_ban is None or _is_ban_longer(ban, backup_ban):
                apply = partial(merge_row, ban)
                yield AccessChange("These addresses stay banned", ban.network, apply)
        if not any(map(self._find_backup_player, self._players.values())) and self._backup_players:
            return  # an unrelated board, in which the backup's invites never existed
        for backup_invite in self._backup_db.scalars(select(Invite)):
            invite = self._db.get(Invite, backup_invite.code)
            is_this_invite = Invite.code == backup_invite.code
            statement: Executable = delete(Invite).where(is_this_invite)
            if invite:
                statement = update(Invite).where(is_this_invite).values(uses_left=invite.uses_left)
            if invite is None or invite.uses_left < backup_invite.uses_left:
                apply = partial(execute_statement, statement)
                yield AccessChange(
                    "These invitations stay used or revoked", backup_invite.code, apply
                )

    def compare_months(self) -> Iterator[AccessChange]:
        published_commitments = list_published_commitments(self._db)
        for month in self._backup_db.scalars(select(Month)):
            if month.commitment in published_commitments and self._now < month.ends_at:
                effects = plan_redeal(self._backup_db, month, self._now).describe_effects()
                name = f"{get_game_name(month.game)} {month.label}"
                apply = partial(redeal_restored_month, month.id, self._now)
                yield AccessChange(f"A wrong clock sealed {name}", effects.rstrip("."), apply)

    def _compare_player(self, player: Player, backup_player: Player) -> Iterator[AccessChange]:
        if backup_player.status == PlayerStatus.DELETED:
            return
        values_by_summary: dict[str, dict[str, Any]] = {}
        is_erased = player.status == PlayerStatus.DELETED and not player.merged_into
        if backup_player.status != PlayerStatus.BANNED:
            # A restore can then still undo a mistaken deletion, with `user unban`.
            if is_erased:
                summary = "These deleted players return, but banned"
                values_by_summary[summary] = {"status": PlayerStatus.BANNED}
            elif self._is_banned(self._players.get(player.merged_into or 0, player)):
                values_by_summary["These players stay banned"] = {"status": PlayerStatus.BANNED}
        is_current = not self._is_backup_player_newer(player, backup_player)
        if is_current or player.status in (PlayerStatus.BANNED, PlayerStatus.DELETED):
            summary = "These players keep their present recovery code and SSH keys"
            values_by_summary[summary] = _find_changed_values(
                player, backup_player, SECONDARY_CREDENTIAL_ATTRIBUTES
            )
        if is_current and not is_erased:
            secrets = _find_changed_values(player, backup_player, PLAYER_SECRET_ATTRIBUTES)
            values_by_summary["These players keep their present password"] = secrets
        if backup_player.sysop and not player.sysop:
            values_by_summary["These players stay without the sysop's menu"] = {"sysop": False}
        if not is_erased and get_player_level(player) < get_player_level(backup_player):
            values_by_summary["These players keep their lower level"] = {"level": player.level}
        if player.muted and not backup_player.muted:
            values_by_summary["These players stay muted"] = {"muted": True}
        for summary, values in values_by_summary.items():
            if values:
                statement = update(Player).filter_by(id=player.id).values(values)
                detail = f"kept the later value of {', '.join(values)}"
                apply = partial(execute_audited, statement, self._now, "restore", detail, player.id)
                yield AccessChange(summary, backup_player.handle, apply)

    def _find_backup_player(self, player: Player) -> Player | None:
        backup_player = self._backup_players.get(player.id)
        if backup_player is None or backup_player.joined_at == player.joined_at:
            return backup_player
        # Deletion sets `joined_at` to its own time. A retired alias's row has no audit entry.
        was_deleted = player.status == PlayerStatus.DELETED and player.id in self._audit_times
        return backup_player if was_deleted and backup_player.joined_at < player.joined_at else None

    def _is_backup_player_newer(self, player: Player, backup_player: Player) -> bool:
        """Compare the last events that can change a secret: a call, or an action of the sysop."""
        changed_at = max(player.last_call_at or EPOCH, self._audit_times.get(player.id, EPOCH))
        backup_changed_at = max(
            backup_player.last_call_at or EPOCH, self._backup_audit_times.get(player.id, EPOCH)
        )
        return changed_at < backup_changed_at <= self._now

    @staticmethod
    def _is_banned(player: Player) -> bool:
        return player.status == PlayerStatus.BANNED


def _read_player_audit_times(db: Session) -> dict[int | None, datetime]:
    """Return the time of each player's latest audit entry, by player id."""
    query = select(AuditEntry.player_id, func.max(AuditEntry.created_at))
    return dict(db.execute(query.group_by(AuditEntry.player_id)).all())


def _find_changed_values(row: Base, backup_row: Base, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: getattr(row, name) for name in names}
    return {name: value for name, value in values.items() if value != getattr(backup_row, name)}


def _is_ban_longer(ban: Ban, other_ban: Ban) -> bool:
    if other_ban.expires_at is None:
        return False
    return ban.expires_at is None or ban.expires_at > other_ban.expires_at
