"""The state with which each screen reopens after a reconnection.

It holds nothing secret and grants nothing: a screen checks access when it reopens, as it does for a
key. Pages keep these values across upgrades, so one that no longer validates is ignored.
"""

from collections.abc import Container
from datetime import date
from typing import Annotated

from pydantic import AfterValidator, Field

from doorserver.services.screen_stack import SavedScreen, ScreenStack
from doorserver.terminal.text import sanitize_text
from doorserver.tournament.months.lifecycle import SECRET_BYTES

_Integer = Annotated[int, Field(ge=0, lt=2**31)]  # fits a database column
_COLOUR_COUNT = 16


class _SavedMessage(SavedScreen):
    text: Annotated[str, AfterValidator(sanitize_text)]
    ink: Annotated[int, Field(ge=0, lt=_COLOUR_COUNT)]


class SavedMenuMessage(_SavedMessage):
    name = "menu"


class SavedHandMessage(_SavedMessage):
    """The message under a board. It applies only to the same `caption` and `move_count`."""

    name = "hand-message"
    caption: str
    move_count: _Integer


class SavedMenuChoice(SavedScreen):
    """A menu, with the screen that `key` opens on top of it."""

    name = "choice"
    key: str


def take_saved_choice(stack: ScreenStack, reopenable_keys: Container[str]) -> str:
    """Return the key of the screen that a menu must reopen.

    If that is not in `reopenable_keys`, discard all saved screens and return an empty string.
    """
    saved = stack.take_saved(SavedMenuChoice)
    if saved and saved.key in reopenable_keys:
        return saved.key
    stack.saved_screens.clear()
    return ""


class SavedInbox(SavedScreen):
    """The inbox's page, named by its first notice, because reading notices reorders them."""

    name = "inbox"
    notice_id: _Integer


class SavedDoorQueue(SavedScreen):
    """The wait for a hosted door. The database says which door."""

    name = "queue"


class SavedTournamentHand(SavedScreen):
    """A hand or its result. The database says which."""

    name = "hand"
    deal: tuple[_Integer, _Integer, _Integer]  # a `DealKey`


class SavedResult(SavedScreen):
    name = "result"
    selected_index: _Integer = 0
    review_key: str = ""  # the key that opened a review, if one is open


class SavedReview(SavedScreen):
    name = "review"
    move_index: _Integer


class SavedScoreMenu(SavedScreen):
    name = "scores"
    tab_key: str  # empty for the table of `day`
    day: date | None
    selected_index: _Integer = 0
    link_key: str = ""  # the key that opened the selected hand, if any


class SavedCalendar(SavedScreen):
    name = "calendar"
    day: Annotated[int, Field(ge=0, le=99)]  # as typed, so it may be no day of the month


class SavedHelp(SavedScreen):
    name = "help"
    page_index: _Integer


class SavedLesson(SavedScreen):
    name = "lesson"
    moves: list[str]  # one for each completed task, empty if it takes no move


class SavedArchive(SavedScreen):
    name = "archive"
    month_id: _Integer
    selected_index: _Integer


class SavedPractice(SavedScreen):
    """The inputs of a practice shuffle.

    The cards are not saved, or a player could have the solver work on a tournament deal.
    """

    name = "practice"
    mode_index: _Integer
    seed: Annotated[str, Field(pattern=f"^[0-9a-f]{{{2 * SECRET_BYTES}}}$")]
    day: date


class SavedPracticeHand(SavedScreen):
    """The moves of a practice or archive hand, each with its elapsed milliseconds."""

    name = "practice-hand"
    moves: list[tuple[str, _Integer]]
    is_finished: bool
