import asyncio
import logging
import re

import pytest

from doorserver.accounts.addresses import add_ban, parse_network
from doorserver.accounts.boards import add_board, hash_secret
from doorserver.terminal.charsets import Charset
from doorserver.transports import rlogin
from tests.support.board import TROVE_DEALS, encode_trove_moves, wait_until
from tests.support.external_programs import require_program
from tests.support.terminal import PASSWORD, RECOVERY_CODE, TIMEOUT_SECONDS, TerminalClient

SECRET = "open sesame"
SECRET_HASH = hash_secret(SECRET)
BBS_ADDRESS = "127.0.0.2"
OTHER_ADDRESS = "127.0.0.3"
WINNING_KEYS = encode_trove_moves(TROVE_DEALS[0]["par_line"])


@pytest.fixture
def board(board, monkeypatch):
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    board.update_settings(
        rlogin={"enabled": True}, limits={"calls_per_address": 3, "failed_logins": 3}
    )
    with board.installation.database.write() as db:
        for tag, secret, allow in (
            ("ABC", SECRET_HASH, []),
            ("ADDR", None, [BBS_ADDRESS]),
            ("BOTH", SECRET_HASH, [BBS_ADDRESS]),
            ("DROP", None, []),
        ):
            added_board = add_board(db, board.clock(), tag)
            added_board.secret_hash = secret
            added_board.allow = allow
    return board


async def connect_and_send(server, data, source=BBS_ADDRESS, **options):
    terminal = await TerminalClient.connect(server.ports["rlogin"], source, telnet=False, **options)
    server.terminals.append(terminal)
    terminal.send(data)
    return terminal


async def connect_rlogin(
    server,
    first_field,
    second_field,
    terminal_type="ansi-bbs/115200",
    source=BBS_ADDRESS,
    **options,
):
    return await connect_and_send(
        server, f"\0{first_field}\0{second_field}\0{terminal_type}\0".encode(), source, **options
    )


def get_logged_rejection_reason(server, caplog):
    """Assert that exactly one rejection was counted and logged, and return its reason."""
    assert server.connection_manager.rejected_counts == {"rlogin": 1}
    (reason,) = re.findall(
        r'refused address=\S+ transport=rlogin reason="(.*)"$', caplog.text, re.M
    )
    return reason


@pytest.mark.parametrize(
    ("first_field", "second_field", "terminal_field", "handle"),
    [
        pytest.param(
            SECRET, "[ABC]Night Owl", "ansi-bbs/115200", "[ABC]Night Owl", id="convention"
        ),
        pytest.param(SECRET, "[both]Owl", "ansi", "[BOTH]Owl", id="secret and address"),
        pytest.param(PASSWORD, "ada", "syncterm/115200", "Ada", id="SyncTERM"),
        pytest.param("Ada", "[ADDR]Ada", "/", "[ADDR]Ada", id="ENiGMA"),
        pytest.param("", "[ADDR] Owl", "", "[ADDR]Owl", id="Talisman"),
    ],
)
async def test_known_client_handshakes_reach_the_lobby(
    server, first_field, second_field, terminal_field, handle
):
    server.board.ensure_player("Ada")
    terminal = await connect_rlogin(
        server, first_field, second_field, terminal_field, charset=Charset.CP437
    )
    await terminal.expect_text("LOBBY", f" {handle} ")
    assert terminal.received.startswith(b"\0\x1b")


async def test_untagged_synchronet_is_identified_by_address(server):
    server.board.ensure_player("Ada")
    server.board.run_command("board", "add", "SYNC", "--allow", OTHER_ADDRESS, "--name-field", 1)
    await (await connect_rlogin(server, "Owl", "Ada", source=OTHER_ADDRESS)).expect_text(
        "LOBBY", "[SYNC]Owl"
    )
    await (await connect_rlogin(server, "Owl", "Ada")).expect_text("Handle:")


async def test_name_field_option_swaps_name_and_secret(server):
    server.board.run_command(
        "board", "add", "SWAP", "--name-field", 1, "--secret-stdin", stdin="turned"
    )
    await (await connect_rlogin(server, "[SWAP]Owl", "turned")).expect_text("LOBBY", "[SWAP]Owl")


@pytest.mark.parametrize("account", ["root", "Ada", "lovelace", "Ada.Lovelace2"])
async def test_unix_rlogin_reaches_interactive_login_without_a_failure(server, caplog, account):
    server.board.ensure_player("Ada")
    for _ in range(4):
        terminal = await (
            await connect_rlogin(server, account, "Ada", "xterm-256color/38400")
        ).log_in("Ada")
        await terminal.close()
    assert "login-failed" not in caplog.text


