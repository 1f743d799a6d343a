"""A game's Main Menu."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from doorserver.games.catalogue import is_race_game
from doorserver.screens.common import (
    BACK_KEYS,
    build_registration_widget,
    format_duration,
    format_hand_caption,
    format_hand_name,
    format_rank,
    format_short_date,
)
from doorserver.screens.community.messages import show_inbox
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.lobby.recovery_reminder import (
    CONFIRM_CODE_KEY,
    confirm_recovery_code,
    list_recovery_keys,
    load_recovery_message,
)
from doorserver.screens.lobby.sections import BoardSection, list_available_sections
from doorserver.screens.matches import run_match_list
from doorserver.screens.play.archive import show_archive
from doorserver.screens.play.calendar_screen import show_calendar
from doorserver.screens.play.game_help import build_tournament_help_page, show_help
from doorserver.screens.play.lesson import record_lesson_offer, run_lesson, should_offer_lesson
from doorserver.screens.play.practice import run_practice
from doorserver.screens.play.tournament_play import play_hands
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.scores.score_menu import show_score_menu
from doorserver.screens.session.saved_screens import (
    SavedMenuChoice,
    SavedMenuMessage,
    take_saved_choice,
)
from doorserver.screens.sysop_art import fit_art_to_viewport, show_fullscreen_art
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.api import PlayStatus
from doorserver.tournament.registration import RegistrationInfo
from doorserver.tournament.standings.api import LiveStandings
from doorserver.tournament.standings.ranking import PlayerStanding
from doorserver.ui import (
    Art,
    CachedScreen,
    Columns,
    Decoration,
    Entry,
    Fact,
    Facts,
    Key,
    Menu,
    Message,
    Panel,
    Screen,
    Stack,
    Text,
    Widget,
    Worded,
)

_BANNER_ROWS = 9
_CUSTOM_BANNER_MAX_ROWS = 11  # the sysop's banner may also use the margins
_ENTRY_COUNT_BELOW_TALL_BANNER = 3
_MENU_PANEL_WIDTH = 43
_STATUS_PANEL_ROWS = 6

_NEW_PLAYER_MESSAGE = Message.question(
    "New here? Every hand counts, so first try H for help or X for practice."
)
_LESSON_OFFER_MESSAGE = Message.question(
    "New here? L is a two-minute lesson, H is help and X is practice."
)


class _MenuState(NamedTuple):
    play_status: PlayStatus
    unread_notice_count: int
    registration: RegistrationInfo | None
    art: Canvas | None
    sections: dict[str, BoardSection]
    message: Message


class _StatusPanelData(NamedTuple):
    standing: PlayerStanding
    time_left: str


async def show_main_menu(
    session: PlayerSession, tournament: Tournament, message: Message | None = None
) -> None:
    """Run the Main Menu of `tournament`, showing `message` first, until the player leaves it."""
    with session.online_player.usage_timer.visit_game(tournament.game.code):
        await _run_main_menu(session, tournament, message or Message())


async def _run_main_menu(session: PlayerSession, tournament: Tournament, message: Message) -> None:
    game = tournament.game
    stack = session.screen_stack
    art = await _load_custom_art(session, game.code)
    if art and art.height > _CUSTOM_BANNER_MAX_ROWS:
        if not stack.saved_screens:
            await show_fullscreen_art(session.caller, art)
        art = None
    if saved_message := stack.take_saved(SavedMenuMessage):
        message = Message(saved_message.text, saved_message.ink)
    while True:
        session.set_activity(game.name)
        status = await session.get_play_status(tournament)
        unread_notices = await session.list_unread_notices()
        registration = None
        if not session.has_seen_title:
            board_state = await session.services.board_state.get(session.caller.wake_reader)
            registration = board_state.registration
        sections = await _get_sections_by_key(session)
        shown_message = message
        if session.online_player.direct_game_code and not message.text:  # there is no lobby
            shown_message = await load_recovery_message(session)
        state = _MenuState(status, len(unread_notices), registration, art, sections, shown_message)
        game_keys = _list_game_keys(session, tournament)
        key = take_saved_choice(stack, set(game_keys) - {"p"})  # a reconnection never deals
        if not key:
            with stack.track(SavedMenuMessage(text=message.text, ink=message.ink)):
                key = await wait_for_key_with_refresh(
                    session,
                    partial(_load_status_panel_data, session, status, session.get_current_time()),
                    partial(_build_screen, session, state),
                    [*game_keys, *sections, *BACK_KEYS],
                )
        if not key:
            continue
        if key != CONFIRM_CODE_KEY and should_offer_lesson(session, status):
            await record_lesson_offer(session, game)
        if key in BACK_KEYS:
            return
        with stack.track(SavedMenuChoice(key=key)):
            message = await _open_screen(session, state, key)


async def _open_screen(session: PlayerSession, state: _MenuState, key: str) -> Message:
    """Run the screen that `key` opens, and return the message for the Main Menu to show."""
    tournament = state.play_status.tournament
    game = tournament.game
    message = Message()
    if key == "p":
        message = await play_hands(session, tournament)
    elif key == "c":
        message = await show_calendar(session, tournament)
    elif key == "s":
        await show_score_menu(session, tournament)
    elif key == "x":
        message = await run_practice(session, game)
    elif key == "a":
        message = await show_archive(session, tournament)
    elif key == "l":
        message = await run_lesson(session, game)
    elif key == "r":
        await run_match_list(session)
    elif key == "d":
        await run_match_list(session, game)
    elif key in state.sections:
        await state.sections[key].show_screen(session)
    elif key == CONFIRM_CODE_KEY:
        await confirm_recovery_code(session)
    elif key == "i":
        await show_inbox(session)
    elif key == "h":
        calendar = state.play_status.calendar
        month = calendar.month if calendar else None
        await show_help(session, game, build_tournament_help_page(session, tournament, month))
    return message


async def _load_custom_art(session: PlayerSession, game_code: str) -> Canvas | None:
    """Return the sysop's banner. It is cached for the call, since checking it needs a thread."""
    is_plain = session.caller.is_plain
    return await session.call_cache.get_or_load(
        ("art", game_code, is_plain),
        (),
        partial(session.services.art_cache.load_art, game_code, is_plain),
    )


