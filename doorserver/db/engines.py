"""SQLite and PostgreSQL engines configured for equivalent behaviour."""

import os
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from doorserver.db import locks
from doorserver.db.urls import MISSING_DRIVER_MESSAGE, POSTGRESQL_DRIVER, format_database_location
from doorserver.utils.errors import RequestError

# Page cache limit per SQLite connection: enough for the open hands of thousands of callers.
CACHE_KIB = 8192
# A write-ahead log larger than this is checkpointed and then truncated to this size.
WAL_LIMIT_BYTES = 4 << 20


def build_connection_parameters(url: URL) -> dict[str, Any]:
    """Return the keyword arguments with which psycopg connects to the PostgreSQL `url`."""
    timeout_seconds = locks.LOCK_TIMEOUT_SECONDS
    # An unreachable host sends no RST, and the default TCP timeout is about 15 minutes.
    defaults = {
        "keepalives_idle": timeout_seconds,
        "keepalives_interval": 1,
        "keepalives_count": timeout_seconds,
        "tcp_user_timeout": 2 * timeout_seconds * 1000,  # in ms: the idle time plus the probes
        "connect_timeout": timeout_seconds,
    }
    return {
        **defaults,
        **url.translate_connect_args(username="user", database="dbname"),
        **url.query,
        "autocommit": True,
        # Prepared statements belong to a connection, which PgBouncer changes between transactions.
        # `WriteConnection` enables them unless it is connected through a pooler.
        "prepare_threshold": None,
        "client_encoding": "utf8",
    }


def build_engine(url: URL) -> Engine:
    """Create an engine for `url` in autocommit mode.

    `locks` begins transactions explicitly, since the drivers' BEGIN takes no write lock.
    """
    if url.get_backend_name() == "sqlite":
        return _build_sqlite_engine(url)
    return _build_postgresql_engine(url)


def disable_shared_memory(engine: Engine) -> None:
    """Make the unused SQLite `engine` lock its file exclusively, which needs no -shm file.

    It can then have only one connection at a time.
    """

    @event.listens_for(engine, "connect", insert=True)
    def lock_exclusively(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA locking_mode=EXCLUSIVE")


def disable_foreign_keys(engine: Engine) -> None:
    """Stop enforcing foreign keys in all later transactions of the SQLite `engine`."""

    @event.listens_for(engine, "checkout")
    def set_pragma(connection: Any, *_: object) -> None:
        connection.execute("PRAGMA foreign_keys=OFF")


def _build_sqlite_engine(url: URL) -> Engine:
    path = Path(url.database or "")
    try:
        # Do not open an existing file: closing it would release this process's SQLite locks.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise RequestError(f"The database {path} cannot be created: {error.strerror}.") from None
    engine = create_engine(
        url,
        connect_args={"isolation_level": None, "timeout": locks.LOCK_TIMEOUT_SECONDS},
        pool_timeout=locks.LOCK_TIMEOUT_SECONDS,
        pool_use_lifo=True,  # the connection that wrote last has its pages cached
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA fullfsync=ON")  # on macOS, fsync omits the drive's cache
        connection.execute("PRAGMA wal_autocheckpoint=0")  # see `SqliteFileMonitor`
        connection.execute(f"PRAGMA journal_size_limit={WAL_LIMIT_BYTES}")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute(f"PRAGMA cache_size=-{CACHE_KIB}")
        connection.execute("PRAGMA secure_delete=ON")  # overwrite deleted players' data

    return engine


def _build_postgresql_engine(url: URL) -> Engine:
    try:
        engine = create_engine(
            URL.create(POSTGRESQL_DRIVER),
            connect_args=build_connection_parameters(url),
            pool_timeout=locks.LOCK_TIMEOUT_SECONDS,
            hide_parameters=True,
        )
    except ImportError:
        raise RequestError(MISSING_DRIVER_MESSAGE) from None

    engine.dialect.supports_sane_multi_rowcount = False

    @event.listens_for(engine, "do_executemany")
    def execute_rows_individually(cursor: Any, statement: str, rows: Any, context: Any) -> bool:
        """Replace `executemany` with one `execute` per row, and return True if handled.

        A process suspended in psycopg's pipeline mode is not idle to the server, so the
        idle-in-transaction timeout would never release its locks.
        """
        if context.execution_options.get("may_pause"):
            return False
        for row in rows:
            cursor.execute(statement, row)
        return True

    @event.listens_for(engine, "connect")
    def check_encoding(connection: Any, _record: object) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise RequestError(
                f"The database {format_database_location(url)} is in {encoding}, and handles need"
                " UTF8. Make one with"
                " `createdb --encoding UTF8 --template template0 --owner USER NEW`, move any"
                " data with `pg_dump OLD | psql NEW`, and name it in database.url."
            )

    return engine
