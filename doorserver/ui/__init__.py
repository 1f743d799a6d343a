"""Declarative screens, and widgets that render wide, narrow or in words. Performs no I/O."""

from doorserver.terminal.canvas import Key
from doorserver.terminal.drawing import Message
from doorserver.ui.base import LayoutConstraints, Presentation, SpeechLines, Viewport, Widget
from doorserver.ui.containers import (
    CachedWidget,
    Columns,
    Decoration,
    Panel,
    Stack,
    Worded,
    mark_spoken_first,
)
from doorserver.ui.controls import Entry, Field, Menu, Tabs, TextArea
from doorserver.ui.presenter import LEAVE_KEY, FrameInfo
from doorserver.ui.screen import AnyFrame, CachedScreen, Screen
from doorserver.ui.speech import ORDER_FIRST, REPEAT_KEY, Prompt, Sentence, Speech, sentence
from doorserver.ui.table import Column, Table, TableRow
from doorserver.ui.text import Art, Fact, Facts, Progress, Rule, Text, Topics

__all__ = [
    "LEAVE_KEY",
    "ORDER_FIRST",
    "REPEAT_KEY",
    "AnyFrame",
    "Art",
    "CachedScreen",
    "CachedWidget",
    "Column",
    "Columns",
    "Decoration",
    "Entry",
    "Fact",
    "Facts",
    "Field",
    "FrameInfo",
    "Key",
    "LayoutConstraints",
    "Menu",
    "Message",
    "Panel",
    "Presentation",
    "Progress",
    "Prompt",
    "Rule",
    "Screen",
    "Sentence",
    "Speech",
    "SpeechLines",
    "Stack",
    "Table",
    "TableRow",
    "Tabs",
    "Text",
    "TextArea",
    "Topics",
    "Viewport",
    "Widget",
    "Worded",
    "mark_spoken_first",
    "sentence",
]  # fmt: skip
