"""Creation and lookup of tournament months, and detection of a wrong system clock."""

import secrets
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from doorserver.db.models import Hand, Month
from doorserver.games.catalogue import AnyGame
from doorserver.settings import TournamentSettings
from doorserver.utils.clock import EARLIEST_VALID_TIME

SECRET_BYTES = 32

SEALED_EARLY_MESSAGE = "A wrong clock closed this month. The sysop can run: doorserver month reopen"

MONTH_HAS_HANDS = select(Hand.id).where(Hand.month_id == Month.id).exists()

_MONTHS_SINCE_QUERY = select(Month).where(
    Month.game == bindparam("game"), Month.first_day >= bindparam("since")
)


@dataclass(eq=False)
class Tournament:
    """A game with its current settings. Each month stores its own copy of `month_settings`."""

    game: AnyGame
    settings: TournamentSettings  # replaced by a reload
    timezone: str

    @property
    def has_house(self) -> bool:
        return self.settings.house and self.game.house is not None

    @property
    def month_settings(self) -> dict[str, int | str]:
        """The settings that are fixed when a month is created, by `Month` column name."""
        return {
            "hands_per_day": self.settings.hands_per_day,
            "free_hands_per_day": self.settings.free_hands_per_day,
            "champ_bonus": self.settings.champ_bonus,
            "policy": self.settings.deals,
            "timezone": self.timezone,
        }


def get_next_month_start(first_day: date) -> date:
    return (first_day + timedelta(days=31)).replace(day=1)


def get_previous_month_start(first_day: date) -> date:
    return (first_day - timedelta(days=1)).replace(day=1)


def find_month(db: Session, game: str, first_day: date) -> Month | None:
    return db.scalar(select(Month).where(Month.game == game, Month.first_day == first_day))


def find_current_month(
    db: Session, tournament: Tournament, now: datetime
) -> tuple[date, Month | None]:
    """Return the first day of the month running at `now`, and its row if one exists.

    A month ends in its stored time zone, which may differ from the board's current one, so the
    adjacent months are candidates too.
    """
    local_month_start = now.astimezone(ZoneInfo(tournament.timezone)).date().replace(day=1)
    recent_months = db.scalars(
        _MONTHS_SINCE_QUERY,
        {"game": tournament.game.code, "since": get_previous_month_start(local_month_start)},
    )
    months = {month.first_day: month for month in recent_months}
    for first_day in (get_previous_month_start(local_month_start), local_month_start):
        month = months.get(first_day)
        if (now < month.ends_at) if month else (first_day == local_month_start):
            return first_day, month
    return get_next_month_start(local_month_start), months.get(
        get_next_month_start(local_month_start)
    )


def find_ready_month(db: Session, tournament: Tournament, now: datetime) -> Month | None:
    """Return the current month if all its deals are stored, otherwise None."""
    _, month = find_current_month(db, tournament, now)
    return month if month and month.commitment else None


def get_or_create_month(db: Session, tournament: Tournament, first_day: date) -> Month:
    """Return the month starting on `first_day`, creating it with a new secret if necessary.

    The secret and the stored settings determine all its deals.
    """
    game = tournament.game
    month = find_month(db, game.code, first_day)
    if month is None:
        month = Month(
            game=game.code,
            first_day=first_day,
            secret=secrets.token_hex(SECRET_BYTES),
            variant=game.rules.variant(tournament.settings.deals),
            commitment=None,
            sealed_at=None,
            **tournament.month_settings,
        )
        db.add(month)
        db.flush()
    return month


def apply_changed_month_settings(db: Session, tournament: Tournament, now: datetime) -> list[str]:
    """Delete unplayed months with outdated settings, so that they are shuffled again.

    Return one message per outdated month: that it is reshuffled, or when the change takes effect.
    """
    messages = []
    unsealed_months = select(Month).where(
        Month.game == tournament.game.code, Month.sealed_at.is_(None)
    )
    for month in db.scalars(unsealed_months.order_by(Month.first_day)).all():
        changed_names = [
            name
            for name, value in tournament.month_settings.items()
            if getattr(month, name) != value
        ]
        if not changed_names or now >= month.ends_at:
            continue
        names = ", ".join(changed_names).replace("policy", "deals")
        month_name = f"{tournament.game.name} {month.label}"
        if db.scalar(select(Hand.id).where(Hand.month_id == month.id).limit(1)):
            effective_date = get_next_month_start(month.first_day)
            messages.append(
                f"{month_name} is under way, so the change to {names} takes effect on"
                f" {effective_date}."
            )
        else:
            db.delete(month)
            messages.append(
                f"{month_name} is unplayed, so it is reshuffled with the change to {names}."
            )
    return messages


def is_before_first_month(db: Session, now: datetime) -> bool:
    """Return whether `now` precedes `EARLIEST_VALID_TIME` or the first played month.

    No month is shuffled then, since it would be played, sealed and won as if it were real.
    """
    if now < EARLIEST_VALID_TIME:
        return True
    first_month = db.scalar(select(Month).where(MONTH_HAS_HANDS).order_by(Month.first_day).limit(1))
    return first_month is not None and first_month.is_too_far_ahead(now)


def get_shuffle_block_reason(db: Session, now: datetime) -> str | None:
    """Return a message for players if the clock prevents any shuffle, otherwise None."""
    if is_before_first_month(db, now):
        return f"The board's clock is wrong: it says {now:%B %Y}. Please tell the sysop."
    return None
