"""Snapshot tests of screens that normally close by themselves: tall art, shuffling and goodbye."""

from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.session.call import show_goodbye
from doorserver.tournament.play.api import PlayApi
from tests.screens.test_snapshots_menus import LOGIN_STEPS, seed_populated_board
from tests.support.screen_walker import ScreenStep, ScreenWalker


async def test_screens_fit_every_size_and_match_snapshots(board, monkeypatch):
    async def get_partial_progress(_):
        return 70, 186

    async def deal_no_hand(*_):
        return None

    async def show_goodbye_until_key(session):
        await show_goodbye(session)
        await wait_for_choice(session.caller, session.caller.display._presenter.frame)

    monkeypatch.setattr(PlayApi, "get_shuffle_progress", get_partial_progress)
    monkeypatch.setattr(PlayApi, "resume_or_deal_hand", deal_no_hand)
    monkeypatch.setattr("doorserver.screens.play.shuffle_screen.SHUFFLE_POLL_SECONDS", 60)
    monkeypatch.setattr("doorserver.screens.session.call.show_goodbye", show_goodbye_until_key)
    (board.data_dir / "art").mkdir()
    (board.data_dir / "art" / "welcome.ans").write_text(("/\\" * 39 + "\r\n") * 20)
    steps = [
        ScreenStep("title-with-art", "", "Handle:"),
        *LOGIN_STEPS,
        ScreenStep("shuffling", "1p", "70 of 186"),
        ScreenStep("goodbye", "qqg", "Thank you for calling"),
    ]
    async with seed_populated_board(board).run_server() as server:
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(steps)
