"""`hosted add` on archives of every supported form, and on doors that have no profile."""

import io
import os
import shutil
import tarfile
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings, strategies as st

from doorserver.cli.door_wizard import DoorWizard
from doorserver.hosting import archives
from doorserver.hosting.archives import normalize_member_path
from doorserver.utils.errors import RequestError
from tests.support.door_archives import (
    DOS_PROGRAM,
    FILE_TIME,
    SHELL_PROGRAM,
    add_archive,
    build_arj,
    build_lzh,
    build_zip,
    install_archive,
    list_installed_files,
)
from tests.support.external_programs import require_program

DOOR_FILES = {"GAME.EXE": DOS_PROGRAM, "EMPTY.DAT": b"", "DATA\\MAP.DAT": b"the map"}
DOOR_ZIP = build_zip(DOOR_FILES)


def build_tar(files, links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar_file:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar_file.addfile(entry, io.BytesIO(data))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type = tarfile.SYMTYPE
            entry.linkname = target
            tar_file.addfile(entry)
    return buffer.getvalue()


def require_seven_zip():
    """Require 7-Zip, which is `7zz` in Debian 12 and `7z` in Debian 13."""
    return shutil.which("7zz") or require_program("7z")


def nest_in_zips(archive_bytes, level_count):
    for level in range(level_count):
        archive_bytes = build_zip({f"LEVEL{level}.ZIP": archive_bytes})
    return archive_bytes


def assert_door_files_extracted(board, door):
    assert door.command == ("GAME.EXE",)
    map_path = door.directory / "DATA" / "MAP.DAT"
    assert map_path.read_bytes() == b"the map"
    assert (door.directory / "GAME.EXE").read_bytes() == DOS_PROGRAM
    timezone = ZoneInfo(board.installation.settings.board.timezone)
    assert map_path.stat().st_mtime == datetime(*FILE_TIME, tzinfo=timezone).timestamp()
    assert list_installed_files(board) == ["new", "new.toml"]


@pytest.mark.parametrize(
    "archive_bytes",
    [
        pytest.param(DOOR_ZIP, id="backslashes"),
        pytest.param(DOS_PROGRAM + DOOR_ZIP, id="self-extracting"),
        pytest.param(nest_in_zips(DOOR_ZIP, 3), id="nested"),
        pytest.param(
            build_zip({"PACKED.EXE": DOS_PROGRAM + DOOR_ZIP, "INSTALL.BAT": "packed"}),
            id="nested-self-extracting",
        ),
        pytest.param(
            build_zip({f"C:\\GAME\\{name}": data for name, data in DOOR_FILES.items()}),
            id="drive-letter",
        ),
        pytest.param(
            build_zip({"game\\": "", "game\\GAME.ZIP": DOOR_ZIP, "__MACOSX/._game": ""}),
            id="nested-in-subdirectory",
        ),
    ],
)
def test_zip_is_extracted_with_directories_and_dates(board, archive_bytes):
    assert_door_files_extracted(board, install_archive(board, archive_bytes))


@pytest.mark.parametrize("build_archive", [build_arj, build_lzh])
def test_arj_or_lzh_is_extracted_with_seven_zip(board, build_archive):
    require_seven_zip()
    assert_door_files_extracted(board, install_archive(board, build_archive(DOOR_FILES)))


@pytest.mark.parametrize("build_archive", [build_arj, build_lzh])
def test_corrupt_arj_or_lzh_is_rejected(board, build_archive):
    require_seven_zip()
    result = add_archive(board, build_archive(DOOR_FILES).replace(b"the map", b"the mop"))
    assert "it is corrupt" in result.stderr
    assert list_installed_files(board) == []


@pytest.mark.parametrize(
    "archive_bytes",
    [
        pytest.param(build_arj(DOOR_FILES), id="arj"),
        pytest.param(build_lzh(DOOR_FILES), id="lzh"),
        pytest.param(DOOR_ZIP.replace(b"\x14\0\0\0\x08", b"\x14\0\0\0\x06"), id="imploded-zip"),
    ],
)
def test_missing_seven_zip_error_names_package(board, monkeypatch, archive_bytes):
    monkeypatch.setenv("PATH", "")
    assert "needs the 7zip package" in add_archive(board, archive_bytes).stderr
    assert list_installed_files(board) == []


def test_native_programs_become_executable_and_data_does_not(board):
    files = {"game": SHELL_PROGRAM, "bin\\tool": b"\x7fELF", "data": b"text"}
    door = install_archive(board, build_zip(files))
    assert door.command == ("./game", "{drop_file}")
    modes = [
        (door.directory / name).stat().st_mode & 0o100 for name in ("game", "bin/tool", "data")
    ]
    assert modes == [0o100, 0o100, 0]


def test_tar_link_is_extracted_as_copy(board):
    files = {"./door/game": SHELL_PROGRAM, "./door/lib.1": b"library"}
    door = install_archive(board, build_tar(files, {"./door/lib": "lib.1"}))
    assert not (door.directory / "lib").is_symlink()
    assert (door.directory / "lib").read_bytes() == b"library"


def test_archive_beside_door_program_is_not_extracted(board):
    door = install_archive(board, build_zip({"MAIN.EXE": DOS_PROGRAM, "ADDON.ZIP": DOOR_ZIP}))
    assert {path.name for path in door.directory.iterdir()} == {"ADDON.ZIP", "MAIN.EXE"}


@pytest.mark.parametrize(
    ("archive_bytes", "expected_error"),
    [
        (b"", "not a complete zip, tar, ARJ or LZH archive"),
        (DOOR_ZIP[:-30], "not a complete zip, tar, ARJ or LZH archive"),
        (DOOR_ZIP.replace(b"\x14\0\0\0\x08", b"\x14\0\1\0\x08"), "it is encrypted"),
        (build_zip({"GAME.EXE": "MZ", "..\\OUT.TXT": ""}), "outside the door's directory"),
        (build_zip({"GAME.EXE": "MZ", "x" * 2550: ""}), "File name too long"),
        (build_zip({"a/" * 33 + "GAME.EXE": "MZ"}), "more than 32 directories deep"),
        (build_zip({"BIG.DAT": bytes(10 << 20)}), "more than 1 MiB or 9 files"),
        (build_zip({f"{number}.DAT": "" for number in range(50)}), "more than 1 MiB or 9 files"),
        (
            build_zip({f"{name}.ZIP": build_zip({name: bytes(600_000)}) for name in "AB"}),
            "The inner archive 'B.ZIP' cannot be unpacked: it contains more than 1 MiB",
        ),
        (nest_in_zips(DOOR_ZIP, 4), "nested more than 3 deep"),
        (build_tar({"game": SHELL_PROGRAM}, {"link": "../absent"}), "links to a file outside it"),
        (build_zip({"README.TXT": "No program here"}), "contains no DOS or Linux program"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archive_is_rejected_and_leaves_nothing(
    board, monkeypatch, archive_bytes, expected_error
):
    monkeypatch.setattr(archives, "MAX_UNPACKED_MIB", 1)
    monkeypatch.setattr(archives, "MAX_UNPACKED_FILE_COUNT", 9)
    result = add_archive(board, archive_bytes)
    assert result.exit_code == 1
    assert expected_error in result.stderr
    assert list_installed_files(board) == []


def test_zip_with_wrong_checksum_is_rejected_and_leaves_nothing(board):
    checksum = DOOR_ZIP[14:18]
    result = add_archive(board, DOOR_ZIP.replace(checksum, bytes(4)))
    assert "Bad CRC-32 for file 'GAME.EXE'" in result.stderr
    assert list_installed_files(board) == []


def test_interrupt_at_prompt_leaves_nothing(board, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(DoorWizard, "_read_answer", interrupt)
    assert add_archive(board, DOOR_ZIP).exit_code != 0
    assert list_installed_files(board) == []


def test_existing_directory_is_not_overwritten(board):
    saved_game = board.data_dir / "hosted" / "new" / "PLAYER.DAT"
    saved_game.parent.mkdir(parents=True)
    saved_game.write_text("level 12")
    assert "exists already" in add_archive(board, DOOR_ZIP).stderr
    assert saved_game.read_text() == "level 12"


@pytest.mark.parametrize(
    ("description", "expected_name"),
    [
        ("-= Moon Miners 4.07 =-\r\nDig!", "Moon Miners"),
        ("┌───* Moonville v3.0 *───┐\r\n│ Dig │", "Moonville"),
        ("==========\r\n   Pick & Shovel Version 1.18\r\n", "Pick & Shovel"),
        ("\x1b[1;33mMoon Miners II\x1b[0m  [BBS door]", "Moon Miners II"),
        ("The Extremely Long Saga Of The Moon Miners", "The Extremely Long Saga Of The"),
        ("░▒▓█ 1.0 █▓▒░", "New"),
    ],
)
def test_name_is_read_from_file_id_diz(board, description, expected_name):
    files = {"GAME.EXE": DOS_PROGRAM, "file_id.diz": description.encode("cp437")}
    assert install_archive(board, build_zip(files)).name == expected_name


def test_drop_file_is_guessed_from_documentation(board):
    files = {"GAME.EXE": DOS_PROGRAM, "SYSOP.DOC": "It reads only Dorinfox.def."}
    assert install_archive(board, build_zip(files)).drop_file == "DORINFO1.DEF"


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "C:", "a", "B.DAT", " ", "é"])).map("".join))
def test_member_path_is_rejected_or_stays_inside_directory(name):
    try:
        path = Path("/door") / normalize_member_path(name)
    except RequestError:
        assert ".." in name or len(name) > archives.MAX_PATH_DEPTH
    else:
        assert Path(os.path.normpath(path)).is_relative_to("/door")
        assert "\\" not in str(path)
