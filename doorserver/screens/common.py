"""The small things that many screens share.

How screens speak of hands and of where a player stands.
"""

from datetime import date, timedelta

from doorserver.connection import Caller
from doorserver.db.models import Month, Registration
from doorserver.screens.input_loop import wait_for_choice
from doorserver.terminal import colours as c, keys
from doorserver.terminal.canvas import WIDTH
from doorserver.terminal.text import format_ordinal
from doorserver.tournament.standings.ranking import PlayerStanding, RankInfo
from doorserver.ui import (
    LEAVE_KEY,
    AnyFrame,
    Key,
    Panel,
    Screen,
    Stack,
    Text,
    Viewport,
    Widget,
    Worded,
    add_confirmation_prompt,
    sentence,
)

__all__ = ["add_confirmation_prompt", "wait_for_choice"]

BACK_KEYS = ("q", keys.ESCAPE, LEAVE_KEY)
CONFIRMATION_KEYS = ("y", "n", keys.ESCAPE, LEAVE_KEY)
PAGE_STEPS = {"n": 1, keys.PAGE_DOWN: 1, keys.DOWN: 1, "p": -1, keys.PAGE_UP: -1, keys.UP: -1}
# A line-mode client cannot send an arrow, so rows are also picked by letter.
ROW_STEPS = {keys.DOWN: 1, "d": 1, keys.UP: -1, "u": -1}
SELECT_ROW_KEY = Key("Up/Down", "pick", keys.DOWN, spoken="U or D")
DEFAULT_PAGE_SIZE = 11
ROW_CLICK_INDEXES = {f"row-{row}": row for row in range(DEFAULT_PAGE_SIZE)}


def compute_page_size(viewport: Viewport) -> int:
    """How many rows of a long table to put on a page."""
    return min(DEFAULT_PAGE_SIZE, viewport.height - 14) if viewport.narrow else DEFAULT_PAGE_SIZE


def build_paging_keys(page_count: int) -> list[Key]:
    """The keys to name for `TURNS`."""
    return [Key("N", "next page"), Key("P", "previous")] if page_count > 1 else []


def build_registration_widget(registration: Registration | None) -> Widget:
    if registration is None:
        return Text("UNREGISTERED", c.LIGHT_RED, centre=True)
    lines = [f"Registered to {registration.bbs},", f"sysop {registration.sysop}"]
    lines = [whole] if len(whole := " ".join(lines)) <= WIDTH - 2 else lines
    return Worded(Stack([Text(line, c.CYAN, centre=True) for line in lines]), [sentence(whole)])


async def ask_confirmation(caller: Caller, screen: AnyFrame, question: str) -> bool:
    return (
        await wait_for_choice(caller, add_confirmation_prompt(screen, question), CONFIRMATION_KEYS)
        == "y"
    )


async def show_message(caller: Caller, title: str, text: str) -> None:
    """A page with one thing to say."""
    panel = Panel("", [Text(text, c.WHITE, centre=True)], width=69, spaced=True, padding=3)
    await wait_for_choice(
        caller, Screen(title, body=[panel], keys=[Key("Enter", "go on")], middle=True)
    )


def format_short_date(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def format_duration(interval: timedelta) -> str:
    hours, minutes = divmod(max(0, interval // timedelta(minutes=1)), 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def format_hand_name(month: Month, hand_number: int) -> str:
    if hand_number > month.hands_per_day:
        return f"Free hand {hand_number - month.hands_per_day}"
    return f"Hand {hand_number} of {month.hands_per_day}"


def format_hand_caption(month: Month, day: int, hand_number: int) -> str:
    return f"{format_short_date(month.get_date(day))} · {format_hand_name(month, hand_number)}"


def format_rank(rank: int, player_count: int, *_: int) -> str:
    return f"{format_ordinal(rank)} of {player_count:,}" if rank else "not placed"


def format_approximate_rank(rank: int, player_count: int) -> str:
    """For the table, where a place far down a busy month would flicker at every move."""
    return (
        format_rank(rank, player_count) if rank <= 100 else f"top {-(-10 * rank // player_count)}0%"
    )


def describe_champ_status(standing: PlayerStanding) -> str:
    """Who holds the day, and what would take their place."""
    day, bonus, leader = (
        format_short_date(standing.date),
        f"{standing.champ_bonus:,}",
        standing.leader,
    )
    if leader is None:
        return f"{day} has no Champ yet: any points take the {bonus} bonus."
    if standing.is_leading:
        if standing.is_banked:
            return f"You lead {day}. The {bonus} bonus is yours if that holds."
        return f"You are Champ of {day}, with the {bonus} bonus until someone beats you."
    needed = leader.points - standing.day_rank.points
    more = f"{needed + 1:,} more points" if needed else "Any more points"
    taking = f"{more} would take the Champ's place"
    whose = f"{taking} from {leader.player}."
    return whose if len(whose) <= WIDTH - 2 else f"{taking}."


def describe_month_standing(rank_info: RankInfo) -> str:
    if not rank_info.rank:
        return "You are not in this month's standings yet."
    standing = f"You are {format_rank(*rank_info)} this month with {rank_info.total:,}"
    return (
        f"{standing} ({rank_info.points_behind:,} behind the next)."
        if rank_info.points_behind
        else f"{standing}."
    )
