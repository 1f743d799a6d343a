import asyncio

from doorserver.matches import manager
from doorserver.matches.seats import Subscriber


async def test_tables_that_open_together_queue_a_bounded_number_of_writes(server, monkeypatch):
    services = server.connection_manager.services
    table_count = 3 * manager.MAX_QUEUED_INSERTS
    calls = [server.board.begin_call(f"P{number}") for number in range(table_count)]
    run_write = services.database.run_write_for_players
    queued_count = 0
    peak_count = 0

    async def count_queued_inserts(player_ids, action, *args):
        nonlocal queued_count, peak_count
        is_insert = action is manager.insert_match
        queued_count += is_insert
        peak_count = max(peak_count, queued_count)
        result = await run_write(player_ids, action, *args)
        queued_count -= is_insert
        return result

    monkeypatch.setattr(services.database, "run_write_for_players", count_queued_inserts)
    subscribers = [Subscriber(*call, "", lambda: None) for call in calls]
    replicas = await asyncio.gather(*map(services.matches.open_match, subscribers))
    assert sorted(replica.match.number for replica in replicas) == list(range(1, table_count + 1))
    assert peak_count == manager.MAX_QUEUED_INSERTS
