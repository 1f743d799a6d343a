"""The calendar screen, on which the player selects a day to make up, finish or play ahead."""

from typing import NamedTuple

from doorserver.screens.common import BACK_KEYS, format_hand_caption, format_short_date
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.play.month_grid import (
    DAYS_BY_CLICK_KEY,
    GRID_WIDTH,
    CalendarLegend,
    DayTile,
    MonthGrid,
    build_day_tiles,
    format_day_status,
)
from doorserver.screens.play.shuffle_screen import wait_for_month
from doorserver.screens.play.tournament_play import play_hands
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedCalendar
from doorserver.terminal import colours as c, keys
from doorserver.terminal.text import format_count
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.api import OpenHandInfo
from doorserver.tournament.play.calendar import Calendar
from doorserver.tournament.play.hands import DayChoice
from doorserver.tournament.standings.ranking import Champ
from doorserver.ui import (
    ORDER_FIRST,
    CachedWidget,
    Columns,
    Decoration,
    Fact,
    Facts,
    Key,
    Message,
    Panel,
    Screen,
    Sentence,
    Stack,
    Text,
    Widget,
    Worded,
    sentence,
)

_DAY_STEPS = {keys.LEFT: -1, keys.RIGHT: 1, keys.UP: -7, keys.DOWN: 7}
_NAVIGATION_KEYS = (Key("Arrows", "or a number: pick", spoken=""), Key("Q", "back"))
_DAY_PANEL_ROWS = 6
_LEGEND = CachedWidget(Decoration(Panel("Legend", [CalendarLegend()], padding=0)))


class _CalendarState(NamedTuple):
    calendar: Calendar
    tiles: tuple[DayTile, ...]
    open_hand: OpenHandInfo | None
    champs_by_day: dict[int, Champ]


async def show_calendar(session: PlayerSession, tournament: Tournament) -> Message:
    """Run the calendar screen, and return the message for the Main Menu to show."""
    caller = session.caller
    status = await session.get_play_status(tournament)
    while status.calendar is None:
        if not await wait_for_month(session, tournament):
            return Message()
        status = await session.get_play_status(tournament)
    month = status.calendar.month
    state = _CalendarState(status.calendar, build_day_tiles(status.calendar), status.open_hand, {})
    saved = session.screen_stack.take_saved(SavedCalendar)
    day = saved.day if saved else status.calendar.today
    typed_digits = ""
    was_rejected = False

    async def load_state() -> _CalendarState:
        standings = await session.get_scores_api(tournament).get_month_standings(month)
        return state._replace(champs_by_day=standings.champs.copy())

    def render_frame(loaded_state: _CalendarState) -> Screen:
        return _build_screen(session, tournament, loaded_state, day, was_rejected)

    async def wait_for_key() -> str:
        if typed_digits and caller.viewport.words and caller.has_pending_keys:
            # Skip the frame, so that typing "12" does not speak day 1 first.
            return (await caller.read_key() or "").lower()
        with session.screen_stack.track(SavedCalendar(day=day)):
            return await wait_for_key_with_refresh(session, load_state, render_frame)

    while (key := await wait_for_key()) not in BACK_KEYS:
        if key:
            was_rejected = key == keys.ENTER  # if Enter is accepted, no further frame is drawn
        if key == keys.ENTER or not key:
            # The sysop may have registered, or midnight may have passed, since the last load.
            status = await session.get_play_api(tournament).get_play_status()
            calendar = status.calendar
            if calendar is None or calendar.month.id != month.id:
                return Message.bad("That month is no longer in play.")
            offered_resume = state.open_hand is not None
            state = _CalendarState(calendar, build_day_tiles(calendar), status.open_hand, {})
            if key == keys.ENTER:
                typed_digits = ""
                if status.open_hand or not (offered_resume or calendar.get_day_block_reason(day)):
                    return await play_hands(session, tournament, DayChoice(calendar.get_date(day)))
        elif key in _DAY_STEPS:
            day = min(max(day + _DAY_STEPS[key], 1), month.day_count)
            typed_digits = ""
        elif key in DAYS_BY_CLICK_KEY:
            day = DAYS_BY_CLICK_KEY[key]
            typed_digits = ""
        elif key == keys.BACKSPACE or (key.isascii() and key.isdigit()):
            typed_digits = _edit_day_digits(typed_digits, key)
            day = int(typed_digits) if typed_digits else state.calendar.today
            if caller.is_line_mode and not caller.has_pending_keys:
                typed_digits = ""  # the end of the line also ends the number
        else:
            caller.reject_key(key)
    return Message()


