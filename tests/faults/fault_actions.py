"""Clock errors, backups and restores, applied to both the board and the reference model."""

from copy import deepcopy
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from tests.faults import model_assertions, reference_model
from tests.faults.reference_model import get_month_start, is_month_closed
from tests.faults.simulation import GAMES
from tests.support.board import TROVE

# An upper bound on the simulated time that the actions at one timestamp take.
_MAX_ACTIONS_DURATION = timedelta(minutes=10)


class SimulationBackup(NamedTuple):
    path: Path
    day: date
    models: dict


def is_step_within_month(simulation, offset):
    """Return whether stepping the clock by `offset` and back neither starts nor closes a month."""
    now = simulation.board.clock()
    timestamps = (now, now + offset, now + offset + _MAX_ACTIONS_DURATION)
    previous_month = get_month_start(get_month_start(simulation.today) - timedelta(days=1))
    month_states = {
        (
            get_month_start(reference_model.to_local_date(timestamp)),
            is_month_closed(previous_month, timestamp),
        )
        for timestamp in timestamps
    }
    return len(month_states) == 1


def step_clock(simulation, seconds):
    previous_date = simulation.today
    _apply_clock_offset(simulation, timedelta(seconds=seconds))
    simulation.record_event(
        f"step {'back' if seconds < 0 else 'ahead'} over midnight",
        simulation.today != previous_date,
    )
    simulation.assert_matches_model()


def correct_clock(simulation):
    if simulation.clock_offset:
        step_clock(simulation, -simulation.clock_offset.total_seconds())


def _apply_clock_offset(simulation, offset):
    simulation.seed_months_for(simulation.board.clock() + offset)
    simulation.board.clock.step_wall_clock(seconds=offset.total_seconds())
    simulation.clock_offset += offset


async def simulate_clock_jump(simulation, days, caller):
    """Set the clock `days` ahead, run `maintain`, correct the clock, and run `month reopen`.

    If `caller` is not None, that player also plays while the clock is ahead. The model has no
    concept of sealing, so it represents the board as if the jump had not happened.
    """
    board = simulation.board
    current_month = get_month_start(simulation.today)
    _apply_clock_offset(simulation, timedelta(days=days))
    simulation.run_maintenance()
    simulation.assert_history_matches_model()
    winners = simulation.models[TROVE].compute_hall_of_fame()
    simulation.record_event(
        "winner by a wrong clock", any(month == current_month for month, *_ in winners)
    )
    if caller:
        await simulation.log_in(caller, telnet=False)
        await simulation.request_hand(caller, TROVE)
        await simulation.play_moves(caller, 4)
        await simulation.leave_hand(caller, disconnect=True)
        simulation.record_event("hand dealt by a wrong clock")
    sealed_months = {
        month.first_day
        for month in board.read(model_assertions.list_months, TROVE)
        if month.sealed_at
    }

    board.clock.step_wall_clock(days=-days)
    simulation.clock_offset -= timedelta(days=days)
    await _assert_play_rejected(simulation)
    simulation.run_command("month", "reopen", "--yes")
    for game in GAMES:
        simulation.models[game].delete_future_months()
        assert board.read(model_assertions.list_months, game)[-1].first_day == current_month
    simulation.seed_months_for(board.clock())
    simulation.record_event("reopen that deletes next month", max(sealed_months) > current_month)
    simulation.record_event("reopen with a hand on the screen", simulation.displayed_hands)
    simulation.assert_history_matches_model()


async def _assert_play_rejected(simulation):
    """Assert that up to two players can neither move in their open hands nor start new ones."""
    for player in sorted(simulation.displayed_hands)[:2]:
        game, hand = simulation.displayed_hands[player]
        call = simulation.calls[player]
        if hand.is_open(simulation.board.clock()) and (moves := hand.game_state.list_moves()):
            del simulation.displayed_hands[player]
            await call.assert_move_rejected(moves[0])
            await call.assert_hand_rejected(game, None, reference_model.SEALED_EARLY_MESSAGE)
            simulation.record_event(f"{call.transport_name} move refused: sealed early")


def create_backup(simulation):
    """Back up the database and the models while the server and its calls are running."""
    path = simulation.board.data_dir / "simulation.db"
    clock = simulation.board.clock
    simulation.run_command("backup", path, "--yes")
    simulation.backup = SimulationBackup(
        path, simulation.today, _copy_models(simulation.models, clock)
    )
    simulation.record_event(
        "backup with a hand open",
        any(hand.is_open(clock()) for _, hand in simulation.displayed_hands.values()),
    )


def has_current_month_backup(simulation):
    return simulation.backup and get_month_start(simulation.backup.day) == get_month_start(
        simulation.today
    )


async def restore_backup(simulation):
    await simulation.stop_servers()
    simulation.run_command("restore", simulation.backup.path, "--yes")
    now = simulation.board.clock()
    for game in GAMES:
        backup_hands = simulation.backup.models[game].hands
        current_hands = simulation.models[game].hands
        simulation.record_event("restore that loses a hand", len(backup_hands) < len(current_hands))
        for backup_hand, current_hand in zip(backup_hands, current_hands, strict=False):
            simulation.record_event(
                "restore that opens a finished hand",
                backup_hand.is_open(now) and not current_hand.is_open(now),
            )
            simulation.record_event(
                "restore that reverts a void", current_hand.is_void and not backup_hand.is_void
            )
    simulation.restore_models(_copy_models(simulation.backup.models, simulation.board.clock))
    simulation.seed_months_for(now)
    await simulation.start_servers()
    simulation.assert_history_matches_model()


def _copy_models(models, clock):
    """Deep-copy `models` but share `clock`, which is not part of a backup."""
    return deepcopy(models, {id(clock): clock})
