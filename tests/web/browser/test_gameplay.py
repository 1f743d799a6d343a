"""Playing in a browser on a desktop, on a phone and with a screen reader."""

from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.async_api import expect

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.games.triple_take.cards import SLOT_KEYS
from tests.support.board import TRIPLES, TROVE
from tests.support.browser import LANDSCAPE_VIEWPORT, PHONE_DEVICE, SMALL_PHONE_DEVICE, BrowserTab
from tests.support.external_programs import skip_missing_dependency
from tests.support.firefox import launch_firefox
from tests.support.history import seed_history
from tests.support.matches import RACE_SOLUTION
from tests.support.terminal import PASSWORD

pytestmark = pytest.mark.asyncio(loop_scope="session")

AXE_SCRIPT_PATH = Path(__file__).parents[3] / ".venv/node_modules/axe-core/axe.min.js"
FIND_SMALL_TARGETS_SCRIPT = """() =>
    [...document.querySelectorAll("a, button, summary, label:has(input)")]
    .filter((element) => element.checkVisibility({ opacityProperty: true }))
    .filter((element) => !element.closest("p"))
    .filter((element) => Math.min(element.offsetWidth, element.offsetHeight) < 44)
    .map((element) => element.outerHTML)"""
# The ratio that glyphs.js uses.
FONT_TO_ROW_HEIGHT_RATIO = 0.84


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int


def find_card_hotspot(tab, key):
    """Return the x, y, width and height of the tallest hotspot of `key`."""
    hotspots = tab.frame_info["hotspots"]
    rectangles = [Rectangle(*bounds) for *bounds, hotspot_key in hotspots if hotspot_key == key]
    return max(rectangles, key=lambda rectangle: rectangle.height)


async def test_desktop_plays_by_keyboard_and_mouse_and_copies_result(server, browser):
    tab = await BrowserTab.open(
        browser, server, {"permissions": ["clipboard-read", "clipboard-write"]}
    )
    page = (await tab.log_in("Ada")).page
    await tab.type_and_expect("1p", "Score 0", "35")
    async with page.expect_popup() as standings:
        await page.get_by_role("link", name="Standings").click()
    await (await standings.value).close()
    await tab.type_and_expect("\r", "32")
    assert len(page.context.pages) == 1

    await tab.type_and_expect("q", "Score Menu")
    await tab.type_and_expect("qq2p", "Cleared 0")
    for key in RACE_SOLUTION[0]:
        await page.mouse.click(*await tab.get_cell_centre(*find_card_hotspot(tab, key)))
    await tab.type_and_expect("".join(RACE_SOLUTION[1:]) + "o")
    await page.get_by_role("button", name="Share").click()
    await page.get_by_role("button", name="Copy").click()
    await tab.expect_text("Copied", selector="dialog")
    points = (
        server.board.read_standings(server.board.get_current_month(TRIPLES)).get_page()[0].points
    )
    clipboard_text = await page.evaluate("navigator.clipboard.readText()")
    assert (
        clipboard_text
        == f"Triple Take at The Card Room, 9 March: {points:,} points. {page.url}players/1"
    )
    assert all(url.startswith(page.url) for url in tab.requested_urls)
    assert not tab.errors


async def test_firefox_signs_in_plays_and_resumes_after_reload(server, tmp_path):
    home_url = f"http://127.0.0.1:{server.ports['web']}/"
    async with launch_firefox(tmp_path / "firefox") as tab:
        await tab.load_url(home_url)
        await tab.wait_until("document.activeElement.autocomplete == 'username'")
        await tab.type_and_expect(f"Ada\t{PASSWORD}\r", "LOBBY")
        await tab.type_and_expect("2p", "Cleared 0")
        await tab.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
        await tab.load_url(home_url)
        await tab.type_and_expect("", "just as you left it", "Cleared 3")
        await tab.type_and_expect(RACE_SOLUTION[1], "Cleared 6")


