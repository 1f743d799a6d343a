import csv
import io
import os
import subprocess
import sys

import pytest

from doorserver.accounts.boards import add_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.accounts.passwords import verify_password
from doorserver.accounts.players import add_player, get_player
from doorserver.db.models import PlayerStatus
from tests.support.board import TROVE

pytestmark = pytest.mark.lowest


def get_player_statuses(board, *options):
    return {
        row["player"]: row["status"]
        for row in board.run_command("user", "list", "--json", *options).json
    }


def get_audit_actions(board):
    return [(row["action"], row["player"]) for row in board.run_command("audit", "--json").json]


def test_account_commands_apply_changes_and_are_audited(multi_backend_board):
    board = multi_backend_board
    assert (
        board.run_command(
            "user", "add", "Ada", "--password-stdin", stdin=" a secret \r\n"
        ).exit_code
        == 0
    )
    assert verify_password(board.read(get_player, "ada").password_hash, " a secret ")
    board.run_command("user", "password", "ADA", "--password-stdin", stdin="another one")
    assert verify_password(board.read(get_player, "ada").password_hash, "another one")
    board.run_command("user", "mute", "ada")
    assert "already" in board.run_command("user", "mute", "ada").stdout
    assert board.run_command("user", "show", "ada", "--json").json["muted"]
    board.run_command("user", "unmute", "ada")
    assert 'player-ban player=Ada reason="rude words"' in (
        board.run_command("user", "ban", "ada", "--reason", "rude words").stderr
    )
    assert get_player_statuses(board) == {"Ada": "banned"}
    assert "user unban" in board.run_command("user", "approve", "ada").stderr
    board.run_command("user", "unban", "ada")
    assert board.run_command("user", "rename", "ada", "ADA").stdout == "Ada is now ADA.\n"
    assert get_player_statuses(board) == {"ADA": "active"}
    expected_actions = ["add", "password", "mute", "unmute", "ban", "unban", "rename"]
    assert get_audit_actions(board) == [(f"user {verb}", "ADA") for verb in expected_actions]


def test_approve_with_unknown_handle_approves_no_player(board):
    for handle in ("Ada", "Bob"):
        board.write(add_player, board.clock(), handle, None, PlayerStatus.PENDING)
    assert board.run_command("user", "approve", "Ada", "Bobb").exit_code == 1
    assert list(get_player_statuses(board, "--status", "pending")) == ["Ada", "Bob"]
    assert board.run_command("status", "--json").json["awaiting_approval"] == 2
    board.run_command("user", "approve", "Ada", "Bob")
    assert get_player_statuses(board) == {"Ada": "active", "Bob": "active"}


@pytest.mark.parametrize(
    ("command", "stdin", "expected_error"),
    [
        ("user add ada --password-stdin", "long enough", "taken"),
        ("user add sysop --password-stdin", "long enough", "reserved"),
        ("user add Cy --password-stdin", "", "6 to 128"),
        ("user add Cy", "long enough", "--password-stdin"),
        ("user rename Ada BOB", "", "taken"),
        ("user rename Ada [X]Ada", "", "cannot contain ["),
        ("user show Adda", "", "Did you mean Ada?"),
        ("user show \udcff", "", "There is no player"),
        ("user ban Ada --reason \x1b[2J", "", "cannot show"),
        ("user delete Ada", "n\n", "Nothing was changed"),
        ("user delete Ada", "", "--yes"),
        ("user disqualify Ada 2027-03", "", "--yes"),
        ("user disqualify Ada 2026-03 --yes", "", "Did you mean 2027-03?"),
        ("kick Ada", "", "not on"),
        ("audit --player Bobb", "", "Did you mean Bob?"),
        ("scores treasure-trov", "", "Did you mean treasure-trove?"),
        ("scores treasure-trove --month 2027-02", "", "has no month 2027-02"),
        ("hand show 7", "", "None has been dealt"),
        ("month reset --yes", "", "nothing to reset"),
        ("invite revoke ABCD", "", "no open invitation"),
        ("ban add 192.0.2", "", "not an address"),
        ("ban add 0.0.0.0/0", "", "--yes"),
        ("news remove 3", "", "no news item 3"),
        ("feedback reply 3 Hello", "", "no note 3"),
        ("broadcast " + "x" * 241, "", "only 240 fit"),
    ],
)
def test_rejected_command_reports_cause_and_changes_nothing(board, command, stdin, expected_error):
    board.ensure_player("Ada")
    board.ensure_player("Bob")
    output = board.run_command(*command.split(" "), stdin=stdin)
    assert (output.exit_code, output.stdout) == (1, "")
    assert expected_error in output.stderr
    assert get_audit_actions(board) == []
    assert get_player_statuses(board) == {"Ada": "active", "Bob": "active"}


