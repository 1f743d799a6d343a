"""Player, sysop and clock actions, applied to both the board and the reference model."""

import random
from collections import Counter
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from itertools import count, cycle
from typing import NamedTuple

import pytest
from sqlalchemy import select

from doorserver.admin.rulings import void_hand
from doorserver.db.models import Hand, Month
from doorserver.tournament.registration import unregister_board
from doorserver.utils.errors import RequestError
from tests.faults import model_assertions, reference_games, reference_model
from tests.faults.call_drivers import DirectCallDriver, TelnetCallDriver
from tests.faults.reference_model import get_month_start, is_month_closed
from tests.support.board import TRIPLES, TROVE, TROVE_DEALS, get_known_deal, wait_until

GAMES = (TROVE, TRIPLES)
TELNET_PROBABILITY = 0.2
# The longest pause before a batch of moves. It varies the speed bonus, and keeps a long run's
# actions at one timestamp within ten minutes.
MAX_PAUSE_MS = 2500


def select_deal(game, day, number):
    """Return a known deal, distinct from the other deals of `day` and of nearby days."""
    return get_known_deal(game, 1 + (4 * day.toordinal() + number) % len(TROVE_DEALS))


class GameHand(NamedTuple):
    game: str
    hand: reference_model.ReferenceHand