async def test_small_phone_signs_up_and_plays_by_touch_in_both_orientations(server, browser):
    tab = await BrowserTab.open(browser, server, SMALL_PHONE_DEVICE)
    page = tab.page
    await page.get_by_role("link", name="Sign up").tap()
    await page.get_by_label("Handle").fill("Zoë")
    for field in await page.get_by_label("Password").all():
        await field.fill(PASSWORD)
    await page.get_by_role("button", name="Sign up").tap()
    await tab.tap_key("2", "Main Menu")
    await tab.tap_key("p", "Cleared 0")

    assert tab.frame_info["presentation"] == "narrow"
    _, _, width, height = await tab.get_cell_bounds(0, 0, *tab.frame_info["size"])
    keypad_box = await page.locator("#keypad").bounding_box()
    assert width >= 0.95 * 320
    assert height + keypad_box["height"] >= 0.85 * 568
    assert (await tab.get_cell_bounds(0, 0))[3] * FONT_TO_ROW_HEIGHT_RATIO >= 14
    assert await page.evaluate(FIND_SMALL_TARGETS_SCRIPT) == []
    button_boxes = [
        await button.bounding_box() for button in await page.locator("#keypad button").all()
    ]
    for key in RACE_SOLUTION[0]:
        assert min((await tab.get_cell_bounds(*find_card_hotspot(tab, key)))[2:]) >= 44
        await page.touchscreen.tap(*await tab.get_cell_centre(*find_card_hotspot(tab, key)))
    await tab.expect_text("Cleared 3")
    assert button_boxes == [
        await button.bounding_box() for button in await page.locator("#keypad button").all()
    ]

    await page.set_viewport_size(LANDSCAPE_VIEWPORT)
    await expect(page.locator("body")).to_have_attribute("data-presentation", "wide")
    for key in RACE_SOLUTION[1]:
        await page.touchscreen.tap(*await tab.get_cell_centre(*find_card_hotspot(tab, key)))
    await tab.expect_text("Cleared 6")
    screen_box, keypad_box = [
        await page.locator(selector).bounding_box() for selector in ("#screen", "#keypad")
    ]
    assert 0 <= screen_box["x"] < screen_box["x"] + screen_box["width"] <= keypad_box["x"]
    assert (
        0
        <= screen_box["y"]
        < screen_box["y"] + screen_box["height"]
        <= LANDSCAPE_VIEWPORT["height"]
    )
    cdp = await page.context.new_cdp_session(page)
    manifest = await cdp.send("Page.getAppManifest")
    assert (manifest["errors"], manifest["manifest"]["display"]) == ([], "kStandalone")
    assert not tab.errors


async def test_virtual_keyboard_input_logs_in_on_terminal_page(server, browser):
    tab = await BrowserTab.open(browser, server, PHONE_DEVICE, "terminal")
    page = tab.page
    field = page.locator("#text-input")
    await tab.tap_key("keyboard")
    # A virtual keyboard uses IME composition, may autocorrect, and sends no key events.
    ime = await page.context.new_cdp_session(page)
    for word in ("A", "Ad", "Add"):
        selection = {"selectionStart": len(word), "selectionEnd": len(word)}
        await ime.send("Input.imeSetComposition", {"text": word, **selection})
        await tab.expect_text(f"Handle: {word}")
    await ime.send("Input.insertText", {"text": "Ada"})
    await tab.type_and_expect("\r", "Password:")
    assert await field.get_attribute("type") == "password"
    await page.keyboard.insert_text(PASSWORD)
    await tab.type_and_expect("\r", "LOBBY")
    assert (await field.get_attribute("type"), await field.input_value()) == ("text", "")
    assert not await page.context.cookies()


