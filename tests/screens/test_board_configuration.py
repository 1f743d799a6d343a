"""Tests of the settings that select a board's games and sections."""

import pytest

from doorserver.maintenance.jobs import find_months_to_shuffle
from tests.support.board import TRIPLES, TROVE
from tests.support.terminal import PASSWORD, TerminalClient


async def connect_to_game(server, handle, game):
    server.board.ensure_player(handle)
    terminal = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
    server.terminals.append(terminal)
    terminal.type_keys(f"\0{PASSWORD}\0{handle}\0xtrn={game}\0")
    return terminal


async def test_lobby_lists_games_in_configured_order(board):
    board.update_settings(board={"games": [TRIPLES, "ttrove"]})
    async with board.seed_month().run_server() as server:
        await (await server.log_in("Ada")).type_and_expect("1", "TRIPLE TAKE", "Main Menu")


async def test_disabled_game_is_unreachable_and_keeps_its_scores(board):
    board.seed_month().play_hand("Ada", 1000)
    board.update_settings(board={"games": [TRIPLES]}, rlogin={"enabled": True})
    async with board.run_server() as server:
        assert "Treasure Trove" not in (await server.log_in("Ada")).text
        assert (
            "does not offer"
            in await (await connect_to_game(server, "Bob", TROVE)).expect_disconnect()
        )
    assert board.run_command("scores", TROVE, "--json").json["standings"][0]["player"] == "Ada"
    assert board.run_command("check").exit_code == 0
    board.clock.set_time("2027-04-02 12:00")
    due_months = board.read(find_months_to_shuffle, board.installation, board.clock())
    assert [tournament.game.code for tournament, _ in due_months] == [TRIPLES]


@pytest.mark.parametrize("command", ["config check", "status"])
def test_misspelled_game_code_reports_setting_and_suggestion(board, command):
    board.update_settings(board={"games": ["triple-tak"]})
    stderr = board.run_command(*command.split()).stderr
    assert "board.games" in stderr and "Did you mean" in stderr


async def test_disabled_races_and_chat_are_hidden_and_their_keys_ignored(board):
    board.update_settings(board={"races": False, "chat": False}, rlogin={"enabled": True})
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        bob = await connect_to_game(server, "Bob", TRIPLES)
        await bob.expect_text("Main Menu", "Q back")
        for handle, terminal, keys in (("Ada", ada, "cr"), ("Bob", bob, "tr")):
            assert "races" not in terminal.text and "Chat" not in terminal.text
            for key in keys:
                server.feed_keys_separately(handle, key + "w")
                await terminal.expect_text("WHO'S ONLINE")
                await terminal.type_and_expect("q", "Inbox")
