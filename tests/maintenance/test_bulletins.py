import json
import os
import re
import stat

import pytest

from doorserver.maintenance import bulletins
from doorserver.maintenance.jobs import PACED_BULLETINS_JOB, JobCancelledError
from doorserver.terminal.ansi_art import parse_art
from doorserver.terminal.sauce import split_sauce
from tests.support.board import TRIPLES, TROVE
from tests.support.database import execute_sql

pytestmark = pytest.mark.lowest


def refresh_board_bulletins(board):
    return bulletins.write_stale_bulletins(board.installation, lambda: None)


def read_bulletin(board, name):
    return (board.data_dir / "bulletins" / f"{TROVE}-{name}").read_bytes()


def test_paced_job_stops_between_files_and_next_run_completes_them(board):
    board.seed_month().play_hand("Ada", 1000)
    html_path = board.data_dir / "bulletins" / f"{TROVE}-standings.html"

    def cancel_once_html_is_written(*_):
        if html_path.exists():
            raise JobCancelledError

    with pytest.raises(JobCancelledError):
        list(PACED_BULLETINS_JOB.run(board.installation, cancel_once_html_is_written))
    assert not html_path.with_suffix(".json").exists()
    assert refresh_board_bulletins(board) == 8
    assert b"Ada" in read_bulletin(board, "standings.json")


def test_all_formats_have_same_standings_and_public_mode_under_any_umask(board):
    board.seed_month().play_hand("Zoë", 25200)
    umask = os.umask(0o077)
    try:
        refresh_board_bulletins(board)
    finally:
        os.umask(umask)
    directory = board.data_dir / "bulletins"
    assert {path.name for path in directory.iterdir()} == {
        f"{game}-{kind}.{suffix}"
        for game in (TROVE, TRIPLES)
        for kind in ("standings", "champs", "last-month", "hall-of-fame")
        for suffix in ("ans", "asc", "html", "json")
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()} == {0o644}
    assert stat.S_IMODE(directory.stat().st_mode) == 0o755

    scores = board.run_command("scores", TROVE, "--json").json
    assert json.loads(read_bulletin(board, "standings.json")).items() >= scores.items()
    ansi = read_bulletin(board, "standings.ans")
    assert split_sauce(ansi)[1][:3] == ("Treasure Trove: Standings", "The Card Room", 80)
    assert b"Zo\x89" in ansi
    assert "» 1 Zoë 25,200 5,000 30,200" in " ".join(parse_art(ansi).text.split())
    plain = read_bulletin(board, "standings.asc").decode("ascii")
    assert "* 1 Zoe 25,200 5,000 30,200" in " ".join(plain.split())
    assert all(len(line) < 80 and line.isprintable() for line in plain.split("\r\n"))
    assert "<td>Zoë</td>" in read_bulletin(board, "standings.html").decode()


def test_markup_and_bbs_codes_in_names_are_escaped(board):
    board.update_settings(board={"name": "<i>@HANGUP@"})
    board.seed_month().play_hand("Ada", 1000)
    execute_sql(board, "UPDATE players SET handle = '<b>|CL @SYSOP@ \x1b[2J'")
    refresh_board_bulletins(board)
    for kind in ("standings", "champs"):
        page = read_bulletin(board, f"{kind}.html").decode()
        assert "&lt;b&gt;" in page
        assert "<b>" not in page
        assert "<i>" not in page
        for suffix in ("ans", "asc"):
            content = split_sauce(read_bulletin(board, f"{kind}.{suffix}"))[0]
            assert b"<b>!CL aSYSOPa ?[2J" in content
            assert b"@" not in content


def test_glyphs_in_names_are_never_written_as_control_bytes_or_bbs_codes(board):
    board.update_settings(board={"name": "♣ Den ►"})
    board.seed_month()
    for handle in ("♥♦♣♠►◄▲▼", "☺☻•◘○◙♂♀♪♫☼‼¶§▬↑↓→←⌂", "│CL ↕CL ║CL"):
        board.play_hand(handle, 1000)
    refresh_board_bulletins(board)
    for file_name in ("standings.ans", "standings.asc", "champs.ans", "champs.asc"):
        content = split_sauce(read_bulletin(board, file_name))[0].removesuffix(b"\x1a")
        assert b"C Den >" in content
        assert not re.search(rb"[\x00-\x1f\x7f|@]", re.sub(rb"\x1b\[[\d;]*m|\r\n", b"", content))
    assert b"HDCS><^v" in read_bulletin(board, "standings.ans")


def test_only_changed_bulletins_are_replaced_atomically(board):
    board.seed_month().play_hand("Ada", 2000)
    assert (refresh_board_bulletins(board), refresh_board_bulletins(board)) == (8, 0)
    old_content = read_bulletin(board, "standings.ans")
    with (board.data_dir / "bulletins" / f"{TROVE}-standings.ans").open("rb") as reader:
        board.play_hand("Bob", 100)
        assert refresh_board_bulletins(board) == 1
        assert reader.read() == old_content != read_bulletin(board, "standings.ans")
    (board.data_dir / "bulletins" / f"{TROVE}-champs.asc").unlink()
    assert refresh_board_bulletins(board) == 1
    assert board.run_command("user", "rename", "Ada", "Ida").exit_code == 0
    refresh_board_bulletins(board)
    assert b"Ida" in read_bulletin(board, "champs.asc")


def test_banked_day_is_excluded_until_its_date(board):
    board.seed_month().register_board().play_todays_hands("Ada")
    board.play_hand("Ada", 25200, day=10)
    refresh_board_bulletins(board)
    assert b"25,200" not in read_bulletin(board, "standings.asc") + read_bulletin(
        board, "champs.asc"
    )
    board.clock.advance_time(days=1)
    refresh_board_bulletins(board)
    assert b"25,200" in read_bulletin(board, "champs.asc")


def test_long_table_is_truncated_only_in_terminal_formats(board, monkeypatch):
    monkeypatch.setattr("doorserver.maintenance.bulletins.MAX_TERMINAL_ROWS", 3)
    board.seed_month()
    for number in range(5):
        board.take_hand(board.begin_call(f"P{number}"))
    refresh_board_bulletins(board)
    assert b"and 2 more" in read_bulletin(board, "standings.asc")
    assert read_bulletin(board, "standings.html").count(b"<td>P") == 5


async def test_server_shutdown_writes_final_bulletins(board):
    async with board.seed_month().run_server():
        board.play_hand("Ada", 1000)
    assert b"Ada" in read_bulletin(board, "standings.asc")
