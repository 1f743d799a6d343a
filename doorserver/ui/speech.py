"""Words mode: frames as sentences, and the selection of those that are new."""

import re
from collections.abc import Container, Hashable, Iterable, Sequence
from typing import NamedTuple

from doorserver.terminal.canvas import HEIGHT, Canvas, Key
from doorserver.terminal.drawing import KEYS_ROW, MESSAGE_ROW
from doorserver.terminal.keys import ENTER

#: The key that repeats the whole screen.
REPEAT_KEY = "/"
ORDER_FIRST = -1
ORDER_LAST = 1

# "Slash" is spelled out because screen readers often skip punctuation.
REPEAT_HINT = "Slash says everything again."

_SUIT_NAMES = str.maketrans({"♥": " hearts", "♦": " diamonds", "♣": " clubs", "♠": " spades"})
_DRAWING_CHARACTER_PATTERN = re.compile(r"[\u2190-\u21ff\u2500-\u25ff|]")


class Sentence(NamedTuple):
    """A line of speech with options. A plain string is equivalent to the defaults."""

    text: str
    scope: Hashable = None  # such as a table's title; equal text in another scope is new
    order: int = 0  # sort key, such as ORDER_FIRST or ORDER_LAST
    aside: str = ""  # an explanation that follows `text`, only once per call


class Prompt(NamedTuple):
    """An open text field."""

    label: str
    text: str = ""  # asterisks if `secret`
    secret: bool = False


class Speech(NamedTuple):
    """A frame in words mode. A changed `title` starts a new screen, spoken except for `extra`."""

    title: str
    news: Sequence[str] = ()  # spoken when it changes, and in response to each key
    lines: Sequence[str | Sentence] = ()  # each is spoken if absent from the previous frame
    rest: Sequence[str] = ()  # spoken only on a new screen
    keys: Sequence[Key] = ()  # each is spoken if absent from the previous frame
    prompt: Prompt | None = None
    extra: Sequence[str] = ()  # spoken only on a repeat request


def sentence(*parts: str) -> str:
    """Join the non-empty `parts` with commas, and add a full stop if there is no terminator."""
    text = ", ".join(filter(None, map(str.strip, parts))).replace(" · ", ", ")
    return text if text.endswith((".", "!", "?", ":", "(Y/N)")) or not text else f"{text}."


def diff_speech(
    speech: Speech,
    previous: Speech | None,
    *,
    is_answering_key: bool = False,
    repeat_all: bool = False,
    spoken_asides: Container[str] = (),
) -> list[str]:
    """Return the sentences of `speech` that are new since `previous`, or all if `repeat_all`.

    If `is_answering_key` is true, unchanged news is included. Asides in `spoken_asides` are omitted
    unless `repeat_all` is true.
    """
    if repeat_all or previous is None or previous.title != speech.title:
        sentences = [
            speech.title,
            *speech.news,
            *_format_sentences(speech.lines, () if repeat_all else spoken_asides),
        ]
        sentences += [
            *speech.rest,
            *(speech.extra if repeat_all else ()),
            _describe_keys(speech.keys),
        ]
    else:
        previous_lines = set(previous.lines)
        sentences = [*speech.news] if is_answering_key or speech.news != previous.news else []
        sentences += _format_sentences(
            (line for line in speech.lines if line not in previous_lines), spoken_asides
        )
        sentences.append(_describe_keys(key for key in speech.keys if key not in previous.keys))
    return [text.replace(" · ", ", ") for text in sentences if text]


class SpeechState:
    """The record of what has been spoken to one caller."""

    def __init__(self) -> None:
        self.pending_key = ""  # the last key pressed, until a frame responds to it
        self.is_repeat_requested = False
        self._previous_speech: Speech | None = None
        self._spoken_asides: set[str] = set()

    def select_new_sentences(self, speech: Speech, *, is_key_response: bool) -> list[str]:
        """Return the sentences to output for `speech`, and record them as spoken.

        If `is_key_response` is true, a pending key outside a field always gets at least one
        sentence.
        """
        is_answering_key = is_key_response and (
            self.pending_key == ENTER if speech.prompt else bool(self.pending_key)
        )
        sentences = diff_speech(
            speech,
            self._previous_speech,
            is_answering_key=is_answering_key,
            repeat_all=self.is_repeat_requested,
            spoken_asides=self._spoken_asides,
        )
        if is_answering_key and not (sentences or speech.prompt):
            sentences = ["No change."]
        if speech.title and not speech.prompt and REPEAT_HINT not in self._spoken_asides:
            sentences.append(REPEAT_HINT)
            self._spoken_asides.add(REPEAT_HINT)
        self._spoken_asides.update(
            line.aside for line in speech.lines if isinstance(line, Sentence)
        )
        self._previous_speech = speech
        self.is_repeat_requested = False
        if is_key_response:
            self.pending_key = ""
        return sentences


def convert_canvas_to_speech(canvas: Canvas) -> Speech:
    """Convert the text of `canvas` to speech, omitting graphics characters."""
    rows = dict(enumerate(extract_words(text) for text, _ in canvas.rows))
    news = ""
    if canvas.height == HEIGHT:
        news = rows.pop(MESSAGE_ROW)
        rows[KEYS_ROW] = "" if canvas.keys else rows[KEYS_ROW]
    lines = [Sentence(text, scope=y) for y, text in rows.items()]
    return Speech("", [news], lines, keys=canvas.keys)


def extract_words(row: str) -> str:
    words = _DRAWING_CHARACTER_PATTERN.sub(" ", row.translate(_SUIT_NAMES)).split()
    return " ".join(word for word in words if word == "?" or any(map(str.isalnum, word)))


def _format_sentences(lines: Iterable[str | Sentence], spoken_asides: Container[str]) -> list[str]:
    sentences = (Sentence(line) if isinstance(line, str) else line for line in lines)
    return [
        line.text if line.aside in spoken_asides else f"{line.text} {line.aside}".strip()
        for line in sorted(sentences, key=lambda line: line.order)
    ]


def _describe_keys(keys: Iterable[Key]) -> str:
    descriptions = [f"{key.spoken or key.label} {key.does}" for key in keys if key.spoken != ""]
    return sentence(f"Keys: {descriptions[0]}", *descriptions[1:]) if descriptions else ""
