"""Recovery codes and SSH keys: their creation, their use at each login, and their revocation."""

import asyncio
import re

import pytest

from doorserver.accounts import authenticator
from doorserver.accounts.players import find_player
from doorserver.accounts.recovery_codes import replace_recovery_code
from doorserver.accounts.ssh_keys import MAX_KEYS_PER_PLAYER, SshKey, add_ssh_keys, remove_ssh_key
from doorserver.transports.ssh import asyncssh
from doorserver.utils.errors import RequestError
from tests.support.client_programs import run_client_program
from tests.support.database import dump_tables, execute_sql
from tests.support.terminal import PASSWORD, RECOVERY_CODE, TerminalClient
from tests.support.transports import ENABLED, run_checked_server
from tests.support.web_client import WebClient
from tests.transports.test_ssh import PasswordListClient, connect_ssh, open_terminal

CODE_PATTERN = re.compile(r"(\w{4}-){4}\w{4}")
REMINDER = "Press Y if you saved your recovery code. If not, Settings makes a new one."
NEW_PASSWORD = "a newer one"
NEW_PASSWORD_KEYS = f"{NEW_PASSWORD}\r{NEW_PASSWORD}\r"
RECOVERY_FIELDS = {"username": "Ada", "password": NEW_PASSWORD, "again": NEW_PASSWORD}
REVOKING_COMMANDS = [
    "user password Ada --password-stdin",
    "user ban Ada",
    "user delete Ada --yes",
    "user merge Ada Bob --yes",
]


@pytest.fixture
async def server(board, installed_host_keys, monkeypatch):
    monkeypatch.setattr(authenticator, "INITIAL_DELAY_SECONDS", 0.0001)
    board.ensure_player("Ada")
    async with run_checked_server(board, ssh=ENABLED, web=ENABLED) as server:
        yield server


def add_key(board, handle="Ada"):
    key = asyncssh.generate_private_key("ssh-ed25519")
    board.write(add_ssh_keys, board.ensure_player(handle), [SshKey(key.public_data)])
    return key


def read_credentials(board, handle="Ada"):
    player = board.read(find_player, handle)
    return player.recovery_code_hash, player.ssh_keys


async def read_code(terminal):
    await terminal.expect_text("is your password recovery code")
    await terminal.wait_until(lambda: CODE_PATTERN.search(terminal.text), "a recovery code")
    return CODE_PATTERN.search(terminal.text)[0]


async def enter_code(server, code, *expected_texts, handle="Ada"):
    terminal = await server.connect_terminal()
    await terminal.expect_text("Handle:")
    await terminal.type_and_expect(f"{handle}\r{code}\r", *expected_texts)
    return terminal


def connect_with_keys(server, *keys, user="Ada"):
    return connect_ssh(server, user, PasswordListClient(), client_keys=list(keys))


async def test_sign_up_shows_code_in_lobby_and_stores_only_its_hash(server, board):
    terminal = await server.connect_terminal()
    await terminal.expect_text("Handle:")
    await terminal.type_and_expect(f"new\rBob\r{PASSWORD}\r{PASSWORD}\r", "LOBBY")
    code = await read_code(terminal)
    await terminal.type_and_expect("1", "Main Menu")
    await terminal.type_and_expect("q", "LOBBY", code)
    assert code[:9] not in str(dump_tables(board))
    await enter_code(server, code, "NEW PASSWORD", handle="Bob")


async def test_existing_player_is_shown_a_code_in_one_call_only(server, board):
    execute_sql(board, "UPDATE players SET recovery_code_hash = NULL")
    code = await read_code(await server.log_in("Ada"))
    assert not CODE_PATTERN.search((await server.log_in("Ada")).text)
    await enter_code(server, code, "NEW PASSWORD")


async def test_every_call_has_a_reminder_until_the_code_is_confirmed(server, board):
    execute_sql(board, "UPDATE players SET recovery_code_hash = NULL")
    await read_code(await server.log_in("Ada"))
    terminal = await server.log_in("Ada")
    await terminal.expect_text(REMINDER, "Y code saved")
    await terminal.type_and_expect(f"sr{PASSWORD}\r", "Save it and press Y.")
    code = await read_code(terminal)
    terminal = await server.log_in("Ada")
    await terminal.expect_text(REMINDER)
    await terminal.type_and_expect("y1", "Main Menu")
    assert "code" not in await terminal.type_and_expect("q", "LOBBY", "goodbye")
    assert "code" not in (await server.log_in("Ada")).text
    await enter_code(server, code, "NEW PASSWORD")


