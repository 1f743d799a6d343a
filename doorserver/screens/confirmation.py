"""The Y/N prompt, for any kind of frame."""

from dataclasses import replace

from doorserver.kit.board import expand_message, message_area, replace_keys
from doorserver.ui import AnyFrame, Key, Message, Screen, Speech

YES_NO_KEYS = (Key("Y", "yes"), Key("N", "no"))


def build_confirmation_prompt(question: str) -> Message:
    return Message.question(f"{question} (Y/N)")


def add_confirmation_prompt(frame: AnyFrame, question: str) -> AnyFrame:
    """Return a copy of `frame` that shows `question` and offers only Y and N."""
    prompt = build_confirmation_prompt(question)
    if isinstance(frame, Screen):
        return replace(frame, message=prompt, keys=YES_NO_KEYS, modal=True)
    if isinstance(frame, Speech):
        return frame._replace(news=[prompt.text], keys=YES_NO_KEYS)
    board = replace_keys(frame, YES_NO_KEYS)
    area = message_area(prompt, frame.width)
    # The message area is directly above the keys area, and has the same height.
    board.stamp(0, board.height - 2 * area.height, area)
    return expand_message(board, prompt)
