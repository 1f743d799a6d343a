"""Tests of the Main Menu, tournament play, the calendar and the Score Menu, through a terminal."""

import threading

from doorserver.db.models import Hand
from doorserver.maintenance import jobs
from doorserver.terminal.charsets import Charset
from tests.support.board import TROVE_DEALS, encode_trove_moves
from tests.support.terminal import PASSWORD, TerminalClient

WINNING_KEYS = encode_trove_moves(TROVE_DEALS[0]["par_line"])


def load_hands(board):
    return board.read(lambda db: db.query(Hand).order_by(Hand.id).all())


async def test_new_player_message_is_shown_until_first_hand(server):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1", "Main Menu", "New here?", "12 h 00 min", "Rusty Johnson")
    screen = await terminal.type_and_expect("pqq", "Resume", "Tue 9 Mar · Hand 1 of 3")
    assert "New here?" not in screen


async def test_help_ends_with_tournament_page_and_returns_to_menu(server):
    terminal = await server.log_in("Ada")
    screen = await terminal.type_and_expect("1h", "Page 1 of")
    page_count = int(screen.splitlines()[0].split()[-1])
    await terminal.type_and_expect(
        " " * (page_count - 1), "A day has 3 hands", "hall of fame", "Space done"
    )
    await terminal.type_and_expect(" ", "Main Menu")


async def test_disconnect_stores_all_typed_ahead_moves(server):
    terminal = await server.log_in("Ada")
    line = TROVE_DEALS[0]["eager_line"]
    terminal.type_keys("1p" + encode_trove_moves(line))
    terminal.writer.write_eof()
    await terminal.expect_disconnect()
    second_terminal = await server.log_in("Ada")
    await second_terminal.type_and_expect(
        "1p", "just as you left it", f"Score {TROVE_DEALS[0]['eager_score']:,}"
    )
    assert [hand.move_count for hand in load_hands(server.board)] == [len(line)]


async def test_done_requires_confirmation_and_illegal_move_is_not_stored(server):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1p", "Score 0")
    await terminal.type_and_expect("D", "Done with this hand? (Y/N)")
    server.feed_keys_separately("Ada", "\r N  zz\x01\r")
    await terminal.expect_text("32", "quit")
    [hand] = load_hands(server.board)
    assert (hand.move_count, hand.finished_at) == (1, None)


async def test_redraw_restores_corrupted_screen(server):
    terminal = await server.log_in("Ada")
    original_screen = await terminal.type_and_expect("1p", "Score 0", "Q quit")
    terminal.screen.feed(b"\x1b[2J\x1b[9;9Hline noise")
    assert await terminal.type_and_expect("R", "Score 0", "Q quit") == original_screen


async def test_space_and_enter_do_not_skip_start_of_finale(server):
    terminal = await server.log_in("Ada")
    first_frame = await terminal.type_and_expect("1p" + WINNING_KEYS, "Score 25,200")
    terminal.type_keys(" \r")
    frames = {first_frame}
    await terminal.wait_until(lambda: frames.add(terminal.text) or len(frames) > 3, "more frames")
    assert "You are Champ" not in terminal.text
    await terminal.type_and_expect("n", "You are Champ")
    assert len(load_hands(server.board)) == 1  # the key that skipped the finale dealt no hand


async def test_hand_open_at_midnight_counts_for_its_original_day(server):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1p\r", "32")
    server.board.clock.advance_time(days=1)
    await terminal.type_and_expect("\rdy", "Tue 9 Mar", "doorserver register")
    server.feed_keys_separately("Ada", "nqq")
    await terminal.expect_text("Wed 10 Mar", "Hand 1 of 3")
    assert [(hand.day, hand.move_count) for hand in load_hands(server.board)] == [(9, 2)]


