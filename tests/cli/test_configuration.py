import os
import tomllib

import pytest

from doorserver.admin.configuration import EXAMPLE_SETTINGS_PATH
from doorserver.utils.bundled import get_bundled_path
from doorserver.utils.errors import RequestError

pytestmark = pytest.mark.lowest


@pytest.fixture
def settings_path(board):
    path = board.data_dir / "doorserver.toml"
    path.unlink()
    return path


def test_init_writes_answers_into_annotated_example(board, settings_path):
    name = 'Café "Q" \\ BBS'
    answers = f"{name}\r\n\nEurope/Paris\napproval\ny\nAda\n"
    assert board.run_command("init", "--telnet-port", "2424", stdin=answers).exit_code == 0
    text = settings_path.read_text(encoding="utf-8")
    assert {section: table for section, table in tomllib.loads(text).items() if table} == {
        "board": {"name": name, "contact": "", "timezone": "Europe/Paris"},
        "telnet": {"host": "0.0.0.0", "port": 2424},
        "web": {"host": "0.0.0.0"},
        "accounts": {"signup": "approval"},
    }
    example_lines = get_bundled_path(EXAMPLE_SETTINGS_PATH).read_text(encoding="utf-8").splitlines()
    assert {line for line in example_lines if line.startswith("# ")} <= set(text.splitlines())
    assert os.name != "posix" or settings_path.stat().st_mode & 0o777 == 0o600
    assert board.run_command("status", "--json").json["registered"] == {"bbs": name, "sysop": "Ada"}
    assert board.run_command("config", "check").exit_code == 0


def test_init_with_yes_binds_loopback_and_never_overwrites(board, settings_path):
    assert board.run_command("init", "--yes", "--name", "First").stderr == ""
    assert board.run_command("config", "show", "--json").json["telnet"]["host"] == "127.0.0.1"
    original_content = settings_path.read_bytes()
    assert "not overwritten" in board.run_command("init", "--yes", "--name", "Second").stderr
    assert settings_path.read_bytes() == original_content


@pytest.mark.parametrize(
    ("options", "stdin", "expected_error"),
    [
        (["--timezone", "Europe/Londn"], "", "Did you mean Europe/London?"),
        (["--name", "two\nlines"], "", "control characters"),
        (["--telnet-port", "70000"], "", "telnet.port"),
        (["--telnet-port", "8023"], "", "both 8023"),
        (["--sysop", "x" * 41], "", "only 40 fit"),
        ([], "\n\n\naproval\n", "Did you mean approval?"),
    ],
)
def test_init_with_invalid_answer_writes_no_file(
    board, settings_path, options, stdin, expected_error
):
    output = board.run_command("init", *options, stdin=stdin)
    assert output.exit_code == 1
    assert expected_error in output.stderr and "DOORSERVER" not in output.stderr
    assert not settings_path.exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://door:hunter2@localhost/door",
        "postgresql://door:a@hunter2@localhost/door",
        "postgresql://localhost/door?password=hunter2&sslpassword=hunter2",
        "host=localhost password=hunter2",
    ],
)
def test_config_show_redacts_database_password(board, url):
    board.update_settings(database={"url": url})
    for options in ((), ("--json",)):
        output = board.run_command("config", "show", *options)
        assert output.exit_code == 0
        assert "hunter2" not in output.stdout + output.stderr


def test_config_show_output_round_trips(board, monkeypatch):
    board.update_settings(**{"tournament.triple-take": {"hands_per_day": 1}})
    monkeypatch.setenv("DOORSERVER_TELNET__PORT", "2424")
    effective_settings = board.run_command("config", "show", "--json").json
    assert effective_settings["telnet"]["port"] == 2424
    assert effective_settings["tournament"]["triple-take"]["hands_per_day"] == 1
    (board.data_dir / "doorserver.toml").write_text(board.run_command("config", "show").stdout)
    monkeypatch.delenv("DOORSERVER_TELNET__PORT")
    assert board.run_command("config", "show", "--json").json == effective_settings


def test_config_check_reports_error_and_creates_no_files(board):
    assert board.run_command("config", "check", "--json").json["ok"]
    assert [path.name for path in board.data_dir.iterdir()] == ["doorserver.toml"]
    board.update_settings(database={"url": "mysql://localhost/door"})
    assert "A database URL is" in board.run_command("config", "check").stderr
    board.update_settings(telnet={"prot": 23})
    assert "Did you mean telnet.port?" in board.run_command("config", "check").stderr


def test_config_check_reports_invalid_tls_certificate(board):
    board.update_settings(tls={"enabled": True})
    assert "certificate.pem, which cannot be read" in board.run_command("config", "check").stderr
    for name in ("certificate.pem", "key.pem"):
        (board.data_dir / name).write_text("not PEM")
    output = board.run_command("config", "check", "--json")
    assert (output.exit_code, output.stdout) == (1, "")
    assert "holds no certificate" in output.stderr


@pytest.mark.parametrize(
    ("tables", "expected_error"),
    [
        ({"telnet": {"enabled": False}}, "Every listener is turned off"),
        ({"telnet": {"proxy_protocol": True}}, "telnet.proxy_protocol is on"),
        ({"telnet": {"port": 2424}, "web": {"enabled": True, "port": 2424}}, "both 2424"),
    ],
)
async def test_config_check_and_serve_reject_same_settings(board, tables, expected_error):
    board.update_settings(**tables)
    result = board.run_command("config", "check")
    assert (result.exit_code, expected_error in result.stderr) == (1, True)
    with pytest.raises(RequestError, match=expected_error):
        async with board.seed_month().run_server():
            pass


def test_registration_normalizes_combining_accents(board, settings_path):
    assert (
        board.run_command(
            "init", "--yes", "--name", "Cafe\u0301", "--sysop", "Jose\u0301"
        ).exit_code
        == 0
    )
    assert board.run_command("status", "--json").json["registered"] == {
        "bbs": "Café",
        "sysop": "José",
    }
    assert "Zoë" in board.run_command("register", "--bbs", "Den", "--sysop", "Zoe\u0308").stdout
