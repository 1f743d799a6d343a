"""The model of a score table, and the builder of each table.

The Score Menu, the website and the bulletins each render a `ScoreTable`. They add their own
layout, such as widths or CSS classes, and may replace its title, empty text or note.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from doorserver.accounts.boards import HOME_TAG
from doorserver.kit import Strength
from doorserver.terminal.text import format_count
from doorserver.tournament.months.finalization import MonthWinner
from doorserver.tournament.standings.player_stats import TEAM_SIZE, SkillRow, Team
from doorserver.tournament.standings.ranking import Champ, Standing

NO_MEDAL = 0
GOLD_MEDAL = 1
SILVER_MEDAL = 2
BRONZE_MEDAL = 3

BOARDS_TITLE = "Board against board"
CHAMPS_TITLE = "Champs of the Day"
HALL_OF_FAME_TITLE = "Hall of fame"
SKILL_TITLE = "Skill"
STANDINGS_TITLE = "Standings"

_HOUSE_RANK_LABEL = "house"  # shown in the Rank column, where a handle cannot imitate it
_NO_PLAYERS_TEXT = "Nobody has played yet."


class ColumnKind(Enum):
    RANK = "rank"
    NAME = "name"  # the player or board that the row describes
    TEXT = "text"
    NUMBER = "number"


class ScoreColumn(NamedTuple):
    heading: str
    kind: ColumnKind = ColumnKind.NUMBER
    is_minor: bool = False  # whether a narrow web page hides the column

    @property
    def is_numeric(self) -> bool:
        return self.kind in (ColumnKind.RANK, ColumnKind.NUMBER)


class ScoreRow(NamedTuple):
    cells: tuple[str, ...]  # formatted, one per column
    score: float  # the value by which rows are compared
    player_id: int | None = None  # None for a board or a house player
    medal: int = NO_MEDAL
    is_house: bool = False


class ScoreTable(NamedTuple):
    """A complete score table, or one page of it."""

    title: str
    columns: Sequence[ScoreColumn]
    rows: Sequence[ScoreRow]
    total_row_count: int  # over all pages, excluding the house rows that each page repeats
    empty_text: str = ""  # shown if there are no rows
    note: str = ""

    def slice_page(self, offset: int, limit: int) -> "ScoreTable":
        """Return `limit` rows from `offset` of a complete table."""
        return self._replace(rows=self.rows[offset : offset + limit])


RANK_COLUMN = ScoreColumn("Rank", ColumnKind.RANK)
PLAYER_COLUMN = ScoreColumn("Player", ColumnKind.NAME)
_POINTS_COLUMN = ScoreColumn("Points")
_TOTAL_COLUMN = ScoreColumn("Total")


def get_medal(rank: int) -> int:
    return rank if rank <= BRONZE_MEDAL else NO_MEDAL


def build_standing_row(standing: Standing) -> ScoreRow:
    cells = (
        f"{standing.rank:,}",
        standing.player,
        f"{standing.points:,}",
        f"{standing.bonus:,}" if standing.bonus else "",
        f"{standing.total:,}",
    )
    medal = get_medal(standing.rank) if standing.total else NO_MEDAL
    return ScoreRow(cells, standing.total, standing.player_id, medal)


def build_standings_table(
    page: Sequence[Standing], player_count: int, house_points: Mapping[Strength, int] | None = None
) -> ScoreTable:
    """Build one `page` of a day's or month's standings, with unranked rows for `house_points`."""
    columns = (
        RANK_COLUMN,
        PLAYER_COLUMN,
        ScoreColumn("Points", is_minor=True),
        ScoreColumn("Bonus", is_minor=True),
        _TOTAL_COLUMN,
    )
    rows = [build_standing_row(standing) for standing in page]
    for house_row in build_house_table(house_points or {}).rows:
        bonus_and_total = ("", f"{house_row.score:,}")
        rows.append(house_row._replace(cells=house_row.cells + bonus_and_total))
    return ScoreTable(STANDINGS_TITLE, columns, _sort_rows(rows), player_count, _NO_PLAYERS_TEXT)


def add_month_status(table: ScoreTable, is_sealed: bool) -> ScoreTable:
    """Return a month's standings `table` with the note and empty text for its status."""
    status_text = "These results are final." if is_sealed else "Everyone plays the same deals."
    player_count = table.total_row_count
    return table._replace(
        empty_text="Nobody played that month." if is_sealed else _NO_PLAYERS_TEXT,
        note=f"{format_count(player_count, 'player')}. {status_text}" if player_count else "",
    )


