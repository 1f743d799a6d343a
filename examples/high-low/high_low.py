"""High-Low: nine numbered cards are turned one by one. Call each higher or lower than the last.

A complete doorserver game that plays wide, narrow and in words. See docs/door-kit.md.
"""

from typing import NamedTuple

from doorserver import kit
from doorserver.kit import colours

PACK = tuple("123456789")
POINTS_PER_CALL = 100

# Moves are stored as these words, so they must never change.
HIGHER = "higher"
LOWER = "lower"

# Every action has a printable key, because a line-mode client cannot send an arrow.
KEYS = (kit.Key("U", "higher"), kit.Key("D", "lower"), kit.Key("H", "help"), kit.Key("Q", "quit"))
ACTIONS_BY_KEY: dict[str, str | kit.Command] = {
    "u": HIGHER,
    "d": LOWER,
    kit.keys.UP: HIGHER,
    kit.keys.DOWN: LOWER,
    "h": kit.Command.HELP,
    "q": kit.Command.QUIT,
}

CARDS_Y = 5
CARD_HEIGHT = 5
FACTS_Y = CARDS_Y + CARD_HEIGHT + 2


class Hand(NamedTuple):
    """The immutable state of a hand. doorserver reads only `points`, `over` and `won`."""

    cards: tuple[str, ...]
    face_up_count: int = 1
    points: int = 0

    @property
    def over(self) -> bool:
        return self.face_up_count == len(self.cards)

    @property
    def won(self) -> bool:
        return self.points == POINTS_PER_CALL * (len(self.cards) - 1)


class HighLowRules(kit.Rules[Hand]):
    """The rules, which must be pure: a hand is resumed by replaying its moves."""

    pack = PACK

    def start(self, deal: kit.Deal) -> Hand:
        return Hand(deal.cards)

    def play(self, state: Hand, move: kit.Move) -> Hand:
        if move.text not in (HIGHER, LOWER):
            raise kit.UnreadableMove(f"{move.text!r} is neither higher nor lower.")
        if state.over:
            raise kit.IllegalMove("Every card has been turned.")
        is_higher = state.cards[state.face_up_count] > state.cards[state.face_up_count - 1]
        points = POINTS_PER_CALL if is_higher == (move.text == HIGHER) else 0
        return Hand(state.cards, state.face_up_count + 1, state.points + points)


class HighLowView(kit.View[Hand]):
    """One caller's view of a hand. Its output must not depend on a face-down card."""

    def draw(self, state: Hand, scene: kit.RenderContext) -> kit.Canvas:
        # `self.look` has the caller's size: 79 by 24, or 39 by 20 to 24 when narrow.
        width = self.look.width
        canvas = kit.Canvas(width, self.look.height, plain=self.look.plain)
        score = f"Score {state.points:,}"
        if self.look.narrow:
            canvas.stamp(0, 0, kit.narrow_header(scene.caption, score, width))
        else:
            kit.header(canvas, "HIGH-LOW", scene.caption, score)
        self._draw_cards(canvas, state)
        for y, (label, value) in enumerate(scene.facts, FACTS_Y):
            canvas.centre(y, f"{label}: {value}", colours.CYAN)

        message_area = kit.message_area(scene.message, width)
        keys_area = kit.keys_area(KEYS, width, self.look.plain)
        keys_y = canvas.height - keys_area.height
        canvas.stamp(0, keys_y - message_area.height, message_area)
        canvas.embed(0, keys_y, keys_area)  # unlike `stamp`, this makes the keys clickable
        canvas.keys = KEYS  # for the browser's buttons
        return canvas

    def describe(self, state: Hand, scene: kit.RenderContext) -> kit.Speech:
        """Describe the whole table in words. doorserver outputs only the lines that are new."""
        face_up_cards = state.cards[: state.face_up_count]
        remaining_count = len(state.cards) - state.face_up_count
        return kit.Speech(
            kit.sentence("High-Low", scene.caption),
            news=[scene.message.text],
            lines=[
                f"The card is {face_up_cards[-1]}.",
                f"Score {state.points:,}.",
                "1 card left." if remaining_count == 1 else f"{remaining_count} cards left.",
            ],
            rest=[f"Turned so far: {', '.join(face_up_cards)}."],
            keys=KEYS,
            extra=[f"{label}: {value}." for label, value in scene.facts],
        )

    def press(self, state: Hand, key: str) -> str | kit.Command | None:
        return ACTIONS_BY_KEY.get(key)

    def narrate(self, before: Hand, move: kit.Move, after: Hand) -> kit.Message:
        is_correct = after.points > before.points
        return kit.Message.good("Right!") if is_correct else kit.Message.bad("Wrong.")

    def point_out(self, state: Hand, move: str) -> str:
        return f"call {move}"

    def _draw_cards(self, canvas: kit.Canvas, state: Hand) -> None:
        card_width = 3 if self.look.narrow else 7
        stride = card_width + 1
        left = (canvas.width - stride * len(state.cards) + 1) // 2
        for index, card in enumerate(state.cards):
            x = left + stride * index
            is_face_up = index < state.face_up_count
            ink = colours.WHITE if is_face_up else colours.BLUE
            kit.box(canvas, x, CARDS_Y, card_width, CARD_HEIGHT, ink=ink)
            face = card if is_face_up else "?"
            canvas.put(x + card_width // 2, CARDS_Y + CARD_HEIGHT // 2, face, colours.YELLOW)


class HighLow(kit.Game[Hand]):
    """The class that the `doorserver.games` entry point in pyproject.toml names."""

    code = "high-low"
    name = "High-Low"
    blurb = "Will the next card be higher or lower?"
    rules = HighLowRules()

    def view(self, look: kit.DisplayOptions, practice: bool = False) -> HighLowView:
        return HighLowView(look, practice)

    def help(self, look: kit.DisplayOptions) -> list[kit.HelpPage]:
        """Return one page of widgets, which doorserver lays out for each presentation."""
        rules = f"Call each card higher or lower than the last, for {POINTS_PER_CALL} points."
        keys = "Press U or Up for higher, and D or Down for lower."
        return [[kit.Text(f"{rules} Get all eight right to win."), kit.Text(keys)]]
