"""The message and key areas of a game board. Each is one row if wide, and two if narrow."""

from functools import lru_cache

from doorserver.terminal.canvas import WIDTH, Canvas, Key, Mosaic
from doorserver.terminal.drawing import (
    Message,
    message_line,
    render_key_labels,
    render_message,
    wrap_text,
)
from doorserver.ui.base import stack_canvases

#: The height of the message area, and of the key area, on a narrow board.
NARROW_AREA_ROWS = 2


@lru_cache(maxsize=1024)
def message_area(message: Message, width: int) -> Canvas:
    """Return `message` as a shared sprite for a board of `width` columns."""
    if width == WIDTH:
        return message_line(message)
    return render_message(message, width, NARROW_AREA_ROWS)


@lru_cache(maxsize=256)
def keys_area(keys: tuple[Key, ...], width: int, plain: bool) -> Canvas:
    """Return the labels of `keys` as a shared sprite, with a hotspot for each."""
    area = Canvas(width, 1 if width == WIDTH else NARROW_AREA_ROWS)
    labels = render_key_labels(keys, width, plain)
    if labels.height > area.height > 1:
        # Rendering each row separately allows smaller gaps. The last split that fits is used.
        for split_index in range(len(keys)):
            top_row = render_key_labels(keys[:split_index], width, plain)
            bottom_row = render_key_labels(keys[split_index:], width, plain)
            if top_row.height == bottom_row.height == 1:
                labels = stack_canvases(width, [top_row, bottom_row])
    area.embed(0, max(0, area.height - labels.height), labels)
    return area


def replace_keys(board: Canvas, keys: tuple[Key, ...]) -> Canvas:
    """Return a copy of `board` that offers only `keys`.

    A mosaic whose last tile is its key area remains a mosaic.
    """
    area = keys_area(keys, board.width, board.plain)
    top = board.height - area.height
    if isinstance(board, Mosaic) and board.is_tiled and _is_last_tile_area(board, area, top):
        original = board
        board = Mosaic(board.pattern, [*board.tiles[:-1], area])
        board.card_marks = (lambda: original.card_marks,)
    else:
        board = board.copy()
        board.stamp(0, top, area)
    board.keys = keys
    board.hotspots = tuple(hotspot._replace(y=hotspot.y + top) for hotspot in area.hotspots)
    return board


def expand_message(board: Canvas, message: Message) -> Canvas:
    """Return `board`, or a copy with more rows for `message` if it overflows the message area.

    The message extends upwards on a wide board, and over the key area on a narrow one.
    """
    line_count = len(wrap_text(message.text, board.width - 1))
    is_narrow = board.width < WIDTH
    if line_count <= (NARROW_AREA_ROWS if is_narrow else 1):
        return board
    board = board.copy()
    top = board.height - (max(2 * NARROW_AREA_ROWS, line_count) if is_narrow else line_count + 1)
    board.stamp(0, top, render_message(message, board.width))
    covered_rows = range(top, top + line_count)
    board.hotspots = tuple(
        hotspot for hotspot in board.hotspots if hotspot.height > 1 or hotspot.y not in covered_rows
    )
    return board


def _is_last_tile_area(board: Mosaic, area: Canvas, top: int) -> bool:
    last_tile = board.tiles[-1]
    is_same_size = (last_tile.width, last_tile.height) == (area.width, area.height)
    return is_same_size and board.pattern.corners[-1] == (0, top)
