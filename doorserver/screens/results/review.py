"""The review screen, which steps through a replay on the game's board with commentary."""

import asyncio
from collections.abc import Callable
from functools import partial

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Key, RenderContext
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.play.hand_controller import render_board_frame
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.commentary import Commentary
from doorserver.screens.session.saved_screens import SavedReview
from doorserver.terminal import colours as c, keys
from doorserver.terminal.canvas import WIDTH, Canvas
from doorserver.terminal.drawing import NOTICE_ROW, Message
from doorserver.tournament.play.replay import Replay
from doorserver.ui import Speech, sentence

STEP_SECONDS = 0.7
PLAIN_STEP_SECONDS = 2.5  # longer, because a teletype prints every frame in full
JUMP_MOVE_COUNT = 10

_MOVE_STEPS = {
    **dict.fromkeys((keys.RIGHT, keys.ENTER, "n", ">"), 1),
    **dict.fromkeys((keys.LEFT, keys.BACKSPACE, "p", "<"), -1),
    **dict.fromkeys((keys.DOWN, keys.PAGE_DOWN), JUMP_MOVE_COUNT),
    **dict.fromkeys((keys.UP, keys.PAGE_UP), -JUMP_MOVE_COUNT),
}
_FIRST_MOVE_KEYS = ("f", keys.HOME)
_LAST_MOVE_KEYS = ("l", keys.END)
_SEARCH_LABELS = {"s": "the slip", "m": "mistakes"}
_TIMELINE_X = 31
_WIDE_CAPTION_WIDTH = _TIMELINE_X - 2
# The columns that a narrow header has beside the score.
_NARROW_CAPTION_WIDTH = 26


async def show_review(session: PlayerSession, game: AnyGame, replay: Replay, caption: str) -> None:
    """Run the review of `replay`, which is analyzed in the background, until the player leaves."""
    caller = session.caller
    playback = _Playback(session, game, replay, caption)
    analysis_task = asyncio.create_task(playback.run_analysis())
    step_seconds = PLAIN_STEP_SECONDS if caller.is_plain else STEP_SECONDS
    try:
        while True:
            with session.screen_stack.track(playback.save_position()):
                caller.show_frame(playback.render_frame())
                key = await caller.read_key(step_seconds if playback.is_playing else None)
            if key is None:
                if playback.is_playing and not caller.display.is_sending:
                    playback.advance_playback()
            elif key.lower() in BACK_KEYS:
                return
            else:
                playback.handle_key(key.lower())
    finally:
        analysis_task.cancel()


