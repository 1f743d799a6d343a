"""Helpers that dump, query and seed a whole database."""

from datetime import date, timedelta

from sqlalchemy import text

from doorserver.accounts.addresses import add_ban, parse_network
from doorserver.accounts.invites import create_invite
from doorserver.community.calls import update_heartbeat
from doorserver.community.notices import create_notice
from doorserver.community.usage import UsageDelta, add_usage
from doorserver.db import models
from doorserver.db.models import Base
from tests.support.board import TRIPLES
from tests.support.house import seed_house_hands


def dump_tables(board, exclude=()):
    with board.installation.database.read() as db:
        return {
            table.name: db.execute(table.select().order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
            if table.name not in exclude
        }


def execute_sql(board, statement):
    with board.installation.database.write() as db:
        result = db.connection().execute(text(statement))
        return result.all() if result.returns_rows else None


def seed_all_tables(board):
    """Put a row in every table, with March sealed and April current. Return Ada's open hand."""
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 1})
    board.seed_month().register_board()
    board.play_hand("Ada", 25200)
    board.play_hand("Zoë", 3000)
    board.play_hand("Zoë", 300, game=TRIPLES)
    board.clock.set_time("2027-04-02 12:00")
    assert board.seed_month().run_command("maintain").exit_code == 0
    board.play_hand("Zoë", 1000)
    seed_house_hands(board, days=[2], game=TRIPLES)
    open_hand = board.play_hand("Ada", 2000, finish=False)
    board.write(
        _seed_remaining_tables,
        board.clock(),
        board.ensure_player("Ada"),
        board.ensure_player("Eve"),
    )
    empty_tables = [name for name, rows in dump_tables(board).items() if not rows]
    assert not empty_tables, f"Add a row to these tables in _seed_remaining_tables: {empty_tables}"
    return open_hand


def _seed_remaining_tables(db, now, ada_id, eve_id):
    add_ban(db, now, parse_network("192.0.2.0/24"), "flooding", now + timedelta(days=7))
    create_invite(db, now, 2, None)
    update_heartbeat(db, now - timedelta(hours=1), "crashed", "serve")
    create_notice(db, now, ada_id, "Welcome back.")
    race = models.MatchRecord(token="first", finished_at=now, seconds=95)
    remote_board = models.Board(tag="far", allow=["198.51.100.0/24"], added_at=now)
    match = models.StoredMatch(token="closed", ladder="RACES", action_count=1, changed_at=now)
    db.add_all([race, remote_board, match])
    db.flush()
    entry_fields = {"rank": 1, "triples": 9, "misses": 1, "rating": 1040, "change": 40}
    rating_fields = {
        "mu": 27.635,
        "sigma": 25 / 3.1,
        "rating": 1040,
        "races": 1,
        "wins": 1,
        "triples": 9,
    }
    db.get_one(models.Player, eve_id).preferences = {"baud": 2400}
    db.add_all(
        [
            models.AuditEntry(
                created_at=now, actor="sysop", action="user add", player_id=eve_id, detail=""
            ),
            models.Identity(
                board_id=remote_board.id, player_id=eve_id, alias="eve", since=now, seen_at=now
            ),
            models.ChatLine(player_id=ada_id, created_at=now, text="Who wants a race? ♠"),
            models.Disqualification(
                player_id=eve_id, first_day=now.date().replace(day=1), reason="x"
            ),
            models.DailyUsage(
                kind="door",
                day=now.date(),
                code="freight",
                player_id=ada_id,
                call_count=1,
                milliseconds=60_000,
            ),
            models.DoorAlias(player_id=ada_id, number=1, name="Ada", digest="ada"),
            models.DoorLease(
                door="freight",
                node=1,
                machine="crashed",
                handle="a backup",
                is_exclusive=True,
                is_watchable=False,
                renewed_ms=0,
                duration_ms=1,
            ),
            models.DoorQueueEntry(
                door="freight", call_id=db.get_one(models.Player, ada_id).call_id
            ),
            models.DoorState(door="freight", failed_at=now, failure="It would not start."),
            models.DoorTime(player_id=ada_id, day=now.date(), door="freight", seconds=60, visits=1),
            models.FailedLogin(origin="203.0.113.9", created_at=now),
            models.News(created_at=now, text="April's hands are dealt."),
            models.SysopNote(player_id=ada_id, created_at=now, text="It's <b>good</b>; 100% fun."),
            models.MatchAction(match_id=match.id, sequence=0, kind="tick", time_ms=0, text=""),
            models.MatchEntry(race_id=race.id, player_id=ada_id, **entry_fields),
            models.MatchRating(player_id=ada_id, **rating_fields),
            models.SignIn(
                token_hash="5e",
                player_id=ada_id,
                is_persistent=True,
                expires_at=now + timedelta(days=90),
            ),
        ]
    )


def seed_usage(board, handle, kind, code, minutes, day="2027-03-09"):
    """Add one call or visit of `minutes` by `handle` to the statistics of `day`."""
    player_id = board.ensure_player(handle)
    delta = UsageDelta(kind, date.fromisoformat(day), code, player_id, 1, minutes * 60_000)
    board.write(add_usage, [delta])
