"""The Score Menu's tab interface, and the tabs that rank players or boards by points."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from doorserver.kit import Strength
from doorserver.screens.common import (
    describe_champ_status,
    describe_month_standing,
    format_rank,
    format_short_date,
)
from doorserver.screens.pagination import PagedTable
from doorserver.screens.results.house_scores import describe_house_record
from doorserver.screens.scores.table_rendering import ColumnLayout, ExtraColumn, render_score_table
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.tournament.house.house_scores import HouseApi
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.tournament.standings import tables
from doorserver.tournament.standings.api import LiveStandings, ScoresApi
from doorserver.tournament.standings.player_stats import Team
from doorserver.tournament.standings.ranking import MonthStandings, RankInfo, Standing
from doorserver.tournament.standings.tables import ScoreRow, ScoreTable
from doorserver.ui import Column
from doorserver.utils.month_formats import format_month

T = TypeVar("T")

MONTH_NOT_READY_TEXT = "This month's hands are being shuffled."

_NO_PLAYERS_TEXT = "Nobody has played."
_POINTS_LAYOUTS = (ColumnLayout(10, priority=2), ColumnLayout(9, priority=1), ColumnLayout(10))
_CHAMPS_LAYOUTS = (ColumnLayout(14), ColumnLayout(32, heading="Player"), ColumnLayout(11))
_HALL_OF_FAME_LAYOUTS = (ColumnLayout(20), ColumnLayout(36), ColumnLayout(13))
_BOARDS_LAYOUTS = (
    ColumnLayout(4),
    ColumnLayout(22),
    ColumnLayout(22, priority=1, speech_format="best player {}"),
    ColumnLayout(8, priority=2),
    ColumnLayout(11),
)


class TabRequest(NamedTuple):
    """The arguments of a tab's loader: the APIs, the viewing player and the requested page."""

    scores_api: ScoresApi
    house_api: HouseApi
    month: MonthInfo | None  # the current month, or None until it has been shuffled
    player_id: int
    handle: str
    page_index: int
    page_size: int

    @property
    def offset(self) -> int:
        return self.page_index * self.page_size

    def slice_page(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.page_size]


class ScoreTab(NamedTuple):
    key: str
    label: str
    load_table: Callable[[TabRequest], Awaitable[PagedTable]]
    has_house_rows: bool = False  # whether every page includes the house players


async def load_day_table(request: TabRequest, day: int | None = None) -> PagedTable:
    """Load the table of the current month's `day`, which defaults to today."""
    month = request.month
    if month is None:
        return PagedTable("Today", empty_text=MONTH_NOT_READY_TEXT)
    today = (await request.scores_api.get_month_standings(month)).today
    live_standings = LiveStandings(request.scores_api, month, day or today)
    standing = await live_standings.get_player_standing()
    rank_info = standing.day_rank._replace(bonus=month.champ_bonus if standing.is_leading else 0)
    page = live_standings.day_query.value.get_page(request.offset, request.page_size)
    notes = [describe_champ_status(standing), describe_month_standing(standing.month_rank)]
    house_points = {}
    if house_scores := await request.house_api.load_scores(month):
        house_points = {
            strength: house_scores.compute_day_points(strength, standing.date.day)
            for strength in Strength
        }
        notes.append("The house plays each hand as you do. It takes no place and no bonus.")
    date_label = format_short_date(standing.date)
    title = date_label if day else f"Today, {date_label}"
    empty_text = _NO_PLAYERS_TEXT if day else "Nobody has played today."
    table = _render_standings(title, page, house_points, rank_info, request)
    return table._replace(empty_text=empty_text, notes=notes)


async def load_current_month_table(request: TabRequest) -> PagedTable:
    month = request.month
    if month is None:
        return PagedTable("This month", empty_text=MONTH_NOT_READY_TEXT)
    standings = await request.scores_api.get_month_standings(month)
    table, rank_info = await _load_month_table(month, standings, request)
    if days_left := month.day_count - standings.today:
        days_note = f"{format_count(days_left, 'day')} to go after today."
    else:
        days_note = "Today is the last day."
    return table._replace(
        notes=(describe_month_standing(rank_info), days_note, *table.notes),
        footnote=f"Deals' seal  {month.commitment}",
    )


async def load_previous_month_table(request: TabRequest) -> PagedTable:
    _, first_day, month = await request.scores_api.get_recent_months()
    if month is None:
        return PagedTable(format_month(first_day), empty_text="There was no tournament that month.")
    standings = await request.scores_api.get_month_standings(month)
    table, rank_info = await _load_month_table(month, standings, request)
    if rank_info.rank:
        rank_note = f"You were {format_rank(rank_info.rank, rank_info.player_count)}."
    else:
        rank_note = "You did not play."
    seal_note = "These results are final." if month.sealed_at else "It has not been sealed yet."
    footnote = f"Its secret  {month.secret}" if month.is_published else ""
    return table._replace(notes=(rank_note, seal_note, *table.notes), footnote=footnote)


