"""Tests that open menus follow changes other than scores, without a key press."""

from doorserver.db.models import SysopNote


def send_note(board, handle, text):
    note = SysopNote(player_id=board.ensure_player(handle), created_at=board.clock(), text=text)
    board.write(lambda db: db.add(note))


async def test_new_note_updates_sysop_menu_and_its_list(server):
    board = server.board
    board.ensure_player("Ada")
    assert board.run_command("user", "promote", "Ada").exit_code == 0
    ada = await server.log_in("Ada")
    assert "1 new" not in await ada.type_and_expect("!", "SYSOP'S MENU", "Find a player")
    send_note(board, "Bob", "First")
    await ada.expect_text("1 new")
    await ada.type_and_expect("n", "New: First")
    send_note(board, "Cy", "Second")
    await ada.expect_text("New: Second")
    await ada.type_and_expect("2", "From Cy")


async def test_registration_updates_open_calendar(server):
    server.board.play_todays_hands("Ada")
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1c5", "This door is unregistered")
    server.board.register_board()
    await ada.expect_text("make up Fri 5 Mar")


async def test_news_and_new_caller_update_open_lobby(server):
    ada = await server.log_in("Ada")
    await ada.expect_text("1 online")
    assert server.board.run_command("news", "post", "Pairs on Friday").exit_code == 0
    await ada.expect_text("Pairs on Friday")
    await server.log_in("Bob")
    await ada.expect_text("2 online")


async def test_main_menu_countdown_follows_clock(server):
    server.board.clock.set_time("2027-03-09 23:30")
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "30 min")
    server.board.clock.advance_time(minutes=10)
    await ada.expect_text("20 min")
