"""Randomly chosen simulation actions."""

from datetime import timedelta

from tests.faults import fault_actions
from tests.faults.reference_model import get_month_start, list_month_days
from tests.faults.simulation import GAMES

CLOCK_STEP_SECONDS = (1, 20, 600, 3600, 26 * 3600)
CLOCK_JUMP_DAYS = (70, 365, 3650)


async def run_random_action(simulation):
    sample = simulation.rng.random()
    game = simulation.rng.choice(GAMES)
    model = simulation.models[game]
    voidable_hands = [hand for hand in model.hands[-12:] if not hand.is_void]
    if sample < 0.08 and voidable_hands:
        simulation.void_hand(game, simulation.rng.choice(voidable_hands))
    elif sample < (0.11 if model.is_registered else 0.4):
        simulation.set_registered(not model.is_registered)
    elif sample > 0.98:
        await simulation.restart_servers()
    elif sample > 0.88:
        await _inject_random_fault(simulation)
    else:
        await _run_player_session(
            simulation, simulation.rng.choice(list(simulation.player_ids)), game
        )


async def _inject_random_fault(simulation):
    rng = simulation.rng
    sample = rng.random()
    if sample < 0.2:
        days = rng.choice(CLOCK_JUMP_DAYS)
        await fault_actions.simulate_clock_jump(
            simulation, days, rng.choice([None, *simulation.player_ids])
        )
    elif sample < 0.5:
        _step_clock_randomly(simulation)
    elif sample < 0.8 and fault_actions.has_current_month_backup(simulation):
        await fault_actions.restore_backup(simulation)
    else:
        fault_actions.create_backup(simulation)


def _step_clock_randomly(simulation):
    seconds = simulation.rng.choice(CLOCK_STEP_SECONDS) * simulation.rng.choice((-1, 1))
    if fault_actions.is_step_within_month(simulation, timedelta(seconds=seconds)):
        fault_actions.step_clock(simulation, seconds=seconds)


async def _run_player_session(simulation, player, game):
    rng = simulation.rng
    if player not in simulation.calls or rng.random() < 0.25:
        await simulation.log_in(player)
    for _ in range(rng.randint(1, 5)):
        if player not in simulation.displayed_hands and not await simulation.request_hand(
            player, game, _choose_day(simulation, player, game)
        ):
            continue
        if rng.random() < 0.08:
            _step_clock_randomly(simulation)
        # Use few distinct move counts, so that ties occur. None plays the whole best line.
        move_count = rng.choice((1, 4, 4, None))
        if not await simulation.play_moves(
            player, move_count, rng.choice if rng.random() < 0.2 else None
        ):
            return
        sample = rng.random()
        if sample < 0.2 and not simulation.displayed_hands[player].hand.game_state.over:
            if sample < 0.12:
                await simulation.leave_hand(player, disconnect=sample < 0.08)
            return
        finished = await simulation.finish_hand(player)
        if rng.random() < 0.7:
            await simulation.request_next_hand(finished.game, finished.hand)


def _choose_day(simulation, player, game):
    """Return a calendar day, or None for the Main Menu's default.

    Prefer None until today's hands are played, and then prefer days that already have scores.
    """
    model = simulation.models[game]
    days = list_month_days(get_month_start(simulation.today))
    if simulation.rng.random() < (0.1 if model.get_menu_rejection(player) else 0.8):
        return None
    played_days = [day for day in days if day != simulation.today and model.compute_day_points(day)]
    return simulation.rng.choice(simulation.rng.choice((played_days or days, days, days[-1:])))
