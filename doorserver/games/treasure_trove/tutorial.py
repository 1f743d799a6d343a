"""Treasure Trove's help pages and lesson. The help examples use the board's own sprites."""

from functools import cache

from doorserver.games.treasure_trove import layout, sprites
from doorserver.games.treasure_trove.cards import (
    CARD_BY_CODE,
    HEARTS,
    NUMBER_WORDS,
    RANK_COUNT,
    RANKS,
    SPADES,
)
from doorserver.games.treasure_trove.planner import apply_moves
from doorserver.games.treasure_trove.rules import (
    ALL_RANKS_MASK,
    CARD_POINTS,
    COMPLETION_POINTS,
    DRAW,
    PLAY_DECK,
    WIN_POINTS,
    TroveState,
)
from doorserver.games.treasure_trove.speech import expand_card_labels
from doorserver.games.treasure_trove.sprites import CardStyle
from doorserver.kit import (
    WIDTH,
    Art,
    Canvas,
    Column,
    Columns,
    HelpPage,
    Stack,
    Table,
    TableRow,
    Task,
    Text,
    Widget,
    Worded,
    colours,
)

_KEY_DESCRIPTIONS = (
    ("2 8 or arrows", "Move the marker"),
    ("P or +", "Play the marked pile"),
    ("Space or 5", "Play the deck's card"),
    ("Enter", "Draw three"),
    ("D", "Done: end this hand"),
    ("Q", "Quit: the hand waits"),
    ("H", "Help"),
    ("R or Ctrl-L", "Redraw the screen"),
    ("U", "Undo (in practice)"),
    ("? or I", "Hint (in practice)"),
    ("!", "Peek (in practice)"),
)
_SPOKEN_KEY_DESCRIPTIONS = (
    "Enter draws three, and 5 or Space plays the deck's card.",
    "Z, X, C and V play piles one to four. Or move the marker with 2 and 8, and play with P.",
    "A says what can play, L the piles, K the deck, F the foundations and S the score.",
    "R or slash says the whole table again.",
    "D ends the hand. Q quits, and the hand waits.",
    "In practice, U takes back a move, I gives a hint, and an exclamation mark peeks.",
)
_DECK_PASS_EXAMPLES = (
    ("This pass", "Q♠ is buried", ("4C 8D 2H", "JC 6D 9C", "QS 3D KC")),
    ("Next pass, if", "you play 2♥", ("4C 8D JC", "6D 9C QS", "3D KC 5S")),
)


@cache
def build_help_pages(style: CardStyle, is_spoken: bool) -> list[HelpPage]:
    return [
        _build_foundations_page(style, is_spoken),
        _build_deck_page(style, is_spoken),
        _build_scoring_and_keys_page(style),
    ]


def _parse_cards(card_codes: str) -> bytes:
    return bytes(CARD_BY_CODE[code] for code in card_codes.split())


def _parse_rank_mask(ranks: str) -> int:
    return sum(1 << RANKS.index(rank) for rank in ranks)


def _build_text_widget(text: str, ink: int = colours.GREY) -> Widget:
    return Worded(Text(text, ink), [expand_card_labels(text)])


def _create_felt_canvas(style: CardStyle, height: int) -> Canvas:
    width = layout.PILE_WIDTH + 3 + RANK_COUNT * style.card_pitch if style.narrow else WIDTH
    return Canvas(width, height, paper=sprites.FELT_COLOUR)


