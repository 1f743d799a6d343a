"""The text of a review: its comment on each move, and the facts beside the board."""

from collections.abc import Callable, Mapping

from doorserver.games.catalogue import AnyGame
from doorserver.screens.results.score_card import format_par
from doorserver.terminal import colours as c
from doorserver.terminal.drawing import Message
from doorserver.tournament.house.coach import BoundedMistake, CostKind, Divergence, analyze_replay
from doorserver.tournament.play.replay import ParLoss, Replay
from doorserver.tournament.workers import WorkerError, WorkerPool

_COST_TEMPLATES = {
    CostKind.EXACT: "A mistake of {:,}.",
    CostKind.AVERAGE: "A mistake of about {:,} on average.",
    CostKind.CAPPED: "A mistake of up to {:,}, all that was left.",
}


class Commentary:
    """The text that describes a replay's moves, mistakes, slip and divergence from the Falcon.

    The slip is the move after which par could no longer be made. The findings are empty until
    `run_analysis` completes. No text says "you", because the hand may be anyone's.
    """

    def __init__(self, game: AnyGame, replay: Replay) -> None:
        self._game = game
        self._replay = replay
        solver = game.solver
        solution = replay.solution
        self.is_below_par = bool(
            solver and solution and solver.measure(replay.states[-1]) < solution.par
        )
        self.checks_mistakes = game.house is not None and replay.player is not None
        self.is_pending = self.is_below_par or self.checks_mistakes
        self.slip: ParLoss | None = None
        self._mistakes: Mapping[int, BoundedMistake] = {}  # by move index
        self._divergence: Divergence | None = None
        self._has_failed = False

    async def run_analysis(self, workers: WorkerPool) -> None:
        if not self.is_pending:
            return
        try:
            analysis = await workers.run(analyze_replay, self._game, self._replay)
            self.slip, self._mistakes, self._divergence = analysis
        except WorkerError:
            self._has_failed = True
        self.is_pending = False

    @property
    def marked_indexes(self) -> set[int]:
        """The move indexes of the mistakes and the divergence."""
        indexes = set(self._mistakes)
        if self._divergence:
            indexes.add(self._divergence.move_index)
        return indexes

    def has_finding(self, move_index: int) -> bool:
        return move_index in self.marked_indexes or (
            self.slip is not None and self.slip.move_index == move_index
        )

    def find_next_mistake(self, move_index: int) -> int:
        """Return the next of `marked_indexes`, wrapping around, or `move_index` if it is empty."""
        later_indexes = [index for index in self.marked_indexes if index > move_index]
        return min(later_indexes or self.marked_indexes, default=move_index)

    def describe_move(self, move_index: int, point_out: Callable[[str], str]) -> Message:
        """Describe the move at `move_index`, using `point_out` to name moves and mark them.

        The board marks only the last move passed to `point_out`, so a better move is passed last.
        """
        moves = self._replay.moves
        states = self._replay.states
        slip = self.slip
        next_move = point_out(moves[move_index].text) if move_index < len(moves) else "stop"
        divergence = self._divergence
        if divergence and divergence.move_index != move_index:
            divergence = None
        if mistake := self._mistakes.get(move_index):
            cost_text = _COST_TEMPLATES[mistake.cost_kind].format(mistake.cost)
            text = f"{cost_text} {mistake.reason} Better: {point_out(mistake.better)}."
            if divergence:
                text += f" The Falcon made {divergence.falcon_points:,}"
                text += " without it." if divergence.is_inferior else f". {divergence.reason}"
            return Message.bad(text)
        if divergence:
            falcon_move = point_out(divergence.falcon_move) if divergence.falcon_move else "stop"
            return Message.question(
                f"The Falcon made {divergence.falcon_points:,}, and here it would {falcon_move}."
                f" {divergence.reason}"
            )
        if slip and slip.move_index == move_index:
            best_move = point_out(slip.best_move) if slip.best_move else "stop"
            verb = "slips" if slip.is_proved else "may slip"
            text = f"Par {verb}: {next_move}. To keep it: {best_move}."
            if self.checks_mistakes:
                text += f" {self._explain_slip(slip)}"
            return Message.question(text)
        points = states[move_index].points
        if move_index == len(moves):
            return Message(f"The hand ends here, with {points:,} points.", c.WHITE)
        gain = states[move_index + 1].points - points
        return Message(f"Next: {next_move}" + (f" ({gain:+,})" if gain else ""), c.WHITE)

    def build_facts(self, *, brief: bool) -> tuple[tuple[str, str], ...]:
        """Return (label, value) pairs for par and the findings, abbreviated if `brief` is true."""
        solver = self._game.solver
        solution = self._replay.solution
        slip = self.slip

        def format_score(score: int, is_proved: bool) -> str:
            if brief and not is_proved:
                return f"{score:,}+"
            return format_par(score, is_proved)

        facts = []
        if solver and solution:
            unit = "" if brief and solver.unit == "points" else f" {solver.unit}"
            facts.append(("Par", format_score(solution.par, solution.proved) + unit))
            if self._replay.player is not None:
                label = "Slip" if brief else "Par slipped"
                facts.append((label, self._format_finding(self._describe_slip())))
        if self.checks_mistakes:
            facts.append(self._build_mistakes_fact(brief=brief))
        elif slip and slip.move_index < len(self._replay.moves):
            label = "Then" if brief else "Best after that"
            facts.append((label, format_score(slip.best_remaining, slip.is_proved)))
        return tuple(facts)

    def _explain_slip(self, slip: ParLoss) -> str:
        divergence = self._divergence
        if divergence and divergence.is_inferior and divergence.move_index < slip.move_index:
            return f"The Falcon had already chosen better, at move {divergence.move_index + 1:,}."
        return "That is bad luck: nothing that could be seen told against it."

    def _build_mistakes_fact(self, *, brief: bool) -> tuple[str, str]:
        if self._divergence and not self._mistakes:
            label = "Falcon" if brief else "Falcon differs"
            return label, self._format_move_number(self._divergence.move_index)
        return "Mistakes", self._format_finding(str(len(self._mistakes) or "none"))

    def _format_finding(self, finding: str) -> str:
        """Return `finding`, or a placeholder if the analysis is pending or has failed."""
        if self.is_pending:
            return "looking..."
        return "not known" if self._has_failed else finding

    def _describe_slip(self) -> str:
        return self._format_move_number(self.slip.move_index) if self.slip else "never"

    def _format_move_number(self, move_index: int) -> str:
        return "at the end" if move_index == len(self._replay.moves) else f"move {move_index + 1:,}"
