"""The website's views of the score tables, which `render_score_table` in macros.html renders."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from doorserver.db.models.matches import RACE_LADDER
from doorserver.kit import Strength
from doorserver.matches.ratings import INITIAL_RATING, LadderPage, LadderRow
from doorserver.screens.common import format_short_date
from doorserver.terminal.text import format_count
from doorserver.tournament.standings import tables
from doorserver.tournament.standings.ranking import MonthStandings
from doorserver.tournament.standings.tables import ScoreColumn, ScoreRow, ScoreTable
from doorserver.utils.month_formats import format_short_month
from doorserver.web.public_scores import PublicScores

ROWS_PER_PAGE = 50


async def load_month_table(scores: PublicScores, offset: int) -> ScoreTable:
    if scores.month is None:
        return tables.build_standings_table([], player_count=0)
    standings = await scores.load_month_standings(scores.month)
    is_sealed = scores.month.sealed_at is not None
    house_scores = await scores.load_house_scores(scores.month)
    house_points = _collect_house_points(house_scores.compute_month_points) if house_scores else {}
    page = standings.get_page(offset, ROWS_PER_PAGE)
    page_house_points = {
        strength: points
        for strength, points in house_points.items()
        if _is_on_page(points, standings, offset)
    }
    table = tables.build_standings_table(page, len(standings.ranking), page_house_points)
    table = tables.add_month_status(table, is_sealed)
    if house_scores is None or not house_points:
        return table
    if house_scores.is_month_partial:
        qualifier = ". It is still playing earlier days, so its totals are partial"
    elif is_sealed:
        qualifier = ""
    else:
        qualifier = ", and is counted up to yesterday"
    house_note = f"The house takes no place{qualifier}."
    return table._replace(note=f"{table.note or table.empty_text} {house_note}")


def _is_on_page(house_total: int, standings: MonthStandings, offset: int) -> bool:
    """Return whether `house_total` belongs on the page of `standings` that starts at `offset`.

    That is the page of the first player with a lower total, or else the last page.
    """
    if offset and any(row.total < house_total for row in standings.get_page(offset - 1, 1)):
        return False
    next_offset = offset + ROWS_PER_PAGE
    if next_offset >= len(standings.ranking):
        return True
    return standings.get_page(next_offset - 1, 1)[0].total < house_total


async def load_champs_table(scores: PublicScores) -> ScoreTable:
    champs = (await scores.load_month_standings(scores.month)).champs if scores.month else {}
    return tables.build_champs_table(champs.values(), format_short_date)


async def load_today_table(scores: PublicScores, offset: int) -> ScoreTable:
    empty_text = "Nobody has played today. Be the first."
    if scores.month is None:
        table = tables.build_standings_table([], player_count=0)
        return table._replace(title="Today", empty_text=empty_text)
    day = await scores.load_day_standings(scores.month)
    table = tables.build_standings_table(day.get_page(offset, ROWS_PER_PAGE), len(day.ranking))
    return table._replace(
        title=f"Today, {format_short_date(day.date)}",
        empty_text=empty_text,
        note=f"The day's Champ holds a bonus of {day.champ_bonus:,}.",
    )


async def load_house_yesterday_table(scores: PublicScores) -> ScoreTable | None:
    if scores.month is None:
        return None
    house_scores = await scores.load_house_scores(scores.month)
    if house_scores is None:
        return None
    yesterday = (await scores.load_month_standings(scores.month)).today - 1
    house_points = _collect_house_points(
        lambda strength: house_scores.compute_day_points(strength, yesterday)
    )
    if not house_points:
        return None
    qualifier = "" if house_scores.is_day_complete(yesterday) else " (partial)"
    return tables.build_house_table(house_points)._replace(
        title=f"The house, yesterday{qualifier}",
        note="Play today's hands to see how it did on those. It takes no place and no bonus.",
    )


async def load_skill_table(scores: PublicScores, offset: int) -> ScoreTable:
    skill_rows = await scores.load_skill_table(scores.month) if scores.month else []
    page = skill_rows[offset : offset + ROWS_PER_PAGE]
    min_hands_text = format_count(scores.tournament.settings.skill_min_hands, "hand")
    return tables.build_skill_table(page, len(skill_rows), unranked_label="–")._replace(
        note="On each regular hand you get 1 for every player you beat, and a half for a tie."
        f" The average is 50%, and a rank takes {min_hands_text}."
    )


async def load_boards_table(scores: PublicScores, offset: int) -> ScoreTable:
    teams = await scores.load_teams(scores.month) if scores.month else []
    return tables.build_boards_table(teams).slice_page(offset, ROWS_PER_PAGE)


async def load_hall_of_fame_table(scores: PublicScores, offset: int) -> ScoreTable:
    table = tables.build_hall_of_fame_table(await scores.load_hall_of_fame(), format_short_month)
    return table.slice_page(offset, ROWS_PER_PAGE)


async def load_race_ladder_table(scores: PublicScores, offset: int) -> ScoreTable:
    page = await scores.load_ladder(RACE_LADDER, offset, ROWS_PER_PAGE)
    return _build_ladder_table(page, "race", "Triples", "No rated race has been run yet.")


async def load_duel_ladder_table(scores: PublicScores, offset: int) -> ScoreTable:
    page = await scores.load_ladder(scores.tournament.game.code, offset, ROWS_PER_PAGE)
    return _build_ladder_table(page, "duel", "Points", "No rated duel has been played yet.")


def _build_ladder_table(
    page: LadderPage, kind_name: str, score_heading: str, empty_text: str
) -> ScoreTable:
    count_headings = (f"{kind_name.capitalize()}s", "Wins", score_heading)
    count_columns = (ScoreColumn(heading, is_minor=True) for heading in count_headings)
    return ScoreTable(
        f"The {kind_name} ladder",
        (tables.RANK_COLUMN, tables.PLAYER_COLUMN, *count_columns, ScoreColumn("Rating")),
        [_build_ladder_row(row) for row in page.rows],
        page.total_count,
        empty_text,
        f"Ratings start at {INITIAL_RATING}, and move less as a player's {kind_name}s add up.",
    )


def _build_ladder_row(row: LadderRow) -> ScoreRow:
    counts = (f"{count:,}" for count in (row.races, row.wins, row.triples))
    cells = (f"{row.rank:,}", row.player, *counts, str(row.rating))
    return ScoreRow(cells, row.rating, row.player_id, tables.get_medal(row.rank))


def _collect_house_points(get_points: Callable[[Strength], int]) -> dict[Strength, int]:
    """Return the points of each house player, or {} if none has scored."""
    house_points = {strength: get_points(strength) for strength in Strength}
    return house_points if any(house_points.values()) else {}


class TableView(NamedTuple):
    label: str
    load_table: Callable[[PublicScores, int], Awaitable[ScoreTable]]
    is_monthly: bool  # whether the view also exists for past months
    load_side_table: Callable[[PublicScores], Awaitable[ScoreTable | None]] | None = None


# Keyed by the last segment of the URL path, which is empty for the month view.
TABLE_VIEWS = {
    "today": TableView(
        "Today", load_today_table, is_monthly=False, load_side_table=load_house_yesterday_table
    ),
    "": TableView("Month", load_month_table, is_monthly=True, load_side_table=load_champs_table),
    "skill": TableView("Skill", load_skill_table, is_monthly=True),
    "boards": TableView("Boards", load_boards_table, is_monthly=True),
    "ladder": TableView("Ladder", load_race_ladder_table, is_monthly=False),
    "duels": TableView("Duels", load_duel_ladder_table, is_monthly=False),
    "fame": TableView("Fame", load_hall_of_fame_table, is_monthly=False),
}
