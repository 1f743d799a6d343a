"""PostgreSQL plans a move's statement once on a direct connection, and not behind a pooler."""

from sqlalchemy import select

from doorserver.db.models import Hand
from doorserver.tournament.play.group_commit import GroupCommit
from tests.support.pgbouncer import run_pgbouncer

MOVE_COUNT = 8
PREPARED_UPDATES_SQL = (
    "SELECT count(*) FROM pg_prepared_statements WHERE starts_with(statement, 'UPDATE hands')"
)


async def store_moves_and_count_prepared_updates(board):
    hand = board.seed_month().take_hand(board.begin_call("Ada"))
    database = board.installation.database
    group_commit = GroupCommit(database)
    for _ in range(MOVE_COUNT):
        prepared_move = hand.prepare_move("d", board.clock())
        await group_commit.store_write(prepared_move.update)
        hand.apply_move(prepared_move)
    assert board.read(lambda db: db.scalar(select(Hand.move_count))) == MOVE_COUNT
    with database.begin_transaction() as connection:
        return connection.exec_driver_sql(PREPARED_UPDATES_SQL).scalar_one()


async def test_move_is_prepared_on_direct_connection(postgres_board):
    assert await store_moves_and_count_prepared_updates(postgres_board) == 1


async def test_move_is_not_prepared_behind_pgbouncer(postgres_board, postgres_url):
    with run_pgbouncer(postgres_url) as pooled_url:
        postgres_board.update_settings(database={"url": pooled_url})
        assert await store_moves_and_count_prepared_updates(postgres_board) == 0
        postgres_board.close()
