"""The lobby, which lists the games, the board's other sections and the news."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from doorserver.community.notices import NoticeInfo
from doorserver.hosting.lobby_doors import list_lobby_codes
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.input_loop import wait_for_choice, wait_for_key_with_refresh
from doorserver.screens.lobby.lobby_items import build_item_entries, load_lobby_doors, open_item
from doorserver.screens.lobby.recovery_reminder import (
    CONFIRM_CODE_KEY,
    confirm_recovery_code,
    list_recovery_keys,
    load_recovery_message,
)
from doorserver.screens.lobby.sections import DOOR_MENU_KEY, BoardSection, list_available_sections
from doorserver.screens.pagination import NEXT_PAGE_KEY, DigitPager
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedMenuChoice, take_saved_choice
from doorserver.screens.sysop_art import fit_banner_to_viewport, show_tall_art
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.ui import (
    Art,
    CachedScreen,
    Columns,
    Entry,
    Key,
    LayoutConstraints,
    Menu,
    Message,
    Panel,
    Screen,
    Sentence,
    SpeechLines,
    Stack,
    Text,
    Widget,
    sentence,
)

ALL_NEWS_KEY = "e"
MAX_NEWS_ITEMS = 7

_BULLET = "» "
_ALL_NEWS_MENU = Menu([Entry(ALL_NEWS_KEY.upper(), "Read all the news")], horizontal=True)
_WIDE_NEWS_ROWS = 7
_NARROW_NEWS_ROWS = 4
_SPOKEN_ITEM_COUNT = 2
_SECTIONS_PANEL_WIDTH = 27


@dataclass(frozen=True, slots=True)
class Headlines(Widget):
    """The news items, truncated with a key for the full list if they do not fit."""

    items: Sequence[Text]

    def draw(self, room: LayoutConstraints) -> Canvas:
        canvas = Stack(self.items).draw(room)
        max_rows = _NARROW_NEWS_ROWS if room.narrow else _WIDE_NEWS_ROWS
        if canvas.height <= max_rows:
            return canvas
        truncated = canvas.crop_rows(0, max_rows)
        truncated.embed(0, max_rows - 1, _ALL_NEWS_MENU.draw(room))
        return truncated

    def get_keys(self) -> Iterable[Key]:
        return _ALL_NEWS_MENU.get_keys()

    def words(self) -> SpeechLines:
        """Return the first items as asides, which are spoken only once per call."""
        lines = [f"News: {sentence(self.items[0].text)}"]
        lines += [item.text for item in self.items[1:_SPOKEN_ITEM_COUNT]]
        if len(self.items) > _SPOKEN_ITEM_COUNT:
            lines.append(f"{ALL_NEWS_KEY.upper()} reads all the news.")
        return [Sentence("", aside=line) for line in lines]


class _LobbyState(NamedTuple):
    art: Canvas | None
    item_entries: list[Entry]  # the games and doors on the current page
    next_page_entries: list[Entry]
    news: list[Text]
    unread_count: int
    sections: list[BoardSection]
    message: Message


async def show_lobby(session: PlayerSession) -> None:
    """Run the lobby until the player selects Goodbye."""
    pager = DigitPager(list_lobby_codes(session.settings))
    count_query = session.services.online_count
    count_query.mark_stale()  # the cached count may not include this caller
    art = await session.services.art_cache.load_art("lobby", session.caller.is_plain)
    if not session.screen_stack.saved_screens:
        await show_tall_art(session.caller, art)
    while True:
        session.set_activity("In the lobby")
        doors = await load_lobby_doors(session)
        item_entries = await build_item_entries(session, pager.items_by_key, doors)
        news = await session.list_news(MAX_NEWS_ITEMS)
        unread_notices = await session.list_unread_notices()
        sections = {
            section.lobby_key.lower(): section for section in await list_available_sections(session)
        }
        state = _LobbyState(
            art,
            item_entries,
            pager.build_next_page_entries("games"),
            _build_news_items(session, news, unread_notices),
            len(unread_notices),
            # The door menu's key works even if unlisted, as a door may be added at any time.
            [
                section
                for section in sections.values()
                if doors or section.lobby_key != DOOR_MENU_KEY
            ],
            await load_recovery_message(session),
        )
        session.notice_tracker.last_counted_notice_id = max(
            (notice.id for notice in unread_notices), default=0
        )
        entry_keys = [entry.key for entry in (*item_entries, *state.next_page_entries)]
        recovery_keys = [key.press for key in list_recovery_keys(session)]
        key = take_saved_choice(session.screen_stack, [*sections, ALL_NEWS_KEY])
        if not key:
            key = await wait_for_key_with_refresh(
                session,
                partial(count_query.get, session.caller.wake_reader),
                partial(_build_screen, session, state),
                [*entry_keys, *sections, *recovery_keys, ALL_NEWS_KEY, "g"],
            )
        if key == "g":
            return
        if key in pager.items_by_key:
            await open_item(session, pager.items_by_key[key], doors)
        elif key == NEXT_PAGE_KEY:
            pager.advance_page()
        elif key == CONFIRM_CODE_KEY:
            await confirm_recovery_code(session)
        elif key == ALL_NEWS_KEY:
            with session.screen_stack.track(SavedMenuChoice(key=key)):
                await show_news(session, state.news)
        elif key:
            with session.screen_stack.track(SavedMenuChoice(key=key)):
                await sections[key].show_screen(session)


async def show_news(session: PlayerSession, items: Sequence[Text]) -> None:
    screen = Screen(
        "NEWS", session.settings.board.name, session.handle, items, keys=[Key("Q", "back")]
    )
    await wait_for_choice(session.caller, screen, BACK_KEYS)


def _build_news_items(
    session: PlayerSession, news: list[str], unread_notices: list[NoticeInfo]
) -> list[Text]:
    """Return the latest unread notice followed by `news`, or a welcome if there is neither."""
    unmuted_notices = [
        notice
        for notice in unread_notices
        if notice.urgent or session.online_player.notices_enabled
    ]
    items = [Text(notice.text, c.YELLOW, bullet=_BULLET) for notice in unmuted_notices[:1]]
    items += [Text(text, c.WHITE, bullet=_BULLET) for text in news]
    if items:
        return items
    welcome = f"Welcome, {session.handle}."
    if session.services.installation.has_card_games:
        welcome += " Everyone gets the same deals, so play them best."
    return [Text(welcome, bullet=_BULLET), Text("The sysop has posted no news.", bullet=_BULLET)]


def _build_screen(session: PlayerSession, state: _LobbyState, online_count: int) -> Screen:
    item_keys = [entry.key for entry in state.item_entries]
    keys = [*list_recovery_keys(session), Key("G", "goodbye")]
    if item_keys:
        label = f"{item_keys[0]}-{item_keys[-1]}" if len(item_keys) > 1 else item_keys[0]
        keys.insert(0, Key(label, "play a game", spoken=""))
    badges = {"I": f"{state.unread_count:,} unread"} if state.unread_count else {}
    section_entries = [
        Entry(section.lobby_key, section.label, badge=badges.get(section.lobby_key, ""))
        for section in state.sections
    ]
    sections = Panel("The board", [Menu([*section_entries, Entry("G", "Goodbye")])], padding=2)
    return CachedScreen(
        "LOBBY",
        session.settings.board.name,
        f"{session.handle} · {online_count:,} online",
        [
            Art(fit_banner_to_viewport(session.caller, state.art), optional=False),
            Menu([*state.item_entries, *state.next_page_entries]),
            Columns([sections, Panel("News", [Headlines(state.news)])], [_SECTIONS_PANEL_WIDTH]),
        ],
        state.message,
        keys,
    )
