"""Routine writes on PostgreSQL do not wait for moves, and stay correct when two servers race."""

import asyncio
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from doorserver.accounts.authenticator import Authenticator
from doorserver.accounts.players import find_player, get_locked_player
from doorserver.admin.player_accounts import rename_player
from doorserver.admin.sysop_api import SysopApi
from doorserver.community.chat import ChatRoom
from doorserver.community.events import EventBus, EventKind, publish_event
from doorserver.community.notices import MessagesApi
from doorserver.community.presence import Presence
from doorserver.community.usage import UsageMeter
from doorserver.db.locks import Resource
from doorserver.db.models import ChatLine, Notice
from doorserver.hosting import records
from doorserver.maintenance.pruning import prune_expired_rows
from doorserver.tournament.play.moves import store_hand_updates
from doorserver.transports.board_auth import build_drop_file_handshake
from doorserver.utils.errors import RequestError
from tests.support.board import TROVE, get_known_deal
from tests.support.concurrent_writes import prepare_scoring_move, read_columns
from tests.support.drop_files import build_door32
from tests.support.hosting import install_script_door

ADDRESS = "192.0.2.1"
NEW_PASSWORD = "a long new password"
SCOPED_COMMAND_LINES = (
    "broadcast Hello",
    "news post Hello",
    "invite create",
    "kick Bob",
    *(
        f"user {verb} Bob"
        for verb in ("mute", "unmute", "ban", "unban", "approve", "promote", "demote")
    ),
    "user level Bob 60",
    "user rename Bob Robert",
    "board add FAR --allow 192.0.2.1",
    "board set FAR --name Far",
    "board recipes FAR",
    "hosted close lord",
    "hosted open lord",
    "hosted remove lord --yes",
    "hand show 1",
    "unregister",
)


@pytest.fixture
def board(shared_board, monkeypatch):
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    return shared_board


def build_authenticator(server, **changed_limits):
    settings = server.installation.settings
    limits = settings.limits.model_copy(update=changed_limits)
    settings = settings.model_copy(update={"limits": limits})
    return Authenticator(server.database, lambda: settings, server.clock)


def build_presence(server):
    usage_meter = UsageMeter(server.clock().date)
    return Presence(server.database, EventBus(server.database), server.clock, "serve", usage_meter)


async def post_chat_line(server, player_id, text, **changed_limits):
    limits = server.installation.settings.limits.model_copy(update=changed_limits)
    events = EventBus(server.database)
    room = ChatRoom(server.database, events, build_presence(server), server.clock, lambda: limits)
    await room.post_message(player_id, text)


async def log_in_by_drop_file(server, alias, user_number):
    data = build_door32(alias, user_number, name="Ada Lovelace")
    handshake = await build_drop_file_handshake(server.installation, "HOME", "DOOR32.SYS", data)
    return handshake.player


async def run_command(board, *arguments):
    result = await asyncio.to_thread(board.run_command, *arguments)
    assert result.exit_code == 0, result


async def catch_request_error(awaitable):
    try:
        await awaitable
    except RequestError as error:
        return str(error)
    return None


async def test_routine_writes_finish_while_move_is_uncommitted(board, server_a, server_b):
    bob = board.play_hand("Bob", 5000)
    _, move = prepare_scoring_move(board, "Ada")
    bob_id = bob.call.player_id
    authenticator = build_authenticator(server_b)
    async with server_a.pause_before_commit(server_a.store_updates(move)) as paused_move:
        await build_presence(server_b).open()
        await server_b.log_in(bob_id)
        await post_chat_line(server_b, bob_id, "Hello")
        await MessagesApi(server_b.database, board.clock, bob_id).send_note("Hello")
        await server_b.notify_overtaken_champ(bob)
        await authenticator.record_failed_attempt(ADDRESS, "test", "password")
        cy = await authenticator.sign_up("Cy", NEW_PASSWORD, ADDRESS)
        await authenticator.change_password(cy, NEW_PASSWORD * 2)
        for _ in range(2):  # as a new player, and as a known one
            await log_in_by_drop_file(server_b, "Di", 4)
        assert not paused_move.done()


