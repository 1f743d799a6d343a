"""Tests of the Main Menu's board sections, mainly for a caller who enters a game directly."""

import pytest

from tests.support.board import TRIPLES, TROVE
from tests.support.matches import RACE_SOLUTION, MatchController
from tests.support.terminal import PASSWORD, TerminalClient


@pytest.fixture
def board(board):
    board.update_settings(rlogin={"enabled": True})
    return board


async def connect_to_game(server, handle, game):
    server.board.ensure_player(handle)
    terminal = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
    server.terminals.append(terminal)
    terminal.type_keys(f"\0{PASSWORD}\0{handle}\0xtrn={game}\0")
    await terminal.expect_text("Main Menu", "Q back")
    return terminal


async def test_lobby_caller_sees_races_only_in_triple_take_menu_and_no_settings(server):
    ada = await server.log_in("Ada")
    assert "races" not in await ada.type_and_expect("1", "Main Menu", "Q back")
    server.feed_keys_separately("Ada", "r o q")
    await ada.expect_text("LOBBY")
    assert "Settings" not in await ada.type_and_expect("2", "Live races", "R races")
    await ada.type_and_expect("r", "No table is open")
    await ada.type_and_expect("q", "Main Menu")


async def test_direct_caller_is_notified_of_race_and_can_join_and_rejoin(server):
    match_controller = MatchController(server.connection_manager.services.matches)
    ada = await server.log_in("Ada")
    bob = await connect_to_game(server, "Bob", TRIPLES)
    await ada.type_and_expect("ro ", "Table 1")
    await bob.expect_text("A race is forming at Ada's table: R on the Main Menu.")
    bob.type_keys("rj ")
    await match_controller.run_countdown(ada, bob)
    await bob.type_and_expect(RACE_SOLUTION[0], "Bob 1")
    await bob.close()
    bob = await connect_to_game(server, "Bob", TRIPLES)
    await bob.expect_text("Your race is still on: press R on the Main Menu")
    await bob.type_and_expect("r", "Bob 1", "Cleared 3")


@pytest.mark.parametrize("game", [TROVE, TRIPLES])
async def test_direct_caller_can_change_settings(server, game):
    bob = await connect_to_game(server, "Bob", game)
    await bob.type_and_expect("on", "Colour names", "muted")
    await bob.type_and_expect("q", "Main Menu", "O settings")


async def test_direct_caller_can_open_chat_online_list_and_inbox(server):
    ada = await server.log_in("Ada")
    bob = await connect_to_game(server, "Bob", TROVE)
    await bob.type_and_expect("w", "WHO'S ONLINE", "Ada")
    await bob.type_and_expect("qi", "INBOX")
    await ada.type_and_expect("c", "CHAT")
    await bob.type_and_expect("qt", "CHAT")
    bob.type_keys("Hello from the game.\r")
    await ada.expect_text("Hello from the game.")
