"""Snapshot tests of the games' boards, help, practice, races and duels."""

import pytest

from doorserver.accounts.boards import get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.matches.duel import DUEL_SECONDS
from doorserver.matches.match import COUNTDOWN_SECONDS, ActionKind
from doorserver.screens.play import practice
from tests.screens.test_snapshots_menus import BOARD_TAG, LOGIN_STEPS, seed_populated_board
from tests.support import triples, trove
from tests.support.board import TRIPLES_DEALS, TROVE_DEALS, encode_trove_moves, wait_until
from tests.support.matches import (
    RACE_GRID,
    RACE_SOLUTION,
    MatchController,
    build_subscriber,
    enable_house,
    find_invalid_triple,
)
from tests.support.screen_walker import ScreenStep, ScreenWalker

# `seed_populated_board` plays the day's first hand of Treasure Trove, so this is the second.
NEAR_WIN_KEYS = encode_trove_moves(TROVE_DEALS[1]["par_line"][:-12])
EAGER_KEYS = encode_trove_moves(TROVE_DEALS[0]["eager_line"])


def build_help_page_steps(name, last_page, first_page=1):
    return [
        ScreenStep(f"{name}-{page}", "n" if page > first_page else "", f"Page {page} of")
        for page in range(first_page, last_page + 1)
    ]


async def populate_match(server, game=None):
    """Open table 1 with a spectator and seven opponents with the longest handles, one ready."""
    server.match_controller = match_controller = MatchController(
        server.connection_manager.services.matches
    ).stub_duel_deals(TROVE_DEALS[0])
    board = server.board
    home_board_id = board.write(get_board, board.clock(), BOARD_TAG).id
    names = [f"Wilhelmina Worthing{number}" for number in range(8)]
    for name in names:
        board.write(get_or_create_player, board.clock(), home_board_id, name)
    *server.opponents, spectator = (
        build_subscriber(board, f"[{BOARD_TAG}]{name}") for name in names
    )
    replica = await match_controller.match_registry.open_match(server.opponents[0], None, game)
    for opponent in server.opponents[1:]:
        await replica.add_subscriber(opponent)
    await replica.add_subscriber(spectator, as_spectator=True)
    await replica.store_action(ActionKind.TOGGLE_READY, server.opponents[0])


async def mark_opponents_ready(server):
    for opponent in server.opponents[1:]:
        await server.match_controller.first_replica.store_action(ActionKind.TOGGLE_READY, opponent)


def make_opponent_claims_action(claims):
    async def claim_triples(server):
        for index, keys in enumerate(claims):
            server.match_controller.advance_time(4)
            await server.match_controller.store_claim(server.opponents[index % 3], keys)

    return claim_triples


async def play_opponent_duel_moves(server):
    replica = server.match_controller.first_replica
    for opponent, move_count in zip(server.opponents, (80, 60, 40), strict=False):
        for move in TROVE_DEALS[0]["eager_line"][:move_count]:
            await replica.store_action(ActionKind.PLAY, opponent, move)
    server.match_controller.advance_time(75)


async def start_match_without_player(server):
    await populate_match(server)
    await mark_opponents_ready(server)
    server.match_controller.advance_time(COUNTDOWN_SECONDS)
    await server.match_controller.wait_for_writes()


def disconnect_first_opponent(server):
    server.match_controller.first_replica.disconnect_subscriber(server.opponents[0])


