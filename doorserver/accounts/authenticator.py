"""Login and sign-up, with their per-address limits, for every transport."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar
from weakref import WeakValueDictionary

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from doorserver.accounts import invites, players, recovery_codes, ssh_keys
from doorserver.accounts.addresses import (
    ADDRESS_BANNED_MESSAGE,
    add_ban,
    compute_rate_limit_key,
    is_in_networks,
    list_active_bans,
    parse_network,
)
from doorserver.accounts.login_revalidation import (
    ACCOUNT_CHANGED_MESSAGE,
    check_account_unchanged,
    check_login_allowed,
)
from doorserver.accounts.passwords import hash_password, verify_password
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.players import Preferences, save_preferences
from doorserver.community.calls import disconnect_player
from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.db.models import FailedLogin, Player, PlayerStatus
from doorserver.settings import Settings
from doorserver.utils.clock import Clock
from doorserver.utils.errors import RequestError
from doorserver.utils.logs import log_event

T = TypeVar("T")

# A failed attempt counts against its address for this long.
FAILED_LOGIN_WINDOW = timedelta(minutes=15)
# The delay after a failed attempt doubles with each failure in the window, up to the maximum.
INITIAL_DELAY_SECONDS = 0.25
MAX_DELAY_SECONDS = 8.0
SIGNUP_WINDOW = timedelta(days=1)
# For this long, an identical sign-up from the same address is treated as a repeat of the first.
REPEATED_SIGNUP_WINDOW = timedelta(minutes=5)

RECOVERED_MESSAGE = "Your recovery code has been used to set a new password, so this call is over."

log = logging.getLogger(__name__)


class Authenticator:
    """The service that authenticates callers, and creates and updates their accounts.

    Failed attempts count against the address, never the player, so a third party cannot lock a
    player out.
    """

    def __init__(
        self, database: Database, get_settings: Callable[[], Settings], clock: Clock
    ) -> None:
        self._database = database
        self._get_settings = get_settings
        self._clock = clock
        # A dedicated pool, because each running hash takes 19 MiB.
        self._hash_executor = ThreadPoolExecutor(get_settings().limits.password_hashes, "hasher")
        self._attempt_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def log_in(
        self, handle: str, password: str, address: str | None, transport_name: str
    ) -> PlayerInfo:
        """Return the player who has `handle` and `password`, which may be their recovery code.

        Raise `RequestError` if they do not match, `address` is banned, or the account is banned or
        pending approval.
        """
        player = await self.verify_credentials(
            handle, password, address, transport_name, recovery_code=password
        )
        if player is None:
            raise RequestError("That handle and password do not match.")
        check_login_allowed(player)
        return player

    async def verify_credentials(
        self,
        handle: str,
        password: str,
        address: str | None,
        transport_name: str,
        *,
        recovery_code: str = "",
    ) -> PlayerInfo | None:
        """Return the player if `password` matches. Otherwise record a failure and return None.

        If `recovery_code` matches, return the player with `is_recovering` set.

        The player is read after the attempt lock is acquired, so a queued attempt is not checked
        against a password that has since been changed.
        """
        async with self.acquire_attempt_lock(address):
            player = await self.find_player(handle)
            if player and recovery_codes.matches_recovery_code(player, recovery_code):
                return replace(player, is_recovering=True)
            if player and await self.verify_password_hash(player.password_hash, password):
                return player
            await self.record_failed_attempt(
                address, transport_name, "password" if player else "handle"
            )
            return None

    @asynccontextmanager
    async def acquire_attempt_lock(self, address: str | None) -> AsyncIterator[None]:
        """Serialize login attempts from `address`. Raise `RequestError` if it is banned.

        Verify a credential and record its failure while holding this lock, so that parallel
        connections gain no extra attempts and cannot skip the delay. No lock is taken if `address`
        is None or exempt.
        """
        rate_limit_key = compute_rate_limit_key(address, self._get_settings().limits.exempt)
        if address is None or rate_limit_key is None:
            yield
            return
        async with self._attempt_locks.setdefault(rate_limit_key, asyncio.Lock()):
            bans = await self._database.run_read(list_active_bans, self._clock())
            if is_in_networks(address, (parse_network(ban.network) for ban in bans)):
                raise RequestError(ADDRESS_BANNED_MESSAGE)
            yield

    async def record_failed_attempt(
        self, address: str | None, transport_name: str, credential_kind: str
    ) -> None:
        """Log a failed attempt, then ban `address` at the limit or sleep for the backoff delay.

        `credential_kind` names the incorrect credential in the log, such as "password".
        """
        log_event(
            log, "login-failed", address=address, transport=transport_name, wrong=credential_kind
        )
        limits = self._get_settings().limits
        failure_count = 1
        if rate_limit_key := compute_rate_limit_key(address, limits.exempt):
            failure_count = await self._database.run_scoped_write(
                Resource.ADDRESSES, self._store_failed_attempt, self._clock(), rate_limit_key
            )
            if failure_count == limits.failed_logins:
                ban_seconds = round(limits.failed_login_ban_seconds)
                log_event(
                    log, "ban", address=rate_limit_key, seconds=ban_seconds, reason="failed logins"
                )
                return  # the ban replaces the delay
        await asyncio.sleep(
            min(INITIAL_DELAY_SECONDS * 2 ** (failure_count - 1), MAX_DELAY_SECONDS)
        )

    async def verify_password_hash(self, password_hash: str | None, password: str) -> bool:
        if password_hash is None:
            return False
        return await self._run_in_hash_executor(lambda: verify_password(password_hash, password))

    async def check_signup_allowed(self, address: str | None) -> None:
        """Raise `RequestError` if sign-up is closed or `address` has reached its daily limit.

        This lets a screen reject the caller before the form is filled in.
        """
        await self._database.run_read(self._check_signup_allowed, address)

    async def check_invite(self, code: str, address: str | None, transport_name: str) -> None:
        """Record a failed attempt and raise `RequestError` if `code` is not a valid invite."""
        async with self.acquire_attempt_lock(address):
            try:
                await self._database.run_read(invites.get_valid_invite, self._clock(), code)
            except RequestError:
                await self.record_failed_attempt(address, transport_name, "invitation")
                raise

    async def check_handle_available(self, handle: str) -> None:
        await self._database.run_read(players.check_handle_available, handle)

    async def find_player(self, handle: str) -> PlayerInfo | None:
        row = await self._database.run_read(players.find_player, handle)
        return PlayerInfo.from_row(row) if row else None

    async def change_password(self, authenticated_player: PlayerInfo, password: str) -> None:
        """Store a new `password` and revoke the player's other credentials.

        `authenticated_player` is the player as read when the old password was verified. Raise
        `RequestError` if the account has changed since.
        """
        password_hash = await self._run_in_hash_executor(lambda: hash_password(password))

        def store_password(db: Session) -> None:
            check_account_unchanged(db, authenticated_player)
            players.set_password_hash(db, authenticated_player.id, password_hash)

        await self._database.run_write_for_players([authenticated_player.id], store_password)

    async def recover_account(
        self, player: PlayerInfo, password: str, address: str | None, transport_name: str
    ) -> PlayerInfo:
        """Set `password` for `player`, who gave their recovery code, and return the updated player.

        The code is consumed only here, so a call that drops before this point does not lose it.
        Raise `RequestError` if it has been used or revoked since it was verified.
        """
        assert player.is_recovering
        password_hash = await self._run_in_hash_executor(lambda: hash_password(password))

        def store_password(db: Session, now: datetime) -> PlayerInfo:
            row = db.get_one(Player, player.id)
            if row.recovery_code_hash != player.recovery_code_hash:
                raise RequestError(ACCOUNT_CHANGED_MESSAGE)
            players.set_password_hash(db, player.id, password_hash)
            disconnect_player(db, now, row, RECOVERED_MESSAGE)
            row.last_call_at = now  # a restore compares this, to find the newer credentials
            return PlayerInfo.from_row(row)

        recovered_player = await self._database.run_write_for_players(
            [player.id], store_password, self._clock()
        )
        log_event(log, "recovery", player=player.handle, address=address, transport=transport_name)
        return recovered_player

    async def create_missing_recovery_code(self, player_id: int, call_id: int) -> str | None:
        return await self._database.run_write_for_players(
            [player_id], recovery_codes.create_missing_recovery_code, player_id, call_id
        )

    async def confirm_recovery_code(self, player_id: int, call_id: int) -> None:
        await self._database.run_write_for_players(
            [player_id], recovery_codes.confirm_recovery_code, player_id, call_id
        )

    async def replace_recovery_code(self, authenticated_player: PlayerInfo) -> str:
        """Return a new code. Raise `RequestError` if the account has changed since it was read."""

        def store_code(db: Session) -> str:
            check_account_unchanged(db, authenticated_player)
            return recovery_codes.replace_recovery_code(db, authenticated_player.id)

        return await self._database.run_write_for_players([authenticated_player.id], store_code)

    async def add_ssh_keys(
        self, authenticated_player: PlayerInfo, keys: list[ssh_keys.SshKey]
    ) -> None:
        """Add `keys`. Raise `RequestError` if the account has changed since it was read."""

        def store_keys(db: Session) -> None:
            check_account_unchanged(db, authenticated_player)
            ssh_keys.add_ssh_keys(db, authenticated_player.id, keys)

        await self._database.run_write_for_players([authenticated_player.id], store_keys)

    async def remove_ssh_key(self, player_id: int, key: ssh_keys.SshKey) -> None:
        await self._database.run_write_for_players(
            [player_id], ssh_keys.remove_ssh_key, player_id, key
        )

    async def save_preferences(self, player_id: int, preferences: Preferences) -> None:
        await self._database.run_write_for_players(
            [player_id], save_preferences, player_id, preferences
        )

    async def sign_up(
        self, handle: str, password: str, address: str | None, invite_code: str = ""
    ) -> PlayerInfo:
        # Comparing every handle is too slow for the write, which compares only the changed ones.
        last_checked_id = await self._database.run_read(players.read_last_player_id)
        await self.check_handle_available(handle)
        password_hash = await self._run_in_hash_executor(lambda: hash_password(password))

        def create_account(db: Session) -> PlayerInfo:
            players.check_handle_available(db, handle, last_checked_id)
            return self._create_account(db, handle, password_hash, address, invite_code)

        return await self._database.run_scoped_write(Resource.ACCOUNTS, create_account)

    async def find_repeated_sign_up(
        self, handle: str, password: str, address: str | None, transport_name: str
    ) -> PlayerInfo | None:
        """Return the player whom `address` has just signed up with `handle` and `password`.

        The password is verified as in a login, so a wrong one counts as a failed attempt.
        """
        player = await self.find_player(handle)
        rate_limit_key = compute_rate_limit_key(address, self._get_settings().limits.exempt)
        if (
            player is None
            or player.joined_from != rate_limit_key
            or player.joined_at < self._clock() - REPEATED_SIGNUP_WINDOW
            or player.status not in (PlayerStatus.ACTIVE, PlayerStatus.PENDING)
        ):
            return None
        return await self.verify_credentials(handle, password, address, transport_name)

    async def _run_in_hash_executor(self, function: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._hash_executor, function)

    def _store_failed_attempt(self, db: Session, now: datetime, rate_limit_key: str) -> int:
        """Store a failure, ban at the limit, and return the key's failure count in the window."""
        limits = self._get_settings().limits
        db.execute(delete(FailedLogin).where(FailedLogin.created_at < now - FAILED_LOGIN_WINDOW))
        db.add(FailedLogin(origin=rate_limit_key, created_at=now))
        failure_count = (
            db.scalar(select(func.count()).where(FailedLogin.origin == rate_limit_key)) or 0
        )
        if failure_count >= limits.failed_logins:
            db.execute(delete(FailedLogin).where(FailedLogin.origin == rate_limit_key))
            network = parse_network(rate_limit_key)
            if str(network) not in [ban.network for ban in list_active_bans(db, now)]:
                expires_at = now + timedelta(seconds=limits.failed_login_ban_seconds)
                add_ban(db, now, network, "failed logins", expires_at, automatic=True)
        return failure_count

    def _check_signup_allowed(self, db: Session, address: str | None) -> None:
        if self._get_settings().accounts.signup == "closed":
            raise RequestError("This board is not taking new players.")
        limits = self._get_settings().limits
        if rate_limit_key := compute_rate_limit_key(address, limits.exempt):
            recent_signup_query = select(func.count()).where(
                Player.joined_from == rate_limit_key,
                Player.joined_at > self._clock() - SIGNUP_WINDOW,
            )
            if (db.scalar(recent_signup_query) or 0) >= limits.signups_per_address:
                raise RequestError("Too many players have signed up from your address today.")

    def _create_account(
        self, db: Session, handle: str, password_hash: str, address: str | None, invite_code: str
    ) -> PlayerInfo:
        self._check_signup_allowed(db, address)
        now = self._clock()
        signup_mode = self._get_settings().accounts.signup
        if signup_mode == "invite":
            invites.redeem_invite(db, now, invite_code)
        status = PlayerStatus.PENDING if signup_mode == "approval" else PlayerStatus.ACTIVE
        player = players.add_player(db, now, handle, password_hash, status)
        player.joined_from = compute_rate_limit_key(address, self._get_settings().limits.exempt)
        db.flush()
        db.refresh(player)
        return PlayerInfo.from_row(player)
