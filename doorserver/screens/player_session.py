"""The state of a logged-in call, which is passed to every screen."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from doorserver.accounts.player_info import RecoveryCodeStatus
from doorserver.accounts.players import Preferences
from doorserver.community.calls import Activity
from doorserver.community.notices import NEWS_TOPICS, NOTICE_TOPICS, MessagesApi, NoticeInfo
from doorserver.community.presence import OnlinePlayer
from doorserver.connection import Caller
from doorserver.kit import DisplayOptions
from doorserver.screens.session.call_cache import CallCache
from doorserver.screens.session.notice_tracker import NoticeTracker
from doorserver.services.container import Services
from doorserver.services.handshake import BrowserState, DraftKind, ResumeLocation
from doorserver.services.screen_stack import ScreenStack
from doorserver.settings import Settings
from doorserver.terminal.charsets import Charset
from doorserver.tournament.house.house_scores import HouseApi
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.api import PLAY_STATUS_TOPICS, PlayApi, PlayStatus
from doorserver.tournament.play.hands import PlayerCall
from doorserver.tournament.standings.api import ScoresApi
from doorserver.ui import Presentation


@dataclass(slots=True)
class PlayerSession:
    """A logged-in player's connection and preferences, with access to the domain APIs."""

    services: Services
    caller: Caller
    online_player: OnlinePlayer
    notice_tracker: NoticeTracker
    browser_state: BrowserState | None = None  # set for a signed-in browser
    has_seen_title: bool = True  # False if the transport authenticated the player
    screen_stack: ScreenStack = field(default_factory=ScreenStack)
    recovery_code_status: RecoveryCodeStatus = RecoveryCodeStatus.SETTLED
    recovery_code: str | None = field(default=None, repr=False)  # set if this call created it
    preferences: Preferences = field(default_factory=Preferences)
    # At the latest `check_record_changes`: the change feed's revision, and what was compared.
    checked_revision: int = 0
    _checked_state: object = None
    call_cache: CallCache = field(init=False)

    def __post_init__(self) -> None:
        self.call_cache = CallCache(self.services.database.changes)
        if self.browser_state:
            self.screen_stack = self.browser_state.screen_stack
            self.recovery_code = self.browser_state.recovery_code

    @property
    def settings(self) -> Settings:
        return self.services.settings

    @property
    def tournaments(self) -> dict[str, Tournament]:
        return self.services.installation.enabled_tournaments

    @property
    def handle(self) -> str:
        """The player's current handle, which reflects a rename by the sysop."""
        return self.caller.handle or ""

    @property
    def player_id(self) -> int:
        return self.online_player.player_id

    @property
    def messages_api(self) -> MessagesApi:
        return MessagesApi(self.services.database, self.services.clock, self.player_id)

    @property
    def display_options(self) -> DisplayOptions:
        width, height, plain, words = self.caller.viewport
        return DisplayOptions(plain, frozenset(self.preferences.options), width, height, words)

    def get_play_api(self, tournament: Tournament) -> PlayApi:
        services = self.services
        call = PlayerCall(self.player_id, self.online_player.call_id)
        return PlayApi(
            services.database,
            services.query_cache,
            services.clock,
            services.move_writer,
            tournament,
            call,
            services.hand_timers,
        )

    def get_scores_api(self, tournament: Tournament) -> ScoresApi:
        return ScoresApi(
            self.services.query_cache,
            self.services.standings,
            tournament,
            self.player_id,
            self.caller.wake_reader,
        )

    def get_house_api(self, tournament: Tournament) -> HouseApi:
        return HouseApi(self.services.database, self.get_scores_api(tournament))

    async def get_play_status(self, tournament: Tournament) -> PlayStatus:
        """Return the cached status. Play publishes none of its topics, so it clears the cache."""
        return await self.call_cache.get_or_load(
            ("play status", tournament.game.code),
            PLAY_STATUS_TOPICS,
            lambda: self.get_play_api(tournament).get_play_status(),
            lambda status: status.is_valid_for(tournament, self.get_current_time()),
        )

    async def list_unread_notices(self) -> list[NoticeInfo]:
        return await self.call_cache.get_or_load(
            "unread notices", NOTICE_TOPICS, self.messages_api.list_unread_notices
        )

    async def list_news(self, limit: int) -> list[str]:
        return await self.call_cache.get_or_load(
            ("news", limit), NEWS_TOPICS, partial(self.messages_api.list_news, limit)
        )

    async def check_record_changes(self) -> bool:
        """Return whether the player's records may have changed since the previous check.

        Every sysop action on a player's hands sends a notice. All other changes appear in
        `services.board_state`, or in the settings.
        """
        self.checked_revision = self.services.database.changes.revision
        state = (await self.services.board_state.get(self.caller.wake_reader), self.settings)
        has_changed = (
            self.call_cache.discard_outdated_results()
            or self.notice_tracker.has_new_notice
            or state != self._checked_state
        )
        self.notice_tracker.has_new_notice = False
        self._checked_state = state
        return has_changed

    def set_recovery_code(self, code: str | None) -> None:
        """Set the code to show. A page keeps it in memory, and returns it when it reconnects."""
        self.recovery_code = code
        if self.browser_state:
            self.browser_state.recovery_code = code

    def get_current_time(self) -> datetime:
        return self.services.clock()

    def set_activity(self, activity: str) -> None:
        self.services.presence.set_activity(self.online_player, Activity(activity))

    def use_resume_location(self, resume_location: ResumeLocation) -> AbstractContextManager[None]:
        """Return a context in which a browser that reconnects returns to `resume_location`."""
        if self.browser_state is None:
            return nullcontext()
        return self.browser_state.use_resume_location(resume_location)

    def track_draft(
        self, kind: DraftKind, get_text: Callable[[], str]
    ) -> AbstractContextManager[None]:
        """Return a context in which a browser that reconnects returns to the open field."""
        if self.browser_state is None:
            return nullcontext()
        return self.browser_state.track_draft(kind, get_text)

    def apply_preferences(self, preferences: Preferences) -> None:
        """Apply `preferences` to this call, overriding the detected terminal settings."""
        self.preferences = preferences
        self.online_player.notices_enabled = preferences.notices
        charset = Charset(preferences.charset) if preferences.charset else None
        self.caller.configure_terminal(charset, baud=preferences.baud, mouse=preferences.mouse)
        presentation = Presentation(preferences.presentation) if preferences.presentation else None
        self.caller.display.set_preferred_presentation(presentation)
