"""A match whose rounds are duels, in which each player has a separate copy of one deal."""

from doorserver.db.match_log import Action
from doorserver.games.catalogue import AnyGame
from doorserver.kit import IllegalMove, Move
from doorserver.matches.duel import Duel, DuelDeal
from doorserver.matches.match import ActionKind, Match, ParticipantScore
from doorserver.matches.race import Difficulty


class DuelMatch(Match):
    kind_name = "duel"

    def __init__(self, number: int, difficulty: Difficulty | None, game: AnyGame) -> None:
        super().__init__(number, difficulty, "House")
        self.game = game
        self.ladder = game.code
        self.duel: Duel | None = None  # the current or most recent duel

    def get_scores(self) -> list[ParticipantScore]:
        hands = self.duel.hands if self.duel else []
        return [ParticipantScore(hand.state.points, has_scored=hand.has_scored) for hand in hands]

    def get_play_summary(self) -> object:
        hands = self.duel.hands if self.duel else []
        return [(hand.state.points, hand.is_finished) for hand in hands]

    def can_still_play(self, player_index: int) -> bool:
        assert self.duel
        is_hand_finished = self.duel.hands[player_index].is_finished
        return super().can_still_play(player_index) and not is_hand_finished

    def _apply_play_action(self, player_index: int, action: Action) -> Move | IllegalMove | None:
        assert self.duel
        if action.kind == ActionKind.STOP:
            self.duel.hands[player_index].is_stopped = True
            return None
        try:
            return self.duel.play_move(player_index, action.text, self.now)
        except IllegalMove as error:
            return error.with_traceback(None)

    def _start_play(self, deal_text: str) -> None:
        self.duel = Duel(
            self.game,
            DuelDeal.decode(deal_text),
            len(self.seats),
            self.now,
            has_house_player=bool(self.difficulty),
        )

    def _advance_play(self) -> bool:
        """Advance the duel to `now`, or to its end if no caller has a hand left to play.

        Players therefore never wait for the house, or for a player who has left.
        """
        duel = self.duel
        assert duel
        has_active_player = any(map(self.can_still_play, range(len(duel.hands))))
        duel.advance_to(self.now if has_active_player else duel.ends_at)
        return all(hand.is_finished for hand in duel.hands)

    def _should_score_if_abandoned(self) -> bool:
        """Also score a duel with a finished hand, so that its loser cannot void it."""
        assert self.duel
        has_finished_hand = any(hand.is_finished for hand in self.duel.hands)
        return has_finished_hand or super()._should_score_if_abandoned()

    def _get_next_event_time(self) -> float | None:
        return self.duel.next_event_time if self.duel else None

    def _pause_play(self) -> None:
        """Do nothing, because a duel's clock keeps running."""
