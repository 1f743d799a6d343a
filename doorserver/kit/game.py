"""Interfaces for a game: its definition, view, house players and lesson."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, IntEnum, auto
from random import Random
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from doorserver.kit.rules import DealPolicy, Move, Rules, Solver, State
from doorserver.terminal.canvas import HEIGHT, WIDTH, Canvas
from doorserver.terminal.drawing import Message
from doorserver.ui import Speech, Widget

if TYPE_CHECKING:
    from doorserver.kit.race import RaceMode

Sight = TypeVar("Sight")


class Strength(IntEnum):
    """The three house players."""

    TORTOISE = 1  # a beginner can beat it
    FOX = 2
    FALCON = 3  # expert level; also provides hints

    @property
    def label(self) -> str:
        return self.name.title()


class Step(NamedTuple):
    """A house player's move."""

    text: str
    seconds: float = 1.0  # the thinking time of a person of that strength
    why: str = ""  # an explanatory sentence, shown in hints


class Mistake(NamedTuple):
    """A move that loses expected points, judged on visible information only."""

    cost: int  # in points
    better: str  # the move to make instead
    why: str  # an explanatory sentence without "you", since the hand may be anyone's
    is_average: bool = True  # whether `cost` is a mean over guesses at the hidden cards


class House(ABC, Generic[State, Sight]):
    """A game's computer players, which are restricted to the information on the screen.

    Only `see` receives a state. The other methods receive `seen`: the sight of the initial state,
    then one sight per move. Count any budget in positions, so that play is the same on every
    machine.
    """

    #: A review's sentence for a Falcon whose lead is mostly in points that par does not count.
    bonus_advice = ""

    @abstractmethod
    def see(self, state: State) -> Sight:
        """Return the visible part of `state`, as a value with a deterministic `repr`."""

    @abstractmethod
    def play(self, seen: Sequence[Sight], strength: Strength, chance: Random) -> Iterator[Step]:
        """Yield one move, or several that need no new sight. Yield none to end the hand."""

    def judge(self, seen: Sequence[Sight], move: str | None) -> Mistake | None:
        """Return the mistake, if any, in making the legal `move` now. None means stopping."""
        return None

    def compare(self, seen: Sequence[Sight], move: str | None) -> Mistake | None:
        """Return how `move` is worse than the Falcon's choice, even by too little for `judge`.

        A review uses this to explain a hand on which the Falcon did far better.
        """
        return None


class Task(NamedTuple, Generic[State]):
    """One step of a lesson, performed on the game's own board."""

    say: str
    moves: Collection[str]  # any one completes the task; if empty, Enter does
    table: State | None = None  # the state to start from; required for the first task
    instead: str = "Not yet."  # shown for any other move; if empty, the view narrates it


class Command(Enum):
    """An action other than a move that a key can request."""

    HELP = auto()
    REDRAW = auto()  # Ctrl-L and Ctrl-R always redraw
    QUIT = auto()  # leave the hand open
    END = auto()  # end the hand at its score
    UNDO = auto()  # practice only
    HINT = auto()  # practice only: a move from the house, or from the solver if there is no house
    PEEK = auto()  # practice only: a hint that uses the hidden cards, from the solver


class Option(NamedTuple):
    """A boolean option that a game adds to the player's settings."""

    name: str
    label: str
    about: str


class DisplayOptions(NamedTuple):
    """One caller's display capabilities and preferences."""

    plain: bool = False  # ASCII with no colour
    options: frozenset[str] = frozenset()  # the names of the options that are on
    width: int = WIDTH  # columns to draw in: 79, or 39 on a narrow screen
    height: int = HEIGHT  # rows to draw in, from 20 to 24
    words: bool = False  # words mode: sentences instead of graphics

    @property
    def narrow(self) -> bool:
        return self.width < WIDTH


class RenderContext(NamedTuple):
    """Information about a hand from outside the rules, for the view to display."""

    caption: str = ""  # such as "Fri 25 Dec · Hand 2 of 3"
    message: Message = Message()
    facts: tuple[tuple[str, str], ...] = ()  # up to three, such as ("Month", "3rd of 41")
    is_single_deal: bool = False  # no deal follows this one, as in the archive or a lesson


class Frame(NamedTuple):
    canvas: Canvas
    seconds: float


class Practice(NamedTuple):
    """One kind of practice deal."""

    label: str
    about: str
    variant: str = ""
    policy: DealPolicy = "raw"


#: Widgets, which work in every presentation, or a wide canvas with content on rows 1 to 20.
HelpPage = Sequence[Widget] | Canvas


class View(ABC, Generic[State]):
    """One caller's view of one hand. It may store a marker or selection, but never the state.

    Its output must not depend on any card that is hidden from the player.
    """

    def __init__(self, look: DisplayOptions, practice: bool = False) -> None:
        self.look = look
        self.practice = practice

    def adapt(self, look: DisplayOptions) -> None:
        """Switch to `look` during a hand, as when the window is resized."""
        self.look = look

    @abstractmethod
    def draw(self, state: State, scene: RenderContext) -> Canvas:
        """Return a new canvas of the whole screen, including the message and the keys."""

    def describe(self, state: State, scene: RenderContext) -> Speech | None:
        """Describe `state` for words mode. If None is returned, the text from `draw` is used."""
        return None

    @abstractmethod
    def press(self, state: State, key: str) -> str | Command | Message | None:
        """Map the lower-case `key` to a move's text, a command, a message to show, or None."""

    def uses_key(self, key: str) -> bool:
        """Return whether `press` ever acts on the lower-case `key`.

        Keys that arrive together make no move if one of them is unused, as in pasted text.
        """
        return True

    def narrate(self, before: State, move: Move, after: State) -> Message:
        """Return the message to show after `move` has changed `before` into `after`."""
        return Message()

    def point_out(self, state: State, move: str) -> str:
        """Highlight the legal `move` for a hint or a review, and return a phrase for it."""
        return move

    def finale(self, state: State, scene: RenderContext) -> Iterator[Frame]:
        """Yield the animation frames for a hand that the rules ended. Any key skips them."""
        return iter(())


class Game(ABC, Generic[State]):
    """A game, loaded from a `doorserver.games` entry point and constructed with no arguments."""

    code: str  # the identifier in commands and in the database: a-z, 0-9 and -
    name: str
    blurb: str = ""  # one line for the lobby, up to 44 characters
    credit: str = ""  # one line for the Main Menu
    aliases: tuple[str, ...] = ()  # alternative codes that a BBS may request
    rules: Rules[State]
    solver: Solver[State] | None = None
    house: House[State, Any] | None = None
    race: "RaceMode[Any] | None" = None
    lesson: Sequence[Task[State]] = ()
    options: tuple[Option, ...] = ()
    practice: tuple[Practice, ...] = (Practice("Random deal", "Any deal at all"),)
    end_question = "Done with this hand?"
    #: Whether a practice hand ends without confirmation and is immediately followed by a new deal.
    auto_redeal_practice = False

    @abstractmethod
    def view(self, look: DisplayOptions, practice: bool = False) -> View[State]: ...

    @abstractmethod
    def help(self, look: DisplayOptions) -> Sequence[HelpPage]:
        """Return the help pages, equally many for any `look`. The server adds header and keys."""

    def banner(self, look: DisplayOptions) -> Canvas | None:
        """Return title art for the Main Menu: at most 79 by 9, or 37 by 4 when narrow."""
        return None

    def emblem(self, look: DisplayOptions) -> Canvas | None:
        """Return a picture for the lobby, at most 16 by 4."""
        return None
