"""The sysop's screen of calls, minutes and players."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from functools import partial

from doorserver.admin.sysop_api import SysopApi
from doorserver.hosting.records import get_board_date
from doorserver.screens.common import (
    BACK_KEYS,
    PAGE_STEPS,
    compute_page_size,
    count_pages,
    format_short_date,
)
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.pagination import PagedTable
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop.dialogs import BACK_KEY, SYSOP_MENU_TITLE
from doorserver.ui import Column, Fact, Key, Screen, TableRow, Tabs
from doorserver.utils.month_formats import format_month

_TABS = {"g": "Games", "d": "Doors", "b": "Boards", "y": "Days"}
_EARLIER_KEY = Key("E", "earlier")
_LATER_KEY = Key("L", "later")
_NUMBER_COLUMNS = (Column("Calls", 9), Column("Minutes", 11), Column("Players", 9))
_NAME_WIDTH = 36


async def show_statistics(session: PlayerSession, sysop_api: SysopApi) -> None:
    """Show one month's statistics at a time, starting with the current month."""
    current_month = get_board_date(session.settings, session.get_current_time()).replace(day=1)
    month = current_month
    rows_by_tab, total = await _load_month(session, sysop_api, month)
    tab = next((key for key in _TABS if rows_by_tab[key]), "g")
    page_index = 0
    while True:
        month_keys = [_EARLIER_KEY] if month == current_month else [_EARLIER_KEY, _LATER_KEY]
        key = await wait_for_choice(
            session.caller,
            partial(
                _build_screen, session, month, month_keys, tab, rows_by_tab[tab], total, page_index
            ),
            [*_TABS, *PAGE_STEPS, *(month_key.press for month_key in month_keys), *BACK_KEYS],
        )
        if key in BACK_KEYS:
            return
        page_index = page_index + PAGE_STEPS[key] if key in PAGE_STEPS else 0
        if key in _TABS:
            tab = key
        elif key not in PAGE_STEPS:
            day_offset = -1 if key == _EARLIER_KEY.press else 31
            month = (month + timedelta(days=day_offset)).replace(day=1)
            rows_by_tab, total = await _load_month(session, sysop_api, month)


async def _load_month(
    session: PlayerSession, sysop_api: SysopApi, month: date
) -> tuple[dict[str, list[TableRow]], Sequence[int]]:
    """Return the rows of each tab by its key, and the totals of `month`."""
    statistics = await sysop_api.load_statistics(month)
    doors = await session.services.door_registry.load_doors()
    game_names = {code: tournament.game.name for code, tournament in session.tournaments.items()}
    days = {format_short_date(day): totals for day, totals in reversed(statistics.days.items())}
    rows_by_tab = {
        "g": _build_rows(statistics.games, game_names),
        "d": _build_rows(statistics.doors, {code: door.name for code, door in doors.items()}),
        "b": _build_rows(statistics.boards, {"": "Direct callers"}),
        "y": _build_rows(days, {}),
    }
    return rows_by_tab, statistics.total


def _build_rows(group: Mapping[str, Sequence[int]], names: Mapping[str, str]) -> list[TableRow]:
    return [
        TableRow([names.get(code, code), *(f"{number:,}" for number in totals)])
        for code, totals in group.items()
    ]


def _build_screen(
    session: PlayerSession,
    month: date,
    month_keys: list[Key],
    tab: str,
    rows: list[TableRow],
    total: Sequence[int],
    page_index: int,
) -> Screen:
    page_size = compute_page_size(session.caller.viewport)
    page_index %= count_pages(len(rows), page_size)
    table = PagedTable(
        f"{_TABS[tab]} in {format_month(month)}",
        [Column(_TABS[tab].removesuffix("s"), _NAME_WIDTH, align_right=False), *_NUMBER_COLUMNS],
        rows[page_index * page_size : (page_index + 1) * page_size],
        len(rows),
        empty_text="Nothing was recorded.",
        statistics=[
            Fact(f"{column.heading} in all", f"{number:,}")
            for column, number in zip(_NUMBER_COLUMNS, total, strict=True)
        ],
        page_index=page_index,
        page_size=page_size,
    )
    keys = [Key("/".join(_TABS).upper(), "tables"), *month_keys, *table.paging_keys, BACK_KEY]
    body = [Tabs(list(_TABS.items()), tab), *table.build_widgets()]
    return Screen(SYSOP_MENU_TITLE, "Statistics", session.handle, body, keys=keys)
