"""Write the README's screenshots from a running server: python -m scripts.readme_screenshots

It needs the test extra, and a VGA font from Debian's console-setup-linux.
"""

import asyncio
import gzip
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from tests.support.board import TRIPLES, TROVE_DEALS, Board, encode_trove_moves, wait_until

FONT_PATH = Path("/usr/share/consolefonts/FullGreek-VGA16.psf.gz")
OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs/pictures"
CELL_WIDTH = 8
CELL_HEIGHT = 16
MARGIN = 10
WIDE_COLUMNS = 79
NARROW_COLUMNS = 39
ROW_COUNT = 24


class Screenshots(NamedTuple):
    wide: Image.Image
    narrow: Image.Image


def to_vga_rgb(colour):
    """Convert `colour` (bits: red, green, blue, bright) to RGB. VGA shows colour 3 as brown."""
    if colour == 3:
        return 170, 85, 0
    return tuple(170 * (colour >> bit & 1) + 85 * (colour >> 3) for bit in range(3))


def read_font():
    """Return the glyph image for each character in `FONT_PATH`.

    A PSF1 file has a header, 16 bytes for each glyph, and then each glyph's code points, which end
    with FFFF.
    """
    data = gzip.decompress(FONT_PATH.read_bytes())
    glyph_count = 512 if data[2] & 1 else 256
    codes = (code for (code,) in struct.iter_unpack("<H", data[4 + glyph_count * CELL_HEIGHT :]))
    font = {}
    for start in range(4, 4 + glyph_count * CELL_HEIGHT, CELL_HEIGHT):
        glyph = Image.frombytes("1", (CELL_WIDTH, CELL_HEIGHT), data[start : start + CELL_HEIGHT])
        font |= dict.fromkeys(map(chr, iter(codes.__next__, 0xFFFF)), glyph)
    return font | {"►": font["▶"], "◄": font["◀"]}


def render_screenshot(screen, font, columns):
    image = Image.new("RGB", (columns * CELL_WIDTH, ROW_COUNT * CELL_HEIGHT))
    for y, row in enumerate(screen.get_cells(columns, ROW_COUNT)):
        for x, (char, ink, paper) in enumerate(row):
            box = (x * CELL_WIDTH, y * CELL_HEIGHT, (x + 1) * CELL_WIDTH, (y + 1) * CELL_HEIGHT)
            image.paste(to_vga_rgb(paper), box)
            if ink is not None:
                image.paste(to_vga_rgb(ink), box, font[char])
    return image


def seed_example_board(board):
    """Fill `board` with nine days of hands by example players, and return it."""
    board.seed_month().register_board()
    handles = ["Magpie", "Night Owl", "Card Shark", "Zoë", "Teletype", "Dial Tone", "Ada"]
    for day in range(1, 10):
        board.clock.set_time(f"2027-03-0{day} 12:00")
        for index, handle in enumerate(handles[: -1 if day == 9 else None]):
            board.play_hand(handle, 1500 + (index * 5 + day * 3) % 7 * 2300)
    board.play_hand("Magpie", 4000, game=TRIPLES)
    return board


async def capture_screens(board, font):
    """Yield the `Screenshots` of each screen that the README shows."""
    line = TROVE_DEALS[0]["par_line"]
    async with seed_example_board(board).run_server() as server:
        terminal = await server.connect_terminal()
        await terminal.expect_text("Handle:")
        [caller] = server.connection_manager.calls

        async def capture_at_width(columns):
            caller.resize_window(columns + 1, ROW_COUNT)
            await wait_until(lambda: caller.display.frame.width == columns)
            await terminal.wait_until(lambda: terminal.text == caller.display.frame.copy().text)
            return render_screenshot(terminal.screen, font, columns)

        async def capture_both_widths():
            narrow = await capture_at_width(NARROW_COLUMNS)
            return Screenshots(await capture_at_width(WIDE_COLUMNS), narrow)

        yield await capture_both_widths()
        await terminal.log_in("Ada")
        yield await capture_both_widths()
        await terminal.type_and_expect("1", "Main Menu")
        yield await capture_both_widths()
        await terminal.type_and_expect("p", "redraw")
        await terminal.type_and_expect(encode_trove_moves(line[:-24]) + "h", "close help")
        await terminal.type_and_expect("q", "redraw")
        yield await capture_both_widths()
        await terminal.type_and_expect("d", "(Y/N)")
        await terminal.type_and_expect("y", "Q Score Menu")
        yield await capture_both_widths()
        await terminal.type_and_expect("qqq2p", "QUIT")
        await terminal.type_and_expect("sch", "close help")
        await terminal.type_and_expect("q", "QUIT")
        yield await capture_both_widths()


def save_image_grid(name, rows):
    width = MARGIN + sum(image.width + MARGIN for image in rows[0])
    row_height = rows[0][0].height + MARGIN
    grid = Image.new("RGB", (width, len(rows) * row_height + MARGIN), (40, 40, 48))
    for row_index, row in enumerate(rows):
        x = MARGIN
        for image in row:
            grid.paste(image, (x, MARGIN + row_index * row_height))
            x += image.width + MARGIN
    grid.quantize(32).save(OUTPUT_DIRECTORY / name, optimize=True)


async def main():
    with tempfile.TemporaryDirectory() as temp_directory:
        board = Board(Path(temp_directory) / "board")
        title, lobby, menu, trove, result, triples = [
            screenshots async for screenshots in capture_screens(board, read_font())
        ]
        board.close()
    save_image_grid("screens.png", [[title.wide, trove.wide], [triples.wide, result.wide]])
    save_image_grid("narrow.png", [[*menu, lobby.narrow], [*trove, triples.narrow]])


if __name__ == "__main__":
    asyncio.run(main())
