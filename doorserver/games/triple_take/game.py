"""The `Game` entry point of Triple Take."""

from collections.abc import Sequence

from doorserver.games.triple_take import art
from doorserver.games.triple_take.house import TripleTakeHouse
from doorserver.games.triple_take.layout import COLOUR_BLIND_OPTION
from doorserver.games.triple_take.race import TripleTakeRace
from doorserver.games.triple_take.rules import (
    CLASSIC_VARIANT,
    STEADY_VARIANT,
    TripleTakeRules,
    TripleTakeState,
)
from doorserver.games.triple_take.solver import TripleTakeSolver
from doorserver.games.triple_take.tutorial import LESSON, build_help_pages
from doorserver.games.triple_take.view import TripleTakeView
from doorserver.kit import Canvas, DisplayOptions, Game, HelpPage, Practice


class TripleTake(Game[TripleTakeState]):
    code = "triple-take"
    name = "Triple Take"
    blurb = "Spot three cards that belong, and be quick"
    credit = "After Triple Take by John P. Timm (1995) and the card game SET"
    aliases = ("ttake", "tripletake")
    rules = TripleTakeRules()
    solver = TripleTakeSolver()
    house = TripleTakeHouse()
    race = TripleTakeRace()
    lesson = LESSON
    options = (COLOUR_BLIND_OPTION,)
    practice = (
        Practice("Steady deck", "The tournament's deck, which seldom runs dry", STEADY_VARIANT),
        Practice("Classic deck", "The cards as they fall, as in the original", CLASSIC_VARIANT),
        Practice(
            "Clearable deal", "A steady deck on which all 81 can go", STEADY_VARIANT, "winnable"
        ),
    )
    end_question = "Give up this hand?"
    auto_redeal_practice = True

    def view(self, look: DisplayOptions, practice: bool = False) -> TripleTakeView:
        return TripleTakeView(look, practice)

    def help(self, look: DisplayOptions) -> Sequence[HelpPage]:
        return build_help_pages(look)

    def banner(self, look: DisplayOptions) -> Canvas:
        if look.narrow:
            return art.render_narrow_banner(look.plain)
        return art.render_banner(look.plain)

    def emblem(self, look: DisplayOptions) -> Canvas:
        return art.render_emblem(look.plain)