async def test_commands_on_one_player_board_or_door_finish_while_move_is_uncommitted(
    board, server_a, server_b
):
    install_script_door(board, "true", code="lord")
    presence = build_presence(server_b)
    await presence.open()
    caller = SimpleNamespace(transport="test", address=None)
    await presence.add_player(caller, board.ensure_player("Bob"))
    _, move = prepare_scoring_move(board, "Ada")
    async with server_a.pause_before_commit(server_a.store_updates(move)) as paused_move:
        for command_line in SCOPED_COMMAND_LINES:
            await run_command(board, *command_line.split())
        assert not paused_move.done()


async def test_sysop_menu_actions_finish_while_move_is_uncommitted(board, server_a, server_b):
    sysop_api = SysopApi(server_b.installation, board.ensure_player("Cy"))
    await run_command(board, "user", "promote", "Cy")
    await MessagesApi(server_b.database, board.clock, board.ensure_player("Bob")).send_note("Hello")
    bob = await build_authenticator(server_b).find_player("Bob")
    _, move = prepare_scoring_move(board, "Ada")
    async with server_a.pause_before_commit(server_a.store_updates(move)) as paused_move:
        await sysop_api.set_muted(bob, True)
        await sysop_api.ban_player(bob, "")
        await sysop_api.reply_to_note(1, "Hello")
        await sysop_api.post_news("Hello")
        await sysop_api.close_door("lord", "")
        await sysop_api.open_door("lord")
        assert not paused_move.done()


async def test_concurrent_chat_lines_respect_rate_limit(board, server_a, server_b):
    ada_id = board.ensure_player("Ada")
    _, error = await server_a.run_concurrently(
        post_chat_line(server_a, ada_id, "first", chat_lines=1),
        catch_request_error(post_chat_line(server_b, ada_id, "second", chat_lines=1)),
    )
    assert error.startswith("Not so fast")
    assert read_columns(board, "chat_lines", "text") == [("first",)]


async def test_concurrent_failed_logins_reach_ban_limit(board, server_a, server_b):
    attempts = [
        build_authenticator(server, failed_logins=2).record_failed_attempt(
            ADDRESS, "test", "handle"
        )
        for server in (server_a, server_b)
    ]
    await server_a.run_concurrently(*attempts)
    assert read_columns(board, "bans", "network") == [(f"{ADDRESS}/32",)]


@pytest.mark.parametrize(
    ("second_handle", "second_address", "expected_error"),
    [
        ("Alice", None, "is taken"),
        ("A1ice", None, "looks like Alice"),
        ("Bob", ADDRESS, "Too many players"),
    ],
)
async def test_concurrent_sign_ups_see_each_other(
    board, server_a, server_b, second_handle, second_address, expected_error
):
    authenticator = build_authenticator(server_b, signups_per_address=1)
    _, error = await server_a.run_concurrently(
        build_authenticator(server_a).sign_up("Alice", NEW_PASSWORD, ADDRESS),
        catch_request_error(authenticator.sign_up(second_handle, NEW_PASSWORD, second_address)),
    )
    assert expected_error in error
    assert read_columns(board, "players", "handle") == [("Alice",)]


async def test_concurrent_password_changes_reject_second(board, server_a, server_b):
    board.ensure_player("Ada")
    ada = await build_authenticator(server_a).find_player("Ada")
    _, error = await server_a.run_concurrently(
        build_authenticator(server_a).change_password(ada, NEW_PASSWORD),
        catch_request_error(build_authenticator(server_b).change_password(ada, NEW_PASSWORD * 2)),
    )
    assert error
    assert await build_authenticator(server_b).log_in("Ada", NEW_PASSWORD, None, "test")


async def test_concurrent_first_calls_from_board_create_one_player(board, server_a, server_b):
    first, second = await server_a.run_concurrently(
        log_in_by_drop_file(server_a, "Ada", 1),
        log_in_by_drop_file(server_b, "Ada", 1),
        "INSERT INTO players",
    )
    assert first.id == second.id


async def test_rename_at_login_waits_only_for_that_players_write(board, server_a, server_b):
    player = await log_in_by_drop_file(server_b, "Ada", 1)
    _, move = prepare_scoring_move(board, "Bob")
    async with server_a.pause_before_commit(server_a.store_updates(move)) as paused_move:
        await log_in_by_drop_file(server_b, "Countess", 1)
        assert not paused_move.done()
    async with server_a.pause_before_commit(server_a.log_in(player.id)):
        rename = await server_b.start_until_blocked(log_in_by_drop_file(server_b, "Lady", 1))
        assert not rename.done()
    await rename
    assert board.read(find_player, "Lady").id == player.id


