"""The page's vector cards, checked by their pixels."""

import time

import pytest

from tests.support.browser import SMALL_PHONE_DEVICE, BrowserTab
from tests.support.firefox import launch_firefox
from tests.support.terminal import PASSWORD, TIMEOUT_SECONDS

pytestmark = pytest.mark.asyncio(loop_scope="session")

# The fraction of the screen that has a card face's colour, which is not a terminal colour.
FACE_FRACTION_EXPRESSION = """(() => {
    const canvas = document.getElementById("screen");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const pixels = new Uint32Array(data.buffer);
    return pixels.filter((pixel) => pixel === 0xfff7fdff).length / pixels.length;
})()"""


async def wait_for_face_fraction(tab, minimum, maximum):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    script = f"new Promise(requestAnimationFrame).then(() => {FACE_FRACTION_EXPRESSION})"
    while not minimum <= (fraction := await tab.page.evaluate(script)) <= maximum:
        assert time.monotonic() < deadline, f"{fraction} is not from {minimum} to {maximum}"


async def test_both_games_paint_cards_and_menus_erase_them(server, browser):
    tab = await (await BrowserTab.open(browser, server, SMALL_PHONE_DEVICE)).log_in("Ada")
    await tab.type_and_expect("1p", "Score 0")
    await wait_for_face_fraction(tab, 0.03, 0.2)
    await tab.type_and_expect("q", "Score Menu")
    await wait_for_face_fraction(tab, 0, 0)
    await tab.type_and_expect("qq2p", "Cleared 0")
    await wait_for_face_fraction(tab, 0.4, 0.8)
    await tab.page.reload()
    await tab.expect_text("Cleared 0")
    await wait_for_face_fraction(tab, 0.4, 0.8)
    await tab.page.set_viewport_size({"width": 667, "height": 375})
    await tab.expect_text("TRIPLE TAKE")
    await wait_for_face_fraction(tab, 0.4, 0.8)
    assert tab.errors == []


async def test_firefox_paints_cards(server, tmp_path):
    async with launch_firefox(tmp_path / "firefox") as tab:
        await tab.load_url(f"http://127.0.0.1:{server.ports['web']}/")
        await tab.wait_until("document.activeElement.autocomplete == 'username'")
        await tab.type_and_expect(f"Ada\t{PASSWORD}\r", "LOBBY")
        await tab.type_and_expect("2p", "Cleared 0")
        await tab.wait_until(FACE_FRACTION_EXPRESSION, lambda fraction: 0.4 <= fraction <= 0.8)
