"""The door menu: fixed keys, categories, search, recent doors, art and mistakes in door files."""

import asyncio
import os
import re

import pytest

from doorserver.hosting.installer import add_door
from tests.support.hosting import (
    create_door_directory,
    enter_door,
    install_script_door,
    occupy_with_watchable_players,
    write_door_config,
    write_many_doors,
)
from tests.support.terminal import PASSWORD
from tests.support.transports import RawSocketClient


def install_named_door(board, code, **door_settings):
    """Install a door that prints its code, and exits on Enter."""
    install_script_door(board, f"echo Inside {code}.; read", code, **door_settings)


def add_link(board, code, **door_settings):
    link = {"name": code, "kind": "remote", "host": "127.0.0.1", "port": 1, "protocol": "telnet"}
    add_door(board.installation, code, link | door_settings)


def list_doors(board):
    return {row["code"]: row for row in board.run_command("hosted", "list", "--json").json}


def read_keys(board):
    return {code: row["key"] for code, row in list_doors(board).items()}


def test_keys_survive_adding_removing_and_editing_other_doors(multi_backend_board):
    board = multi_backend_board
    for code in ("zebra", "mule", "ant"):
        add_link(board, code)
    assert read_keys(board) == {"zebra": "1", "mule": "2", "ant": "3"}
    assert board.run_command("hosted", "remove", "mule", "--yes").exit_code == 0
    path = board.data_dir / "hosted" / "zebra.toml"
    text = path.read_text()
    path.write_text("broken")
    add_link(board, "bee", key="5")
    add_link(board, "cat")
    path.write_text(text)
    assert read_keys(board) == {"zebra": "1", "ant": "3", "bee": "5", "cat": "6"}
    path.write_text(text.replace('# key = ""', 'key = "z"'))
    assert read_keys(board) == {"zebra": "Z", "ant": "3", "bee": "5", "cat": "6"}


@pytest.mark.parametrize(("holder_key", "repeated_key"), [("L", "l"), ("", "2")])
def test_repeated_key_stays_with_its_holder_and_is_reported(board, holder_key, repeated_key):
    add_link(board, "first")
    add_link(board, "holder", key=holder_key)
    path = board.data_dir / "hosted" / "first.toml"
    path.write_text(path.read_text().replace('# key = ""', f'key = "{repeated_key}"'))
    line_number = path.read_text().splitlines().index(f'key = "{repeated_key}"') + 1
    assert read_keys(board) == {"first": "1", "holder": repeated_key.upper()}
    doors = list_doors(board)
    assert doors["holder"]["warnings"] == []
    [warning] = doors["first"]["warnings"]
    assert warning.startswith(f"{path}, line {line_number}: key ") and "holder" in warning


def test_unknown_board_and_missing_bulletin_are_reported_and_disable_nothing(board):
    directory = install_script_door(board, boards=["HOME", "HOEM"])
    (directory / "scores.ans").touch()
    path = board.data_dir / "hosted" / "echo.toml"
    table = '[[bulletins]]\ntitle = "News"\nfile = "{}"\n'
    path.write_text(path.read_text() + table.format("SCORES.ANS") + table.format("NEWS.TXT"))
    board_warning, bulletin_warning = list_doors(board)["echo"]["warnings"]
    assert board_warning.startswith(f"{path}, line 5: there is no board HOEM")
    assert bulletin_warning.startswith(f"{path}, line 11: the bulletin NEWS.TXT is missing")
    assert "NEWS.TXT" in board.run_command("hosted", "list").stdout

    async def enter_echo():
        async with board.seed_month().run_server() as server:
            await enter_door(await server.log_in("Ada"), "Say something")

    asyncio.run(enter_echo())


def test_unwritten_bulletin_is_reported_unless_profile_of_that_door_names_it(board):
    (board.data_dir / "profiles").mkdir()
    table = '[[bulletins]]\ntitle = "News"\nfile = "{}"\n'
    (board.data_dir / "profiles" / "moon.toml").write_text(
        'name = "Moon"\nkind = "dos"\ncommand = ["MOON.EXE"]\nmatch_files = ["MOON.EXE"]\n'
        + table.format("NEWS.TXT")
    )
    for code in ("moon", "mars"):
        directory = create_door_directory(board, code)
        (directory / f"{code}.exe").write_bytes(b"MZ")
        path = write_door_config(
            board, code, kind="dos", directory=str(directory), command=[f"{code}.exe"]
        )
        path.write_text(path.read_text() + table.format("news.txt") + table.format("NWES.TXT"))
    assert {
        code: re.findall(r"the bulletin (\S+) is missing", " ".join(door["warnings"]))
        for code, door in list_doors(board).items()
    } == {"moon": ["NWES.TXT"], "mars": ["news.txt", "NWES.TXT"]}


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("key", "Q"),
        ("key", "LORD"),
        ("key", "="),
        ("key", True),
        ("visibility", "secret"),
        ("min_level", 256),
        ("min_level", -1),
        ("boards", ["NOT A TAG"]),
        ("boards", [""]),
    ],
)
def test_invalid_setting_names_its_line_and_spares_other_doors(board, setting, value):
    install_script_door(board, code="good")
    install_script_door(board, code="bad", **{setting: value})
    doors = list_doors(board)
    assert f"bad.toml, line 5: {setting} cannot be" in doors["bad"]["problem"]
    assert (doors["bad"]["open"], doors["good"]["open"]) == (False, True)


async def test_letter_key_enters_at_once_and_replaces_paging_letter(server):
    write_many_doors(server.board, 50)
    install_named_door(server.board, "nethack", key="n")
    ada = await server.log_in("Ada")
    await ada.type_and_expect("d", "Page 1 of 2", "> next page", "P previous")
    await ada.type_and_expect(">", "Page 2 of 2", "Nethack")
    await ada.type_and_expect("p", "Page 1 of 2")
    await ada.type_and_expect("N", "Inside nethack.")


