"""SSH authentication, as a player, as a board, or deferred to the title screen."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import asyncssh

from doorserver.accounts.login_revalidation import LoginCredentials
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.players import fold_handle
from doorserver.accounts.recovery_codes import matches_recovery_code
from doorserver.accounts.ssh_keys import SshKey
from doorserver.connection import Caller, DisconnectedError
from doorserver.db.models import Board
from doorserver.screens.login.title_screen import MAX_LOGIN_ATTEMPTS
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal.text import sanitize_text
from doorserver.transports.board_auth import BoardAuthenticator, BoardClaim
from doorserver.transports.connection_manager import BoardAuthError
from doorserver.transports.ssh.connection import LegacyCiphersRequiredError
from doorserver.transports.ssh.crypto import LEGACY_CIPHERS_REQUIRED_MESSAGE
from doorserver.transports.ssh.link import Link
from doorserver.transports.ssh.session import TerminalSession
from doorserver.utils.errors import RequestError, StorageError

# This user name leads to the interactive login, for a handle that a client cannot send.
INTERACTIVE_LOGIN_USERNAME = "bbs"
SIGNUP_USERNAME = "new"

_INVALID_CREDENTIALS_MESSAGE = "That handle and password do not match."
_LOGIN_HINTS = (
    f"To sign up, call again with the user name {SIGNUP_USERNAME}.",
    "To type your handle at the usual login, call again with the user name"
    f" {INTERACTIVE_LOGIN_USERNAME}.",
)

# None means not authenticated.
Principal = PlayerInfo | Board | None


class _PasswordAttempt(NamedTuple):
    username: str
    password: str
    result: asyncio.Future[Principal]


class SshAuthServer(asyncssh.SSHServer):
    """Authenticates one connection. asyncssh refuses whatever is not enabled here."""

    def __init__(
        self,
        board_authenticator: BoardAuthenticator,
        caller: Caller,
        session: TerminalSession,
        make_link: Callable[[Board], Link],
    ) -> None:
        self._board_authenticator = board_authenticator
        self._connection_manager = board_authenticator.connection_manager
        self._authenticator = self._connection_manager.services.authenticator
        self._caller = caller
        self._session = session
        self._make_link = make_link
        self._principal: Principal = None
        self._named_player: PlayerInfo | None = None  # the one whose handle is the user name
        self._ssh_key: SshKey | None = None  # set if it authenticated `_principal`
        self._link: Link | None = None
        self._pending_attempt: _PasswordAttempt | None = None
        self._is_session_opened = False
        self._error_message: str | None = None

    async def wait_for_login(self) -> HandshakeResult:
        """Verify password attempts until the session starts, or the connection becomes a link.

        This runs in the call's task, because asyncssh cancels its own task when the client
        disconnects or sends another attempt, which would bypass the failure count and delay.
        """
        caller = self._caller
        failure_count = 0
        while failure_count < MAX_LOGIN_ATTEMPTS:
            await caller.wait_until(lambda: self._pending_attempt or self._session.is_started)
            if self._session.is_started:
                self._connection_manager.enforce_address_limits(caller)
                player = self._principal if isinstance(self._principal, PlayerInfo) else None
                username = self._connection.get_extra_info("username")
                wants_signup = fold_handle(username) == SIGNUP_USERNAME
                return HandshakeResult(
                    player,
                    wants_signup=wants_signup,
                    is_encrypted=True,
                    credentials=LoginCredentials(ssh_key=self._ssh_key),
                )
            attempt = self._pending_attempt
            if caller.has_ended or attempt is None:
                if self._error_message:
                    raise RequestError(self._error_message)
                raise DisconnectedError
            self._pending_attempt = None
            principal = await self._verify_credentials(attempt.username, attempt.password)
            if principal is None:
                failure_count += 1
            if not attempt.result.done():
                attempt.result.set_result(principal)
        raise RequestError("That is too many tries for one call.")

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is None or isinstance(exc, OSError | asyncssh.ConnectionLost):
            self._caller.handle_disconnect()
            return
        if isinstance(exc, LegacyCiphersRequiredError):
            self._error_message = LEGACY_CIPHERS_REQUIRED_MESSAGE
        else:
            # Only the exception's type is reported, because the client controls its message.
            stage = "connection" if self._session.is_started else "handshake"
            self._error_message = f"The SSH {stage} failed: {type(exc).__name__}."
        self._caller.end_call(self._error_message)

    async def begin_auth(self, username: str) -> bool:
        """Return whether `username` requires a password or a key.

        `INTERACTIVE_LOGIN_USERNAME` requires one only if a board or player already has that name.
        """
        self._principal = None
        self._ssh_key = None
        try:
            self._named_player = await self._authenticator.find_player(username)
        except StorageError:
            self._named_player = None  # the login that follows reports the error
        if fold_handle(username) == INTERACTIVE_LOGIN_USERNAME:
            is_board_tag = self._board_authenticator.find_by_tag(username) is not None
            return is_board_tag or bool(self._named_player and self._named_player.password_hash)
        return fold_handle(username) != SIGNUP_USERNAME

    def public_key_auth_supported(self) -> bool:
        """Offer keys only to a player who has one, so other clients go straight to the password."""
        return bool(self._named_player and self._named_player.ssh_keys)

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """Return whether `key` is the player's. asyncssh then verifies the client's signature.

        A mismatch is not a failed attempt, because a client offers every key that it has.
        """
        offered_key = SshKey(key.public_data)
        if self._named_player is None or offered_key not in self._named_player.ssh_keys:
            return False
        self._principal = self._named_player
        self._ssh_key = offered_key
        return True

    def password_auth_supported(self) -> bool:
        return True

    async def validate_password(self, username: str, password: str) -> bool:
        """Pass the attempt to `wait_for_login`, and wait for its result."""
        attempt = _PasswordAttempt(username, password, asyncio.get_running_loop().create_future())
        self._pending_attempt = attempt
        self._ssh_key = None
        self._caller.wake_reader()
        self._principal = await attempt.result
        return self._principal is not None

    def auth_completed(self) -> None:
        if isinstance(self._principal, Board) and not self._caller.has_ended:
            self._link = self._make_link(self._principal)

    def session_requested(self) -> TerminalSession | bool:
        if self._is_session_opened or isinstance(self._principal, Board):
            return False
        self._is_session_opened = True
        return self._session

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> tuple[asyncssh.SSHTCPChannel[bytes], asyncssh.SSHTCPSession[bytes]] | bool:
        """Open a link's channel in this process. `dest_host` and `dest_port` are ignored."""
        return self._link.open_channel() if self._link else False

    async def _verify_credentials(self, username: str, password: str) -> Principal:
        caller = self._caller
        await self._board_authenticator.reload_boards()
        board = self._board_authenticator.find_by_tag(username)
        try:
            if board and not await self._matches_player_password(username, password):
                claim = BoardClaim(board.tag, board, alias="", secret=password)
                return await self._board_authenticator.authenticate_board(caller, claim)
            self._connection_manager.enforce_address_limits(caller)
            return await self._authenticator.log_in(username, password, caller.address, "ssh")
        except BoardAuthError as error:
            self._connection_manager.record_rejection("ssh", caller.address, error.log_reason)
            self._send_failure_banner(_INVALID_CREDENTIALS_MESSAGE)
        except RequestError as error:
            self._send_failure_banner(str(error))
        return None

    async def _matches_player_password(self, username: str, password: str) -> bool:
        """Check `password`, or a recovery code, for a player whose handle is also a board's tag.

        A mismatch is not counted here, because the board authentication that follows counts it.
        """
        if not (player := await self._authenticator.find_player(username)):
            return False
        try:
            async with self._authenticator.acquire_attempt_lock(self._caller.address):
                if matches_recovery_code(player, password):
                    return True
                return await self._authenticator.verify_password_hash(
                    player.password_hash, password
                )
        except RequestError:  # an automatic ban, from which a board at its own address is exempt
            return False

    def _send_failure_banner(self, message: str) -> None:
        if self._connection.get_extra_info("username"):
            return  # the client has since authenticated, for example as `SIGNUP_USERNAME`
        lines = [message, *_LOGIN_HINTS]
        if contact := sanitize_text(self._connection_manager.services.settings.board.contact):
            lines.append(f"For help: {contact}")
        self._connection.send_auth_banner("".join(f"{line}\r\n" for line in lines))