async def test_hand_open_at_month_end_is_closed_after_one_hour(server):
    board = server.board.seed_month("2027-04-01")
    board.clock.set_time("2027-03-31 23:59")
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1p\r", "Wed 31 Mar", "32")
    board.clock.set_time("2027-04-01 00:59")
    await terminal.type_and_expect("\r", "29")
    board.clock.set_time("2027-04-01 01:00")
    await terminal.type_and_expect("\r", "closed at its score", "Thu 1 Apr")
    await terminal.type_and_expect("p", "Thu 1 Apr · Hand 1 of 3")
    assert load_hands(board)[0].move_count == 2


async def test_shuffle_screen_shows_progress_and_then_deals_hand(board, monkeypatch):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    resume_event = threading.Event()
    shuffle_month = jobs.shuffle_month
    paused_counts = []

    def shuffle_with_pause(database, game, month, workers, progress):
        def report_progress(shuffled_count, total):
            if shuffled_count and not paused_counts:
                paused_counts.append(shuffled_count)
                resume_event.wait(60)
            progress(shuffled_count, total)

        workers.worker_count = 1
        shuffle_month(database, game, month, workers, report_progress)

    monkeypatch.setattr(jobs, "shuffle_month", shuffle_with_pause)
    async with board.run_server() as server:
        try:
            terminal = await server.log_in("Ada")
            await terminal.type_and_expect("1p", "Monthly maintenance")
            await terminal.wait_until(
                lambda: paused_counts and f" {paused_counts[0]} of 31" in terminal.text
            )
        finally:
            resume_event.set()
        await terminal.expect_text("Hand 1 of 1", "Score 0")


async def test_calendar_shows_day_status_as_text_marks(server):
    board = server.board.register_board()
    board.clock.set_time("2027-03-03 12:00")
    board.play_hand("Ada", 25200)
    board.clock.set_time("2027-03-09 12:00")
    board.play_todays_hands("Ada")
    terminal = await server.log_in("Ada")
    screen = await terminal.type_and_expect("1c", "March 2027", "played all today's hands")
    for text in (" 2   x ", " 3   h*", "(9)  √", "25,200", "missed", "you are Champ"):
        assert text in screen
    assert board.get_current_month().commitment in screen
    first_week_line = next(line for line in terminal.screen.lines if " 1   x" in line)
    assert first_week_line.index("1") // 8 == 1  # 1 March 2027 is a Monday


async def test_calendar_selects_day_by_number_arrow_or_click_and_labels_enter_key(server):
    server.board.register_board().play_todays_hands("Ada")
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1c35\r", "March has no day 35")
    await terminal.type_and_expect("12", "Enter play ahead Fri 12 Mar · Hand 1 of 3")
    await terminal.type_and_expect("\x1b[A\x1b[D", "Enter make up Thu 4 Mar")
    terminal.click_text(" 30 ")
    await terminal.expect_text("play ahead Tue 30 Mar")
    await terminal.type_and_expect("\r", "Tue 30 Mar · Hand 1 of 3", "Score 0")
    await terminal.type_and_expect("qqc1", "Enter resume Tue 30 Mar")
    assert [hand.day for hand in load_hands(server.board)] == [9, 9, 9, 30]


async def test_calendar_deals_no_hand_until_board_is_registered(server):
    server.board.play_todays_hands("Ada")
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1c8\r", "Mon 8 Mar", "doorserver register")
    await terminal.type_and_expect("qs", "Score Menu", "Rank")
    assert len(load_hands(server.board)) == 3
    await terminal.type_and_expect("qc8", "Mon 8 Mar", "doorserver register")
    server.board.register_board()
    await terminal.type_and_expect("\r", "Mon 8 Mar · Hand 1 of 3", "Score 0")


