"""Copying every row of a database to another, for `db copy` and `restore`."""

from contextlib import closing

from sqlalchemy import URL, delete, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from doorserver.community.calls import unregister_node
from doorserver.db import schema
from doorserver.db.audit import record_audit_entry
from doorserver.db.database import Database
from doorserver.db.locks import disable_idle_timeout
from doorserver.db.models import DoorLease, DoorQueueEntry, Node
from doorserver.db.row_copy import ProgressCallback, copy_rows, count_rows, reflect_tables
from doorserver.services.installation import Installation
from doorserver.utils.errors import RequestError


def copy_database(
    installation: Installation, url: URL, on_progress: ProgressCallback
) -> tuple[str, int]:
    """Copy every row to the empty database at `url`. Return its display name and the row count."""
    with closing(Database(url)) as target:
        with target.read() as db:
            _require_empty_database(db, target)
        schema.upgrade_schema(target)
        with target.write() as db:
            _require_empty_database(db, target)
            row_count = populate_database(db, installation.database, on_progress)
            record_audit_entry(db, installation.clock(), "db copy", f"from {installation.database}")
        return str(target), row_count


def populate_database(db: Session, source: Database, on_progress: ProgressCallback) -> int:
    """Copy every row of `source` into the empty tables of `db`, and return the row count."""
    disable_idle_timeout(db.connection())
    with source.read() as source_db:
        try:
            row_count = copy_rows(source_db.connection(), db.connection(), on_progress)
        except IntegrityError as error:
            cause = str(error.orig).partition("\n")[0]
            raise RequestError(f"Nothing was copied, as the data is invalid: {cause}.") from None
    # The source's nodes, open calls, leases and queues do not exist on the copy.
    for name, seen_at in db.execute(select(Node.name, Node.seen_at)).all():
        unregister_node(db, seen_at, name)
    for table in (DoorLease, DoorQueueEntry):
        db.execute(delete(table))
    return row_count


def _require_empty_database(db: Session, target: Database) -> None:
    connection = db.connection()
    if count_rows(connection, reflect_tables(connection)):
        raise RequestError(f"The database {target} is not empty, so nothing was copied to it.")
