import asyncio

import pytest
from sqlalchemy import event, select

from doorserver.db.models import Hand
from doorserver.tournament.play.group_commit import GroupCommit
from tests.support.terminal import TIMEOUT_SECONDS

pytestmark = pytest.mark.quick


def prepare_first_moves(board, player_count):
    hands = [board.take_hand(board.begin_call(f"P{number}")) for number in range(player_count)]
    return [hand.prepare_move("d", board.clock()).update for hand in hands]


def read_move_counts(board):
    return board.read(lambda db: db.scalars(select(Hand.move_count).order_by(Hand.id)).all())


async def test_stale_moves_are_rejected_within_one_group_transaction(multi_backend_board):
    board = multi_backend_board.seed_month()
    commits = []
    updates = prepare_first_moves(board, 8)
    for number in (1, 2, 6):
        board.begin_call(f"P{number}")
    event.listen(board.installation.database.engine, "commit", commits.append)
    group_commit = GroupCommit(board.installation.database)
    hand_ids = await asyncio.gather(*map(group_commit.store_write, updates))
    stored = [hand_id is not None for hand_id in hand_ids]
    assert (len(commits), group_commit.stored_count, group_commit.failed_count) == (1, 5, 3)
    assert stored == [number not in (1, 2, 6) for number in range(8)] == read_move_counts(board)


async def test_unwritable_move_does_not_fail_rest_of_group(multi_backend_board):
    board = multi_backend_board.seed_month()
    updates = prepare_first_moves(board, 3)
    updates[1] = updates[1]._replace(made=object())
    futures = map(GroupCommit(board.installation.database).store_write, updates)
    results = await asyncio.gather(*futures, return_exceptions=True)
    assert [type(result) for result in results] == [int, TypeError, int]
    assert read_move_counts(board) == [1, 0, 1]


async def test_cancelled_write_is_stored_and_does_not_fail_rest_of_group(board):
    first_update, second_update = prepare_first_moves(board.seed_month(), 2)
    group_commit = GroupCommit(board.installation.database)
    cancelled_task = asyncio.create_task(group_commit.store_write(first_update))
    other_task = asyncio.create_task(group_commit.store_write(second_update))
    await asyncio.sleep(0)
    cancelled_task.cancel()
    assert await asyncio.wait_for(other_task, TIMEOUT_SECONDS) == second_update.hand_id
    assert read_move_counts(board) == [1, 1]
