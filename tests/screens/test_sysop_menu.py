"""Tests of the sysop's menu, through a promoted player's terminal."""

import pytest

from doorserver.accounts.boards import HOME_TAG, get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.db.models import Player, PlayerStatus, SysopNote
from doorserver.hosting.records import record_door_failure
from tests.support.database import dump_tables


@pytest.fixture
async def ada(server):
    server.board.ensure_player("Ada")
    assert "now has" in server.board.run_command("user", "promote", "Ada").stdout
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("!", "SYSOP'S MENU", "Find a player")
    return terminal


def list_audit_entries(board):
    """Return the audit entries after Ada's promotion, as (actor, action, player)."""
    entries = board.run_command("audit", "--json").json[1:]
    return [(entry["by"], entry["action"], entry["player"]) for entry in entries]


async def test_menu_is_unavailable_to_ordinary_player(server):
    bob = await server.log_in("Bob")
    assert "Sysop's menu" not in bob.text
    server.feed_keys_separately("Bob", "!w")
    await bob.expect_text("WHO'S ONLINE")


async def test_approving_signup_allows_login_and_is_audited(server, ada):
    board = server.board
    eve_id = server.board.ensure_player("Eve")
    board.write(lambda db: setattr(db.get(Player, eve_id), "status", PlayerStatus.PENDING))
    await ada.type_and_expect("a", "Eve")
    await ada.type_and_expect("1", "waiting for approval")
    await ada.type_and_expect("a", "Eve is approved.", "Nobody is waiting.")
    await server.log_in("Eve")
    assert list_audit_entries(board) == [("Ada", "user approve", "Eve")]


async def test_note_reply_and_news_changes_are_applied_and_audited(server, ada):
    board = server.board
    bob = await server.log_in("Bob")
    note = SysopNote(
        player_id=board.ensure_player("Bob"), created_at=board.clock(), text="Is [b]this[/b] on?"
    )
    board.write(lambda db: db.add(note))
    await ada.type_and_expect("n", "Bob", "New: Is")
    await ada.type_and_expect("1", "Is [b]this[/b] on?")
    await ada.type_and_expect("r", "Reply:")
    await ada.type_and_expect("\r", "The reply is empty.")
    await ada.type_and_expect("It is.\r", "Sent to Bob.")
    await bob.expect_text("The sysop replies: It is.")
    await ada.type_and_expect("qe", "There is no news.")
    await ada.type_and_expect("p", "News:")
    await ada.type_and_expect("Finals on Friday.\r", "Posted.")
    assert [item["text"] for item in board.run_command("news", "--json").json] == [
        "Finals on Friday."
    ]
    await ada.type_and_expect("1x", "Removed.", "There is no news.")
    expected_entries = [("feedback reply", "Bob"), ("news post", None), ("news remove", None)]
    assert list_audit_entries(board) == [("Ada", *entry) for entry in expected_entries]


async def test_mute_kick_and_ban_are_applied_and_audited(server, ada, caplog):
    bob = await server.log_in("Bob")
    await ada.type_and_expect("w1m", "Bob is muted.")
    await bob.expect_text("muted you")
    await ada.type_and_expect("1k", "Reason:")
    await ada.type_and_expect("Cool off.\r", "Bob is off.")
    assert "ended your call. Cool off." in await bob.expect_disconnect()
    await ada.type_and_expect("qf", "Handle:")
    await ada.type_and_expect("Bo\r", "Did you mean")
    await ada.type_and_expect("b\r", "not on")
    await ada.type_and_expect("b", "Reason:")
    await ada.type_and_expect("\r", "Bob is banned.")
    assert server.board.run_command("user", "show", "Bob", "--json").json["status"] == "banned"
    assert "player-ban player=Bob reason=sysop" in caplog.messages
    assert list_audit_entries(server.board) == [
        ("Ada", action, "Bob") for action in ("user mute", "kick", "user ban")
    ]
    server.board.run_command("user", "delete", "Ada", "--yes")
    assert "Ada" not in str(dump_tables(server.board)["audit"])


async def test_demotion_during_ban_prompt_rejects_ban(server, ada):
    await server.log_in("Bob")
    await ada.type_and_expect("w1b", "Reason:")
    server.board.run_command("user", "demote", "Ada")
    await ada.type_and_expect("\r", "no longer have")
    await ada.type_and_expect("/q\r", "A player")
    await ada.type_and_expect("q", "You no longer have this menu.")
    assert server.board.run_command("user", "show", "Bob", "--json").json["status"] == "active"


async def test_no_actions_are_offered_on_another_sysop(server, ada):
    server.board.ensure_player("Bob")
    server.board.run_command("user", "promote", "Bob")
    await ada.type_and_expect("f", "Handle:")
    assert "Ban" not in await ada.type_and_expect("Bob\r", "Only the command line")


async def test_alerts_screen_shows_cause_of_door_failure(server, ada):
    board = server.board
    board.write(record_door_failure, "freight", board.clock(), "It left at once: no such file.")
    (board.data_dir / "hosted").mkdir(exist_ok=True)
    (board.data_dir / "hosted" / "lord.toml").write_text("name = Dragon")
    await ada.type_and_expect("d", "freight", "It left at once: no such file.", "lord", "TOML")


async def test_suggested_merge_needs_confirmation_and_can_be_dismissed(server, ada):
    board = server.board
    home_board_id = board.write(get_board, board.clock(), HOME_TAG).id

    def resolve_player(alias, number):
        return board.write(get_or_create_player, board.clock(), home_board_id, alias, number)

    for alias, number in (("Vole", "8"), ("Wren", "8"), ("Heron", "7"), ("Stoat", "7")):
        resolve_player(alias, number)
    await ada.type_and_expect("m", "Stoat", "Heron?", "Wren", "Vole?")
    await ada.type_and_expect("1", "user number (7)")
    await ada.type_and_expect("m", "Type merge:")
    await ada.type_and_expect("\r", "Type merge to go ahead")
    assert resolve_player("Stoat", "7").handle == "Stoat"
    await ada.type_and_expect("merge\r", "Merged into Heron.")
    await ada.type_and_expect("1", "user number (8)")
    await ada.type_and_expect("x", "Dismissed.", "No two players")
    assert resolve_player("Stoat", "7").handle == "Heron"
    assert resolve_player("Wren", "8").handle == "Wren"
    assert list_audit_entries(board) == [
        ("Ada", "user merge", "Heron"),
        ("Ada", "merge dismiss", "Wren"),
    ]
