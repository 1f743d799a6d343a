"""Tests of the notice for a lost Champ day and of the inbox, over real sockets."""

import pytest
from sqlalchemy import select

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.community import notices
from doorserver.db.models import Call, DayLeader
from doorserver.tournament.standings.champ_notices import REPEAT_INTERVAL
from tests.support.board import TRIPLES, wait_until
from tests.support.matches import RACE_SOLUTION

CHAMP_LOST_TEXT = "Bob took your Champ day"


@pytest.fixture
async def bob(server):
    """Return Bob's terminal, with a hand open on a day that Ada leads."""
    server.board.play_hand("Ada", 400, game=TRIPLES)
    bob = await server.log_in("Bob")
    await bob.type_and_expect("2p", "Score 0", "QUIT")
    return bob


def list_unread_notices(board):
    return [
        notice.text
        for notice in board.read(notices.list_unread_notices, board.ensure_player("Ada"))
    ]


async def play_past_champ(server, bob):
    await bob.type_and_expect("".join(RACE_SOLUTION[:3]), "Score 1,500")
    await bob.type_and_expect("\x1bq", "Score Menu")
    await wait_until(lambda: list_unread_notices(server.board))


async def disconnect_and_wait(server, terminal):
    await terminal.close()
    latest_end_time_query = select(Call.ended_at).order_by(Call.id.desc())
    await wait_until(lambda: server.board.read(lambda db: db.scalar(latest_end_time_query)))


async def test_notice_is_sent_during_rivals_hand_and_does_not_interrupt_play(server, bob):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2pq", "Hand 2 of 3", "QUIT")
    await bob.type_and_expect(RACE_SOLUTION[0], "Score 500")
    text = f"{CHAMP_LOST_TEXT}, 9 Mar, in Triple Take with 500."
    await ada.expect_text(text, "Hand 2 of 3", "QUIT")
    assert list_unread_notices(server.board) == [text]
    ada.type_keys("we")
    await ada.wait_until(lambda: "Score 0" not in ada.text, "the claim of Q, W and E")


async def test_champ_overtaken_during_first_open_hand_gets_notice(server):
    board = server.board
    ada = await server.log_in("Ada")
    bob = await server.log_in("Bob")
    for terminal in (ada, bob):
        await terminal.type_and_expect("2p", "Score 0", "QUIT")
    await ada.type_and_expect(RACE_SOLUTION[0], "Champ: you 500")
    await wait_until(lambda: board.read(lambda db: db.scalar(select(DayLeader))))
    await bob.type_and_expect("".join(RACE_SOLUTION[:2]), "Score 1,000")
    await ada.expect_text(CHAMP_LOST_TEXT, "Score 500")


def test_lead_that_changes_often_leaves_one_notice_with_latest_score(board):
    board.seed_month()
    ada_id = board.ensure_player("Ada")

    def exchange_lead(ada_points):
        ada_points = board.play_hand("Ada", ada_points, finish=False).score.points
        bob_points = board.play_hand("Bob", ada_points + 1, finish=False).score.points
        [notice] = board.read(notices.list_notices, ada_id)
        assert notice.text.endswith(f"with {bob_points:,}.")
        assert notice.read_at is None
        board.write(notices.mark_notices_read, board.clock(), [notice.id])
        return notice.id

    first_id = exchange_lead(1000)
    assert exchange_lead(5000) == first_id  # the same id, so a call does not display it again
    board.clock.advance_time(seconds=REPEAT_INTERVAL.seconds)
    assert exchange_lead(10_000) > first_id


async def test_open_inbox_shows_new_notice(server):
    board = server.board
    board.write(save_preferences, board.ensure_player("Ada"), Preferences(notices=False))
    ada = await server.log_in("Ada")
    await ada.type_and_expect("i", "You have no notices.")
    board.write(notices.create_notice, board.clock(), board.ensure_player("Ada"), "A new word.")
    await ada.expect_text("INBOX", "NEW", "A new word.")
    assert list_unread_notices(board) == ["A new word."]


async def test_unread_notice_is_shown_at_each_login_until_read(server, bob):
    await play_past_champ(server, bob)
    for _ in range(2):
        ada = await server.log_in("Ada")
        await ada.expect_text(CHAMP_LOST_TEXT, "1 unread")
        await ada.type_and_expect("i", "INBOX", "NEW", CHAMP_LOST_TEXT)
        # No key follows the page, so the notice stays unread.
        await disconnect_and_wait(server, ada)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2", "Main Menu", "1 unread")
    await ada.type_and_expect("i", "NEW", "Tue 9 Mar", CHAMP_LOST_TEXT)
    assert "unread" not in await ada.type_and_expect("q", "Main Menu", "Q back")
    assert CHAMP_LOST_TEXT not in await ada.type_and_expect("q", "LOBBY", "no news")
    assert "NEW" not in await ada.type_and_expect("i", "INBOX", CHAMP_LOST_TEXT, "Q back")


async def test_unread_count_updates_and_only_shown_pages_are_marked_read(server):
    board = server.board
    ada = await server.log_in("Ada")
    for number in range(12):
        board.write(
            notices.create_notice, board.clock(), board.ensure_player("Ada"), f"Notice {number}."
        )
    await ada.expect_text("12 unread")
    await ada.type_and_expect("i", "Page 1 of 2", "Notice 11.", "Notice 3.")
    await ada.type_and_expect("q", "LOBBY", " 3 unread")
    await ada.type_and_expect("i", "INBOX", "Notice 0.")
    await ada.type_and_expect("n", "Page 2 of 2", "Notice 3.")
    await ada.type_and_expect("q", "LOBBY")
    assert list_unread_notices(board) == []


async def test_empty_inbox_shows_placeholder(server):
    await (await server.log_in("Ada")).type_and_expect("i", "You have no notices.")


async def test_muted_notice_appears_only_in_inbox(server, bob):
    board = server.board
    board.write(save_preferences, board.ensure_player("Ada"), Preferences(notices=False))
    ada = await server.log_in("Ada")
    await play_past_champ(server, bob)
    assert board.run_command("broadcast", "Last orders").exit_code == 0
    await ada.expect_text("Last orders")  # sent after the muted notice
    await disconnect_and_wait(server, ada)
    second_terminal = await server.log_in("Ada")
    assert b"Champ day" not in ada.received + second_terminal.received
    await second_terminal.type_and_expect("i", CHAMP_LOST_TEXT)
