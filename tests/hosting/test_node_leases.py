"""A door's nodes on two machines: data directories that share a database, and no file locks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from doorserver.hosting import node_leases
from doorserver.hosting.door_backups import DoorBusyError, lock_doors
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.nightly import run_nightly_commands
from doorserver.hosting.nodes import DoorBusy, NodePool, Occupant, list_door_occupants
from doorserver.utils.clock import read_system_clock
from tests.support.board import wait_until
from tests.support.database import execute_sql
from tests.support.door_clients import DoorClients
from tests.support.hosting import (
    ECHO_SCRIPT,
    create_second_machine,
    enter_door,
    install_script_door,
)

ADA = Occupant(1, "Ada")
GRACE = Occupant(2, "Grace")


def get_door_arguments(board):
    settings = board.installation.settings
    return settings, board.installation.database, load_door_catalog(settings).doors["echo"]


def create_pool(board):
    return NodePool(*get_door_arguments(board))


def age_leases(board, seconds):
    execute_sql(board, f"UPDATE door_leases SET renewed_ms = renewed_ms - {seconds * 1000}")


def test_simultaneous_requests_on_two_machines_get_distinct_nodes(multi_backend_board):
    install_script_door(multi_backend_board, nodes=3)
    with create_second_machine(multi_backend_board) as second_board:
        pools = [create_pool(multi_backend_board), create_pool(second_board)] * 4
        occupants = [Occupant(number, f"Player{number}") for number in range(1, 9)]
        for _ in range(5):
            with ThreadPoolExecutor(len(pools)) as executor:
                nodes = list(executor.map(NodePool.acquire_node, pools, occupants))
            numbers = []
            for pool, node in zip(pools, nodes, strict=True):
                if not isinstance(node, DoorBusy):
                    numbers.append(node.number)
                    pool.release_node(node)
            assert sorted(numbers) == [1, 2, 3]
        assert execute_sql(second_board, "SELECT * FROM door_leases") == []


def test_occupant_on_another_machine_blocks_same_player_and_maintenance(multi_backend_board):
    directory = install_script_door(
        multi_backend_board, nodes=2, nightly=["touch", "ran"], reset=["true"], lock_files=["inuse"]
    )
    with create_second_machine(multi_backend_board) as second_board:
        pool = create_pool(multi_backend_board)
        second_pool = create_pool(second_board)
        node = pool.acquire_node(ADA)
        (directory / "inuse").touch()
        settings, database, door = get_door_arguments(second_board)
        assert second_pool.acquire_node(ADA) == DoorBusy([ADA])
        second_pool.release_node(second_pool.acquire_node(GRACE))
        assert (directory / "inuse").exists()
        assert second_board.run_command("hosted", "list", "--json").stdout.count('"Ada"') == 1
        assert list(run_nightly_commands(second_board.installation, lambda *_: None)) == []
        assert (
            "in use by Ada" in second_board.run_command("hosted", "reset", "echo", "--yes").stderr
        )
        with pytest.raises(DoorBusyError, match="Ada"), lock_doors(settings, database, [door]):
            pass
        backup_path = second_board.data_dir.parent / "backup.db"
        pool.release_node(node)
        assert second_board.run_command("backup", backup_path).exit_code == 0
        with lock_doors(settings, database, [door]):
            assert pool.acquire_node(ADA) == DoorBusy([Occupant(None, "a backup", True)])
            result = multi_backend_board.run_command("restore", backup_path, "--yes")
            assert "in use by a backup on another machine" in result.stderr
        assert len(list(run_nightly_commands(second_board.installation, lambda *_: None))) == 1
        assert (directory / "ran").exists()


@pytest.mark.parametrize("age_seconds", [45, -3600])
def test_unrenewed_lease_expires_only_after_the_doors_grace(
    multi_backend_board, monkeypatch, age_seconds
):
    monkeypatch.setattr(node_leases, "RENEWAL_INTERVAL_SECONDS", 3600)
    install_script_door(multi_backend_board, grace_seconds=20)
    with create_second_machine(multi_backend_board) as second_board:
        pool = create_pool(multi_backend_board)
        second_pool = create_pool(second_board)
        node = pool.acquire_node(ADA)
        age_leases(second_board, 25)
        assert second_pool.acquire_node(GRACE) == DoorBusy([ADA])
        age_leases(second_board, age_seconds - 25)
        assert list_door_occupants(*get_door_arguments(second_board)) == []
        second_node = second_pool.acquire_node(GRACE)
        pool.release_node(node)
        assert pool.acquire_node(ADA) == DoorBusy([GRACE])
        second_pool.release_node(second_node)


async def test_renewal_keeps_a_lease_alive(multi_backend_board, monkeypatch):
    monkeypatch.setattr(node_leases, "RENEWAL_INTERVAL_SECONDS", 0.05)
    install_script_door(multi_backend_board)
    with create_second_machine(multi_backend_board) as second_board:
        pool = create_pool(multi_backend_board)
        node = pool.acquire_node(ADA)
        age_leases(second_board, 3600)
        await wait_until(lambda: list_door_occupants(*get_door_arguments(second_board)) == [ADA])
        assert not node.is_lost
        pool.release_node(node)


@pytest.mark.parametrize("fault", ["revoked", "unrenewed"])
async def test_door_is_hung_up_and_saves_when_its_lease_is_lost(postgres_board, monkeypatch, fault):
    interval_seconds = 0.05 if fault == "revoked" else 3600
    monkeypatch.setattr(node_leases, "RENEWAL_INTERVAL_SECONDS", interval_seconds)
    directory = install_script_door(
        postgres_board, f"trap 'touch saved; exit' HUP; {ECHO_SCRIPT}; touch saved"
    )
    async with postgres_board.seed_month().run_server() as server:
        ada = await enter_door(await server.log_in("Ada"), "Say something")
        if fault == "revoked":
            await asyncio.to_thread(execute_sql, postgres_board, "DELETE FROM door_leases")
        else:
            monkeypatch.setattr(node_leases, "LEASE_TIMEOUT_SECONDS", 0)
        await ada.expect_text("Echo stopped unexpectedly")
    assert (directory / "saved").exists()
    [(failure,)] = execute_sql(postgres_board, "SELECT failure FROM door_states")
    assert "lease could not be renewed" in failure


async def test_standalone_door_process_queues_behind_another_machines_caller(board, tmp_path):
    install_script_door(board)
    board.clock.now = read_system_clock()
    board.seed_month()
    with create_second_machine(board) as second_board:
        async with second_board.run_server() as server, DoorClients(tmp_path) as bbs:
            ada = await enter_door(await server.log_in("Ada"), "Say something")
            owl = await bbs.spawn_door("Owl", 12, "--game", "echo")
            await owl.expect_text("Echo is busy with Ada.")
            await owl.type_and_expect("j", "You are 1st")
            await ada.close()
            await owl.expect_text("It is your turn in Echo.", "Play")
            await owl.type_and_expect("p", "Say something")
