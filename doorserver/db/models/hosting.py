"""Models for hosted doors. A door is identified by the code in its configuration file's name."""

from datetime import date, datetime

from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import Base, Flag, Id, PlayerId


class DoorAlias(Base):
    """A player's name and number in all hosted doors. Like saved games, it survives deletion."""

    __tablename__ = "door_aliases"

    player_id: Mapped[PlayerId] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(unique=True)
    name: Mapped[str]  # empty once the player is deleted
    digest: Mapped[str] = mapped_column(unique=True)  # of the name, normalized as a door may do
    # Set if doors know the player by a first and a last name in DORINFO. It reserves the first.
    first_name_digest: Mapped[str | None]


class DoorTime(Base):
    """One player's time in one door on one of the board's days."""

    __tablename__ = "door_times"
    __table_args__ = (UniqueConstraint("player_id", "day", "door"),)

    id: Mapped[Id]
    player_id: Mapped[PlayerId]
    day: Mapped[date]
    door: Mapped[str]
    seconds: Mapped[int]
    visits: Mapped[int]
    played_at: Mapped[datetime | None]  # when the row was last added to


class DoorState(Base):
    __tablename__ = "door_states"

    door: Mapped[str] = mapped_column(primary_key=True)
    nightly_on: Mapped[date | None]  # the last day on which its nightly command was started
    failed_at: Mapped[datetime | None]
    failure: Mapped[str | None]  # the latest error message, for the sysop
    position: Mapped[int | None]  # in the order in which doors were added, from 1
    menu_key: Mapped[str | None]  # the key that the door holds in the door menu
    closed_reason: Mapped[str | None]  # set, possibly empty, while the sysop has closed the door
    has_failed_test: Mapped[Flag]  # the latest `hosted test` failed
