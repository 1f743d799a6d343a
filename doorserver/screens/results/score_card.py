"""The panel that shows a hand's score and par, in both tournament and practice results."""

from functools import lru_cache
from typing import NamedTuple

from doorserver.games.catalogue import AnyGame
from doorserver.kit import GameState, Solution
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas, picture
from doorserver.terminal.drawing import Message
from doorserver.tournament.house.players import compute_outcome
from doorserver.ui import (
    Art,
    CachedWidget,
    Decoration,
    Fact,
    Facts,
    Panel,
    Progress,
    Text,
    Widget,
    Worded,
    sentence,
)

CARD_WIDTH = 38
CARD_HEIGHT = 10

# Rows of pixels, separated by "/". Digits have five rows, and the comma descends to a sixth.
_DIGIT_GLYPHS = {
    "0": "####/#..#/#..#/#..#/####",
    "1": "##./.#./.#./.#./###",
    "2": "####/...#/####/#.../####",
    "3": "####/...#/.###/...#/####",
    "4": "#..#/#..#/####/...#/...#",
    "5": "####/#.../####/...#/####",
    "6": "####/#.../####/#..#/####",
    "7": "####/...#/..#./.#../.#..",
    "8": "####/#..#/####/#..#/####",
    "9": "####/#..#/####/...#/####",
    ",": "././././#/#",
}
_GLYPH_PIXEL_ROWS = 6


class HandResult(NamedTuple):
    points: int
    par_score: int  # the score in the solver's unit, for comparison with par
    verdict: Message  # a capitalized sentence, or a label for `points` such as "points in practice"


class _Par(NamedTuple):
    score: int
    is_proved: bool
    unit: str


@lru_cache(maxsize=256)
def render_large_number(number: int, ink: int = c.YELLOW) -> Canvas:
    """Render `number` in digits three rows high. The canvas is cached: do not draw on it."""
    glyphs = [_DIGIT_GLYPHS[char].split("/") for char in f"{number:,}"]
    rows = [
        ".".join(glyph[y] if y < len(glyph) else "." * len(glyph[0]) for glyph in glyphs)
        for y in range(_GLYPH_PIXEL_ROWS)
    ]
    return picture(rows, {"#": ink})


def format_par(par: int, proved: bool) -> str:
    return f"{par:,}" if proved else f"at least {par:,}"


def format_par_heading(game: AnyGame) -> str:
    """Return the heading of a par column, which names the solver's unit unless it is points."""
    if game.solver is None or game.solver.unit == "points":
        return "Par"
    return f"Par {game.solver.unit}"


def format_par_percentage(par_score: int, par: int) -> str:
    """Format `par_score` as a percentage of `par`, rounded down so that only par is 100%."""
    return f"{100 * par_score // par if par else 100}%"


def build_practice_result(game: AnyGame, state: GameState, points_label: str) -> HandResult:
    points, par_score, has_won = compute_outcome(game, state)
    verdict = Message.good("You won!") if has_won else Message(points_label)
    return HandResult(points, par_score, verdict)


def build_score_card(
    game: AnyGame, result: HandResult, solution: Solution | None, falcon_score: int | None
) -> Widget:
    """Build the Result panel. `falcon_score` is the best house player's, in the solver's unit."""
    par = None
    if solution and game.solver:
        par = _Par(solution.par, solution.proved, game.solver.unit)
    return _build_cached_card(result, par, falcon_score)


@lru_cache(maxsize=256)
def _build_cached_card(result: HandResult, par: _Par | None, falcon_score: int | None) -> Widget:
    points = f"{result.points:,}"
    verdict = result.verdict.text
    body: list[Widget] = [
        Art(
            render_large_number(result.points),
            says=points,
            optional=False,
            min_rows=4 if falcon_score is None else 3,
        ),
        Text(verdict, result.verdict.ink, centre=True),
    ]
    if verdict[:1].isupper():
        spoken_lines = [f"{verdict} {points} points."]
    else:
        spoken_lines = [sentence(f"{points} points", verdict.removeprefix("points"))]
    if par:
        par_label = format_par(par.score, par.is_proved)
        unit = par.unit
        percentage = format_par_percentage(result.par_score, par.score)
        bar_label = percentage if unit == "points" else f"You {result.par_score:,}, {percentage}"
        facts = [Fact("Par", f"{par_label} {unit}", c.YELLOW)]
        if falcon_score is not None:
            facts.insert(0, Fact("The house's Falcon", f"{falcon_score:,} {unit}", c.LIGHT_CYAN))
        body += [
            Facts(facts),
            Progress(result.par_score / par.score if par.score else 1, bar_label),
            Decoration(Text("Par is best play, every card known", c.CYAN)),
        ]
        spoken_lines.append(f"Par is {par_label} {unit}. You made {percentage} of it.")
    panel = Panel("Result", body, CARD_WIDTH, min_rows=CARD_HEIGHT - 2)
    return CachedWidget(Worded(panel, spoken_lines))
