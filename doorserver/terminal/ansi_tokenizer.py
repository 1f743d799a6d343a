"""The incremental tokenizer of ANSI output, for art files and hosted doors.

A token is a regular expression match, which avoids a second object for each token of a door's
output. Its `lastgroup` is its kind:

- `text`: a run of printable characters.
- `control`: one control character.
- `csi_command`: a CSI sequence, with the groups `parameters` and `csi_command`.
- `escape_command`: any other escape sequence, with the group `escape_command`.
- `ignored`: a sequence that draws nothing, as the `AnsiDialect` defines.
- `incomplete`: the start of a sequence, which the next chunk may complete.
"""

import re
from collections.abc import Callable, Iterator
from enum import Enum

AnsiToken = re.Match[str]

# The content of an incomplete sequence of this length is discarded, which bounds the buffer.
MAX_SEQUENCE_LENGTH = 1024
_INTRODUCER_LENGTH = 4  # enough to recognise any kind of sequence, as in ESC [ M F
_RETAINED_SUFFIX_LENGTH = 128  # longer than any valid parameters, so an overlong CSI stays invalid

# Each of these patterns matches what follows ESC.
_CSI_PREFIX = r"\[[ -?]*+"
_CSI_SEQUENCE = r"\[(?P<parameters>[0-?]*)(?P<csi_command>[ -/]*[@-~])"
_ESCAPE_SEQUENCE = r"(?P<escape_command>[ -/]*[0-~])"
# ANSI music ends with SO. CSI M is also Delete Line, so without a mode letter it may be followed
# only by the characters of a tune.
_MUSIC_PREFIX = r"\[(?:(?:M[FBNLSfbnls]|[N|])[\w #+.<>;,=\r\n-]*|M[A-GL-PSTa-gl-pst0-9 #+.<>;-]+)"
_CONTROL_STRING_PREFIX = r"[]P_^X][^\x07\x1b]*"  # a window title, clipboard or file transfer
_DOOR_IGNORED = rf"{_MUSIC_PREFIX}\x0e|{_CONTROL_STRING_PREFIX}(?:\x07|\x1b\\)"
_DOOR_INCOMPLETE = rf"{_MUSIC_PREFIX}|{_CSI_PREFIX}|{_CONTROL_STRING_PREFIX}\x1b?|[ -/]*"
_ART_IGNORED = (
    rf"{_MUSIC_PREFIX}[\x0e♫][\x0f☼]?"  # the terminator may have been decoded as a glyph
    r"|\][^\x07\x1b\n]*\x07?"  # a window title, which ends with its line at the latest
    rf"|(?!\[[0-?]*[@-~]){_CSI_PREFIX}[@-~]?"  # a malformed CSI sequence
    r"|[ -/]++(?![0-~])"  # an escape sequence with no final byte
)
_NO_MATCH = r"(?!)"

_INCOMPLETE_CSI_PATTERN = re.compile(rf"\x1b(?:{_CSI_PREFIX})?\Z".encode())


class AnsiDialect(Enum):
    """The sequences that a source of output treats as ignored, and as incomplete."""

    ART_FILE = (_ART_IGNORED, _NO_MATCH)
    DOOR = (_DOOR_IGNORED, _DOOR_INCOMPLETE)
    # DOS sends one byte at a time, so a trailing ESC [ M may be the start of ANSI music.
    DOS_DOOR = (_DOOR_IGNORED, rf"{_DOOR_INCOMPLETE}|\[M")

    def __init__(self, ignored: str, incomplete: str) -> None:
        self.token_regex = (
            r"(?P<text>[^\x00-\x1f\x7f-\x9f]+)"
            rf"|\x1b(?:(?P<ignored>{ignored})|(?P<incomplete>{incomplete})\Z"
            rf"|{_CSI_SEQUENCE}|{_ESCAPE_SEQUENCE})"
            r"|(?P<control>.)"
        )


class AnsiTokenizer:
    """A tokenizer for one stream of output, which may be split into chunks at any character."""

    def __init__(self, dialect: AnsiDialect) -> None:
        self._token_pattern = re.compile(dialect.token_regex, re.DOTALL)
        self.incomplete_sequence = ""

    def iterate_tokens(self, text: str) -> Iterator[AnsiToken]:
        """Return the tokens of `text`, which is a complete stream."""
        return self._token_pattern.finditer(text)

    def replace_tokens(self, chunk: str, convert_token: Callable[[AnsiToken], str]) -> str:
        """Return the next `chunk` of the stream, with each token replaced by `convert_token`.

        `convert_token` must pass an `incomplete` token to `defer_token`. Checking for it here
        would add a call for every token.
        """
        text = self.incomplete_sequence + chunk
        self.incomplete_sequence = ""
        return self._token_pattern.sub(convert_token, text)

    def defer_token(self, token: AnsiToken) -> None:
        """Prepend the `incomplete` `token` to the next chunk.

        The middle of a long token is discarded, so that the rest of an image or a tune is still
        recognised and is not drawn as text.
        """
        sequence = token[0]
        if len(sequence) >= MAX_SEQUENCE_LENGTH:
            sequence = sequence[:_INTRODUCER_LENGTH] + sequence[-_RETAINED_SUFFIX_LENGTH:]
        self.incomplete_sequence = sequence


def ends_with_incomplete_csi(output: bytes) -> bool:
    """Return whether `output` ends with ESC, or with a CSI sequence that has no final byte."""
    return _INCOMPLETE_CSI_PATTERN.search(output) is not None
