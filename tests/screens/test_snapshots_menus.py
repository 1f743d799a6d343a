"""Snapshot tests of the menus, at five sizes and in words, with the longest names and scores.

To cover a new screen, add a `ScreenStep` to a scenario and write its snapshot:

    UPDATE_SNAPSHOTS=1 pytest tests/screens/test_snapshots_menus.py -k SCENARIO
"""

import pytest

from doorserver.accounts.boards import get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.accounts.passwords import hash_password
from doorserver.accounts.recovery_codes import hash_recovery_code
from doorserver.admin.messages import post_news
from doorserver.community import chat, notices
from doorserver.db.models import Player
from doorserver.tournament.registration import register_board
from tests.support.screen_walker import ScreenStep, ScreenWalker
from tests.support.terminal import PASSWORD, RECOVERY_CODE

BOARD_TAG = "LONGTAG8"
PLAYER_HANDLE = f"[{BOARD_TAG}]Wolfeschlegelsteinha"
OPPONENT_HANDLE = f"[{BOARD_TAG}]Maximiliana Montague"
BOARD_NAME = "The Worshipful Company of Makers of Playing Cards, Ltd. West"
SYSOP_NAME = "Bartholomew Featherstonehaugh-Cholmondel"
NEWS_TEXT = (
    "The board moves to a faster line on Saturday, and will be down from noon until about two."
)
ESC = "\x1b"

LOGIN_STEPS = [
    ScreenStep("", f"{PLAYER_HANDLE}\r", "Password:"),
    ScreenStep("", f"{PASSWORD}\r", "LOBBY"),
]
SCENARIOS = {
    "login": [
        ScreenStep("title", "", "Handle:"),
        ScreenStep("title-unknown", "Nobody Whatsoever II\r", "Sign up?"),
        ScreenStep("sign-up", "y", "Password:"),
        ScreenStep("", ESC, "Registered to"),
        ScreenStep("title-password", f"{PLAYER_HANDLE}\r", "Password:"),
        ScreenStep("title-refused", "wrong\r", "do not match"),
    ],
    "lobby": [
        *LOGIN_STEPS,
        ScreenStep("lobby", "", "LOBBY"),
        ScreenStep("news", "e", "NEWS"),
        ScreenStep("inbox", "qi", "INBOX"),
        ScreenStep("online", "qw", "caller online"),
        ScreenStep("last-callers", "l", "The latest calls"),
        ScreenStep("chat", "qc", "Say:"),
        ScreenStep("", ESC, "LOBBY"),
        ScreenStep("settings", "s", "Presentation"),
        ScreenStep("password", "p", "Old password:"),
        ScreenStep("", ESC, "unchanged"),
        ScreenStep("", "qn", "NOTE TO THE SYSOP"),
        ScreenStep("note", NEWS_TEXT, "about two."),
        ScreenStep("", "\r", "about two."),
        ScreenStep("note-sent", "/s\r", "has been sent"),
    ],
    "scores": [
        *LOGIN_STEPS,
        ScreenStep("main-menu", "1", "Main Menu"),
        ScreenStep("calendar", "c8", "Mon 8 Mar"),
        ScreenStep("scores-today", "qs", "Today, Tue 9 Mar"),
        ScreenStep("scores-month", "m", "Deals' seal"),
        ScreenStep("scores-champs", "c", "Champs of the Day"),
        ScreenStep("scores-last-month", "l", "February 2027"),
        ScreenStep("scores-hall-of-fame", "h", "Winner"),
        ScreenStep("scores-skill", "k", "Matchpoints"),
        ScreenStep("scores-boards", "b", "Board against board"),
        ScreenStep("scores-record", "r", "The record of"),
        ScreenStep("result", "s", "On this deal"),
    ],
}


def seed_populated_board(board):
    """Seed `board` with two months of play and a Champ bonus of 1,000,000, and return it."""
    board.update_settings(
        board={"name": BOARD_NAME, "contact": "the.sysop.in.chief@worshipful-company.example.org"},
        tournament={"champ_bonus": 1_000_000},
    )
    board.run_command("board", "add", BOARD_TAG)
    board.clock.set_time("2027-02-27 12:00")
    board.seed_month().write(register_board, board.clock(), BOARD_NAME, SYSOP_NAME)
    home_board_id = board.write(get_board, board.clock(), BOARD_TAG).id
    for handle in (PLAYER_HANDLE, OPPONENT_HANDLE):
        board.write(
            get_or_create_player,
            board.clock(),
            home_board_id,
            handle.removeprefix(f"[{BOARD_TAG}]"),
        )
    player_id = board.ensure_player(PLAYER_HANDLE)
    with board.installation.database.write() as db:
        player = db.get(Player, player_id)
        player.password_hash = hash_password(PASSWORD)
        player.recovery_code_hash = hash_recovery_code(RECOVERY_CODE)
    board.play_hand(OPPONENT_HANDLE, 25200)
    february = board.get_current_month()
    board.clock.set_time("2027-03-08 12:00")
    board.seed_month().seal_month(february)
    board.play_hand(PLAYER_HANDLE, 9000)
    board.clock.set_time("2027-03-09 12:00")
    for _ in range(4):
        board.play_hand(OPPONENT_HANDLE, 25200)
    for number in range(11):
        board.play_hand(f"Player {number}", 100 + 300 * number)
    board.play_hand(PLAYER_HANDLE, 700)
    for text in (
        "Triple Take has a new Champ.",
        NEWS_TEXT,
        f"{NEWS_TEXT} Open hands will wait for you.",
    ):
        board.write(post_news, board.clock(), text)
        board.write(notices.create_notice, board.clock(), player_id, text)
        board.write(
            chat.post_chat_message,
            board.clock(),
            board.ensure_player(OPPONENT_HANDLE),
            text,
            board.installation.settings.limits,
        )
    return board


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_screens_fit_every_size_and_match_snapshots(board, monkeypatch, scenario):
    monkeypatch.setattr("secrets.token_bytes", lambda size: bytes(range(size)))
    async with seed_populated_board(board).run_server() as server:
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(
            SCENARIOS[scenario]
        )
