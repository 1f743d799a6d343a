import pytest
from sqlalchemy import delete, update

from doorserver.db.models import News, Player

pytestmark = pytest.mark.quick


async def test_outside_write_changes_every_topic(multi_backend_board):
    board = multi_backend_board
    board.ensure_player("Bob")
    database = board.open_installation().database
    await database.poll_outside_writes()
    version = database.changes.get_version(["hands"])
    board.ensure_player("Ada")
    await database.poll_outside_writes()
    assert database.changes.get_version(["hands"]) > version


async def test_own_write_changes_only_its_tables_and_columns(multi_backend_board):
    board = multi_backend_board
    database = board.installation.database
    ada_id = board.ensure_player("Ada")
    topics = ("players", "players.muted", "players.handle", "news", "hands")

    async def list_changed_topics(write):
        await database.poll_outside_writes()
        versions = {topic: database.changes.get_version([topic]) for topic in topics}
        board.write(write)
        await database.poll_outside_writes()
        return [
            topic for topic in topics if database.changes.get_version([topic]) > versions[topic]
        ]

    async def assert_write_changes(write, expected_topics):
        # On PostgreSQL, a concurrent test's write to another database also changes every topic.
        for _ in range(100):
            if (changed_topics := await list_changed_topics(write)) != list(topics):
                break
        assert changed_topics == expected_topics

    def rename_ada(db):
        db.get_one(Player, ada_id).handle += "a"

    await assert_write_changes(rename_ada, ["players", "players.handle"])
    await assert_write_changes(
        lambda db: db.execute(update(Player).values(muted=True)), ["players", "players.muted"]
    )
    await assert_write_changes(lambda db: db.execute(delete(News)), [])
    await assert_write_changes(lambda db: db.add(News(created_at=board.clock(), text="")), ["news"])
