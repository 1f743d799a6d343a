"""Sealing of ended months, deletion of reset months, and the hall of fame.

Large writes run in batches, so that they do not block play.
"""

from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from doorserver.community.notices import create_notice
from doorserver.db.database import Database
from doorserver.db.models import DayScore, Hand, Month, MonthScore, Notice, Player, Winner
from doorserver.games.catalogue import get_game_name
from doorserver.tournament.standings.ranking import Standing, read_month_standings

RESET_BATCH_PLAYERS = 10
SEAL_BATCH_HANDS = 500


class MonthWinner(NamedTuple):
    first_day: date
    player_id: int
    player: str
    total: int


def delete_reset_month(
    database: Database, game_name: str, month: Month, notice_text: str = ""
) -> None:
    """Delete `month`, and send `notice_text` or a default notice to each of its players.

    Each player gets exactly one notice, even after concurrent or interrupted runs.
    """
    default_text = (
        f"The sysop has started {month.first_day:%B} again in {game_name}, with new deals."
    )
    batch_query = (
        select(Hand.player_id).filter_by(month_id=month.id).distinct().limit(RESET_BATCH_PLAYERS)
    )

    def delete_batch(db: Session) -> bool:
        player_ids = db.scalars(batch_query).all()
        for table in (Hand, DayScore, MonthScore):
            db.execute(
                delete(table).where(table.month_id == month.id, table.player_id.in_(player_ids))
            )
        for player_id in player_ids:
            create_notice(
                db,
                month.reset_at or month.ends_at,
                player_id,
                notice_text or default_text,
                urgent=True,
            )
        if not player_ids:
            db.execute(delete(Month).where(Month.id == month.id))
        return bool(player_ids)

    database.write_in_batches(delete_batch)


def list_months_to_seal(db: Session, now: datetime) -> list[Month]:
    unsealed = select(Month).where(Month.sealed_at.is_(None)).order_by(Month.first_day, Month.game)
    return [month for month in db.scalars(unsealed) if now >= month.closes_at]


def list_months_to_publish(db: Session, now: datetime) -> list[Month]:
    """Return the withheld months whose sealing is no longer suspect at `now`."""
    withheld_months = db.scalars(select(Month).where(Month.withheld).order_by(Month.id))
    return [month for month in withheld_months if not month.should_withhold(now)]


def compute_winners(db: Session, month: Month, now: datetime) -> list[Standing]:
    contenders = read_month_standings(db, month, now, contenders_only=True).get_page()
    return [row for row in contenders if row.rank == 1 and row.total > 0]


def seal_month(database: Database, month: Month, now: datetime) -> list[Standing] | None:
    """Finalize the results of `month`, and return its winners.

    Return None if it has not closed yet, or is already sealed, reset or deleted. Hands still open
    are stored as finished at `month.closes_at`, `SEAL_BATCH_HANDS` at a time.
    """
    if now < month.closes_at:
        return None
    is_open = (Hand.month_id == month.id) & Hand.finished_at.is_(None)
    # An exclusive write waits for hands being dealt, whose ids may commit out of order.
    with database.write() as db:
        max_hand_id = db.scalar(select(func.max(Hand.id))) or 0
    with database.read() as db:
        open_hand_ids = list(db.scalars(select(Hand.id).where(is_open)))

    def close_batch(db: Session) -> bool:
        _close_hands(db, month, open_hand_ids[:SEAL_BATCH_HANDS], now)
        del open_hand_ids[:SEAL_BATCH_HANDS]
        return len(open_hand_ids) > SEAL_BATCH_HANDS

    if len(open_hand_ids) > SEAL_BATCH_HANDS:
        database.write_in_batches(close_batch)
    with database.write() as db:
        stored_month = db.get(Month, month.id)
        if stored_month is None or stored_month.sealed_at or stored_month.reset_at:
            return None
        # A server whose clock is behind may have dealt more hands since `max_hand_id` was read.
        new_hands = db.execute(select(Hand.id, Hand.month_id).where(Hand.id > max_hand_id))
        open_hand_ids[:0] = [hand_id for hand_id, month_id in new_hands if month_id == month.id]
        while open_hand_ids:
            close_batch(db)
        stored_month.sealed_at = now
        stored_month.withheld = stored_month.should_withhold(now)
        winners = compute_winners(db, stored_month, now)
        db.add_all(
            Winner(month_id=month.id, player_id=winner.player_id, total=winner.total)
            for winner in winners
        )
        return winners


def _close_hands(db: Session, month: Month, hand_ids: list[int], now: datetime) -> None:
    """Finish those of `hand_ids` that are still open, and tell each one's player."""
    is_open = Hand.id.in_(hand_ids) & Hand.finished_at.is_(None)
    hands = select(Hand.player_id, Hand.points).where(is_open, Hand.void_reason.is_(None))
    reason = (
        f"{month.first_day:%B} is over, so your open hand of {get_game_name(month.game)} was closed"
    )
    # One statement and no events, since `create_notice` would take two statements for each hand.
    notices = [
        {
            "player_id": player_id,
            "created_at": now,
            "text": f"{reason} at its score of {points:,}.",
            "urgent": False,
        }
        for player_id, points in db.execute(hands)
    ]
    if notices:
        db.execute(insert(Notice), notices)
    db.connection().execute(update(Hand).where(is_open).values(finished_at=month.closes_at))


def read_hall_of_fame(db: Session, game: str) -> list[MonthWinner]:
    """Return the winners of all months of `game`, newest first."""
    query = (
        select(Month.first_day, Player.id, Player.handle, Winner.total)
        .select_from(Winner)
        .join(Month)
        .join(Player)
        .where(Month.game == game)
        .order_by(Month.first_day.desc(), Player.id)
    )
    return [MonthWinner(*row) for row in db.execute(query)]
