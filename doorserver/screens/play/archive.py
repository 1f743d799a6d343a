"""The archive, in which any deal of a sealed month can be played as practice."""

from contextlib import suppress

from doorserver.screens.common import (
    BACK_KEYS,
    ROW_CLICK_INDEXES,
    ROW_STEPS,
    SELECT_ROW_KEY,
    compute_page_size,
    count_pages,
    format_hand_caption,
    format_hand_name,
    format_short_date,
)
from doorserver.screens.form import CANCEL_KEY, read_line
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.pagination import PagedTable, make_rows_selectable
from doorserver.screens.play.practice import PracticeHandController
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.result_screen import show_result
from doorserver.screens.results.score_card import format_par_heading
from doorserver.screens.session.saved_screens import SavedArchive, SavedPracticeHand
from doorserver.terminal import keys
from doorserver.terminal.line_editor import LineEditor
from doorserver.tournament.deals.deal_info import DealInfo
from doorserver.tournament.deals.storage import to_deal, to_solution
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.tournament.play.replay import build_replay
from doorserver.tournament.standings.deal_results import ArchivedDeal, DealHiddenError, DealKey
from doorserver.ui import Column, Field, Key, Message, Screen, TableRow
from doorserver.utils.errors import RequestError

_PAGE_STEPS = {"n": 1, keys.PAGE_DOWN: 1, "p": -1, keys.PAGE_UP: -1}
_MONTH_STEPS = {"e": 1, keys.LEFT: 1, "l": -1, keys.RIGHT: -1}
_GO_TO_DAY_KEY = "g"
_MAX_DAY_LENGTH = 2
_ACCEPTED_KEYS = (
    _GO_TO_DAY_KEY,
    *_PAGE_STEPS,
    *_MONTH_STEPS,
    *ROW_STEPS,
    *ROW_CLICK_INDEXES,
    keys.ENTER,
    *BACK_KEYS,
)


async def show_archive(session: PlayerSession, tournament: Tournament) -> Message:
    """Run the archive screen, and return the message for the Main Menu to show."""
    play_api = session.get_play_api(tournament)
    months = await play_api.list_sealed_months()
    month_index = 0
    selected_index = 0  # among all the month's deals
    stack = session.screen_stack
    saved = stack.take_saved(SavedArchive)
    for index, month in enumerate(months):
        if saved and saved.month_id == month.id:
            month_index = index
            selected_index = saved.selected_index % (month.day_count * month.deals_per_day)
            break
    else:
        stack.saved_screens.clear()
    while months:
        session.set_activity(f"{tournament.game.name} archive")
        month = months[month_index]
        page_size = compute_page_size(session.caller.viewport)
        page_index, row_index = divmod(selected_index, page_size)
        deals = await play_api.list_archived_deals(month, page_index * page_size, page_size)
        if not deals:  # the sysop has reopened the month
            break
        screen = _build_screen(
            session, tournament, month, deals, selected_index, page_size, len(months) > 1
        )
        position = SavedArchive(month_id=month.id, selected_index=selected_index)
        if stack.is_next(SavedPracticeHand):
            key = keys.ENTER
        else:
            with stack.track(position):
                key = await wait_for_choice(session.caller, screen, _ACCEPTED_KEYS)
        deal_count = month.day_count * month.deals_per_day
        if key in BACK_KEYS:
            return Message()
        if key in ROW_STEPS:
            selected_index = (selected_index + ROW_STEPS[key]) % deal_count
        elif key in _PAGE_STEPS:
            page_index = (page_index + _PAGE_STEPS[key]) % count_pages(deal_count, page_size)
            selected_index = page_index * page_size
        elif key == _GO_TO_DAY_KEY:
            with stack.track(position):
                day = await _read_day(session, tournament, month)
            if day:
                selected_index = (day - 1) * month.deals_per_day
        elif key in _MONTH_STEPS:
            month_index = (month_index + _MONTH_STEPS[key]) % len(months)
            selected_index = 0
        elif key in ROW_CLICK_INDEXES and ROW_CLICK_INDEXES[key] != row_index:
            selected_index = page_index * page_size + ROW_CLICK_INDEXES[key]
        else:  # Enter, or a click on the selected row
            try:
                with stack.track(position):
                    await _play_archived_deal(session, tournament, month, deals[row_index].deal)
            except DealHiddenError as error:
                return Message.bad(str(error))
    return Message.question("A month's deals enter the archive once it is over and sealed.")


