"""A Chromium client whose terminal screen is read from the page's text mirror."""

import json
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.external_programs import require_program
from tests.support.terminal import PASSWORD, TIMEOUT_SECONDS

DESKTOP_DEVICE = {"viewport": {"width": 1280, "height": 800}}
PHONE_DEVICE = {
    "viewport": {"width": 390, "height": 720},
    "device_scale_factor": 2,
    "is_mobile": True,
    "has_touch": True,
}
SMALL_PHONE_DEVICE = PHONE_DEVICE | {"viewport": {"width": 320, "height": 568}}
LANDSCAPE_VIEWPORT = {"width": 667, "height": 375}

expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


@asynccontextmanager
async def launch_chromium():
    # The headless shell has the same engine without the windowing code, which costs more than the
    # pages.
    path = shutil.which("chromium-headless-shell") or require_program("chromium")
    async with async_playwright() as playwright:
        # Software GPU emulation would dominate the run time.
        browser = await playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            await browser.close()


class BrowserTab:
    def __init__(self, page):
        self.page = page
        self.errors = []
        self.requested_urls = []
        self.frame_info = None  # the last "screen" control message from the server
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._record_console_error)
        page.on("request", lambda request: self.requested_urls.append(request.url))
        page.on("websocket", lambda socket: socket.on("framereceived", self._record_frame_info))

    @classmethod
    async def open(cls, browser, server, device=DESKTOP_DEVICE, path="", port=None):
        context = await browser.new_context(**device)
        tab = cls(await context.new_page())
        return await tab.load_url(f"http://127.0.0.1:{port or server.ports['web']}/{path}")

    async def load_url(self, url):
        await self.page.goto(url)
        return self

    async def open_sibling_tab(self):
        """Open the current URL in a new tab of the same browser context."""
        return await BrowserTab(await self.page.context.new_page()).load_url(self.page.url)

    async def expect_text(self, *texts, selector="#mirror"):
        for text in texts:
            await expect(self.page.locator(selector)).to_contain_text(text)

    async def type_and_expect(self, keys, *texts):
        await self.page.keyboard.type(keys)
        await self.expect_text(*texts)

    async def log_in(self, handle):
        await self.page.locator("[autocomplete=username]").fill(handle)
        await self.page.locator("[autocomplete=current-password]").fill(PASSWORD)
        await self.page.get_by_role("button", name="Sign in").click()
        await self.expect_text("LOBBY")
        return self

    def locate_keypad_button(self, key):
        return self.page.locator(f'#keypad [data-press="{key}"]')

    async def tap_key(self, key, *texts):
        await self.locate_keypad_button(key).tap()
        await self.expect_text(*texts)

    async def get_cell_bounds(self, x, y, width=1, height=1):
        """Return the left, top, width and height of a cell rectangle, in page pixels."""
        box = await self.page.locator("#screen").bounding_box()
        column_count, row_count = self.frame_info["size"]
        cell_width = box["width"] / column_count
        cell_height = box["height"] / row_count
        left = box["x"] + x * cell_width
        top = box["y"] + y * cell_height
        return left, top, width * cell_width, height * cell_height

    async def get_cell_centre(self, *cells):
        left, top, width, height = await self.get_cell_bounds(*cells)
        return left + width / 2, top + height / 2

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _record_frame_info(self, message):
        if isinstance(message, str):
            self.frame_info = json.loads(message).get("screen", self.frame_info)