async def test_long_tables_paginate_and_always_show_own_row(server):
    for number in range(13):
        best_points = server.board.play_hand(f"Player {number}", 100 + 900 * number).score.points
    server.board.play_hand("Ada")
    terminal = await server.log_in("Ada")
    champ_status = f"{best_points + 1:,} more points would take the Champ's place from Player 12"
    for tab, title in [("", champ_status), ("m", "March 2027")]:
        screen = await terminal.type_and_expect(tab or "1s", title, "Page 1 of 2", "Q Main Menu")
        assert "Player 0 " not in screen
        assert ["►", "14", "Ada", "0", "0"] in [line.split() for line in terminal.screen.lines]
        screen = await terminal.type_and_expect("n", "Page 2 of 2", "Player 0 ")
        assert screen.count("►") == 1


async def test_sealed_month_appears_in_last_month_and_hall_of_fame_tabs(server):
    board = server.board.seed_month("2027-04-01")
    total = board.play_hand("Ada", 1000).score.points + 5000
    march = board.get_current_month()
    board.clock.set_time("2027-04-02 12:00")
    board.seal_month(march)
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1sl", "March 2027", "You were 1st of 1.", "final", f"{total:,}")
    await terminal.type_and_expect("h", "You have won 1 month.", "March 2027", f"{total:,}")
    await terminal.type_and_expect("c", "No day has a Champ yet.")


async def test_hand_at_move_limit_rejects_moves_and_can_be_ended(board):
    board.update_settings(limits={"moves_per_hand": 3})
    async with board.seed_month().run_server() as server:
        terminal = await server.log_in("Ada")
        await terminal.type_and_expect("1p\r\r\r\r", "all its 3 moves")
        await terminal.type_and_expect("dy", "Q Score Menu")
    assert load_hands(board)[0].move_count == 3


async def test_four_colour_option_changes_colours_and_keeps_suit_glyphs(server):
    terminal = await server.log_in("Ada", terminal_type="syncterm", charset=Charset.CP437_SUITS)
    await terminal.type_and_expect("1p\r", "32")
    await terminal.type_and_expect("qqp", "just as you left it")
    text = terminal.text
    cells = terminal.screen.get_cells(79, 22)
    await terminal.type_and_expect("qqqs1", "Saved")
    await terminal.type_and_expect("q1p", "just as you left it")
    assert terminal.screen.get_cells(79, 22) != cells
    assert {"♥", "♦", "♣", "♠"} & set(text) == {"♥", "♦", "♣", "♠"} & set(terminal.text) != set()


async def test_lobby_shows_disqualification_status(server):
    server.board.ensure_player("Ada")
    assert server.board.run_command("user", "disqualify", "Ada", "2027-03", "--yes").exit_code == 0
    screen = await (await server.log_in("Ada")).expect_text(
        "The sysop has taken you out of this month"
    )
    assert "hands are done" not in screen


async def test_main_menu_shows_registration_if_title_was_skipped(board):
    board.update_settings(rlogin={"enabled": True})
    async with board.seed_month().run_server() as server:
        bob = await server.log_in("Bob")
        assert "UNREGISTERED" not in await bob.type_and_expect("1", "Main Menu", "Q back")
        board.ensure_player("Ada")
        ada = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
        server.terminals.append(ada)
        await ada.type_and_expect(f"\0{PASSWORD}\0Ada\0ttrove\0", "Main Menu", "UNREGISTERED")
        board.register_board()
        await ada.type_and_expect("hq", "Main Menu", "Registered to Example BBS, sysop Sysop")


async def test_score_menu_opens_at_day_of_make_up_hand(server):
    server.board.register_board().play_todays_hands("Ada")
    server.board.play_todays_hands("Bob")
    server.board.play_hand("Bob", 1000, day=4)
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1c4", "Enter make up Thu 4 Mar")
    await terminal.type_and_expect("\rdy", "Q Score Menu")
    await terminal.type_and_expect("q", "Hall of fame", "Thu 4 Mar", "Bob", "Q Main Menu")
    assert "Today, " not in terminal.text
    await terminal.type_and_expect("t", "Today, Tue 9 Mar")
