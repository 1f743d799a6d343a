"""The Treasure Trove view: key bindings, the pile marker, and move narration."""

from collections.abc import Iterator

from doorserver.games.treasure_trove import speech
from doorserver.games.treasure_trove.art import animate_win
from doorserver.games.treasure_trove.cards import CARD_LABELS, NUMBER_WORDS
from doorserver.games.treasure_trove.layout import BoardLayout
from doorserver.games.treasure_trove.rules import (
    ALL_RANKS_MASK,
    DRAW,
    PLAY_DECK,
    PLAY_PILE,
    TroveState,
)
from doorserver.kit import (
    Canvas,
    Command,
    DisplayOptions,
    Frame,
    Key,
    Message,
    Move,
    RenderContext,
    Speech,
    View,
    keys,
    sentence,
)

_MARKER_OFFSET_BY_KEY = {"2": 1, keys.DOWN: 1, "8": -1, keys.UP: -1}
_PILE_INDEX_BY_HOTSPOT = {f"pile-{move}": index for index, move in enumerate(PLAY_PILE)}
_KEY_BINDINGS: dict[str, str | Command] = {
    " ": PLAY_DECK,
    "5": PLAY_DECK,
    keys.ENTER: DRAW,
    "d": Command.END,
    "h": Command.HELP,
    "q": Command.QUIT,
    "r": Command.REDRAW,
}
_PRACTICE_KEY_BINDINGS = {
    "u": Command.UNDO,
    "?": Command.HINT,
    "i": Command.HINT,
    "!": Command.PEEK,
}
_PLAY_PILE_KEYS = ("p", "+")
_SCREEN_KEYS = {
    *_MARKER_OFFSET_BY_KEY,
    *_PLAY_PILE_KEYS,
    *_KEY_BINDINGS,
    *_PRACTICE_KEY_BINDINGS,
}
# Moving the marker is slow in words mode, so there each pile also has its own key.
_PILE_INDEX_BY_KEY = {key: index for index, key in enumerate("zxcv")}

_PLAY_KEYS = (
    Key("2/8", "mark", "2"),
    Key("P", "pile"),
    Key("Space", "deck"),
    Key("Enter", "draw"),
    Key("D", "done"),
)
_HELP_KEY = Key("H", "help")
_QUIT_KEY = Key("Q", "quit")
_ASSIST_KEYS = (Key("U", "undo"), Key("?", "hint"))
_TOURNAMENT_KEYS = (*_PLAY_KEYS, _HELP_KEY, Key("R", "redraw"), _QUIT_KEY)
_PRACTICE_KEYS = (*_PLAY_KEYS, *_ASSIST_KEYS, _HELP_KEY, _QUIT_KEY)
_SPOKEN_KEYS = (
    Key("Enter", "draws"),
    Key("5", "plays the deck card"),
    Key("Z X C V", "play piles one to four"),
    *(
        Key(key.upper(), f"play pile {NUMBER_WORDS[index]}", spoken="")
        for key, index in _PILE_INDEX_BY_KEY.items()
    ),
    Key("A", "says what can play"),
    Key("L", "the piles"),
    Key("K", "the deck"),
    Key("F", "the foundations"),
    Key("S", "the score"),
    Key("D", "done"),
)
_SPOKEN_ASSIST_KEYS = (Key("U", "undo"), Key("I", "hint"))


