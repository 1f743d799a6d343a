"""The public pages of hosted doors, in Chromium."""

import pytest

from tests.support.browser import DESKTOP_DEVICE, PHONE_DEVICE, SMALL_PHONE_DEVICE, BrowserTab
from tests.support.door_bulletins import HOSTILE_BULLETIN, RANKINGS, install_bulletin_door
from tests.support.hosting import install_script_door
from tests.support.terminal import PASSWORD

pytestmark = pytest.mark.asyncio(loop_scope="session")

OVERFLOW_SCRIPT = """() => [document.documentElement, ...document.querySelectorAll(".monitor")]
  .some((element) => element.scrollWidth > element.clientWidth)"""


async def test_hostile_bulletin_is_inert_text(browser, server):
    install_bulletin_door(server.board, HOSTILE_BULLETIN)
    tab = await BrowserTab.open(browser, server, path="doors/freight")
    text = await tab.page.locator(".art:visible").inner_text()
    for expected in ("</pre><script>", "<img src=x onerror=alert(1)> &amp; {{ 7*7 }}", "After"):
        assert expected in text
    assert await tab.page.locator("script, .monitor :not(pre, span), [style]").count() == 0
    assert (await tab.page.title()).startswith("Freight")
    assert all("/static/" in url for url in tab.requested_urls[1:])
    assert not tab.errors


@pytest.mark.parametrize(
    ("device", "min_font_pixels"),
    [(DESKTOP_DEVICE, 15), (PHONE_DEVICE, 13), (SMALL_PHONE_DEVICE, 10)],
    ids=["desktop", "phone", "small phone"],
)
async def test_full_width_bulletin_is_legible_without_sideways_scrolling(
    browser, server, device, min_font_pixels
):
    install_bulletin_door(server.board, RANKINGS + b"x" * 80, name="W" * 30)
    tab = await BrowserTab.open(browser, server, device, "doors/freight")
    art = tab.page.locator(".art:visible")
    assert "1,250,000" in await art.inner_text()
    assert (
        await art.evaluate("(art) => parseFloat(getComputedStyle(art).fontSize)") >= min_font_pixels
    )
    assert not await tab.page.evaluate(OVERFLOW_SCRIPT)


async def test_play_link_opens_door_after_sign_in_and_only_once(browser, server):
    install_script_door(server.board)
    tab = await BrowserTab.open(browser, server, path="doors/echo")
    await tab.page.get_by_role("link", name="Play Echo").click()
    await tab.page.get_by_label("Handle").fill("Ada")
    await tab.page.get_by_label("Password").fill(PASSWORD)
    await tab.page.get_by_role("button", name="Sign in").click()
    await tab.expect_text("Say something")
    await tab.type_and_expect("q\r", "LOBBY")
    await tab.page.reload()
    await tab.expect_text("LOBBY")
    assert not tab.errors
