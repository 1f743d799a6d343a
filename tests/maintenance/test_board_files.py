"""Backing up and restoring the settings, art, keys and hosted doors."""

import errno
import os
import shutil
import sqlite3
import stat
import tracemalloc
import zlib
from contextlib import closing
from unittest.mock import Mock, patch

import pytest

from doorserver.hosting import door_loader
from doorserver.hosting.door_backups import back_up_door
from doorserver.hosting.door_paths import DoorPathIndex, list_local_doors
from doorserver.hosting.nodes import DoorBusy, NodePool, Occupant
from doorserver.services.file_archive import CHUNK_BYTES
from doorserver.transports.ssh.crypto import load_host_keys
from tests.support.backups import install_saving_door, make_sql_mutator, occupy_door, snapshot_files
from tests.support.board import Board
from tests.support.database import execute_sql
from tests.support.hosting import enter_door, install_script_door, write_door_config

COUNTING_SCRIPT = 'echo x >> "save$1"; echo "Visit $(wc -l < "save$1")"; read line'


@pytest.fixture
def door_directory(board, monkeypatch):
    monkeypatch.setattr("doorserver.cli.database.DOOR_TIMEOUT_SECONDS", 0)
    board.ensure_player("Ada")
    return install_saving_door(board)


@pytest.fixture
def backup_path(board, door_directory, tmp_path):
    assert board.run_command("backup", tmp_path / "saved.db").exit_code == 0
    return tmp_path / "saved.db"


def restore_elsewhere(backup_path, name="new"):
    """Restore into a new, empty data directory, and return its board and the command's result."""
    board = Board(backup_path.parent / name)
    (board.data_dir / "doorserver.toml").unlink()
    return board, board.run_command("restore", backup_path, "--yes")


@pytest.mark.lowest
async def test_destroyed_board_is_restored_elsewhere_from_one_file(board, tmp_path):
    board.update_settings(board={"name": "Heron's Nest"})
    directory = install_script_door(board, COUNTING_SCRIPT, command=["./door", "{user_number}"])
    hand = board.seed_month().play_hand("Ada", 1000, finish=False)
    (board.data_dir / "art").mkdir()
    (board.data_dir / "art" / "WELCOME.ANS").write_bytes(b"\xdb\xdb")
    (board.data_dir / "profiles").mkdir()
    (board.data_dir / "profiles" / "freight.toml").write_text("# A sysop's own profile")
    fingerprints = [key.get_fingerprint() for key in load_host_keys(board.data_dir)]
    async with board.run_server() as server:
        await enter_door(await server.log_in("Ada"), "Visit 1")
    assert board.run_command("backup", tmp_path / "saved.db").exit_code == 0
    board.close()
    shutil.rmtree(board.data_dir)
    shutil.rmtree(directory.parent)

    new_board, result = restore_elsewhere(tmp_path / "saved.db")
    with closing(new_board):
        assert result.exit_code == 0, result.stderr
        assert not directory.parent.exists()
        assert new_board.installation.settings.board.name == "Heron's Nest"
        assert (new_board.data_dir / "art" / "WELCOME.ANS").read_bytes() == b"\xdb\xdb"
        assert "own profile" in (new_board.data_dir / "profiles" / "freight.toml").read_text()
        assert [key.get_fingerprint() for key in load_host_keys(new_board.data_dir)] == fingerprints
        assert new_board.take_hand(new_board.begin_call("Ada")).state == hand.state
        async with new_board.run_server() as server:
            await enter_door(await server.log_in("Ada"), "Visit 2")


def test_restore_reverts_door_and_second_restore_undoes_that(board, door_directory, tmp_path):
    (door_directory / "empty").mkdir()
    (door_directory / os.fsdecode(b"\x82.DAT")).write_bytes(os.urandom(CHUNK_BYTES + 1))
    (door_directory / "link").symlink_to(board.data_dir / "doorserver.toml")
    (door_directory / "game").touch(0o755)
    os.utime(door_directory / "game", (1000, 1000))
    old_files = snapshot_files(door_directory)
    board.run_command("backup", tmp_path / "saved.db")
    (door_directory / "PLAYER.DAT").write_text("level 12")
    (door_directory / "NEW.DAT").touch()
    board.update_settings(board={"name": "Later"})
    new_files = snapshot_files(door_directory)
    report = board.run_command("restore", tmp_path / "saved.db", "--yes", "--json").json
    assert snapshot_files(door_directory) == old_files
    assert "Later" in (board.data_dir / report["kept_files"] / "doorserver.toml").read_text()
    assert "Later" not in (board.data_dir / "doorserver.toml").read_text()
    assert board.run_command("restore", report["kept"], "--yes").exit_code == 0
    assert snapshot_files(door_directory) == new_files


