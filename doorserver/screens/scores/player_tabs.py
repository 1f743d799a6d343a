"""The Score Menu's Record tab and Skill tab.

Record lists the player's statistics and finished hands. Skill ranks players by their percentage
of matchpoints, which does not grow with the number of hands played.
"""

from doorserver.screens.common import (
    format_hand_caption,
    format_hand_name,
    format_rank,
    format_short_date,
)
from doorserver.screens.pagination import HandLink, PagedTable
from doorserver.screens.results.score_card import format_par_heading, format_par_percentage
from doorserver.screens.scores.standings_tabs import MONTH_NOT_READY_TEXT, TabRequest
from doorserver.screens.scores.table_rendering import ColumnLayout, ExtraColumn, render_score_table
from doorserver.terminal.text import format_count
from doorserver.tournament.standings import tables
from doorserver.tournament.standings.deal_results import DealKey
from doorserver.tournament.standings.player_stats import PlayedHand, Streak
from doorserver.ui import Column, Fact, TableRow
from doorserver.utils.month_formats import format_month

_SKILL_BAR_WIDTH = 20
_SKILL_BAR_COLUMN = ExtraColumn(
    Column("", _SKILL_BAR_WIDTH, align_right=False, priority=1, speech_format=""),
    lambda row: "■" * round(row.score * _SKILL_BAR_WIDTH / 100),
)
_SKILL_LAYOUTS = (ColumnLayout(6), ColumnLayout(24), ColumnLayout(5, priority=2), ColumnLayout(11))
_UNRANKED_LABEL = "-"
_MATCHPOINTS_EXPLANATION = (
    "On each regular hand you get 1 for every player you beat, a half for a tie."
)


async def load_record_table(request: TabRequest) -> PagedTable:
    record = await request.scores_api.get_player_record()
    columns = (
        Column("Day", 15, align_right=False),
        Column("Hand", 13, align_right=False),
        Column("Points", 7),
        Column(format_par_heading(request.scores_api.tournament.game), 9, priority=1),
        Column("Share", 5, priority=3),
        Column("", 16, align_right=False, priority=2),
    )
    hands = request.slice_page(record.hands)
    return PagedTable(
        f"The record of {request.handle}",
        columns,
        [_build_hand_row(hand) for hand in hands],
        len(record.hands),
        empty_text="Each tournament hand that you finish is kept here, to review.",
        links=[_build_hand_link(hand) for hand in hands],
        statistics=(
            Fact("Hands", f"{record.counted_hand_count:,}"),
            Fact("Wins", f"{record.win_count:,}"),
            Fact("Win streak", _format_streak(record.win_streak)),
            Fact("Day streak", _format_streak(record.day_streak)),
            Fact("Champ days", f"{record.champ_day_count:,}"),
            Fact("Share of par", "-" if record.par_ratio is None else f"{record.par_ratio:.1%}"),
        ),
    )


async def load_skill_table(request: TabRequest) -> PagedTable:
    month = request.month
    if month is None:
        return PagedTable(tables.SKILL_TITLE, empty_text=MONTH_NOT_READY_TEXT)
    min_hand_count = request.scores_api.tournament.settings.skill_min_hands
    skill_rows = await request.scores_api.get_skill_table(month)
    title = f"{tables.SKILL_TITLE}, {format_month(month.first_day)}"
    if skill_rows is None:
        return PagedTable(title, empty_text="Counting the month's matchpoints...")

    own_row = next((row for row in skill_rows if row.player_id == request.player_id), None)
    if own_row and own_row.rank:
        ranked_count = sum(1 for row in skill_rows if row.rank)
        note = f"You are {format_rank(own_row.rank, ranked_count)} for skill. The average is 50%."
    else:
        hand_count = own_row.hand_count if own_row else 0
        required = format_count(min_hand_count - hand_count, "more hand")
        note = f"To be ranked you need {required} that others have finished too."
    page = tables.build_skill_table(
        request.slice_page(skill_rows), len(skill_rows), _UNRANKED_LABEL
    )
    own_score_row = tables.build_skill_row(own_row, _UNRANKED_LABEL) if own_row else None
    table = render_score_table(page, _SKILL_LAYOUTS, own_score_row, _SKILL_BAR_COLUMN)
    return table._replace(title=title, notes=(note, _MATCHPOINTS_EXPLANATION))


def _format_streak(streak: Streak) -> str:
    return f"{streak.current:,} (best {streak.longest:,})"


def _build_hand_row(hand: PlayedHand) -> TableRow:
    day = hand.month.get_date(hand.day)
    par = ""
    par_percentage = ""
    if hand.par is not None:
        par = f"{hand.par:,}{'' if hand.proved else '+'}"
        par_percentage = format_par_percentage(hand.made, hand.par)
    cells = (
        f"{format_short_date(day)} {day.year}",
        format_hand_name(hand.month, hand.number),
        f"{hand.points:,}",
        par,
        par_percentage,
        _format_outcome(hand),
    )
    return TableRow(cells)


def _format_outcome(hand: PlayedHand) -> str:
    if hand.void_reason is not None:
        return "Void"
    if hand.won:
        return "Won"
    return "Made par" if hand.made == hand.par and hand.proved else ""


def _build_hand_link(hand: PlayedHand) -> HandLink:
    return HandLink(
        DealKey(hand.month.id, hand.day, hand.number),
        format_hand_caption(hand.month, hand.day, hand.number),
        "" if hand.void_reason is None else f"The sysop voided this hand. {hand.void_reason}",
    )
