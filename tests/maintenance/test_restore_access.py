"""A restore revives no access, and reuses no door user number or alias."""

import re

import pytest

from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.sign_ins import create_sign_in, find_sign_in
from doorserver.db.models import Base, Player
from doorserver.hosting.records import get_or_create_alias
from doorserver.utils.errors import RequestError
from tests.support.database import execute_sql
from tests.support.drop_files import resolve_door32_player
from tests.support.hosting import enter_door, install_script_door


def run_commands(board, *commands):
    for command in commands:
        board.clock.advance_time(seconds=1)
        result = board.run_command(*command.split(), stdin=f"secret for {board.clock()}\n")
        assert result.exit_code == 0, result.stderr
    return result


def lose_database(board):
    board.close()
    (board.data_dir / "doorserver.db").unlink()


def read_access(board):
    return [
        execute_sql(board, statement)
        for statement in (
            "SELECT handle, status, password_hash, sysop, muted FROM players ORDER BY id",
            "SELECT tag, secret_hash, removed_at FROM boards WHERE tag <> 'HOME' ORDER BY id",
            "SELECT network FROM bans",
            "SELECT code FROM invites",
        )
    ]


def test_restore_keeps_bans_and_revoked_secrets(multi_backend_board, tmp_path):
    board = multi_backend_board
    ada_id = board.ensure_player("Ada")
    board.ensure_player("Bob")
    token = board.write(
        lambda db: create_sign_in(
            db, board.clock(), PlayerInfo.from_row(db.get(Player, ada_id)), True
        )
    )
    run_commands(board, "user promote Bob", "board add ABC", "board add XYZ", "invite create")
    [(invite_code,)] = execute_sql(board, "SELECT code FROM invites")
    run_commands(board, f"backup {tmp_path}/saved.db")
    execute_sql(board, "UPDATE boards SET secret_hash = 'rotated' WHERE tag = 'ABC'")
    run_commands(
        board,
        *("user password Ada --password-stdin", "user ban Ada", "user demote Bob", "user mute Bob"),
        *("board remove XYZ --yes", "ban add 192.0.2.7", f"invite revoke {invite_code}"),
    )
    access = read_access(board)
    run_commands(board, "user rename Bob Robert")
    preview = run_commands(board, f"restore {tmp_path}/saved.db --yes").stderr.splitlines()
    assert read_access(board) == access
    assert "These players stay banned: Ada." in preview
    assert "It undoes these changes by the sysop: user rename (1)." in preview
    run_commands(board, "user unban Ada")
    assert board.read(find_sign_in, board.clock(), token) is None


def test_banned_caller_who_joined_after_backup_stays_banned(multi_backend_board, tmp_path):
    board = multi_backend_board
    board.ensure_player("Ada")
    run_commands(board, f"backup {tmp_path}/saved.db")
    handle = resolve_door32_player(board, "Heron", 7).handle
    assert board.run_command("user", "ban", handle).exit_code == 0
    run_commands(board, f"restore {tmp_path}/saved.db --yes")
    with pytest.raises(RequestError, match="banned"):
        resolve_door32_player(board, "Heron", 7)


def test_deleted_player_returns_banned(board, tmp_path):
    board.ensure_player("Ada")
    run_commands(board, f"backup {tmp_path}/saved.db", "user delete Ada --yes")
    assert "but banned: Ada" in run_commands(board, f"restore {tmp_path}/saved.db --yes").stderr
    assert execute_sql(board, "SELECT handle, status FROM players") == [("Ada", "banned")]


def test_newer_backup_replaces_password_from_older_restore(board, tmp_path):
    board.ensure_player("Ada")
    run_commands(board, f"backup {tmp_path}/old.db", "user password Ada --password-stdin")
    run_commands(board, f"backup {tmp_path}/new.db")
    access = read_access(board)
    lose_database(board)
    run_commands(board, f"restore {tmp_path}/old.db --yes", f"restore {tmp_path}/new.db --yes")
    assert read_access(board) == access


def test_ban_is_taken_from_newest_backup_when_database_is_lost(board, tmp_path):
    board.update_settings(maintenance={"daily_backups_kept": 7})
    board.seed_month().ensure_player("Ada")
    run_commands(board, f"backup {tmp_path}/old.db", "user ban Ada", "maintain")
    lose_database(board)
    run_commands(board, f"restore {tmp_path}/old.db --yes")
    assert execute_sql(board, "SELECT status FROM players") == [("banned",)]


def test_restore_reuses_no_door_number_or_alias(multi_backend_board, tmp_path):
    board = multi_backend_board
    ada_id = board.ensure_player("Ada")
    run_commands(board, f"backup {tmp_path}/saved.db")
    ada_alias = board.write(get_or_create_alias, ada_id)
    bob_alias = board.write(get_or_create_alias, board.ensure_player("Bob"))
    run_commands(board, f"restore {tmp_path}/saved.db --yes", f"restore {tmp_path}/saved.db --yes")
    new_alias = board.write(get_or_create_alias, board.ensure_player("Bob"))
    assert (new_alias.name, new_alias.number) == ("Bob 2", bob_alias.number + 1)
    assert board.write(get_or_create_alias, ada_id) == ada_alias


async def test_door_number_is_not_reused_after_database_is_lost(board, tmp_path):
    board.seed_month().ensure_player("Bob")
    run_commands(board, f"backup {tmp_path}/saved.db")
    script = '[ -e "save$1" ] && echo "Old game" || echo "New game"; touch "save$1"; read line'
    install_script_door(board, script, command=["./door", "{user_number}"])
    async with board.run_server() as server:
        await enter_door(await server.log_in("Ada"), "New game")
    lose_database(board)
    run_commands(board, f"restore {tmp_path}/saved.db --yes")
    async with board.run_server() as server:
        await enter_door(await server.log_in("Bob"), "New game")


def test_every_credential_column_is_known_to_restore():
    """A new credential needs handling in `restore_access`, or a restore would revive it."""
    columns = {
        f"{table.name}.{column.name}"
        for table in Base.metadata.sorted_tables
        for column in table.columns
        if re.search("hash|secret|password|token|key|code|fingerprint", column.name)
    }
    not_credentials = {
        "daily_usage.code",
        "deals.former_secret",
        "door_states.menu_key",
        "matches.token",
        "months.secret",
        "races.token",
    }
    assert columns - not_credentials == {
        "boards.secret_hash",
        "invites.code",
        "players.is_recovery_code_unconfirmed",
        "players.password_hash",
        "players.recovery_code_hash",
        "players.ssh_keys",
        "sign_ins.token_hash",
    }
