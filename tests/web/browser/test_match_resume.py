"""Reloading the page at a race table."""

import pytest

from tests.support.browser import BrowserTab
from tests.support.matches import RACE_SOLUTION, MatchController

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def reload_and_expect(tab, *texts):
    await tab.page.reload()
    await tab.expect_text(*texts)


async def test_reload_keeps_seat_in_countdown_and_tally_on_result(server, browser):
    match_controller = MatchController(server.connection_manager.services.matches)
    bob = await server.log_in("Bob")
    ada = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await bob.type_and_expect("ro ", "READY")
    await ada.type_and_expect("r\r", "Table 1", "not ready")
    await ada.type_and_expect(" ", "The race starts in 3")
    await reload_and_expect(ada, "The race starts in 3")
    await match_controller.run_countdown(ada, bob)
    await bob.type_and_expect("".join(RACE_SOLUTION), "YOU WIN!")
    await reload_and_expect(ada, "Bob wins!", "Bob, won 1", "Press Space for a rematch")


async def test_reload_keeps_spectator_watching(server, browser):
    match_controller = MatchController(server.connection_manager.services.matches)
    ada, _ = await match_controller.start_race(server, "Ada", "Bob")
    server.board.ensure_player("Cy")
    cy = await (await BrowserTab.open(browser, server)).log_in("Cy")
    await cy.type_and_expect("rw", "You are watching")
    await reload_and_expect(cy, "You are watching")
    await ada.type_and_expect("".join(RACE_SOLUTION), "YOU WIN!")
    await reload_and_expect(cy, "Ada wins!", "You are watching.")
