"""A month's standings and Champs, in the JSON format that the CLI, bulletins and web share."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple, TypedDict

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.db.models import Month
from doorserver.services.installation import Installation
from doorserver.tournament.months.lifecycle import Tournament, find_current_month, find_month
from doorserver.tournament.standings.ranking import Champ, Standing, read_month_standings
from doorserver.utils.errors import RequestError
from doorserver.utils.month_formats import format_iso_month


class StandingRow(TypedDict):
    rank: int
    player: str
    points: int
    bonus: int
    total: int


class ChampRow(TypedDict):
    date: str
    player: str
    points: int


class ScoresReport(TypedDict):
    game: str
    month: str
    sealed: bool
    standings: list[StandingRow]
    champs: list[ChampRow]


class MonthScores(NamedTuple):
    """The complete standings and Champs of one month of one game."""

    game_code: str
    first_day: date
    is_sealed: bool
    standings: Sequence[Standing] = ()
    champs: Sequence[Champ] = ()

    def build_report(self) -> ScoresReport:
        return ScoresReport(
            game=self.game_code,
            month=format_iso_month(self.first_day),
            sealed=self.is_sealed,
            standings=[
                StandingRow(
                    rank=standing.rank,
                    player=standing.player,
                    points=standing.points,
                    bonus=standing.bonus,
                    total=standing.total,
                )
                for standing in self.standings
            ],
            champs=[
                ChampRow(date=champ.date.isoformat(), player=champ.player, points=champ.points)
                for champ in self.champs
            ],
        )


def read_month_scores(
    db: Session, tournament: Tournament, requested_month: date | None, now: datetime
) -> MonthScores:
    """Read the scores of the month whose first day is `requested_month`.

    None selects the current month, which has no scores until it is shuffled. Raise
    `RequestError` for any other month that does not exist.
    """
    first_day, month = find_current_month(db, tournament, now)
    if requested_month and requested_month != first_day:
        first_day = requested_month
        month = require_month(db, tournament, requested_month)
    scores = MonthScores(tournament.game.code, first_day, bool(month and month.sealed_at))
    if month is None or not month.commitment:
        return scores
    standings = read_month_standings(db, month, now)
    return scores._replace(standings=standings.get_page(), champs=list(standings.champs.values()))


def build_scores_report(
    db: Session, tournament: Tournament, requested_month: date | None, now: datetime
) -> ScoresReport:
    """Return the result of `read_month_scores` in its JSON-serializable form."""
    return read_month_scores(db, tournament, requested_month, now).build_report()


def require_month(db: Session, tournament: Tournament, first_day: date) -> Month:
    """Return the month starting on `first_day`, or raise `RequestError` naming the nearest one."""
    game = tournament.game
    if month := find_month(db, game.code, first_day):
        return month
    first_days = db.scalars(select(Month.first_day).where(Month.game == game.code)).all()
    hint = "It has none yet: `doorserver maintain` shuffles this one."
    if first_days:
        nearest_day = min(first_days, key=lambda day: abs(day - first_day))
        hint = f"Did you mean {format_iso_month(nearest_day)}?"
    raise RequestError(f"{game.name} has no month {format_iso_month(first_day)}. {hint}")


def select_months(
    db: Session, installation: Installation, game: str | None, first_day: date | None
) -> list[Month]:
    """Return the months starting on `first_day`, for `game` or, if it is None, for every game.

    If `first_day` is None, return the current months that exist. Raise `RequestError` if
    `first_day` is not in the current month and no selected game has that month.
    """
    tournaments = installation.select_tournaments(game)
    current_months = [
        find_current_month(db, tournament, installation.clock()) for tournament in tournaments
    ]
    if first_day is None or all(day == first_day for day, _ in current_months):
        return [month for _, month in current_months if month]
    months = [find_month(db, tournament.game.code, first_day) for tournament in tournaments]
    return [month for month in months if month] or [require_month(db, tournaments[0], first_day)]
