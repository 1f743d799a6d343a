"""Rendering of a race in progress, as a canvas or as speech.

Throughout, `own_index` is the caller's `player_index`, or None for a spectator.
"""

from math import ceil

from doorserver.kit import PICKED_HIGHLIGHT, DisplayOptions, Highlight, Key
from doorserver.kit.board import expand_message, message_area
from doorserver.matches.race import LOCKOUT_SECONDS, MIN_PLAYERS, Race
from doorserver.matches.race_match import RaceMatch
from doorserver.matches.seats import Seat
from doorserver.screens.matches.widgets import SEAT_INKS, get_leave_key_label
from doorserver.terminal import colours, drawing
from doorserver.terminal.canvas import WIDTH, Canvas
from doorserver.terminal.drawing import KEYS_ROW, MESSAGE_ROW, Message
from doorserver.ui import Sentence, Speech, sentence

# How long replacement cards are highlighted with the colour and name of the player who took the
# last.
TAKE_HIGHLIGHT_SECONDS = 2.0
_MAX_NAME_WIDTH = 20
_MAX_HIGHLIGHT_NAME_WIDTH = 12
_MIN_ANNOUNCED_STREAK = 3
_SPECTATOR_LABEL_X = 24
_NARROW_SCORES_PER_ROW = 4
ALL_DISCONNECTED_MESSAGE = "Every racer has dropped. The table will wait."

#: An alternative to Space, which a line-mode client may not send.
UNPICK_KEY = "u"
_SCORES_KEY = "t"


def render_race(
    match: RaceMatch,
    race: Race,
    own_index: int | None,
    display_options: DisplayOptions,
    now: float,
    message: Message,
) -> Canvas:
    """Render the scores, the cards, and the latest take or `message`."""
    canvas = Canvas(display_options.width, display_options.height, plain=display_options.plain)
    highlights = _build_highlights(match, race, own_index, display_options, now)
    player_indices = range(len(match.participants))
    message, shows_take = _choose_message(match, race, own_index, display_options, now, message)
    taken_cards = (
        match.race_mode.render_inline_cards(race.takes[-1].cards, display_options)
        if shows_take
        else Canvas(0, 1)
    )
    keys = []
    if own_index is not None:
        if not display_options.narrow:
            keys.append(Key(match.race_mode.slot_keys_label, "pick"))
        keys.append(Key("Space", "unpick"))
    keys += [Key("H", "help"), Key(get_leave_key_label(display_options.plain), "leave")]
    drawing.footer(canvas, *keys)
    if display_options.narrow:
        y = canvas.height - 4
        next_free_y = match.race_mode.draw_grid(canvas, race.grid, display_options, highlights)
        canvas.stamp(0, y, message_area(message, display_options.width))
        if len(message.text) < display_options.width and taken_cards.width < display_options.width:
            canvas.stamp(1, y + 1, taken_cards)
        canvas.put(1, y + 2, match.race_mode.format_counters(race.grid), colours.LIGHT_CYAN)
        canvas.right(
            display_options.width, y + 3, "Watching" if own_index is None else "", colours.WHITE
        )
        _draw_scores(
            canvas, 0, player_indices[:_NARROW_SCORES_PER_ROW], match, race, own_index, now
        )
        if overflow_indices := player_indices[_NARROW_SCORES_PER_ROW:]:
            # With no free row below the cards, the second row of scores replaces the counters.
            scores_y = next_free_y if next_free_y < y else y + 2
            _draw_scores(canvas, scores_y, overflow_indices, match, race, own_index, now)
    else:
        _draw_scores(canvas, 0, player_indices, match, race, own_index, now)
        match.race_mode.draw_grid(canvas, race.grid, display_options, highlights)
        drawing.message(canvas, message)
        if len(message.text) + taken_cards.width + 3 <= WIDTH:
            canvas.stamp(WIDTH - taken_cards.width, MESSAGE_ROW, taken_cards)
        canvas.put(
            _SPECTATOR_LABEL_X,
            KEYS_ROW,
            "You are watching" if own_index is None else "",
            colours.WHITE,
        )
        canvas.right(
            WIDTH, KEYS_ROW, match.race_mode.format_counters(race.grid), colours.LIGHT_CYAN
        )
    return expand_message(canvas, message)