def _build_foundations_page(style: CardStyle, is_spoken: bool) -> HelpPage:
    canvas = _create_felt_canvas(style, 1 + 2 * style.row_height)
    hearts_mask = _parse_rank_mask("379QK")
    spades_mask = _parse_rank_mask("79")
    rows = (
        (HEARTS, hearts_mask, ALL_RANKS_MASK, "QS", 4),
        (SPADES, spades_mask, hearts_mask, "5S", 2),
    )
    for row, (suit, rank_mask, allowed_mask, top_card, pile_size) in enumerate(rows):
        pile = layout.render_pile(style, _parse_cards(top_card), pile_size, is_marked=row == 0)
        y = 1 + row * style.row_height
        canvas.stamp(0, y, pile)
        canvas.stamp(pile.width, y, layout.render_card_points(style, row, is_complete=False))
        slots = layout.render_foundation_slots(style, suit, rank_mask, allowed_mask & ~rank_mask)
        for rank, slot in enumerate(slots):
            canvas.stamp(canvas.width - (RANK_COUNT - rank) * style.card_pitch, y, slot)
    rule = (
        "Foundation one takes its suit in any order. The others take a card only when the one just"
        " above has that rank."
    )
    example = "The marked Q♠ can be played, as Q♥ is home. The 5♠ must wait for 5♥."
    if is_spoken:
        example = "If hearts are first and spades second, the Q♠ must wait until the Q♥ is home."
    return [
        Stack(
            [
                Text(
                    "Bring all 52 cards home to four foundations, one for each suit", colours.YELLOW
                ),
                Text(rule if is_spoken else f"{rule} Ranks that would fit are marked."),
            ]
        ),
        Art(canvas, optional=False),
        _build_text_widget(example, colours.WHITE),
        _build_text_widget(
            "One card starts at home, and only its rank opens the next foundation: if it is 7♥, the"
            " next seven that you play picks the second suit. The four piles at the left give up"
            " their top cards and are never refilled."
        ),
    ]


def _render_deck_passes(style: CardStyle) -> Canvas:
    """Render three packets (two if narrow) on successive passes, before and after a play."""
    canvas = _create_felt_canvas(style, 2 * style.row_height + (2 if style.narrow else 1))
    for row, (heading, note, packets) in enumerate(_DECK_PASS_EXAMPLES):
        if style.narrow:
            x = 3
            y = 1 + row * (style.row_height + 1)
            pitch = 18
            heading_end = canvas.put(1, y - 1, heading, colours.BLACK)
            if row > 0:
                canvas.put(heading_end + 1, y - 1, note, colours.WHITE)
        else:
            x = 19
            y = 1 + row * style.row_height
            pitch = 20
            canvas.put(2, y, heading, colours.BLACK)
            canvas.put(2, y + 1, note, colours.WHITE)
        for index, packet in enumerate(packets[:2] if style.narrow else packets):
            fan = layout.render_fan(style, _parse_cards(packet), is_highlighted=index == row)
            canvas.stamp(x + index * pitch, y, fan)
    return canvas


def _build_deck_page(style: CardStyle, is_spoken: bool) -> HelpPage:
    example = "Playing 2♥ moves each later card up a place, and Q♠ comes to the top."
    if is_spoken:
        example = (
            "Playing a card moves each later one up a place for the next pass, so other cards"
            " come to the top."
        )
    return [
        Stack(
            [
                Text("The deck, and the art of holding back", colours.YELLOW),
                Text(
                    "Enter turns three cards. Only the top one plays, uncovering the next. Go"
                    " through the deck as often as you like: it is never shuffled."
                ),
            ]
        ),
        Art(_render_deck_passes(style), optional=False),
        Text(example, colours.WHITE),
        Text(
            f"Play one card too many and {'they' if is_spoken else 'it'} would be buried again."
            " No play is forced, so look through the deck first, and save your easy cards for when"
            " a shift will help. You are told when a whole pass shows that no play is left."
        ),
    ]


