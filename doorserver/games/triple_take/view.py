"""The Triple Take view: picks, key bindings and move narration."""

from collections.abc import Iterator

from doorserver.games.triple_take import speech
from doorserver.games.triple_take.board import render_narrow_board, render_wide_board
from doorserver.games.triple_take.cards import (
    NO_CARD,
    PACK,
    SLOT_KEYS,
    Grid,
    LessonGrid,
    find_mismatches,
    format_slot_keys,
)
from doorserver.games.triple_take.finale import animate_win
from doorserver.games.triple_take.rules import (
    CLEAR_BONUS,
    OVER_MOVE,
    TRIPLE_POINTS,
    WRONG_CLAIM_PENALTY,
    TripleTakeState,
    parse_slot_keys,
)
from doorserver.kit import (
    PICKED_HIGHLIGHT,
    TRIPLE_SIZE,
    Canvas,
    Command,
    DisplayOptions,
    Frame,
    Highlight,
    Key,
    Message,
    Move,
    RenderContext,
    SlotIndices,
    Speech,
    View,
    colours,
    sentence,
)

HINT_HIGHLIGHT = Highlight(colours.LIGHT_CYAN)
# Enough time to read one line.
GAME_OVER_DISPLAY_SECONDS = 2.0

# SyncTERM intercepts Alt-D and Alt-O, and a line-mode client cannot send Esc, so each of those keys
# has a printable equivalent.
_KEY_BINDINGS: dict[str, str | Command] = {
    "o": OVER_MOVE,
    "alt-o": OVER_MOVE,
    "n": Command.END,
    "alt-d": Command.END,
    "esc": Command.QUIT,
    "alt-q": Command.QUIT,
    "l": Command.QUIT,
    "h": Command.HELP,
}
_SLOT_INDEX_BY_KEY = {key: slot_index for slot_index, key in enumerate(SLOT_KEYS)}
_SPOKEN_KEYS = (
    speech.PICK_KEY,
    *speech.QUERY_KEYS,
    Key("T", "the score"),
    Key("O", "asks if the hand is over"),
    Key("N", "gives it up"),
    Key("H", "help"),
    Key("L", "leave"),
)
_OPENING_MESSAGE = Message("Pick three cards, by key or by click.")


