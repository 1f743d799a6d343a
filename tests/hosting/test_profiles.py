"""Door profiles: recognition, install steps, validation and `hosted profiles`."""

import subprocess

import pytest

from doorserver.hosting import scripted_run
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.door_profiles import SHIPPED_PROFILE_DIRECTORY
from tests.support.door_archives import (
    DOS_PROGRAM,
    SHELL_PROGRAM,
    add_archive,
    build_zip,
    install_archive,
    list_installed_files,
    write_profile,
)
from tests.support.external_programs import require_program

DOS_PROFILE = """\
name = "Moon Miners"
kind = "dos"
match_files = ["MOON.EXE", "MOON.CFG"]
command = ["MOON.EXE {node}"]
"""
NATIVE_PROFILE = """\
name = "Moon Miners"
kind = "native"
match_files = ["moon"]
command = ["./moon"]
"""
PACKAGE_PROFILE = 'name = "Cat"\nkind = "native"\npackage = "coreutils"\ncommand = ["cat"]\n'
DOS_FILES = {"moon.exe": DOS_PROGRAM, "moon.cfg": b"Name Sample\r\nPort 2\r\n"}
DOS_ZIP = build_zip(DOS_FILES)
NATIVE_ZIP = build_zip({"moon": SHELL_PROGRAM})


def test_profile_settings_are_written_to_door_file(board):
    write_profile(
        board,
        DOS_PROFILE
        + """
        description = "Dig."
        category = "Strategy"
        drop_file = "CHAIN.TXT"
        cycles = 9000
        nightly = ["MOON.EXE /MAINT"]
        reset = ['del DATA\\*.DAT']
        [[bulletins]]
        title = "Rankings"
        file = 'OUT\\SCORES.ANS'
        """,
    )
    door = install_archive(board, DOS_ZIP)
    assert (door.name, door.description, door.category) == ("Moon Miners", "Dig.", "Strategy")
    assert (door.command, door.drop_file, door.cycles) == (("MOON.EXE {node}",), "CHAIN.TXT", 9000)
    assert (door.nightly, door.reset) == (("MOON.EXE /MAINT",), ("del DATA\\*.DAT",))
    assert [(item.title, item.file) for item in door.bulletins] == [("Rankings", "OUT/SCORES.ANS")]


def test_profile_environment_is_written_as_valid_toml(board):
    write_profile(board, NATIVE_PROFILE + 'environment = { MODE = "a \\"b\\"", NODE = "{node}" }')
    assert install_archive(board, NATIVE_ZIP).environment == {"MODE": 'a "b"', "NODE": "{node}"}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"moon.exe": DOS_PROGRAM}, []),
        (DOS_FILES | {"moon.exe": SHELL_PROGRAM}, []),
        (DOS_FILES, ["--no-profile"]),
    ],
)
def test_profile_is_not_applied_to_other_door_or_with_no_profile_option(board, files, options):
    write_profile(board, DOS_PROFILE)
    assert install_archive(board, build_zip(files), *options).name == "New"


def test_sysop_profile_takes_precedence_over_shipped_profile(board):
    write_profile(board, DOS_PROFILE.replace('"MOON.EXE", "MOON.CFG"', '"LORD.EXE"'))
    archive = build_zip({"LORD.EXE": DOS_PROGRAM, "LORDCFG.EXE": DOS_PROGRAM})
    assert install_archive(board, archive).name == "Moon Miners"


@pytest.mark.parametrize(("emulator", "expected_nodes"), [("dosbox-x", 3), ("dosbox", 1)])
def test_node_files_are_written_and_dos_nodes_need_file_locking(board, emulator, expected_nodes):
    steps = """
        nodes = 3
        [[install]]
        write = "NODE{node}.DAT"
        lines = ["BBS {board_name}", "NODE {node}"]
        """
    write_profile(board, f"{DOS_PROFILE}emulator = '{emulator}'{steps}")
    door = install_archive(board, build_zip(DOS_FILES | {"node2.dat": b"for another BBS"}))
    assert door.nodes == expected_nodes
    node_files = sorted(path.name for path in door.directory.glob("[Nn]*"))
    assert node_files == ["NODE1.DAT", "NODE3.DAT", "node2.dat"]
    board_name = board.installation.settings.board.name
    assert (door.directory / "node2.dat").read_bytes() == f"BBS {board_name}\r\nNODE 2\r\n".encode()


