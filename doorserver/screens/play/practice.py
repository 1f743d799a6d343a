"""Practice: unlimited new deals, which are not stored and count in no tournament."""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Command, Deal, Move, Practice
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.play.hand_controller import CommitCallback, HandController
from doorserver.screens.play.hand_loop import RESUMED_MESSAGE, run_hand_loop
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.practice_result import show_practice_result
from doorserver.screens.results.score_card import format_par
from doorserver.screens.session.saved_screens import SavedPractice, SavedPracticeHand, SavedResult
from doorserver.terminal.drawing import Message
from doorserver.tournament.deals.shuffle import find_vetted_deal
from doorserver.tournament.house.players import choose_next_step
from doorserver.tournament.months.lifecycle import SECRET_BYTES
from doorserver.tournament.workers import Args, T, WorkerError
from doorserver.ui import Entry, Key, Menu, Panel, Screen, Text


class PracticeHandController(HandController):
    """A hand that is held only in memory, and allows undo and hints."""

    is_practice = True

    def __init__(self, session: PlayerSession, game: AnyGame, caption: str, deal: Deal) -> None:
        super().__init__(session, game, caption)
        self.deal = deal
        self.moves: list[Move] = []
        self._state = game.rules.start(deal)
        self._stopwatch = session.services.hand_timers.start_stopwatch()

    @property
    def state(self) -> Any:
        return self._state

    @property
    def move_count(self) -> int:
        return len(self.moves)

    async def play(self, message: Message) -> bool:
        """Play the hand, continuing a saved one if any. Return True if it finishes."""
        if saved := self.session.screen_stack.take_saved(SavedPracticeHand):
            moves = [Move(*move) for move in saved.moves]
            try:
                self._state = self.game.rules.replay(self.deal, moves)
            except Exception:  # a game's code may raise anything on a forged move
                message = Message.bad("That hand could not be resumed, so it starts again.")
            else:
                self.moves = moves
                if saved.is_finished:
                    return True
                if moves:
                    timers = self.session.services.hand_timers
                    self._stopwatch = timers.start_stopwatch(moves[-1].elapsed)
                    message = RESUMED_MESSAGE
        with self.track_moves(is_finished=False):
            return await run_hand_loop(self, message)

    def track_moves(self, *, is_finished: bool) -> AbstractContextManager[None]:
        """Return a context in which a reconnection returns to this hand, or to its result."""
        return self.session.screen_stack.track(
            lambda: SavedPracticeHand(
                moves=list(self.moves), is_finished=is_finished or self._state.over
            )
        )

    def play_move(self, text: str, on_committed: CommitCallback) -> None:
        self.check_move_limit()
        move = Move(text, self._stopwatch())
        self._state = self.game.rules.play(self._state, move)
        self.moves.append(move)
        on_committed(move)

    async def handle_assist_command(self, command: Command) -> Message:
        if command is Command.UNDO:
            return self._undo_move()
        try:
            if command is Command.HINT and self.game.house:
                return await self._get_house_hint()
            return await self._get_solver_hint()
        except WorkerError as error:
            return Message.bad(str(error))

    def _undo_move(self) -> Message:
        if not self.moves:
            return Message.bad("There is no move to take back.")
        self.moves.pop()
        self._state = self.game.rules.replay(self.deal, self.moves)
        return Message.good("Your last move is taken back.")

    async def _get_house_hint(self) -> Message:
        step = await self._run_in_worker(choose_next_step, self.game, self.deal, self.moves)
        if step is None:
            return Message.question("Hint: there is nothing more to be made from here.")
        move_name = self.view.point_out(self._state, step.text)
        return Message.question(f"Hint: {move_name}. {step.why}".rstrip())

    async def _get_solver_hint(self) -> Message:
        solver = self.game.solver
        if solver is None:
            return Message.bad("This game has no hints.")
        solution = await self._run_in_worker(solver.solve, self._state)
        prefix = "With every card known:"
        if not solution.line:
            return Message.question(f"{prefix} there is nothing more to be made from here.")
        move_name = self.view.point_out(self._state, solution.line[0])
        best_score = f"{format_par(solution.par, solution.proved)} {solver.unit}"
        return Message.question(f"{prefix} {move_name}. You can still make {best_score}.")

    async def _run_in_worker(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Run `function` in a worker process, showing a progress message in the meantime."""
        caller = self.session.caller
        if not caller.is_plain:  # a teletype would reprint the whole board for the message
            caller.show_frame(self.render_frame(Message("Looking for the best play...")))
        return await self.session.services.workers.run(function, *args)


async def run_practice(session: PlayerSession, game: AnyGame) -> Message:
    """Play practice hands of `game`, and return the message for the Main Menu to show."""
    session.set_activity(f"Practising {game.name}")
    stack = session.screen_stack
    shuffle = stack.take_saved(SavedPractice)
    if shuffle is None or shuffle.mode_index >= len(game.practice):
        stack.saved_screens.clear()
        selected_mode = await _select_mode(session, game)
        if selected_mode is None:
            return Message()
        shuffle = _create_shuffle(session, game.practice.index(selected_mode))
    mode = game.practice[shuffle.mode_index]
    message = Message()
    last_played: tuple[SavedPractice, PracticeHandController] | None = None
    while True:
        try:
            deal = await _generate_deal(session, game, shuffle)
        except WorkerError:
            return Message.bad("No deal of that kind could be found. The board's log says why.")
        hand = PracticeHandController(session, game, f"Practice · {mode.label}", deal)
        with stack.track(shuffle):
            is_finished = await hand.play(message)
        result = (shuffle, hand) if is_finished else last_played
        shuffle = _create_shuffle(session, shuffle.mode_index)
        # A game that redeals automatically shows its last result when the player quits.
        if is_finished and game.auto_redeal_practice and not stack.is_next(SavedResult):
            message = Message.good(f"That game scored {hand.state.points:,}. Here is a new deal.")
            if hand.moves:
                last_played = result
            continue
        if result is None:
            return Message()
        result_shuffle, hand = result
        with stack.track(result_shuffle), hand.track_moves(is_finished=True):
            if not await show_practice_result(session, game, hand.deal, hand.moves, hand.caption):
                return Message()
        message = Message()
        last_played = None


async def _select_mode(session: PlayerSession, game: AnyGame) -> Practice | None:
    """Prompt for a practice mode, unless `game` has only one. Return None to go back."""
    if len(game.practice) == 1:
        return game.practice[0]
    modes_by_key = {str(number): mode for number, mode in enumerate(game.practice, 1)}
    entries = [Entry(key, mode.label, mode.about) for key, mode in modes_by_key.items()]
    screen = Screen(
        game.name.upper(),
        "Practice",
        body=[
            Panel("Choose a deal", [Menu(entries, spaced=True)], width=73, spaced=True, padding=2),
            Text("Practice hands score in no tournament.", centre=True),
        ],
        keys=[Key(f"1-{len(entries)}", "deal", spoken=""), Key("Q", "back")],
        middle=True,
    )
    key = await wait_for_choice(session.caller, screen, [*modes_by_key, *BACK_KEYS])
    return modes_by_key.get(key)


def _create_shuffle(session: PlayerSession, mode_index: int) -> SavedPractice:
    seed = secrets.token_hex(SECRET_BYTES)
    return SavedPractice(mode_index=mode_index, seed=seed, day=session.get_current_time().date())


async def _generate_deal(session: PlayerSession, game: AnyGame, shuffle: SavedPractice) -> Deal:
    mode = game.practice[shuffle.mode_index]
    secret = bytes.fromhex(shuffle.seed)
    deal_name = (game.code, shuffle.day, 0)
    if mode.policy == "raw":  # no solver runs, so no worker is needed
        deal = find_vetted_deal(game.rules, None, mode.variant, mode.policy, secret, deal_name)
    else:
        deal = await session.services.workers.run(
            find_vetted_deal, game.rules, game.solver, mode.variant, mode.policy, secret, deal_name
        )
    return Deal(deal.cards, mode.variant)
