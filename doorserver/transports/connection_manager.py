"""Admission control and call lifecycle, shared by all transports."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from doorserver.accounts.addresses import (
    ADDRESS_BANNED_MESSAGE,
    AddressCounter,
    Network,
    is_in_networks,
    list_active_bans,
    parse_network,
)
from doorserver.community.events import EventKind
from doorserver.connection import ByteSink, Caller, DisconnectedError
from doorserver.screens.session.call import DATABASE_ERROR_MESSAGE, run_call
from doorserver.services.container import Services
from doorserver.services.handshake import HandshakeResult
from doorserver.settings import Limits
from doorserver.transports.drain import Drain
from doorserver.utils.clock import EPOCH
from doorserver.utils.errors import DoorserverError, RequestError, StorageError
from doorserver.utils.logs import RateLimitedLogger, log_event

# Runs a transport's handshake before the first screen. It may raise `RequestError`.
HandshakeHandler = Callable[[Caller], Awaitable[HandshakeResult]]

# The time allowed for calls to finish committing their current moves.
SHUTDOWN_TIMEOUT_SECONDS = 8
# The pause after a last screen, because a BBS clears the screen as soon as its door exits.
LAST_SCREEN_SECONDS = 3.0

log = logging.getLogger(__name__)


class RetryableMessage(str):
    """A disconnect message with a transient cause, after which a browser may reconnect."""


INTERNAL_ERROR_MESSAGE = (
    "Sorry: something went wrong on our side. Your progress is safe; please call again."
)
TOO_MANY_CALLS_MESSAGE = "There are too many calls from your address. Please end one first."
SHUTDOWN_MESSAGE = RetryableMessage(
    "The board is shutting down. Your progress is safe, and any open game will wait."
)
DRAINING_MESSAGE = RetryableMessage("This server is about to stop. Please call again in a moment.")


class BoardCallerError(RequestError):
    """A rejection of a BBS's caller, which stays on screen for `LAST_SCREEN_SECONDS`."""


class BoardAuthError(BoardCallerError):
    """A failed board authentication. `log_reason` is logged, but not shown to the caller."""

    def __init__(self, message: str, log_reason: str) -> None:
        super().__init__(message)
        self.log_reason = log_reason


class _CachedBan(NamedTuple):
    network: Network
    expires_at: datetime | None
    is_automatic: bool