@pytest.mark.parametrize(("node_count", "expected_emulator"), [(3, "dosbox-x"), (1, "auto")])
def test_dos_door_with_several_nodes_is_pinned_to_dosbox_x(board, node_count, expected_emulator):
    require_program("dosbox-x")
    write_profile(board, f"{DOS_PROFILE}nodes = {node_count}")
    door = install_archive(board, DOS_ZIP)
    assert (door.nodes, door.emulator) == (node_count, expected_emulator)


@pytest.mark.parametrize(
    ("step", "path", "expected_contents"),
    [
        (
            "edit = 'MOON.CFG'\nreplace_lines = { port = 'Drop D:\\1' }",
            "moon.cfg",
            b"Name Sample\r\nDrop D:\\1\r\n",
        ),
        (
            'patch = "MOON.CFG"\noffset = 5\ntext = "\\u0002ab"',
            "moon.cfg",
            b"Name \2abple\r\nPort 2\r\n",
        ),
        (
            "patch = 'MOON.CFG'\noffset = 0\ntext = 'G'\nif_size = 21",
            "moon.cfg",
            b"Game Sample\r\nPort 2\r\n",
        ),
        (
            "patch = 'MOON.CFG'\noffset = 0\ntext = 'G'\nif_size = 22",
            "moon.cfg",
            DOS_FILES["moon.cfg"],
        ),
        (
            "patch = 'ABSENT'\noffset = 0\ntext = 'G'\nif_size = 21",
            "moon.cfg",
            DOS_FILES["moon.cfg"],
        ),
        ("copy_from = 'MOON.CFG'\nto = 'DATA\\1.CFG'", "DATA/1.CFG", DOS_FILES["moon.cfg"]),
        ("unpack = 'SAMPLES.ZIP'", "MAP.DAT", b"map"),
        ("unpack = 'SAMPLES.ZIP'\nif_exists = 'SAMPLES.ZIP'", "MAP.DAT", b"map"),
        ("write = 'MOON.CFG'\nif_exists = 'ABSENT'", "moon.cfg", DOS_FILES["moon.cfg"]),
        ("unpack = 'SAMPLES.ZIP'\nto = 'DATA'", "DATA/MAP.DAT", b"map"),
        ("write = 'MOON.CFG'\nunless_exists = 'MOON.CFG'", "moon.cfg", DOS_FILES["moon.cfg"]),
    ],
)
def test_install_step_produces_expected_file(board, step, path, expected_contents):
    write_profile(board, f"{DOS_PROFILE}[[install]]\n{step}")
    files = DOS_FILES | {"samples.zip": build_zip({"MAP.DAT": b"map"})}
    assert (install_archive(board, build_zip(files)).directory / path).read_bytes() == (
        expected_contents
    )


def test_native_run_step_answers_prompts_in_order(board):
    require_program("bwrap")
    steps = """
        [[install]]
        run = ["sh", "-c", "echo Size?; read size; echo Sure?; read sure; echo $size$sure > world"]
        responses = [["Size?", "9\\r"], ["Sure?", "y\\r"]]
        """
    write_profile(board, NATIVE_PROFILE + steps)
    assert (install_archive(board, NATIVE_ZIP).directory / "world").read_text() == "9y\n"


def test_dos_run_step_answers_prompt_on_dos_screen(board):
    require_program("bwrap")
    require_program("dosbox")
    steps = """
        [[install]]
        run = ["echo Ready to create", "pause", "mkdir WORLD"]
        responses = [["Ready to create", "y"]]
        unless_exists = "WORLD"
        """
    write_profile(board, DOS_PROFILE + steps)
    assert (install_archive(board, DOS_ZIP).directory / "WORLD").is_dir()


