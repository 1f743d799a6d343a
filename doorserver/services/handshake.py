"""The values that a transport passes to the screens at the start of a call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from doorserver.accounts.login_revalidation import LoginCredentials
from doorserver.accounts.player_info import PlayerInfo
from doorserver.community.calls import BrowserTab
from doorserver.games.catalogue import AnyGame
from doorserver.services.screen_stack import ScreenStack
from doorserver.terminal.charsets import Charset


class ResumeLocation(NamedTuple):
    """The screen to which a reconnecting call returns."""

    game: str = ""  # empty in the lobby
    in_hand: bool = False


class DraftKind(StrEnum):
    CHAT = "chat"
    NOTE = "note"
    OTHER = "other"  # a hosted door, or a field that cannot be reopened, such as a password


class Draft(NamedTuple):
    """The unsent text of an open field, which a reconnecting page returns to the server."""

    kind: DraftKind
    text: str = ""


@dataclass(slots=True)
class BrowserState:
    """The state that screens set, and that a signed-in browser's call sends to its page."""

    resume_location: ResumeLocation = field(default_factory=ResumeLocation)
    screen_stack: ScreenStack = field(default_factory=ScreenStack)
    share_text: str = ""
    recovery_code: str | None = field(default=None, repr=False)  # one that the lobby shows
    get_draft: Callable[[], Draft] | None = None  # set while a field that can be reopened is open
    interrupted_draft: Draft | None = None  # from the page's previous call

    @contextmanager
    def track_draft(self, kind: DraftKind, get_text: Callable[[], str]) -> Iterator[None]:
        self.get_draft = lambda: Draft(kind, get_text())
        try:
            yield
        finally:
            self.get_draft = None

    @contextmanager
    def use_resume_location(self, resume_location: ResumeLocation) -> Iterator[None]:
        previous_location = self.resume_location
        self.resume_location = resume_location
        try:
            yield
        finally:
            self.resume_location = previous_location


class HandshakeResult(NamedTuple):
    """The information about a caller that the transport's handshake provides."""

    player: PlayerInfo | None = None  # set if the transport authenticated the caller
    game: AnyGame | None = None  # open this game directly, and disconnect on leaving it
    charset: Charset | None = None  # if set, the charset is not detected
    wants_signup: bool = False  # open the sign-up form before the title screen
    seconds_left: float | None = None  # the time remaining on the originating BBS
    is_encrypted: bool = False  # whether the connection protects passwords
    fallback_charset: Charset | None = None  # the board's charset, used if detection fails
    is_behind_bbs: bool = False  # a BBS clears the screen as soon as the call ends
    browser_tab: BrowserTab | None = None  # set for a signed-in browser
    resume_location: ResumeLocation | None = None  # the location of that browser's last call
    browser_state: BrowserState | None = None  # reported to that browser with each frame
    door_code: str | None = None  # open this hosted door directly, as for `game`
    linked_door_code: str | None = None  # open this hosted door, and then the lobby
    credentials: LoginCredentials = LoginCredentials()  # the credentials that identified `player`
