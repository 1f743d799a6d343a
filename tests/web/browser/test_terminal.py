"""The page's terminal emulation and rendering of hosted door output."""

import io

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.support.board import wait_until
from tests.support.browser import PHONE_DEVICE, BrowserTab

pytestmark = pytest.mark.asyncio(loop_scope="session")

YELLOW = (255, 255, 85)
BLUE = (0, 0, 170)


class RecordingPassthroughTarget:
    input_bytes = b""

    def feed(self, data):
        self.input_bytes += data

    def set_write_paused(self, is_paused):
        pass


async def create_passthrough(server, tab):
    await tab.expect_text("Handle:")
    door = RecordingPassthroughTarget()
    *_, caller = server.connection_manager.calls
    return caller.passthrough_to(door), door


async def capture_screenshot(tab):
    return Image.open(io.BytesIO(await tab.page.locator("#screen").screenshot())).convert("RGB")


async def test_door_gets_full_80_by_25_terminal_on_phone(server, browser):
    tab = await BrowserTab.open(
        browser, server, PHONE_DEVICE | {"reduced_motion": "reduce"}, "terminal"
    )
    passthrough, door = await create_passthrough(server, tab)
    rows = tab.page.locator("#mirror div")
    with passthrough as send:
        send(b"\x1b[2J\x1b[H" + b"".join(b"line %d\r\n" % number for number in range(1, 31)))
        for byte in "\x1b[s\x1b[0;0 D\x1b[25;79H☺Z\x1b[u\x1b[2A\x1b[3Cé\x1b[255B\x1b[6n".encode():
            send(bytes([byte]))
        await wait_until(lambda: door.input_bytes == b"\x1b[25;5R")
        for row, text in ((0, "line 7"), (22, "liné 29"), (24, "☺Z")):
            await expect(rows.nth(row)).to_have_text(text)

        door.input_bytes = b""
        for key in ("Control+o", "F1", "ArrowUp", "a"):
            await tab.page.keyboard.press(key)
        await tab.locate_keypad_button("enter").tap()
        await wait_until(lambda: door.input_bytes == b"\x0f\x1bOP\x1b[Aa\r")

        send("\x1b[?25h\x1b[1;5;33;44m\x1b[2J\x1b[25;80H█\x1b[Hready".encode())
        await tab.expect_text("ready")
        image = await capture_screenshot(tab)
        assert image.getpixel((image.width - 5, image.height - 5)) == YELLOW
        assert image.getpixel((image.width * 78 // 80, image.height - 5)) == BLUE
        assert await tab.page.evaluate("document.getAnimations().length") == 0


async def test_block_characters_have_no_seams_or_blur_at_any_pixel_ratio(server, browser):
    row = "\x1b[1;33;41m" + "█" * 20 + "\x1b[44m" + "░▒▓▀▄▌▐─│╬╔┼" * 5
    for pixel_ratio, width, height in ((1, 801, 603), (1.25, 1023, 611), (2.625, 411, 700)):
        device = {
            "viewport": {"width": width, "height": height},
            "device_scale_factor": pixel_ratio,
        }
        tab = await BrowserTab.open(browser, server, device, "terminal")
        passthrough, _ = await create_passthrough(server, tab)
        with passthrough as send:
            send(f"\x1b[?25l\x1b[H{row * 25}".encode())
            await expect(tab.page.locator("#mirror")).not_to_contain_text("Handle:")
            image = await capture_screenshot(tab)
        cropped_image = image.crop((4, 4, image.width - 4, image.height - 4))
        assert {colour for _, colour in cropped_image.getcolors(1 << 16)} == {YELLOW, BLUE}
        await tab.page.close()
        await wait_until(lambda: not server.connection_manager.calls)
