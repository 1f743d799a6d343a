"""SIGKILL during shuffling, sealing and migration."""

import shutil
from datetime import timedelta

from sqlalchemy import inspect, select

from doorserver.db import schema
from doorserver.db.models import Base, Hand, Month, StoredDeal
from doorserver.tournament.deals.shuffle import shuffle_pack
from doorserver.tournament.months.finalization import read_hall_of_fame
from doorserver.tournament.months.lifecycle import get_next_month_start
from doorserver.utils.bundled import get_bundled_path
from tests.faults.instrumented_process import patch_migrations
from tests.faults.process_killer import assert_database_consistent, parametrize_kill_batches
from tests.faults.reference_model import CHAMP_BONUS_POINTS
from tests.support.board import TRIPLES, TROVE
from tests.support.database import dump_tables, seed_all_tables


def read_months_and_deals(db):
    months = {(month.game, month.first_day): month for month in db.scalars(select(Month))}
    deals = db.execute(select(Month.game, Month.first_day, *StoredDeal.__table__.c).join(Month))
    return months, set(deals)


@parametrize_kill_batches(2, 50)
async def test_killed_shuffle_keeps_secret_and_deals_and_leaks_no_worker(killer):
    board = killer.board
    rng = killer.rng
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    months, deals = board.read(read_months_and_deals)

    def assert_append_only():
        current_months, current_deals = board.read(read_months_and_deals)
        assert current_deals >= deals
        for key, month in months.items():
            assert current_months[key].secret == month.secret
            assert month.commitment in (None, current_months[key].commitment)
        for key, month in current_months.items():
            is_complete = (
                sum((deal.game, deal.first_day) == key for deal in current_deals) == month.day_count
            )
            assert bool(month.commitment) == is_complete
        assert_database_consistent(board)
        return current_months, current_deals

    board.update_settings(maintenance={"backups_kept": 0})
    while not killer.is_done:
        if len(months) % 2 == 0 and months and all(month.commitment for month in months.values()):
            _, latest_month = max(months)
            board.clock.set_time(f"{get_next_month_start(latest_month)} 12:00")
        scenario_index = killer.kills_by_phase.total() % 3
        if scenario_index == 2:  # kill during worker start-up
            await killer.run_until_killed(
                killer.build_trigger("shuffling", rng.randrange(4), 0.5), "maintain"
            )
        else:
            trigger = killer.build_trigger(
                "shuffling", 0, rng.choice((0.005, 0.3)), "INSERT INTO deals"
            )
            await killer.run_until_killed(trigger, "serve" if scenario_index == 1 else "maintain")
        months, deals = assert_append_only()
    assert killer.orphan_count

    assert board.run_command("maintain").exit_code == 0
    months, deals = assert_append_only()
    assert all(month.commitment for month in months.values())
    for deal in deals:
        month = months[deal.game, deal.first_day]
        pack = board.installation.tournaments[deal.game].game.rules.pack
        secret = bytes.fromhex(month.secret)
        expected_cards = shuffle_pack(
            pack, secret, deal.game, month.get_date(deal.day), deal.number, deal.attempt
        )
        assert deal.cards == " ".join(expected_cards)


def seed_finished_month(board):
    """Seed an ended month that Ada wins with open hands. Return its first day and her totals."""
    first_day = board.seed_month().get_current_month().first_day
    totals = {}
    for game in (TROVE, TRIPLES):
        board.play_hand("Bob", 100, game=game)
        hand = board.play_hand("Ada", 2000, game=game, finish=False)
        totals[game] = hand.state.points + CHAMP_BONUS_POINTS
    board.clock.set_time(f"{get_next_month_start(first_day) + timedelta(days=1)} 12:00")
    board.seed_month()
    return first_day, totals


def check_sealed_games(db, first_day, totals):
    """Assert that each game's month is fully sealed or unchanged. Return the sealed games."""
    sealed_games = set()
    for month in db.scalars(select(Month).where(Month.first_day == first_day)):
        winners = [
            (winner.player, winner.total)
            for winner in read_hall_of_fame(db, month.game)
            if winner.first_day == first_day
        ]
        hands = db.scalars(select(Hand).where(Hand.month_id == month.id))
        open_hand_count = sum(hand.finished_at is None for hand in hands)
        assert (winners, open_hand_count) == (
            ([("Ada", totals[month.game])], 0) if month.sealed_at else ([], 1)
        )
        if month.sealed_at:
            sealed_games.add(month.game)
    return sealed_games


