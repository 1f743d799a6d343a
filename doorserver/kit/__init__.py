"""The door kit: everything that a game's author needs. docs/door-kit.md explains it.

This is doorserver's only public module. Any other may change in any release.
"""

from doorserver.kit.board import keys_area, message_area, narrow_header
from doorserver.kit.game import Command, Frame, Game, HelpPage, Look, Option, Practice, Scene, View
from doorserver.kit.house import House, Mistake, Step, Strength
from doorserver.kit.lesson import Task
from doorserver.kit.rules import (
    Deal,
    IllegalMove,
    Move,
    Policy,
    Position,
    Rules,
    Solution,
    Solver,
    UnreadableMove,
)
from doorserver.terminal import colours, keys
from doorserver.terminal.canvas import HEIGHT, WIDTH, Canvas, Hotspot, Row
from doorserver.terminal.mosaic import Mosaic, Pattern
from doorserver.terminal.pixels import picture
from doorserver.terminal.text import shorten
from doorserver.terminal.widgets import (
    KEYS_ROW,
    MESSAGE_ROW,
    NOTICE_ROW,
    Message,
    box,
    footer,
    header,
    header_bar,
    message,
    message_line,
    paragraph,
)
from doorserver.widgets import (
    LEAVE,
    Art,
    Column,
    Columns,
    Decoration,
    Entry,
    Fact,
    Facts,
    Key,
    Menu,
    Panel,
    Progress,
    Room,
    Rule,
    Screen,
    Sentence,
    Speech,
    Stack,
    Table,
    TableRow,
    Tabs,
    Text,
    Topics,
    Widget,
    Worded,
    sentence,
)

__all__ = [
    "HEIGHT", "KEYS_ROW", "LEAVE", "MESSAGE_ROW", "NOTICE_ROW", "WIDTH", "Art", "Canvas", "Column",
    "Columns", "Command", "Deal", "Decoration", "Entry", "Fact", "Facts", "Frame", "Game",
    "HelpPage", "Hotspot", "House", "IllegalMove", "Key", "Look", "Menu", "Message", "Mistake",
    "Mosaic", "Move", "Option", "Panel", "Pattern", "Policy", "Position", "Practice", "Progress",
    "Room", "Row", "Rule", "Rules", "Scene", "Screen", "Sentence", "Solution", "Solver", "Speech",
    "Stack", "Step", "Strength", "Table", "TableRow", "Tabs", "Task", "Text", "Topics",
    "UnreadableMove", "View", "Widget", "Worded", "box", "colours", "footer", "header",
    "header_bar", "keys", "keys_area", "message", "message_area", "message_line", "narrow_header",
    "paragraph", "picture", "sentence", "shorten",
]  # fmt: skip
