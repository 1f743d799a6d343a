"""A game's introductory lesson, which is played on the game's own board."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Command, IllegalMove, Move, RenderContext, Task
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.confirmation import build_confirmation_prompt
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.play.hand_controller import CommitCallback, HandController
from doorserver.screens.play.hand_loop import run_hand_loop
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedLesson
from doorserver.terminal.keys import ENTER
from doorserver.tournament.play.api import PlayStatus
from doorserver.ui import Key, Message
from doorserver.utils.errors import StorageError

_CONTINUE_KEYS = (Key("Enter", "go on"), Key("Q", "leave the lesson"))


class _LessonHandController(HandController):
    """A hand that accepts only the moves of the current lesson task."""

    is_single_deal = True
    task: Task[Any]
    game_state: Any = None
    is_task_complete = False
    task_move = ""  # the move that completed the task

    @property
    def state(self) -> Any:
        return self.game_state

    @property
    def move_count(self) -> int:
        """The moves of the current task, which takes at most one."""
        return 1 if self.task_move else 0

    def start_task(self, task: Task[Any], caption: str) -> None:
        self.task = task
        self.caption = caption
        self.is_ended = False
        self.is_task_complete = False
        self.task_move = ""
        if task.table is not None:
            self.game_state = task.table

    def repeat_task(self, text: str) -> None:
        """Complete the task as an earlier call did, unless the move `text` does not complete it."""
        if not self.task.moves:
            self.is_task_complete = True
        elif text in self.task.moves:
            with suppress(IllegalMove):
                self.play_move(text, lambda _move: None)

    def play_move(self, text: str, on_committed: CommitCallback) -> None:
        move = Move(text)
        next_state = self.game.rules.play(self.game_state, move)
        if text not in self.task.moves:
            reason = self.task.instead or self.view.narrate(self.game_state, move, next_state).text
            on_committed(Message.bad(reason))
            return
        self.game_state = next_state
        self.is_ended = True
        self.is_task_complete = True
        self.task_move = text
        on_committed(move)

    async def handle_assist_command(self, command: Command) -> Message:
        return Message()

    def build_render_context(self, message: Message) -> RenderContext:
        """Append the task's instruction to `message`, unless that asks to end the hand."""
        if not message.text:
            message = Message.question(self.task.say)
        elif message == build_confirmation_prompt(self.game.end_question):
            message = build_confirmation_prompt("Leave the lesson?")
        else:
            message = message._replace(text=f"{message.text.rstrip('.')}. {self.task.say}")
        return super().build_render_context(message)


def should_offer_lesson(session: PlayerSession, status: PlayStatus) -> bool:
    game = status.tournament.game
    return (
        bool(game.lesson)
        and status.is_new_player
        and game.code not in session.preferences.lessons_offered
    )


async def record_lesson_offer(session: PlayerSession, game: AnyGame) -> None:
    game_codes = (*session.preferences.lessons_offered, game.code)
    session.preferences = replace(session.preferences, lessons_offered=game_codes)
    with suppress(StorageError):  # at worst, the lesson is offered again on the next call
        await session.services.authenticator.save_preferences(
            session.player_id, session.preferences
        )


async def run_lesson(session: PlayerSession, game: AnyGame) -> Message:
    """Run the lesson of `game`, and return the message for the Main Menu to show."""
    session.set_activity(f"Learning {game.name}")
    hand = _LessonHandController(session, game, "Lesson")
    saved = session.screen_stack.take_saved(SavedLesson)
    saved_moves = saved.moves if saved else []
    moves: list[str] = []
    for number, task in enumerate(game.lesson, 1):
        hand.start_task(task, f"Lesson · {number} of {len(game.lesson)}")
        if saved_moves:
            hand.repeat_task(saved_moves.pop(0))
        if not hand.is_task_complete:
            saved_moves.clear()
            with session.screen_stack.track(SavedLesson(moves=moves)):
                await _run_task(hand)
        moves.append(hand.task_move)
        if not hand.is_task_complete:
            return Message("The lesson is at L whenever you want it.")
    return Message.good("Well played. Try X for a practice hand, or P for today's tournament.")


async def _run_task(hand: _LessonHandController) -> None:
    """Run the current task of `hand` until the player completes it or leaves."""
    if hand.task.moves:
        await run_hand_loop(hand, Message())
    else:
        render_frame = partial(hand.render_frame, Message(), _CONTINUE_KEYS)
        key = await wait_for_choice(hand.session.caller, render_frame, (ENTER, *BACK_KEYS))
        hand.is_task_complete = key == ENTER
