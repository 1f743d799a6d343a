"""Persistence of the sign-in, and resumption of a hand after reconnecting."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from doorserver.matches.match import COUNTDOWN_SECONDS
from doorserver.screens.session import call
from tests.support.board import wait_until
from tests.support.browser import PHONE_DEVICE, BrowserTab
from tests.support.matches import RACE_SOLUTION, MatchController

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def wait_until_online(tab):
    await expect(tab.page.locator("body")).to_have_attribute("data-state", "online")


async def test_sign_in_persists_after_reload_and_next_day(server, browser):
    tab = await BrowserTab.open(browser, server, PHONE_DEVICE)
    await expect(tab.page.get_by_label("Keep me signed in")).to_be_checked()
    await tab.log_in("Ada")
    await tab.page.reload()
    await tab.expect_text("LOBBY", "Ada")
    assert await tab.page.evaluate("document.cookie") == ""
    persistent_cookies = [
        cookie for cookie in await tab.page.context.cookies() if cookie["expires"] > 0
    ]
    await tab.page.context.close()

    server.board.clock.advance_time(days=1)
    tab = await BrowserTab.open(
        browser, server, PHONE_DEVICE | {"storage_state": {"cookies": persistent_cookies}}
    )
    await tab.tap_key("1", "Main Menu")
    await tab.tap_key("p", "Score 0")
    await tab.page.get_by_role("link", name="Account").tap()
    await tab.page.get_by_role("button", name="Sign out", exact=True).tap()
    await expect(tab.page.get_by_label("Password")).to_be_visible()
    await tab.page.wait_for_load_state()
    assert "treasure-trove" not in await tab.page.evaluate("JSON.stringify(localStorage)")
    await tab.log_in("Ada")
    assert not tab.errors


async def test_result_and_share_button_return_after_reload(server, browser):
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("1p", "Score 0")
    await tab.type_and_expect("d", "(Y/N)")
    await tab.type_and_expect("y", "Result")
    await tab.page.reload()
    await tab.expect_text("Result")
    await expect(tab.page.get_by_role("button", name="Share")).to_be_visible()
    assert not tab.errors


async def test_chat_draft_is_restored_after_disconnect(server, proxy, browser):
    tab = await BrowserTab.open(browser, server, PHONE_DEVICE, port=proxy.port)
    await tab.log_in("Ada")
    await tab.type_and_expect("c", "Say:")
    await tab.type_and_expect("I got", "Say: I got")
    async with tab.page.expect_websocket() as socket_info:
        proxy.abort_connections()
    await socket_info.value
    await wait_until_online(tab)
    await tab.type_and_expect(" 1500 points\r", "Ada: I got 1500 points")
    assert not tab.errors


async def test_hand_resumes_after_reload_disconnect_and_server_restart(server, proxy, browser):
    tab = await (await BrowserTab.open(browser, server, PHONE_DEVICE, port=proxy.port)).log_in(
        "Ada"
    )
    await tab.type_and_expect("2p", "Cleared 0")
    await tab.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    await tab.page.reload()
    await tab.expect_text("Cleared 3")
    await tab.type_and_expect(RACE_SOLUTION[1], "Cleared 6")

    proxy.abort_connections()
    await tab.expect_text("just as you left it")
    await tab.type_and_expect(RACE_SOLUTION[2], "Cleared 9")

    await server.connection_manager.close()
    await tab.expect_text("RECONNECTING", "shutting down", selector="#reconnecting")
    await tab.page.keyboard.type(RACE_SOLUTION[3])
    async with server.board.run_server() as restarted_server:
        proxy.target_port = restarted_server.ports["web"]
        await wait_until_online(tab)
        await tab.expect_text("just as you left it", "Cleared 9")
        await tab.type_and_expect(RACE_SOLUTION[3], "Cleared 12")
        await tab.page.close()


async def test_stalled_connection_is_detected_and_keys_are_not_replayed(
    server, proxy, browser, monkeypatch
):
    tab = await BrowserTab.open(browser, server, PHONE_DEVICE, port=proxy.port)
    await (await tab.log_in("Ada")).type_and_expect("1p", "Score 0", "35")
    page = tab.page
    proxy.pause_forwarding()
    await page.keyboard.press("Enter")
    await tab.expect_text("The line dropped", selector="#reconnecting")
    await page.keyboard.press("Enter")

    # The connection recovers, but the server is slow to resume the hand.
    resume_started = asyncio.Event()
    resume_allowed = asyncio.Event()
    original_resume_session = call.resume_session

    async def resume_after_delay(*args):
        resume_started.set()
        await resume_allowed.wait()
        await original_resume_session(*args)

    monkeypatch.setattr(call, "resume_session", resume_after_delay)
    proxy.resume_forwarding()
    await wait_until(resume_started.is_set)
    await page.keyboard.press("Enter")
    resume_allowed.set()
    await wait_until_online(tab)
    await tab.type_and_expect("q", "Score Menu")
    assert server.connection_manager.services.move_writer.stored_count == 0


async def test_stalled_connection_is_detected_within_ten_seconds(server, proxy, browser):
    tab = await BrowserTab.open(browser, server, PHONE_DEVICE, port=proxy.port)
    await tab.page.clock.install()
    await tab.page.reload()
    await tab.log_in("Ada")
    proxy.pause_forwarding()
    await tab.page.clock.run_for(10_000)
    assert await tab.page.locator("#reconnecting").is_visible()


async def test_race_resumes_after_reconnect(server, proxy, browser):
    match_controller = MatchController(server.connection_manager.services.matches)
    bob = await server.log_in("Bob")
    ada = await (await BrowserTab.open(browser, server, port=proxy.port)).log_in("Ada")
    await bob.type_and_expect("ro", "Table 1", "not ready")
    await ada.type_and_expect("r\r", "Table 1", "not ready")
    bob.type_keys(" ")
    await ada.type_and_expect(" ", "The race starts in 3")
    match_controller.advance_time(COUNTDOWN_SECONDS)
    await bob.expect_text("GO!")
    proxy.pause_forwarding()
    await bob.type_and_expect(RACE_SOLUTION[0], "You took")
    proxy.abort_connections()
    proxy.resume_forwarding()
    await ada.expect_text("Cleared 3")
    await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!")
    await bob.expect_text("Ada wins!")


async def test_superseded_or_kicked_tab_shows_reason_and_does_not_reconnect(server, browser):
    first_tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    second_tab = await first_tab.open_sibling_tab()
    await first_tab.expect_text("NO CARRIER", "somewhere else", selector="#ended")
    await first_tab.page.evaluate("dispatchEvent(new Event('online'))")
    await second_tab.expect_text("LOBBY")
    await second_tab.type_and_expect("1", "Main Menu")
    assert not server.board.run_command("kick", "Ada", "--reason", "Bedtime.").exit_code
    await second_tab.expect_text("Bedtime.", selector="#ended")
    assert server.connection_manager.admitted_counts["web"] == 2
    await first_tab.page.get_by_role("button", name="Call again").click()
    await wait_until_online(first_tab)

    assert not server.board.run_command("user", "ban", "Ada").exit_code
    await first_tab.page.get_by_role("button", name="Call again").click()
    await expect(first_tab.page.get_by_label("Password")).to_be_visible()


@pytest.mark.parametrize("settings", [{"web": {"origins": ["*"]}}])
async def test_cross_origin_iframe_gets_login_screen_not_signed_in_player(
    server, browser, settings
):
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    parent_html = f'<iframe src="{tab.page.url}"></iframe>'

    async def serve_framing_page(_request):
        return web.Response(text=parent_html, content_type="text/html")

    # Another port on the same host is a different origin, but shares the host's cookies.
    async with RawTestServer(serve_framing_page) as other_origin_server:
        await tab.load_url(str(other_origin_server.make_url("/")))
        await expect(tab.page.frame_locator("iframe").locator("#mirror")).to_contain_text("Handle:")
        await wait_until(
            lambda: [caller.handle for caller in server.connection_manager.calls] == [None]
        )
        await tab.page.context.close()
