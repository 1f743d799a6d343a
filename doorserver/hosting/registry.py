"""The interface through which screens and web pages find the doors that a visitor may use."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from math import ceil, inf
from typing import NamedTuple

from sqlalchemy.orm import Session

from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.db.models import Board, DoorState, Player
from doorserver.hosting import records
from doorserver.hosting.access import get_closed_reason, is_door_permitted, read_visitor
from doorserver.hosting.catalog_cache import DoorCatalogCache
from doorserver.hosting.door_config import Door
from doorserver.hosting.door_loader import list_door_files
from doorserver.hosting.menu_keys import compute_menu_slots, has_unsaved_slots, save_menu_slots
from doorserver.hosting.node_leases import read_leases_by_door
from doorserver.hosting.nodes import Occupant, list_occupants_by_door
from doorserver.settings import Settings
from doorserver.utils.clock import Clock
from doorserver.utils.errors import StorageError
from doorserver.utils.logs import log_event

#: The change feed's topics on which a listing depends, except for the player's own visits.
LISTING_TOPICS = (
    *(model.__tablename__ for model in (Board, DoorState)),
    *(f"{Player.__tablename__}.{name}" for name in ("level", "sysop")),
)

log = logging.getLogger(__name__)


class DoorListing(NamedTuple):
    """A door that one visitor is permitted to use."""

    door: Door
    key: str  # in the door menu, in upper case
    closed_reason: str | None  # None if the door is open; may be empty
    minutes_left: int | None  # for this player today; None means unlimited
    last_played_at: datetime | None  # by this player

    @property
    def is_open(self) -> bool:
        return self.closed_reason is None


class DoorRegistry:
    """The board's doors, filtered by the rule in `access`.

    A `player_id` of None means an anonymous web visitor. No database result is cached, so a change
    of level or a closure applies to the next call of a method.
    """

    def __init__(
        self, get_settings: Callable[[], Settings], database: Database, clock: Clock
    ) -> None:
        self._get_settings = get_settings
        self._database = database
        self._clock = clock
        self._catalog_cache = DoorCatalogCache()
        self._logged_errors: dict[str, str] = {}  # by door code

    async def load_doors(self, reload_code: str | None = None) -> dict[str, Door]:
        """Return every valid door by code, without applying the access rule.

        Log each new or changed configuration error. Bypass the cache for the door `reload_code`.
        """
        doors, errors = await asyncio.to_thread(
            self._catalog_cache.load_catalog, self._get_settings(), reload_code
        )
        for code, error_message in errors.items() - self._logged_errors.items():
            log_event(log, "door-failed", door=code, player=None, cause=error_message)
        self._logged_errors = errors
        return doors

    def get_listing_version(self) -> Hashable:
        """Return a value that changes when a door's file is added or removed, and at midnight."""
        settings = self._get_settings()
        return tuple(list_door_files(settings)), records.get_board_date(settings, self._clock())

    async def list_doors(self, player_id: int | None) -> list[DoorListing]:
        """Return the permitted doors, open or closed, in the order in which they were added."""
        return await self._list_permitted_doors(await self.load_doors(), player_id)

    async def find_door(self, code: str, player_id: int | None) -> DoorListing | None:
        """Return the door `code`, open or closed, or None if it is unknown or not permitted."""
        code = code.lower()
        listings = await self._list_permitted_doors(await self.load_doors(code), player_id)
        return next((listing for listing in listings if listing.door.code == code), None)

    async def list_occupants(self, doors: Sequence[Door]) -> dict[str, list[Occupant]]:
        """Return the occupants of each of `doors` by code."""
        if not doors:
            return {}
        leases_by_door = await self._database.run_read(read_leases_by_door)
        return await asyncio.to_thread(
            list_occupants_by_door, self._get_settings(), doors, leases_by_door
        )

    async def _list_permitted_doors(
        self, doors: Mapping[str, Door], player_id: int | None
    ) -> list[DoorListing]:
        if not doors:
            return []
        listings, needs_save = await self._database.run_read(self._read_listings, doors, player_id)
        if needs_save:
            with suppress(StorageError):  # the next listing computes the same slots
                await self._database.run_scoped_write(
                    Resource.DOORS, save_menu_slots, self._get_settings(), doors
                )
        return listings

    def _read_listings(
        self, db: Session, doors: Mapping[str, Door], player_id: int | None
    ) -> tuple[list[DoorListing], bool]:
        """Return the listings, and whether any door's menu slot has yet to be saved."""
        settings = self._get_settings()
        visitor = read_visitor(db, player_id)
        states = records.read_door_states(db)
        slots = compute_menu_slots(db, settings, doors, states)
        seconds_used_by_door = {}
        last_played_times = {}
        if player_id is not None:
            today = records.get_board_date(settings, self._clock())
            seconds_used_by_door = records.read_seconds_used(db, player_id, today)
            last_played_times = records.read_last_played_times(db, player_id)
        listings = []
        for code in sorted(doors, key=slots.__getitem__):
            door = doors[code]
            if is_door_permitted(door, visitor):
                seconds_left = records.compute_seconds_left(door, seconds_used_by_door)
                listing = DoorListing(
                    door,
                    slots[code].key,
                    get_closed_reason(states[code]) if code in states else None,
                    None if seconds_left == inf else ceil(seconds_left / 60),
                    last_played_times.get(code),
                )
                listings.append(listing)
        return listings, has_unsaved_slots(slots, states)
