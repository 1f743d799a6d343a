"""Transfer of many rows to or from a SQL statement as one JSON value.

The driver releases the GIL for every row and must reacquire it from a busy event loop. With one
JSON value it does so once per statement.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import (
    JSON,
    ClauseElement,
    Connection,
    CursorResult,
    Dialect,
    Subquery,
    UpdateBase,
    column,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from doorserver.db.write_connection import CHANGED_TOPIC_OPTION

# The OFFSET stops SQLite from flattening the subquery, which would serialize `value` again for each
# column that is extracted from it.
_SQLITE_ROWS_SOURCE = "(SELECT value FROM json_each(:rows) LIMIT -1 OFFSET 0)"
# PostgreSQL estimates 100 rows for the function, and then prefers to scan a table of thousands of
# rows than to use its index. Each LIMIT that it cannot evaluate divides that estimate by 10, and a
# NULL limit returns every row.
_POSTGRESQL_ROWS_SOURCE = """(
    SELECT value FROM (
        SELECT value FROM json_array_elements(CAST(:rows AS json))
        LIMIT (SELECT CAST(NULL AS bigint))
    ) AS elements LIMIT (SELECT CAST(NULL AS bigint))
) AS elements"""
_ROWS_ENCODER = json.JSONEncoder(check_circular=False, separators=(",", ":"))


def build_json_rows_subquery(dialect: str, **columns: str) -> Subquery:
    """Build a subquery over the rows that `encode_rows_parameter` binds.

    `columns` maps each column name to its SQL type, in the order of the values in a row.
    """
    if dialect == "sqlite":
        source = _SQLITE_ROWS_SOURCE
        expressions = [
            f"json_extract(value, '$[{index}]') AS {name}" for index, name in enumerate(columns)
        ]
    else:
        source = _POSTGRESQL_ROWS_SOURCE
        expressions = [
            f"CAST(value ->> {index} AS {sql_type}) AS {name}"
            for index, (name, sql_type) in enumerate(columns.items())
        ]
    query = text(f"SELECT {', '.join(expressions)} FROM {source}")
    return query.columns(*map(column, columns)).subquery("input_rows")


def encode_rows_parameter(rows: Sequence[Sequence[object]]) -> dict[str, str]:
    return {"rows": _ROWS_ENCODER.encode(rows)}


class _CompiledStatement(NamedTuple):
    sql: str
    constants: dict[str, Any]  # by parameter name
    parameter_names: list[str] | None  # in order, if the driver's parameters are positional
    execution_options: dict[str, Any]


class JsonRowsStatement:
    """A statement over `build_json_rows_subquery`, which `build_statement` builds for a dialect.

    It is compiled once and executed as a string. For a statement of this size, SQLAlchemy's own
    cache lookup and parameter handling cost more than SQLite's work. Column types and defaults are
    therefore not applied to its constants or results.
    """

    def __init__(self, build_statement: Callable[[str], ClauseElement]) -> None:
        self._build_statement = build_statement
        self._compiled_by_dialect: dict[str, _CompiledStatement] = {}

    def execute(
        self, connection: Connection, rows: Sequence[Sequence[object]]
    ) -> CursorResult[Any]:
        dialect = connection.dialect
        compiled = self._compiled_by_dialect.get(dialect.name) or self._compile_statement(dialect)
        values = compiled.constants | encode_rows_parameter(rows)
        names = compiled.parameter_names
        parameters = values if names is None else tuple(map(values.__getitem__, names))
        return connection.exec_driver_sql(compiled.sql, parameters, compiled.execution_options)

    def fetch_rows(
        self, connection: Connection, rows: Sequence[Sequence[object]]
    ) -> list[list[Any]]:
        """Execute a query of one `JsonRowsAggregate` for `rows`, and return its value."""
        value = self.execute(connection, rows).scalar_one()
        result_rows: list[list[Any]] = json.loads(value) if isinstance(value, str) else value
        return result_rows

    def _compile_statement(self, dialect: Dialect) -> _CompiledStatement:
        statement = self._build_statement(dialect.name)
        compiler = cast(SQLCompiler, statement.compile(dialect=dialect))
        options = {}
        if isinstance(statement, UpdateBase):
            options[CHANGED_TOPIC_OPTION] = statement.table.description
        compiled = _CompiledStatement(str(compiler), compiler.params, compiler.positiontup, options)
        self._compiled_by_dialect[dialect.name] = compiled
        return compiled


class JsonRowsAggregate(FunctionElement[list[list[Any]]]):
    """A SQL aggregate that returns all rows as an unordered list of lists of raw column values."""

    type = JSON()
    inherit_cache = True


@compiles(JsonRowsAggregate)
def _compile_json_rows_aggregate(
    element: JsonRowsAggregate, compiler: SQLCompiler, **options: Any
) -> str:
    arguments = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"json_group_array(json_array({arguments}))"
    return f"coalesce(json_agg(json_build_array({arguments})), '[]')"
