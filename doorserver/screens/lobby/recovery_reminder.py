"""The message about a new recovery code, which stays until the player confirms that it is saved.

It is a message and not a screen, so that no script that logs in or signs up needs another key. Only
the call that created a code can show it. Later calls point to Settings, where a new code requires
the password: a browser's cookie or an SSH key alone must not be enough to obtain one.
"""

from doorserver.accounts.player_info import RecoveryCodeStatus
from doorserver.screens.player_session import PlayerSession
from doorserver.ui import Key, Message

CONFIRM_CODE_KEY = "y"

_REMINDER = Message.question(
    "Press Y if you saved your recovery code. If not, Settings makes a new one."
)


async def load_recovery_message(session: PlayerSession) -> Message:
    """Return the message about an unconfirmed code, or an empty one.

    A missing code is created here, so that none is stored without being shown.
    """
    if session.recovery_code_status is RecoveryCodeStatus.MISSING:
        code = await session.services.authenticator.create_missing_recovery_code(
            session.player_id, session.online_player.call_id
        )
        set_unconfirmed_code(session, code)
    if session.recovery_code_status is not RecoveryCodeStatus.UNCONFIRMED:
        return Message()
    if session.recovery_code is None:
        return _REMINDER
    # The code comes first, because elsewhere the line could wrap at one of its hyphens.
    return Message.question(
        f"{session.recovery_code} is your password recovery code. Save it and press Y."
    )


def list_recovery_keys(session: PlayerSession) -> list[Key]:
    """Return the footer key for `confirm_recovery_code`, or nothing if no code is unconfirmed."""
    if session.recovery_code_status is RecoveryCodeStatus.UNCONFIRMED:
        return [Key(CONFIRM_CODE_KEY.upper(), "code saved")]
    return []


def set_unconfirmed_code(session: PlayerSession, code: str | None) -> None:
    session.recovery_code_status = RecoveryCodeStatus.UNCONFIRMED
    session.set_recovery_code(code)


async def confirm_recovery_code(session: PlayerSession) -> None:
    await session.services.authenticator.confirm_recovery_code(
        session.player_id, session.online_player.call_id
    )
    session.recovery_code_status = RecoveryCodeStatus.SETTLED
    session.set_recovery_code(None)