def test_restore_without_database_keeps_newer_door_files(board, door_directory, backup_path):
    (door_directory / "PLAYER.DAT").write_text("level 12")
    board.close()
    (board.data_dir / "doorserver.db").unlink()
    kept = board.run_command("restore", backup_path, "--yes", "--json").json["kept_files"]
    assert [path.read_text() for path in (board.data_dir / kept).rglob("*.DAT")] == ["level 12"]
    assert (door_directory / "PLAYER.DAT").read_text() == "level 1"


def test_restore_elsewhere_leaves_original_locations_unchanged(board, door_directory, tmp_path):
    board.update_settings(
        database={"url": f"sqlite:///{tmp_path}/live.db"},
        bulletins={"directory": str(tmp_path / "www")},
        maintenance={"backup_directory": str(tmp_path / "spare")},
    )
    board.ensure_player("Bob")
    board.run_command("backup", tmp_path / "saved.db")
    (door_directory / "PLAYER.DAT").write_text("level 12")
    new_board, result = restore_elsewhere(tmp_path / "saved.db")
    with closing(new_board):
        assert "bulletins.directory keeps this machine's value" in result.stderr
        settings = new_board.installation.settings
        [door] = list_local_doors(settings)
        assert (settings.database.url, door.directory) == ("", new_board.data_dir / "doors/lord")
        assert door.command == (f"{door.directory}/door",)
        assert execute_sql(new_board, "SELECT handle FROM players") == [("Bob",)]
    assert (door.directory / "PLAYER.DAT").read_text() == "level 1"
    assert (door_directory / "PLAYER.DAT").read_text() == "level 12"
    assert not (tmp_path / "www").exists()


def test_hosted_restore_replaces_only_that_door(board, door_directory, backup_path):
    other_directory = install_saving_door(board, "bre")
    board.ensure_player("Bob")
    (door_directory / "PLAYER.DAT").write_text("level 12")
    assert board.run_command("hosted", "restore", "lord", backup_path, stdin="n\n").exit_code == 1
    with occupy_door(board):
        result = board.run_command("hosted", "restore", "lord", backup_path, "--yes")
    assert (result.exit_code, "in use by Ada" in result.stderr) == (1, True)
    result = board.run_command("hosted", "restore", "bre", backup_path, "--yes")
    assert "no files of bre. Its doors are: lord." in result.stderr
    assert (door_directory / "PLAYER.DAT").read_text() == "level 12"

    kept = board.run_command("hosted", "restore", "lord", backup_path, "--yes", "--json").json[
        "kept"
    ]
    assert (door_directory / "PLAYER.DAT").read_text() == "level 1"
    assert (other_directory / "PLAYER.DAT").exists()
    assert len(execute_sql(board, "SELECT * FROM players")) == 2
    assert "hosted restore lord" in board.run_command("restore", kept, "--yes").stderr
    assert board.run_command("hosted", "restore", "lord", kept, "--yes").exit_code == 0
    assert (door_directory / "PLAYER.DAT").read_text() == "level 12"


@pytest.mark.parametrize("occupied_code", ["lord", "editor"])
def test_occupied_door_is_taken_from_earlier_backup(board, door_directory, tmp_path, occupied_code):
    write_door_config(board, "editor", kind="native", directory=str(door_directory), command=["x"])
    with occupy_door(board, occupied_code):
        result = board.run_command("backup", tmp_path / "partial.db")
    assert (result.exit_code, "everything except editor, lord" in result.stderr) == (1, True)
    board.update_settings(maintenance={"daily_backups_kept": 7})
    board.seed_month().run_command("maintain")
    with occupy_door(board, occupied_code):
        (door_directory / "PLAYER.DAT").write_text("half written")
        result = board.run_command("backup", tmp_path / "saved.db")
    assert (result.exit_code, "from daily-2027-03-09.db" in result.stderr) == (0, True)
    board.run_command("hosted", "restore", "lord", tmp_path / "saved.db", "--yes")
    assert (door_directory / "PLAYER.DAT").read_text() == "level 1"


