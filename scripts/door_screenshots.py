"""Write docs/pictures/doors.png: python -m scripts.door_screenshots

The board has the names, descriptions and categories of the shipped profiles, and runs no door. It
needs what `scripts.readme_screenshots` needs.
"""

import asyncio
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from doorserver.hosting.door_profiles import load_profile_catalog
from scripts.readme_screenshots import WIDE_COLUMNS, read_font, render_screenshot, save_image_grid
from tests.support.board import Board
from tests.support.hosting import (
    create_door_directory,
    occupy_with_watchable_players,
    write_door_config,
)

KEYS_BY_PROFILE = {
    "lord": "L",
    "lord2": "W",
    "usurper": "U",
    "doormud": "M",
    "tw2002": "T",
    "bre": "B",
    "teos": "P",
    "nethack": "N",
}
SINGLE_NODE_CODES = ("tw2002", "bre")
HANDLES_BY_DOOR = {"lord": ["Magpie", "Night Owl"], "tw2002": ["Dial Tone"], "nethack": ["Zoë"]}
NEWS_ITEMS = ("Barren Realms starts a new season on Friday.", "NetHack is here. Come and watch.")


def seed_door_board(board):
    profiles = load_profile_catalog(board.installation.settings).profiles
    for index, (code, key) in enumerate(KEYS_BY_PROFILE.items()):
        door = profiles[code].door
        path = write_door_config(
            board,
            code,
            name=door.name,
            description=door.description,
            category=door.category,
            key=key,
            kind="native",
            directory=str(create_door_directory(board, code)),
            command=["true"],
            nodes=1 if code in SINGLE_NODE_CODES else 8,
        )
        with path.open("a") as file:
            for bulletin in door.bulletins:
                file.write(f'[[bulletins]]\ntitle = "{bulletin.title}"\nfile = "{bulletin.file}"\n')
        os.utime(path, (index, index))  # doors are listed from the oldest file
    board.update_settings(board={"name": "The Lantern BBS", "games": ["tw2002", "bre", "nethack"]})
    for text in NEWS_ITEMS:
        assert board.run_command("news", "post", text).exit_code == 0


async def capture_screens(board, font):
    """Yield the lobby, the door menu, a door's entrance and a queue."""
    async with board.run_server() as server:
        terminal = await server.log_in("Ada")
        [caller] = server.connection_manager.calls
        steps = [("", "LOBBY"), ("d", "DOORS"), ("=l", "Inside"), ("qtj", "You are 1st")]
        for keys, expected_text in steps:
            await terminal.type_and_expect(keys, expected_text)
            await terminal.wait_until(lambda: terminal.text == caller.display.frame.copy().text)
            yield render_screenshot(terminal.screen, font, WIDE_COLUMNS)


async def capture_occupied_board(board):
    with ExitStack() as stack:
        for code, handles in HANDLES_BY_DOOR.items():
            stack.enter_context(occupy_with_watchable_players(board, code, handles, b""))
        return [image async for image in capture_screens(board, read_font())]


def main():
    with tempfile.TemporaryDirectory() as temp_directory:
        board = Board(Path(temp_directory) / "board")
        seed_door_board(board)
        lobby, menu, entrance, queue = asyncio.run(capture_occupied_board(board))
        board.close()
    save_image_grid("doors.png", [[lobby, menu], [entrance, queue]])


if __name__ == "__main__":
    main()