@parametrize_kill_batches(2, 50)
async def test_killed_sealing_is_atomic(killer):
    board = killer.board
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    seed_finished_month(board)
    killer.profile_command("maintain")
    interrupted_count = 0
    while not (killer.is_done and interrupted_count):
        first_day, totals = seed_finished_month(board)
        tables_before = dump_tables(board)
        phase = "backing up" if killer.kills_by_phase.total() % 5 == 4 else "sealing"
        await killer.run_until_killed(killer.build_random_trigger(phase), "maintain")
        sealed_games = board.read(check_sealed_games, first_day, totals)
        if len(sealed_games) < len(totals):
            interrupted_count += 1
        assert (
            not sealed_games
            or (board.data_dir / f"backups/before-sealing-{first_day:%Y-%m}.db").exists()
        )
        assert_database_consistent(board)

        assert board.run_command("maintain").exit_code == 0
        assert board.read(check_sealed_games, first_day, totals) == totals.keys()
        tables_after = dump_tables(board)
        assert tables_after["deals"] == tables_before["deals"]
        assert [hand.moves for hand in tables_after["hands"]] == [
            hand.moves for hand in tables_before["hands"]
        ]
    assert_database_consistent(board)


# SQLite alters a table by copying it, dropping the original and renaming the copy. Most rows in the
# database have a foreign key to one of these tables.
REBUILT_TABLES = ("players", "months", "hands")
MIGRATION_TEMPLATE = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{new_revision}", "{old_revision}"

def upgrade():
    recreate = "always" if op.get_bind().dialect.name == "sqlite" else "auto"
    for name in {tables}:
        with op.batch_alter_table(name, recreate=recreate) as table:
            table.add_column(sa.Column("since_{new_revision}", sa.Text()))
        op.execute(f"UPDATE {{name}} SET since_{new_revision} = 'filled'")
"""


def install_next_migration(killer, monkeypatch):
    """Add one migration, and return the latest revision before and after it."""
    old_revision = schema.REVISIONS[-1]
    new_revision = f"{int(old_revision) + 1:04}"
    script = MIGRATION_TEMPLATE.format(
        old_revision=old_revision, new_revision=new_revision, tables=REBUILT_TABLES
    )
    (killer.migrations_directory / "versions" / f"{new_revision}_later.py").write_text(script)
    patch_migrations(killer.migrations_directory, monkeypatch.setattr)
    return old_revision, new_revision


def read_schema(killer):
    """Return the database's revision and the column names of each table."""
    with killer.open_unmigrated_database() as database, database.connect() as connection:
        tables = inspect(connection).get_multi_columns().items()
        columns = {
            table: {column["name"] for column in table_columns}
            for (_, table), table_columns in tables
        }
        return schema.get_revision(database), columns


@parametrize_kill_batches(2, 50)
async def test_killed_migration_is_atomic(killer, tmp_path, monkeypatch):
    board = killer.board
    upgrade_command = ("db", "upgrade")
    # About one kill in five interrupts the initial migration of an empty database.
    while killer.kills_by_phase.total() < (killer.target_kill_count + 3) // 5:
        skip_count = killer.rng.randrange(len(Base.metadata.tables))
        await killer.run_until_killed(
            killer.build_trigger("migrating", skip_count, 0, "\nCREATE TABLE"), *upgrade_command
        )
        assert read_schema(killer) == (None, {})

    seed_all_tables(board)
    rows = dump_tables(board)
    killer.migrations_directory = shutil.copytree(
        get_bundled_path("migrations"), tmp_path / "migrations"
    )
    install_next_migration(killer, monkeypatch)
    killer.profile_command(*upgrade_command)
    interrupted_count = 0
    while not (killer.is_done and interrupted_count):
        _, old_columns = read_schema(killer)
        old_revision, new_revision = install_next_migration(killer, monkeypatch)
        new_columns = old_columns | {
            table: old_columns[table] | {f"since_{new_revision}"} for table in REBUILT_TABLES
        }
        phase = "backing up" if killer.kills_by_phase.total() % 5 == 4 else "migrating"
        await killer.run_until_killed(killer.build_random_trigger(phase), *upgrade_command)
        revision, columns = read_schema(killer)
        assert (revision, columns) in [(old_revision, old_columns), (new_revision, new_columns)]
        if revision == old_revision:
            interrupted_count += 1

        assert board.run_command(*upgrade_command).exit_code == 0
        assert read_schema(killer) == (new_revision, new_columns)
        assert dump_tables(board) == rows
        assert_database_consistent(board)
