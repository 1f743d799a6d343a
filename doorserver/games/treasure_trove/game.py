"""The `Game` entry point of Treasure Trove."""

from collections.abc import Sequence

from doorserver.games.treasure_trove import art
from doorserver.games.treasure_trove.house import TroveHouse
from doorserver.games.treasure_trove.rules import TroveRules, TroveState
from doorserver.games.treasure_trove.solver import TroveSolver
from doorserver.games.treasure_trove.sprites import FOUR_COLOUR_OPTION, CardStyle
from doorserver.games.treasure_trove.tutorial import LESSON, build_help_pages
from doorserver.games.treasure_trove.view import TroveView
from doorserver.kit import Canvas, DisplayOptions, Game, HelpPage, Practice


class TreasureTrove(Game[TroveState]):
    code = "treasure-trove"
    name = "Treasure Trove"
    blurb = "Patience where holding back is the skill"
    credit = "After the door by Rusty Johnson, JNS Software, 1992"
    aliases = ("ttrove",)
    rules = TroveRules()
    solver = TroveSolver()
    house = TroveHouse()
    lesson = LESSON
    options = (FOUR_COLOUR_OPTION,)
    practice = (
        Practice("Random deal", "Any deal at all, with undo and hints"),
        Practice("Winnable deal", "One that the right play is sure to win", policy="winnable"),
    )

    def view(self, look: DisplayOptions, practice: bool = False) -> TroveView:
        return TroveView(look, practice)

    def help(self, look: DisplayOptions) -> Sequence[HelpPage]:
        return build_help_pages(CardStyle.from_display_options(look), look.words)

    def banner(self, look: DisplayOptions) -> Canvas:
        if look.narrow:
            return art.render_narrow_banner(look.plain)
        return art.render_banner(look.plain)

    def emblem(self, look: DisplayOptions) -> Canvas:
        return art.render_emblem(look.plain)