async def test_possible_unix_account_name_is_not_tried_as_password(server):
    server.board.run_command("user", "add", "Bob", "--password-stdin", stdin="lovelace")
    await (await connect_rlogin(server, "lovelace", "Bob", "xterm/38400")).expect_text("Handle:")
    await (await connect_rlogin(server, "lovelace", "Bob", "syncterm/115200")).expect_text("LOBBY")


async def test_recovery_code_as_password_leads_to_new_password(server):
    server.board.ensure_player("Ada")
    terminal = await connect_rlogin(server, RECOVERY_CODE, "Ada", "syncterm/115200")
    await terminal.expect_text("New password:")
    await terminal.type_and_expect("a newer one\ra newer one\r", "LOBBY", "recovery code")


async def test_handshake_timeout_starts_at_first_byte(server, monkeypatch):
    monkeypatch.setattr(rlogin, "HANDSHAKE_TIMEOUT_SECONDS", 0.01)
    terminal = await connect_and_send(server, b"")
    await wait_until(lambda: server.connection_manager.calls)
    await asyncio.sleep(0.1)
    terminal.send(b"\0\0Ada\0xterm/38400\0")
    await terminal.expect_text("Handle:")


async def test_user_name_new_opens_signup(server):
    await (await connect_rlogin(server, "", "NEW")).expect_text("SIGN UP")


async def test_fragmented_handshake_preserves_following_keys(server):
    terminal = await connect_and_send(server, b"")
    for byte in f"\0{SECRET}\0[ABC]Owl\0ansi".encode():
        terminal.send(bytes([byte]))
        await asyncio.sleep(0.001)
    terminal.send(b"\0s")
    await terminal.expect_text("SETTINGS")


@pytest.mark.parametrize(
    "terminal_field", ["xtrn=ttrove", "XTRN=TTROVE/57600", "treasure-trove/9600"]
)
async def test_game_code_opens_the_game_and_quitting_disconnects(server, terminal_field):
    terminal = await connect_rlogin(server, SECRET, "[ABC]Owl", terminal_field)
    await terminal.expect_text("Main Menu", "[ABC]Owl")
    terminal.type_keys("q")
    await terminal.expect_disconnect()
    assert b"LOBBY" not in terminal.received


async def test_unknown_game_error_names_the_code(server):
    terminal = await connect_rlogin(server, "", "[ADDR]a", "xtrn=lord")
    assert "no game 'lord'" in await terminal.expect_disconnect()


async def test_window_size_message_is_not_treated_as_keys(server):
    terminal = await connect_rlogin(server, SECRET, "[ABC]Owl")
    await terminal.expect_text("LOBBY")
    terminal.send(b"\xff\xffss\0g\0g\0g\0g1")
    await terminal.expect_text("Main Menu")


@pytest.mark.parametrize(
    ("first_field", "second_field", "source", "cause"),
    [
        ("not sesame", "[ABC]Owl", BBS_ADDRESS, "wrong secret"),
        ("", "[BOTH]Owl", BBS_ADDRESS, "wrong secret"),
        (SECRET, "[BOTH]Owl", OTHER_ADDRESS, "not one of the board's"),
        (SECRET, "[ADDR]Owl", OTHER_ADDRESS, "not one of the board's"),
        (SECRET, "[XYZ]Owl", BBS_ADDRESS, "no board sends that tag"),
        (SECRET, "[DROP]Owl", BBS_ADDRESS, "neither a secret nor an address"),
        (SECRET, "[HOME]Owl", BBS_ADDRESS, "no board sends that tag"),
    ],
)
async def test_tag_without_valid_credentials_is_rejected(
    server, caplog, first_field, second_field, source, cause
):
    caplog.set_level(logging.DEBUG)
    terminal = await connect_rlogin(server, first_field, second_field, source=source)
    assert "does not recognise your board" in await terminal.expect_disconnect()
    assert cause in get_logged_rejection_reason(server, caplog)
    assert f"login-failed address={source} transport=rlogin" in caplog.text
    assert "sesame" not in caplog.text
    assert server.board.run_command("user", "list", "--json").json == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET /sesame HTTP/1.1\r\n", "not an RLogin handshake"),
        (b"\0" + b"sesame" * 200, "too long"),
        (b"\0sesame\0[ABC]Owl\0ansi", "did not arrive in time"),
        (b"\0\0[ADDR]  \0\0", "sent no name"),
    ],
)
async def test_invalid_handshake_is_rejected_and_logged(server, caplog, monkeypatch, data, cause):
    if "in time" in cause:
        monkeypatch.setattr(rlogin, "HANDSHAKE_TIMEOUT_SECONDS", 0.05)
    assert cause in await (await connect_and_send(server, data)).expect_disconnect()
    assert cause in get_logged_rejection_reason(server, caplog)
    assert "sesame" not in caplog.text


