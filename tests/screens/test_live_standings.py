"""Tests that an open screen shows score changes without a key press."""

import asyncio

import pytest
from sqlalchemy import event

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.db import cached_queries
from doorserver.screens.common import format_approximate_rank
from doorserver.terminal.charsets import Charset
from tests.support.board import TRIPLES, TROVE_DEALS, encode_trove_moves
from tests.support.matches import RACE_GRID, RACE_SOLUTION, find_invalid_triple, get_card_indexes

WINNING_SCORE = 25_200
OPENING_KEYS = encode_trove_moves(TROVE_DEALS[0]["par_line"][:20])


@pytest.mark.parametrize(
    ("keys", "initial_text", "updated_text"),
    [
        ("1", "Champ: Ada", "Champ: Bob"),
        ("1p", "Champ: you", "Champ: Bob"),
        ("1pd", "Champ: you", "Champ: Bob"),
        ("1pdy", "You are Champ", "from Bob"),
        ("1c", "*", "25,200"),
        ("1s", "You are Champ", "You are 2nd of 2"),
        ("1sm", "1st of 1", "30,200"),
        ("1sc", "You hold 1 day", "You hold 0 days"),
        ("1sk", "No two players", "100.00%"),
        ("1sb", "5,", "Bob"),
        ("1srs", "1st of 1", "On this deal: 2nd of 2"),
    ],
)
async def test_win_in_another_process_updates_open_screen(server, keys, initial_text, updated_text):
    server.board.play_hand("Ada", 500)
    ada = await server.log_in("Ada")
    assert updated_text not in await ada.type_and_expect(keys, initial_text)
    hand = server.board.take_hand(server.board.begin_call("Bob"))
    # Bob does not leave the hand, so Ada receives no notice that would trigger a reload.
    server.board.play_moves(hand, TROVE_DEALS[0]["par_line"])
    await ada.expect_text(updated_text)


@pytest.mark.parametrize(
    ("rank", "player_count", "expected"),
    [
        (100, 900, "100th of 900"),
        (101, 2000, "top 10%"),
        (201, 2000, "top 20%"),
        (900, 900, "top 100%"),
    ],
)
def test_rank_beyond_100_is_formatted_as_decile(rank, player_count, expected):
    assert format_approximate_rank(rank, player_count) == expected


async def test_champ_change_updates_ascii_caller(server):
    server.board.play_hand("Ada", 500)
    server.board.write(
        save_preferences, server.board.ensure_player("Ada"), Preferences(Charset.ASCII)
    )
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Champ: you")
    server.board.play_hand("Bob", WINNING_SCORE)
    await ada.expect_text("Champ: Bob")


async def test_penalty_drops_leader_below_runner_up_before_cache_expires(server, query_cache_ttl):
    query_cache_ttl(3600)
    server.board.play_hand("Bob", 1, game=TRIPLES)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2p", "Score 0", "QUIT")
    await ada.type_and_expect(RACE_SOLUTION[0], "Score 500", "Champ: you 500")
    await ada.type_and_expect(
        find_invalid_triple(RACE_GRID.take_cards(get_card_indexes(RACE_SOLUTION[0]))), "Score 400"
    )
    await ada.type_and_expect(
        "\x1bq", "Score Menu", "96 more points would take the Champ's place from Bob"
    )


async def test_next_hand_shows_current_champ(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect(f"1p{OPENING_KEYS}dy", "You are Champ")
    server.board.play_hand("Bob", WINNING_SCORE)
    await ada.type_and_expect("n", "Hand 2 of 3", "Champ: Bob", "2nd of 2")


async def test_own_points_are_current_despite_stale_cache(server, query_cache_ttl):
    query_cache_ttl(3600)
    points = server.board.play_hand("Bob", 100).score.points
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "Champ: Bob", "not placed")
    await ada.type_and_expect("p" + encode_trove_moves(TROVE_DEALS[0]["par_line"]), "Score 25,200")
    await ada.type_and_expect(
        "x", "You are Champ", "1st of 2 this month with 30,200", "deal: 1st of 2"
    )
    await ada.type_and_expect("qm", "March 2027", "Deals' seal")
    assert [line.split()[-4:] for line in ada.screen.lines[6:8]] == [
        ["Ada", "25,200", "5,000", "30,200"],
        ["2", "Bob", f"{points:,}", f"{points:,}"],
    ]


async def test_voided_hand_updates_open_screen(server):
    board = server.board
    bob_hand = board.play_hand("Bob", WINNING_SCORE)
    ada = await server.log_in("Ada")
    await ada.type_and_expect(f"1p{OPENING_KEYS}u", "Champ: Bob", "for practice hands only")
    assert (
        board.run_command("hand", "void", bob_hand.id, "--reason", "A bot", "--yes").exit_code == 0
    )
    await ada.expect_text("Champ: you", "1st of 1")
    assert (
        board.run_command("hand", "void", bob_hand.id + 1, "--reason", "A bot", "--yes").exit_code
        == 0
    )
    await ada.expect_text("nobody yet", "not placed", "counts for nothing")


async def test_main_menu_shows_new_day_after_midnight(server):
    server.board.play_hand("Ada", 500)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "Tue 9 Mar", "Hand 2 of 3")
    server.board.clock.advance_time(days=1)
    await ada.expect_text("Wed 10 Mar", "Hand 1 of 3", "nobody yet")


async def test_hand_open_at_midnight_keeps_following_month_standings(server):
    server.board.play_hand("Bob", 500)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Today", "Champ: Bob", "2nd of 2")
    server.board.clock.advance_time(days=1)
    server.board.play_hand("Cy", 500)
    assert "Today" not in await ada.expect_text("3rd of 3")


async def test_standings_query_is_shared_and_not_run_without_viewers(server, query_cache_ttl):
    callers = [await server.log_in(f"P{number}") for number in range(4)]
    queries = []

    @event.listens_for(server.connection_manager.services.database.engine, "before_cursor_execute")
    def record_query(_connection, _cursor, statement, *_):
        if "month_scores" in statement:
            queries.append(statement)

    await asyncio.sleep(cached_queries.SCREEN_REFRESH_SECONDS * 1.2)
    assert not queries
    query_cache_ttl(3600)
    for caller in callers:
        await caller.type_and_expect("1sm", "Deals' seal")
    assert len(queries) == 1