def describe_last_miss(match: RaceMatch, race: Race, player_index: int) -> str:
    miss = race.racers[player_index].last_miss
    return match.race_mode.describe_wrong_claim(miss.grid, miss.slot_indices) if miss else ""


def describe_last_take(match: RaceMatch, race: Race, own_index: int | None) -> str:
    take = race.takes[-1]
    name = "You" if take.player_index == own_index else match.participants[take.player_index].name
    streak = 0
    for previous_take in reversed(race.takes):
        if previous_take.player_index != take.player_index:
            break
        streak += 1
    streak_text = f", {streak} in a row!" if streak >= _MIN_ANNOUNCED_STREAK else ""
    slot_keys = " ".join(match.race_mode.slot_keys[index] for index in take.slot_indices)
    return f"{name} took {slot_keys.upper()}{streak_text}"


def is_animating(race: Race, now: float) -> bool:
    """Return whether a take highlight or a lockout, which need timed redraws, is active."""
    has_take_highlight = (
        bool(race.takes) and now - race.takes[-1].timestamp < TAKE_HIGHLIGHT_SECONDS
    )
    return has_take_highlight or any(racer.get_lockout_seconds(now) for racer in race.racers)


def describe_race(
    match: RaceMatch, race: Race, own_index: int | None, now: float, message: Message
) -> Speech:
    """Return the race as speech, for words mode."""
    lines: list[str | Sentence] = [ALL_DISCONNECTED_MESSAGE if match.deadline is not None else ""]
    if race.takes:
        lines.append(
            Sentence(sentence(describe_last_take(match, race, own_index)), scope=len(race.takes))
        )
    keys = [
        *match.race_mode.query_keys,
        Key(_SCORES_KEY.upper(), "the scores"),
        Key("H", "help"),
        Key("L", "leave"),
    ]
    if own_index is not None:
        lines += _describe_own_status(match, race, own_index, now)
        keys = [
            *match.race_mode.build_card_keys(race.grid),
            match.race_mode.spoken_pick_key,
            Key(UNPICK_KEY.upper(), "unpick"),
            *keys,
        ]
    title = f"You are watching the race at table {match.number}." if own_index is None else "Go!"
    lines += [
        *match.race_mode.describe_slots(race.grid),
        *_describe_scores(match, race, own_index, min_triple_count=1),
    ]
    return Speech(
        title,
        [message.text],
        lines,
        keys=keys,
        extra=[match.race_mode.describe_counters(race.grid)],
    )


def describe_for_query_key(match: RaceMatch, race: Race, own_index: int | None, key: str) -> str:
    """Return the description that `key` requests, or "" if it is not a query key."""
    if key == _SCORES_KEY:
        return " ".join(
            [
                *_describe_scores(match, race, own_index),
                match.race_mode.describe_counters(race.grid),
            ]
        )
    return match.race_mode.describe_for_query_key(
        race.grid, () if own_index is None else race.racers[own_index].picked_indices, key
    )


def _choose_message(
    match: RaceMatch,
    race: Race,
    own_index: int | None,
    display_options: DisplayOptions,
    now: float,
    message: Message,
) -> tuple[Message, bool]:
    """Return the message to display, and whether to show the last take's cards beside it."""
    if own_index is not None and (
        lockout_seconds := race.racers[own_index].get_lockout_seconds(now)
    ):
        if display_options.plain:
            # A plain terminal reprints the whole screen for each change, so show no countdown.
            lockout_seconds = LOCKOUT_SECONDS
        reason = describe_last_miss(match, race, own_index)
        return Message.bad(f"Locked out, {ceil(lockout_seconds)} s. {reason}"), False
    if match.deadline is not None:
        return Message.question(ALL_DISCONNECTED_MESSAGE), False
    if message.text:
        return message, bool(race.takes)
    if race.takes:
        return Message(
            describe_last_take(match, race, own_index), SEAT_INKS[race.takes[-1].player_index]
        ), True
    start_text = (
        "The race is on." if own_index is None else "GO! Pick three cards, by key or by click."
    )
    return Message.good(start_text), False