async def load_champs_table(request: TabRequest) -> PagedTable:
    month = request.month
    if month is None:
        return PagedTable(tables.CHAMPS_TITLE, empty_text=MONTH_NOT_READY_TEXT)
    standings = await request.scores_api.get_month_standings(month)
    bonus = month.champ_bonus
    table = tables.build_champs_table(standings.champs.values(), format_short_date)
    own_rows = _find_own_rows(table, request)
    own_day_count = len(own_rows)
    bonus_column = ExtraColumn(Column("Bonus", 10, priority=1), lambda _: f"{bonus:,}")
    return _render_page(table, _CHAMPS_LAYOUTS, own_rows, request, bonus_column)._replace(
        title=f"{table.title}, {format_month(month.first_day)}",
        notes=(
            f"You hold {format_count(own_day_count, 'day')}, worth {own_day_count * bonus:,}.",
            "Beat a day's score, even by making the day up, and its bonus moves to you.",
        ),
    )


async def load_hall_of_fame_table(request: TabRequest) -> PagedTable:
    winners = await request.scores_api.get_hall_of_fame()
    table = tables.build_hall_of_fame_table(winners, format_month)
    own_rows = _find_own_rows(table, request)
    if own_rows:
        note = f"You have won {format_count(len(own_rows), 'month')}."
    else:
        note = "Win a month to enter it."
    return _render_page(table, _HALL_OF_FAME_LAYOUTS, own_rows, request)._replace(notes=(note,))


async def load_boards_table(request: TabRequest) -> PagedTable:
    month = request.month
    if month is None:
        return PagedTable(tables.BOARDS_TITLE, empty_text=MONTH_NOT_READY_TEXT)
    teams, own_tag = await request.scores_api.get_team_standings(month)
    table = tables.build_boards_table(teams)
    own_rows = [row for team, row in zip(teams, table.rows, strict=True) if team.tag == own_tag]
    return _render_page(table, _BOARDS_LAYOUTS, own_rows, request)._replace(
        title=f"{table.title}, {format_month(month.first_day)}",
        empty_text=_NO_PLAYERS_TEXT,
        notes=(_describe_team_standing(teams, own_tag), table.note),
    )


def _find_own_rows(table: ScoreTable, request: TabRequest) -> list[ScoreRow]:
    return [row for row in table.rows if row.player_id == request.player_id]


def _render_page(
    table: ScoreTable,
    layouts: Sequence[ColumnLayout],
    own_rows: Sequence[ScoreRow],
    request: TabRequest,
    extra_column: ExtraColumn | None = None,
) -> PagedTable:
    """Render the requested page of the complete `table`, in which the viewer has `own_rows`."""
    page = table.slice_page(request.offset, request.page_size)
    return render_score_table(page, layouts, own_rows[0] if own_rows else None, extra_column)


def _describe_team_standing(teams: list[Team], own_tag: str | None) -> str:
    own_team = next((team for team in teams if team.tag == own_tag), None)
    if own_team is None:
        return "Play a hand to put your board in the table."
    text = f"Your board is {format_ordinal(own_team.rank)} of {len(teams):,}"
    gaps = [team.total - own_team.total for team in teams if team.total > own_team.total]
    return f"{text}, {min(gaps):,} behind the next." if gaps else f"{text}."


async def _load_month_table(
    month: MonthInfo, standings: MonthStandings, request: TabRequest
) -> tuple[PagedTable, RankInfo]:
    """Return the requested page of `standings`, and the viewing player's rank."""
    rank_info = standings.get_rank_info(request.player_id)
    page = standings.get_page(request.offset, request.page_size)
    house_points = {}
    notes = []
    title = format_month(month.first_day)
    if house_scores := await request.house_api.load_scores(month):
        house_points = {
            strength: house_scores.compute_month_points(strength) for strength in Strength
        }
        notes.append(describe_house_record(house_scores))
        if house_scores.is_month_partial:
            title += " (house totals partial)"
    table = _render_standings(title, page, house_points, rank_info, request)
    return table._replace(empty_text=_NO_PLAYERS_TEXT, notes=notes), rank_info


def _render_standings(
    title: str,
    standings: Sequence[Standing],
    house_points: Mapping[Strength, int],
    rank_info: RankInfo,
    request: TabRequest,
) -> PagedTable:
    """Render the page `standings`, with unranked rows for `house_points`."""
    own_standing = Standing(
        rank_info.rank,
        request.player_id,
        request.handle,
        rank_info.points,
        rank_info.bonus,
        rank_info.total,
    )
    own_row = tables.build_standing_row(own_standing) if rank_info.rank else None
    page = tables.build_standings_table(standings, rank_info.player_count, house_points)
    # Omit the heading in words mode, which would otherwise say "rank house".
    rank_layout = ColumnLayout(6, speech_format="{}" if house_points else None)
    layouts = (rank_layout, ColumnLayout(30), *_POINTS_LAYOUTS)
    return render_score_table(page, layouts, own_row)._replace(title=title)