async def test_caller_without_lobby_keeps_seeing_the_code_until_it_is_confirmed(board):
    board.ensure_player("Ada")
    execute_sql(board, "UPDATE players SET recovery_code_hash = NULL")
    async with run_checked_server(board, rlogin=ENABLED) as server:
        terminal = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
        server.terminals.append(terminal)
        await terminal.type_and_expect(f"\0{PASSWORD}\0Ada\0ttrove\0", "Main Menu")
        code = await read_code(terminal)
        await terminal.type_and_expect("h", "Page 1")
        await terminal.type_and_expect("q", "Main Menu", code)
        assert code not in await terminal.type_and_expect("y", "New here?")


async def test_code_works_once_and_leads_to_new_password_and_code(server, board, caplog):
    add_key(board)
    other_call = await server.log_in("Ada")
    rival = await enter_code(server, RECOVERY_CODE, "New password:")
    retyped_code = RECOVERY_CODE.lower().replace("-", " ").replace("0", "o").replace("1", "l")
    terminal = await enter_code(server, retyped_code, "New password:")
    await terminal.type_and_expect(NEW_PASSWORD_KEYS, "LOBBY")
    new_code = await read_code(terminal)
    await other_call.expect_disconnect()
    await rival.type_and_expect("the rival's\rthe rival's\r", "has just been changed")
    assert read_credentials(board)[1] is None
    for secret in (RECOVERY_CODE, PASSWORD):
        await enter_code(server, secret, "do not match")
    await enter_code(server, NEW_PASSWORD, "LOBBY")
    await enter_code(server, new_code, "NEW PASSWORD")
    await server.log.expect_line("recovery player=Ada", "transport=telnet")
    assert not any(secret in caplog.text for secret in (RECOVERY_CODE, retyped_code, new_code))


async def test_cancelled_recovery_grants_no_access_and_keeps_the_code(server):
    terminal = await enter_code(server, RECOVERY_CODE, "New password:")
    terminal.type_keys("/q\r")
    assert "still works" in await terminal.expect_disconnect()
    assert b"LOBBY" not in terminal.received
    await enter_code(server, RECOVERY_CODE, "New password:")


async def test_wrong_codes_count_as_failed_logins_and_ban_blocks_the_right_one(server, board):
    service = server.connection_manager.services.authenticator
    for _ in range(server.connection_manager.limits.failed_logins):
        assert not await service.verify_credentials(
            "Ada", NEW_PASSWORD, "192.0.2.7", "web", recovery_code=RECOVERY_CODE[::-1]
        )
    with pytest.raises(RequestError, match="address"):
        await service.log_in("Ada", RECOVERY_CODE, "192.0.2.7", "telnet")


async def test_code_as_ssh_password_leads_to_new_password(server):
    async with connect_ssh(server, "Ada", PasswordListClient(RECOVERY_CODE)) as connection:
        terminal = await open_terminal(server, connection)
        await terminal.expect_text("New password:")
        await terminal.type_and_expect(NEW_PASSWORD_KEYS, "LOBBY", "recovery code")
    with pytest.raises(asyncssh.PermissionDenied):
        await connect_ssh(server, "Ada", PasswordListClient(RECOVERY_CODE))


async def test_code_in_web_form_signs_in_only_with_new_password_even_if_sent_twice(server):
    async with WebClient(server) as client:
        page = await client.post_form("/sign-in", username="Ada", password=RECOVERY_CODE)
        assert 'action="recover"' in page.text
        assert "Set-Cookie" not in page.headers
        page = await client.post_form("/recover", code="wrong", **RECOVERY_FIELDS)
        assert (page.status, "do not match" in page.text) == (403, True)
        responses = await asyncio.gather(
            *(client.post_form("/recover", code=RECOVERY_CODE, **RECOVERY_FIELDS) for _ in range(2))
        )
        assert [response.status for response in responses] == [303, 303]
        cookie = {"Cookie": responses[1].headers["Set-Cookie"].partition(";")[0]}
        call = await client.connect_play_socket(cookie)
        new_code = await read_code(call)
        assert new_code not in str([call.control_messages[name] for name in ("draft", "share")])
        fields = {"username": "Ada", "password": "a third one", "again": "a third one"}
        assert (await client.post_form("/recover", code=RECOVERY_CODE, **fields)).status == 403


async def test_settings_replace_the_code_only_with_the_password(server):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("sr", "Password:")
    await terminal.type_and_expect(f"{RECOVERY_CODE}\r", "not your password")
    terminal.type_keys(f"{PASSWORD}\r")
    new_code = await read_code(terminal)
    await enter_code(server, RECOVERY_CODE, "do not match")
    await enter_code(server, new_code, "NEW PASSWORD")


async def test_own_password_change_replaces_code_and_removes_keys(server, board):
    add_key(board)
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("sp", "Old password:", "removes your SSH")
    await terminal.type_and_expect(f"{PASSWORD}\r{NEW_PASSWORD_KEYS}", "has been changed")
    await enter_code(server, RECOVERY_CODE, "do not match")
    await enter_code(server, await read_code(terminal), "NEW PASSWORD")
    assert read_credentials(board)[1] is None


