"""Transaction start and write locking.

SQLite allows one writer at a time. On PostgreSQL, a write takes the board's advisory lock in shared
mode, and then locks its scope: some players' rows, or one `Resource`. Only a write with no scope
takes the board's lock exclusively. To prevent deadlocks, locks are taken in the order board,
resource, players, events. All locks and settings are transaction-scoped, since PgBouncer may
reassign the connection afterwards.
"""

from collections.abc import Collection
from enum import Enum

from sqlalchemy import Connection

# How long to wait for another process's write lock before raising `StorageError`.
LOCK_TIMEOUT_SECONDS = 5
# PostgreSQL aborts a write that is idle this long. Shorter than its waiters' lock timeout.
IDLE_TRANSACTION_TIMEOUT_SECONDS = 4

_BOARD_LOCK_ID = int.from_bytes(b"doors")
_EVENTS_LOCK_ID = int.from_bytes(b"event")
_DOOR_LEASES_LOCK_ID = int.from_bytes(b"lease")
_SCOPE_KEY = "lock scope"


class Resource(Enum):
    """Rows that belong to no one player. To change a player too, call `lock_players` first."""

    ACCOUNTS = b"accts"  # new players, handles, invitations, boards and their callers' identities
    ADDRESSES = b"addrs"  # failed logins and address bans
    DAY_LEADERS = b"champ"
    DEALS = b"deals"  # a month's deals, and the house's hands
    DOORS = b"hosts"  # hosted doors' states and aliases
    MESSAGES = b"notes"  # news, broadcasts, and the sysop's handling of notes
    REGISTRATION = b"regis"


#: Player ids, a resource, or None for the whole board.
LockScope = Collection[int] | Resource | None


class ExclusiveLockRequiredError(Exception):
    """A write has found that it must change rows outside its scope."""


def begin_read(connection: Connection) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql(
        "BEGIN" if is_sqlite else _build_begin_statement("REPEATABLE READ READ ONLY")
    )


def begin_write(connection: Connection, scope: LockScope = None) -> int | None:
    """Begin a write that locks `scope`.

    On a PostgreSQL `WriteConnection`, return the transaction's id.
    """
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return None
    connection.info[_SCOPE_KEY] = scope
    lock_function = "pg_advisory_xact_lock" if scope is None else "pg_advisory_xact_lock_shared"
    statements = [
        _build_begin_statement("READ COMMITTED"),
        f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_TIMEOUT_SECONDS}s'",
        f"SELECT txid_current(), {lock_function}({_BOARD_LOCK_ID})",
    ]
    if isinstance(scope, Resource):
        statements.append(f"SELECT pg_advisory_xact_lock({int.from_bytes(scope.value)})")
    elif scope:
        statements.append(_build_player_lock_statement(scope))
    result = connection.exec_driver_sql("; ".join(statements))
    return result.scalar() if result.returns_rows else None


def lock_players(connection: Connection, player_ids: Collection[int]) -> None:
    """Add `player_ids` to the scope of a write that has locked no player yet."""
    if player_ids:
        _execute_if_postgresql(connection, _build_player_lock_statement(player_ids))


def require_exclusive_lock(connection: Connection) -> None:
    """Raise `ExclusiveLockRequiredError` unless this write excludes all others.

    `Database.run_scoped_write` then runs its action again, with no scope.
    """
    if connection.info.get(_SCOPE_KEY) is not None:
        raise ExclusiveLockRequiredError


def disable_idle_timeout(connection: Connection) -> None:
    """Disable this transaction's idle timeout. Use it only when no server is running."""
    _execute_if_postgresql(connection, "SET LOCAL idle_in_transaction_session_timeout = 0")
    connection.execution_options(may_pause=True)


def lock_events(connection: Connection) -> None:
    """Serialize event inserts, so that they commit in id order and a poller skips none."""
    _execute_if_postgresql(connection, f"SELECT pg_advisory_xact_lock({_EVENTS_LOCK_ID})")


def lock_door_leases(connection: Connection) -> None:
    """Serialize changes to doors' node leases, so that two machines never take the same node."""
    _execute_if_postgresql(connection, f"SELECT pg_advisory_xact_lock({_DOOR_LEASES_LOCK_ID})")


def is_lock_timeout(error: BaseException | None) -> bool:
    """Return whether the driver's `error` is a lock timeout."""
    is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return is_busy or getattr(error, "sqlstate", "") == "55P03"  # lock_not_available


def _build_begin_statement(isolation: str) -> str:
    return f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'"


def _build_player_lock_statement(player_ids: Collection[int]) -> str:
    ids = ",".join(f"{player_id:d}" for player_id in player_ids)
    # In id order, to prevent deadlocks.
    return f"SELECT FROM players WHERE id IN ({ids}) ORDER BY id FOR NO KEY UPDATE"


def _execute_if_postgresql(connection: Connection, statement: str) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(statement)
