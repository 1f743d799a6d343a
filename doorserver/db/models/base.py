"""The declarative base, and the column types shared by the models."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import BigInteger, Dialect, ForeignKey, MetaData, Text, TypeDecorator, false
from sqlalchemy.orm import DeclarativeBase, mapped_column

from doorserver.utils.clock import EPOCH, MILLISECOND


def to_epoch_ms(timestamp: datetime | None) -> int | None:
    return None if timestamp is None else (timestamp - EPOCH) // MILLISECOND


def from_epoch_ms(epoch_ms: int | None) -> datetime | None:
    return None if epoch_ms is None else EPOCH + MILLISECOND * epoch_ms


class EpochMilliseconds(TypeDecorator[datetime]):
    """A datetime stored as Unix milliseconds, since SQLite's DATETIME drops the UTC offset."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return to_epoch_ms(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> datetime | None:
        return from_epoch_ms(value)


class Base(DeclarativeBase):
    # Named constraints, so that a migration can refer to them on either database.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {datetime: EpochMilliseconds, str: Text}  # noqa: RUF012


Id = Annotated[int, mapped_column(primary_key=True)]
Flag = Annotated[bool, mapped_column(server_default=false())]
PlayerId = Annotated[int, mapped_column(ForeignKey("players.id"))]
MonthId = Annotated[int, mapped_column(ForeignKey("months.id", ondelete="CASCADE"))]

# For tables whose ids other processes retain: by default SQLite reuses a deleted row's id.
AUTOINCREMENT_TABLE_ARGS = {"sqlite_autoincrement": True}
# For small rows read in primary key order: SQLite then needs no separate key index.
WITHOUT_ROWID_TABLE_ARGS = {"sqlite_with_rowid": False}
