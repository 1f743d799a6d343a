"""Counts of the SQL that play and open screens cause, so that the hot path stays fast."""

import asyncio
import re
from contextlib import contextmanager

import pytest
from sqlalchemy import event

from doorserver.maintenance.scheduler import Scheduler
from tests.support.board import TRIPLES, TROVE, wait_until
from tests.support.caller_state import is_waiting_for_key
from tests.support.matches import RACE_SOLUTION

# What a process runs whether or not it has callers: the poll for outside writes, and its
# announcements, which are batched outside its transactions.
POLL_PATTERN = re.compile(r"PRAGMA data_version|SELECT txid_current|.*md5\(current_schema")
WRITE_PATTERN = re.compile(r"(INSERT INTO|UPDATE|DELETE FROM) \w+")
TOTALS = ["INSERT INTO day_scores", "INSERT INTO month_scores"]


def summarize_statement(sql):
    """Return the verb and table of a write, or else the first word."""
    match = WRITE_PATTERN.match(sql)
    return match.group() if match else sql.split()[0]


@contextmanager
def record_statements(server):
    """Yield a list of the server's statements."""
    statements = []

    def record_statement(_connection, _cursor, sql, *_):
        if not POLL_PATTERN.match(sql):
            statements.append(summarize_statement(sql))

    engine = server.connection_manager.services.database.engine
    event.listen(engine, "before_cursor_execute", record_statement)
    try:
        yield statements
    finally:
        event.remove(engine, "before_cursor_execute", record_statement)


async def do_nothing(_self):
    pass


@pytest.fixture(autouse=True)
def _no_background_jobs(monkeypatch, query_cache_ttl):
    """Stop the jobs and presence updates, and let any invalidated query run again at once."""
    monkeypatch.setattr(Scheduler, "run", do_nothing)
    monkeypatch.setattr("doorserver.community.presence.Presence.run", do_nothing)
    query_cache_ttl(0)


@pytest.fixture
async def busy_server(multi_backend_board, monkeypatch):
    """Provide a server on which Bob is the Champ, and which detects no further outside write.

    On PostgreSQL, the other tests' databases would otherwise cause reloads.
    """
    board = multi_backend_board.seed_month()
    board.ensure_player("Ada")
    board.ensure_player("Cy")
    for game in (TROVE, TRIPLES):
        board.play_hand("Bob", 5000, game=game)
    monkeypatch.setattr("doorserver.db.change_monitor.ChangeMonitor.run", do_nothing)
    async with board.run_server() as server:
        await wait_for_event_poll(server)
        yield server


async def wait_for_event_poll(server):
    events = server.connection_manager.services.events
    changes = server.connection_manager.services.database.changes
    await wait_until(lambda: events._delivered_version == changes.get_version(["events"]))


async def test_move_is_one_transaction_with_totals_only_if_it_scores(busy_server):
    ada = await busy_server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "35")
    await wait_for_event_poll(busy_server)
    with record_statements(busy_server) as statements:
        await ada.type_and_expect("\r", "32")
    assert statements == ["BEGIN", "UPDATE hands"]
    await ada.type_and_expect("qqq2p", "Score 0", "QUIT")
    with record_statements(busy_server) as statements:
        await ada.type_and_expect(RACE_SOLUTION[0], "Score 500", "Today 500")
    assert statements == ["BEGIN", "UPDATE hands", *TOTALS, "SELECT"]


async def test_ending_hand_and_dealing_next_are_two_writes_and_no_read(busy_server):
    """Bob is the Champ, which must not cost him an exclusive write."""
    cy = await busy_server.log_in("Cy")
    await cy.type_and_expect("1pdy", "On this deal: 2nd of 2")
    await cy.type_and_expect("ndy", "On this deal: only you")  # loads the second deal's traveller
    bob = await busy_server.log_in("Bob")
    await bob.type_and_expect("1pd", "(Y/N)", "Champ: you")
    await wait_for_event_poll(busy_server)
    with record_statements(busy_server) as statements:
        await bob.type_and_expect("y", "On this deal: 1st of 2")
        await cy.expect_text("On this deal: 1st of 2")
    assert statements == ["BEGIN", "UPDATE hands", "SELECT"]
    with record_statements(busy_server) as statements:
        await bob.type_and_expect("n", "Hand 3 of 3", "quit")
    assert statements == ["BEGIN", "INSERT INTO hands", "SELECT"]


