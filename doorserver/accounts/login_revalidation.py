"""Revalidation of a login in the transaction that starts the call.

Time can pass between authentication and the start of the call, so the credentials are checked again
in that transaction. After it commits, any operation that revokes access also disconnects the call.
"""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts import boards
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.ssh_keys import SshKey, read_ssh_keys
from doorserver.db.models import Board, Identity, Player, PlayerStatus, SignIn
from doorserver.utils.errors import RequestError

ACCOUNT_CHANGED_MESSAGE = "This account has just been changed. Please log in again."

_REJECTION_MESSAGES = {
    PlayerStatus.PENDING: "Your account is waiting for the sysop's approval.",
    PlayerStatus.BANNED: "This account has been banned.",
}


class LoginCredentials(NamedTuple):
    """The credentials of a login other than the player's row, as read at authentication."""

    sign_in_id: int | None = None  # the sign-in that the browser's cookie refers to
    board: Board | None = None  # the board that authenticated the caller
    board_address: str | None = None  # None if the board is on this machine
    # the identities that mapped the caller to the player
    identity_ids: frozenset[int] = frozenset()
    ssh_key: SshKey | None = None  # the public key that authenticated the caller


def check_login_allowed(player: PlayerInfo) -> None:
    """Raise `RequestError` if `player` is banned or pending approval."""
    if reason := _REJECTION_MESSAGES.get(player.status):
        raise RequestError(reason)


def check_account_unchanged(db: Session, authenticated_player: PlayerInfo) -> None:
    """Raise `RequestError` if the account is no longer active or its password has changed.

    `authenticated_player` is the player as read when the password, cookie or board was verified.
    A player who gave only a recovery code is rejected too.
    """
    player = db.get_one(Player, authenticated_player.id)
    check_login_allowed(PlayerInfo.from_row(player))
    if (
        player.status != PlayerStatus.ACTIVE
        or player.password_hash != authenticated_player.password_hash
        or authenticated_player.is_recovering
    ):
        raise RequestError(ACCOUNT_CHANGED_MESSAGE)


def revalidate_credentials(
    db: Session, authenticated_player: PlayerInfo, credentials: LoginCredentials
) -> None:
    """Raise `RequestError` if the account or any of `credentials` is no longer valid."""
    check_account_unchanged(db, authenticated_player)
    if credentials.sign_in_id and db.get(SignIn, credentials.sign_in_id) is None:
        raise RequestError("You are no longer signed in.")
    if credentials.ssh_key:
        player = db.get_one(Player, authenticated_player.id)
        if credentials.ssh_key not in read_ssh_keys(player):
            raise RequestError(ACCOUNT_CHANGED_MESSAGE)
    if credentials.board:
        board = db.get(Board, credentials.board.id)
        if auth_failure := boards.revalidate_board(
            credentials.board, board, credentials.board_address
        ):
            raise RequestError(auth_failure.disconnect_message)
        if not credentials.identity_ids <= get_identity_ids(db, authenticated_player):
            raise RequestError(ACCOUNT_CHANGED_MESSAGE)


def get_identity_ids(db: Session, player: PlayerInfo) -> frozenset[int]:
    return frozenset(db.scalars(select(Identity.id).filter_by(player_id=player.id)))
