"""The connection on which a process writes, which distinguishes its writes from all others."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, CursorResult, Engine, Insert, Update, UpdateBase, event

from doorserver.db.sqlite_write_detector import SqliteWriteDetector

#: The execution option that names the table which a statement given as a string changes.
CHANGED_TOPIC_OPTION = "changed_topic"
# A statement is prepared after this many runs. For a move, planning costs more than execution.
_PREPARE_THRESHOLD = 2


class WriteConnection:
    """A connection that is kept between writes. Use it from one thread at a time."""

    def __init__(self, engine: Engine) -> None:
        self.connection = engine.connect()
        self.changed_topics: set[str] = set()  # by the current transaction; see `ChangeFeed`
        self.sqlite_write_detector = SqliteWriteDetector(self.connection)
        event.listen(self.connection, "after_execute", self._record_topics)
        if engine.dialect.name == "postgresql":
            event.listen(self.connection, "after_cursor_execute", _skip_to_first_rows)
            self._prepare_statements_unless_pooled()

    def _prepare_statements_unless_pooled(self) -> None:
        """Enable prepared statements, unless a pooler has reported a process id of its own."""
        driver_connection: Any = self.connection.connection.driver_connection
        backend_pid = self.connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one()
        if backend_pid == driver_connection.info.backend_pid:
            driver_connection.prepare_threshold = _PREPARE_THRESHOLD

    def _record_topics(
        self,
        _connection: Connection,
        statement: object,
        _multiparams: object,
        _params: object,
        execution_options: Mapping[str, Any],
        result: CursorResult[Any],
    ) -> None:
        if not isinstance(statement, UpdateBase):
            if (topic := execution_options.get(CHANGED_TOPIC_OPTION)) and result.rowcount:
                self.changed_topics.add(topic)
            return
        if not isinstance(statement, Insert) and result.rowcount == 0:
            return
        table_name = statement.table.description
        self.changed_topics.add(table_name)
        if isinstance(statement, Update):
            parameters = result.last_updated_params()
            first_row = parameters[0] if isinstance(parameters, list) else parameters
            self.changed_topics.update(f"{table_name}.{name}" for name in first_row)


def _skip_to_first_rows(_connection: Connection, cursor: Any, *_: object) -> None:
    """Make a string of several statements return the rows of the first that has any."""
    while cursor.rownumber is None and cursor.nextset():
        pass
