"""Doors in the lobby through `board.games`, and a board of doors alone."""

import re

import pytest

from doorserver.relay_client.client import SERVER_LOST_MESSAGE
from doorserver.screens.session.call import DATABASE_ERROR_MESSAGE
from doorserver.transports.connection_manager import INTERNAL_ERROR_MESSAGE, SHUTDOWN_MESSAGE
from doorserver.transports.keepalive import KEEPALIVE_TIMEOUT_MESSAGE
from doorserver.transports.relay_server import STOPPED_MESSAGE
from tests.support.board import TROVE
from tests.support.database import execute_sql
from tests.support.hosting import install_script_door
from tests.support.web_client import WebClient

CARD_WORD_PATTERN = re.compile(
    r"\b(cards|deals?|hands?|moves?|races|standings|tournaments?|unregistered)\b", re.IGNORECASE
)


@pytest.fixture
def doors_only_board(board):
    install_script_door(board, description="It repeats what you say.", minutes_per_day=30)
    board.update_settings(board={"games": ["Echo"], "name": "Door Room"}, web={"enabled": True})
    return board


async def test_lobby_keeps_keys_of_games_and_doors_when_one_is_hidden(board):
    install_script_door(board, code="secret", visibility="sysop")
    install_script_door(board)
    board.update_settings(board={"games": ["secret", "echo", "ttrove"]})
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        assert re.findall(r"(\d)  (Secret|Echo|Treasure|Triple)", ada.text) == [
            ("2", "Echo"),
            ("3", "Treasure"),
        ]
        await ada.type_and_expect("2", "Say something")
        await ada.type_and_expect("q\r", "LOBBY")
        await ada.type_and_expect("3", "Main Menu")


async def test_doors_only_screens_mention_no_card_game(doors_only_board):
    async with doors_only_board.run_server() as server:
        newcomer = await server.connect_terminal()
        texts = [await newcomer.expect_text("Handle:")]
        texts.append(await newcomer.type_and_expect("new\r", "know you by"))
        ada = await server.log_in("Ada")
        texts.append(await ada.expect_text("Echo", "30 min left", "All doors"))
        texts.append(await ada.type_and_expect("s", "SETTINGS"))
        await ada.type_and_expect("q1", "Say something")
        await ada.type_and_expect("q\r", "LOBBY")
        texts.append(await ada.type_and_expect("g", "Goodbye, Ada"))
        grace = await server.log_in("Grace")
        [caller] = [call for call in server.connection_manager.calls if call.handle == "Grace"]
        caller.resize_window(38, 20)
        texts.append(await grace.expect_text("Enlarge the window"))
    assert CARD_WORD_PATTERN.findall("\n".join(texts)) == []


def test_disconnect_messages_mention_no_card_game():
    messages = [
        DATABASE_ERROR_MESSAGE,
        INTERNAL_ERROR_MESSAGE,
        KEEPALIVE_TIMEOUT_MESSAGE,
        SERVER_LOST_MESSAGE,
        SHUTDOWN_MESSAGE,
        STOPPED_MESSAGE,
    ]
    assert CARD_WORD_PATTERN.findall(" ".join(messages)) == []


@pytest.mark.parametrize(
    "command",
    ["status", "maintain", "check", "config check", "stats", "user show Ada", "hosted list"],
)
def test_doors_only_command_succeeds_and_deals_no_month(doors_only_board, command):
    doors_only_board.ensure_player("Ada")
    result = doors_only_board.run_command(*command.split())
    assert result.exit_code == 0, result.stderr
    assert execute_sql(doors_only_board, "SELECT id FROM months") == []


def test_month_in_progress_is_sealed_after_card_games_are_withdrawn(board):
    board.seed_month().play_hand("Ada", 1000)
    install_script_door(board)
    board.update_settings(board={"games": ["echo"]})
    board.clock.set_time("2027-04-02 12:00")
    assert board.run_command("maintain").exit_code == 0
    assert execute_sql(board, "SELECT id FROM months WHERE sealed_at IS NULL") == []


async def test_doors_only_web_pages_lead_to_doors(doors_only_board):
    async with doors_only_board.run_server() as server, WebClient(server) as web:
        for path in ("/", "/sign-up", "/terminal", "/doors", "/players/1", f"/standings/{TROVE}"):
            page = await web.get(path)
            assert page.status == (404 if path.startswith(("/players", "/standings")) else 200)
            visible_text = re.sub(r"(?s)<dialog.*?</dialog>|<(?!meta)[^>]*>", "", page.text)
            assert CARD_WORD_PATTERN.findall(visible_text) == [], path
            assert "door.svg" in page.text and "icon.svg" not in page.text, path
            assert re.search(r'href="[./]*doors["/]', page.text), path
        assert (await web.get("/standings")).headers["Location"].endswith("doors")
        for path in ("door.svg", "door-192.png", "door-512.png"):
            assert (await web.get(f"/static/{path}")).status == 200
        assert (await web.get("/healthz")).status == 200


def test_door_in_lobby_cannot_be_removed(doors_only_board):
    result = doors_only_board.run_command("hosted", "remove", "echo", "--yes")
    assert (result.exit_code, "board.games" in result.stderr) == (1, True)
    assert (doors_only_board.data_dir / "hosted" / "echo.toml").exists()


def test_missing_lobby_door_is_reported_and_does_not_block_hosted_commands(doors_only_board):
    doors_only_board.update_settings(board={"games": ["ecco"]})
    stderr = doors_only_board.run_command("config", "check").stderr
    assert "board.games" in stderr and "Did you mean echo?" in stderr
    assert doors_only_board.run_command("hosted", "list").exit_code == 0
