"""A High-Low variant that always draws 79 by 24, has no `describe`, and has a canvas help page."""

from typing import NamedTuple

from doorserver import kit

PYPROJECT = {
    "project": {
        "name": "wide-only",
        "version": "1.0",
        "entry-points": {"doorserver.games": {"wide-only": f"{__name__}:WideOnlyGame"}},
    }
}
MOVES_BY_KEY = {kit.keys.UP: "higher", kit.keys.DOWN: "lower"}


class Hand(NamedTuple):
    cards: tuple[str, ...]
    face_up_count: int = 1
    points: int = 0
    won: bool = False

    @property
    def over(self):
        return self.face_up_count == len(self.cards)


class WideOnlyRules(kit.Rules):
    pack = tuple("123456789")

    def start(self, deal):
        return Hand(deal.cards)

    def play(self, state, move):
        is_higher = state.cards[state.face_up_count] > state.cards[state.face_up_count - 1]
        points = 100 if is_higher == (move.text == "higher") else 0
        return Hand(state.cards, state.face_up_count + 1, state.points + points)


class WideOnlyView(kit.View):
    def draw(self, state, scene):
        canvas = kit.Canvas(plain=self.look.plain)
        kit.header(canvas, "HIGH-LOW", scene.caption, f"Score {state.points:,}")
        for index, card in enumerate(state.cards):
            kit.box(canvas, 4 + 8 * index, 7, 7, 5)
            canvas.put(7 + 8 * index, 9, card if index < state.face_up_count else "?")
        kit.message(canvas, scene.message)
        kit.footer(canvas, ("Up", "higher"), ("Down", "lower"), ("H", "help"), ("Q", "quit"))
        return canvas

    def press(self, state, key):
        return MOVES_BY_KEY.get(key) or {"h": kit.Command.HELP, "q": kit.Command.QUIT}.get(key)

    def narrate(self, before, move, after):
        return kit.Message("Right!" if after.points > before.points else "Wrong.")


class WideOnlyGame(kit.Game):
    code = "wide-only"
    name = "High-Low"
    rules = WideOnlyRules()

    def view(self, look, practice):
        return WideOnlyView(look, practice)

    def help(self, look):
        page = kit.Canvas(plain=look.plain)
        kit.paragraph(page, 4, 4, 70, "Call each card higher or lower than the last.")
        return [page]
