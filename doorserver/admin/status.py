"""The board's status report and audit log."""

import asyncio
import shlex
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from doorserver import __version__
from doorserver.accounts.addresses import list_active_bans
from doorserver.accounts.merge_suggestions import MergeSuggestion, list_merge_suggestions
from doorserver.community.calls import count_online_calls, list_running_nodes
from doorserver.db.change_monitor import ListenError, check_listening, format_polling_warning
from doorserver.db.database import Database
from doorserver.db.models import AuditEntry, Hand, MonthScore, Player, PlayerStatus, SysopNote
from doorserver.hosting.lobby_doors import validate_lobby_codes
from doorserver.hosting.records import list_failed_doors
from doorserver.maintenance.health_checks import collect_sysop_warnings
from doorserver.maintenance.jobs import find_months_to_shuffle
from doorserver.services.installation import Installation
from doorserver.tournament.deals.storage import get_shuffle_progress
from doorserver.tournament.months.finalization import list_months_to_seal
from doorserver.tournament.months.lifecycle import Tournament, find_current_month
from doorserver.tournament.play.replay import iter_unreplayable_hand_warnings
from doorserver.tournament.registration import get_registration


def build_board_status(db: Session, installation: Installation) -> dict[str, Any]:
    now = installation.clock()
    validate_lobby_codes(installation.settings)
    registration = get_registration(db)
    due_months = list_months_to_seal(db, now) or find_months_to_shuffle(db, installation, now)
    changes, polling_warnings = _check_change_delivery(installation.database)
    return {
        "board": installation.settings.board.name,
        "version": __version__,
        "data_directory": str(installation.settings.data_dir),
        "database": str(installation.database),
        "changes": changes,
        "timezone": installation.settings.board.timezone,
        "registered": registration and {"bbs": registration.bbs, "sysop": registration.sysop},
        "servers": sum(node.command == "serve" for node in list_running_nodes(db, now)),
        "online": count_online_calls(db, now),
        "players": _count_matching_rows(db, Player.status != PlayerStatus.DELETED),
        "awaiting_approval": _count_matching_rows(db, Player.status == PlayerStatus.PENDING),
        "unread_notes": _count_matching_rows(db, ~SysopNote.read),
        "address_bans": len(list_active_bans(db, now)),
        "maintenance_due": bool(due_months),
        "warnings": [
            *polling_warnings,
            *collect_sysop_warnings(db, installation),
            *iter_unreplayable_hand_warnings(db, installation.enabled_tournaments),
            *map(_format_merge_suggestion, list_merge_suggestions(db)),
            *(f"Hosted door {state.door}: {state.failure}" for state in list_failed_doors(db)),
        ],
        "games": [
            _build_game_status(db, tournament, now)
            for tournament in installation.enabled_tournaments.values()
        ],
    }


def list_audit_entries(db: Session, player_id: int | None, limit: int) -> list[dict[str, Any]]:
    """Return the latest `limit` entries, oldest first, only for `player_id` if it is given."""
    query = select(AuditEntry, Player.handle).outerjoin(Player).order_by(AuditEntry.id.desc())
    if player_id is not None:
        query = query.where(AuditEntry.player_id == player_id)
    return [
        {
            "at": entry.created_at,
            "by": entry.actor,
            "action": entry.action,
            "player": handle,
            "detail": entry.detail,
        }
        for entry, handle in reversed(db.execute(query.limit(limit)).all())
    ]


def _check_change_delivery(database: Database) -> tuple[str | None, list[str]]:
    """Return "pushed" or "polled", or None on SQLite, and any warning that gives the cause."""
    if database.backend_name == "sqlite":
        return None, []
    try:
        asyncio.run(check_listening(database))
    except ListenError as error:
        return "polled", [format_polling_warning(error)]
    return "pushed", []


def _format_merge_suggestion(suggestion: MergeSuggestion) -> str:
    handles = [suggestion.new_handle, suggestion.old_handle]
    if any(handle.startswith("-") for handle in handles):
        handles.insert(0, "--")
    status = "" if suggestion.old_status == PlayerStatus.ACTIVE else f" ({suggestion.old_status})"
    return (
        f"{suggestion.new_handle} is a new player with the same {suggestion.evidence} as"
        f" {suggestion.old_handle}{status}. If they are one person, run:"
        f" doorserver user merge {shlex.join(handles)}"
    )


def _build_game_status(db: Session, tournament: Tournament, now: datetime) -> dict[str, Any]:
    first_day, month = find_current_month(db, tournament, now)
    shuffled_count, deal_count = get_shuffle_progress(db, tournament, now)
    return {
        "game": tournament.game.code,
        "month": f"{first_day:%Y-%m}",
        "commitment": month.commitment if month else None,
        "deals_shuffled": shuffled_count,
        "deals": deal_count,
        "players": _count_matching_rows(db, MonthScore.month_id == month.id) if month else 0,
        "hands": _count_matching_rows(db, Hand.month_id == month.id) if month else 0,
    }


def _count_matching_rows(db: Session, condition: ColumnElement[bool]) -> int:
    return db.scalar(select(func.count()).where(condition)) or 0
