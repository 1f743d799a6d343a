"""Writes whose size grows with the board run in batches, so that they do not block play."""

from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import Engine, event

from doorserver.admin.rulings import reset_months
from doorserver.community.notices import create_notice
from doorserver.db.models import ChatLine
from doorserver.maintenance import pruning
from doorserver.tournament.months import finalization
from doorserver.utils.errors import StorageError
from tests.support.board import TRIPLES
from tests.support.database import dump_tables

BATCH_SIZE = 2
PLAYER_COUNT = 7


@pytest.fixture
def board(multi_backend_board, monkeypatch):
    monkeypatch.setattr(finalization, "RESET_BATCH_PLAYERS", BATCH_SIZE)
    monkeypatch.setattr(finalization, "SEAL_BATCH_HANDS", BATCH_SIZE)
    monkeypatch.setattr(pruning, "BATCH_ROWS", BATCH_SIZE)
    multi_backend_board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    return multi_backend_board.seed_month()


def deal_open_hands(board):
    return [board.take_hand(board.begin_call(f"Player{index}")) for index in range(PLAYER_COUNT)]


@contextmanager
def record_changed_row_counts(statement):
    """Yield a live view of the rows changed per transaction by SQL that starts with `statement`."""
    row_counts = Counter()
    commits = []

    def count_rows(_connection, cursor, sql, *_):
        if sql.startswith(statement):
            row_counts[len(commits)] += cursor.rowcount

    listeners = {"after_cursor_execute": count_rows, "commit": lambda _: commits.append(True)}
    for name, listener in listeners.items():
        event.listen(Engine, name, listener)
    try:
        yield row_counts.values()
    finally:
        for name, listener in listeners.items():
            event.remove(Engine, name, listener)


def assert_each_player_notified_once(board, hands):
    notified_ids = [
        notice.player_id for notice in dump_tables(board)["notices"] if "again" in notice.text
    ]
    assert sorted(notified_ids) == [hand.call.player_id for hand in hands]


def test_reset_deletes_hands_in_batches_of_players(board):
    hands = deal_open_hands(board)
    other_game_hand = board.play_hand("Ada", 300, game=TRIPLES)
    with record_changed_row_counts("DELETE FROM hands") as row_counts:
        reset_months(board.installation, [board.get_current_month().id])
    assert (max(row_counts), sum(row_counts)) == (BATCH_SIZE, PLAYER_COUNT)
    assert [hand.id for hand in dump_tables(board)["hands"]] == [other_game_hand.id]
    assert board.get_current_month() is None
    assert_each_player_notified_once(board, hands)


@pytest.mark.parametrize("has_month_ended", [False, True], ids=["in the month", "after it"])
def test_maintain_completes_interrupted_reset(board, monkeypatch, has_month_ended):
    hands = deal_open_hands(board)
    month = board.get_current_month()
    created_notices = []

    def fail_in_the_second_batch(*arguments, **options):
        created_notices.append(create_notice(*arguments, **options))
        if len(created_notices) == 2 * BATCH_SIZE:
            raise StorageError("The database is unavailable.")

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(finalization, "create_notice", fail_in_the_second_batch)
        reset_months(board.installation, [month.id])
    assert len(dump_tables(board)["hands"]) == PLAYER_COUNT - BATCH_SIZE
    assert [board.take_hand(hand.call) for hand in hands] == [None] * PLAYER_COUNT

    if has_month_ended:
        board.clock.set_time("2027-04-02 12:00")
        board.seed_month()
    output = board.run_command("maintain")
    assert output.exit_code == 0, output.stderr
    rows = dump_tables(board)
    assert rows["hands"] == rows["month_scores"] == rows["winners"] == []
    assert month.secret not in [row.secret for row in rows["months"]]
    assert_each_player_notified_once(board, hands)
    assert board.take_hand(hands[-1].call).number == 1
    assert board.run_command("check", "--json").json["differences"] == []


def test_sealing_closes_open_hands_in_batches(board):
    deal_open_hands(board)
    month = board.play_hand("Ada", 2000, finish=False).month
    board.clock.now = month.closes_at
    with record_changed_row_counts("UPDATE hands") as row_counts:
        assert [winner.player for winner in board.seal_month(month)] == ["Ada"]
    assert (max(row_counts), sum(row_counts)) == (BATCH_SIZE, PLAYER_COUNT + 1)
    assert {hand.finished_at for hand in dump_tables(board)["hands"]} == {month.closes_at}


def test_pruning_deletes_rows_in_batches(board):
    ada = board.ensure_player("Ada")
    now = board.clock()
    timestamps = [now - timedelta(days=400)] * PLAYER_COUNT + [now]
    board.write(
        lambda db: db.add_all(
            ChatLine(player_id=ada, created_at=timestamp, text="Hi") for timestamp in timestamps
        )
    )
    with record_changed_row_counts("DELETE FROM chat") as row_counts:
        assert f"Pruned {PLAYER_COUNT} old chat lines." in board.run_command("maintain").stdout
    assert (max(row_counts), sum(row_counts)) == (BATCH_SIZE, PLAYER_COUNT)
    assert [line.at for line in dump_tables(board)["chat_lines"]] == [now]