async def test_words_mode_announces_cards_and_has_focusable_buttons(server, browser):
    tab = await (await BrowserTab.open(browser, server, PHONE_DEVICE)).log_in("Ada")
    page = tab.page
    await page.get_by_role("button", name="Words").tap()
    await page.get_by_role("button", name="Triple Take").tap()
    await tab.locate_keypad_button("p").tap()
    await tab.expect_text("Q: three green empty circles", selector="[role=log]")
    await expect(page.get_by_role("button", name="Q three green empty circles")).to_be_visible()
    await page.reload()
    for key in RACE_SOLUTION[0]:
        await tab.locate_keypad_button(key).press("Enter")
        await expect(tab.locate_keypad_button(key)).to_be_focused()
    await tab.expect_text("Triple!", selector="[role=log]")
    focused_ids = set()
    for _ in range(len(SLOT_KEYS) + 20):
        await page.keyboard.press("Tab")
        focused_ids.add(await page.evaluate("document.activeElement.id"))
    assert {"words", "standings", "speech-log", "text-input"} <= focused_ids
    assert not tab.errors


async def test_ascii_charset_is_playable_by_keyboard(server, browser):
    board = server.board
    board.write(save_preferences, board.ensure_player("Ada"), Preferences(charset="ascii"))
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("2p", "Cleared 0", "H=help")
    await tab.type_and_expect(RACE_SOLUTION[0], "Cleared 3")


async def test_every_page_fits_small_phone_and_passes_axe(server, browser):
    axe_source = (
        AXE_SCRIPT_PATH.read_text()
        if AXE_SCRIPT_PATH.exists()
        else skip_missing_dependency("axe-core is not installed")
    )
    seed_history(server.board, "Ada", "W" * 20, day_count=2)
    tab = await BrowserTab.open(browser, server, SMALL_PHONE_DEVICE)
    page = tab.page
    home_url = page.url

    async def check_accessibility():
        await page.evaluate(axe_source)
        violations = (await page.evaluate("axe.run({resultTypes: ['violations']})"))["violations"]
        assert [
            (violation["id"], violation["nodes"][0]["html"]) for violation in violations
        ] == [], page.url
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320, page.url
        assert await page.evaluate(FIND_SMALL_TARGETS_SCRIPT) == [], page.url

    table_paths = [
        f"standings/{TROVE}{view}" for view in ("", "/today", "/skill", "/boards", "/fame")
    ]
    for path in (*table_paths, f"standings/{TRIPLES}/ladder", "players/2", "sign-up", ""):
        await tab.load_url(home_url + path)
        await check_accessibility()
    await tab.log_in("Ada")
    await check_accessibility()
    await page.get_by_role("button", name="Words").tap()
    await tab.expect_text("Treasure Trove", selector="[role=log]")
    await check_accessibility()
    await tab.load_url(f"{home_url}account")
    await check_accessibility()


async def test_ascii_cards_on_short_phone_are_drawn_on_their_hotspots(server, browser):
    board = server.board
    board.write(save_preferences, board.ensure_player("Ada"), Preferences(charset="ascii"))
    device = PHONE_DEVICE | {"viewport": {"width": 375, "height": 553}}
    tab = await (await BrowserTab.open(browser, server, device)).log_in("Ada")
    await tab.type_and_expect("2p", "Cleared 0", "H=help")
    rows = await tab.page.locator("#mirror > *").all_text_contents()
    assert "Score 0" in rows[0]
    assert "H=help" in rows[tab.frame_info["size"][1] - 1]
    for key in RACE_SOLUTION[0]:
        await tab.page.touchscreen.tap(*await tab.get_cell_centre(*find_card_hotspot(tab, key)))
    await tab.expect_text("Cleared 3")


async def test_pasted_tabs_become_spaces(server, browser):
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("c", "Say:")
    await tab.page.evaluate(
        """(text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            document.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        "one\ttwo\tthree",
    )
    await tab.expect_text("one two three")


async def test_phone_header_buttons_have_visible_labels_in_both_orientations(server, browser):
    tab = await (await BrowserTab.open(browser, server, SMALL_PHONE_DEVICE)).log_in("Ada")
    for viewport in (SMALL_PHONE_DEVICE["viewport"], LANDSCAPE_VIEWPORT):
        await tab.page.set_viewport_size(viewport)
        for label in ("Words", "Keyboard", "Standings", "Account"):
            box = await tab.page.locator("header").get_by_text(label).bounding_box()
            assert box["width"] > 20
            assert box["x"] + box["width"] <= viewport["width"]
