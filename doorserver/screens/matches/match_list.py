"""The match list, from which a caller opens, joins or watches races or one game's duels."""

from typing import Any

from doorserver.games.catalogue import AnyGame, require_race_game
from doorserver.matches.duel_match import DuelMatch
from doorserver.matches.match import Match, MatchPhase
from doorserver.matches.race import DIFFICULTIES, MAX_PLAYERS, Difficulty
from doorserver.matches.race_match import RaceMatch
from doorserver.matches.ratings import get_ladder_code
from doorserver.matches.replica import MatchReplica
from doorserver.matches.seats import Subscriber
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.matches.duel_screen import DuelScreen, show_duel_help
from doorserver.screens.matches.ladder import show_ladder
from doorserver.screens.matches.race_screen import RaceScreen, show_race_help
from doorserver.screens.matches.widgets import build_banner, format_title
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours, keys
from doorserver.terminal.drawing import Message
from doorserver.terminal.text import format_count
from doorserver.ui import (
    Column,
    Columns,
    Entry,
    Key,
    Menu,
    Panel,
    Screen,
    Table,
    TableRow,
    Text,
    Widget,
)
from doorserver.utils.errors import RequestError

_ROWS_PER_PAGE = 7
# On a narrow screen each match takes two rows, and this many rows are used for everything else.
_NARROW_RESERVED_ROW_COUNT = 14
_NAMES_WIDTH = 35
_NARROW_NAMES_WIDTH = 16
_COLUMNS = (
    Column("No", 2, speech_format="Table {}"),
    Column("Players", _NAMES_WIDTH, align_right=False),
    Column("Chairs", 17, align_right=False),
    Column("Watching", 8, priority=1, speech_format="{} watching"),
)
_DIFFICULTY_BY_KEY = {str(number): difficulty for number, difficulty in enumerate(DIFFICULTIES, 1)}
_SELECTION_OFFSET_BY_KEY = {
    keys.UP: -1,
    keys.DOWN: 1,
    "p": -1,
    "n": 1,
    keys.PAGE_UP: -_ROWS_PER_PAGE,
    keys.PAGE_DOWN: _ROWS_PER_PAGE,
}
_ROW_CLICK_PREFIX = "table-"  # a click on a row sends this prefix and the match number
_NO_MATCH_MESSAGE = "There is no table yet: O opens one."


async def run_match_list(session: PlayerSession, game: AnyGame | None = None) -> None:
    """Run the list of `game`'s duels, or of races if `game` is None.

    A caller who was disconnected from any match rejoins it first. If `game` is given, that match
    must be one of its duels, or have their seat in a running round.
    """
    match_manager = session.services.matches
    caller = session.caller
    subscriber = Subscriber(
        session.player_id, session.online_player.call_id, session.handle, caller.wake_reader
    )
    message = Message()
    replica = match_manager.find_resumable_match(session.player_id)
    if replica and (
        game is None
        or replica.match.ladder == game.code
        or replica.match.is_playing(session.player_id)
    ):
        game = replica.match.game if isinstance(replica.match, DuelMatch) else None
        try:
            await match_manager.join_match(replica, subscriber, as_spectator=True)
            message = await _run_match_screen(session, replica, subscriber)
        except RequestError as error:
            message = Message.bad(str(error))
    selected_match: Match | None = None
    while True:
        session.set_activity(f"Looking for a {_get_kind_name(game)}")
        matches = [
            replica.match for replica in match_manager.list_open_replicas(get_ladder_code(game))
        ]
        if selected_match not in matches:
            selected_match = next(iter(matches), None)
        caller.show_frame(_build_screen(session, game, matches, selected_match, message))
        key = await _wait_for_key_or_list_change(session, subscriber)
        if key is None:
            continue
        if key in BACK_KEYS:
            return
        message = Message()
        if key in _SELECTION_OFFSET_BY_KEY and selected_match:
            index = matches.index(selected_match) + _SELECTION_OFFSET_BY_KEY[key]
            selected_match = matches[max(0, min(len(matches) - 1, index))]
            continue
        try:
            message = await _handle_key(session, game, subscriber, key, selected_match)
        except RequestError as error:
            message = Message.bad(str(error))


async def _run_match_screen(
    session: PlayerSession, replica: MatchReplica[Any], subscriber: Subscriber
) -> Message:
    screen_class = DuelScreen if isinstance(replica.match, DuelMatch) else RaceScreen
    return await screen_class(session, replica, subscriber).run()


def _get_kind_name(game: AnyGame | None) -> str:
    return DuelMatch.kind_name if game else RaceMatch.kind_name


def _get_available_difficulties(
    session: PlayerSession, game: AnyGame | None
) -> dict[str, Difficulty]:
    """Return the computer opponents by key.

    A duel's opponent is the house, which a game may lack or the sysop may disable.
    """
    return _DIFFICULTY_BY_KEY if game is None or session.tournaments[game.code].has_house else {}


async def _wait_for_key_or_list_change(
    session: PlayerSession, subscriber: Subscriber
) -> str | None:
    """Return the next key in lower case, or None if the list changes first."""
    session.services.matches.list_subscribers.add(subscriber)
    try:
        key = await session.caller.read_key()
    finally:
        session.services.matches.list_subscribers.remove(subscriber)
    return key and key.lower()


