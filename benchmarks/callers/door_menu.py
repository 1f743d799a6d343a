"""The benchmark of the door menu on a board with many doors."""

import os

from benchmarks.callers.board import BenchmarkBoard
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.results import format_timings

DOOR_COUNT = 200
CATEGORY_COUNT = 8
OPEN_COUNT = 50

_DOOR_FILE_TEMPLATE = """\
name = "Door number {number}"
description = "A game that is like the others, except that it is number {number}."
category = "Category {category_number}"
kind = "native"
directory = "doors/{number}"
command = ["./door", "{{drop_file}}"]
minutes_per_day = 60
"""


async def measure_door_menu(temp_directory, _options):
    """Time each key until the last row of the menu that it opens has arrived."""
    board = BenchmarkBoard(temp_directory / "door_menu")
    (board.directory / "hosted").mkdir()
    for number in range(1, DOOR_COUNT + 1):
        path = board.directory / "hosted" / f"door{number}.toml"
        category_number = number % CATEGORY_COUNT
        path.write_text(_DOOR_FILE_TEMPLATE.format(number=number, category_number=category_number))
        os.utime(path, (number, number))  # a file that has only just been written is not cached
    with board.run_server() as server:
        (handle,) = board.add_players(1)
        client = await TelnetClient.connect(server.port)
        await client.log_in(handle, "", b"goodbye")
        menu_timings = []
        lobby_timings = []
        for _ in range(OPEN_COUNT):
            menu_timings.append(await client.send_and_wait(b"d", b"previous"))
            lobby_timings.append(await client.send_and_wait(b"q", b"oodbye"))
        client.transport.close()
    yield f"key to the menu of {DOOR_COUNT} doors: {format_timings(menu_timings)} of {OPEN_COUNT}"
    yield f"key back to the lobby: {format_timings(lobby_timings)} of {OPEN_COUNT}"
