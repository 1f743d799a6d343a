"""Row-by-row copy between two SQLite or PostgreSQL databases of the same revision.

Tables are reflected instead of taken from the models, so that a database of an older release
can be copied before it is migrated.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    MetaData,
    Row,
    Select,
    Table,
    Text,
    cast,
    func,
    select,
    tuple_,
)
from sqlalchemy.exc import DBAPIError

# Small enough to bound memory use, although a hand's row contains all its moves.
BATCH_ROWS = 1000
# Alembic's table, and those in which a backup stores files.
_FOREIGN_TABLE_PREFIXES = ("alembic_", "backup_")
_ATTACHED_SCHEMA = "copy_source"

# Called with the completed count and the total count. It may raise to cancel the operation.
ProgressCallback = Callable[[int, int], None]


def reflect_tables(connection: Connection) -> list[Table]:
    """Return the application's tables, each after the tables that it references."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: not name.startswith(_FOREIGN_TABLE_PREFIXES))
    return metadata.sorted_tables


def count_rows(connection: Connection, tables: list[Table]) -> int:
    return sum(connection.scalar(select(func.count()).select_from(table)) or 0 for table in tables)


def copy_rows(source: Connection, target: Connection, on_progress: ProgressCallback) -> int:
    """Copy all rows of `source` into the empty tables of `target`, and return the row count.

    Both connections must be in a transaction, which makes the copy consistent and atomic.
    """
    source_tables = {table.name: table for table in reflect_tables(source)}
    tables = reflect_tables(target)
    total_count = count_rows(source, [source_tables[table.name] for table in tables])
    copy_table: Callable[[Connection, Table, Connection, Table], Iterator[int]]
    if target.dialect.name == "postgresql":
        copy_table = _copy_to_postgresql
    elif source.dialect.name == "postgresql":
        copy_table = _copy_from_postgresql
    else:
        copy_table = _copy_from_attached_file
        target.detach()  # a database cannot be detached in a transaction, so never pool this one
        target.exec_driver_sql(f"ATTACH ? AS {_ATTACHED_SCHEMA}", (source.engine.url.database,))
    copied_count = 0
    for table in tables:
        for batch_count in copy_table(source, source_tables[table.name], target, table):
            copied_count += batch_count
            # An attached file has its own snapshot, which may be later than that of `source`.
            on_progress(copied_count, max(copied_count, total_count))
    return copied_count


def _iter_batches(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key_columns: Sequence[ColumnElement[Any]],
) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
    """Yield the rows of `query` in the order of `key_columns`, which it selects and are unique.

    Page by key, since psycopg would otherwise fetch the whole result at once.
    """
    query = first_page_query = query.order_by(*key_columns).limit(BATCH_ROWS)
    while batch := connection.execute(query).all():
        yield batch
        last_key = tuple(batch[-1]._mapping[column] for column in key_columns)
        query = first_page_query.where(tuple_(*key_columns) > last_key)


# Each of the three functions below copies one table, and yields the row count of each batch.


def _copy_from_attached_file(
    _source: Connection, _source_table: Table, target: Connection, table: Table
) -> Iterator[int]:
    attached_table = table.to_metadata(MetaData(), schema=_ATTACHED_SCHEMA)
    statement = table.insert().from_select(table.columns.keys(), select(attached_table))
    if row_count := target.execute(statement).rowcount:
        yield row_count


def _copy_from_postgresql(
    source: Connection, source_table: Table, target: Connection, table: Table
) -> Iterator[int]:
    for batch in _iter_batches(source, select(source_table), list(source_table.primary_key)):
        target.execute(table.insert(), [row._asdict() for row in batch])
        yield len(batch)


def _copy_to_postgresql(
    source: Connection, source_table: Table, target: Connection, table: Table
) -> Iterator[int]:
    """Use COPY, which SQLAlchemy does not wrap, and which is several times as fast as INSERT."""
    import psycopg

    source_columns = (source_table.columns[column.name] for column in table.columns)
    query = select(
        *(
            cast(column, Text) if isinstance(column.type, JSON) else column
            for column in source_columns
        )
    )
    quote = target.dialect.identifier_preparer.quote
    column_names = ", ".join(quote(column.name) for column in table.columns)
    statement = f"COPY {quote(table.name)} ({column_names}) FROM STDIN"
    cursor: Any = target.connection.cursor()
    for batch in _iter_batches(source, query, list(source_table.primary_key)):
        try:
            with cursor.copy(statement) as copy:
                for row in batch:
                    copy.write_row(tuple(row))
        except psycopg.Error as error:
            raise DBAPIError.instance(
                statement, None, error, psycopg.Error, dialect=target.dialect
            ) from error
        yield len(batch)
    _advance_sequence(target, table)


def _advance_sequence(connection: Connection, table: Table) -> None:
    """Advance the id sequence of `table` past the copied rows, whose explicit ids bypassed it.

    Never decrease it: `setval` is not transactional, and a rollback would restore the old rows.
    """
    if (column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        max_value = func.greatest(func.max(column), func.pg_sequence_last_value(sequence))
        connection.execute(select(func.setval(sequence, max_value)))