def test_remote_player_keeps_tag_on_rename_and_cannot_set_password(board):
    remote_board = board.write(add_board, board.clock(), "FAR")
    board.write(get_or_create_player, board.clock(), remote_board.id, "Rude")
    assert board.run_command("user", "rename", "[FAR]Rude", "Polite").exit_code == 0
    assert (
        board.write(get_or_create_player, board.clock(), remote_board.id, "Rude").handle
        == "[FAR]Polite"
    )
    result = board.run_command(
        "user", "password", "[FAR]Polite", "--password-stdin", stdin="a secret"
    )
    assert "their own board" in result.stderr


def test_handles_and_news_are_not_interpreted_as_markup_or_formulas(board):
    handles = ["=1+1", "<b>", '@a,"b"', "-2", ":smile:"]
    board.seed_month()
    for handle in handles:
        board.play_hand(handle, 100)
    board.run_command("news", "[bold]big[/bold] [/oops]")
    assert "[bold]big[/bold] [/oops]" in board.run_command("news").stdout
    assert "[bold]big[/bold] [/oops]" in board.run_command("audit").stdout
    for command in (("user", "list"), ("scores", TROVE), ("hand", "list")):
        stdout = board.run_command(*command).stdout
        assert all(handle in stdout for handle in handles)
    rows = csv.DictReader(io.StringIO(board.run_command("scores", TROVE, "--csv").stdout))
    assert [row["player"] for row in rows] == ["'=1+1", "<b>", '\'@a,"b"', "'-2", ":smile:"]


@pytest.mark.parametrize("delimiter", [",", ";", "|"])
def test_csv_has_no_formula_for_any_delimiter(board, delimiter):
    board.seed_month()
    for handle in ("x;=2+3", 'y;"=2+3', "z; @A1", "a,+1;-1", "b|=1", "Mary-Ann"):
        board.play_hand(handle, 100)
    stdout = board.run_command("scores", TROVE, "--csv").stdout
    cells = [cell for row in csv.reader(io.StringIO(stdout), delimiter=delimiter) for cell in row]
    assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))] == []
    assert "x;'=2+3" in stdout and ",Mary-Ann," in stdout


@pytest.mark.parametrize(
    "command",
    [
        "user list", "invite list", "ban list", "who", "news", "feedback", "hand list", "audit",
        "fairplay", "status", "config show", "config check", "scores triple-take",
    ],
)  # fmt: skip
def test_report_succeeds_on_empty_board(board, command):
    assert isinstance(board.run_command(*command.split(), "--json").json, list | dict)
    text_result = board.run_command(*command.split())
    assert (text_result.exit_code, text_result.stderr) == (0, "")
    assert text_result.stdout.strip()


def test_unencodable_handle_is_backslash_escaped(board):
    board.ensure_player("Zoë")
    command = [sys.executable, "-m", "doorserver", "--data-dir", board.data_dir, "user", "list"]
    stdout = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"Zo\\xeb" in stdout


def test_expired_or_revoked_invite_is_not_listed(board):
    board.update_settings(accounts={"signup": "invite"})
    expiring_invite = board.run_command(
        "invite", "create", "--for", "1h", "--uses", "3", "--json"
    ).json
    assert (expiring_invite["uses_left"], expiring_invite["expires"]) == (
        3,
        "2027-03-09T13:00:00+00:00",
    )
    code = board.run_command("invite", "create").stdout.strip()
    board.clock.advance_time(hours=1)
    assert [row["code"] for row in board.run_command("invite", "list", "--json").json] == [code]
    assert code not in board.run_command("audit").stdout
    assert f"Did you mean {code}?" in board.run_command("invite", "revoke", code[:-1]).stderr
    board.run_command("invite", "revoke", code.lower())
    assert board.run_command("invite", "list", "--json").json == []