def _build_scoring_and_keys_page(style: CardStyle) -> HelpPage:
    score_rows = zip(NUMBER_WORDS, CARD_POINTS, COMPLETION_POINTS, strict=True)
    score_table = Table(
        (
            Column("Foundation", 10, align_right=False, speech_format="Foundation {}"),
            Column("A card", 6, speech_format="{} a card"),
            Column("Complete", 8, speech_format="{} when complete"),
        ),
        [
            TableRow((foundation_name.capitalize(), f"{card_points:,}", f"{completion_points:,}"))
            for foundation_name, card_points, completion_points in score_rows
        ],
    )
    win_text = Text(
        f"The starting card scores nothing, so a win is {WIN_POINTS:,}. In the tournament it earns"
        " a free hand too. Points count as you make them, and a refused play costs nothing."
    )
    key_columns = (Column("Key", 13, align_right=False), Column("Does", 20, align_right=False))
    key_table = Table(key_columns, [TableRow(row) for row in _KEY_DESCRIPTIONS])
    touch_text = Text(
        "With a mouse or a finger: touch a pile or the deck's face-up card to play it, and the"
        " face-down deck to draw."
    )
    credit = (
        "Treasure Trove was a door by Rusty Johnson (JNS Software, 1992). The patience is also"
        " known as Osmosis."
    )
    left_column = Stack([score_table, win_text], spaced=True, width=0 if style.narrow else 34)
    return [
        Columns([left_column, Worded(key_table, _SPOKEN_KEY_DESCRIPTIONS)]),
        Worded(touch_text),
        Text(credit, colours.CYAN),
    ]


_SEVEN_RANK = RANKS.index("7")
# A small deal in which playing the 5♥ at once buries the Q♠, and holding it back does not.
_LESSON_START_STATE = TroveState(
    piles=(
        _parse_cards("2D 4S KH"),
        _parse_cards("8C 6D 7S"),
        _parse_cards("3C TD KS"),
        _parse_cards("JD 9C"),
    ),
    deck=_parse_cards("9D 2C 5H JC 3D QS 8D AC QH"),
    base=_SEVEN_RANK,
    suits=bytes([HEARTS]),
    held=(1 << _SEVEN_RANK, 0, 0, 0),
)
_FIVE_ON_TOP_STATE = apply_moves(_LESSON_START_STATE, "123d")
_DRAW_MOVES = [DRAW]
_PLAY_DECK_MOVES = [PLAY_DECK]

LESSON: tuple[Task[TroveState], ...] = (
    Task(
        "Foundation one takes any card of its suit. Press P to play the K♥.",
        ["1"],
        _LESSON_START_STATE,
    ),
    Task("It began with a seven, so sevens open the rest. Press 2, then P: the 7♠.", ["2"]),
    Task("A lower row takes only ranks that the row above holds. 2, then P: the K♠.", ["3"]),
    Task("No pile can play now. Press Enter to draw three cards from the deck.", _DRAW_MOVES),
    Task(
        "Only the top card, the 5♥, can be played. Press Space (or 5) to play it.", _PLAY_DECK_MOVES
    ),
    Task("Press Enter to draw again.", _DRAW_MOVES),
    Task("The Q♠ must wait for the Q♥. Press Enter.", _DRAW_MOVES),
    Task("There she is. Press Space to play the Q♥.", _PLAY_DECK_MOVES),
    Task("Now go back for the Q♠. Enter turns the deck over, with no shuffle.", _DRAW_MOVES),
    Task("The Q♠ was on top of the second packet. Press Enter.", _DRAW_MOVES),
    Task("Buried! Playing the 5♥ shifted every packet after it. Try again.", ()),
    Task(
        "This time hold the 5♥ back: no play is forced. Press Enter.",
        _DRAW_MOVES,
        _FIVE_ON_TOP_STATE,
    ),
    Task("Draw on to the Q♥, with Enter.", _DRAW_MOVES),
    Task("She is the last card, so she shifts nothing. Play her with Space.", _PLAY_DECK_MOVES),
    Task("Press Enter to turn the deck over.", _DRAW_MOVES),
    Task(
        "The packets are as they were, and the Q♠ is next. Now play the 5♥: Space.",
        _PLAY_DECK_MOVES,
    ),
    Task("Press Enter.", _DRAW_MOVES),
    Task("And she is still on top. Play the Q♠ with Space.", _PLAY_DECK_MOVES),
    Task("That is the whole skill: look through the deck, then hold the right card back.", ()),
)
