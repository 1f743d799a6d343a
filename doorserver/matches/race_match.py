"""A match whose rounds are races on one shared grid."""

import json
from collections.abc import Sequence
from random import Random

from doorserver.db.match_log import Action
from doorserver.games.catalogue import require_race_game
from doorserver.matches.match import COMPUTER_SEAT_INDEX, Match, MatchPhase, ParticipantScore
from doorserver.matches.race import Claim, Difficulty, PickResult, PlannedClaim, Race, plan_claim
from doorserver.matches.seats import Subscriber


def encode_race_deal(card_codes: Sequence[str], computer_seed: int) -> str:
    return json.dumps({"cards": card_codes, "computer_seed": computer_seed})


class RaceMatch(Match):
    """A race. Only claims are logged: a pick exists only in the process that serves its racer."""

    kind_name = "race"

    def __init__(self, number: int, difficulty: Difficulty | None = None) -> None:
        super().__init__(number, difficulty, "CPU")
        self.game, self.race_mode = require_race_game()
        self.race: Race | None = None  # the current or most recent race
        self._planned_claim: PlannedClaim | None = None
        self._computer_rng = Random(0)

    def get_scores(self) -> list[ParticipantScore]:
        return [
            ParticipantScore(racer.triple_count, racer.miss_count, racer.triple_count > 0)
            for racer in (self.race.racers if self.race else ())
        ]

    def toggle_pick(
        self, subscriber: Subscriber, slot_index: int, now: float
    ) -> PickResult | Claim | None:
        """Pick or unpick a slot. Return None if `subscriber` is not in a running race.

        A returned `Claim` has no effect until it is logged.
        """
        player_index = self.find_participant_index(subscriber)
        if player_index is None or self.race is None or self.phase is not MatchPhase.PLAYING:
            return None
        self.race, outcome = self.race.toggle_pick(player_index, slot_index, now)
        return outcome

    def clear_picks(self, subscriber: Subscriber) -> None:
        if self.race and (player_index := self.find_participant_index(subscriber)) is not None:
            self.race = self.race.clear_picks(player_index)

    def _apply_play_action(self, player_index: int, action: Action) -> PickResult:
        return self._apply_claim(player_index, Claim.decode(action.text), self.now)

    def _apply_claim(self, player_index: int, claim: Claim, now: float) -> PickResult:
        assert self.race
        self.race, result = self.race.judge_claim(player_index, claim, now)
        planned_indices = self._planned_claim.slot_indices if self._planned_claim else ()
        if result is PickResult.TAKEN and not set(claim.slot_indices).isdisjoint(planned_indices):
            self._planned_claim = None
        return result

    def _get_next_event_time(self) -> float | None:
        return self._planned_claim.claim_time if self._planned_claim else None

    def _start_play(self, deal_text: str) -> None:
        deal = json.loads(deal_text)
        self.race = Race.start(self.race_mode.deal_grid(deal["cards"]), len(self.seats), self.now)
        self._planned_claim = None
        self._computer_rng = Random(deal["computer_seed"])

    def _pause_play(self) -> None:
        self._planned_claim = None

    def _advance_play(self) -> bool:
        assert self.race
        search_start_time = self.now
        while self.difficulty and not self.race.is_over:
            if self._planned_claim is None:
                computer = self.race.racers[COMPUTER_SEAT_INDEX]
                self._planned_claim = plan_claim(
                    self.race_mode,
                    self.race.grid,
                    self.difficulty,
                    search_start_time + computer.get_lockout_seconds(search_start_time),
                    self._computer_rng,
                )
            slot_indices, claim_time = self._planned_claim
            if claim_time > self.now:
                break
            claim = Claim(tuple(sorted(slot_indices)), len(self.race.takes))
            self._apply_claim(COMPUTER_SEAT_INDEX, claim, claim_time)
            self._planned_claim = None
            search_start_time = claim_time
        return self.race.is_over