def _list_game_keys(session: PlayerSession, tournament: Tournament) -> list[str]:
    keys = ["p", "c", "s", "x", "a", "h", "i"]
    if tournament.game.lesson:
        keys.append("l")
    if _supports_races(session, tournament):
        keys.append("r")
    if session.settings.board.races:
        keys.append("d")
    if session.online_player.direct_game_code:
        keys += [key.press for key in list_recovery_keys(session)]
    return keys


def _supports_races(session: PlayerSession, tournament: Tournament) -> bool:
    return session.settings.board.races and is_race_game(tournament.game.code)


async def _get_sections_by_key(session: PlayerSession) -> dict[str, BoardSection]:
    """Return the board's sections by Main Menu key, or nothing if the caller has a lobby."""
    if not session.online_player.direct_game_code:
        return {}
    return {
        section.main_menu_key.lower(): section
        for section in await list_available_sections(session)
        if section.main_menu_key
    }


async def _load_status_panel_data(
    session: PlayerSession, status: PlayStatus, opened_at: datetime
) -> _StatusPanelData | None:
    calendar = status.calendar
    if calendar is None:
        return None
    scores_api = session.get_scores_api(status.tournament)
    standing = await LiveStandings(scores_api, calendar.month, calendar.today).get_player_standing()
    # Freeze the countdown for a plain caller, or the whole menu would be reprinted every minute.
    now = opened_at if session.caller.is_plain else session.get_current_time()
    time_left = calendar.month.get_day_start(calendar.today + 1) - now
    return _StatusPanelData(standing, format_duration(time_left))


def _build_screen(
    session: PlayerSession, state: _MenuState, panel_data: _StatusPanelData | None
) -> Screen:
    status = state.play_status
    game = status.tournament.game
    custom_art = fit_art_to_viewport(session.caller, state.art)
    menu_panel = _build_menu_panel(session, state, custom_art)
    credit = Decoration(Text(game.credit, c.CYAN, centre=True))
    footnotes: list[Widget] = [Worded(credit, [game.credit] if status.is_new_player else ())]
    if not session.has_seen_title:
        footnotes.append(build_registration_widget(state.registration))
    message = state.message
    if status.is_new_player and not message.text:
        offer_lesson = should_offer_lesson(session, status)
        message = _LESSON_OFFER_MESSAGE if offer_lesson else _NEW_PLAYER_MESSAGE
    return CachedScreen(
        game.name.upper(),
        "Main Menu",
        session.handle,
        [
            _build_banner(session, state, custom_art),
            Columns([menu_panel, _build_status_panel(status, panel_data)], [_MENU_PANEL_WIDTH]),
            Stack(footnotes),
        ],
        message,
        _build_footer_keys(session, state),
    )


