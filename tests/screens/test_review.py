"""Tests of the traveller, reviews, the skill table and the record, through a terminal."""

import asyncio

from sqlalchemy import update

from doorserver.db.models import Hand, StoredDeal
from doorserver.screens.results import review
from tests.support.board import TRIPLES_DEALS, TROVE_DEALS, encode_trove_moves

EAGER_LINE = TROVE_DEALS[0]["eager_line"]
EAGER_HAND_KEYS = f"1p{encode_trove_moves(EAGER_LINE)}dy"


def get_normalized_text(terminal):
    return " ".join(terminal.text.split())


async def test_result_compares_hand_with_par_and_finished_hands(server):
    for number in range(7):
        server.board.play_hand(f"Ace{number}", 25_200)
    server.board.play_hand("Low", 0)
    server.board.play_hand("Busy", 9000, finish=False)
    ada = await server.log_in("Ada")
    await ada.type_and_expect(
        EAGER_HAND_KEYS, "On this deal: 8th of 9", "every card known", "▲you", "Score Menu"
    )
    for expected_text in ("Par 25,200 points", "40%", "1 Ace6 25,200 62%", "8 Ada 10,100 12%"):
        assert expected_text in get_normalized_text(ada)
    assert "best line" not in ada.text
    server.feed_keys_separately("Ada", ["\r", " ", "\x1b[B"])
    await ada.expect_text("Page 2 of 2", "Low")
    await ada.type_and_expect("b", "other players' hands show once March is sealed")
    await ada.type_and_expect("\x1b[A", "Page 1 of 2", "next: hand 2 of 3")
    await ada.type_and_expect("v", "other players' hands show once March is sealed")
    await ada.type_and_expect("n", "Hand 2 of 3", "Score 0")


async def test_review_steps_forward_and_back_and_jumps_to_slip(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "quit")
    initial_rows = [line[10:] for line in ada.screen.lines[2:6]]
    await ada.type_and_expect(
        EAGER_HAND_KEYS[2:] + "r", f"Ada, move 1 of {len(EAGER_LINE)}", "Next: ", "close review"
    )
    assert [line[10:] for line in ada.screen.lines[2:6]] == initial_rows
    await ada.type_and_expect("\x1b[D\x1b[C\x1b[C\x1b[B\x1b[D", "move 12 of")
    await ada.type_and_expect("l", "The hand ends here, with 10,100 points.", "Score 10,100")
    await ada.type_and_expect(
        "fs", "Playing the K♣ now shifts the packets", "Better: draw.", "Score 9,800"
    )
    await ada.type_and_expect("f", "move 1 of")
    await ada.type_and_expect("m", "A mistake of about")
    await ada.type_and_expect("q", "Where you stand")


async def test_slip_key_during_analysis_shows_progress_then_jumps_to_slip(server, monkeypatch):
    release_event = asyncio.Event()

    async def run_when_released(function, *args):
        await release_event.wait()
        return function(*args)

    monkeypatch.setattr(server.connection_manager.services.workers, "run", run_when_released)
    ada = await server.log_in("Ada")
    await ada.type_and_expect(EAGER_HAND_KEYS + "rs", "Looking for the slip")
    release_event.set()
    await ada.expect_text("Playing the K♣ now")


async def test_review_autoplay_pauses_at_slip(server, monkeypatch):
    monkeypatch.setattr(review, "STEP_SECONDS", 0.001)
    ada = await server.log_in("Ada")
    line = TRIPLES_DEALS[0]["steady_eager_line"].replace(" ", "")
    await ada.type_and_expect(f"2p{line}nyrs", "move 17 of 24", "To keep it", "bad luck")
    await ada.type_and_expect("f", "move 1 of 24", "Next: take")
    await ada.type_and_expect(" ", "move 17 of 24", "To keep it: take A F C.", "Space play")
    await ada.type_and_expect(" ", "The hand ends here", "Space play")


async def test_sealed_month_allows_review_of_best_line_and_other_players_hands(server):
    board = server.board
    board.play_hand("Bob", 25_200)
    board.play_hand("Ada", 900)
    march = board.get_current_month()
    board.seed_month("2027-04-01").clock.set_time("2027-04-01 02:00")
    board.seal_month(march)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1sl", march.secret)
    await ada.type_and_expect("r\r", "Ada, move 1 of")
    await ada.type_and_expect("qs", "On this deal: 2nd of 2", "best line")
    await ada.type_and_expect("bl", "Best line, the end", "Score 25,200")
    await ada.type_and_expect("qvl", "Bob, the end", "Score 25,200")
    await ada.type_and_expect("q\x1b[Bv", "Ada, move 1 of")
    await ada.type_and_expect("qq", "The record of Ada")


async def test_record_paginates_and_shows_void_reason(server):
    board = server.board
    first_hand = board.play_hand("Ada", 900)
    for _ in range(4):
        board.clock.advance_time(days=1)
        board.play_todays_hands("Ada")
    reason = "Played by a friend while Ada was away"
    board.write(lambda db: setattr(db.get(Hand, first_hand.id), "void_reason", reason))
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1sr", "Page 1 of 2", "Sat 13 Mar 2027", "4 (best 4)", "Share of par")
    await ada.type_and_expect("n\x1b[B", "Page 2 of 2", "Void", reason)
    await ada.type_and_expect("s", "On this deal: 0 players", reason)
    await ada.type_and_expect("q", "The record of Ada", "Main Menu")
    ada.click_text("Wed 10 Mar")
    await ada.type_and_expect("\r", "Wed 10 Mar · Hand 1 of 3", "the end", "close review")


async def test_skill_table_ranks_by_matchpoint_percentage_not_hand_count(board):
    board.update_settings(tournament={"skill_min_hands": 2})
    board.seed_month()
    for handle, scores in {"Ada": (900, 900), "Bob": (500, 500, 9000), "Cy": (2000,)}.items():
        for points in scores:
            board.play_hand(handle, points)
    async with board.run_server() as server:
        cy = await server.log_in("Cy")
        await cy.type_and_expect("1sk", "Matchpoints", "you need 1 more hand")
        for row in ("1 Ada 2 75.00%", "2 Bob 2 0.00%", "► - Cy 1 100.00%"):
            assert row in get_normalized_text(cy)
        board.play_hand("Cy", 0)
        await (await server.log_in("Cy")).type_and_expect("1sk", "You are 2nd of 3 for skill")


async def test_skill_and_record_do_not_depend_on_unfinished_deal(server, query_cache_ttl):
    query_cache_ttl(0)
    board = server.board
    for handle, points in (("Ada", 500), ("Bob", 900), ("Cy", 0), ("Bob", 9000), ("Cy", 900)):
        board.play_hand(handle, points)
    board.play_hand("Ada", 500, finish=False)
    ada = await server.log_in("Ada")

    async def capture_screens():
        skill = await ada.type_and_expect("1sk", "Matchpoints", "Q Main Menu")
        record = await ada.type_and_expect("r", "Share of par", "Enter review")
        await ada.type_and_expect("qq", "LOBBY")
        return skill, record

    def change_hand_two(db):
        db.execute(update(StoredDeal).filter_by(number=2).values(par=20_000))
        db.execute(update(Hand).filter_by(number=2).values(points=Hand.points * 2))

    initial_screens = await capture_screens()
    board.write(change_hand_two)
    board.clock.advance_time(minutes=1)
    await server.detect_outside_writes()
    assert await capture_screens() == initial_screens