async def _read_day(session: PlayerSession, tournament: Tournament, month: MonthInfo) -> int | None:
    """Prompt until the player types a day of `month`. Return None if they cancel."""
    instruction = f"Type a day from 1 to {month.day_count}."
    message = Message(instruction)

    def build_screen() -> Screen:
        field = Field.from_editor(f"Day of {month.first_day:%B}", editor, width=_MAX_DAY_LENGTH + 1)
        footer_keys = [Key("Enter", "go to it", spoken=""), CANCEL_KEY]
        title = tournament.game.name.upper()
        return Screen(title, "Archive", session.handle, [field], message, footer_keys, middle=True)

    while True:
        editor = LineEditor(_MAX_DAY_LENGTH)
        with suppress(RequestError):  # the text is longer than any day
            line = await read_line(session.caller, build_screen, editor)
            if not line:
                return None
            if line.strip().isdecimal() and 1 <= int(line) <= month.day_count:
                return int(line)
        message = Message.bad(f"There is no such day. {instruction}")


async def _play_archived_deal(
    session: PlayerSession, tournament: Tournament, month: MonthInfo, stored_deal: DealInfo
) -> None:
    game = tournament.game
    deal = to_deal(month, stored_deal)
    build_replay(game.rules, deal, None, (), None)  # raises if an upgraded game rejects the deal
    session.set_activity(f"Practising {game.name}")
    caption = format_hand_caption(month, stored_deal.day, stored_deal.number)
    hand = PracticeHandController(session, game, caption, deal)
    hand.is_single_deal = True
    message = Message("From the archive: this hand is practice, and scores nothing.")
    if await hand.play(message):
        solution = to_solution(stored_deal)
        replay = build_replay(game.rules, deal, session.handle, hand.moves, solution)
        deal_key = DealKey(month.id, stored_deal.day, stored_deal.number)
        with suppress(DealHiddenError), hand.track_moves(is_finished=True):
            await show_result(session, tournament, deal_key, replay)


def _build_screen(
    session: PlayerSession,
    tournament: Tournament,
    month: MonthInfo,
    deals: list[ArchivedDeal],
    selected_index: int,
    page_size: int,
    has_other_months: bool,
) -> Screen:
    columns = (
        Column("Day", 10, align_right=False),
        Column("Hand", 13, align_right=False),
        Column(format_par_heading(tournament.game), 9),
        Column("Players", 9, priority=1),
        Column("Best", 9, priority=2),
        Column("You", 9, priority=3),
    )
    page_index, row_index = divmod(selected_index, page_size)
    table = PagedTable(
        f"{month.first_day:%B %Y}",
        columns,
        make_rows_selectable([_build_row(month, deal) for deal in deals], row_index),
        month.day_count * month.deals_per_day,
        page_index=page_index,
        page_size=page_size,
    )
    footer_keys = [SELECT_ROW_KEY, Key("Enter", "play"), Key("N/P", "page", "n")]
    footer_keys.append(Key(_GO_TO_DAY_KEY.upper(), "go to day"))
    if has_other_months:
        footer_keys += [Key("E", "earlier"), Key("L", "later")]
    return Screen(
        tournament.game.name.upper(),
        "Archive",
        session.handle,
        table.build_widgets(),
        Message("Play any deal as practice, and see how everyone else did."),
        [*footer_keys, Key("Q", "back")],
    )


def _build_row(month: MonthInfo, archived_deal: ArchivedDeal) -> TableRow:
    deal = archived_deal.deal
    par = _format_optional_number(deal.par)
    if par and not deal.proved:
        par += "+"
    cells = (
        format_short_date(month.get_date(deal.day)),
        format_hand_name(month, deal.number),
        par,
        _format_optional_number(archived_deal.player_count or None),
        _format_optional_number(archived_deal.best_points),
        _format_optional_number(archived_deal.own_points),
    )
    return TableRow(cells)


def _format_optional_number(number: int | None) -> str:
    return "" if number is None else f"{number:,}"