async def _handle_key(
    session: PlayerSession,
    game: AnyGame | None,
    subscriber: Subscriber,
    key: str,
    selected_match: Match | None,
) -> Message:
    match_manager = session.services.matches
    if key == "o" or key in _get_available_difficulties(session, game):
        replica = await match_manager.open_match(subscriber, _DIFFICULTY_BY_KEY.get(key), game)
        return await _run_match_screen(session, replica, subscriber)
    # A plain terminal may send Enter after every key, so there it does not join a match.
    is_join_key = key == "j" or (key == keys.ENTER and not session.caller.is_plain)
    if is_join_key or key == "w" or key.startswith(_ROW_CLICK_PREFIX):
        if selected_match is None:
            raise RequestError(_NO_MATCH_MESSAGE)
        clicked_number = key.removeprefix(_ROW_CLICK_PREFIX)
        number = int(clicked_number) if clicked_number.isdigit() else selected_match.number
        replica = match_manager.get_open_replica(get_ladder_code(game), number)
        await match_manager.join_match(replica, subscriber, as_spectator=key == "w")
        return await _run_match_screen(session, replica, subscriber)
    if key == "l":
        await show_ladder(session, game)
    elif key == "h":
        await (show_duel_help(session, game) if game else show_race_help(session))
    else:
        session.caller.reject_key(key)
    return Message()


def _build_screen(
    session: PlayerSession,
    game: AnyGame | None,
    matches: list[Match],
    selected_match: Match | None,
    message: Message,
) -> Screen:
    plain = session.caller.is_plain
    display_options = session.display_options
    kind_name = _get_kind_name(game)
    computer_name = "house" if game else "computer"
    difficulty_entries = _build_difficulty_entries(session, game)

    caller_entries = [
        Entry("O", "Open a table"),
        Entry("L", "Ladder"),
        Entry("H", f"How to {kind_name}"),
    ]
    menus = [Panel(f"{kind_name.capitalize()} other callers", [Menu(caller_entries)])]
    if difficulty_entries:
        title = f"{kind_name.capitalize()} the {computer_name}, unrated"
        menus.append(Panel(title, [Menu(difficulty_entries)]))

    footer_keys = []
    if selected_match:
        footer_keys += [
            Key("N/P", "move", spoken="N or P"),
            Key("J" if plain else "Enter", "join"),
            Key("W", "watch"),
        ]
    footer_keys.append(Key("O", "open"))
    if difficulty_entries and display_options.narrow:
        footer_keys.append(Key("/".join(_DIFFICULTY_BY_KEY), computer_name))
    elif difficulty_entries:
        footer_keys.append(Key("1-3", computer_name, spoken=""))
    footer_keys += [Key("L", "ladder"), Key("Q", "back")]

    return Screen(
        format_title(game),
        _format_caption(game),
        "" if display_options.narrow else session.handle,
        [
            build_banner(kind_name, plain),
            _build_match_panel(session, matches, selected_match, bool(difficulty_entries)),
            Columns(menus, widths=[33] if difficulty_entries else ()),
        ],
        message,
        footer_keys,
    )


def _format_caption(game: AnyGame | None) -> str:
    if game:
        return "One deal, one clock"
    race_game, _ = require_race_game()
    return f"{race_game.name}, head to head"


def _build_difficulty_entries(session: PlayerSession, game: AnyGame | None) -> list[Entry]:
    unit = "seconds" if session.display_options.words else "s"
    entries = []
    for key, difficulty in _get_available_difficulties(session, game).items():
        description = difficulty.description
        if game is None:
            _, race_mode = require_race_game()
            profile = race_mode.search_profiles[difficulty.strength]
            description += f", {profile.typical_seconds:.0f} {unit} a triple"
        entries.append(Entry(key, difficulty.name, description))
    return entries


def _build_match_panel(
    session: PlayerSession,
    matches: list[Match],
    selected_match: Match | None,
    has_computer_opponent: bool,
) -> Widget:
    display_options = session.display_options
    if selected_match is None:
        advice = "Open one and see who comes, or take on the computer."
        texts = [
            Text("No table is open.", colours.WHITE, centre=True),
            Text(advice if has_computer_opponent else "", centre=True),
        ]
        return Panel("Tables", texts, min_rows=_ROWS_PER_PAGE + 1, spaced=True)
    if display_options.narrow:
        page_size = (display_options.height - _NARROW_RESERVED_ROW_COUNT) // 2
        names_width = _NARROW_NAMES_WIDTH
    else:
        page_size = _ROWS_PER_PAGE
        names_width = _NAMES_WIDTH
    selected_index = matches.index(selected_match)
    page_start = selected_index // page_size * page_size
    rows = [
        TableRow(
            (
                str(match.number),
                _format_player_names(match, names_width),
                _format_match_status(match, session.player_id),
                f"{len(match.spectators):,}" if match.spectators else "",
            ),
            is_selected=match is selected_match
            and not (display_options.words and len(matches) == 1),
            click_key=f"{_ROW_CLICK_PREFIX}{match.number}",
        )
        for match in matches[page_start : page_start + page_size]
    ]
    note = f"{selected_index + 1} of {len(matches)}"
    return Panel(
        "Tables", [Table(_COLUMNS, rows)], min_rows=_ROWS_PER_PAGE + 1, padding=0, note=note
    )


def _format_player_names(match: Match, max_width: int) -> str:
    """Return the first name, as many more as fit in `max_width`, and a count of the remainder."""
    names = [seat.name for seat in match.seats]
    for shown_count in range(len(names), 0, -1):
        text = ", ".join(names[:shown_count]) + (
            f" +{len(names) - shown_count}" if names[shown_count:] else ""
        )
        if len(text) <= max_width or shown_count == 1:
            return text
    return ""


def _format_match_status(match: Match, player_id: int) -> str:
    if match.find_seat(player_id):
        return f"Your {match.kind_name}: rejoin"
    if match.has_free_seat:
        free_count = 1 if match.difficulty else MAX_PLAYERS - len(match.seats)
        return f"{format_count(free_count, 'chair')} free"
    if match.phase is MatchPhase.WAITING:
        return "Full"
    return "Racing" if isinstance(match, RaceMatch) else "Playing"
