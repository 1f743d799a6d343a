"""The services that all the calls of one process share."""

from typing import Protocol

from doorserver.accounts.authenticator import Authenticator
from doorserver.community.calls import count_online_calls, read_online_list
from doorserver.community.chat import ChatRoom
from doorserver.community.events import EventBus
from doorserver.community.presence import Presence
from doorserver.community.usage import UsageMeter
from doorserver.db.cached_queries import QueryCache, ScreenWaker
from doorserver.db.models import Call
from doorserver.hosting.records import get_board_date
from doorserver.hosting.registry import DoorRegistry
from doorserver.hosting.service import HostedDoorService
from doorserver.matches.manager import MatchManager
from doorserver.services.art_cache import ArtCache
from doorserver.services.board_state import BOARD_STATE_TOPICS, read_board_state
from doorserver.services.installation import Installation
from doorserver.settings import Settings
from doorserver.tournament.play.group_commit import GroupCommit
from doorserver.tournament.play.hands import StopwatchRegistry
from doorserver.tournament.registration import RegistrationInfo, get_registration
from doorserver.tournament.standings.champ_notices import ChampNotifier
from doorserver.tournament.standings.store import HANDLE_TOPIC, StandingsStore
from doorserver.tournament.workers import WorkerPool


class MaintenanceScheduler(Protocol):
    """The part of the scheduler that screens use while waiting for the month's deals."""

    is_shuffle_failing: bool

    def request_run(self) -> None: ...


class Services:
    """One instance of each service. `command` is the process's command: serve, door or play."""

    def __init__(
        self, installation: Installation, command: str, scheduler: MaintenanceScheduler
    ) -> None:
        self.installation = installation
        self.scheduler = scheduler
        settings = installation.settings
        database = installation.database
        clock = installation.clock
        self.database = database
        self.clock = clock
        self.authenticator = Authenticator(database, lambda: self.settings, clock)
        self.art_cache = ArtCache(settings.resolve_path(settings.art.directory))
        self.events = EventBus(database)
        self.usage_meter = UsageMeter(lambda: get_board_date(self.settings, clock()))
        self.presence = Presence(database, self.events, clock, command, self.usage_meter)
        self.chat = ChatRoom(
            database, self.events, self.presence, clock, lambda: self.settings.limits
        )
        self.workers = WorkerPool(settings.limits.solver_seconds)
        self.door_registry = DoorRegistry(lambda: self.settings, database, clock)
        self.hosted_doors = HostedDoorService(
            lambda: self.settings, database, clock, self.events, self.door_registry
        )
        self.hand_timers = StopwatchRegistry(clock)
        self.query_cache = QueryCache(database, clock)
        self.screen_waker = ScreenWaker(database.changes)
        self.standings = StandingsStore(self.query_cache)
        self.champ_notifier = ChampNotifier(database, clock, installation.get_game_name)
        self.move_writer = GroupCommit(
            database, [self.standings.apply_changes, self.champ_notifier.apply_changes]
        )
        self.matches = MatchManager(database, self.move_writer, self.presence, clock, self.workers)
        call_topics = (Call.__tablename__, HANDLE_TOPIC)
        self.online_list = self.query_cache.get_or_create("online", read_online_list, call_topics)
        self.online_count = self.query_cache.get_or_create("count", count_online_calls, call_topics)
        self.board_state = self.query_cache.get_or_create(
            "board state", read_board_state, BOARD_STATE_TOPICS
        )

    @property
    def settings(self) -> Settings:
        """The current settings. A reload replaces them, so do not store the value."""
        return self.installation.settings

    async def load_registration(self) -> RegistrationInfo | None:
        return await self.database.run_read(get_registration)
