"""Oversized and pathological files are refused with a message that states the limit."""

import os

import pytest

from doorserver.hosting.door_loader import get_hosted_directory
from doorserver.services.certificate import load_certificate
from doorserver.settings.loader import MAX_KEY_PARTS, parse_toml
from doorserver.terminal.ansi_art import MAX_CONSECUTIVE_MARKS, parse_art
from doorserver.utils.errors import RequestError

DEEP_KEY = "a." * 20_000 + "a"


def create_huge_file(path):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.truncate(path, 2**31)
    return path


def test_huge_settings_file_is_refused(board):
    path = create_huge_file(board.data_dir / "doorserver.toml")
    exit_code, _, stderr = board.run_command("config", "check")
    assert (exit_code, f"{path} is too large: the limit is 64 KiB." in stderr) == (1, True)


def test_huge_door_file_is_refused(board):
    create_huge_file(get_hosted_directory(board.installation.settings) / "lord.toml")
    _, stdout, stderr = board.run_command("hosted", "list")
    assert "lord.toml is too large: the limit is 64 KiB." in stdout + stderr


def test_huge_export_file_is_refused(board, tmp_path):
    path = create_huge_file(tmp_path / "export.json")
    exit_code, _, stderr = board.run_command("deals", "verify", path)
    assert (exit_code, "the limit is 8,192 KiB." in stderr) == (1, True)


def test_huge_certificate_file_is_refused(tmp_path):
    path = create_huge_file(tmp_path / "certificate.pem")
    with pytest.raises(RequestError, match="the limit is 256 KiB"):
        load_certificate(path, path)


def test_endless_password_line_is_refused(board):
    result = board.run_command("user", "add", "Ada", "--password-stdin", stdin="x" * 5000)
    assert (result.exit_code, "longer than 4,096 characters" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "template", ["{} = 1", "[{}]", " [[ {} ]]", "x = {{{} = 1}}", "x = {{y = 1, {} = 1}}"]
)
@pytest.mark.parametrize("key", [DEEP_KEY, '"a\\"" . \'b\'.' * 2000 + "c"], ids=["bare", "quoted"])
def test_deeply_dotted_key_is_refused_with_line_number(tmp_path, template, key):
    with pytest.raises(RequestError, match="key on line 2 has more than 16 dotted parts"):
        parse_toml("# A comment.\n" + template.format(key), tmp_path)


def test_key_at_limit_and_dotted_values_are_parsed(tmp_path):
    key = ".".join("a" * MAX_KEY_PARTS)
    tables = parse_toml(f'{key} = 1\nhosts = ["{DEEP_KEY}", "{DEEP_KEY}"]', tmp_path)
    assert tables["hosts"] == [DEEP_KEY, DEEP_KEY]


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73"])
def test_art_with_long_run_of_combining_marks_is_refused(marks):
    with pytest.raises(RequestError, match="more than 30 combining marks"):
        parse_art(f"e{marks * 50_000}".encode())


def test_art_with_combining_marks_at_limit_is_parsed():
    text = "e" + "\u0301" * MAX_CONSECUTIVE_MARKS
    assert parse_art((text * 2).encode()).text.strip() == "éé"