def test_door_is_open_during_first_pass_and_changes_are_copied(board, door_directory, monkeypatch):
    monkeypatch.setattr("doorserver.services.file_archive._TIMESTAMP_RESOLUTION_NS", 0)
    (door_directory / "OLD.DAT").touch()
    (door_directory / "LARGE.DAT").write_bytes(bytes(20 * CHUNK_BYTES))
    settings = board.installation.settings
    database = board.installation.database
    [door] = list_local_doors(settings)
    pool = NodePool(settings, database, door)
    locked_steps = []

    def visit_door():
        node = pool.acquire_node(Occupant(1, "Ada"))
        locked_steps.append(isinstance(node, DoorBusy))
        if not isinstance(node, DoorBusy):
            (door_directory / "PLAYER.DAT").write_text("+" * len(locked_steps))
            if len(locked_steps) == 25:  # the last step of the first pass
                (door_directory / "OLD.DAT").unlink()
            pool.release_node(node)

    tracemalloc.start()
    path = back_up_door(
        settings, database, door, "test", board.clock(), visit_door, locked_codes=()
    )
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 5 * CHUNK_BYTES
    assert locked_steps.count(False) >= 25
    assert 0 < locked_steps.count(True) < 8
    files = snapshot_files(door_directory)
    shutil.rmtree(door_directory)
    assert board.run_command("hosted", "restore", "lord", path, "--yes").exit_code == 0
    assert snapshot_files(door_directory) == files


def add_door_entry(connection, path, mode, data):
    [(root_id,)] = connection.execute("SELECT id FROM backup_roots WHERE kind = 'door directory'")
    entry_id = connection.execute(
        "INSERT INTO backup_entries VALUES (NULL, ?, ?, ?, 0, ?, NULL, 1)",
        (root_id, os.fsencode(path), mode, len(data)),
    ).lastrowid
    connection.execute(
        "INSERT INTO backup_chunks VALUES (?, 0, ?)", (entry_id, zlib.compress(data))
    )


@pytest.mark.parametrize("mode", [stat.S_IFREG | 0o644, stat.S_IFLNK, stat.S_IFDIR])
@pytest.mark.parametrize("path", ["../../../outside/x", "{outside}/x", "link/x", "a\0b", "no/x"])
def test_entry_path_outside_door_is_refused(board, backup_path, tmp_path, path, mode):
    outside = tmp_path / "outside"
    outside.mkdir()
    with closing(sqlite3.connect(backup_path)) as connection, connection:
        add_door_entry(connection, "link", stat.S_IFLNK, bytes(outside))
        add_door_entry(connection, path.format(outside=outside), mode, b"text")
    board.ensure_player("Bob")
    result = board.run_command("restore", backup_path, "--yes")
    assert (result.exit_code, "is not allowed" in result.stderr) == (1, True)
    assert list(outside.iterdir()) == []
    assert len(execute_sql(board, "SELECT * FROM players")) == 2


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE backup_roots SET name = '../x.toml' WHERE kind = 'door files'",
        "UPDATE backup_roots SET name = 'doorserver.db', kind = 'host keys' WHERE id = 1",
        "UPDATE backup_roots SET name = '.x' WHERE kind = 'door directory'",
        "UPDATE backup_roots SET kind = 'other'",
        "UPDATE backup_roots SET saved_at = 'noon'",
        "UPDATE backup_entries SET size = 1",
        "UPDATE backup_entries SET mode = 'x'",
        "UPDATE backup_chunks SET data = substr(data, 1, length(data) - 1)",
        "DELETE FROM backup_chunks",
        "DELETE FROM backup_entries; DELETE FROM backup_chunks",
    ],
)
def test_damaged_file_tables_are_refused_without_changes(board, backup_path, statement):
    make_sql_mutator(statement)(backup_path)
    files = snapshot_files(board.data_dir.parent / "doors")
    result = board.run_command("restore", backup_path, "--yes")
    assert (result.exit_code, "saved.db is damaged" in result.stderr) == (1, True)
    assert snapshot_files(board.data_dir.parent / "doors") == files
    assert board.run_command("status").exit_code == 0