class TripleTakeView(View[TripleTakeState]):
    def __init__(self, look: DisplayOptions, practice: bool = False) -> None:
        super().__init__(look, practice)
        # The highlights are valid only while the grid's cards equal `_highlighted_cards`.
        self._highlights: dict[int, Highlight] = {}
        self._highlighted_cards = b""
        self._fact_sentences: list[str] = []  # from the last call of `describe`

    def draw(self, state: TripleTakeState, scene: RenderContext) -> Canvas:
        if not (scene.message.text or state.grid.cleared_count):
            scene = scene._replace(message=_OPENING_MESSAGE)
        render_board = render_narrow_board if self.look.narrow else render_wide_board
        return render_board(state, scene, self.look, self._get_highlights(state.grid))

    def describe(self, state: TripleTakeState, scene: RenderContext) -> Speech:
        grid = state.grid
        picked_indices = self._get_picked_indices(state.grid)
        self._fact_sentences = [
            speech.describe_counters(grid),
            *(sentence(label, value) for label, value in scene.facts),
        ]
        return Speech(
            sentence("Triple Take", scene.caption),
            [sentence(scene.message.text)],
            [*speech.describe_slots(grid), f"Score {state.score:,}.", f"Deck {len(grid.deck)}."],
            [speech.describe_picks(grid, picked_indices) if picked_indices else ""],
            (*speech.build_card_keys(grid), *_SPOKEN_KEYS),
            extra=self._fact_sentences,
        )

    def press(self, state: TripleTakeState, key: str) -> str | Command | Message | None:
        slot_index = _SLOT_INDEX_BY_KEY.get(key)
        if slot_index is None:
            if key in _KEY_BINDINGS:
                return _KEY_BINDINGS[key]
            return self._describe_for_query_key(state, key) if self.look.words else None
        if state.grid.cards[slot_index] == NO_CARD:
            return Message(f"There is no card at {key.upper()}.")
        picked_indices = self._get_picked_indices(state.grid) ^ {slot_index}
        if len(picked_indices) == TRIPLE_SIZE:
            self._highlights = {}
            return format_slot_keys(picked_indices)
        self._highlights = dict.fromkeys(picked_indices, PICKED_HIGHLIGHT)
        self._highlighted_cards = state.grid.cards
        return (
            Message(speech.describe_toggle(slot_index, picked_indices)) if self.look.words else None
        )

    def uses_key(self, key: str) -> bool:
        if self.look.words and any(
            key == button.press for spoken_key in _SPOKEN_KEYS for button in spoken_key.buttons
        ):
            return True
        return key in _SLOT_INDEX_BY_KEY or key in _KEY_BINDINGS

    def narrate(self, before: TripleTakeState, move: Move, after: TripleTakeState) -> Message:
        if move.text == OVER_MOVE:
            return _build_game_over_message(after)
        if after.grid == before.grid:
            reason = describe_mismatches(before.grid, parse_slot_keys(move.text))
            if isinstance(before.grid, LessonGrid):  # a lesson deducts no points
                return Message.bad(f"No triple. {reason}")
            return Message.bad(f"No triple, -{WRONG_CLAIM_PENALTY}. {reason}")
        if after.won:
            return Message.good(f"All {len(PACK)} cleared! +{after.score - before.score:,}")
        bonus = before.compute_speed_bonus(move.elapsed)
        bonus_text = f", and +{bonus} for speed" if bonus else ""
        return Message.good(f"Triple! +{TRIPLE_POINTS}{bonus_text}.")

    def point_out(self, state: TripleTakeState, move: str) -> str:
        slot_indices = () if move == OVER_MOVE else parse_slot_keys(move)
        self._highlights = dict.fromkeys(slot_indices, HINT_HIGHLIGHT)
        self._highlighted_cards = state.grid.cards
        if not slot_indices:
            return "ask OVER?"
        verb = "take" if state.grid.has_triple_at(slot_indices) else "try"
        keys = " ".join(format_slot_keys(slot_indices).upper())
        if self.look.words:
            names = (speech.format_card_name(state.grid.cards[index]) for index in slot_indices)
            keys += f" ({', '.join(names)})"
        return f"{verb} {keys}"

    def finale(self, state: TripleTakeState, scene: RenderContext) -> Iterator[Frame]:
        if state.won:
            bonus_text = f"{CLEAR_BONUS:,} bonus points"
            return animate_win(self.look, f"{bonus_text} · Score {state.score:,}")
        self._highlights = {}
        final_canvas = self.draw(state, scene._replace(message=_build_game_over_message(state)))
        return iter([Frame(final_canvas, GAME_OVER_DISPLAY_SECONDS)])

    def _describe_for_query_key(self, state: TripleTakeState, key: str) -> Message | None:
        if key == "t":
            return Message(" ".join([f"Score {state.score:,}.", *self._fact_sentences]))
        description = speech.describe_for_query_key(
            state.grid, self._get_picked_indices(state.grid), key
        )
        return Message(description) if description else None

    def _get_picked_indices(self, grid: Grid) -> set[int]:
        return {
            index
            for index, highlight in self._get_highlights(grid).items()
            if highlight == PICKED_HIGHLIGHT
        }

    def _get_highlights(self, grid: Grid) -> dict[int, Highlight]:
        if grid.cards != self._highlighted_cards:
            self._highlights = {}
        return self._highlights


def describe_mismatches(grid: Grid, slot_indices: SlotIndices) -> str:
    """Return a sentence that names each property in which the three cards fail to be a triple."""
    first, *others = find_mismatches(*(grid.cards[slot_index] for slot_index in slot_indices))
    if others:
        *names, last = (mismatch.property_name for mismatch in (first, *others))
        return f"The {', '.join(names)} and {last} each have two alike."
    if first.property_name == "count":
        return f"The count fails: {first.pair_value}, {first.pair_value} and {first.odd_value}."
    pair_text = f"{first.pair_value}s" if first.property_name == "shape" else first.pair_value
    return f"The {first.property_name} fails: two {pair_text}, one {first.odd_value}."


def _build_game_over_message(state: TripleTakeState) -> Message:
    progress = f"{state.grid.cleared_count} of {len(PACK)} cards cleared."
    return Message(f"Game over: no triple is left. {progress}", colours.YELLOW)
