"""Replacement of the deals of a running month, after a wrong clock has published them."""

import secrets
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from doorserver.community.notices import create_notice
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import AuditEntry, DayLeader, Hand, HouseHand, Month, StoredDeal
from doorserver.games.catalogue import get_game_name
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.tournament.deals.storage import store_deals
from doorserver.tournament.months.lifecycle import SECRET_BYTES
from doorserver.tournament.play.moves import rebuild_totals

REDEAL_AUDIT_ACTION = "month redeal"  # its detail is the commitment of the published deals


class RedealPlan(NamedTuple):
    closed_day_count: int  # the leading days, which keep their deals and hands
    kept_hand_count: int
    discarded_hand_count: int

    def describe_effects(self) -> str:
        """Return the sentences that a preview shows before the sysop confirms."""
        sentences = ["Its deals were published, so it gets new ones."]
        if self.closed_day_count:
            sentences.append(
                f"The days up to the {format_ordinal(self.closed_day_count)} keep their"
                f" {format_count(self.kept_hand_count, 'hand')}, and are closed."
            )
        if self.discarded_hand_count:
            sentences.append(
                f"{format_count(self.discarded_hand_count, 'hand')} of today or later will be"
                " thrown away, and can be played again."
            )
        return " ".join(sentences)


def list_published_commitments(db: Session) -> set[str]:
    """Return the commitment of every published month, including those that were dealt again."""
    commitments = set(db.scalars(select(AuditEntry.detail).filter_by(action=REDEAL_AUDIT_ACTION)))
    for month in db.scalars(select(Month)):
        if month.is_published and month.commitment:
            commitments.add(month.commitment)
    return commitments


def plan_redeal(db: Session, month: Month, now: datetime) -> RedealPlan:
    """Plan to keep the days of `month` up to the last one that has a hand and ended by `now`."""
    count_query = select(Hand.day, func.count()).filter_by(month_id=month.id).group_by(Hand.day)
    hand_counts = dict(db.execute(count_query).all())
    past_days = [day for day in hand_counts if month.get_day_start(day + 1) <= now]
    closed_day_count = max(past_days, default=0)
    if now >= month.ends_at:
        closed_day_count = month.day_count  # an ended month is never shuffled
    kept_hand_count = sum(hand_counts[day] for day in past_days)
    return RedealPlan(
        closed_day_count, kept_hand_count, sum(hand_counts.values()) - kept_hand_count
    )


def redeal_month(db: Session, month: Month, now: datetime) -> None:
    """Replace `month` with an unsealed month that has a new secret, as `plan_redeal` says.

    Maintenance then shuffles the missing deals. The new row has a new id, because running servers
    cache deals by month id.
    """
    closed_day_count = plan_redeal(db, month, now).closed_day_count
    player_ids = db.scalars(select(Hand.player_id).filter_by(month_id=month.id).distinct()).all()
    record_audit_entry(db, now, REDEAL_AUDIT_ACTION, month.commitment or "")
    successor = _insert_successor(db, month, closed_day_count)
    db.execute(
        update(StoredDeal)
        .filter_by(month_id=month.id, former_secret=None)
        .values(former_secret=month.secret)
    )
    is_open = Hand.finished_at.is_(None) | (Hand.finished_at == month.closes_at)
    db.execute(update(Hand).where(Hand.month_id == month.id, is_open).values(finished_at=now))
    for model in (StoredDeal, Hand, HouseHand, DayLeader):
        statement = update(model).where(model.month_id == month.id, model.day <= closed_day_count)
        db.execute(statement.values(month_id=successor.id))
    # Not left to ON DELETE CASCADE, because a restore runs with foreign keys disabled.
    for table in Month.metadata.sorted_tables:
        if "month_id" in table.c:
            db.execute(delete(table).where(table.c.month_id == month.id))
    db.execute(delete(Month).filter_by(id=month.id))
    store_deals(db, successor.id, {})  # sets the commitment if every day is closed
    game_name = get_game_name(month.game)
    notice_text = f"A wrong clock published the {game_name} deals of {month.first_day:%B}."
    if closed_day_count:
        notice_text += f" The days up to the {format_ordinal(closed_day_count)} are final."
    notice_text += " The days still to be played have new deals, and start afresh."
    for player_id in player_ids:
        rebuild_totals(db, successor.id, player_id)
        create_notice(db, now, player_id, notice_text, urgent=True)


def _insert_successor(db: Session, month: Month, closed_day_count: int) -> Month:
    successor = Month(
        game=month.game,
        first_day=month.first_day,
        secret=secrets.token_hex(SECRET_BYTES),
        hands_per_day=month.hands_per_day,
        free_hands_per_day=month.free_hands_per_day,
        champ_bonus=month.champ_bonus,
        policy=month.policy,
        variant=month.variant,
        timezone=month.timezone,
        closed_day_count=closed_day_count,
    )
    # Release the unique key (game, first_day), without changing the loaded `month`.
    release_key = update(Month).filter_by(id=month.id).values(game="")
    db.execute(release_key, execution_options={"synchronize_session": False})
    db.add(successor)
    db.flush()
    return successor
