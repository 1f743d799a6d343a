"""Voiding of hands, and the changes to totals and Champs that follow from it."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from doorserver.db.locks import require_exclusive_lock
from doorserver.db.models import DayLeader, Disqualification, Hand, Month
from doorserver.games.catalogue import get_game_name
from doorserver.tournament.play.moves import rebuild_totals
from doorserver.tournament.standings.champ_notices import notify_overtaken_champ


def mark_hands_void(hands: Sequence[Hand], month: Month, now: datetime, reason: str) -> None:
    for hand in hands:
        hand.void_reason = reason
        hand.finished_at = hand.finished_at or min(now, month.closes_at)


def void_disqualified_hands(db: Session, now: datetime, player_id: int) -> int:
    """Void a player's hands in each unsealed month that excludes them. Return the number voided."""
    months_query = (
        select(Month, Disqualification.reason)
        .join(Disqualification, Disqualification.first_day == Month.first_day)
        .where(Disqualification.player_id == player_id, Month.sealed_at.is_(None))
    )
    voided_count = 0
    for month, reason in db.execute(months_query).all():
        hands_query = select(Hand).filter_by(
            player_id=player_id, month_id=month.id, void_reason=None
        )
        if hands := db.scalars(hands_query).all():
            require_exclusive_lock(db.connection())
            mark_hands_void(hands, month, now, f"Disqualified for the month. {reason}")
            for hand in hands:
                hand.disqualified = True
            reassign_champ_days(db, now, month, player_id)
            voided_count += len(hands)
    return voided_count


def reassign_champ_days(db: Session, now: datetime, month: Month, player_id: int) -> None:
    """Rebuild a player's totals and recompute the Champ of each day that they led.

    Call this after a bulk change to their hands. They get no notice for the days that they lose.
    """
    rebuild_totals(db, month.id, player_id)
    is_led_by_player = (DayLeader.month_id == month.id) & (DayLeader.player_id == player_id)
    days = db.scalars(select(DayLeader.day).where(is_led_by_player)).all()
    db.execute(delete(DayLeader).where(is_led_by_player))
    for day in days:
        notify_overtaken_champ(db, now, get_game_name(month.game), month, day)
