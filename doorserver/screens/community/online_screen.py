"""The Who's Online screen, with tabs for the current callers and the last callers."""

from datetime import datetime
from enum import StrEnum

from doorserver.community.calls import CallSummary, OnlineList
from doorserver.screens.common import (
    BACK_KEYS,
    PAGE_STEPS,
    compute_page_size,
    count_pages,
    format_duration,
    format_local_time,
)
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.pagination import PagedTable
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import keys
from doorserver.terminal.text import format_count
from doorserver.ui import Column, Key, Screen, TableRow, Tabs


class _Tab(StrEnum):
    """The screen's tabs. Each value is the key that selects the tab."""

    ONLINE = "w"
    LAST_CALLERS = "l"

    @property
    def other(self) -> "_Tab":
        return _Tab.LAST_CALLERS if self is _Tab.ONLINE else _Tab.ONLINE


_ACTIVITY = "Seeing who's online"
_TAB_LABELS = {_Tab.ONLINE.value: "Who's online", _Tab.LAST_CALLERS.value: "Last callers"}
_SWITCH_TAB_KEYS = (keys.TAB, keys.LEFT, keys.RIGHT)
_ACCEPTED_KEYS = (*_TAB_LABELS, *_SWITCH_TAB_KEYS, *PAGE_STEPS, *BACK_KEYS, keys.ENTER)
_ONLINE_COLUMNS = (
    Column("Player", 24, align_right=False),
    Column("Doing", 26, align_right=False),
    Column("By", 6, align_right=False, priority=1, speech_format="by {}"),
    Column("On for", 11, priority=2, speech_format="on for {}"),
)
_LAST_CALLERS_COLUMNS = (
    Column("Player", 32, align_right=False),
    Column("Called", 17, align_right=False),
    Column("By", 7, align_right=False, priority=1, speech_format="by {}"),
    Column("How long ago", 12, priority=2, speech_format="{} ago"),
)


async def show_online_players(session: PlayerSession) -> None:
    session.set_activity(_ACTIVITY)
    query = session.services.online_list
    tab = _Tab.ONLINE
    page_index = 0
    if session.handle not in (await query.get(session.caller.wake_reader)).index_by_handle:
        query.mark_stale()  # the cached list predates this player's login

    async def load_table() -> PagedTable:
        online_list = await query.get(session.caller.wake_reader)
        return _build_table_page(session, online_list, tab, page_index)

    def render_frame(table: PagedTable) -> Screen:
        return _build_screen(session, tab, table)

    while True:
        key = await wait_for_key_with_refresh(session, load_table, render_frame, _ACCEPTED_KEYS)
        if key in BACK_KEYS:
            return
        if key in PAGE_STEPS:
            table = _build_table_page(session, query.value, tab, page_index)
            page_index = (table.page_index + PAGE_STEPS[key]) % table.page_count
        elif key in _TAB_LABELS or key in _SWITCH_TAB_KEYS:
            tab = _Tab(key) if key in _TAB_LABELS else tab.other
            page_index = 0


def _build_table_page(
    session: PlayerSession, online_list: OnlineList, tab: _Tab, page_index: int
) -> PagedTable:
    """Format only the page at `page_index`, or the last page if the list has since shrunk."""
    now = session.get_current_time()
    calls = online_list.online_calls if tab is _Tab.ONLINE else online_list.last_callers
    page_size = compute_page_size(session.caller.viewport)
    page_index = min(page_index, count_pages(len(calls), page_size) - 1)
    page_calls = calls[page_index * page_size : (page_index + 1) * page_size]
    if tab is _Tab.LAST_CALLERS:
        timezone = session.settings.board.timezone
        return PagedTable(
            "The latest calls",
            _LAST_CALLERS_COLUMNS,
            [_build_last_caller_row(session, call, now) for call in page_calls],
            len(calls),
            empty_text="No call has ended yet.",
            notes=[f"A call is listed once it has ended. Times are the board's, in {timezone}."],
            page_index=page_index,
            page_size=page_size,
        )
    own_index = online_list.index_by_handle.get(session.handle)
    chat_count = len(online_list.chat_calls)
    return PagedTable(
        f"{format_count(len(calls), 'caller')} online",
        _ONLINE_COLUMNS,
        [_build_online_row(session, call, now) for call in page_calls],
        len(calls),
        own_row=None if own_index is None else _build_online_row(session, calls[own_index], now),
        notes=[f"{format_count(chat_count, 'caller')} in the chat room." if chat_count else ""],
        page_index=page_index,
        page_size=page_size,
    )


def _build_online_row(session: PlayerSession, call: CallSummary, now: datetime) -> TableRow:
    is_own = call.player == session.handle
    activity = _ACTIVITY if is_own else call.activity
    duration = format_duration(now - call.since)
    return TableRow((call.player, activity, call.transport, duration), is_own)


def _build_last_caller_row(session: PlayerSession, call: CallSummary, now: datetime) -> TableRow:
    start_time = format_local_time(session, call.since)
    return TableRow((call.player, start_time, call.transport, format_duration(now - call.since)))


def _build_screen(session: PlayerSession, tab: _Tab, table: PagedTable) -> Screen:
    footer_keys = [Key(tab.other.upper(), _TAB_LABELS[tab.other].lower()), *table.paging_keys]
    if session.caller.is_plain:
        footer_keys.append(Key("Enter", "refresh"))
    return Screen(
        "WHO'S ONLINE",
        session.settings.board.name,
        session.handle,
        [Tabs([*_TAB_LABELS.items()], tab), *table.build_widgets()],
        keys=[*footer_keys, Key("Q", "back")],
    )