def _draw_scores(
    canvas: Canvas,
    y: int,
    player_indices: range,
    match: RaceMatch,
    race: Race,
    own_index: int | None,
    now: float,
) -> None:
    """Draw the scores of `player_indices` on row `y`. A two-player race also has score bars."""
    pitch = (canvas.width + 1) // len(player_indices)
    canvas.fill(0, y, canvas.width, 1)
    for column, player_index in enumerate(player_indices):
        seat = match.participants[player_index]
        racer = race.racers[player_index]
        ink = SEAT_INKS[player_index]
        x = column * pitch
        score = str(racer.triple_count)
        is_locked_out = racer.get_lockout_seconds(now) > 0 and not canvas.plain
        if is_locked_out:
            prefix = "!"
        elif player_index == own_index:
            prefix = "►"
        elif seat.is_away:
            prefix = "?"
        else:
            prefix = " "
        name = _shorten_name(seat, min(_MAX_NAME_WIDTH, pitch - len(score) - 3))
        paper = colours.RED if is_locked_out else colours.BLACK
        end = canvas.put(x, y, f"{prefix}{name} ", colours.WHITE if is_locked_out else ink, paper)
        end = canvas.put(
            end,
            y,
            score,
            colours.YELLOW if _is_leader(race, player_index) else colours.WHITE,
            paper,
        )
        if len(match.participants) == MIN_PLAYERS:
            canvas.put(end + 1, y, "■" * min(racer.triple_count, x + pitch - end - 2), ink)


def _shorten_name(seat: Seat, width: int) -> str:
    """Fit the seat's name in `width`. The board tag is dropped first, as others may share it."""
    untagged_name = seat.name.partition("]")[2].strip() or seat.name
    return seat.name if len(seat.name) <= width else untagged_name[:width]


def _is_leader(race: Race, player_index: int) -> bool:
    return race.racers[player_index].triple_count > 0 and race.get_rank(player_index) == 1


def _build_highlights(
    match: RaceMatch, race: Race, own_index: int | None, display_options: DisplayOptions, now: float
) -> dict[int, Highlight]:
    highlights: dict[int, Highlight] = {}
    if not display_options.plain:  # in plain mode, every highlight looks like a pick
        for take in race.takes:
            if now - take.timestamp < TAKE_HIGHLIGHT_SECONDS:
                highlight = Highlight(
                    SEAT_INKS[take.player_index],
                    _shorten_name(match.participants[take.player_index], _MAX_HIGHLIGHT_NAME_WIDTH),
                )
                highlights |= dict.fromkeys(take.slot_indices, highlight)
    if own_index is not None:
        racer = race.racers[own_index]
        highlights |= dict.fromkeys(racer.picked_indices, PICKED_HIGHLIGHT)
        if (miss := racer.last_miss) and racer.get_lockout_seconds(now):
            unchanged_indices = (
                index
                for index in miss.slot_indices
                if miss.grid.cards[index] == race.grid.cards[index]
            )
            highlights |= dict.fromkeys(
                unchanged_indices, Highlight(colours.LIGHT_RED, "no triple")
            )
    return highlights


def _describe_own_status(
    match: RaceMatch, race: Race, own_index: int, now: float
) -> list[str | Sentence]:
    racer = race.racers[own_index]
    lines: list[str | Sentence] = []
    if racer.invalidated_indices:
        lines.append(Sentence("Your picks are dropped.", scope=len(race.takes)))
    if racer.get_lockout_seconds(now):
        reason = describe_last_miss(match, race, own_index)
        text = f"No triple. Locked out for {LOCKOUT_SECONDS:.0f} seconds. {reason}"
        lines.append(Sentence(text, scope=racer.miss_count))
    elif racer.miss_count:
        lines.append(Sentence("You may pick again.", scope=racer.miss_count))
    return lines


def _describe_scores(
    match: RaceMatch, race: Race, own_index: int | None, min_triple_count: int = 0
) -> list[str]:
    """Describe each player who has at least `min_triple_count` triples or is disconnected."""
    sentences = []
    for player_index, (seat, racer) in enumerate(zip(match.participants, race.racers, strict=True)):
        if racer.triple_count >= min_triple_count or seat.is_away:
            subject = "You have" if player_index == own_index else f"{seat.name} has"
            status = "and is away" if seat.is_away else ""
            sentences.append(sentence(f"{subject} {racer.triple_count}", status))
    return sentences
