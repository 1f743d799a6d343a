"""The 16 PC text colours. All are inks (foregrounds); the first 8 are also papers."""

BLACK, RED, GREEN, BROWN, BLUE, MAGENTA, CYAN, GREY = range(8)
DARK_GREY, LIGHT_RED, LIGHT_GREEN, YELLOW, LIGHT_BLUE, PINK, LIGHT_CYAN, WHITE = range(8, 16)

BRIGHT_BIT = 8
# A style byte has the ink in bits 0 to 3 and the paper in bits 4 to 6.
BASE_COLOUR_MASK = 7
PAPER_SHIFT = 4


def pack_style(ink: int, paper: int = BLACK) -> int:
    """Pack `ink` and `paper` into a cell's style byte. A bright `paper` is dimmed."""
    return ink | (paper & BASE_COLOUR_MASK) << PAPER_SHIFT


DEFAULT_STYLE = pack_style(GREY)