@pytest.mark.parametrize(
    ("step", "expected_error"),
    [
        ("copy_from = 'absent'\nto = 'x'", "The door has no file absent"),
        ("edit = 'moon'\nreplace_lines = { Port = '' }", "no line that starts with 'Port'"),
        ("patch = 'moon'\noffset = 999\ntext = 'x'", "the patch ends at 1,000"),
        ("patch = 'tool'\noffset = 4\ntext = 'x'", "tool is a program"),
        ("write = 'MOON.EXE'", "MOON.EXE is a program"),
        ("run = ['sh', '-c', 'echo No map; exit 3']", "status 3"),
        ("run = ['echo', 'Bye']\nresponses = [['Sure?', 'y']]", "never showed the prompt 'Sure?'"),
        ("run = ['true']\nunless_exists = 'world'", "did not create world"),
        ("run = ['sleep', '99']", "did not exit within 0.5 seconds"),
        ("run = ['ln', '-s', 'moon', 'x']\n[[install]]\nwrite = 'x'", "x is a symbolic link"),
    ],
)
def test_failed_install_step_reports_cause_and_leaves_nothing(
    board, monkeypatch, step, expected_error
):
    require_program("bwrap")
    if "sleep" in step:
        monkeypatch.setattr(scripted_run, "COMMAND_TIMEOUT_SECONDS", 0.5)
    write_profile(board, f"{NATIVE_PROFILE}[[install]]\n{step}")
    result = add_archive(board, build_zip({"moon": SHELL_PROGRAM, "tool": b"\x7fELF code"}))
    assert result.exit_code == 1
    assert expected_error in result.stderr
    assert list_installed_files(board) == []


def test_recognized_directory_is_copied_and_left_unchanged(board, tmp_path):
    write_profile(board, f"{DOS_PROFILE}[[install]]\nwrite = 'MOON.CFG'\nlines = ['ours']")
    source = tmp_path / "bbs" / "moon"
    source.mkdir(parents=True)
    for name, data in (DOS_FILES | {"player.dat": b"level 12"}).items():
        (source / name).write_bytes(data)
    assert board.run_command("hosted", "add", "new", source, "--yes").exit_code == 0
    directory = board.data_dir / "hosted" / "new"
    assert (directory / "player.dat").read_bytes() == b"level 12"
    assert (directory / "moon.cfg").read_bytes() == b"ours\r\n"
    assert (source / "moon.cfg").read_bytes() == DOS_FILES["moon.cfg"]


def test_directory_with_link_to_outside_file_is_refused(board, tmp_path):
    write_profile(board, DOS_PROFILE)
    source = tmp_path / "moon"
    source.mkdir()
    for name, data in DOS_FILES.items():
        (source / name).write_bytes(data)
    (source / "news.txt").symlink_to(board.data_dir / "doorserver.toml")
    result = board.run_command("hosted", "add", "new", source, "--yes")
    assert (result.exit_code, "news.txt is a link that leads outside it" in result.stderr) == (
        1,
        True,
    )
    assert list_installed_files(board) == []


@pytest.mark.parametrize("is_package", [False, True])
def test_removed_door_is_added_again_with_its_saved_games(board, is_package):
    if is_package:
        write_profile(board, PACKAGE_PROFILE, "new")
        assert board.run_command("hosted", "add", "new", "--yes").exit_code == 0
    else:
        write_profile(board, DOS_PROFILE)
        install_archive(board, DOS_ZIP)
    directory = board.data_dir / "hosted" / "new"
    (directory / "player.dat").write_text("level 12")
    board.run_command("hosted", "remove", "new", "--yes")
    result = board.run_command("hosted", "add", "new", "new" if is_package else directory, "--yes")
    assert result.exit_code == 0, result.stderr
    door = load_door_catalog(board.installation.settings).doors["new"]
    assert (door.directory / "player.dat").read_text() == "level 12"