SCENARIOS = {
    "treasure-trove": [
        ScreenStep("", "1h", "Page 1 of 4"),
        *build_help_page_steps("trove-help", 3),
        ScreenStep("tournament-help", "n", "Page 4 of 4"),
        ScreenStep("trove-dealt", "qp", "Hand 2 of 3"),
        ScreenStep("trove-board", NEAR_WIN_KEYS, "Score 11,400"),
        ScreenStep("trove-question", "d", "(Y/N)"),
    ],
    "triple-take": [
        ScreenStep("", "2h", "Page 1 of 6"),
        *build_help_page_steps("triples-help", 5),
        ScreenStep("triples-dealt", "qpqs", "Pick three cards"),
        ScreenStep("triples-board", "qs" + "".join(RACE_SOLUTION[:25]), "Cleared 75"),
        ScreenStep("triples-question", "n", "(Y/N)"),
    ],
    "practice": [
        ScreenStep("practice-menu", "1x", "Choose a deal"),
        ScreenStep("practice-board", "1" + EAGER_KEYS, "Score 10,100"),
        ScreenStep("practice-result", "dy", "how par is made"),
        ScreenStep("trove-review", "rs", "A mistake of"),
        ScreenStep("", "qqq2x1" + "".join(RACE_SOLUTION[:3]) + "nl", "how par is made"),
        ScreenStep("triples-review", "bn", "move 2 of"),
    ],
    "races": [
        ScreenStep("races-none", "r", "No table is open"),
        ScreenStep("races-help", "h", "Wrong claim"),
        ScreenStep("races-tables", "\r", "1 chair free", populate_match),
        ScreenStep("race-waiting", "j", "when you are ready"),
        ScreenStep("race-countdown", " ", "The race starts in 3", mark_opponents_ready),
        ScreenStep(
            "race-start",
            "",
            "GO!",
            lambda server: server.match_controller.advance_time(COUNTDOWN_SECONDS),
        ),
        ScreenStep("race-locked-out", find_invalid_triple(RACE_GRID), "Locked out"),
        ScreenStep("race-board", "", "Cleared 72", make_opponent_claims_action(RACE_SOLUTION[:24])),
        ScreenStep("race-leaving", "l", "(Y/N)"),
        ScreenStep("", "n", "Cleared 72"),
        ScreenStep("race-result", "", " +", make_opponent_claims_action(RACE_SOLUTION[24:])),
        ScreenStep("race-ladder", "ll", "The ladder"),
    ],
    "duels": [
        ScreenStep(
            "duels-help",
            "1dh",
            "Your rivals",
            lambda server: enable_house(server, trove.GAME.code),
        ),
        ScreenStep(
            "duels-tables", "\r", "1 chair free", lambda server: populate_match(server, trove.GAME)
        ),
        ScreenStep("", "j", "when you are ready"),
        ScreenStep("duel-countdown", " ", "The duel starts in 3", mark_opponents_ready),
        ScreenStep(
            "", "", "Go!", lambda server: server.match_controller.advance_time(COUNTDOWN_SECONDS)
        ),
        ScreenStep("duel-board", "", "3:45 left", play_opponent_duel_moves),
        ScreenStep("duel-scores", "dy", "The others play on"),
        ScreenStep(
            "duel-result",
            "",
            " +",
            lambda server: server.match_controller.advance_time(DUEL_SECONDS),
        ),
        ScreenStep("duel-ladder", "ll", "Score in a duel"),
    ],
    "reserved-seat": [
        ScreenStep("", "rj", "when you are ready", populate_match),
        ScreenStep("race-waiting-away", "", "away", disconnect_first_opponent),
    ],
    "spectating": [
        ScreenStep("race-watching", "rw", "You are watching", start_match_without_player)
    ],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_screens_fit_every_size_and_match_snapshots(board, monkeypatch, scenario):
    async def get_fixed_deal(_session, game, _mode):
        if game.code == trove.GAME.code:
            return trove.build_deal(TROVE_DEALS[0])
        return triples.build_deal(TRIPLES_DEALS[0])

    monkeypatch.setattr(practice, "_generate_deal", get_fixed_deal)
    async with seed_populated_board(board).run_server() as server:
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(
            [*LOGIN_STEPS, *SCENARIOS[scenario]]
        )


async def test_resize_during_hand_keeps_picks_and_undersized_window_ignores_keys(server):
    ada = await server.log_in("Ada")
    (caller,) = server.connection_manager.calls
    await ada.type_and_expect("2p" + RACE_SOLUTION[0][:2], "TRIPLE TAKE", "Cleared 0")
    await wait_until(lambda: not caller.has_pending_keys)
    caller.resize_window(30, 12)
    await ada.expect_text("needs 40 by 20")
    initial_key_count = caller.key_press_count
    ada.type_keys("ny")
    await wait_until(
        lambda: caller.key_press_count == initial_key_count + 2 and not caller.has_pending_keys
    )
    caller.resize_window(40, 20)
    await ada.expect_text("Cleared 0")
    assert "TRIPLE TAKE" not in await ada.type_and_expect(
        RACE_SOLUTION[0][2], "Triple! +300", "Cleared 3"
    )


async def test_resize_during_hand_keeps_marker(server):
    ada = await server.log_in("Ada")
    (caller,) = server.connection_manager.calls
    await ada.type_and_expect("1p22", "TREASURE TROVE", "redraw")
    await ada.wait_until(lambda: ada.screen.lines[10].startswith("█"))
    caller.resize_window(40, 20)
    await ada.wait_until(
        lambda: [y for y, row in enumerate(ada.screen.lines) if row[:1] == "█"] == [7, 8]
    )
