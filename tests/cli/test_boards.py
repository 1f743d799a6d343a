import io

import pytest
from sqlalchemy import select

from doorserver.accounts.boards import find_board
from doorserver.accounts.passwords import verify_password
from doorserver.cli.app import run
from doorserver.db.models import AuditEntry

SECRET = "open sesame"


def test_board_add_set_and_remove_are_listed_and_audited(board):
    add_result = board.run_command(
        "board",
        "add",
        "[abc]",
        "--secret-stdin",
        "--allow",
        "192.0.2.7/24",
        "--allow",
        "::1",
        stdin=f"\ufeff{SECRET}\r\n",
    )
    assert "the secret in field 1, and [ABC]alias in field 2" in add_result.stdout
    assert "RLogin is off" in add_result.stdout
    assert verify_password(board.read(find_board, "ABC").secret_hash, SECRET)
    assert "secret and 192.0.2.0/24 or ::1/128" in board.run_command("board", "list").stdout
    [listed_board] = board.run_command("board", "list", "--json").json
    assert (listed_board["tag"], listed_board["secret"], listed_board["players"]) == (
        "ABC",
        True,
        0,
    )

    updated_board = board.run_command(
        "board", "set", "abc", "--no-secret", "--alias-line", 10, "--json"
    ).json
    assert updated_board == listed_board | {"secret": False, "alias_line": 10}

    assert board.run_command("board", "remove", "ABC", stdin="n\n").exit_code == 1
    assert board.run_command("board", "remove", "ABC", "--yes", "--json").json == updated_board
    assert board.run_command("board", "list", "--json").json == []
    audit_entries = board.read(
        lambda db: db.scalars(select(AuditEntry).order_by(AuditEntry.id)).all()
    )
    assert [entry.action for entry in audit_entries] == ["board add", "board set", "board remove"]
    assert not any(SECRET.encode() in file.read_bytes() for file in board.data_dir.iterdir())


def test_board_without_credentials_cannot_use_rlogin(board):
    assert "cannot use RLogin" in board.run_command("board", "add", "SJ!").stdout


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_error"),
    [
        ("add abc", 1, "already a board ABC"),
        ("add home", 1, "reserved for"),
        ("add A]B", 1, "brackets"),
        ("add TOOLONGTAG", 1, "1 to 8"),
        ("add XYZ --allow nowhere", 1, "not an address"),
        ("add XYZ --secret-stdin", 1, "A secret has"),
        ("add XYZ --name-field 1 --allow 192.0.2.9", 1, "could not be told apart"),
        ("add XYZ --alias-line 14", 2, "10 and 36"),
        ("add XYZ --name-field 3", 2, "Invalid value"),
        ("set ABC --alias-line 14", 2, "10 and 36"),
        ("set ABC", 2, "something to change"),
        ("set ABC --allow ::1 --no-allow", 2, "give --allow or --no-allow"),
        ("remove ABD --yes", 1, "no board ABD"),
        ("remove HOME --yes", 1, "cannot be removed"),
    ],
)
def test_invalid_board_command_reports_cause_and_changes_nothing(
    board, arguments, exit_code, expected_error
):
    original_board = board.run_command(
        "board", "add", "ABC", "--allow", "192.0.2.0/24", "--json"
    ).json
    result = board.run_command("board", *arguments.split())
    assert (result.exit_code, expected_error in result.stderr) == (exit_code, True), result.stderr
    assert board.run_command("board", "list", "--json").json == [original_board]


@pytest.mark.parametrize(("confirmation", "exit_code"), [(SECRET, 0), ("open seasme", 1)])
def test_secret_entered_at_terminal_must_match_confirmation(
    board, monkeypatch, confirmation, exit_code
):
    class FakeTerminalInput(io.StringIO):
        def isatty(self):
            return True

    replies_by_prompt = {"Secret: ": SECRET, "Again: ": confirmation}
    monkeypatch.setattr("sys.stdin", FakeTerminalInput())
    monkeypatch.setattr("getpass.getpass", replies_by_prompt.pop)
    assert (
        run(["--data-dir", str(board.data_dir), "board", "add", "ABC", "--secret-stdin"])
        == exit_code
    )
    assert not replies_by_prompt
    assert (board.read(find_board, "ABC") is None) == bool(exit_code)
