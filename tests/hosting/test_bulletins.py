"""Reading hosted doors' bulletins, and showing them to callers."""

import os
import random
import socket
from contextlib import chdir

import pytest

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.hosting import bulletins
from doorserver.hosting.bulletins import BulletinError, read_bulletin
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.terminal import colours
from doorserver.terminal.ansi_art import MAX_ART_BYTES, draw_art
from doorserver.terminal.art_reflow import reflow_art
from tests.support.door_bulletins import HOSTILE_BULLETIN, RANKINGS, install_bulletin_door
from tests.support.terminal import PASSWORD


def read_art(board, index=0):
    door = load_door_catalog(board.installation.settings).doors["freight"]
    return read_bulletin(door, door.bulletins[index]).art


def read_error_message(board, index=0):
    with pytest.raises(BulletinError) as error:
        read_art(board, index)
    return str(error.value)


def bind_socket(path, _secret_path):
    with chdir(path.parent), socket.socket(socket.AF_UNIX) as unix_socket:
        unix_socket.bind(path.name)


@pytest.mark.parametrize(
    "create_entry",
    [
        lambda path, secret_path: path.symlink_to(secret_path),
        lambda path, secret_path: path.hardlink_to(secret_path),
        lambda path, _: path.symlink_to(path),
        lambda path, _: os.mkfifo(path),
        lambda path, _: path.mkdir(),
        bind_socket,
    ],
    ids=["symlink", "hard link", "loop", "fifo", "directory", "socket"],
)
def test_link_or_special_file_is_refused(board, tmp_path, create_entry):
    path = install_bulletin_door(board) / "scores.ans"
    path.unlink()
    (tmp_path / "secret").write_text("secret")
    create_entry(path, tmp_path / "secret")
    assert read_error_message(board) == bulletins.NOT_A_FILE_MESSAGE


def test_linked_parent_directory_is_refused(board, tmp_path):
    (tmp_path / "news.txt").write_text("secret")
    (install_bulletin_door(board) / "logs").symlink_to(tmp_path)
    assert read_error_message(board, 1) == bulletins.NOT_A_FILE_MESSAGE


def test_link_substituted_after_lookup_is_refused(board, tmp_path, monkeypatch):
    path = install_bulletin_door(board) / "scores.ans"
    (tmp_path / "secret").write_text("secret")
    find_entry_name = bulletins._find_entry_name

    def find_and_substitute(*arguments):
        name = find_entry_name(*arguments)
        path.unlink()
        path.symlink_to(tmp_path / "secret")
        return name

    monkeypatch.setattr(bulletins, "_find_entry_name", find_and_substitute)
    assert read_error_message(board) == bulletins.NOT_A_FILE_MESSAGE


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", bulletins.EMPTY_MESSAGE),
        (b"\x1b[2J\r\n", bulletins.EMPTY_MESSAGE),
        (RANKINGS + b"\x1b[1;3", bulletins.INCOMPLETE_MESSAGE),
        (b"x" * (MAX_ART_BYTES + 1), bulletins.TOO_LARGE_MESSAGE),
        (b"line\r\n" * 1001, bulletins.NOT_TEXT_MESSAGE),
        (b"\x1b[2Jpage" * 1001, bulletins.NOT_TEXT_MESSAGE),
        (b"\x1b[999999999Bx", bulletins.NOT_TEXT_MESSAGE),
        (b"\x89PNG\r\n", bulletins.NOT_TEXT_MESSAGE),
    ],
    ids=["empty", "blank", "half-written", "huge", "long", "pages", "cursor", "binary"],
)
def test_unusable_content_gives_one_sentence(board, data, expected):
    install_bulletin_door(board, data)
    assert read_error_message(board) == expected


