"""The content of each game's bulletins, independent of the file format."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy.orm import Session

from doorserver.services.score_reports import MonthScores, read_month_scores
from doorserver.tournament.months.finalization import MonthWinner, read_hall_of_fame
from doorserver.tournament.months.lifecycle import Tournament, find_month, get_previous_month_start
from doorserver.tournament.standings import tables
from doorserver.tournament.standings.tables import ScoreTable
from doorserver.utils.month_formats import format_iso_month, format_month

# Keyed by the bulletin's kind, which is the last part of its file stem.
BULLETIN_TITLES = {
    "standings": tables.STANDINGS_TITLE,
    "champs": tables.CHAMPS_TITLE,
    "last-month": "Last month",
    "hall-of-fame": tables.HALL_OF_FAME_TITLE,
}

_STANDINGS_COLUMN_WIDTHS = (5, 30, 10, 10, 10)
_WINNER_COLUMN_WIDTHS = (18, 39, 12)


class BulletinContent(NamedTuple):
    caption: str
    report: Mapping[str, Any]  # the scores in the JSON file
    build_table: Callable[[], ScoreTable]  # deferred, since an unchanged bulletin needs no table
    column_widths: Sequence[int]  # in characters, for the terminal formats


class Bulletin(NamedTuple):
    kind: str  # a key of `BULLETIN_TITLES`
    game_code: str
    game_name: str
    board_name: str
    date: date
    content: BulletinContent

    @property
    def file_stem(self) -> str:
        return f"{self.game_code}-{self.kind}"

    @property
    def title(self) -> str:
        return BULLETIN_TITLES[self.kind]

    @property
    def json_data(self) -> dict[str, Any]:
        return {"board": self.board_name, "date": self.date.isoformat(), **self.content.report}


def load_bulletins(
    db: Session, tournament: Tournament, board_name: str, now: datetime
) -> list[Bulletin]:
    """Return the bulletins of `tournament` at `now`, one for each key of `BULLETIN_TITLES`."""
    game = tournament.game
    current_scores = read_month_scores(db, tournament, None, now)
    previous_start = get_previous_month_start(current_scores.first_day)
    if find_month(db, game.code, previous_start):
        previous_scores = read_month_scores(db, tournament, previous_start, now)
    else:  # the server did not run during that month
        previous_scores = MonthScores(game.code, previous_start, is_sealed=True)
    content_by_kind = {
        "standings": _build_standings_content(current_scores),
        "champs": _build_champs_content(current_scores),
        "last-month": _build_standings_content(previous_scores),
        "hall-of-fame": _build_hall_of_fame_content(game.code, read_hall_of_fame(db, game.code)),
    }
    today = now.astimezone(ZoneInfo(tournament.timezone)).date()
    return [
        Bulletin(kind, game.code, game.name, board_name, today, content)
        for kind, content in content_by_kind.items()
    ]


def _build_standings_content(scores: MonthScores) -> BulletinContent:
    def build_table() -> ScoreTable:
        table = tables.build_standings_table(scores.standings, len(scores.standings))
        return tables.add_month_status(table, scores.is_sealed)

    caption = format_month(scores.first_day)
    return BulletinContent(caption, scores.build_report(), build_table, _STANDINGS_COLUMN_WIDTHS)


def _build_champs_content(scores: MonthScores) -> BulletinContent:
    def build_table() -> ScoreTable:
        return _highlight_best_rows(tables.build_champs_table(scores.champs, _format_aligned_day))

    report = dict(scores._replace(standings=()).build_report())
    del report["standings"]
    caption = format_month(scores.first_day)
    return BulletinContent(caption, report, build_table, _WINNER_COLUMN_WIDTHS)


def _build_hall_of_fame_content(game_code: str, winners: list[MonthWinner]) -> BulletinContent:
    def build_table() -> ScoreTable:
        table = _highlight_best_rows(tables.build_hall_of_fame_table(winners, format_month))
        return table._replace(empty_text="Win a month, and be the first.")

    winner_reports = [
        {
            "month": format_iso_month(winner.first_day),
            "player": winner.player,
            "total": winner.total,
        }
        for winner in winners
    ]
    report = {"game": game_code, "winners": winner_reports}
    return BulletinContent("Every month's winner", report, build_table, _WINNER_COLUMN_WIDTHS)


def _highlight_best_rows(table: ScoreTable) -> ScoreTable:
    """Return the unranked `table` with a gold medal on each row that has the highest score."""
    best_score = max((row.score for row in table.rows), default=0)
    rows = [
        row._replace(medal=tables.GOLD_MEDAL) if row.score == best_score else row
        for row in table.rows
    ]
    return table._replace(rows=rows)


def _format_aligned_day(day: date) -> str:
    return f"{day:%a} {day.day:2} {day:%b}"