def build_house_table(house_points: Mapping[Strength, int]) -> ScoreTable:
    """Build the table of the house players. Of two with equal points, the stronger is first."""
    rows = [
        ScoreRow((_HOUSE_RANK_LABEL, f"The {strength.label}", f"{points:,}"), points, is_house=True)
        for strength, points in sorted(house_points.items(), reverse=True)
    ]
    columns = (RANK_COLUMN, PLAYER_COLUMN, _POINTS_COLUMN)
    return ScoreTable("The house", columns, _sort_rows(rows), total_row_count=0)


def build_champs_table(champs: Iterable[Champ], format_day: Callable[[date], str]) -> ScoreTable:
    """Build the complete table of `champs`, newest first."""
    columns = (
        ScoreColumn("Day", ColumnKind.TEXT),
        ScoreColumn("Champ", ColumnKind.NAME),
        _POINTS_COLUMN,
    )
    rows = [
        _build_winner_row(format_day(champ.date), champ, champ.points)
        for champ in sorted(champs, reverse=True)
    ]
    note = "A day's best score holds its bonus until somebody beats it."
    return ScoreTable(CHAMPS_TITLE, columns, rows, len(rows), "No day has a Champ yet.", note)


def build_hall_of_fame_table(
    winners: Sequence[MonthWinner], format_month: Callable[[date], str]
) -> ScoreTable:
    """Build the complete table of `winners`, in the given order."""
    columns = (
        ScoreColumn("Month", ColumnKind.TEXT),
        ScoreColumn("Winner", ColumnKind.NAME),
        _TOTAL_COLUMN,
    )
    rows = [
        _build_winner_row(format_month(winner.first_day), winner, winner.total)
        for winner in winners
    ]
    empty_text = "The first month's winner will be the first name here."
    note = f"The record is {max(winner.total for winner in winners):,}." if winners else ""
    return ScoreTable(HALL_OF_FAME_TITLE, columns, rows, len(rows), empty_text, note)


def build_skill_row(skill: SkillRow, unranked_label: str) -> ScoreRow:
    rank_label = f"{skill.rank:,}" if skill.rank else unranked_label
    cells = (rank_label, skill.player, f"{skill.hand_count:,}", f"{skill.percent:.2f}%")
    return ScoreRow(cells, skill.percent, skill.player_id, get_medal(skill.rank))


def build_skill_table(
    page: Sequence[SkillRow], player_count: int, unranked_label: str
) -> ScoreTable:
    """Build one `page` of the skill table. `unranked_label` replaces a missing rank."""
    columns = (
        RANK_COLUMN,
        PLAYER_COLUMN,
        ScoreColumn("Hands", is_minor=True),
        ScoreColumn("Matchpoints"),
    )
    rows = [build_skill_row(skill, unranked_label) for skill in page]
    empty_text = "No two players have finished the same deal yet."
    return ScoreTable(SKILL_TITLE, columns, rows, player_count, empty_text)


def build_boards_table(teams: Sequence[Team]) -> ScoreTable:
    """Build the complete table of `teams`, in the given order."""
    columns = (
        RANK_COLUMN,
        ScoreColumn("Board", ColumnKind.NAME),
        ScoreColumn("Best player", ColumnKind.TEXT, is_minor=True),
        ScoreColumn("Players", is_minor=True),
        _TOTAL_COLUMN,
    )
    rows = [_build_team_row(team) for team in teams]
    note = f"A board scores the totals of its best {TEAM_SIZE} players."
    return ScoreTable(BOARDS_TITLE, columns, rows, len(rows), _NO_PLAYERS_TEXT, note)


def _build_team_row(team: Team) -> ScoreRow:
    name = team.name or ("Home" if team.tag == HOME_TAG else team.tag)
    cells = (f"{team.rank:,}", name, team.best_player, f"{team.player_count:,}", f"{team.total:,}")
    return ScoreRow(cells, team.total, medal=get_medal(team.rank) if team.total else NO_MEDAL)


def _build_winner_row(period_label: str, winner: Champ | MonthWinner, score: int) -> ScoreRow:
    return ScoreRow((period_label, winner.player, f"{score:,}"), score, winner.player_id)


def _sort_rows(rows: Iterable[ScoreRow]) -> list[ScoreRow]:
    """Sort `rows` by descending score. Rows with equal scores keep their order."""
    return sorted(rows, key=attrgetter("score"), reverse=True)
