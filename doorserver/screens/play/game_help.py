"""A game's help pages, and the page that explains the tournament."""

from doorserver.games.catalogue import AnyGame
from doorserver.kit import HelpPage
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedHelp
from doorserver.terminal import drawing, keys
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.text import format_count
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.ui import AnyFrame, Key, Screen, Topics

_NEXT_PAGE_KEYS = (" ", "n", keys.ENTER, keys.RIGHT, keys.DOWN, keys.PAGE_DOWN)
_PREVIOUS_PAGE_KEYS = ("b", keys.LEFT, keys.UP, keys.PAGE_UP, keys.BACKSPACE)


async def show_help(session: PlayerSession, game: AnyGame, *extra_pages: HelpPage) -> None:
    """Show the help pages of `game`, followed by `extra_pages`."""
    page_count = len(game.help(session.display_options)) + len(extra_pages)
    saved = session.screen_stack.take_saved(SavedHelp)
    page_index = saved.page_index if saved else 0

    def render_page() -> AnyFrame:
        page = [*game.help(session.display_options), *extra_pages][page_index]
        title = game.name.upper()
        page_label = f"Page {page_index + 1} of {page_count}"
        is_last_page = page_index + 1 == page_count
        footer_keys = _build_footer_keys(session.caller.viewport.narrow, is_last_page)
        if isinstance(page, Canvas):
            canvas = page.copy()
            canvas.plain = session.caller.is_plain
            drawing.header(canvas, title, "Help", page_label)
            drawing.footer(canvas, *footer_keys)
            return canvas
        if session.caller.viewport.words:  # a page is spoken in full only if its caption changes
            return Screen(title, f"Help, {page_label.lower()}", body=page, keys=footer_keys)
        return Screen(title, "Help", page_label, page, keys=footer_keys, more=_NEXT_PAGE_KEYS)

    while page_index < page_count:
        with session.screen_stack.track(SavedHelp(page_index=page_index)):
            key = await wait_for_choice(
                session.caller, render_page, (*_NEXT_PAGE_KEYS, *_PREVIOUS_PAGE_KEYS, *BACK_KEYS)
            )
        if key in BACK_KEYS:
            return
        page_index = page_index + 1 if key in _NEXT_PAGE_KEYS else max(0, page_index - 1)


def build_tournament_help_page(
    session: PlayerSession, tournament: Tournament, month: MonthInfo | None
) -> HelpPage:
    """Describe the rules of `month`, or the tournament's settings if `month` is None."""
    rules = month or tournament.settings
    daily_text = f"A day has {format_count(rules.hands_per_day, 'hand')}, for one call or several."
    if rules.free_hands_per_day:
        daily_text += f" A win earns a free hand, up to {rules.free_hands_per_day} a day."
    topics = {
        "Same deals": "Everyone meets the same hands in the same order, all shuffled in advance."
        " Your total is your points plus your bonuses.",
        "Each day": daily_text,
        "No redeals": "A hand is spent once you see it. Quit or lose the line and it waits for you,"
        " with every move kept.",
        "The Champ": f"A day's high scorer holds a bonus of {rules.champ_bonus:,}, until someone"
        " beats that score. A tie stays with whoever got there first.",
        "Calendar": "On a registered door, once today's hands are done, you can make up a missed"
        " day, finish one marked h, or play a day ahead and bank it.",
        "Month's end": "An open hand gets one more hour. Then the month is sealed, and its winner"
        " enters the hall of fame.",
    }
    if tournament.has_house:
        topics["The house"] = "Three house players meet every deal too, seeing only what you see."
    return [Topics(topics)]


def _build_footer_keys(is_narrow: bool, is_last_page: bool) -> tuple[Key, ...]:
    if is_narrow:
        next_key = Key("Space", "done" if is_last_page else "next")
        return next_key, Key("B", "back"), Key("Q", "close")
    next_key = Key("Space", "done" if is_last_page else "next page", spoken="N")
    return next_key, Key("B", "page before"), Key("Q", "close help")
