"""Tests of Brink, the example game, whose source is extracted from the door kit's page."""

import re
import textwrap
import tomllib
from pathlib import Path

import pytest

from doorserver.games.catalogue import find_game
from doorserver.kit import Deal, Strength
from doorserver.tournament.house.players import play_deal
from doorserver.utils.errors import RequestError
from tests.support.games import install_game_package

GUIDE = (Path(__file__).parents[2] / "docs/author/door-kit.md").read_text("utf-8")
GAME, CHECK, DESCRIBE, SOLVER, HOUSE, LESSON = re.findall("```python\n(.*?)```", GUIDE, re.DOTALL)
FULL_GAME_SOURCE = "\n".join([
    GAME.replace("    def press", textwrap.indent(DESCRIBE, "    ") + "    def press"),
    CHECK, SOLVER, HOUSE, LESSON,
    "Brink.solver, Brink.house, Brink.lesson = BrinkSolver(), BrinkHouse(), lesson",
])  # fmt: skip
WINNABLE_DEAL = Deal(tuple("984123567"))


@pytest.fixture
def brink(request, tmp_path):
    (tmp_path / "brink.py").write_text(getattr(request, "param", GAME), "utf-8")
    pyproject = tomllib.loads(re.search("```toml\n(.*?)```", GUIDE, re.DOTALL)[1])
    with install_game_package(pyproject, tmp_path, tmp_path / "site-packages"):
        yield find_game("brink")


async def test_minimal_game_plays_tournament_hand_wide_and_narrow(brink, board):
    board.seed_month()
    hands = board.run_command("deals", "show", "brink", "2027-03-09", "--json").json["hands"]
    first_card, second_card = map(int, hands[0]["cards"][:2])
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("3pt", f"Total {first_card}", "T take")
        (caller,) = server.connection_manager.calls
        caller.resize_window(40, 20)
        await ada.type_and_expect(
            "t", f"{first_card} + {second_card}", f"Score {100 * (first_card + second_card):,}"
        )
        await ada.type_and_expect("s", "Done with this hand?")
        await ada.type_and_expect("y", "Result")


def test_game_without_house_raises_on_house_play(brink):
    with pytest.raises(RequestError, match="Brink has no house players"):
        play_deal(brink, WINNABLE_DEAL, Strength.FOX)


@pytest.mark.parametrize("brink", [FULL_GAME_SOURCE], ids=["every part"], indirect=True)
async def test_full_game_runs_solver_house_and_lesson(brink, board):
    assert brink.solver.solve(brink.rules.start(WINNABLE_DEAL)) == (2100, True, ("take",) * 3)
    hand = play_deal(brink, WINNABLE_DEAL, Strength.FALCON)
    assert (hand.points, [move.elapsed for move in hand.moves]) == (1700, [1000, 2000])
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("3ltt", "9 + 8", "you would stop")
        await ada.type_and_expect("\r", "Well played")
