"""Write docs/pictures/browser.png: python -m scripts.browser_screenshot

It needs the `test` extra, and Chromium on the PATH.
"""

import asyncio
import io
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

from tests.support.board import TRIPLES_DEALS, TROVE_DEALS, Board, encode_trove_moves
from tests.support.browser import PHONE_DEVICE, BrowserTab, launch_chromium
from tests.support.history import seed_history

OUTPUT_PATH = Path(__file__).parents[1] / "docs/pictures/browser.png"
HEIGHT_PIXELS = 680
GAP_PIXELS = 28
CORNER_RADIUS_PIXELS = 16
# A 256-colour palette would show the page's gradient as bands.
DISABLE_GLOW_SCRIPT = "document.body.style.background = '#0e1230'"
DISABLE_SHADOW_SCRIPT = """window.bezel?.style.setProperty(
    "box-shadow", getComputedStyle(bezel).boxShadow.split(/, (?=rgb)/).slice(0, 2))"""


async def capture_screenshot(tab):
    for script in (DISABLE_GLOW_SCRIPT, DISABLE_SHADOW_SCRIPT):
        await tab.page.evaluate(script)
    image = Image.open(io.BytesIO(await tab.page.screenshot())).convert("RGB")
    return image.resize(
        (image.width * HEIGHT_PIXELS // image.height, HEIGHT_PIXELS), Image.Resampling.BOX
    )


async def capture_pages(board):
    async with board.run_server() as server, launch_chromium() as browser:
        desktop = await BrowserTab.open(
            browser, server, {"viewport": {"width": 1000, "height": HEIGHT_PIXELS}}
        )
        await desktop.log_in("Ada")
        await desktop.type_and_expect("1p", "Score 0")
        line = TROVE_DEALS[1]["par_line"]
        await desktop.type_and_expect(encode_trove_moves(line[: len(line) * 3 // 5]))
        phone = await BrowserTab.open(browser, server, PHONE_DEVICE)
        await phone.log_in("Bob")
        await phone.type_and_expect("2p", "Cleared 0")
        await phone.type_and_expect(TRIPLES_DEALS[1]["steady_best_line"].split()[0], "Cleared 3")
        month = await BrowserTab.open(browser, server, PHONE_DEVICE, "players/2")
        return [await capture_screenshot(tab) for tab in (desktop, phone, month)]


def join_horizontally(images):
    canvas = Image.new(
        "RGBA", (sum(image.width + GAP_PIXELS for image in images) - GAP_PIXELS, HEIGHT_PIXELS)
    )
    x = 0
    for image in images:
        mask = Image.new("L", image.size)
        ImageDraw.Draw(mask).rounded_rectangle(
            (0, 0, image.width - 1, HEIGHT_PIXELS - 1), CORNER_RADIUS_PIXELS, 255
        )
        canvas.paste(image, (x, 0), mask)
        x += image.width + GAP_PIXELS
    return canvas


def main():
    with tempfile.TemporaryDirectory() as directory:
        board = Board(Path(directory))
        board.update_settings(web={"enabled": True})
        seed_history(board, "Ada", "Bob", "Cy", day_count=9).register_board()
        images = asyncio.run(capture_pages(board))
        board.close()
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    join_horizontally(images).quantize(256).save(OUTPUT_PATH, optimize=True)
    print(f"{OUTPUT_PATH}: {OUTPUT_PATH.stat().st_size // 1024} KiB")


if __name__ == "__main__":
    main()
