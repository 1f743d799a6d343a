"""`door --connect`, run as a process without a data directory."""

from pathlib import Path

import pytest

from doorserver.relay_client.remote import connect_to_hub, read_secret
from doorserver.transports import relay_server
from doorserver.transports.connect import HOST_KEY_FILE_NAME, load_relay_host_key
from doorserver.utils.errors import RequestError
from tests.support.door_clients import (
    BOARD_SECRET,
    add_trusted_boards,
    wait_for_exit_code,
    write_door32,
)
from tests.support.ports import find_unused_port
from tests.support.transports import ENABLED, assert_enter_plays_one_move, run_checked_server

pytestmark = pytest.mark.lowest

DOOR_SYS_PATH = Path(__file__).parents[1] / "protocols/drop_file_samples" / "full/DOOR.SYS"


@pytest.fixture
async def hub(board, monkeypatch):
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    add_trusted_boards(board, "ABC")
    board.run_command("board", "add", "BARE", "--allow", "127.0.0.1")
    board.run_command(
        "board", "add", "FAR", "--allow", "192.0.2.7", "--secret-stdin", stdin=BOARD_SECRET
    )
    async with run_checked_server(board, connect=ENABLED) as server:
        yield server


async def test_user_number_time_limit_and_charset_reach_the_hub(hub, doors, tmp_path):
    arguments, env = doors.build_connect_options(hub, "abc")
    owl = await doors.spawn_door("Owl", 7, *arguments, env=env)
    await owl.expect_text("LOBBY", "[ABC]Owl")
    await assert_enter_plays_one_move(owl, hub.board)
    drop_file_path = write_door32(tmp_path, "Lark", 7, minutes=1, ansi=0)
    lark = await doors.spawn_command("door", drop_file_path, *arguments, env=env)
    await lark.expect_text("[ABC]Lark", "Your time is nearly up")
    assert b"\x1b" not in lark.received
    await owl.expect_text("logged in somewhere else")
    assert await wait_for_exit_code(owl) == 0
    assert not (tmp_path / "elsewhere").exists()


async def test_drop_file_password_is_not_sent_to_the_hub(hub, doors, monkeypatch):
    hellos = []
    parse_hello = relay_server.parse_hello

    def record_hello(body):
        hellos.append(parse_hello(body))
        return hellos[-1]

    monkeypatch.setattr(relay_server, "parse_hello", record_hello)
    arguments, env = doors.build_connect_options(hub)
    await (await doors.spawn_command("door", DOOR_SYS_PATH, *arguments, env=env)).expect_text(
        "LOBBY"
    )
    password = DOOR_SYS_PATH.read_bytes().splitlines()[13]
    assert password and password not in hellos[0].file_data


@pytest.mark.parametrize(
    ("tag", "secret", "cause"),
    [
        ("ABC", "not sesame", "wrong secret"),
        ("XYZ", BOARD_SECRET, "no board sends that tag"),
        (BOARD_SECRET, "ABCDEF", "no board sends that tag"),
        ("BARE", BOARD_SECRET, "the board has no secret"),
        ("FAR", BOARD_SECRET, "not one of the board's"),
    ],
)
async def test_failed_board_authentication_is_rejected_and_logged(hub, doors, tag, secret, cause):
    arguments, env = doors.build_connect_options(hub, tag, secret)
    owl = await doors.spawn_door("Owl", 1, *arguments, env=env)
    await owl.expect_text("does not recognise your board")
    assert await wait_for_exit_code(owl) == 1
    assert hub.log.find_lines("refused", "transport=connect", cause)
    assert hub.log.find_lines("login-failed", "transport=connect")
    assert "sesame" not in str(hub.log.lines).lower()
    assert hub.board.run_command("user", "list", "--json").json == []


async def test_secret_change_ends_existing_calls(hub, doors):
    arguments, env = doors.build_connect_options(hub)
    owl = await doors.spawn_door("Owl", 1, *arguments, env=env)
    await owl.expect_text("LOBBY")
    result = hub.board.run_command(
        "board", "set", "ABC", "--secret-stdin", stdin=f"new {BOARD_SECRET}"
    )
    assert result.exit_code == 0
    await owl.expect_text("has been ended")
    assert await wait_for_exit_code(owl) == 0
    assert hub.log.find_lines("link-ended", "board=ABC", "secret was changed")


@pytest.mark.parametrize(
    ("fingerprint", "expected_message"), [("SHA256:other", "not the one"), ("", "not pinned")]
)
async def test_unpinned_host_key_aborts_before_hello(
    hub, doors, tmp_path, fingerprint, expected_message
):
    (tmp_path / "elsewhere").mkdir()
    arguments, env = doors.build_connect_options(hub)
    owl = await doors.spawn_door(
        "Owl", 1, *arguments, env=env | {"DOORSERVER_HOST_KEY": fingerprint}
    )
    await owl.expect_text(expected_message)
    assert await wait_for_exit_code(owl) == 1
    assert env["DOORSERVER_HOST_KEY"] in (tmp_path / "elsewhere/doorserver.log").read_text()
    await hub.log.expect_line("refused", "pinned another host key")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", ["", "\n", "\r\n\r\n", "\r\n\x1a"])
def test_secret_file_is_read_in_any_editor_encoding(tmp_path, encoding, suffix):
    (tmp_path / "secret").write_bytes(f"open sésame{suffix}".encode(encoding))
    assert read_secret(str(tmp_path / "secret")) == "open sésame"


def test_missing_or_invalid_secret_raises_without_quoting_it(tmp_path):
    (tmp_path / "two").write_text("sesame\nsesame\n")
    (tmp_path / "long").write_text("sesame" * 2000)
    invalid_files = [("two", "one line"), ("long", "one line"), ("/dev/zero", "one line")]
    for file_name, cause in [(None, "--secret-file"), ("sesame", "cannot be read"), *invalid_files]:
        with pytest.raises(RequestError, match=cause) as error:
            read_secret(file_name and str(tmp_path / file_name))
        assert "sesame" not in str(error.value)


@pytest.mark.parametrize(
    "host_port", ["", "127.0.0.1:port", "127.0.0.1:99999", "ssh://127.0.0.1:22"]
)
def test_invalid_hub_address_error_shows_the_format(host_port):
    with pytest.raises(RequestError, match="HOST:PORT"):
        connect_to_hub(host_port, "key")


def test_unreachable_hub_error_gives_the_cause():
    with pytest.raises(RequestError, match="cannot be reached: Connection refused"):
        connect_to_hub(f"127.0.0.1:{find_unused_port()}", "key")


def test_host_key_is_persistent_private_and_not_replaced_if_damaged(tmp_path):
    assert load_relay_host_key(tmp_path).fingerprint == load_relay_host_key(tmp_path).fingerprint
    assert (tmp_path / HOST_KEY_FILE_NAME).stat().st_mode & 0o777 == 0o600
    (tmp_path / HOST_KEY_FILE_NAME).write_text("damaged")
    with pytest.raises(RequestError, match="is damaged"):
        load_relay_host_key(tmp_path)
    assert (tmp_path / HOST_KEY_FILE_NAME).read_text() == "damaged"
