"""The result table of a match's most recent race or duel."""

from collections.abc import Sequence
from math import ceil

from doorserver.kit import DisplayOptions
from doorserver.matches.match import Match
from doorserver.matches.race import MIN_PLAYERS, Race
from doorserver.matches.seats import Seat, Subscriber
from doorserver.screens.matches.widgets import SEAT_INKS, render_chequered_flag
from doorserver.terminal import colours
from doorserver.terminal.text import format_ordinal
from doorserver.ui import Art, Column, Columns, Stack, Table, TableRow, Text, Widget

_BAR_WIDTH = 11
_FLAG_WIDTH = 14
_RANK_COLUMN = Column("", 3, speech_format="{}")
_BAR_COLUMN = Column("", _BAR_WIDTH, align_right=False, priority=0, speech_format="")
_RACE_DETAIL_COLUMNS = (Column("Wrong", 5, priority=2), Column("Quickest", 8, priority=1))
_SAVE_DELAYED_MESSAGE = "The board cannot save this result just now. It will keep trying."


def build_race_result(
    match: Match, race: Race, subscriber: Subscriber, display_options: DisplayOptions
) -> list[Widget]:
    duration_seconds = round(race.takes[-1].timestamp - race.started_at) if race.takes else 0
    minutes, seconds = divmod(duration_seconds, 60)
    cause = "No triple is left" if race.is_over else "Every racer left"
    summary = f"{cause}: {race.grid.cleared_count} cleared in {minutes}:{seconds:02}"
    details = []
    for player_index, racer in enumerate(race.racers):
        fastest_seconds = race.get_fastest_take_seconds(player_index)
        placeholder = "" if display_options.words else "-"
        details.append(
            (
                str(racer.miss_count),
                placeholder if fastest_seconds is None else f"{fastest_seconds:.1f} s",
            )
        )
    score_column = Column("Took", 4) if display_options.narrow else Column("Triples", 7)
    columns = _build_columns(display_options, "Racer", score_column, _RACE_DETAIL_COLUMNS)
    return _build_result(match, subscriber, display_options, summary, columns, details)


def build_duel_result(
    match: Match, subscriber: Subscriber, display_options: DisplayOptions
) -> list[Widget]:
    columns = _build_columns(display_options, "Player", Column("Points", 6))
    return _build_result(
        match,
        subscriber,
        display_options,
        "The duel is over.",
        columns,
        [()] * len(match.participants),
    )


def _build_columns(
    display_options: DisplayOptions,
    name_heading: str,
    score_column: Column,
    detail_columns: Sequence[Column] = (),
) -> tuple[Column, ...]:
    name_column = Column(name_heading, 20 if display_options.narrow else 30, align_right=False)
    rating_column = Column("Rating", 6 if display_options.narrow else 10)
    return (_RANK_COLUMN, name_column, score_column, _BAR_COLUMN, *detail_columns, rating_column)


def _build_result(
    match: Match,
    subscriber: Subscriber,
    display_options: DisplayOptions,
    summary: str,
    columns: Sequence[Column],
    details: Sequence[tuple[str, ...]],
) -> list[Widget]:
    """Build the headline and table. `details` has each player's cells for the detail columns."""
    ranked_indices = sorted(range(len(match.participants)), key=match.get_rank)
    winners = [
        match.participants[player_index]
        for player_index in ranked_indices
        if match.get_rank(player_index) == 1
    ]
    if len(winners) > 1:
        headline = "A DEAD HEAT!"
    elif winners[0].player_id == subscriber.player_id:
        headline = "YOU WIN!"
    else:
        headline = f"{winners[0].name} wins!"
    heading: Widget = Stack(
        [Text(headline, colours.YELLOW, centre=True), Text(summary, centre=True)],
        spaced=not display_options.narrow,
    )
    if not display_options.narrow:
        flag = Art(render_chequered_flag(_FLAG_WIDTH, 3, display_options.plain))
        heading = Columns(
            [flag, heading, flag], widths=[_FLAG_WIDTH, display_options.width - 2 * _FLAG_WIDTH - 4]
        )
    rows = [
        _build_result_row(match, player_index, details[player_index], subscriber, display_options)
        for player_index in ranked_indices
    ]
    return [
        heading,
        Table(columns, rows),
        Text(_describe_missing_ratings(match), colours.YELLOW, centre=True),
    ]


def _describe_missing_ratings(match: Match) -> str:
    """Return why any player at a rated table has no rating for the last round, or ""."""
    if match.difficulty:
        return ""  # the caption says that the table is unrated
    result = match.results[-1]
    if result.ratings is None:
        return _SAVE_DELAYED_MESSAGE if result.is_delayed else ""
    scorer_count = sum(finisher.has_scored for finisher in result.finishers)
    if scorer_count == 0:
        return "Unrated, as nobody scored."
    if scorer_count < MIN_PLAYERS:
        return "Unrated, as only one player scored."
    if len(result.ratings) < scorer_count:
        return "Unrated: an account has been deleted."
    if scorer_count < len(result.finishers):
        return "A player who never scored is unrated."
    return ""


def _build_result_row(
    match: Match,
    player_index: int,
    details: tuple[str, ...],
    subscriber: Subscriber,
    display_options: DisplayOptions,
) -> TableRow:
    seat = match.participants[player_index]
    scores = [participant.score for participant in match.get_scores()]
    cells = (
        format_ordinal(match.get_rank(player_index)),
        seat.name,
        f"{scores[player_index]:,}",
        "■" * ceil(scores[player_index] * _BAR_WIDTH / max(1, *scores)),
        *details,
        _format_rating(match, seat, display_options),
    )
    return TableRow(
        cells, is_own=seat.player_id == subscriber.player_id, ink=SEAT_INKS[player_index]
    )


def _format_rating(match: Match, seat: Seat, display_options: DisplayOptions) -> str:
    if match.difficulty:
        return "unrated"
    ratings = match.results[-1].ratings
    if ratings is None:
        return "saving"
    if seat.player_id is None or seat.player_id not in ratings:
        return "unrated"
    rating, change = ratings[seat.player_id]
    if display_options.words:
        return f"{rating}, {'down' if change < 0 else 'up'} {abs(change)}"
    return f"{change:+}" if display_options.narrow else f"{rating} {change:+4}"
