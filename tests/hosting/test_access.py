"""Each rule about who may enter a door, by every way in."""

import asyncio

import pytest

from doorserver.protocols.drop_files.writer import DROP_FILE_FORMATS
from doorserver.terminal.charsets import Charset
from tests.support.database import execute_sql
from tests.support.door_clients import DoorClients, add_trusted_boards, wait_for_exit_code
from tests.support.drop_files import resolve_door32_player
from tests.support.hosting import ECHO_SCRIPT, enter_door, install_script_door
from tests.support.terminal import PASSWORD, TerminalClient
from tests.support.web_client import WebClient

NOT_PERMITTED = "That door is not open to you."
GREETING = "Say something"
# The script fails `hosted test` until the file `repaired` exists, and logs each start for a caller.
SCRIPT = f'[ "$2" = 1 ] && [ ! -e repaired ] && exit 3; echo $2 >> starts; {ECHO_SCRIPT}'

# The door's settings, the command that keeps the player out, the refusal, and the command that
# admits them. `{}` is the player's handle.
RULES = {
    "sysop": ({"visibility": "sysop"}, None, NOT_PERMITTED, "user promote {}"),
    "level": ({"min_level": 51}, None, NOT_PERMITTED, "user level {} 51"),
    "boards": ({"boards": ["XYZ"]}, None, NOT_PERMITTED, "user promote {}"),
    "closed": ({}, "hosted close vault --reason Repairs", "Repairs", "hosted open vault"),
    "failed test": ({}, "hosted test vault", "It is out of order.", "hosted open vault"),
}


def run_command(board, command):
    result = board.run_command(*command.split())
    assert result.exit_code == 0, result.stderr
    return result


def install_vault(board, **door_settings):
    command = ["./door", "{drop_file}", "{user_number}"]
    return install_script_door(board, SCRIPT, "vault", command=command, nodes=2, **door_settings)


class Rule:
    """A door, `vault`, that one of `RULES` keeps players out of."""

    def __init__(self, board, name):
        door_settings, close_command, self.refusal, self._admit_command = RULES[name]
        self._board = board
        self.is_hidden = self.refusal == NOT_PERMITTED
        self._starts_path = install_vault(board, **door_settings) / "starts"
        if close_command:
            board.run_command(*close_command.split())

    def admit_player(self, handle):
        assert not self._starts_path.exists()
        run_command(self._board, self._admit_command.format(handle))


@pytest.fixture(params=RULES)
def rule(request, board):
    board.update_settings(
        board={"games": ["vault"]}, rlogin={"enabled": True}, web={"enabled": True}
    )
    return Rule(board, request.param)


async def connect_with_xtrn(server, user_fields):
    terminal = await TerminalClient.connect(
        server.ports["rlogin"], telnet=False, charset=Charset.CP437
    )
    server.terminals.append(terminal)
    terminal.send(f"\0{user_fields}\0xtrn=VAULT\0".encode())
    return terminal


@pytest.mark.parametrize(("menu_keys", "title"), [("d", "DOORS"), ("", "LOBBY")])
async def test_rule_applies_in_door_menu_and_lobby(board, rule, menu_keys, title):
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect(menu_keys, title)
        if rule.is_hidden:
            assert "Vault" not in ada.text
            server.feed_keys_separately("Ada", "1 q i")
            await ada.expect_text("INBOX")
        else:
            await ada.expect_text("Vault", "closed")
            assert "Play" not in await ada.type_and_expect("1", "is closed.", rule.refusal)
        rule.admit_player("Ada")
        ada = await server.log_in("Ada")
        await ada.type_and_expect(f"{menu_keys}1", GREETING)


async def test_rule_applies_to_xtrn(board, rule):
    board.ensure_player("Ada")
    async with board.run_server() as server:
        ada = await connect_with_xtrn(server, f"{PASSWORD}\0Ada")
        await ada.expect_text(rule.refusal)
        rule.admit_player("Ada")
        await (await connect_with_xtrn(server, f"{PASSWORD}\0Ada")).expect_text(GREETING)


