"""Registration of the board, which enables the calendar. It is free and needs no key."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from doorserver.db.models import Registration
from doorserver.terminal.validation import validate_line

# Enough for any real name. The title screen truncates names that do not fit.
MAX_BBS_NAME_LENGTH = 60
MAX_SYSOP_NAME_LENGTH = 40


class RegistrationInfo(NamedTuple):
    bbs: str
    sysop: str
    created_at: datetime


def get_registration(db: Session) -> RegistrationInfo | None:
    row = db.scalar(select(Registration))
    return RegistrationInfo(row.bbs, row.sysop, row.created_at) if row else None


def register_board(db: Session, now: datetime, bbs: str, sysop: str) -> Registration:
    unregister_board(db)
    row = Registration(
        bbs=validate_line(bbs, "board's name", MAX_BBS_NAME_LENGTH),
        sysop=validate_line(sysop, "sysop's name", MAX_SYSOP_NAME_LENGTH),
        created_at=now,
    )
    db.add(row)
    return row


def unregister_board(db: Session) -> None:
    db.execute(delete(Registration))
