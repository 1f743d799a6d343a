"""The interface between the hand state machine and each kind of hand, and a board's rendering."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Command, IllegalMove, Key, Message, Move, RenderContext, View
from doorserver.kit.board import expand_message, replace_keys
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal.canvas import Canvas
from doorserver.ui import Speech

# A message of up to this length fits any board's message area, however it wraps.
_SHORT_MESSAGE_MAX_LENGTH = 48

#: Work that has to wait, for which the hand is suspended. It returns the message to show next.
HandJob = Callable[[], Awaitable[Message]]
#: Receives the committed move, a message to show instead, or a job that recovers from a failure.
CommitCallback = Callable[[Move | Message | HandJob], None]


class HandController(ABC):
    """A hand as `run_hand_loop` sees it. Each subclass defines how moves are applied and stored."""

    is_practice = False
    is_single_deal = False  # whether no deal follows this one
    is_ended = False  # ended by the player, as opposed to by the rules
    redraws_plain_screen = True  # whether a change of facts is printed on a plain terminal

    def __init__(self, session: PlayerSession, game: AnyGame, caption: str) -> None:
        self.session = session
        self.game = game
        self.caption = caption
        self.view: View[Any] = game.view(session.display_options, self.is_practice)
        self._viewport = session.caller.viewport
        self.facts: tuple[tuple[str, str], ...] = ()

    @property
    @abstractmethod
    def state(self) -> Any: ...

    @property
    @abstractmethod
    def move_count(self) -> int: ...

    @property
    def is_active(self) -> bool:
        """False if the hand can no longer be played, for a reason other than its own end."""
        return True

    @abstractmethod
    def play_move(self, text: str, on_committed: CommitCallback) -> None:
        """Commit the move `text`, and call `on_committed` once, now or later.

        Raise `IllegalMove` instead if the rules reject it.
        """

    def end_hand(self, on_committed: CommitCallback) -> None:
        """End the hand at its current score, and call `on_committed` once, now or later."""
        self.is_ended = True
        on_committed(Message())

    async def load_facts(self) -> None:  # noqa: B027
        """Load whatever `update_facts` needs that may be out of date."""

    def update_facts(self) -> object:
        """Update `facts`, and return a value that changes whenever a redraw is needed."""
        return self.facts

    def check_clock(self) -> float | None:
        """Act on the time, and return the seconds until the next check, or None without a clock."""
        return None

    async def check_external_changes(self) -> Message | None:
        """Return the message to show, if any, after the player's records changed externally."""
        return None

    async def handle_assist_command(self, command: Command) -> Message:
        """Execute `UNDO`, `HINT` or `PEEK`, and return the message to show."""
        return Message.bad("There is no undo and no hint in a tournament hand.")

    def check_move_limit(self) -> None:
        if self.move_count >= self.session.settings.limits.moves_per_hand:
            raise IllegalMove(
                f"This hand has had all its {self.move_count:,} moves: please end it."
            )

    def build_render_context(self, message: Message) -> RenderContext:
        return RenderContext(self.caption, message, self.facts, self.is_single_deal)

    def render_frame(self, message: Message, keys: tuple[Key, ...] = ()) -> Canvas | Speech:
        """Render the hand with `message`. If given, `keys` replace the game's own."""
        if self._viewport is not self.session.caller.viewport:
            self._viewport = self.session.caller.viewport
            self.view.adapt(self.session.display_options)
        return render_board_frame(self.view, self.state, self.build_render_context(message), keys)


def render_board_frame(
    view: View[Any], state: Any, context: RenderContext, keys: tuple[Key, ...] = ()
) -> Canvas | Speech:
    """Render `state` as a canvas, or as speech in words mode if `view` supports that.

    If given, `keys` replace the game's own.
    """
    if view.look.words and (speech := view.describe(state, context)):
        return speech._replace(keys=keys) if keys else speech
    board = view.draw(state, context)
    if keys:
        board = replace_keys(board, keys)
    if len(context.message.text) > _SHORT_MESSAGE_MAX_LENGTH:
        return expand_message(board, context.message)
    return board