class ConnectionManager:
    """Admits, runs and ends every call, so that bans and limits apply to all transports."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.calls: dict[Caller, asyncio.Task[None]] = {}
        self.drain = Drain(self.calls, SHUTDOWN_MESSAGE)
        # Totals since startup, by transport name.
        self.admitted_counts: Counter[str] = Counter()
        self.rejected_counts: Counter[str] = Counter()
        # The addresses of connections that are still in a PROXY or TLS handshake.
        self._pending_connections: dict[asyncio.Task[None], str | None] = {}
        # All calls and pending connections, except a board's callers at the board's address.
        self._address_counter = AddressCounter[Caller | asyncio.Task[None]](self.limits.exempt)
        self._anonymous_log = RateLimitedLogger(log)
        self._bans: list[_CachedBan] = []
        self._is_closing = False

    @property
    def limits(self) -> Limits:
        return self.services.settings.limits

    async def open(self) -> None:
        """Load the bans, and subscribe to changes."""
        self.services.events.add_listener(EventKind.BANS, lambda _event: self._reload_bans())
        await self._reload_bans()

    async def close(self) -> None:
        """End all calls, and cancel any still running after `SHUTDOWN_TIMEOUT_SECONDS`."""
        self._is_closing = True
        for task in self._pending_connections:
            task.cancel()
        for caller in self.calls:
            caller.end_call(SHUTDOWN_MESSAGE)
        if self.calls:
            _, pending_tasks = await asyncio.wait(
                self.calls.values(), timeout=SHUTDOWN_TIMEOUT_SECONDS
            )
            for task in pending_tasks:
                task.cancel()
            await asyncio.gather(*pending_tasks, return_exceptions=True)
        self._anonymous_log.reset_window()

    def get_rejection_reason(
        self, address: str | None, *, is_shared_address: bool = False
    ) -> str | None:
        """Return the message that rejects a new call from `address`, or None to admit it."""
        if self._is_closing:
            return SHUTDOWN_MESSAGE
        if self.drain.is_active:
            return DRAINING_MESSAGE
        if self._is_banned(address, include_automatic=not is_shared_address):
            return ADDRESS_BANNED_MESSAGE
        connection_count = len(self.calls) + len(self._pending_connections)
        if connection_count >= self.limits.calls:
            return RetryableMessage("All our lines are busy. Please call again soon.")
        anonymous_count = connection_count - len(self.services.presence.online_players)
        if anonymous_count >= self.limits.calls_not_logged_in:
            return RetryableMessage("Too many callers are logging in. Please call again soon.")
        if not is_shared_address and self._is_at_address_limit(address):
            return TOO_MANY_CALLS_MESSAGE
        return None

    def record_rejection(self, transport: str, address: str | None, reason: str) -> None:
        self.rejected_counts[transport] += 1
        self._anonymous_log.log_event(
            "refused", address=address, transport=transport, reason=reason
        )

    def reserve_slot(self, task: asyncio.Task[None], address: str | None) -> None:
        """Count a connection that is not yet a call, or raise `RequestError` to reject it.

        A ban on `address`, or shutdown, cancels `task`.
        """
        self.release_slot(task)
        if reason := self.get_rejection_reason(address):
            raise RequestError(reason)
        self._pending_connections[task] = address
        self._address_counter.add(task, address)

    def release_slot(self, task: asyncio.Task[None]) -> None:
        self._pending_connections.pop(task, None)
        self._address_counter.discard(task)

    def admit_call(
        self,
        sink: ByteSink,
        transport: str,
        address: str | None,
        handshake_handler: HandshakeHandler,
        *,
        is_shared_address: bool = False,
    ) -> Caller | None:
        """Start a call and return its `Caller`, or reject it, close `sink` and return None.

        `is_shared_address` marks a board's address. Its callers are exempt from the per-address
        limit and from automatic bans, so that one of them cannot lock out the others.
        """
        if reason := self.get_rejection_reason(address, is_shared_address=is_shared_address):
            self.record_rejection(transport, address, reason)
            sink.send(reason.encode() + b"\r\n")
            sink.close()
            return None
        self.admitted_counts[transport] += 1
        caller = Caller(sink, self.limits, transport, address)
        caller.set_deadline(self.limits.login_seconds, "You took too long to log in.")
        if not is_shared_address:
            self._address_counter.add(caller, address)
        self.calls[caller] = asyncio.create_task(self._run_admitted_call(caller, handshake_handler))
        return caller

    def enforce_address_limits(self, caller: Caller) -> None:
        """Remove the shared-address exemptions from a `caller` who did not come from the board.

        Raise `RequestError` if the address is banned or has too many calls.
        """
        if caller not in self._address_counter:
            if self._is_banned(caller.address):
                raise RequestError(ADDRESS_BANNED_MESSAGE)
            if self._is_at_address_limit(caller.address):
                raise RequestError(TOO_MANY_CALLS_MESSAGE)
            self._address_counter.add(caller, caller.address)

    async def _run_admitted_call(self, caller: Caller, handshake_handler: HandshakeHandler) -> None:
        start_time = time.monotonic()
        handshake = None
        is_behind_bbs = False
        try:
            handshake = await handshake_handler(caller)
            is_behind_bbs = handshake.is_behind_bbs
            await run_call(self.services, caller, handshake)
        except DisconnectedError:
            pass
        except StorageError:
            caller.end_call(RetryableMessage(DATABASE_ERROR_MESSAGE))
        except DoorserverError as error:
            if handshake is None:
                reason = error.log_reason if isinstance(error, BoardAuthError) else str(error)
                self.record_rejection(caller.transport, caller.address, reason)
                is_behind_bbs = isinstance(error, BoardCallerError)
            caller.end_call(str(error))
        except Exception:
            log.exception("A call from %s failed", caller.address or caller.transport)
            caller.end_call(INTERNAL_ERROR_MESSAGE)
        finally:
            self._log_call(caller, duration_seconds=time.monotonic() - start_time)
            # Quitting the game that the BBS launched directly leaves no message to read.
            has_quit_game = handshake and handshake.game and not caller.disconnect_message
            try:
                if is_behind_bbs and not has_quit_game:
                    await caller.wait_before_close(LAST_SCREEN_SECONDS)
            finally:
                del self.calls[caller]
                self._address_counter.discard(caller)
                caller.close()

    def _log_call(self, caller: Caller, duration_seconds: float) -> None:
        write_event = partial(log_event, log) if caller.handle else self._anonymous_log.log_event
        write_event(
            "call",
            address=caller.address,
            transport=caller.transport,
            player=caller.handle,
            seconds=round(duration_seconds),
            ending=(caller.disconnect_message or "hang-up") if caller.has_ended else "goodbye",
        )

    def _is_at_address_limit(self, address: str | None) -> bool:
        return self._address_counter.count_by_address(address) >= self.limits.calls_per_address

    def _is_banned(self, address: str | None, *, include_automatic: bool = True) -> bool:
        if address is None or not self._bans:
            return False
        now = self.services.clock()
        banned_networks = (
            ban.network
            for ban in self._bans
            if (include_automatic or not ban.is_automatic)
            and (ban.expires_at is None or ban.expires_at > now)
        )
        return is_in_networks(address, banned_networks)

    async def _reload_bans(self) -> None:
        """Reload the bans, and disconnect the connections that they cover."""
        # Expired bans are loaded too, because the clock may be ahead and later be corrected.
        bans = await self.services.database.run_read(list_active_bans, EPOCH)
        self._bans = [
            _CachedBan(parse_network(ban.network), ban.expires_at, ban.automatic) for ban in bans
        ]
        for task, address in self._pending_connections.items():
            if self._is_banned(address):
                task.cancel()
        # Automatic bans exempt logged-in players and a board's callers, who may merely share the
        # address with the source of the failed logins.
        for caller in self.calls:
            is_exempt = caller.handle is not None or caller not in self._address_counter
            if self._is_banned(caller.address, include_automatic=not is_exempt):
                caller.end_call(ADDRESS_BANNED_MESSAGE)
