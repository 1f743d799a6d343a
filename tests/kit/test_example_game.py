"""The example game, loaded through its entry point like any installed game."""

import ast
import re
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from doorserver.cli.deals import parse_cards
from doorserver.games.catalogue import load_installed_games
from doorserver.kit import Rules, Solver
from doorserver.matches.duel import generate_duel_deal
from doorserver.matches.match import COUNTDOWN_SECONDS
from tests.support.games import install_game_package
from tests.support.matches import MatchController

pytestmark = pytest.mark.quick

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "high-low"
UP = "\x1b[A"
DOWN = "\x1b[B"


@pytest.fixture
def installed_high_low(tmp_path):
    pyproject = tomllib.loads((EXAMPLE_DIRECTORY / "pyproject.toml").read_text())
    with install_game_package(pyproject, EXAMPLE_DIRECTORY, tmp_path / "site-packages"):
        yield


def test_example_imports_only_the_kit():
    nodes = ast.walk(ast.parse((EXAMPLE_DIRECTORY / "high_low.py").read_text()))
    names = [
        f"{node.module}.{alias.name}"
        for node in nodes
        if type(node) is ast.ImportFrom
        for alias in node.names
    ]
    project_names = [name for name in names if name.startswith("doorserver")]
    assert project_names and all(name.startswith("doorserver.kit") for name in project_names)


@pytest.mark.parametrize(
    ("target", "value", "expected_cause"),
    [
        ("HighLow.code", "High Low", "its code may have only"),
        ("HighLow.code", "triple-take", "Triple Take has the code"),
        ("HighLow.name", "", "its name is empty"),
        ("HighLow.rules", Rules, "must be instances"),
        ("HighLow.solver", Solver, "must be instances"),
        ("HighLowRules.pack", ("ace of spades",), "its pack must be words"),
        ("HighLowRules.pack", (1, 2, 3), "its pack must be words"),
        ("HighLowRules.pack", (), "its pack must be words"),
        ("HighLow.__init__", lambda game: setattr(game, "rule", lambda: 0), "must be picklable"),
    ],
)
def test_invalid_game_is_skipped_and_cause_is_logged(
    installed_high_low, monkeypatch, caplog, target, value, expected_cause
):
    monkeypatch.setattr(f"high_low.{target}", value)
    assert [game.name for game in load_installed_games().values()] == [
        "Treasure Trove",
        "Triple Take",
    ]
    assert expected_cause in caplog.text


def test_parsed_cards_use_the_pack_spelling(installed_high_low, monkeypatch):
    monkeypatch.setattr("high_low.HighLowRules.pack", ("Sun", "moon", "moon", "b", "B"))
    cards = parse_cards(load_installed_games()["high-low"], ["MOON,sun", "B", "b", "moon"])
    assert cards == ("moon", "Sun", "B", "b", "moon")


async def test_game_without_solver_supports_tournament_and_review(installed_high_low, board):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 1})
    hands = (
        board.seed_month()
        .run_command("deals", "show", "high-low", "2027-03-09", "--json")
        .json["hands"]
    )
    assert [hand["par"] for hand in hands] == [None, None]
    correct_keys, free_hand_keys = (
        [UP if current > previous else DOWN for previous, current in pairwise(hand["cards"])]
        for hand in hands
    )
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("3p" + "".join(correct_keys[:3]), "HIGH-LOW", "Score 300")
        del ada.received[:]
        ada.type_keys("\x0c")  # the example maps no key to a redraw
        await ada.wait_until(lambda: b"HIGH-LOW" in ada.received)
        await ada.close()
        ada = await server.log_in("Ada")
        await ada.type_and_expect("3p", "just as you left it", "Score 300")
        await ada.type_and_expect(
            "".join(correct_keys[3:]), "earned a free hand", "1st of 1", "Score Menu"
        )
        assert "Par" not in ada.text
        wrong_key = DOWN if free_hand_keys[0] == UP else UP
        server.feed_keys_separately("Ada", ["b", "n", wrong_key, *free_hand_keys[1:]])
        await ada.expect_text("Free hand 1", "You are Champ")
        await ada.type_and_expect("r", "Ada, move 1 of 8", "Next: call", "Score 0")
        await ada.type_and_expect("sl", "The hand ends here, with 700 points.")
        await ada.type_and_expect("qqr", "The record of Ada", "Won", "800")
        await ada.type_and_expect("qx" + UP * 8, "your hand again", "Main Menu")
        server.feed_keys_separately("Ada", "br")
        await ada.expect_text("Ada, move 1 of 8")
    assert board.run_command("scores", "high-low", "--json").json["standings"][0]["total"] == 6500
    assert "has no solver" in board.run_command("solve", "high-low", *"123456789").stderr


async def test_wide_only_game_reports_required_size_and_is_read_out_in_words(
    installed_wide_only_game, board
):
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("3p", "HIGH-LOW", "Up higher")
        ada.type_keys(UP)
        await ada.wait_until(lambda: "Right!" in ada.text or "Wrong." in ada.text)
        (caller,) = server.connection_manager.calls
        caller.resize_window(40, 24)
        await ada.expect_text("This game needs 80 by 24")
        await ada.type_and_expect(UP * 9 + "q", "Score Menu")
        caller.resize_window(80, 24)
        caller.display.set_words_override()
        await ada.type_and_expect("qp", "just as you left it", "Keys: Up higher, Down lower")
        assert re.search(r"^\d \d( \?){7}$", ada.text, re.MULTILINE)


async def test_example_is_playable_narrow_and_in_words(installed_high_low, board):
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        (caller,) = server.connection_manager.calls
        caller.resize_window(40, 20)
        await ada.type_and_expect("3p", "Score 0", "U higher", "Q quit")
        assert (caller.display.frame.width, caller.display.frame.height) == (39, 20)
        ada.type_keys("u")
        await ada.wait_until(lambda: "Right!" in ada.text or "Wrong." in ada.text)
        await ada.type_and_expect("h", "Call each card")
        caller.resize_window(80, 24)
        caller.display.set_words_override()
        await ada.type_and_expect("q", "7 cards left.", "Keys: U higher, D lower")


async def test_game_without_house_supports_duel_between_callers(installed_high_low, board):
    async def generate_deal(game, strength):
        return generate_duel_deal(game, strength)

    async with board.seed_month().run_server() as server:
        controller = MatchController(server.connection_manager.services.matches)
        controller.match_registry.duel_deal_factory = generate_deal
        ada = await server.log_in("Ada")
        bob = await server.log_in("Bob")
        assert "Tortoise" not in await ada.type_and_expect("3d", "HIGH-LOW DUELS", "Q back")
        await ada.type_and_expect("o ", "READY")
        await bob.type_and_expect("3dj ", "The duel starts in 3")
        controller.advance_time(COUNTDOWN_SECONDS)
        await ada.expect_text("5:00 left", "Bob: 0")
        await bob.expect_text("5:00 left", "Ada: 0")
        for player in (ada, bob):
            player.type_keys(UP * 8)
        await ada.expect_text("A DEAD HEAT!")