async def test_rename_and_notice_to_that_player_do_not_deadlock(board, server_a):
    """The notice's foreign key locks the player's row before it needs the events lock."""
    ada_id = board.ensure_player("Ada")
    with server_a.database.write(Resource.MESSAGES) as db:
        db.add(Notice(player_id=ada_id, created_at=board.clock(), text="Hello", urgent=False))
        db.flush()
        rename = await server_a.start_until_blocked(
            run_command(board, "user", "rename", "Ada", "Countess")
        )
        publish_event(db, board.clock(), EventKind.NOTICE, player_id=ada_id)
    await rename
    assert board.read(find_player, "Countess").id == ada_id


async def test_ban_ends_call_that_began_while_it_waited(board, server_a, server_b):
    ada_id = board.ensure_player("Ada")
    await server_a.run_concurrently(
        server_a.log_in(ada_id), run_command(board, "user", "ban", "Ada")
    )
    assert read_columns(board, "players", "status", "call_id") == [("banned", None)]
    assert read_columns(board, "calls", "ended_at") != [(None,)]


async def test_sign_up_sees_lookalike_from_concurrent_rename(board, server_a, server_b):
    board.ensure_player("Ada")

    def rename_ada(db):
        rename_player(db, board.clock(), get_locked_player(db, "Ada"), "Alice")

    _, error = await server_a.run_concurrently(
        server_a.database.run_scoped_write(Resource.ACCOUNTS, rename_ada),
        catch_request_error(build_authenticator(server_b).sign_up("A1ice", NEW_PASSWORD, None)),
    )
    assert "looks like Alice" in error


async def test_pruning_skips_locked_row_and_waits_for_no_write(board, server_a, server_b):
    ada_id = board.ensure_player("Ada")
    for text in ("locked", "free"):
        await post_chat_line(server_a, ada_id, text)
    settings = server_b.installation.settings
    retention = settings.maintenance.model_copy(update={"chat_log_days": 1})
    settings = settings.model_copy(update={"maintenance": retention})
    with server_a.database.write([]) as db:
        db.execute(select(ChatLine).filter_by(text="locked").with_for_update())
        prune_expired_rows(server_b.database, settings, board.clock() + timedelta(days=3))
    assert read_columns(board, "chat_lines", "text") == [("locked",)]


async def test_new_leader_is_not_recorded_over_uncommitted_move_of_old(board, server_a, server_b):
    """Ada's group finds her still recorded as the leader, and so requests no further check."""
    line = get_known_deal(TROVE, 1).solution.line
    ada = board.play_hand("Ada", 100, finish=False)
    bob = board.take_hand(board.begin_call("Bob"))
    updates = []
    for move in line[ada.move_count :]:
        prepared_move = ada.prepare_move(move, board.clock())
        updates.append(prepared_move.update)
        ada.apply_move(prepared_move)
    assert board.play_moves(bob, line[: len(line) // 2])
    assert board.read_standings().get_page()[0].player == "Bob"

    def store_adas_moves(db):
        for update in updates:
            assert store_hand_updates(db.connection(), [update]) == [True]

    await server_a.run_concurrently(
        server_a.database.run_write_for_players([ada.call.player_id], store_adas_moves),
        server_b.notify_overtaken_champ(bob),
    )
    assert read_columns(board, "crowns", "player_id") == [(ada.call.player_id,)]


async def test_concurrent_door_writes_are_serialized(board, server_a, server_b):
    ada_id = board.ensure_player("Ada")
    bob_id = board.ensure_player("Bob")
    aliases = await server_a.run_concurrently(
        server_a.database.run_scoped_write(Resource.DOORS, records.get_or_create_alias, ada_id),
        server_b.database.run_scoped_write(Resource.DOORS, records.get_or_create_alias, bob_id),
    )
    assert aliases[1].number == aliases[0].number + 1
    claims = [
        server.database.run_scoped_write(
            Resource.DOORS, records.claim_nightly_run, "lord", date(2027, 3, 9)
        )
        for server in (server_a, server_b)
    ]
    assert await server_a.run_concurrently(*claims) == (True, False)