@pytest.mark.parametrize("key_format", ["openssh", "rfc4716"])
@pytest.mark.parametrize("template", ["{}", "\x1b[200~{}\x1b[201~\r"], ids=["typed", "bracketed"])
async def test_pasted_key_logs_in_until_it_is_removed(server, key_format, template):
    key = asyncssh.generate_private_key("ssh-rsa", comment="ada@laptop")
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("sk", "no SSH keys")
    await terminal.type_and_expect("a", "Password:")
    await terminal.type_and_expect(f"{PASSWORD}\r", "Paste your public key")
    for text, expected_texts in (
        (key.export_private_key(), ["That is a private key"]),
        (key.export_public_key(key_format), ["been added", "ada@laptop"]),
    ):
        paste = template.format(text.decode().replace("\n", "\r"))
        await terminal.type_and_expect(paste, *expected_texts)
    other_key = asyncssh.generate_private_key("ssh-ed25519")
    async with connect_with_keys(server, other_key, key) as connection:
        terminal = await open_terminal(server, connection)
        await terminal.expect_text("LOBBY", "Ada")
        await terminal.type_and_expect("sk1", "Remove key 1?")
        await terminal.type_and_expect("y", "no SSH keys")
    with pytest.raises(asyncssh.PermissionDenied):
        await connect_with_keys(server, key)


async def test_openssh_logs_in_with_key(server, board, tmp_path):
    add_key(board).write_private_key(tmp_path / "key")
    (tmp_path / "key").chmod(0o600)
    command = (
        "ssh -F none -o UserKnownHostsFile={home}/known_hosts -o StrictHostKeyChecking=accept-new"
        " -o IdentitiesOnly=yes -o BatchMode=yes -i {home}/key -p {port} Ada@127.0.0.1"
    )
    async with run_client_program(command, tmp_path, port=server.ports["ssh"]) as (terminal, _):
        await terminal.expect_text("LOBBY", "Ada")


async def test_key_opens_only_its_own_account_and_password_still_works(server, board):
    ada_key = add_key(board)
    add_key(board, "Bob")
    with pytest.raises(asyncssh.PermissionDenied):
        await connect_with_keys(server, ada_key, user="Bob")
    async with connect_ssh(server, "Bob", client_keys=[ada_key]) as connection:
        await (await open_terminal(server, connection)).expect_text("LOBBY", "Bob")


async def test_key_removed_after_authentication_starts_no_call(server, board):
    key = add_key(board)
    async with connect_with_keys(server, key) as connection:
        board.write(remove_ssh_key, board.ensure_player("Ada"), SshKey(key.public_data))
        await (await open_terminal(server, connection)).expect_text("has just been changed")


def test_duplicate_key_and_key_past_the_limit_are_rejected(board):
    keys = [add_key(board) for _ in range(MAX_KEYS_PER_PLAYER)]
    with pytest.raises(RequestError, match="may have 8 SSH keys"):
        add_key(board)
    with pytest.raises(RequestError, match="already added"):
        board.write(add_ssh_keys, board.ensure_player("Ada"), [SshKey(keys[0].public_data, "new")])


@pytest.mark.parametrize("command", REVOKING_COMMANDS)
def test_sysop_action_revokes_code_and_keys_and_restore_revives_neither(board, tmp_path, command):
    add_key(board)
    board.ensure_player("Bob")
    bob_credentials = read_credentials(board, "Bob")
    query = "SELECT recovery_code_hash, ssh_keys FROM players WHERE handle <> 'Bob'"
    assert board.run_command("backup", f"{tmp_path}/saved.db").exit_code == 0
    for step in (command, f"restore {tmp_path}/saved.db --yes"):
        board.clock.advance_time(seconds=1)
        assert board.run_command(*step.split(), stdin=f"{NEW_PASSWORD}\n").exit_code == 0
        assert execute_sql(board, query) == [(None, None)]
        assert read_credentials(board, "Bob") == bob_credentials


def test_restore_keeps_present_code_and_keys(multi_backend_board, tmp_path):
    board = multi_backend_board
    ada_id = board.ensure_player("Ada")
    removed_key = add_key(board)
    assert board.run_command("backup", f"{tmp_path}/saved.db").exit_code == 0
    board.write(replace_recovery_code, ada_id)
    board.write(remove_ssh_key, ada_id, SshKey(removed_key.public_data))
    add_key(board)
    credentials = read_credentials(board)
    result = board.run_command("restore", f"{tmp_path}/saved.db", "--yes")
    assert "keep their present recovery code and SSH keys: Ada." in result.stderr
    assert read_credentials(board) == credentials