class _Playback:
    """The current position in a replay. Its frame shows the board with the next move marked."""

    def __init__(self, session: PlayerSession, game: AnyGame, replay: Replay, caption: str) -> None:
        self._session = session
        self._game = game
        self._replay = replay
        self._caption = caption
        self._move_count = len(replay.moves)
        self._commentary = Commentary(game, replay)
        saved = session.screen_stack.take_saved(SavedReview)
        self._move_index = min(saved.move_index, self._move_count) if saved else 0
        self._last_key = ""
        self.is_playing = False

    async def run_analysis(self) -> None:
        """Analyze the replay, and then repeat a search key that was pressed in the meantime."""
        await self._commentary.run_analysis(self._session.services.workers)
        if self._last_key in _SEARCH_LABELS:
            self.handle_key(self._last_key)
        self._session.caller.wake_reader()

    def save_position(self) -> SavedReview:
        return SavedReview(move_index=self._move_index)

    def handle_key(self, key: str) -> None:
        self.is_playing = key == " " and not self.is_playing
        self._last_key = key
        if key in _FIRST_MOVE_KEYS or (self.is_playing and self._move_index == self._move_count):
            self._move_index = 0
        elif key in _LAST_MOVE_KEYS:
            self._move_index = self._move_count
        elif key == "s" and self._commentary.slip:
            self._move_index = self._commentary.slip.move_index
        elif key == "m":
            self._move_index = self._commentary.find_next_mistake(self._move_index)
        elif key in _MOVE_STEPS:
            self._move_index = min(max(self._move_index + _MOVE_STEPS[key], 0), self._move_count)

    def advance_playback(self) -> None:
        """Advance by one move, and pause at a mistake, the slip or the end."""
        self._move_index = min(self._move_index + 1, self._move_count)
        is_at_end = self._move_index == self._move_count
        self.is_playing = not (is_at_end or self._commentary.has_finding(self._move_index))

    def render_frame(self) -> Canvas | Speech:
        options = self._session.display_options
        state = self._replay.states[self._move_index]
        view = self._game.view(options, False)
        caption = self._caption
        message = self._build_message(partial(view.point_out, state))
        if options.words:
            caption = f"review of {self._replay.player or 'the best line'}, {caption}"
            message = Message(f"{self._format_move_counter().capitalize()}. {message.text}")
        elif options.narrow or options.plain or len(message.text) >= WIDTH:
            # No row is free for the progress text, so it replaces the caption.
            caption_width = _NARROW_CAPTION_WIDTH if options.narrow else _WIDE_CAPTION_WIDTH
            caption = self._format_progress(caption_width)
        facts = self._commentary.build_facts(brief=options.narrow)
        context = RenderContext(caption, message, facts)
        frame = render_board_frame(view, state, context, self._build_keys())
        if isinstance(frame, Speech):
            fact_lines = [sentence(label, value) for label, value in facts]
            return frame._replace(lines=[*frame.lines, *fact_lines])
        if options.plain:
            return frame
        if frame.width < WIDTH:
            y = frame.height - 3  # the message area's second row, above the two rows of keys
            row_text, _ = frame.rows[y]
            if not row_text.strip():
                self._draw_timeline(frame, 1, y)
        elif frame.width == WIDTH and len(message.text) < WIDTH:
            frame.fill(0, NOTICE_ROW, WIDTH, 1)
            frame.put(1, NOTICE_ROW, self._format_progress(_WIDE_CAPTION_WIDTH), c.LIGHT_CYAN)
            self._draw_timeline(frame, _TIMELINE_X, NOTICE_ROW)
        return frame

    def _build_keys(self) -> tuple[Key, ...]:
        footer_keys = [
            Key("◄", "back", keys.LEFT, spoken="P"),
            Key("►", "on", keys.RIGHT, spoken="N"),
            Key("Space", "pause" if self.is_playing else "play "),
            Key("F", "first"),
            Key("L", "last"),
        ]
        if self._commentary.is_below_par:
            footer_keys.append(Key("S", "slip"))
        if self._commentary.checks_mistakes:
            footer_keys.append(Key("M", "mistake"))
        return (*footer_keys, Key("Q", "close review"))

    def _build_message(self, point_out: Callable[[str], str]) -> Message:
        commentary = self._commentary
        message = commentary.describe_move(self._move_index, point_out)  # also marks the board
        if commentary.is_pending and self._last_key in _SEARCH_LABELS:
            return Message.question(f"Looking for {_SEARCH_LABELS[self._last_key]}...")
        if self._last_key == "m" and commentary.checks_mistakes and not commentary.marked_indexes:
            return Message.good("No move of this hand was a mistake on what could be seen.")
        return message

    def _format_move_counter(self) -> str:
        if self._move_index < self._move_count:
            return f"move {self._move_index + 1:,} of {self._move_count:,}"
        return "the end"

    def _format_progress(self, width: int) -> str:
        """Return the move counter, preceded by the player's handle if both fit in `width`."""
        text = f"{self._replay.player or 'Best line'}, {self._format_move_counter()}"
        return text if len(text) <= width else self._format_move_counter().capitalize()

    def _draw_timeline(self, canvas: Canvas, x: int, y: int) -> None:
        """Draw a line for the whole hand: green while par could be made, and red afterwards.

        The slip is marked "?", and each mistake and the divergence "!".
        """
        end_x = canvas.width - 1
        slip = self._commentary.slip

        def compute_column(move_index: int) -> int:
            return x + (end_x - x - 1) * move_index // max(1, self._move_count)

        is_slip_known = slip or (self._replay.solution and not self._commentary.is_below_par)
        canvas.put(x, y, "─" * (end_x - x), c.LIGHT_GREEN if is_slip_known else c.CYAN)
        if slip:
            slip_x = compute_column(slip.move_index)
            canvas.put(slip_x, y, "─" * (end_x - slip_x), c.LIGHT_RED)
            canvas.put(slip_x, y, "?", c.YELLOW, c.BLUE)
        for move_index in self._commentary.marked_indexes:
            canvas.put(compute_column(move_index), y, "!", c.YELLOW, c.RED)
        canvas.put(compute_column(self._move_index), y, "█", c.WHITE, c.BLACK)