async def test_rule_applies_to_door_command(board, rule, tmp_path):
    async with board.run_server(), DoorClients(tmp_path) as bbs:
        owl = await bbs.spawn_door("Owl", 12, "--game", "vault")
        await owl.expect_text(rule.refusal)
        owl.type_keys("\r")
        assert await wait_for_exit_code(owl) == 0
        rule.admit_player("Owl")
        await (await bbs.spawn_door("Owl", 12, "--game", "vault")).expect_text(GREETING)


async def test_rule_applies_to_web_pages(board, rule):
    async with board.run_server() as server, WebClient(server) as web:
        index_page = await web.get("/doors")
        door_page = await web.get("/doors/vault")
    assert index_page.status == 200
    assert ("Vault" in index_page.text) is not rule.is_hidden
    assert door_page.status == (404 if rule.is_hidden else 200)
    assert (rule.refusal in door_page.text) is not rule.is_hidden


async def test_rule_applies_to_browser_link(board, rule):
    async def follow_link():
        terminal = await web.connect_terminal("/play?tab=a", await web.sign_in("Ada"))
        await terminal.socket.send_json({"size": [80, 25], "door": "vault"})
        return terminal

    board.ensure_player("Ada")
    async with board.run_server() as server, WebClient(server) as web:
        await (await follow_link()).expect_text(rule.refusal)
        rule.admit_player("Ada")
        await (await follow_link()).expect_text(GREETING)


@pytest.mark.parametrize("rule_name", RULES)
async def test_rule_applies_to_watching(server, rule_name):
    install_vault(server.board)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("sw", "Door watchers", "allowed")
    await ada.type_and_expect("qd1", GREETING)
    bob = await server.log_in("Bob")
    await bob.type_and_expect("d=1w", GREETING)
    await bob.type_and_expect("q", "Status", "Watch")
    await asyncio.to_thread(Rule, server.board, rule_name)
    bob.type_keys("w")
    await bob.wait_until(lambda: "Watch" not in bob.text and "Play" not in bob.text)
    assert GREETING not in bob.text


async def test_closure_applies_to_menu_that_is_already_open(server):
    directory = install_vault(server.board)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("d", "Vault", "open")
    run_command(server.board, "hosted close vault")
    await ada.type_and_expect("1", "Vault is closed.")
    assert not (directory / "starts").exists()


@pytest.mark.parametrize(
    ("boards", "expected_handles"),
    [
        (["home"], ["Ada", "Owl"]),
        (["[abc]"], ["[ABC]Heron"]),
        (["HOME", "ABC"], ["Ada", "Owl", "[ABC]Heron"]),
    ],
)
async def test_boards_setting_admits_only_callers_of_those_boards(server, boards, expected_handles):
    board = server.board
    add_trusted_boards(board, "ABC")
    install_vault(board, boards=boards)
    board.ensure_player("Ada")
    await asyncio.to_thread(resolve_door32_player, board, "Owl", 12)
    await asyncio.to_thread(resolve_door32_player, board, "Heron", 7, tag="ABC")
    registry = server.connection_manager.services.door_registry
    players = execute_sql(board, "SELECT id, handle FROM players ORDER BY id")
    handles = [handle for player_id, handle in players if await registry.list_doors(player_id)]
    assert handles == expected_handles


