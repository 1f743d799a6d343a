"""Widgets and text for the house players' scores, which are shown but never ranked."""

from collections.abc import Mapping

from doorserver.kit import Strength
from doorserver.terminal import colours as c
from doorserver.terminal.text import format_count
from doorserver.tournament.house.house_scores import DealScores, HouseScore, VisibleHouseScores
from doorserver.tournament.house.players import HouseHandResult
from doorserver.ui import Column, Panel, Table, TableRow, Text, Widget, Worded

#: Maps each key to the house player whose hand it replays.
HOUSE_REPLAY_KEYS = {str(int(strength)): strength for strength in Strength}

_COLUMNS = (Column("Player", 14, align_right=False), Column("Points", 6), Column("You", 8))
_HOUSE_PENDING_TEXT = "The house is still playing."


def build_house_panel(
    scores: Mapping[Strength, HouseScore | HouseHandResult], points: int, *, show_replay_keys: bool
) -> Widget:
    """Compare the house's `scores` on a deal with the player's `points`.

    `scores` is empty while the house is still playing.
    """
    rows = []
    spoken_lines = []
    for key, strength in HOUSE_REPLAY_KEYS.items() if scores else ():
        house_points = scores[strength].points
        name = f"The {strength.label}"
        lead = points - house_points
        cells = (
            f"{key} {name}" if show_replay_keys else name,
            f"{house_points:,}",
            f"{lead:+,}" if lead else "level",
        )
        rows.append(TableRow(cells, click_key=key if show_replay_keys else ""))
        spoken_lines.append(
            f"{name}, of the house, made {house_points:,} points: {_describe_gap(lead)} you."
        )
    note = Text("They see only what you could see." if scores else "", c.CYAN, centre=True)
    table = Table(_COLUMNS, rows, empty_text=_HOUSE_PENDING_TEXT)
    panel = Panel("The house", [table, note], padding=0)
    return Worded(panel, spoken_lines or [_HOUSE_PENDING_TEXT])


def build_house_summary(scores: DealScores) -> Widget:
    """Summarize `scores` in one line, for a screen that has no space for the house panel."""
    summary = ", ".join(f"{strength.label} {score.points:,}" for strength, score in scores.items())
    return Text(f"The house: {summary}." if scores else _HOUSE_PENDING_TEXT, c.CYAN)


def describe_house_comparison(scores: DealScores, points: int) -> str:
    """Name the house players whom `points` beat. The text is empty if `scores` is."""
    if not scores:
        return ""
    beaten = [strength for strength, score in scores.items() if score.points < points]
    if len(beaten) == len(scores):
        return "You beat the whole house."
    if not beaten:
        return "You beat none of the house."
    return f"You beat the {' and the '.join(strength.label for strength in beaten)}."


def describe_house_record(house_scores: VisibleHouseScores) -> str:
    """Describe the player's wins against the house. The text is empty before their first hand."""
    hand_count, win_counts = house_scores.compute_player_record()
    if not hand_count:
        return ""
    return (
        f"You beat the Fox on {win_counts[Strength.FOX]:,} of {format_count(hand_count, 'hand')},"
        f" the Tortoise on {win_counts[Strength.TORTOISE]:,}"
        f" and the Falcon on {win_counts[Strength.FALCON]:,}."
    )


def _describe_gap(player_lead: int) -> str:
    """Describe a house player's position relative to a player who leads by `player_lead`."""
    if player_lead > 0:
        return f"{player_lead:,} behind"
    if player_lead < 0:
        return f"{-player_lead:,} ahead of"
    return "level with"
