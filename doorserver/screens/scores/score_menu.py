"""The Score Menu, which shows one paged table per tab."""

from contextlib import suppress
from datetime import date
from functools import partial

from doorserver.kit import Strength
from doorserver.screens.common import (
    BACK_KEYS,
    PAGE_STEPS,
    ROW_CLICK_INDEXES,
    ROW_STEPS,
    SELECT_ROW_KEY,
    compute_page_size,
)
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.pagination import HandLink, PagedTable, make_rows_selectable
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.result_screen import show_result
from doorserver.screens.results.review import show_review
from doorserver.screens.scores import standings_tabs
from doorserver.screens.scores.player_tabs import load_record_table, load_skill_table
from doorserver.screens.scores.standings_tabs import ScoreTab, TabRequest
from doorserver.screens.session.saved_screens import SavedScoreMenu
from doorserver.terminal import colours as c, keys
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.standings.api import ScoresApi
from doorserver.tournament.standings.deal_results import DealHiddenError
from doorserver.ui import Key, Message, Screen, Tabs

TABS = (
    ScoreTab("t", "Today", standings_tabs.load_day_table, has_house_rows=True),
    ScoreTab("m", "Month", standings_tabs.load_current_month_table, has_house_rows=True),
    ScoreTab("c", "Champs", standings_tabs.load_champs_table),
    ScoreTab("l", "Last month", standings_tabs.load_previous_month_table, has_house_rows=True),
    ScoreTab("h", "Hall of fame", standings_tabs.load_hall_of_fame_table),
    ScoreTab("k", "Skill", load_skill_table),
    ScoreTab("r", "Record", load_record_table),
    ScoreTab("b", "Boards", standings_tabs.load_boards_table),
)

_TABS_BY_KEY = {tab.key: tab for tab in TABS}
_TAB_STEPS = {keys.RIGHT: 1, keys.TAB: 1, keys.LEFT: -1}
_HAND_KEYS = (keys.ENTER, "s", *ROW_STEPS, *ROW_CLICK_INDEXES)
_ACCEPTED_KEYS = (*_TABS_BY_KEY, *PAGE_STEPS, *_TAB_STEPS, *BACK_KEYS, *_HAND_KEYS)


async def show_score_menu(
    session: PlayerSession, tournament: Tournament, day: date | None = None
) -> None:
    """Run the Score Menu. It opens at the table of `day` if that is earlier in this month."""
    session.set_activity(f"{tournament.game.name} scores")
    scores_api = session.get_scores_api(tournament)
    house_api = session.get_house_api(tournament)
    stack = session.screen_stack
    saved = stack.take_saved(SavedScoreMenu) or SavedScoreMenu(tab_key="", day=day)
    tab = _TABS_BY_KEY.get(saved.tab_key) or await _select_first_tab(session, scores_api, saved.day)
    selected_index = saved.selected_index  # counts rows over all pages
    table = PagedTable("")

    async def load_table() -> PagedTable:
        nonlocal table, selected_index
        month, _, _ = await scores_api.get_recent_months()
        page_size = compute_page_size(session.caller.viewport)
        if tab.has_house_rows and tournament.has_house:
            page_size -= len(Strength)
        page_index = selected_index // page_size
        request = TabRequest(
            scores_api, house_api, month, session.player_id, session.handle, page_index, page_size
        )
        table = (await tab.load_table(request))._replace(page_index=page_index, page_size=page_size)
        if selected_index and selected_index % page_size >= len(table.rows):  # the table has shrunk
            selected_index = 0
            return await load_table()
        return table

    def render_frame(loaded_table: PagedTable) -> Screen:
        return _build_screen(session, tournament, tab, loaded_table, selected_index)

    def save_position(link_key: str = "") -> SavedScoreMenu:
        return SavedScoreMenu(
            tab_key=tab.key, day=saved.day, selected_index=selected_index, link_key=link_key
        )

    async def open_selected_hand(key: str) -> None:
        with stack.track(save_position(key)):
            link = table.links[selected_index % table.page_size]
            await _open_hand_link(session, tournament, link, key)

    if saved.link_key and (await load_table()).links:
        await open_selected_hand(saved.link_key)
    while True:
        with stack.track(save_position):
            key = await wait_for_key_with_refresh(session, load_table, render_frame, _ACCEPTED_KEYS)
        if key in BACK_KEYS:
            return
        row_index = selected_index % table.page_size
        link = table.links[row_index] if table.links else None
        if not key:
            house_api = session.get_house_api(tournament)  # discards its cached player records
        elif link and key in ROW_STEPS:
            selected_index = (selected_index + ROW_STEPS[key]) % table.row_count
        elif link and key in ROW_CLICK_INDEXES:
            selected_index += ROW_CLICK_INDEXES[key] - row_index
        elif link and key in _HAND_KEYS:
            await open_selected_hand(key)
        elif key in PAGE_STEPS:
            page_index = (table.page_index + PAGE_STEPS[key]) % table.page_count
            selected_index = page_index * table.page_size
        elif key in _TABS_BY_KEY:
            tab = _TABS_BY_KEY[key]
            selected_index = 0
        elif key in _TAB_STEPS:
            tab_index = TABS.index(tab) if tab in TABS else 0
            tab = TABS[(tab_index + _TAB_STEPS[key]) % len(TABS)]
            selected_index = 0


async def _select_first_tab(
    session: PlayerSession, scores_api: ScoresApi, day: date | None
) -> ScoreTab:
    """Return a tab with no key for `day` if it is earlier in this month, and otherwise Today."""
    if day is None:
        return TABS[0]
    month, _, _ = await scores_api.get_recent_months()
    if month is None:
        return TABS[0]
    today = month.get_date(month.get_current_day(session.get_current_time()))
    if not month.first_day <= day < today:
        return TABS[0]
    return TABS[0]._replace(key="", load_table=partial(standings_tabs.load_day_table, day=day.day))


async def _open_hand_link(
    session: PlayerSession, tournament: Tournament, link: HandLink, key: str
) -> None:
    """Show the result of the hand in `link` if `key` is "s", and otherwise its review."""
    with suppress(DealHiddenError):  # the month has just been reset, as the reloaded table shows
        if key == "s":
            await show_result(session, tournament, link.deal)
        else:
            replay = await session.get_play_api(tournament).get_replay(link.deal, session.player_id)
            await show_review(session, tournament.game, replay, link.caption)


def _build_screen(
    session: PlayerSession,
    tournament: Tournament,
    active_tab: ScoreTab,
    table: PagedTable,
    selected_index: int,
) -> Screen:
    if table.links:
        row_index = selected_index % table.page_size
        table = table._replace(rows=make_rows_selectable(table.rows, row_index))
        message = Message(table.links[row_index].description, c.CYAN)
        footer_keys = [SELECT_ROW_KEY, Key("Enter", "review"), Key("S", "scores")]
        if table.page_count > 1:
            footer_keys += [Key("N", "next"), Key("P", "previous")]
        footer_keys.append(Key("Tab", "tables", spoken=""))
    else:
        message = Message()
        tab_keys_label = "/".join(tab.key.upper() for tab in TABS)
        footer_keys = [Key(tab_keys_label, "tables", keys.TAB), *table.paging_keys]
    return Screen(
        tournament.game.name.upper(),
        "Score Menu",
        session.handle,
        [Tabs([(tab.key, tab.label) for tab in TABS], active_tab.key), *table.build_widgets()],
        message,
        [*footer_keys, Key("Q", "Main Menu")],
        table.footnote,
    )
