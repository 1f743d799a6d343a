"""The database of every earlier release migrates without data loss."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from doorserver import __version__
from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.locks import disable_idle_timeout
from doorserver.db.row_copy import copy_rows
from doorserver.db.urls import build_sqlite_url
from doorserver.games.catalogue import load_installed_games
from doorserver.services.installation import open_database
from doorserver.settings import load_settings
from tests.support.backups import make_sql_mutator
from tests.support.database import dump_tables

pytestmark = [pytest.mark.quick, pytest.mark.lowest]

RELEASES_DIRECTORY = Path(__file__).parent
VERSIONS = sorted({path.stem for path in RELEASES_DIRECTORY.glob("*.db")} | {__version__})


@pytest.mark.parametrize("version", VERSIONS)
async def test_released_database_opens_with_all_rows_and_scores(board, version):
    expected = json.loads((RELEASES_DIRECTORY / f"{version}.json").read_text())
    shutil.copyfile(RELEASES_DIRECTORY / f"{version}.db", board.data_dir / "doorserver.db")
    board.clock.set_time(expected["now"])

    rows = dump_tables(board)
    assert {table: len(rows[table]) for table in expected["rows"]} == expected["rows"]
    assert board.run_command("check", "--json").json["hands"] == expected["rows"]["hands"]
    for expected_scores in expected["scores"]:
        actual_scores = board.run_command(
            "scores", expected_scores["game"], "--month", expected_scores["month"], "--json"
        ).json
        assert {key: actual_scores[key] for key in expected_scores} == expected_scores
    async with board.run_server() as server:
        terminal = await (await server.connect_terminal()).log_in(expected["open_hand"]["player"])
        await terminal.type_and_expect("1p", f"Score {expected['open_hand']['points']:,}", "quit")


# Release 1.0.0's rows after voiding one of Zoë's April hands and then disqualifying her. Ada's
# April hand and Zoë's March hand have the same void reason, entered manually by the sysop.
LEGACY_RULINGS_SQL = """
    INSERT INTO disqualifications VALUES (2, '2027-04-01', 'A solver.');
    UPDATE hands SET void_reason = 'Disqualified for the month. A solver.',
        finished_at = coalesce(finished_at, dealt_at) WHERE id IN (3, 4, 5);
    INSERT INTO hands (month_id, player_id, day, number, dealt_at, finished_at, void_reason,
        moves, move_count, points, made, won)
    SELECT 4, 2, 2, 1, dealt_at, dealt_at, 'A solver.', '', 0, 0, 0, 0 FROM hands WHERE id = 4;
    DELETE FROM day_scores WHERE month_id IN (2, 3);
    DELETE FROM month_scores WHERE month_id IN (2, 3);
    DELETE FROM crowns WHERE month_id IN (2, 3);
    DELETE FROM winners WHERE month_id = 2;
"""


async def test_disqualification_and_notice_survive_migration_from_0001(
    multi_backend_board, tmp_path
):
    board = multi_backend_board
    legacy_path = shutil.copyfile(RELEASES_DIRECTORY / "1.0.0.db", tmp_path / "old.db")
    make_sql_mutator(LEGACY_RULINGS_SQL)(legacy_path)
    settings = load_settings(board.data_dir, games=load_installed_games(), environ={})
    with (
        closing(Database(build_sqlite_url(legacy_path))) as source,
        open_database(settings) as target,
    ):
        schema.upgrade_schema(target, "0001")
        with source.read() as source_session, target.begin_transaction() as target_connection:
            disable_idle_timeout(target_connection)
            copy_rows(source_session.connection(), target_connection, lambda *_: None)
    board.clock.set_time("2027-04-02 13:00")

    def list_void_hand_ids():
        return [hand.id for hand in dump_tables(board)["hands"] if hand.void_reason]

    assert [hand.id for hand in dump_tables(board)["hands"] if hand.disqualified] == [4]
    assert list_void_hand_ids() == [3, 4, 5, 6]
    assert board.run_command("user", "reinstate", "Zoë", "2027-04").exit_code == 0
    assert list_void_hand_ids() == [3, 5, 6]
    assert board.run_command("check", "--json").json["differences"] == []
    async with board.run_server() as server:
        ada = await (await server.connect_terminal()).log_in("Ada")
        await ada.expect_text("1 unread")
        await ada.type_and_expect("i", "INBOX", "NEW", "Welcome back.")