async def test_key_that_starts_another_waits_for_enter_but_click_does_not(server):
    for code, key in (("lord", "L"), ("lord2", "L2"), ("upward", "UP")):
        install_named_door(server.board, code, key=key)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("dl", "Key L: type the rest of it, or Enter for Lord.")
    await ada.type_and_expect("q", "details")
    for keys, code in (("l\r", "lord"), ("u\x7fl2", "lord2"), ("\x1b[Aup", "upward")):
        await ada.type_and_expect(keys, f"Inside {code}.")
        await ada.type_and_expect("q\r", "DOORS", "details")
    ada.click_text("L  Lord")
    await ada.expect_text("Inside lord.")


async def test_line_mode_client_selects_key_that_starts_another_with_one_line(server):
    install_named_door(server.board, "lord", key="L")
    install_named_door(server.board, "lord2", key="L2")
    server.board.ensure_player("Ada")
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.read_until(b"Handle:")
        await client.send(f"Ada\n{PASSWORD}\nd\n".encode())
        await client.read_until(b"Lord2")
        await client.send(b"l\n")
        await client.read_until(b"Inside lord.")


async def test_every_one_of_200_doors_is_on_exactly_one_page(server):
    write_many_doors(server.board, 200)
    ada = await server.log_in("Ada")
    page_count = int(re.search(r"Page 1 of (\d+)", await ada.type_and_expect("d", "previous"))[1])
    rows = []
    for page_number in range(1, page_count + 1):
        text = await ada.expect_text(f"Page {page_number} of", "previous")
        rows += re.findall(r"(\d+)  Game(\d+)", text)
        ada.type_keys("n")
    assert sorted((int(key), int(number)) for key, number in rows) == [
        (number, number) for number in range(1, 201)
    ]


async def test_search_and_category_narrow_menu_and_keep_keys(server):
    write_many_doors(server.board, 199)
    install_named_door(server.board, "cafe", name="Café Wars", category="space")
    ada = await server.log_in("Ada")
    await ada.type_and_expect("d*", "CATEGORIES", "51 doors")
    assert "Casino" not in await ada.type_and_expect("1", "Space · Page 1 of 2")
    await ada.type_and_expect("?", "Find:")
    await ada.type_and_expect("nothing\r", "No door matches.")
    await ada.type_and_expect("?", "Find:")
    assert "Game" not in await ada.type_and_expect("WARS cafe\r", "200  Café Wars")
    await ada.type_and_expect("=200", "Category", "Play")
    await ada.type_and_expect("p", "Inside cafe.")


async def test_edit_of_cached_door_file_applies_to_next_menu(server):
    write_many_doors(server.board, 1)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("d", "Game001")
    path = server.board.data_dir / "hosted" / "game001.toml"
    path.write_text(path.read_text().replace("Game001", "Renamed"))
    os.utime(path, (2, 2))
    await ada.type_and_expect("qd", "Renamed")


async def test_menu_shows_each_player_their_last_three_doors(server):
    for code in "abcd":
        install_named_door(server.board, code)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("d", "DOORS")
    for key in "31423":
        server.board.clock.advance_time(seconds=1)
        await ada.type_and_expect(key, "Inside")
        await ada.type_and_expect("q\r", "DOORS", "Last played")
    await ada.expect_text("Last played: C (3), B (2), D (4)")
    assert "Last played" not in await (await server.log_in("Bob")).type_and_expect("d", "details")


@pytest.mark.parametrize("row_count", [8, 20])
async def test_sysop_art_is_shown_in_lobby_menu_and_entrance(server, monkeypatch, row_count):
    monkeypatch.setattr("doorserver.screens.sysop_art.DISPLAY_SECONDS", 600)
    install_script_door(server.board)
    art_directory = server.board.data_dir / "art"
    art_directory.mkdir()
    for name in ("lobby", "doors", "echo"):
        (art_directory / f"{name}.ans").write_text(f"art of {name}\r\n" * row_count)
    server.board.ensure_player("Ada")
    ada = await server.connect_terminal()
    await ada.expect_text("Handle:")
    await ada.type_and_expect(f"Ada\r{PASSWORD}\r", "art of lobby")
    assert ("Goodbye" in ada.text) is (row_count == 8)
    await ada.type_and_expect("d", "art of doors")
    await ada.type_and_expect("1", "art of echo")
    await ada.type_and_expect("x", "Say something")
    await ada.type_and_expect("hi\r", "Heard <hi>")


@pytest.mark.parametrize("categories", [["Space"] * 8, ["Space"] * 5 + ["Words"] * 3])
async def test_descriptions_that_overflow_one_column_are_listed_in_two(server, categories):
    for number, category in enumerate(categories):
        description = f"Start{number} of a description that is long enough to wrap, end{number}."
        description += " And more." * (2 if number in (0, 7) else 0)
        install_named_door(server.board, f"d{number}", category=category, description=description)
    text = await (await server.log_in("Ada")).type_and_expect("d", "8 doors", "back")
    assert re.search(r"Start0 .* Start[45]", text)
    assert all(f"end{number}." in text for number in range(8))


async def test_long_name_on_narrow_screen_shortens_the_status_first(board):
    install_script_door(board, name="Twenty-four letters long", nodes=2)
    with occupy_with_watchable_players(board.seed_month(), "echo", ["Grace"], b""):
        async with board.run_server() as server:
            ada = await server.log_in("Ada")
            [caller] = server.connection_manager.calls
            caller.resize_window(40, 24)
            await ada.type_and_expect("d", "details")
            assert re.search("Twenty-four letters long +1 in", ada.text)
