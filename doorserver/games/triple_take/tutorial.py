"""Triple Take's help pages and lesson. The help examples use the board's own sprites."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from doorserver.games.triple_take import narrow_layout, rules, speech
from doorserver.games.triple_take.cards import (
    CARD_BY_CODE,
    NO_CARD,
    PROPERTIES,
    PROPERTIES_BY_CARD,
    SLOT_KEYS,
    LessonGrid,
    format_slot_keys,
)
from doorserver.games.triple_take.layout import (
    CARD_PITCH,
    FELT_COLOUR,
    DisplayedCard,
    render_card_row,
)
from doorserver.games.triple_take.rules import OVER_MOVE, TripleTakeState
from doorserver.kit import (
    Art,
    Canvas,
    Column,
    DisplayOptions,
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

_TRIPLE_EXAMPLES = ("1REC 2GLS 3PSR", "1REC 2RLC 3RSC")
_NEAR_MISS_EXAMPLES = ("1REC 2GLS 2PSR", "1REC 2GES 3REC")
_SAMPLE_CARD_CODES = "1GSC 2PLS 3RER"

_KEY_DESCRIPTIONS = {
    "Q to V": "Pick or unpick that card, or click on it. The third pick is judged at once.",
    "O Alt-O": "OVER? Ends the hand if no triple is left. Asking is free.",
    "N Alt-D": "DEAL, or END if no deal follows: give up this hand.",
    "Esc Alt-Q L": "QUIT. A tournament hand waits for you.",
    "H ^L ^R": "H is this help. The others draw the screen again.",
}
_SPOKEN_KEY_DESCRIPTIONS = (
    "The cards lie in three rows, on the keys Q W E R, A S D F and Z X C V.",
    "A card's key picks or unpicks it. The third pick is judged at once.",
    "B says the board, 1 to 3 a row of it, P your picks and T the score.",
    "4 sorts the cards by count, 5 by colour, 6 by fill and 7 by shape.",
    "O ends the hand if no triple is left. Asking is free.",
    "N gives up this hand. L leaves, and a tournament hand waits for you.",
)
_SCORING_DESCRIPTIONS = {
    f"+{rules.TRIPLE_POINTS}": "for each triple",
    f"+{rules.MAX_SPEED_BONUS}": (
        f"for speed, less {rules.SPEED_BONUS_DECAY_PER_SECOND} for each second since the board"
        " changed"
    ),
    f"-{rules.WRONG_CLAIM_PENALTY}": "for three cards that are no triple",
    f"+{rules.CLEAR_BONUS:,}": "for clearing all 81, and in the tournament a free hand",
}
# Keyed by the number of distinct values that three cards have in one property.
_COMPARISON_LABELS = {1: "all same", 2: "TWO ALIKE", 3: "all differ"}
_MISMATCH_VALUE_COUNT = 2


@lru_cache(maxsize=32)
def build_help_pages(display_options: DisplayOptions) -> tuple[HelpPage, ...]:
    return (
        _build_cards_page(display_options),
        _build_examples_page(
            display_options,
            "Triples",
            "Each of the four is all the same or all different.",
            _TRIPLE_EXAMPLES,
        ),
        _build_examples_page(
            display_options,
            "Near misses",
            "Two alike and one odd is never a triple.",
            _NEAR_MISS_EXAMPLES,
        ),
        _build_playing_page(),
        _build_scoring_page(),
    )


def _build_section(title: str, *body: Widget) -> Widget:
    return Stack([Text(title, colours.YELLOW), *body])


def _build_two_column_table(
    first_column: Column, second_heading: str, rows: Mapping[str, str]
) -> Widget:
    return Table(
        (first_column, Column(second_heading, 24, align_right=False)),
        [TableRow(row) for row in rows.items()],
    )


def _parse_cards(card_codes: str) -> list[int]:
    return [CARD_BY_CODE[code] for code in card_codes.split()]


def _render_example_cards(
    display_options: DisplayOptions, cards: list[int], right_padding: int, bottom_padding: int
) -> Canvas:
    """Render `cards`, with `right_padding` blank columns and `bottom_padding` blank rows."""
    displayed_cards = tuple(map(DisplayedCard, cards))
    if display_options.narrow:
        row = narrow_layout.render_card_row(
            displayed_cards,
            display_options._replace(height=narrow_layout.FULL_LAYOUT_MIN_HEIGHT),
        )
    else:
        row = render_card_row(displayed_cards, display_options)
    margin = 1 if display_options.narrow else 0
    picture = Canvas(row.width + 2 * margin + right_padding, row.height + bottom_padding)
    picture.fill(
        0,
        0,
        row.width + 2 * margin,
        row.height,
        colours.BLACK if display_options.plain else FELT_COLOUR,
    )
    picture.stamp(margin, 0, row)
    return picture


def _build_cards_page(display_options: DisplayOptions) -> HelpPage:
    cards = _parse_cards(_SAMPLE_CARD_CODES)
    pitch = narrow_layout.CARD_PITCH if display_options.narrow else CARD_PITCH
    picture = _render_example_cards(
        display_options, cards, 8 if display_options.narrow else 17, len(PROPERTIES)
    )
    labels_y = picture.height - len(PROPERTIES)
    for index, card in enumerate(cards):
        for y, value in enumerate(PROPERTIES_BY_CARD[card], labels_y):
            picture.put(index * pitch + (pitch + 1 - len(value)) // 2, y, value, colours.WHITE)
    for y, name in enumerate(PROPERTIES, labels_y):
        picture.put(
            len(cards) * pitch + (2 if display_options.narrow else 4), y, name, colours.LIGHT_CYAN
        )
    descriptions = [
        f"{name.capitalize()}: {', '.join(values)}." for name, values in PROPERTIES.items()
    ]
    aim_text = (
        "Find a triple among the twelve cards on the board: three whose counts are all the same "
        "or all different, and likewise their colours, their fills and their shapes. Any two "
        "cards have just one partner, so choose two, work out the third, and look for it."
    )
    return [
        _build_section("The cards", Text("There are 81, one for each mix of four properties.")),
        Worded(Art(picture, optional=False), descriptions),
        _build_section("The aim", Text(aim_text)),
    ]


def _build_examples_page(
    display_options: DisplayOptions, title: str, introduction: str, examples: Iterable[str]
) -> HelpPage:
    return [
        _build_section(title, Text(introduction)),
        *(_build_example(display_options, _parse_cards(card_codes)) for card_codes in examples),
    ]


def _build_example(display_options: DisplayOptions, cards: list[int]) -> Widget:
    """Build a picture of three `cards`, with a comparison of each property and the verdict."""
    values_by_property = zip(*(PROPERTIES_BY_CARD[card] for card in cards), strict=True)
    value_counts = [len(set(values)) for values in values_by_property]
    if _MISMATCH_VALUE_COUNT in value_counts:
        verdict = "No triple"
        verdict_ink = colours.LIGHT_RED
    else:
        verdict = "A triple"
        verdict_ink = colours.LIGHT_GREEN
    if display_options.narrow:  # the comparisons are in two columns below the cards
        picture = _render_example_cards(display_options, cards, right_padding=6, bottom_padding=2)
        picture.put(1, 0, verdict.ljust(9), verdict_ink)
        positions = [(x, y) for y in (picture.height - 2, picture.height - 1) for x in (0, 19)]
    else:  # they are in one column to the right
        picture = _render_example_cards(display_options, cards, right_padding=19, bottom_padding=0)
        column_x = picture.width - 17
        picture.put(column_x, 1, verdict.ljust(9), verdict_ink)
        positions = [(column_x, 2 + index) for index in range(len(PROPERTIES))]
    comparisons = []
    for name, value_count, (x, y) in zip(PROPERTIES, value_counts, positions, strict=True):
        label = _COMPARISON_LABELS[value_count]
        picture.put(x, y, name, colours.LIGHT_CYAN)
        picture.put(
            x + 7,
            y,
            label,
            colours.LIGHT_RED if value_count == _MISMATCH_VALUE_COUNT else colours.GREY,
        )
        comparisons.append(f"{name} {label.lower()}")
    card_names = ", ".join(map(speech.format_card_name, cards))
    description = f"{verdict}: {card_names}. {', '.join(comparisons).capitalize()}."
    return Worded(Art(picture, optional=False), [description])


def _build_playing_page() -> HelpPage:
    play_text = (
        "A triple leaves the board, and three cards from the deck take its places while the deck "
        "lasts. The board never grows past twelve. The hand is over when no triple is left, but "
        "nothing tells you so: you have to ask OVER?. There are no hints."
    )
    colour_text = "If the colours are hard to tell apart, turn on Colour names in Settings."
    return [
        _build_section("Playing", Text(play_text)),
        Worded(
            _build_two_column_table(
                Column("Key", 13, align_right=False), "Does", _KEY_DESCRIPTIONS
            ),
            _SPOKEN_KEY_DESCRIPTIONS,
        ),
        Worded(Text(colour_text)),
    ]


def _build_scoring_page() -> HelpPage:
    clock_text = (
        "The clock runs on while you read this, quit or hang up. Your score can dip below 0, "
        "but a hand never counts for less than 0."
    )
    steady_deck_text = (
        "With the classic deck, luck often ends a hand early. So races use a steady deck, and so "
        "do tournaments unless the sysop has chosen raw deals. If the deal or a refill would "
        "leave no triple, the last card laid is swapped, unseen, for the first card in the deck "
        "that makes one. The same choices always bring the same cards, and 99.6% of games get "
        "through the deck. Practice offers both."
    )
    scoring_sentences = [f"{points} {reason}." for points, reason in _SCORING_DESCRIPTIONS.items()]
    return [
        _build_section(
            "Scoring",
            Worded(
                _build_two_column_table(Column("Points", 6), "When", _SCORING_DESCRIPTIONS),
                scoring_sentences,
            ),
        ),
        Text(clock_text),
        _build_section("The steady deck", Text(steady_deck_text)),
        Text("After Triple Take by John P. Timm (1995), and the card game SET.", colours.CYAN),
    ]


def _build_lesson_task(instruction: str, card_codes: str) -> Task[TripleTakeState]:
    """Build a task that any triple in `card_codes` completes, or `OVER_MOVE` if there is none."""
    cards = bytes(_parse_cards(card_codes)).ljust(len(SLOT_KEYS), bytes([NO_CARD]))
    grid = LessonGrid(cards, b"", steady=False)
    return Task(
        instruction,
        [*map(format_slot_keys, grid.iter_triples())] or [OVER_MOVE],
        TripleTakeState(grid),
        instead="",
    )


LESSON: tuple[Task[TripleTakeState], ...] = (
    _build_lesson_task(
        "Three cards alike in all but count are a triple. Press Q, W and E.", "1GSC 2GSC 3GSC 2RES"
    ),
    _build_lesson_task(
        "Count, colour, fill and shape must each be all alike or all different."
        " Here all four differ: take W, E and R.",
        "2PSS 1REC 2GLS 3PSR",
    ),
    _build_lesson_task(
        "Two alike and one odd never do. Take Q, W and the card that fits.",
        "2RLC 2GLC 2PSC 2PLS 2PLC 1PLC",
    ),
    _build_lesson_task(
        "Any two cards have just one partner. Take Q, W and theirs.",
        "1GER 2GLR 3GLR 3RSR 2GSR 3GSC 3GSR 1PES",
    ),
    _build_lesson_task(
        "Now take any triple. If you are stuck, look at the red cards.",
        "1RSS 2GEC 3PLR 1GLC 2PES 2RSS 1PSR 3GES 3GLC 1PEC 3RSS 2GSR",
    ),
    _build_lesson_task(
        "The game never says when no triple is left. Asking is free: press O.",
        "1GEC 2GEC 1PEC 2PEC",
    ),
    Task("A triple earns 300, more if quick. A wrong one costs 100. That is all!", ()),
)