def _build_menu_panel(
    session: PlayerSession, state: _MenuState, custom_art: Canvas | None
) -> Panel:
    """Build the menu: primary entries with a row each, above secondary entries that share rows."""
    status = state.play_status
    primary = [
        _build_play_entry(status),
        Entry("C", "Calendar", "make up or play ahead"),
        Entry("S", "Score Menu", "standings and Champs"),
        Entry("X", "Practice", "fresh deals, unscored"),
    ]
    if _supports_races(session, status.tournament):
        primary.append(Entry("R", "Live races", "callers or the computer"))
    secondary = [Entry("A", "Archive")]
    if should_offer_lesson(session, status):
        primary.insert(0, Entry("L", "Lesson", "start here: two minutes"))
    elif status.tournament.game.lesson:
        secondary.append(Entry("L", "Lesson"))
    if session.settings.board.races:
        secondary.append(Entry("D", "Duels"))
    badge = f"{state.unread_notice_count:,} unread" if state.unread_notice_count else ""
    secondary += [Entry("H", "Help"), Entry("I", "Inbox", badge=badge), Entry("Q", "Back")]
    if custom_art and custom_art.height > _BANNER_ROWS:
        # A tall banner leaves fewer rows, so the last primary entries become secondary.
        demoted = primary[_ENTRY_COUNT_BELOW_TALL_BANNER:]
        primary = primary[:_ENTRY_COUNT_BELOW_TALL_BANNER]
        secondary = [Entry(entry.key, entry.label) for entry in demoted] + secondary
    return Panel("", [Menu(primary), Menu(secondary, horizontal=True)])


def _build_footer_keys(session: PlayerSession, state: _MenuState) -> list[Key]:
    if state.sections:
        # The body has no row for the sections, so they replace keys that the body already lists.
        keys = [
            Key(section.main_menu_key, section.short_label) for section in state.sections.values()
        ]
    else:
        keys = [Key("C", "calendar"), Key("S", "scores"), Key("X", "practice")]
        if _supports_races(session, state.play_status.tournament):
            keys.append(Key("R", "races"))
    return [Key("P", "play"), *keys, Key("H", "help"), Key("Q", "back")]


def _build_banner(session: PlayerSession, state: _MenuState, custom_art: Canvas | None) -> Widget:
    game = state.play_status.tournament.game
    options = session.display_options
    banner = game.banner(options)
    if custom_art and not options.narrow:
        return Art(custom_art, optional=False, min_rows=_BANNER_ROWS)
    if custom_art or banner:
        min_rows = 0 if options.narrow else _BANNER_ROWS
        return Art(custom_art, banner, game.emblem(options), min_rows=min_rows)
    name = Text(" ".join(game.name.upper()), c.YELLOW, centre=True)
    return Decoration(Stack([name, Text(game.blurb, c.CYAN, centre=True)], spaced=True))


def _build_play_entry(status: PlayStatus) -> Entry:
    label = "Play"
    calendar = status.calendar
    if open_hand := status.open_hand:
        label = "Resume"
        value = format_hand_caption(open_hand.month, open_hand.day, open_hand.number)
    elif status.clock_error:
        value = "closed for now"
    elif calendar is None:
        value = "today's first hand"
    elif status.is_playable:
        day = calendar.day_to_play
        hand_number = calendar.list_remaining_hands(day)[0].number
        if day == calendar.today:
            value = format_hand_name(calendar.month, hand_number)
        else:
            value = format_hand_caption(calendar.month, day, hand_number)
    else:
        value = "no hands left today"
    return Entry("P", label, value=value, ink=c.CYAN)


def _build_status_panel(status: PlayStatus, panel_data: _StatusPanelData | None) -> Widget:
    if status.clock_error:
        return Panel("Today", [Text(status.clock_error, c.YELLOW)], min_rows=_STATUS_PANEL_ROWS)
    calendar = status.calendar
    if calendar is None or panel_data is None:
        text = Text("This month's hands are being shuffled.")
        return Panel("Today", [text], min_rows=_STATUS_PANEL_ROWS, spaced=True)
    standing = panel_data.standing
    month_rank = standing.month_rank
    if leader := standing.leader:
        champ = Fact(f"Champ: {leader.player}", f"{leader.points:,}", c.YELLOW)
    else:
        champ = Fact("Champ", "nobody yet", c.YELLOW)
    facts = [
        Fact("Hands left today", str(len(calendar.list_remaining_hands(calendar.today)))),
        Fact("Your points", f"{standing.day_rank.points:,}"),
        champ,
        Fact("Your month", f"{month_rank.total:,}"),
        Fact("Your place", format_rank(month_rank.rank, month_rank.player_count)),
        Fact("Today ends in", panel_data.time_left, c.LIGHT_CYAN),
    ]
    return Panel(format_short_date(standing.date), [Facts(facts)])
