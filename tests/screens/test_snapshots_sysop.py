"""Snapshot tests of the sysop's screens, and of the Main Menu for a caller with no lobby."""

from doorserver.accounts.boards import find_board, record_board_warning
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.db.models import Player, PlayerStatus, SysopNote
from doorserver.hosting.records import record_door_failure
from doorserver.protocols.drop_files.parser import IdentityFlaw
from tests.screens.test_snapshots_menus import (
    BOARD_TAG,
    ESC,
    LOGIN_STEPS,
    NEWS_TEXT,
    OPPONENT_HANDLE,
    PLAYER_HANDLE,
    seed_populated_board,
)
from tests.support.board import TRIPLES
from tests.support.screen_walker import ScreenStep, ScreenWalker


def seed_sysop_tasks(db, now, opponent_id, pending_player_id):
    db.get(Player, pending_player_id).status = PlayerStatus.PENDING
    db.add(SysopNote(player_id=opponent_id, created_at=now, text=f"{NEWS_TEXT} {NEWS_TEXT}"))
    record_door_failure(
        db, "freight", now, "It left after 1 second, saying: Runtime error 200 at 0A1F."
    )
    record_board_warning(find_board(db, BOARD_TAG), IdentityFlaw.FIRST_WORD)
    for alias in ("Heron of the Marshes", "Stoat of the Meadows"):
        get_or_create_player(db, now, find_board(db, BOARD_TAG).id, alias, "707")


def disable_lobby(server):
    for online_player in server.connection_manager.services.presence.online_players.values():
        online_player.direct_game_code = TRIPLES


SCENARIO = [
    *LOGIN_STEPS,
    ScreenStep("sysop-lobby", "", "Sysop's menu"),
    ScreenStep("sysop-menu", "!", "Find a player"),
    ScreenStep("sysop-sign-ups", "a", "Newcomer"),
    ScreenStep("sysop-player", "1", "waiting for approval"),
    ScreenStep("sysop-ban", "b", "Reason:"),
    ScreenStep("", ESC, "A player"),
    ScreenStep("sysop-notes", "qqn", "Maximiliana"),
    ScreenStep("sysop-note", "1", "to their inbox"),
    ScreenStep("sysop-news", "qqe", "post news"),
    ScreenStep("sysop-merges", "qm", "Stoat"),
    ScreenStep("sysop-merge", "1", "One person?"),
    ScreenStep("sysop-merge-confirmation", "m", "Type merge:"),
    ScreenStep("", ESC, "Dismiss"),
    ScreenStep("sysop-faults", "qqd", "Runtime error"),
    ScreenStep("main-menu-without-a-lobby", "qq2", "Main Menu", setup=disable_lobby),
]


async def test_screens_fit_every_size_and_match_snapshots(board, monkeypatch):
    seed_populated_board(board).run_command("user", "promote", PLAYER_HANDLE)
    board.write(
        seed_sysop_tasks,
        board.clock(),
        board.ensure_player(OPPONENT_HANDLE),
        board.ensure_player("Newcomer"),
    )
    async with board.run_server() as server:
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(SCENARIO)