async def test_menus_run_no_query_until_player_plays(busy_server):
    ada = await busy_server.log_in("Ada")
    await ada.type_and_expect("1", "Main Menu")
    await ada.type_and_expect("q", "LOBBY")
    await wait_for_event_poll(busy_server)
    busy_server.board.clock.advance_time(minutes=5)
    with record_statements(busy_server) as statements:
        await ada.type_and_expect("1", "Main Menu")
        await ada.type_and_expect("c", "Legend")
        await ada.type_and_expect("q", "Main Menu")
        await ada.type_and_expect("q", "3 hands to play today")
    assert statements == []
    await ada.type_and_expect("1p", "Score 0")
    await ada.type_and_expect("qq", "Main Menu", "Resume")
    await ada.type_and_expect("q", "Your hand is waiting")


async def test_menu_opened_before_outside_write_is_detected_is_corrected(busy_server):
    """`busy_server` detects no outside write, so the test publishes it after the menu is shown."""
    ada = await busy_server.log_in("Ada")
    await ada.type_and_expect("1", "Main Menu")
    assert busy_server.board.run_command("user", "promote", "Ada").exit_code == 0
    assert "Sysop's menu" not in await ada.type_and_expect("q", "LOBBY")
    busy_server.connection_manager.services.database.changes.publish_all_topics()
    await ada.expect_text("Sysop's menu")


async def test_idle_screens_run_no_query_on_unchanging_board(board, monkeypatch):
    monkeypatch.setattr("doorserver.db.cached_queries.SCREEN_REFRESH_SECONDS", 0.02)
    screens = {
        "": "LOBBY",
        "1": "Main Menu",
        "1p": "quit",
        "1pdy": "On this deal",
        "1c": "Legend",
        "1sm": "Deals' seal",
        "1sk": "No two players",
        "1sr": "Share of par",
        "i": "INBOX",
        "w": "WHO'S ONLINE",
        "c": "Say:",
        "!": "SYSOP'S MENU",
    }
    board.seed_month()
    for number in range(len(screens)):
        board.ensure_player(f"P{number}")
    assert board.run_command("user", "promote", f"P{len(screens) - 1}").exit_code == 0
    async with board.run_server() as server:
        for number, (keys, expected_text) in enumerate(screens.items()):
            await (await server.log_in(f"P{number}")).type_and_expect(keys, expected_text)
        changes = server.connection_manager.services.database.changes

        async def wake_screens():
            for _ in range(10):
                changes.request_redraw()
                await server.detect_outside_writes()
                await asyncio.sleep(0.03)

        await wait_for_event_poll(server)
        await wake_screens()  # they read the changes that the logins made
        with record_statements(server) as statements:
            board.clock.advance_time(minutes=1)
            await wake_screens()
        assert statements == []


async def test_key_in_hand_is_handled_within_transport_callback(board):
    """No task, future or timer comes between a key and its write, or the frame of a marker."""
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("1p", "Score 0", "35")
        [caller] = server.connection_manager.calls
        await wait_until(lambda: is_waiting_for_key(caller))
        initial_rows = caller.display.frame.rows
        caller.feed(b"2")
        assert caller.display.frame.rows != initial_rows
        await wait_until(lambda: is_waiting_for_key(caller))
        marked_rows = caller.display.frame.rows
        caller.feed(b"\r")
        [update] = server.connection_manager.services.move_writer._writes
        assert update.log_entry.startswith("d@")
        assert caller.display.frame.rows == marked_rows  # the move is drawn only after its commit
        await ada.expect_text("32")
