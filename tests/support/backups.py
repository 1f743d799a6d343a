"""Helpers that read and corrupt SQLite database files, and doors to back up."""

import sqlite3
import zlib
from contextlib import closing, contextmanager

from doorserver.hosting.door_paths import list_local_doors
from doorserver.hosting.nodes import NodePool, Occupant
from tests.support.hosting import create_door_directory, write_door_config

# Copying a database omits the running servers and adds an entry to the audit log.
TABLES_CHANGED_BY_COPY = ("nodes", "audit", "door_leases", "door_queue")


def read_player_handles(path):
    with closing(sqlite3.connect(path)) as database:
        return [handle for (handle,) in database.execute("SELECT handle FROM players ORDER BY id")]


def make_sql_mutator(statement):
    """Return a function that executes `statement` on the SQLite file at a given path."""

    def execute_statement(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return execute_statement


def install_saving_door(board, code="lord", **door_settings):
    """Add a door that has one saved game and need not run. Return its directory."""
    directory = create_door_directory(board, code)
    (directory / "PLAYER.DAT").write_text("level 1")
    defaults = {"kind": "native", "directory": str(directory), "command": [f"{directory}/door"]}
    write_door_config(board, code, **defaults | door_settings)
    return directory


def snapshot_files(directory):
    """Return the state of each path under `directory` that a restore must reproduce."""

    def read_state(path):
        if path.is_symlink():
            return path.readlink()
        status = path.stat()
        if path.is_dir():
            return None
        return status.st_mode, status.st_mtime_ns, zlib.crc32(path.read_bytes())

    return {path.relative_to(directory): read_state(path) for path in directory.rglob("*")}


@contextmanager
def occupy_door(board, code="lord"):
    settings = board.installation.settings
    [door] = [door for door in list_local_doors(settings) if door.code == code]
    pool = NodePool(settings, board.installation.database, door)
    node = pool.acquire_node(Occupant(1, "Ada"))
    yield
    pool.release_node(node)
