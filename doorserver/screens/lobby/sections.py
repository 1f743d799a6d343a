"""The sections of the board that are independent of any game."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from doorserver.screens.community.chat_screen import run_chat
from doorserver.screens.community.messages import show_inbox
from doorserver.screens.community.note_editor import run_note_editor
from doorserver.screens.community.online_screen import show_online_players
from doorserver.screens.doors.door_menu import show_door_menu
from doorserver.screens.lobby.player_settings import show_settings
from doorserver.screens.matches import run_match_list
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop.sysop_menu import has_sysop_menu, show_sysop_menu

DOOR_MENU_KEY = "D"


class BoardSection(NamedTuple):
    """A section's screen, with its keys and labels."""

    lobby_key: str
    label: str
    show_screen: Callable[[PlayerSession], Awaitable[None]]
    main_menu_key: str = ""  # on the Main Menu of a caller who entered a game directly
    short_label: str = ""  # the label for `main_menu_key`


_MORE_DOORS = BoardSection(DOOR_MENU_KEY, "More doors", show_door_menu)
_ALL_DOORS = BoardSection(DOOR_MENU_KEY, "All doors", show_door_menu)
_INBOX = BoardSection("I", "Inbox", show_inbox)
_ONLINE_LIST = BoardSection("W", "Who's online", show_online_players, "W", "who's online")
_CHAT = BoardSection("C", "Chat", run_chat, "T", "chat")
_RACES = BoardSection("R", "Live races", run_match_list)
_SETTINGS = BoardSection("S", "Settings", show_settings, "O", "settings")
_NOTE = BoardSection("N", "Note to the sysop", run_note_editor, "N", "note")
_SYSOP_MENU = BoardSection("!", "Sysop's menu", show_sysop_menu, "!", "sysop")


async def list_available_sections(session: PlayerSession) -> list[BoardSection]:
    """Return the sections that the board enables and the player may open, in menu order."""
    has_card_games = session.services.installation.has_card_games
    sections = [_MORE_DOORS if has_card_games else _ALL_DOORS, _INBOX, _ONLINE_LIST]
    if session.settings.board.chat:
        sections.append(_CHAT)
    if session.settings.board.races and has_card_games:
        sections.append(_RACES)
    sections += [_SETTINGS, _NOTE]
    if await has_sysop_menu(session):
        sections.append(_SYSOP_MENU)
    return sections
