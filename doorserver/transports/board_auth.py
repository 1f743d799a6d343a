"""Authentication of boards, and identification of the callers that they send.

A remote board authenticates by RLogin, an SSH link or `door --connect`.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from sqlalchemy.orm import Session

from doorserver.accounts import boards
from doorserver.accounts.boards import find_board, get_board, record_board_warning
from doorserver.accounts.identity_matching import get_or_create_player, is_known_alias
from doorserver.accounts.login_revalidation import (
    LoginCredentials,
    check_login_allowed,
    get_identity_ids,
)
from doorserver.accounts.player_info import PlayerInfo
from doorserver.community.events import EventKind
from doorserver.connection import Caller
from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.db.models import Board, Event, Player
from doorserver.games.catalogue import AnyGame, find_game
from doorserver.hosting.door_loader import has_door
from doorserver.protocols.drop_files.parser import DropFile, parse_drop_file
from doorserver.services.handshake import HandshakeResult
from doorserver.services.installation import Installation
from doorserver.settings import Settings
from doorserver.terminal.charsets import Charset
from doorserver.tournament.voiding import void_disqualified_hands
from doorserver.transports.connection_manager import (
    BoardAuthError,
    BoardCallerError,
    ConnectionManager,
)
from doorserver.utils.errors import RequestError
from doorserver.utils.logs import log_event

# The caller gets the same message for every cause. The cause is logged.
UNTRUSTED_BOARD_MESSAGE = "This door does not recognise your board. Please tell your sysop."

log = logging.getLogger(__name__)


class Destination(NamedTuple):
    """The game or hosted door that a board sends its caller to. Neither means the lobby."""

    game: AnyGame | None = None
    door_code: str | None = None


@dataclass(frozen=True)
class BoardClaim:
    """The board and caller that a connection claims to be, before verification."""

    tag: str
    board: Board | None  # None if no board has this tag
    alias: str = field(repr=False)
    secret: str = field(repr=False)


class BoardAuthenticator:
    """Verifies `BoardClaim`s for one listener, against a cached list of boards."""

    def __init__(self, connection_manager: ConnectionManager, *, requires_secret: bool) -> None:
        self.connection_manager = connection_manager
        self.boards: list[Board] = []
        self.on_reload: Callable[[], None] = lambda: None
        self._requires_secret = requires_secret
        self._database = connection_manager.services.database
        self._authenticator = connection_manager.services.authenticator
        self._boards_by_caller: dict[Caller, Board] = {}

    async def open(self) -> None:
        """Load the boards, and subscribe to changes."""
        self.connection_manager.services.events.add_listener(
            EventKind.BOARDS, self._on_boards_changed
        )
        await self.reload_boards()

    async def reload_boards(self) -> None:
        self.boards = await self._database.run_read(boards.list_boards)
        self.on_reload()

    def is_board_address(self, address: str) -> bool:
        return any(boards.is_board_address(board, address) for board in self.boards)

    def find_by_tag(self, tag: str) -> Board | None:
        """Return the board with `tag`, ignoring case and surrounding brackets."""
        normalized_tag = tag.strip().removeprefix("[").removesuffix("]").upper()
        return next((board for board in self.boards if board.tag == normalized_tag), None)

    def find_auth_failure(
        self, authenticated_board: Board, address: str | None
    ) -> boards.BoardAuthFailure | None:
        """Return the reason why an earlier authentication is no longer valid, if any."""
        board = next((board for board in self.boards if board.id == authenticated_board.id), None)
        return boards.revalidate_board(authenticated_board, board, address)

    async def authenticate_for_call(self, caller: Caller, claim: BoardClaim) -> Board:
        """Verify `claim`, and end `caller`'s call if the board's access is later revoked."""
        board = await self.authenticate_board(caller, claim)
        self._boards_by_caller[caller] = board
        self.connection_manager.calls[caller].add_done_callback(
            lambda _task: self._boards_by_caller.pop(caller)
        )
        self._disconnect_if_revoked(caller, board)
        if caller.disconnect_message:
            raise RequestError(caller.disconnect_message)
        return board

    async def authenticate_board(self, caller: Caller, claim: BoardClaim) -> Board:
        """Return the claimed board, or count a failed login and raise `BoardAuthError`."""
        address = caller.address
        assert address
        if claim.board and boards.is_board_address(claim.board, address):
            # Failed logins by other callers at the board's own address must not lock it out.
            board = await self._verify_claim(caller, claim, address)
        else:
            self.connection_manager.enforce_address_limits(caller)
            async with self._authenticator.acquire_attempt_lock(address):
                board = await self._verify_claim(caller, claim, address)
        if board.last_address != address:
            await self._database.run_scoped_write(
                Resource.ACCOUNTS, _record_last_address, board, address
            )
            await self.reload_boards()
        return board

    async def _on_boards_changed(self, _event: Event) -> None:
        await self.reload_boards()
        for caller, board in self._boards_by_caller.items():
            self._disconnect_if_revoked(caller, board)

    def _disconnect_if_revoked(self, caller: Caller, board: Board) -> None:
        if not caller.disconnect_message and (
            failure := self.find_auth_failure(board, caller.address)
        ):
            log_event(
                log, "link-ended", address=caller.address, board=board.tag, reason=failure.reason
            )
            caller.end_call(failure.disconnect_message)

    async def _verify_claim(self, caller: Caller, claim: BoardClaim, address: str) -> Board:
        board = claim.board
        invalid_field = "tag"
        if board is None:
            reason = "no board sends that tag"
            if not self._requires_secret:
                reason += " in that field"
        elif self._requires_secret and not board.secret_hash:
            reason = "the board has no secret"
        elif not boards.has_remote_access(board):
            reason = "the board has neither a secret nor an address"
        elif not boards.is_address_allowed(board, address):
            invalid_field = "address"
            reason = "the address is not one of the board's"
        elif board.secret_hash and not await self._authenticator.verify_password_hash(
            board.secret_hash, claim.secret
        ):
            invalid_field = "secret"
            reason = "wrong secret"
        else:
            return board
        await self._authenticator.record_failed_attempt(address, caller.transport, invalid_field)
        raise BoardAuthError(UNTRUSTED_BOARD_MESSAGE, f"[{claim.tag}]: {reason}")


def find_destination(settings: Settings, code: str | None) -> Destination:
    """Return the game or hosted door with `code`. Raise `RequestError` if it is unknown."""
    try:
        return Destination(game=find_game(code) if code else None)
    except RequestError:
        if code and has_door(settings, code):
            return Destination(door_code=code.lower())
        raise


async def build_board_handshake(
    database: Database,
    now: datetime,
    board: Board,
    address: str | None,
    resolve_player: Callable[[Session], Player],
) -> HandshakeResult:
    """Return the handshake for the player that `resolve_player` finds or creates.

    `address` is where `board` authenticated from, or None for a local board. Raise
    `BoardCallerError` if the player may not log in.
    """

    def load_credentials(db: Session) -> tuple[PlayerInfo, LoginCredentials]:
        player = PlayerInfo.from_row(resolve_player(db))
        # Matching may have just given an existing player another player's disqualification.
        void_disqualified_hands(db, now, player.id)
        return player, LoginCredentials(
            board=board, board_address=address, identity_ids=get_identity_ids(db, player)
        )

    player, credentials = await database.run_scoped_write(Resource.ACCOUNTS, load_credentials)
    try:
        check_login_allowed(player)
    except RequestError as error:
        raise BoardCallerError(str(error)) from None
    fallback_charset = Charset(board.charset) if board.charset else None
    return HandshakeResult(
        player, fallback_charset=fallback_charset, is_behind_bbs=True, credentials=credentials
    )


async def build_drop_file_handshake(
    installation: Installation, tag: str, path: str, data: bytes, game: AnyGame | None = None
) -> HandshakeResult:
    """Return the handshake for the caller in the drop file `data`, written by the board `tag`."""
    database = installation.database
    now = installation.clock()
    board = await database.run_read(find_board, tag)
    if board is None:
        board = await database.run_scoped_write(Resource.ACCOUNTS, get_board, now, tag)
    drop_file = await database.run_read(_parse_board_drop_file, now, board, path, data)
    resolve_player = partial(
        _resolve_drop_file_player, now=now, board_id=board.id, drop_file=drop_file
    )
    handshake = await build_board_handshake(database, now, board, None, resolve_player)
    return handshake._replace(
        game=game,
        charset=drop_file.charset,
        fallback_charset=None if drop_file.stated_charset else handshake.fallback_charset,
        seconds_left=None if drop_file.time_left is None else drop_file.time_left.total_seconds(),
    )


def _parse_board_drop_file(
    db: Session, now: datetime, board: Board, path: str, data: bytes
) -> DropFile:
    return parse_drop_file(
        path,
        data,
        now=now,
        alias_line=board.alias_line,
        is_known_alias=partial(is_known_alias, db, board.id),
    )


def _resolve_drop_file_player(
    db: Session, now: datetime, board_id: int, drop_file: DropFile
) -> Player:
    if drop_file.flaw:
        record_board_warning(db.get_one(Board, board_id), drop_file.flaw)
    return get_or_create_player(
        db, now, board_id, drop_file.alias, drop_file.user_number, drop_file.identity
    )


def _record_last_address(db: Session, authenticated_board: Board, address: str) -> None:
    board = db.get_one(Board, authenticated_board.id)
    if not board.removed_at and board.secret_hash == authenticated_board.secret_hash:
        board.last_address = address