@pytest.mark.parametrize("location", ["{old}/../outside", "{old}", "{old}/backups", "/"])
def test_door_location_outside_its_own_directory_is_relocated(board, backup_path, location):
    location = location.format(old=board.data_dir)
    make_sql_mutator(
        f"UPDATE backup_roots SET location = '{location}' WHERE kind = 'door directory'"
    )(backup_path)
    new_board, result = restore_elsewhere(backup_path)
    assert result.exit_code == 0
    assert (new_board.data_dir / "doors/lord/PLAYER.DAT").read_text() == "level 1"
    assert not (backup_path.parent / "outside").exists()


def test_write_path_that_door_replaced_with_symlink_is_not_copied(board, door_directory, tmp_path):
    private_directory = tmp_path / "private"
    private_directory.mkdir()
    (private_directory / "password").write_text("secret")
    (door_directory / "scores").symlink_to(private_directory)
    install_saving_door(board, "usurper", write=[str(door_directory / "scores")])
    result = board.run_command("backup", tmp_path / "saved.db")
    assert result.exit_code == 1
    assert "scores follows a link that a door can change" in result.stderr
    with closing(sqlite3.connect(tmp_path / "saved.db")) as backup:
        paths = [path for (path,) in backup.execute("SELECT path FROM backup_entries")]
    assert b"PLAYER.DAT" in paths
    assert b"password" not in paths


def test_backup_succeeds_when_data_disk_is_full(board, door_directory, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    execute_sql(
        board,
        "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT zeroblob(2000000000); END",
    )
    with monkeypatch.context() as patch:
        patch.setattr("doorserver.hosting.nodes.os.ftruncate", raise_disk_full)
        result = board.run_command("backup", tmp_path / "saved.db")
    assert (result.exit_code, "not in the audit log" in result.stderr) == (0, True)
    new_board, _ = restore_elsewhere(tmp_path / "saved.db")
    assert (new_board.data_dir / "doors/lord/PLAYER.DAT").read_text() == "level 1"


def test_restore_names_data_directory_when_its_disk_is_full(board, backup_path, monkeypatch):
    usage = shutil.disk_usage(board.data_dir)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
    result = board.run_command("restore", backup_path, "--yes")
    assert f"the disk of {board.data_dir} has 0 free" in result.stderr


def test_doors_in_one_directory_are_each_parsed_and_locked_once(board, door_directory, tmp_path):
    for number in range(5):
        install_saving_door(board, f"module{number}", directory=str(door_directory))
    acquire_node = NodePool.acquire_node
    with (
        patch.object(NodePool, "acquire_node", autospec=True, side_effect=acquire_node) as acquire,
        patch.object(door_loader, "load_door", Mock(wraps=door_loader.load_door)) as load_door,
    ):
        assert board.run_command("backup", tmp_path / "saved.db").exit_code == 0
    assert (acquire.call_count, load_door.call_count) == (6, 6)
    (door_directory / "PLAYER.DAT").write_text("level 2")
    result = board.run_command("hosted", "restore", "module4", tmp_path / "saved.db", "--yes")
    assert (result.exit_code, (door_directory / "PLAYER.DAT").read_text()) == (0, "level 1")


def test_doors_share_files_only_through_equal_or_nested_paths(board, door_directory):
    for code in ("left", "right"):
        install_saving_door(board, code, directory=str(door_directory / code))
    install_saving_door(board, "lord2")
    path_index = DoorPathIndex(board.installation.settings)
    assert {
        door.code: [other.code for other in path_index.list_sharing_doors(door)[1:]]
        for door in path_index.doors
    } == {"lord": ["left", "right"], "left": ["lord"], "right": ["lord"], "lord2": []}