def test_passed_test_opens_door_unless_sysop_closed_it(board):
    def read_closed_reason():
        return board.run_command("hosted", "list", "--json").json[0]["closed_reason"]

    directory = install_vault(board)
    assert "hosted open vault" in board.run_command("hosted", "test", "vault").stdout
    assert read_closed_reason() == "It is out of order."
    run_command(board, "hosted close vault --reason Repairs")
    (directory / "repaired").touch()
    run_command(board, "hosted test vault")
    assert read_closed_reason() == "Repairs"
    assert execute_sql(board, "SELECT has_failed_test FROM door_states") == [(False,)]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["hosted", "close", "valt"], "Did you mean vault?"),
        (["hosted", "open", "valt"], "Did you mean vault?"),
        (["hosted", "close", "vault", "--reason", "a\x1b[2J"], "reason"),
        (["user", "level", "Ada", "256"], "from 0 to 255"),
        (["user", "level", "Ada", "--", "-1"], "from 0 to 255"),
        (["user", "level", "Adda", "9"], "Did you mean Ada?"),
    ],
)
def test_invalid_argument_is_refused_and_changes_nothing(board, arguments, expected_error):
    install_vault(board)
    board.ensure_player("Ada")
    result = board.run_command(*arguments)
    assert (result.exit_code, expected_error in result.stderr) == (1, True), result.stderr
    assert board.run_command("hosted", "list", "--json").json[0]["open"]
    assert board.run_command("user", "show", "Ada", "--json").json["level"] == 50


async def test_sysop_closes_and_opens_door_from_menu(server):
    board = server.board
    install_script_door(board, code="other")
    install_vault(board)
    board.ensure_player("Ada")
    run_command(board, "user promote Ada")
    ada = await server.log_in("Ada")
    await ada.type_and_expect("!c", "Other", "Vault")
    await ada.type_and_expect("f", "Find:")
    assert "Other" not in await ada.type_and_expect("vau\r", "Vault", "pick")
    await ada.type_and_expect("1c", "Reason:")
    await ada.type_and_expect("Back at noon\r", "Vault is closed.")
    bob = await server.log_in("Bob")
    await bob.type_and_expect("d", "closed", "Back at noon")
    await ada.type_and_expect("1o", "Vault is open.")
    await bob.type_and_expect("qd2", GREETING)
    audit_entries = execute_sql(board, "SELECT actor, action FROM audit WHERE action LIKE 'host%'")
    assert audit_entries == [("Ada", "hosted close"), ("Ada", "hosted open")]


@pytest.mark.parametrize("drop_file", [name for name in DROP_FILE_FORMATS if name != "DOORFILE.SR"])
async def test_drop_file_carries_player_level(server, drop_file):
    script = "echo Level lines: $(tr -d '\\r' < $1 | grep -cx 173); read"
    install_script_door(server.board, script, drop_file=drop_file)
    server.board.ensure_player("Ada")
    run_command(server.board, "user level Ada 173")
    await enter_door(await server.log_in("Ada"), "Level lines: 1")


@pytest.mark.parametrize(
    ("levels", "expected_level"),
    [({}, 50), ({"Ada": 90}, 90), ({"Bob": 10}, 10), ({"Ada": 20, "Bob": 90}, 20)],
)
def test_merge_keeps_lowest_assigned_level(board, levels, expected_level):
    board.ensure_player("Ada")
    board.ensure_player("Bob")
    for handle, level in levels.items():
        run_command(board, f"user level {handle} {level}")
    run_command(board, "user merge Ada Bob --yes")
    assert run_command(board, "user show Bob --json").json["level"] == expected_level


def test_restore_keeps_lowered_level_and_closure(multi_backend_board, tmp_path):
    board = multi_backend_board
    install_vault(board)
    for handle in ("Ada", "Bob"):
        board.ensure_player(handle)
        run_command(board, f"user level {handle} 90")
    run_command(board, f"backup {tmp_path}/saved.db")
    run_command(board, "user level Ada 20")
    run_command(board, "hosted close vault --reason Repairs")
    preview = run_command(board, f"restore {tmp_path}/saved.db --yes").stderr
    assert "keep their lower level: Ada." in preview and "stay closed: vault." in preview
    assert [row["level"] for row in run_command(board, "user list --json").json] == [20, 90]
    assert run_command(board, "hosted list --json").json[0]["closed_reason"] == "Repairs"
