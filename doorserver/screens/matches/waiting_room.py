"""The screens of a match between rounds: the seat list, the countdown, and the rematch panel."""

from collections.abc import Sequence
from math import ceil

from doorserver.kit import DisplayOptions
from doorserver.matches.duel_match import DuelMatch
from doorserver.matches.match import COUNTDOWN_SECONDS, READY_TIMEOUT_SECONDS, Match
from doorserver.matches.race import MAX_PLAYERS, MIN_PLAYERS
from doorserver.matches.seats import Seat, Subscriber
from doorserver.screens.matches.widgets import (
    SEAT_INKS,
    ParticipantNames,
    SeatRow,
    build_banner,
    format_title,
    get_leave_key_label,
    render_chequered_flag,
    render_start_lamps,
)
from doorserver.screens.results.score_card import render_large_number
from doorserver.terminal import colours
from doorserver.terminal.text import format_count
from doorserver.ui import (
    Art,
    Columns,
    Decoration,
    Key,
    Message,
    Panel,
    Screen,
    Stack,
    Text,
    Widget,
    Worded,
)

#: An alternative to Space, which a line-mode client may not send.
READY_KEY = "g"


def build_waiting_screen(
    match: Match,
    subscriber: Subscriber,
    display_options: DisplayOptions,
    now: float,
    message: Message,
    result: Sequence[Widget],
) -> Screen:
    """Build the `WAITING` screen. `result` has the last round's result, or is empty."""
    if result:
        body = [*result, _build_rematch_panel(match, display_options)]
    else:
        body = [_build_seat_list(match, subscriber, display_options)]
        has_room_for_banner = not display_options.narrow or len(match.seats) <= MAX_PLAYERS // 2
        if has_room_for_banner:
            body.insert(0, build_banner(match.kind_name, display_options.plain))
    own_seat = match.find_seat(subscriber.player_id)
    if own_seat is None:
        action = "take a chair"
    elif own_seat.is_ready:
        action = "not ready"
    else:
        action = "rematch" if match.participants else "ready"
    keys = [Key("Space", action, spoken=READY_KEY.upper()), Key("H", "help")]
    if not message.text:
        message = _build_status_message(match, own_seat, display_options, now)
    return build_match_screen(match, subscriber, display_options, body, message, keys)


def build_countdown_screen(
    match: Match,
    subscriber: Subscriber,
    display_options: DisplayOptions,
    remaining_seconds: float,
    countdown_hint: str,
) -> Screen:
    displayed_seconds = max(1, ceil(remaining_seconds))
    lamp_count = int(COUNTDOWN_SECONDS)
    ink = colours.LIGHT_RED if displayed_seconds > 1 else colours.YELLOW
    lamp_inks = tuple(
        ink if index <= lamp_count - displayed_seconds else None for index in range(lamp_count)
    )
    number_widget = (
        Text(f"-=< {displayed_seconds} >=-", centre=True)
        if display_options.plain
        else Art(render_large_number(displayed_seconds, colours.WHITE))
    )
    body = [
        Art(render_start_lamps(lamp_inks, display_options.plain, display_options.narrow)),
        Decoration(number_widget),
        Text(
            f"The {match.kind_name} starts in {displayed_seconds}"
            if match.deadline is not None
            else "Shuffling...",
            colours.YELLOW,
            centre=True,
        ),
        ParticipantNames([(seat.name, SEAT_INKS[index]) for index, seat in enumerate(match.seats)]),
        Art(
            render_chequered_flag(
                display_options.width, 1 if display_options.narrow else 2, display_options.plain
            )
        ),
    ]
    own_seat = match.find_seat(subscriber.player_id)
    message = Message(countdown_hint if own_seat else "")
    return build_match_screen(match, subscriber, display_options, body, message, [])


def build_match_screen(
    match: Match,
    subscriber: Subscriber,
    display_options: DisplayOptions,
    body: Sequence[Widget],
    message: Message,
    keys: Sequence[Key],
) -> Screen:
    caption = f"Table {match.number} · {'unrated' if match.difficulty else 'rated'}"
    spectator_text = f"{len(match.spectators):,} watching" if match.spectators else ""
    if display_options.words:  # a change of caption would cause the whole screen to be spoken again
        body = [*body, Text(spectator_text)]
    elif spectator_text:
        caption += f" · {spectator_text}"
    leave_key = Key(
        get_leave_key_label(display_options.plain),
        "leave" if display_options.narrow else "leave the table",
    )
    return Screen(
        format_title(match.game if isinstance(match, DuelMatch) else None),
        caption,
        "" if display_options.narrow else subscriber.name,
        body,
        message,
        [*keys, leave_key],
    )


def _build_status_message(
    match: Match, own_seat: Seat | None, display_options: DisplayOptions, now: float
) -> Message:
    if match.deadline is not None:
        remaining_seconds = (
            READY_TIMEOUT_SECONDS if display_options.plain else max(1, match.deadline - now)
        )
        duration_text = format_count(ceil(remaining_seconds), "second")
        return Message.question(f"Last call: those who are ready start within {duration_text}.")
    if own_seat is None:
        return Message("You are watching.")
    if len(match.seats) < MIN_PLAYERS:
        return Message(
            f"Waiting for a rival. Or leave the table, and {match.kind_name} the computer."
        )
    if own_seat.is_ready:
        return Message.good("You are ready. Waiting for the others.")
    purpose = "for a rematch" if match.participants else "when you are ready"
    return Message.question(
        f"Press {READY_KEY.upper() if display_options.words else 'Space'} {purpose}."
    )


def _build_seat_list(
    match: Match, subscriber: Subscriber, display_options: DisplayOptions
) -> Widget:
    lines = [
        SeatRow(
            seat.name,
            ink,
            _get_seat_note(seat, "" if display_options.narrow else "not ready"),
            seat.is_ready and not seat.is_away,
            seat.player_id == subscriber.player_id,
        )
        for seat, ink in zip(match.seats, SEAT_INKS, strict=False)
    ]
    free_count = MAX_PLAYERS - len(lines)
    if display_options.narrow or display_options.words:
        note = Text(
            f"{format_count(free_count, 'chair')} free" if free_count else "",
            colours.LIGHT_BLUE,
            bullet="  ",
        )
        return Stack([*lines, note]) if display_options.words else Panel("Chairs", [*lines, note])
    empty_seat = Panel("", [Text("free chair", colours.LIGHT_BLUE, bullet="  ")])
    boxes: list[Widget] = [Panel("", [line], ink=line.ink) for line in lines]
    return _build_two_column_grid(
        boxes + [Worded(None) if display_options.plain else empty_seat] * free_count
    )


def _build_rematch_panel(match: Match, display_options: DisplayOptions) -> Widget:
    lines: list[Widget] = [
        SeatRow(
            f"{seat.name}, won {seat.win_count}" if seat.win_count else seat.name,
            colours.WHITE,
            _get_seat_note(seat, ""),
            seat.is_ready and not seat.is_away,
        )
        for seat in match.seats
    ]
    return Panel(
        f"Next {match.kind_name}",
        lines if display_options.narrow else [_build_two_column_grid(lines)],
    )


def _get_seat_note(seat: Seat, not_ready_note: str) -> str:
    if seat.is_away:
        return "away"
    return "" if seat.is_ready else not_ready_note


def _build_two_column_grid(widgets: list[Widget]) -> Widget:
    if len(widgets) % 2:
        widgets = [*widgets, Worded(None)]
    return Stack([Columns(widgets[index : index + 2]) for index in range(0, len(widgets), 2)])