def test_missing_package_is_named(board):
    write_profile(board, PACKAGE_PROFILE.replace('["cat"]', '["/usr/games/absent"]'), "cat")
    result = board.run_command("hosted", "add", "cat", "--yes")
    assert "Install the coreutils package" in result.stderr
    assert list_installed_files(board) == []


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (
            DOS_PROFILE + "cycle = 5",
            "line 5: a dos door has no setting cycle. Did you mean cycles?",
        ),
        (DOS_PROFILE + "directory = '/srv'", "line 5: a profile cannot set directory"),
        (DOS_PROFILE.replace("MOON.CFG", "../X"), "line 3: match_files cannot be '../X'"),
        (DOS_PROFILE.replace("match_files", "# "), "needs either match_files or package"),
        (DOS_PROFILE.replace("match_files", "match_file"), "Did you mean match_files?"),
        (DOS_PROFILE.replace("dos", "remote"), 'line 2: the kind of a profile is "native" or'),
        (DOS_PROFILE + "[install]\nwrite = 'X'", "each step is an [[install]] table"),
        (DOS_PROFILE + "[[install]]\nmove = 'X'", "step 1 is invalid: it needs exactly one of"),
        (DOS_PROFILE + "[[install]]\ncopy_from = 'X'", "a copy_from step needs to"),
        (DOS_PROFILE + "[[install]]\nwrite = 'X'\nline = []", "Did you mean lines?"),
        (DOS_PROFILE + "[[install]]\nwrite = '../X'", "inside the door's directory"),
        (DOS_PROFILE + "[[install]]\nwrite = '{nodes}'", "there is no placeholder {nodes}"),
        (DOS_PROFILE + "name = ", "is not valid TOML"),
    ],
    ids=lambda value: value[-25:],
)
def test_invalid_profile_is_reported_and_blocks_installation(board, text, expected_error):
    path = write_profile(board, text)
    for result in (board.run_command("hosted", "profiles"), add_archive(board, DOS_ZIP)):
        assert result.exit_code == 1
        assert str(path) in result.stderr
        assert expected_error in result.stderr
    assert list_installed_files(board) == []


def test_profiles_command_lists_shipped_and_sysop_profiles(board):
    path = write_profile(board, DOS_PROFILE)
    result = board.run_command("hosted", "profiles", "--json")
    assert result.exit_code == 0, result.stderr
    rows_by_name = {row["profile"]: row for row in result.json}
    shipped_names = {path.stem for path in SHIPPED_PROFILE_DIRECTORY.glob("*.toml")}
    assert set(rows_by_name) == shipped_names | {"mine"}
    assert len(shipped_names) >= 10
    assert all(rows_by_name[name]["category"] for name in shipped_names)
    assert rows_by_name["mine"]["file"] == str(path)
    assert "Moon Miners" in board.run_command("hosted", "profiles").stdout


def test_shipped_errorlevel_loop_runs_add_on_and_restarts_door(board, tmp_path):
    require_program("bwrap")
    require_program("dosbox")
    source_path = tmp_path / "door.asm"
    # Exit with errorlevel 254 after creating DO1.BAT. Once the add-on has run, create SECOND.
    source_path.write_text("""
        org 100h
        mov ax, 4300h       ; get attributes
        mov dx, addon
        int 21h
        jnc resumed
        mov ah, 56h         ; rename
        mov dx, template
        mov di, batch
        int 21h
        mov ax, 4CFEh
        int 21h
        resumed: mov ah, 39h  ; create directory
        mov dx, second
        int 21h
        mov ax, 4C00h
        int 21h
        addon: db "ADDON.OUT", 0
        template: db "ADDON.BAT", 0
        batch: db "DO1.BAT", 0
        second: db "SECOND", 0
        """)
    subprocess.run([require_program("nasm"), source_path], check=True)
    files = {
        "LORD.EXE": (tmp_path / "door").read_bytes(),
        "LORDCFG.EXE": DOS_PROGRAM,
        "ADDON.BAT": "echo ran > ADDON.OUT\r\n",
    }
    door = install_archive(board, build_zip(files))
    board.run_command("hosted", "test", "new")
    assert (door.directory / "SECOND").is_dir()
