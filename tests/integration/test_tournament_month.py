"""End-to-end tournament play by two callers."""

from doorserver.connection.key_reader import PASTE_IGNORED_MESSAGE
from tests.support.board import TROVE_DEALS, encode_trove_moves
from tests.support.terminal import PASSWORD


async def sign_up(server, handle):
    terminal = await server.connect_terminal()
    await terminal.expect_text("Handle:")
    await terminal.type_and_expect("new\r", "SIGN UP", "does not encrypt")
    await terminal.type_and_expect(f"{handle}\r{PASSWORD}\r{PASSWORD}\r", "LOBBY", handle)
    return terminal


def get_card_rows(terminal):
    """Return the screen rows that show cards, without the header that names the Champ."""
    return terminal.screen.lines[1:17]


async def test_two_players_get_same_deals_and_make_up_day_transfers_bonus(multi_backend_board):
    board = multi_backend_board
    board.update_settings(tournament={"hands_per_day": 1})
    first_deal, second_deal = TROVE_DEALS[:2]
    async with board.seed_month().register_board().run_server() as server:
        ada = await sign_up(server, "Ada")
        await ada.type_and_expect("1p", "Tue 9 Mar · Hand 1 of 1", "Score 0", "quit")
        ada_card_rows = get_card_rows(ada)
        await ada.type_and_expect(encode_trove_moves(first_deal["par_line"]), "Score 25,200")
        await ada.type_and_expect("x", "earned a free hand", "You are Champ of Tue 9 Mar")
        await ada.type_and_expect("\r n", PASTE_IGNORED_MESSAGE)
        await ada.type_and_expect("n", "Free hand 1", "Score 0", "quit")
        ada_free_card_rows = get_card_rows(ada)
        await ada.type_and_expect("dyqm", "March 2027", "You are 1st of 1 this month with 30,200")

        board.clock.advance_time(days=3)
        bob = await sign_up(server, "Bob")
        await bob.type_and_expect("1c9", "Finish today's hands first")
        await bob.type_and_expect("qpdyqqc9", "make up Tue 9 Mar · Hand 1 of 1")
        await bob.type_and_expect("\r", "Score 0", "Champ: Ada", "quit")
        assert get_card_rows(bob) == ada_card_rows
        await bob.type_and_expect(encode_trove_moves(first_deal["par_line"]), "Score 25,200")
        await bob.type_and_expect("x", "Any more points would take the Champ's place from Ada")
        await bob.type_and_expect("n", "Free hand 1", "Score 0", "quit")
        assert get_card_rows(bob) == ada_free_card_rows != ada_card_rows
        await bob.type_and_expect(
            encode_trove_moves(second_deal["eager_line"]) + "dy", "You are Champ of Tue 9 Mar"
        )

        points = 25200 + second_deal["eager_score"]
        # The notice is sent with Bob's first points beyond Ada's 25,200.
        await ada.expect_text("Bob took your Champ day, 9 Mar, in Treasure Trove with 2")
        await ada.type_and_expect("m", "March 2027", "You are 2nd of 2 this month with 25,200")
        await ada.expect_text(f"{points + 5000:,}")
        rows = [line.split() for line in ada.screen.lines]
        assert ["1", "Bob", f"{points:,}", "5,000", f"{points + 5000:,}"] in rows
        assert ["►", "2", "Ada", "25,200", "25,200"] in rows