def _edit_day_digits(digits: str, key: str) -> str:
    """Apply Backspace or a digit `key` to `digits`. A third digit starts a new number."""
    if key == keys.BACKSPACE:
        return digits[:-1]
    return digits + key if len(digits) == 1 else key


def _build_screen(
    session: PlayerSession,
    tournament: Tournament,
    state: _CalendarState,
    selected_day: int,
    was_rejected: bool,
) -> Screen:
    month = state.calendar.month
    champ_days = frozenset(
        day for day, champ in state.champs_by_day.items() if champ.player_id == session.player_id
    )
    grid = MonthGrid(state.calendar, state.tiles, selected_day, champ_days)
    sidebar = Stack([_build_day_panel(state, selected_day), _LEGEND])
    message, start_keys = _build_day_prompt(state, selected_day, was_rejected)
    return Screen(
        tournament.game.name.upper(),
        f"Calendar · {month.first_day:%B %Y}",
        session.handle,
        [
            Columns([grid, sidebar], [GRID_WIDTH + 1]),
            Worded(None, ["Type a day's number to pick it."]),
        ],
        message,
        [*start_keys, *_NAVIGATION_KEYS],
        # A narrow screen needs these rows for the tiles, and the Score Menu also shows the seal.
        footnote="" if session.caller.viewport.narrow else f"Deals' seal  {month.commitment}",
    )


def _build_day_panel(state: _CalendarState, day: int) -> Widget:
    calendar = state.calendar
    if not 1 <= day <= calendar.month.day_count:
        return Panel("", [], min_rows=_DAY_PANEL_ROWS)
    date_label = format_short_date(calendar.get_date(day))
    points = calendar.sum_day_points(day)
    remaining_count = len(calendar.list_remaining_hands(day))
    facts = [Fact("Points", f"{points:,}"), Fact("Hands left", str(remaining_count))]
    if champ := state.champs_by_day.get(day):
        facts.append(Fact("Champ", f"{champ.points:,}", c.YELLOW))
        champ_widget = Text(champ.player, c.YELLOW)
        spoken_champ = f"Champ: {champ.player}, {champ.points:,}"
    else:
        spoken_champ = "No Champ yet" if day <= calendar.today else "Counts on the day"
        champ_widget = Text(spoken_champ, c.CYAN)
    spoken_day = sentence(
        date_label,
        format_day_status(calendar, day),
        f"{points:,} points",
        f"{format_count(remaining_count, 'hand')} left",
    )
    panel = Panel(date_label, [Facts(facts), champ_widget], min_rows=_DAY_PANEL_ROWS)
    return Worded(panel, [Sentence(f"{spoken_day} {sentence(spoken_champ)}", order=ORDER_FIRST)])


def _build_day_prompt(
    state: _CalendarState, day: int, was_rejected: bool
) -> tuple[Message, list[Key]]:
    """Return the message for `day`, and the Enter key's label if a hand can be started."""
    calendar = state.calendar
    if open_hand := state.open_hand:
        caption = format_hand_caption(open_hand.month, open_hand.day, open_hand.number)
        message = Message.question("Your open hand comes before any other.")
        return message, [Key("Enter", f"resume {caption}")]
    if reason := calendar.get_day_block_reason(day):
        return Message.bad(reason) if was_rejected else Message.question(reason), []
    if day == calendar.today:
        action = "play"
    elif day in calendar.hands_by_day:
        action = "finish"
    elif day < calendar.today:
        action = "make up"
    else:
        action = "play ahead"
    caption = format_hand_caption(calendar.month, day, calendar.list_remaining_hands(day)[0].number)
    return Message(), [Key("Enter", f"{action} {caption}")]
