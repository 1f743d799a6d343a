from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.sign_ins import create_sign_in
from doorserver.community.calls import begin_call, end_call
from doorserver.db.models import Player
from tests.support.database import dump_tables, execute_sql, seed_all_tables


def _create_temporary_sign_in(db, now, player_id):
    create_sign_in(db, now, PlayerInfo.from_row(db.get_one(Player, player_id)), is_persistent=False)


def test_pruning_deletes_only_expired_rows(multi_backend_board):
    board = multi_backend_board
    seed_all_tables(board)
    execute_sql(board, "UPDATE invites SET expires_at = made_at")
    board.write(_create_temporary_sign_in, board.clock(), board.ensure_player("Eve"))
    execute_sql(board, "UPDATE notices SET read_at = at WHERE text LIKE 'Welcome%'")
    old_unread_notices = [row for row in dump_tables(board)["notices"] if row.read_at is None]
    ada = board.ensure_player("Ada")
    board.write(begin_call, board.clock(), ada, "crashed", "telnet", None)
    assert "rune" not in board.run_command("maintain").stdout
    board.clock.advance_time(days=92)
    output = board.seed_month().run_command("maintain").stdout
    assert ("Sealed" in output, "rune" in output) == (True, False)  # as the clock may have jumped
    board.clock.advance_time(days=8)
    board.write(_create_temporary_sign_in, board.clock(), ada)
    recent_call_id = board.write(
        begin_call, board.clock(), board.ensure_player("Bob"), "", "telnet", None
    )
    board.write(end_call, board.clock(), board.ensure_player("Bob"), recent_call_id)
    board.seed_month()
    rows_before = dump_tables(board)
    assert (
        "Would prune 1 crashed server, 4 old calls"
        in board.run_command("maintain", "--dry-run").stdout
    )
    assert "Pruned 1 crashed server, 5 old calls" in board.run_command("maintain").stdout
    rows = dump_tables(board)
    for table in ("nodes", "chat_lines", "bans", "invites", "failed_logins", "door_times"):
        assert rows[table] == []
    assert [sign_in.player_id for sign_in in rows["sign_ins"]] == [ada]
    for table in ("door_aliases", "door_states", "house_hands", "identities"):
        assert rows[table] == rows_before[table]
    *kept_notices, sealing_notice = rows["notices"]
    assert kept_notices == old_unread_notices != []
    assert sealing_notice.text.startswith("April is over")
    assert [call.id for call in rows["calls"] if call.ended_at] == [recent_call_id]
    assert [hand.moves for hand in rows["hands"]] == [hand.moves for hand in rows_before["hands"]]
