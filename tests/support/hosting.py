"""Hosted doors for tests: shell scripts and a DOS program, run under the real sandbox."""

import json
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import update

from doorserver.db.models import DoorLease
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.nodes import NodePool, Occupant
from doorserver.hosting.screen_emulation import DoorScreenEmulator
from tests.support.board import Board
from tests.support.external_programs import require_program

ECHO_SCRIPT = (
    'echo "Say something"; while read line && [ "$line" != q ]; do echo "Heard <$line>"; done'
)
CATEGORIES = ("Role-playing", "Space", "Casino", "Words")
DOS_SOURCE_DIRECTORY = Path(__file__).parents[1] / "hosting" / "doors"


def write_door_config(board, code, **door_settings):
    path = board.data_dir / "hosted" / f"{code}.toml"
    path.parent.mkdir(exist_ok=True)
    door_settings = {"name": code.title()} | door_settings
    path.write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in door_settings.items())
    )
    return path


def write_many_doors(board, count):
    """Write `count` door files, `game001` first, that are old enough to be cached."""
    for number in range(1, count + 1):
        path = write_door_config(
            board,
            f"game{number:03}",
            kind="remote",
            host="127.0.0.1",
            port=1,
            protocol="telnet",
            category=CATEGORIES[number % len(CATEGORIES)],
        )
        os.utime(path, (number, number))


def create_door_directory(board, code):
    directory = board.data_dir.parent / "doors" / code
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def install_script_door(board, script=ECHO_SCRIPT, code="echo", **door_settings):
    """Install `script` as a native door and return its directory. `$1` is the drop file's path."""
    require_program("bwrap")
    directory = create_door_directory(board, code)
    (directory / "door").write_text(f"#!/bin/bash\n{script}\n")
    (directory / "door").chmod(0o755)
    defaults = {"kind": "native", "directory": str(directory), "command": ["./door", "{drop_file}"]}
    write_door_config(board, code, **defaults | door_settings)
    return directory


def assemble_dos_program(source_name, output_path):
    source_path = DOS_SOURCE_DIRECTORY / f"{source_name}.asm"
    subprocess.run([require_program("nasm"), "-o", output_path, source_path], check=True)


def install_dos_door(board, code="dos", **door_settings):
    require_program("bwrap")
    require_program(door_settings.get("emulator", "dosbox"))
    directory = create_door_directory(board, code)
    assemble_dos_program("echo", directory / "door.com")
    defaults = {"kind": "dos", "directory": str(directory), "command": ["DOOR.COM"]}
    write_door_config(board, code, **defaults | door_settings)
    return directory


def create_second_machine(board):
    """Return a board with its own data directory, and the database and doors of `board`."""
    url = board.installation.database.url.render_as_string(hide_password=False)
    second_board = Board(board.data_dir.parent / "second", url)
    second_board.clock = board.clock
    shutil.copytree(board.data_dir / "hosted", second_board.data_dir / "hosted")
    return closing(second_board)


@contextmanager
def occupy_with_watchable_players(board, code, handles, output):
    """Put `handles` in the door `code` as another server would, each with `output` on screen."""
    settings = board.installation.settings
    door = load_door_catalog(settings).doors[code]
    pool = NodePool(settings, board.installation.database, door)
    nodes = [
        pool.acquire_node(Occupant(board.ensure_player(handle), handle, is_watchable=True))
        for handle in handles
    ]
    emulator = DoorScreenEmulator("cp437", 24)
    emulator.feed(output)
    statement = update(DoorLease).values(screen=emulator.capture_image().to_json())
    board.write(lambda db: db.execute(statement))
    try:
        yield
    finally:
        for node in nodes:
            pool.release_node(node)


async def enter_door(terminal, *texts, key="1"):
    """From the lobby, open the door on `key` and wait for `texts`."""
    await terminal.type_and_expect("d", "DOORS", "back")
    await terminal.type_and_expect(key, *texts)
    return terminal


def find_pids_in_directory(directory):
    """Return the PIDs, sandboxed or not, whose working directory is `directory`."""
    pids = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if link.samefile(directory):
                pids.append(int(link.parent.name))
        except OSError:
            pass
    return pids


def get_door_failure_logs(caplog):
    return [line for line in caplog.messages if line.startswith("door-failed")]