async def test_truncated_handshake_is_logged(server, caplog):
    terminal = await connect_and_send(server, b"\0sesame\0")
    terminal.writer.write_eof()
    await terminal.expect_disconnect()
    assert "cut short" in get_logged_rejection_reason(server, caplog)


async def test_shutdown_does_not_wait_for_incomplete_handshake(server, monkeypatch):
    monkeypatch.setattr(rlogin, "HANDSHAKE_TIMEOUT_SECONDS", 3600)
    monkeypatch.setattr("doorserver.transports.connection_manager.SHUTDOWN_TIMEOUT_SECONDS", 3600)
    terminal = await connect_and_send(server, b"\0sesame")
    await wait_until(lambda: server.connection_manager.calls)
    async with asyncio.timeout(TIMEOUT_SECONDS):
        await server.connection_manager.close()
    assert "shutting down" in await terminal.expect_disconnect()
    assert not server.connection_manager.rejected_counts


async def test_repeated_wrong_secrets_ban_the_address(server):
    for _ in range(3):
        await (
            await connect_rlogin(server, "not sesame", "[ABC]Owl", source=OTHER_ADDRESS)
        ).expect_disconnect()
    terminal = await connect_rlogin(server, SECRET, "[ABC]Owl", source=OTHER_ADDRESS)
    assert "not accepted" in await terminal.expect_disconnect()


@pytest.mark.parametrize(("tag", "source"), [("BOTH", BBS_ADDRESS), ("ABC", OTHER_ADDRESS)])
async def test_board_callers_are_exempt_from_address_limits_and_automatic_bans(server, tag, source):
    server.board.ensure_player("Ada")
    await (await connect_rlogin(server, SECRET, f"[{tag}]First", source=source)).expect_text(
        "LOBBY"
    )
    callers = [
        await connect_rlogin(server, SECRET, f"[{tag}]Owl {number}", source=source)
        for number in range(6)
    ]
    for terminal in callers:
        await terminal.expect_text("LOBBY")
    for _ in range(3):
        failing_terminal = await connect_rlogin(server, "mistyped", "Ada", source=source)
        await failing_terminal.wait_until(
            lambda failing_terminal=failing_terminal: (
                failing_terminal.is_closed or "Handle:" in failing_terminal.text
            )
        )
        await failing_terminal.close()
        await wait_until(lambda: len(server.connection_manager.calls) == 7)
    await wait_until(lambda: server.connection_manager.get_rejection_reason(source))
    await (await connect_rlogin(server, SECRET, f"[{tag}]Last", source=source)).expect_text("LOBBY")
    direct_terminal = await connect_rlogin(server, PASSWORD, "Ada", source=source)
    assert "not accepted" in await direct_terminal.expect_disconnect()


async def test_direct_callers_at_board_address_are_limited(server):
    for _ in range(3):
        await (await connect_rlogin(server, "", "")).expect_text("Handle:")
    assert "too many calls" in await (await connect_rlogin(server, "", "")).expect_disconnect()


async def test_sysop_bans_and_board_removal_stop_board_callers(server):
    board = server.board
    owl = await connect_rlogin(server, SECRET, "[ABC]Owl")
    lark = await connect_rlogin(server, "", "[ADDR]Lark")
    await owl.expect_text("LOBBY")
    await lark.expect_text("LOBBY")
    assert board.run_command("user", "ban", "[ADDR]Lark").exit_code == 0
    await lark.expect_disconnect()
    assert "banned" in await (await connect_rlogin(server, "", "[ADDR]lark")).expect_disconnect()
    board.run_command("board", "remove", "ABC", "--yes")
    assert "no longer" in await owl.expect_disconnect()
    board.write(add_ban, board.clock(), parse_network(BBS_ADDRESS), "", None)
    await wait_until(lambda: server.connection_manager.get_rejection_reason(BBS_ADDRESS))
    terminal = await connect_rlogin(server, SECRET, "[BOTH]Owl")
    assert "not accepted" in await terminal.expect_disconnect()


async def test_plink_wins_a_hand(server):
    server.board.run_command("board", "add", "LOCAL", "--allow", "127.0.0.1")
    plink = await asyncio.create_subprocess_exec(
        require_program("plink"),
        "-rlogin",
        "-P",
        str(server.ports["rlogin"]),
        "-l",
        "[LOCAL]Owl",
        "127.0.0.1",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    terminal = TerminalClient(plink.stdout, plink.stdin, telnet=False)
    try:
        await terminal.expect_text("LOBBY", "[LOCAL]Owl")
        await terminal.type_and_expect("1p", "Score 0", "quit")
        await terminal.type_and_expect(WINNING_KEYS, "Score 25,200")
    finally:
        await terminal.close()
        if plink.returncode is None:
            plink.terminate()
        await plink.wait()
