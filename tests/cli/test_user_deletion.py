from sqlalchemy import select

from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.players import get_player
from doorserver.accounts.sign_ins import create_sign_in
from doorserver.community.calls import begin_call
from doorserver.db.models import (
    Base,
    Board,
    ChatLine,
    DoorAlias,
    Identity,
    MatchAction,
    MatchEntry,
    MatchRating,
    MatchRecord,
    Player,
    StoredMatch,
    SysopNote,
)
from doorserver.hosting.records import add_door_usage
from tests.support.board import TROVE

HANDLE = "Zebedee"
ADDRESS = "198.51.100.77"

# How deletion treats each column that references a player. Add a new column to one of these sets,
# to `seed_player_data`, and to doorserver/admin/player_accounts.py.
DELETED_REFERENCES = {
    "sign_ins.player_id",
    "identities.player_id",
    "door_times.player_id",
    "calls.player_id",
    "chat_lines.player_id",
    "disqualifications.player_id",
    "notes.player_id",
    "notices.player_id",
    "notices.about_id",
    "race_entries.player_id",
    "race_ratings.player_id",
}
ANONYMIZED_REFERENCES = {
    "door_aliases.player_id",
    "audit.player_id",
    "crowns.player_id",
    "daily_usage.player_id",
    "day_scores.player_id",
    "events.player_id",
    "hands.player_id",
    "match_actions.player_id",
    "month_scores.player_id",
    "winners.player_id",
}

PLAYER_REFERENCE_COLUMNS = {
    str(column): column
    for table in Base.metadata.sorted_tables
    for column in table.columns
    if column.name == "player_id" or column.references(Player.__table__.c.id)
}


def find_referencing_columns(db, player_id):
    return {
        name
        for name, column in PLAYER_REFERENCE_COLUMNS.items()
        if db.scalar(select(column).where(column == player_id).limit(1))
    }


def dump_all_tables(db):
    return str([db.execute(select(table)).all() for table in Base.metadata.sorted_tables])


def seed_player_data(db, now, player_id):
    begin_call(db, now, player_id, "", "telnet", ADDRESS)
    player = db.get(Player, player_id)
    player.joined_from = ADDRESS
    player.preferences = {"x": HANDLE}
    remote_board = Board(tag="FAR", added_at=now)
    race = MatchRecord(token="t", finished_at=now, seconds=60)
    match = StoredMatch(token="t", ladder="RACES", action_count=1, changed_at=now)
    db.add_all([remote_board, race, match])
    db.flush()
    db.add(
        MatchAction(
            match_id=match.id, sequence=0, kind="join", time_ms=0, player_id=player_id, text=""
        )
    )
    db.add(ChatLine(player_id=player_id, created_at=now, text=f"I am {HANDLE}"))
    db.add(
        Identity(
            player_id=player_id, board_id=remote_board.id, alias=HANDLE, since=now, seen_at=now
        )
    )
    add_door_usage(db, "freight", player_id, now.date(), seconds=1, visit_count=1, now=now)
    db.add(DoorAlias(player_id=player_id, number=1, name=HANDLE, digest="1"))
    create_sign_in(db, now, PlayerInfo.from_row(player), is_persistent=True)
    db.add(SysopNote(player_id=player_id, created_at=now, text=f"From {HANDLE}"))
    db.add(
        MatchEntry(
            player_id=player_id, race_id=race.id, rank=1, triples=1, misses=0, rating=1, change=1
        )
    )
    db.add(MatchRating(player_id=player_id, mu=25, sigma=8, rating=1, races=1, wins=1, triples=1))


def test_every_player_reference_is_classified_as_deleted_or_anonymized():
    assert set(PLAYER_REFERENCE_COLUMNS) == DELETED_REFERENCES | ANONYMIZED_REFERENCES


def test_delete_erases_personal_data_and_preserves_sealed_results(multi_backend_board):
    board = multi_backend_board.seed_month()
    board.play_hand("Ada", 100)
    board.play_hand("Zeb", 25200)
    voided_hand = board.play_hand("Zeb", 100)
    march = board.get_current_month()
    board.run_command("user", "rename", "Zeb", HANDLE)
    board.run_command("hand", "void", voided_hand.id, "--reason", f"{HANDLE} asked.", "--yes")
    board.clock.set_time("2027-04-02 12:00")
    board.seal_month(march)
    ada_hand = board.seed_month().play_hand("Ada", 100)
    board.play_hand(HANDLE, 25200)
    board.seed_month("2027-05-01").run_command("user", "disqualify", HANDLE, "2027-05", "--yes")
    player = board.read(get_player, HANDLE)
    board.write(seed_player_data, board.clock(), player.id)
    assert (
        board.read(find_referencing_columns, player.id)
        == DELETED_REFERENCES | ANONYMIZED_REFERENCES
    )
    scores_before = board.run_command("scores", TROVE, "--month", "2027-03", "--json").stdout

    assert board.run_command("user", "delete", HANDLE, "--yes").exit_code == 0

    assert board.read(find_referencing_columns, player.id) == ANONYMIZED_REFERENCES
    database_dump = board.read(dump_all_tables).lower()
    assert HANDLE.lower() not in database_dump and ADDRESS not in database_dump
    assert board.read(lambda db: db.get(Player, player.id)).password_hash is None
    scores_after = board.run_command("scores", TROVE, "--month", "2027-03", "--json").stdout
    assert scores_after == scores_before.replace(HANDLE, "[deleted]") != scores_before
    april_report = board.run_command("scores", TROVE, "--json").json
    assert [(row["player"], row["total"]) for row in april_report["standings"]] == [
        ("Ada", ada_hand.score.points + 5000)
    ]
    assert board.run_command("check").exit_code == 0
    assert board.ensure_player(HANDLE) != player.id
    assert board.run_command("user", "show", HANDLE, "--json").json["hands"] == 0
    assert board.run_command("user", "delete", HANDLE, "--yes").exit_code == 0


def test_deleted_handle_is_absent_from_data_directory_files(board):
    board.seed_month().play_hand(HANDLE, 100)
    board.write(seed_player_data, board.clock(), board.ensure_player(HANDLE))
    board.run_command("user", "rename", HANDLE, HANDLE.upper())
    board.close()

    def find_file_suffixes_containing_handle():
        files = (path for path in board.data_dir.rglob("*") if path.is_file())
        return {
            path.suffix for path in files if HANDLE.lower().encode() in path.read_bytes().lower()
        }

    assert {".db", ".html"} <= find_file_suffixes_containing_handle()
    board.run_command("user", "delete", HANDLE, "--yes")
    assert find_file_suffixes_containing_handle() == set()