class TroveView(View[TroveState]):
    def __init__(self, look: DisplayOptions, practice: bool = False) -> None:
        super().__init__(look, practice)
        self.adapt(look)
        self._fact_sentences: list[str] = []  # from the last call of `describe`
        self._marked_pile_index = 0
        # A hinted move stays highlighted only while the state with this hash is displayed.
        self._highlighted_move = ""
        self._highlighted_state_hash = 0

    def adapt(self, look: DisplayOptions) -> None:
        self.look = look
        self._layout = BoardLayout(look, _PRACTICE_KEYS if self.practice else _TOURNAMENT_KEYS)

    def draw(self, state: TroveState, scene: RenderContext) -> Canvas:
        if self._highlighted_move and self._highlighted_state_hash != hash(state):
            self._highlighted_move = ""
        return self._layout.render(state, scene, self._marked_pile_index, self._highlighted_move)

    def describe(self, state: TroveState, scene: RenderContext) -> Speech:
        self._fact_sentences = [sentence(label, value) for label, value in scene.facts]
        return Speech(
            sentence("Treasure Trove", scene.caption),
            [sentence(speech.expand_card_labels(scene.message.text))],
            [
                speech.describe_score(state),
                *speech.describe_deck(state),
                *speech.describe_piles(state),
            ],
            [*speech.describe_foundations(state), speech.NO_PLAY_MESSAGE if state.stuck else ""],
            (*_SPOKEN_KEYS, *(_SPOKEN_ASSIST_KEYS if self.practice else ()), _HELP_KEY, _QUIT_KEY),
            extra=[
                speech.describe_pile_sizes(state),
                self._describe_marker(),
                *self._fact_sentences,
            ],
        )

    def press(self, state: TroveState, key: str) -> str | Command | Message | None:
        if key in _MARKER_OFFSET_BY_KEY:
            offset = _MARKER_OFFSET_BY_KEY[key]
            self._marked_pile_index = (self._marked_pile_index + offset) % len(PLAY_PILE)
            if self.look.words:
                return Message(speech.describe_pile(state, self._marked_pile_index))
            return None
        if self.look.words:
            if key in _PILE_INDEX_BY_KEY:
                self._marked_pile_index = _PILE_INDEX_BY_KEY[key]
                return PLAY_PILE[self._marked_pile_index]
            if sentences := self._describe_for_query_key(state, key):
                return Message(" ".join(filter(None, sentences)))
        if key in _PLAY_PILE_KEYS or key in _PILE_INDEX_BY_HOTSPOT:
            self._marked_pile_index = _PILE_INDEX_BY_HOTSPOT.get(key, self._marked_pile_index)
            return PLAY_PILE[self._marked_pile_index]
        if key in _PRACTICE_KEY_BINDINGS:
            if self.practice:
                return _PRACTICE_KEY_BINDINGS[key]
            return Message("Undo and hints are for practice hands only")
        return _KEY_BINDINGS.get(key)

    def uses_key(self, key: str) -> bool:
        if self.look.words and any(key == spoken_key.press for spoken_key in _SPOKEN_KEYS):
            return True
        return key in _SCREEN_KEYS

    def narrate(self, before: TroveState, move: Move, after: TroveState) -> Message:
        card = None if move.text == DRAW else before.get_card_for_move(move.text)
        if card is None:
            if after.stuck:
                return Message.question(speech.NO_PLAY_MESSAGE)
            return Message("The deck is turned over" if before.drawn == len(before.deck) else "")
        foundation_index = before.get_foundation_index(card)
        if after.held[foundation_index] == ALL_RANKS_MASK:
            action = "completes"
        elif before.held[foundation_index]:
            action = "to"
        else:
            action = "opens"
        separator = ", " if self.look.words else ": +"
        text = f"{CARD_LABELS[card]} {action} foundation {NUMBER_WORDS[foundation_index]}"
        text += f"{separator}{after.points - before.points:,}"
        if after.stuck:
            return Message.question(f"{text}. {speech.NO_PLAY_MESSAGE}")
        return Message.good(f"{text}. The trove is yours!" if after.won else text)

    def point_out(self, state: TroveState, move: str) -> str:
        self._highlighted_move = move
        self._highlighted_state_hash = hash(state)
        if move == DRAW:
            return "draw"
        source = "the deck"
        if move in PLAY_PILE:
            self._marked_pile_index = PLAY_PILE.index(move)
            source = f"pile {NUMBER_WORDS[self._marked_pile_index]}"
        card = state.get_card_for_move(move)
        return f"play from {source}" if card is None else f"play {CARD_LABELS[card]} from {source}"

    def finale(self, state: TroveState, scene: RenderContext) -> Iterator[Frame]:
        if not state.won:
            return iter(())
        return animate_win(self.draw(state, scene), self._layout.geometry)

    def _describe_for_query_key(self, state: TroveState, key: str) -> list[str]:
        """Return the sentences that `key` requests, or an empty list if it is not a query key."""
        match key:
            case "a":
                return [speech.describe_playable_cards(state)]
            case "l":
                return [
                    *speech.describe_piles(state),
                    speech.describe_pile_sizes(state),
                    self._describe_marker(),
                ]
            case "k":
                return speech.describe_deck(state)
            case "f":
                return speech.describe_foundations(state)
            case "s":
                return [speech.describe_score(state), *self._fact_sentences]
        return []

    def _describe_marker(self) -> str:
        return f"The marker is on pile {NUMBER_WORDS[self._marked_pile_index]}."