def test_pattern_selects_newest_file_and_changes_are_seen(board):
    directory = install_bulletin_door(board) / "Logs"
    assert read_error_message(board, 1) == bulletins.MISSING_MESSAGE
    directory.mkdir()
    for name, modified_seconds in (("news.1", 2000), ("NEWS.2", 1000)):
        (directory / name).write_text(name)
        os.utime(directory / name, (0, modified_seconds))
    assert read_art(board, 1).text == "news.1"
    (directory / "news.1").write_text("latest")
    assert read_art(board, 1).text == "latest"


def test_cleared_screens_are_stacked(board):
    install_bulletin_door(board, b"\x1b[2JOne\x1b[2J\x1b[2;1HThree\x1b[HTwo\x1b[2J")
    assert read_art(board).text == "One\nTwo\nThree"


@pytest.mark.parametrize(
    ("data", "text", "ink"),
    [(b"`4Red `%white`.\r\n", "Red white", colours.RED), (b"It`s 2`4", "It`s 2`4", colours.GREY)],
)
def test_backtick_codes_are_colours_only_if_one_starts_a_line(board, data, text, ink):
    install_bulletin_door(board, data)
    art = read_art(board)
    assert (art.text, art.rows[0][1][0]) == (text, ink)


def test_reflow_keeps_table_aligned():
    *_, heading, first_row, second_row = reflow_art(draw_art(RANKINGS), 39).text.splitlines()
    assert heading.index("Ship") == first_row.index("Clipper") == second_row.index("Raft")


def test_reflow_wraps_wide_table_at_same_column_and_keeps_title_centred():
    rows = [
        f"{'Title':^80}".rstrip(),
        "Name        Level     Ship",
        "Zorba Bold      1     Clipper",
    ]
    assert reflow_art(draw_art("\r\n".join(rows).encode()), 19).text.splitlines() == [
        "       Title",
        "Name       Level",
        "  Ship",
        "Zorba Bold     1",
        "  Clipper",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_reflow_fits_width_and_keeps_every_letter_and_digit(seed):
    rng = random.Random(seed)
    words = ["1,000,000", "Zorba", "x" * 50, " ", " " * 9, "─" * 20, "....", "\r\n", "\x1b[44m"]
    art = draw_art("".join(rng.choices(words, k=400)).encode("cp437"))
    reflowed = reflow_art(art, 39)
    assert {len(part) for row in reflowed.rows for part in row} == {reflowed.width}
    assert reflowed.width <= 39
    assert [*filter(str.isalnum, reflowed.text)] == [*filter(str.isalnum, art.text)]


@pytest.mark.parametrize(
    ("presentation", "expected"),
    [
        ("wide", "Zorba the Bold              1,250,000          Clipper"),
        ("narrow", "1,250,000"),
        ("words", "Zorba the Bold, 1,250,000, Clipper."),
    ],
)
async def test_entrance_opens_bulletins_in_each_presentation(server, presentation, expected):
    board = server.board
    install_bulletin_door(board, RANKINGS + b"Filler\r\n" * 17 + b"Last line\r\n")
    board.write(
        save_preferences, board.ensure_player("Ada"), Preferences(presentation=presentation)
    )
    terminal = await server.connect_terminal()
    await terminal.type_and_expect(f"Ada\r{PASSWORD}\r", "LOBBY")
    await terminal.type_and_expect("d=1", "Rankings")
    await terminal.type_and_expect("1", expected, "Page 1 of 2")
    await terminal.type_and_expect("n", "Last line")
    await terminal.type_and_expect("b", "has not written this")
    await terminal.type_and_expect("q", "Status")


async def test_hostile_bulletin_sends_caller_none_of_its_codes(server):
    install_bulletin_door(server.board, HOSTILE_BULLETIN)
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("d=1", "Rankings")
    offset = len(terminal.received)
    await terminal.type_and_expect("1", "Before", "After")
    for code in (b"\x1b]", b"\x1b[6n", b"\x1b[c", b"1049", b"\x1b[5i", b"\x1bc", b"\x05", b"\x18"):
        assert code not in terminal.received[offset:]
