"""The contents of a door's screen at one moment."""

import json
from typing import NamedTuple, Self

from doorserver.terminal.canvas import Row


class ScreenImage(NamedTuple):
    rows: tuple[Row, ...]
    cursor_y: int

    def to_json(self) -> str:
        rows = [(text, styles.hex()) for text, styles in self.rows]
        return json.dumps([rows, self.cursor_y], ensure_ascii=False)

    @classmethod
    def from_json(cls, document: str) -> Self:
        rows, cursor_y = json.loads(document)
        return cls(tuple((text, bytes.fromhex(styles)) for text, styles in rows), cursor_y)
