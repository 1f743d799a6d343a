"""Logging in and playing a move with real client programs."""

import asyncio

import pytest

from tests.support.board import wait_until
from tests.support.client_programs import run_client_program
from tests.support.external_programs import require_program
from tests.support.terminal import PASSWORD, TerminalClient
from tests.support.transports import (
    ENABLED,
    assert_enter_plays_one_move,
    ban_address,
    run_checked_server,
    write_certificate,
)

OPENSSH_COMMAND = (
    "ssh -F none -o UserKnownHostsFile={home}/known_hosts -o StrictHostKeyChecking=accept-new"
    " -o PubkeyAuthentication=no -p {port}"
)


@pytest.mark.parametrize(
    "command",
    [
        "inetutils-telnet 127.0.0.1 {port}",
        "busybox telnet 127.0.0.1 {port}",
        "plink -telnet -P {port} 127.0.0.1",
    ],
    ids=lambda command: command.split()[0],
)
async def test_telnet_client_logs_in_and_enter_plays_one_move(server, tmp_path, command):
    server.board.ensure_player("Ada")
    async with run_client_program(command, tmp_path, port=server.ports["telnet"]) as (terminal, _):
        await terminal.log_in("Ada")
        assert PASSWORD.encode() not in terminal.received
        await assert_enter_plays_one_move(terminal, server.board)
        terminal.type_keys("qg")
        await terminal.expect_disconnect()


async def test_openssh_logs_in_plays_and_exits_with_zero(board, tmp_path):
    board.ensure_player("Ada")
    async with (
        run_checked_server(board, ssh=ENABLED) as server,
        run_client_program(
            f"{OPENSSH_COMMAND} Ada@127.0.0.1", tmp_path, port=server.ports["ssh"]
        ) as (terminal, ssh),
    ):
        await terminal.expect_text("password:")
        await terminal.type_and_expect(f"{PASSWORD}\r", "LOBBY")
        await assert_enter_plays_one_move(terminal, board)
        terminal.type_keys("qg")
        await terminal.expect_disconnect()
        assert await ssh.wait() == 0


async def test_openssh_reaches_signup_cannot_run_commands_and_shows_ban(board, tmp_path):
    async with run_checked_server(board, ssh=ENABLED) as server:
        port = server.ports["ssh"]
        signup_command = f"{OPENSSH_COMMAND} new@127.0.0.1"
        async with run_client_program(signup_command, tmp_path, port=port) as (terminal, _):
            await terminal.expect_text("SIGN UP")
        async with run_client_program(f"{signup_command} true", tmp_path, port=port) as (
            terminal,
            ssh,
        ):
            await terminal.expect_disconnect()
            assert await ssh.wait() == 255
        await server.log.expect_line("a terminal only")
        await wait_until(lambda: not server.connection_manager.calls)
        await ban_address(server, "127.0.0.1")
        async with run_client_program(signup_command, tmp_path, port=port) as (terminal, _):
            assert "not accepted" in (await terminal.expect_disconnect()).replace("\n", "")


async def test_openssl_logs_in_and_plays_over_tls(board):
    certificate = write_certificate(board.data_dir)
    board.ensure_player("Ada")
    async with run_checked_server(board, tls=ENABLED) as server:
        openssl = await asyncio.create_subprocess_exec(
            require_program("openssl"),
            "s_client",
            "-quiet",
            "-verify_return_error",
            "-CAfile",
            certificate,
            "-connect",
            f"127.0.0.1:{server.ports['tls']}",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        server.terminals.append(terminal := TerminalClient(openssl.stdout, openssl.stdin))
        try:
            await assert_enter_plays_one_move(await terminal.log_in("Ada"), board)
        finally:
            openssl.kill()
            await openssl.wait()