class Simulation:
    """A board and its reference models, which are compared after every change."""

    def __init__(self, board, seed, player_count):
        self.board = board
        self.rng = random.Random(seed)
        self.models = {game: reference_model.ReferenceTournament(board.clock) for game in GAMES}
        self.player_ids = {
            f"Player{index}": board.ensure_player(f"Player{index}") for index in range(player_count)
        }
        self.calls = {}  # by player
        self.displayed_hands = {}  # by player: the GameHand on screen, which may be stale
        self.event_counts = Counter()
        self.clock_offset = timedelta()  # set by `fault_actions`
        self.backup = None  # set by `fault_actions`
        self._exit_stack = AsyncExitStack()
        self._servers = None
        self._previous_champs = {}

    @property
    def today(self):
        return reference_model.to_local_date(self.board.clock())

    def record_event(self, event, condition=True):
        if condition:
            self.event_counts[event] += 1

    def assert_matches_model(self, games=GAMES, player=None, day=None, past_month_count=2):
        self.record_event("step")
        player = player or self.rng.choice(list(self.player_ids))
        day = day or self.today
        with self.board.installation.database.read() as db:
            for game in games:
                model = self.models[game]
                for month in model_assertions.list_months(db, game)[-1 - past_month_count :]:
                    model_assertions.assert_scores_match(db, month, model, self.player_ids)
                    if month.first_day == get_month_start(day):
                        model_assertions.assert_ranks_match(
                            db, month, model, self.player_ids, player, day
                        )
                tournament = self.board.installation.tournaments[game]
                model_assertions.assert_eligibility_matches(db, tournament, model, self.player_ids)
                self._record_ranking_events(game, model)

    def assert_history_matches_model(self):
        """Compare all months and the hall of fame. Every closed month must already be sealed."""
        assert self.board.read(self._are_closed_months_sealed)
        self.assert_matches_model(past_month_count=12)
        for game, model in self.models.items():
            self.board.read(model_assertions.assert_hall_of_fame_matches, game, model)

    def restore_models(self, models):
        self.models = models
        self._previous_champs = {}

    def _record_ranking_events(self, game, model):
        for day, (champ, _) in model.compute_champs(get_month_start(self.today)).items():
            previous_champ = self._previous_champs.get((game, day), champ)
            self.record_event(
                "Champ overtaken on a past day", previous_champ != champ and day < self.today
            )
            self.record_event("tie for Champ", len(model.find_high_scorers(day)) > 1)
            self._previous_champs[game, day] = champ
        ranks = [
            row.rank
            for row in model.compute_standings(get_month_start(self.today)).values()
            if row.total
        ]
        self.record_event("shared rank", len(set(ranks)) < len(ranks))

    # The clock and the server

    def advance_to(self, timestamp):
        assert timestamp >= self.board.clock()
        self.seed_months_for(timestamp)
        previous_date = self.today
        self.board.clock.now = timestamp
        for model in self.models.values():
            banked = (
                previous_date < hand.day <= self.today and hand.game_state.points
                for hand in model.hands
            )
            self.record_event("banked day reached", any(banked))
        self.assert_matches_model()

    def seed_months_for(self, timestamp):
        """Seed the months that maintenance would shuffle at `timestamp`.

        Call this before changing the clock, or a running server may start to shuffle them.
        """
        today = reference_model.to_local_date(timestamp)
        seeded_months = {
            month.first_day for month in self.board.read(model_assertions.list_months, TROVE)
        }
        for month in sorted(
            {get_month_start(today), get_month_start(today + timedelta(days=2))} - seeded_months
        ):
            self._seed_month(month)

    def _seed_month(self, month):
        deal_counters = {game: count() for game in GAMES}

        def get_next_deal(game, number):  # called in order of day, then number
            day_index = next(deal_counters[game]) // (
                reference_model.HANDS_PER_DAY + reference_model.FREE_HANDS_PER_DAY
            )
            return select_deal(game, month + timedelta(days=day_index), number)

        self.board.seed_month(str(month), get_next_deal)

    async def start_servers(self):
        """Start one server, or on PostgreSQL two that take telnet calls alternately."""
        server_count = 2 if self.board.installation.database.backend_name == "postgresql" else 1
        self._servers = cycle(
            [
                await self._exit_stack.enter_async_context(self.board.run_server())
                for _ in range(server_count)
            ]
        )
        await wait_until(lambda: self.board.read(self._are_closed_months_sealed))
        self.assert_matches_model()

    async def stop_servers(self):
        self.record_event("restart with a hand open", self.displayed_hands)
        await self._exit_stack.aclose()
        self.board.close()
        self.calls = {}
        self.displayed_hands = {}

    async def restart_servers(self):
        await self.stop_servers()
        await self.start_servers()

    def _are_closed_months_sealed(self, db):
        now = self.board.clock()
        months = db.scalars(select(Month))
        return all(
            bool(month.sealed_at) == is_month_closed(month.first_day, now) for month in months
        )

    # The sysop

    def run_command(self, *command):
        output = self.board.run_command(*command)
        assert output.exit_code == 0, output.stderr
        return output.stdout

    def run_maintenance(self):
        self.run_command("maintain")
        assert self.board.read(self._are_closed_months_sealed)
        self.assert_matches_model()

    def set_registered(self, registered):
        if registered:
            self.board.register_board()
        else:
            self.board.write(unregister_board)
        for model in self.models.values():
            model.is_registered = registered
        self.record_event("registering" if registered else "unregistering")
        self.assert_matches_model()

    def void_hand(self, game, hand):
        model = self.models[game]
        now = self.board.clock()
        if is_month_closed(get_month_start(hand.day), now):
            self.run_maintenance()
            with pytest.raises(RequestError, match="sealed"):
                self.board.write(self._void_stored_hand, game, hand)
            self.record_event("void refused in a sealed month")
        else:
            self.record_event("void of an open hand", hand.is_open(now))
            self.record_event(
                "void of a Champ's hand", model.find_high_scorers(hand.day)[:1] == [hand.player]
            )
            self.record_event(
                "void of a free hand's win",
                any(other_hand.earned_by is hand for other_hand in model.hands),
            )
            self.board.write(self._void_stored_hand, game, hand)
            model.void_hand(hand)
        self.assert_matches_model([game], hand.player, hand.day)

    def _void_stored_hand(self, db, game, hand):
        query = (
            select(Hand)
            .join(Month)
            .where(Month.game == game, Month.first_day == get_month_start(hand.day))
        )
        query = query.where(
            Hand.player_id == self.player_ids[hand.player], Hand.day == hand.day.day
        )
        stored_hand = db.scalars(query.where(Hand.number == hand.number)).one()
        void_hand(db, self.board.installation, stored_hand, "Played with a solver.")

    # The players

    async def log_in(self, player, telnet=None):
        """Start a call, on a random transport if `telnet` is None.

        Any existing call of `player` is superseded, and must have its next move rejected.
        """
        previous_call = self.calls.get(player)
        displayed_hand = self.displayed_hands.pop(player, None)
        if telnet is None:
            telnet = self.rng.random() < TELNET_PROBABILITY
        if telnet:
            server = next(self._servers)
            self.calls[player] = TelnetCallDriver(
                self.board, player, server, await server.log_in(player)
            )
        else:
            self.calls[player] = DirectCallDriver(self.board, player)
        if previous_call:
            moves = displayed_hand.hand.game_state.list_moves() if displayed_hand else []
            await previous_call.assert_superseded(moves[0] if moves else None)
            self.record_event(f"{previous_call.transport_name} call superseded in a hand", moves)
            self.assert_matches_model(player=player)

    async def leave_hand(self, player, disconnect):
        call = self.calls[player]
        displayed_hand = self.displayed_hands.pop(player, None)
        if disconnect:
            await self.calls.pop(player).close()
            self.record_event(f"{call.transport_name} disconnect in a hand", displayed_hand)
        elif displayed_hand:
            await call.leave_hand()
        self.assert_matches_model(player=player)

    async def request_hand(self, player, game, day=None):
        """Request a hand for `day`, or from the Main Menu if None. Return whether one is shown."""
        model = self.models[game]
        call = self.calls[player]
        rejection = (
            model.get_calendar_rejection(player, day) if day else model.get_menu_rejection(player)
        )
        if hand := model.find_open_hand(player):
            await call.take_hand(game, day, hand)
            self.record_event(
                "resume before the last move's time", self.board.clock() < hand.moved_at
            )
            self._display_hand(game, hand)
            self.record_event(f"{call.transport_name} resume", hand.moves)
        elif rejection:
            await call.assert_hand_rejected(game, day, rejection)
            self.record_event(f"refused: {rejection}")
        else:
            deal_day = day or model.get_menu_day(player)
            self.record_event(
                "another day's free hand from the menu", not day and deal_day != self.today
            )
            await self._deal_hand(game, player, deal_day, partial(call.take_hand, game, day))
        self.assert_matches_model([game], player, day)
        return player in self.displayed_hands

    async def request_next_hand(self, game, previous_hand):
        """Request a hand from the result screen of `previous_hand`. Return whether one is dealt."""
        model = self.models[game]
        call = self.calls[previous_hand.player]
        if rejection := model.get_next_hand_rejection(previous_hand):
            await call.assert_next_hand_rejected(game, previous_hand, rejection)
        else:
            is_calendar_blocked = previous_hand.day != self.today and model.get_calendar_rejection(
                previous_hand.player, previous_hand.day
            )
            self.record_event("free hand while the calendar is blocked", is_calendar_blocked)
            await self._deal_hand(
                game,
                previous_hand.player,
                previous_hand.day,
                partial(call.take_next_hand, game, previous_hand),
            )
        self.assert_matches_model([game], previous_hand.player, previous_hand.day)
        return not rejection

    async def _deal_hand(self, game, player, day, take_hand):
        model = self.models[game]
        hand = model.build_next_hand(player, day)
        cards = select_deal(game, day, hand.number).cards
        model.start_stopwatch(hand)
        if game == TROVE:
            model.deal_hand(hand, reference_games.ReferenceTreasureTrove(cards))
        else:
            model.deal_hand(hand, reference_games.ReferenceTripleTake(cards, hand.moved_at))
        await take_hand(hand)
        self._display_hand(game, hand)
        if day < self.today:
            kind = "make-up"
        elif day > self.today:
            kind = "play-ahead"
        else:
            kind = "today"
        self.record_event(f"{game} {kind}")
        self.record_event(f"{self.calls[player].transport_name} {kind}")
        self.record_event(f"{game} free hand", hand.earned_by)
        self.record_event(
            "free hand won by a free hand", hand.earned_by and hand.earned_by.earned_by
        )
        self.record_event("leap day", (day.month, day.day) == (2, 29))

    def _display_hand(self, game, hand):
        self.displayed_hands[hand.player] = GameHand(game, hand)

    async def play_moves(self, player, move_count=None, choose_move=None):
        """Play up to `move_count` moves of the best line, or as selected by `choose_move(moves)`.

        Return False if the displayed hand is no longer open.
        """
        game, hand = self.displayed_hands[player]
        call = self.calls[player]
        self.board.clock.advance_time(milliseconds=self.rng.randint(1, MAX_PAUSE_MS))
        now = self.board.clock()
        best_line = select_deal(game, hand.day, hand.number).solution.line
        if not hand.is_open(now):
            if moves := hand.game_state.list_moves():
                await call.assert_move_rejected(moves[0])
                self.record_event(
                    "move refused: void" if hand.is_void else "move refused: month closed"
                )
                del self.displayed_hands[player]
            await self.leave_hand(player, disconnect=not moves)
            return False
        played_move_count = len(hand.moves)
        if hand.moves == best_line[:played_move_count] and not choose_move:
            for move in best_line[played_move_count:][:move_count]:
                hand.play_move(move, self.board.clock)
        else:
            for _ in range(move_count or 12):
                if not hand.game_state.over and (moves := hand.game_state.list_moves()):
                    hand.play_move((choose_move or self.rng.choice)(moves), self.board.clock)
        await call.play_moves(list(hand.moves[played_move_count:]), hand)
        self.record_event(
            "move in the hour after the month",
            get_month_start(hand.day) < get_month_start(self.today),
        )
        if game == TRIPLES and hand.game_state.changed_at == hand.moved_at != now:
            direction = "back" if now < hand.moved_at else "ahead"
            self.record_event(f"{call.transport_name} triple after a step {direction}")
        self.record_event("score below zero", getattr(hand.game_state, "score", 0) < 0)
        self.assert_matches_model([game], player, hand.day)
        return True

    async def finish_hand(self, player):
        """Show the result of the displayed hand, resigning if necessary. Return its `GameHand`."""
        game, hand = self.displayed_hands.pop(player)
        hand.is_resigned = not hand.game_state.over
        standing = self.models[game].compute_standings(get_month_start(hand.day)).get(player)
        await self.calls[player].finish_hand(hand.is_resigned, standing.total if standing else 0)
        self.assert_matches_model([game], player, hand.day)
        return GameHand(game, hand)
