"""Eight simulated months of play, compared with the reference model after every step."""

import logging
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.faults import fault_actions, reference_model
from tests.faults.random_actions import run_random_action
from tests.faults.simulation import GAMES, Simulation
from tests.support.board import TRIPLES, TROVE
from tests.support.long_run import choose_run_size

PLAYER_COUNT = choose_run_size(5, 12)
ACTIONS_PER_TIMESTAMP = choose_run_size(3, 25)

REQUIRED_EVENTS = (
    *(
        f"{prefix} {kind}"
        for prefix in (*GAMES, "telnet")
        for kind in ("today", "make-up", "play-ahead")
    ),
    *(f"{game} free hand" for game in GAMES),
    *(
        f"refused: {reason}"
        for reason in (
            reference_model.UNREGISTERED_MESSAGE,
            reference_model.NO_HANDS_LEFT_MESSAGE,
            reference_model.TODAY_FIRST_MESSAGE,
        )
    ),
    "free hand won by a free hand",
    "free hand while the calendar is blocked",
    "banked day reached",
    "Champ overtaken on a past day",
    "tie for Champ",
    "shared rank",
    "score below zero",
    "leap day",
    "telnet disconnect in a hand",
    "telnet resume",
    "telnet call superseded in a hand",
    "direct call superseded in a hand",
    "restart with a hand open",
    "registering",
    "unregistering",
    "void of an open hand",
    "void of a Champ's hand",
    "void of a free hand's win",
    "void refused in a sealed month",
    "move refused: void",
    "move refused: month closed",
    "move in the hour after the month",
    *(
        f"{transport_name} triple after a step {direction}"
        for transport_name in ("telnet", "direct")
        for direction in ("back", "ahead")
    ),
    "step back over midnight",
    "step ahead over midnight",
    "resume before the last move's time",
    "winner by a wrong clock",
    "hand dealt by a wrong clock",
    "telnet move refused: sealed early",
    "direct move refused: sealed early",
    "reopen with a hand on the screen",
    "reopen that deletes next month",
    "backup with a hand open",
    "restore that loses a hand",
    "restore that opens a finished hand",
    "restore that reverts a void",
)


def parse_local_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=reference_model.TIME_ZONE).astimezone(UTC)


async def run_random_actions_at(simulation, *timestamps):
    for timestamp in timestamps:
        simulation.advance_to(parse_local_time(timestamp))
        for _ in range(ACTIONS_PER_TIMESTAMP):
            await run_random_action(simulation)
        fault_actions.correct_clock(simulation)


async def log_in_and_request_hand(simulation, player, game, telnet):
    """Log in and request today's next hand. Return whether one is shown."""
    await simulation.log_in(player, telnet)
    return await simulation.request_hand(player, game)


async def run_month_end_scenario(simulation, midnight):
    """Leave hands open at `midnight`. Win some in the grace hour, and let the rest be closed."""
    midnight = parse_local_time(midnight)
    one_millisecond = timedelta(milliseconds=1)
    simulation.advance_to(midnight - timedelta(minutes=1))
    for index, player in enumerate(list(simulation.player_ids)[:4]):
        await log_in_and_request_hand(simulation, player, GAMES[index % 2], telnet=index in (0, 3))
    simulation.advance_to(midnight - one_millisecond)
    simulation.advance_to(midnight)
    for player in list(simulation.displayed_hands)[::2]:
        if await simulation.play_moves(player):
            await simulation.request_next_hand(*await simulation.finish_hand(player))
    simulation.advance_to(midnight + timedelta(hours=1) - one_millisecond)
    simulation.run_maintenance()
    simulation.advance_to(midnight + timedelta(hours=1))
    for player in list(simulation.displayed_hands):
        await simulation.play_moves(player, 1)
    simulation.void_hand(
        TROVE, next(hand for hand in simulation.models[TROVE].hands if not hand.is_void)
    )


async def run_rare_event_scenario(simulation):
    """Cause the events that random actions rarely reach. Today must have no hands yet."""
    first, second, third = list(simulation.player_ids)[:3]
    yesterday = simulation.today - timedelta(days=1)
    await log_in_and_request_hand(simulation, first, TRIPLES, telnet=True)
    await simulation.play_moves(first, 2)
    await simulation.log_in(first, telnet=True)
    await simulation.request_hand(first, TRIPLES)
    await simulation.leave_hand(first, disconnect=True)
    await log_in_and_request_hand(simulation, first, TRIPLES, telnet=True)
    simulation.void_hand(*simulation.displayed_hands[first])
    await simulation.play_moves(first, 1)
    await simulation.request_hand(first, TRIPLES, yesterday)

    simulation.set_registered(True)
    await simulation.request_hand(first, TRIPLES, yesterday)
    for day in (None, yesterday, simulation.today + timedelta(days=1)):
        await simulation.request_hand(first, TRIPLES, day)
        # The last listed move is an invalid selection.
        await simulation.play_moves(first, 2, choose_move=lambda moves: moves[-1])
        await simulation.play_moves(first, 1, choose_move=lambda moves: moves[0])
        await simulation.finish_hand(first)
    for player in (second, third):
        await log_in_and_request_hand(simulation, player, TROVE, telnet=player == second)
        await simulation.finish_hand(player)
        await simulation.request_hand(player, TROVE)
        await simulation.finish_hand(player)
        await simulation.request_hand(player, TROVE, yesterday)
        await simulation.play_moves(player)
        await simulation.request_next_hand(*await simulation.finish_hand(player))
    simulation.set_registered(False)
    while await simulation.play_moves(third) and await simulation.request_next_hand(
        *await simulation.finish_hand(third)
    ):
        pass
    simulation.void_hand(TROVE, simulation.models[TROVE].get_dealt_hands(third, yesterday)[0])
    await simulation.restart_servers()
    await log_in_and_request_hand(simulation, second, TROVE, telnet=False)
    await log_in_and_request_hand(simulation, second, TROVE, telnet=False)
    simulation.set_registered(True)


