"""Tests that the longest names and largest scores are shown in full or visibly truncated."""

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.tournament.registration import (
    MAX_BBS_NAME_LENGTH,
    MAX_SYSOP_NAME_LENGTH,
    register_board,
)
from tests.support.terminal import PASSWORD

LONG_BOARD_NAME = "B" * 59 + "!"
LONG_HANDLE = "H" * 19 + "!"


async def test_longest_board_name_is_shown_in_full_on_title_signup_and_goodbye(board):
    bbs = "R" * MAX_BBS_NAME_LENGTH
    sysop = "S" * MAX_SYSOP_NAME_LENGTH
    board.update_settings(board={"name": LONG_BOARD_NAME})
    board.seed_month().write(register_board, board.clock(), bbs, sysop)
    async with board.run_server() as server:
        terminal = await server.connect_terminal()
        await terminal.expect_text(
            LONG_BOARD_NAME, f"Registered to {bbs},", f"sysop {sysop}", "Handle:"
        )
        await terminal.type_and_expect("new\r", "SIGN UP", LONG_BOARD_NAME)
        await terminal.type_and_expect(
            f"Ada\r{PASSWORD}\r{PASSWORD}\rg", "Goodbye, Ada.", LONG_BOARD_NAME
        )


async def test_longest_champ_handle_and_large_score_are_shown_in_full(server):
    for _ in range(4):
        server.board.play_hand(LONG_HANDLE, 25200)
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1", f"Champ: {LONG_HANDLE}", "100,800")
    await terminal.type_and_expect(
        "s", f"100,801 more points would take the Champ's place from {LONG_HANDLE}."
    )


async def test_plain_six_week_calendar_aligns_marks_with_days(board):
    board.clock.set_time("2027-05-24 12:00")
    board.seed_month().write(
        save_preferences, board.ensure_player("Ada"), Preferences(charset="ascii")
    )
    async with board.run_server() as server:
        terminal = await server.log_in("Ada")
        screen = await terminal.type_and_expect(
            "1c", "Calendar . May 2027", "Deals' seal", "Q=back"
        )
        assert screen.startswith(" TREASURE TROVE")
        assert "| 23  x >(24)   | 25    |" in screen
        assert "| 30    | 31    |" in screen
