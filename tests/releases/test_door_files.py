"""The door files that release 1.0.0's `hosted add` wrote work unchanged."""

import asyncio
import shutil
from pathlib import Path

from doorserver.db.audit import record_audit_entry
from tests.support.hosting import enter_door, install_dos_door, install_script_door

DOOR_FILES_DIRECTORY = Path(__file__).with_name("door_files_1.0.0")


async def test_old_door_files_are_open_in_order_added_and_are_not_rewritten(server):
    board = server.board
    shutil.copytree(install_script_door(board, code="freight"), board.data_dir / "doors/freight")
    shutil.copytree(install_dos_door(board, code="dungeon"), board.data_dir / "doors/dungeon")
    shutil.copytree(DOOR_FILES_DIRECTORY, board.data_dir / "hosted", dirs_exist_ok=True)
    for code in ("link", "freight", "dungeon"):
        board.clock.advance_time(seconds=1)
        board.write(record_audit_entry, board.clock(), "hosted add", code)

    rows = (await asyncio.to_thread(board.run_command, "hosted", "list", "--json")).json
    assert {row["code"]: row["key"] for row in rows} == {
        "link": "1",
        "freight": "2",
        "dungeon": "3",
    }
    assert [(row["can_run"], row["open"], row["warnings"]) for row in rows] == [
        (True, True, [])
    ] * 3
    await enter_door(await server.log_in("Ada"), "Say something", key="2")
    await enter_door(await server.log_in("Bob"), "DOS door", key="3")
    for path in DOOR_FILES_DIRECTORY.iterdir():
        assert (board.data_dir / "hosted" / path.name).read_bytes() == path.read_bytes()