async def run_clock_error_scenario(simulation):
    """Step and jump the clock while hands are open.

    Today must have no hands yet and be one of the month's last two days, and midnight must be less
    than two hours away.
    """
    first, second, third, fourth, fifth = list(simulation.player_ids)[:5]
    for player in (first, second, third, fourth):
        await log_in_and_request_hand(simulation, player, TRIPLES, telnet=player in (first, third))
    for seconds in (-20, 50, 2 * 3600, -3 * 3600):
        fault_actions.step_clock(simulation, seconds=seconds)
        for player in (third, fourth):
            await simulation.play_moves(player, 1)
    await log_in_and_request_hand(simulation, fourth, TRIPLES, telnet=False)
    await simulation.play_moves(fourth, 1)
    fault_actions.correct_clock(simulation)
    await fault_actions.simulate_clock_jump(simulation, 365, caller=fifth)
    for player in (first, second, third, fourth):
        if player in simulation.displayed_hands or await simulation.request_hand(player, TRIPLES):
            await simulation.play_moves(player, 1)


async def run_restore_scenario(simulation):
    """Restore a backup and replay the play that it loses. Today must have no hands yet."""
    first, second = list(simulation.player_ids)[:2]
    await log_in_and_request_hand(simulation, first, TROVE, telnet=True)
    await simulation.play_moves(first, 4)
    fault_actions.create_backup(simulation)
    await simulation.play_moves(first, 4)
    simulation.void_hand(*await simulation.finish_hand(first))
    await play_winning_hand(simulation, second)
    await fault_actions.restore_backup(simulation)
    await log_in_and_request_hand(simulation, first, TROVE, telnet=True)
    await simulation.play_moves(first, 4)
    await play_winning_hand(simulation, second)


async def play_winning_hand(simulation, player):
    await log_in_and_request_hand(simulation, player, TROVE, telnet=False)
    await simulation.play_moves(player)
    await simulation.finish_hand(player)


async def run_simulation(simulation):
    simulation.advance_to(parse_local_time("2027-10-02 12:00"))
    await simulation.start_servers()
    await run_rare_event_scenario(simulation)
    await run_random_actions_at(
        simulation, "2027-10-03 00:00", "2027-10-15 23:50", "2027-10-31 02:30"
    )
    await run_month_end_scenario(simulation, "2027-11-01 00:00")  # 31 October has 25 hours
    await run_random_actions_at(simulation, "2027-11-01 09:00", "2027-11-02 00:10")
    simulation.advance_to(parse_local_time("2027-11-15 12:00"))
    await run_restore_scenario(simulation)
    await run_random_actions_at(simulation, "2027-11-30 23:30")

    await simulation.stop_servers()  # for all of December, which is already shuffled
    simulation.advance_to(parse_local_time("2028-01-30 12:00"))
    await simulation.start_servers()
    await play_winning_hand(simulation, "Player0")
    simulation.advance_to(parse_local_time("2028-01-30 23:00"))
    await run_clock_error_scenario(simulation)
    simulation.advance_to(parse_local_time("2028-01-31 12:00"))
    await play_winning_hand(simulation, "Player1")

    await run_random_actions_at(
        simulation, "2028-02-01 00:30", "2028-02-28 23:50", "2028-02-29 12:00"
    )
    await run_month_end_scenario(simulation, "2028-03-01 00:00")
    await run_random_actions_at(
        simulation, "2028-03-25 23:30", "2028-03-26 23:30", "2028-03-27 00:00"
    )

    await simulation.stop_servers()  # for all of April, which is not shuffled
    simulation.advance_to(parse_local_time("2028-05-10 12:00"))
    await simulation.start_servers()
    # No random actions follow, so Player0 and Player1 remain tied.
    await play_winning_hand(simulation, "Player0")
    simulation.advance_to(parse_local_time("2028-05-11 12:00"))
    await play_winning_hand(simulation, "Player1")
    simulation.advance_to(parse_local_time("2028-06-01 01:00"))
    simulation.run_maintenance()


@pytest.mark.parametrize("seed", range(choose_run_size(1, 3)))
async def test_simulated_months_match_the_reference_model(multi_backend_board, seed, caplog):
    board = multi_backend_board
    board.update_settings(
        board={"timezone": reference_model.TIME_ZONE.key},
        tournament={
            "hands_per_day": reference_model.HANDS_PER_DAY,
            "free_hands_per_day": reference_model.FREE_HANDS_PER_DAY,
        },
        maintenance={"backups_kept": 0},
    )
    simulation = Simulation(board, seed, PLAYER_COUNT)
    try:
        await run_simulation(simulation)
    except BaseException as error:
        local_time = board.clock().astimezone(reference_model.TIME_ZONE)
        error.add_note(f"At step {simulation.event_counts['step']}, {local_time}")
        raise
    finally:
        await simulation.stop_servers()
    print(f"\n{dict(simulation.event_counts)}")

    simulation.assert_history_matches_model()
    tied_winners = {(date(2028, 5, 1), player, 30200) for player in ("Player0", "Player1")}
    assert tied_winners < simulation.models[TROVE].compute_hall_of_fame()
    assert board.run_command("check", "--json").json["differences"] == []
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert not [event for event in REQUIRED_EVENTS if not simulation.event_counts[event]]
