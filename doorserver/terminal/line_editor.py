"""A single-line text editor that is driven by decoded keys."""

import unicodedata

from doorserver.terminal import keys
from doorserver.terminal.text import normalize_text, to_emoji_shortcode


class LineEditor:
    def __init__(self, max_length: int, *, is_secret: bool = False, text: str = "") -> None:
        self.max_length = max_length
        self.is_secret = is_secret
        self.text = text
        self.cursor = len(text)
        self.has_overflowed = False  # a character was rejected because of `max_length`

    @classmethod
    def from_keys(cls, max_length: int, text: str) -> "LineEditor":
        """Return an editor into which `text` was typed, so that untrusted text is filtered."""
        editor = cls(max_length)
        for char in text[:max_length]:
            editor.handle_key(char)
        return editor

    def handle_key(self, key: str) -> None:
        before = self.text[: self.cursor]
        after = self.text[self.cursor :]
        if len(key) == 1:
            extended = self._append_character(before, key)
            if len(extended) + len(after) > self.max_length:
                self.has_overflowed = True
                return
            before = extended
        elif key == keys.BACKSPACE:
            before = before[:-1]
        elif key == keys.DELETE:
            after = after[1:]
        elif key == "ctrl-u":
            before = after = ""
        elif key == "ctrl-w":
            before = before[: before.rstrip().rfind(" ") + 1]
        elif key == keys.LEFT:
            before, after = before[:-1], before[-1:] + after
        elif key == keys.RIGHT:
            before = before + after[:1]
            after = after[1:]
        elif key in (keys.HOME, "ctrl-a"):
            before = ""
            after = self.text
        elif key in (keys.END, "ctrl-e"):
            before = self.text
            after = ""
        self.text = before + after
        self.cursor = len(before)
        self.has_overflowed &= len(self.text) == self.max_length

    def _append_character(self, before: str, char: str) -> str:
        """Return `before` with `char` appended, or unchanged if the result is unprintable.

        Secret text is only NFC-normalized. Other text is converted to its displayable form.
        """
        extended = unicodedata.normalize("NFC", before + char)
        if not self.is_secret:
            extended = extended[:-1] + "".join(
                map(to_emoji_shortcode, normalize_text(extended[-1]))
            )
        return extended if extended.isprintable() else before
