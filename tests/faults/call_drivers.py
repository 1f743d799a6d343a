"""Two call drivers with one interface. Each method asserts the result that the model expects.

`TelnetCallDriver` uses a socket and the screens. `DirectCallDriver` calls the functions that those
screens call, as a door in another process would, and is fast enough to simulate months of play.
"""

import re

import pytest
from sqlalchemy import select

from doorserver.db.models import Hand
from doorserver.tournament.play.hands import CallSupersededError, DayChoice, StopwatchRegistry
from doorserver.tournament.play.moves import store_hand_updates
from doorserver.utils.errors import RequestError
from tests.faults.reference_model import HANDS_PER_DAY
from tests.support.board import TRIPLES, TROVE, encode_trove_moves, wait_until


class DirectCallDriver:
    transport_name = "direct"

    def __init__(self, board, player):
        self._board = board
        self._player_call = board.begin_call(player)
        self._stopwatches = StopwatchRegistry(board.clock)
        self._stopwatches.monotonic_clock = board.clock.get_monotonic_seconds

    async def take_hand(self, game, day, hand):
        """Request a hand for `day` as the calendar does, or as the Main Menu does if it is None."""
        self._take_and_verify_hand(game, day and DayChoice(day), hand)

    async def assert_hand_rejected(self, game, day, reason):
        with pytest.raises(RequestError, match=reason):
            self._take_and_verify_hand(game, day and DayChoice(day), None)

    async def take_next_hand(self, game, previous_hand, hand):
        self._take_and_verify_hand(game, DayChoice(previous_hand.day, previous_hand.number), hand)

    async def assert_next_hand_rejected(self, game, previous_hand, reason):
        with pytest.raises(RequestError, match=reason):
            self._take_and_verify_hand(
                game, DayChoice(previous_hand.day, previous_hand.number), None
            )

    async def play_moves(self, moves, hand):
        assert self._store_moves(moves)
        assert (self._hand.state.points, self._hand.state.over) == (
            hand.game_state.points,
            hand.game_state.over,
        )

    async def assert_move_rejected(self, move):
        assert not self._store_moves([move])

    async def finish_hand(self, resign, expected_total):
        if resign:
            self._board.end_hand(self._hand)
        await self.leave_hand()

    async def leave_hand(self):
        self._board.leave_hand(self._hand)

    async def close(self):
        """Do nothing, like a door process that is killed."""

    async def assert_superseded(self, move):
        if move:
            await self.assert_move_rejected(move)
        with pytest.raises(CallSupersededError):
            self._take_and_verify_hand(TROVE, None, None)

    def _take_and_verify_hand(self, game, day_choice, hand):
        dealt_hand = self._board.take_chosen_hand(
            self._player_call, game, day_choice, self._stopwatches
        )
        assert hand, "A hand was dealt, but the model expected a rejection."
        assert (dealt_hand.month.get_date(dealt_hand.day), dealt_hand.number) == (
            hand.day,
            hand.number,
        )
        assert (dealt_hand.move_count, dealt_hand.state.points) == (
            len(hand.moves),
            hand.game_state.points,
        )
        self._hand = dealt_hand
        self._stopwatch = self._stopwatches.get_or_create(dealt_hand)

    def _store_moves(self, moves):
        board = self._board
        hand = self._hand
        with board.installation.database.begin_transaction(
            [self._player_call.player_id]
        ) as connection:
            for move in moves:
                prepared_move = hand.prepare_move(move, board.clock(), self._stopwatch())
                if prepared_move is None or store_hand_updates(
                    connection, [prepared_move.update]
                ) != [True]:
                    return False
                hand.apply_move(prepared_move)
        return True


class TelnetCallDriver:
    transport_name = "telnet"

    def __init__(self, board, player, server, terminal):
        self._board = board
        self._player_id = board.ensure_player(player)
        self._terminal = terminal
        self._keys_to_lobby = ""  # from the current screen

    async def take_hand(self, game, day, hand):
        await self._request_hand(game, day)
        await self._expect_hand_screen(game, hand)

    async def assert_hand_rejected(self, game, day, reason):
        await self._request_hand(game, day)
        await self._terminal.expect_text(reason, "Legend" if day else "Main Menu")
        if day:
            # The calendar shows the reason before it reads Enter. If that key stayed queued, it
            # could start a hand after a later step removes the restriction.
            await self._terminal.type_and_expect("q", "Main Menu")
        self._keys_to_lobby = "q"

    async def take_next_hand(self, game, previous_hand, hand):
        self._terminal.type_keys("n")
        await self._expect_hand_screen(game, hand)

    async def assert_next_hand_rejected(self, game, previous_hand, reason):
        assert "next:" not in self._terminal.text

    async def play_moves(self, moves, hand):
        previous_move_count = self._board.read(self._count_stored_moves)
        self._type_moves(moves)
        # A draw has no distinctive text on the screen, and the clock must not advance until it is
        # stored.
        try:
            await wait_until(
                lambda: (
                    self._board.read(self._count_stored_moves) == previous_move_count + len(moves)
                )
            )
        except TimeoutError:
            raise AssertionError(f"{moves} were not stored:\n{self._terminal.text}") from None
        if not hand.game_state.over:
            await self._terminal.expect_text(_format_score(hand))

    async def assert_move_rejected(self, move):
        self._type_moves([move])
        await self._terminal.expect_text("Main Menu", "Score Menu")
        self._keys_to_lobby = "q"

    async def finish_hand(self, resign, expected_total):
        keys = {TROVE: "dy", TRIPLES: "ny"}[self._game] if resign else "x"
        await self._terminal.type_and_expect(keys, "Where you stand", "Score Menu")
        # Simulated days pass faster than cached queries expire, so the screen must refresh without
        # a key press.
        total_pattern = re.compile(rf"Month, with bonuses +{expected_total:,}[ │]")
        await self._terminal.wait_until(
            lambda: total_pattern.search(self._terminal.text), f"a total of {expected_total}"
        )
        self._keys_to_lobby = "qqq"

    async def leave_hand(self):
        await self._terminal.type_and_expect(
            {TROVE: "q", TRIPLES: "\x1bq"}[self._game], "Hall of fame"
        )
        self._keys_to_lobby = "qq"

    async def close(self):
        await self._terminal.close()

    async def assert_superseded(self, move):
        if move:
            self._type_moves([move])
        await self._terminal.expect_disconnect()
        assert b"logged in somewhere else" in self._terminal.received
        await self.close()

    async def _request_hand(self, game, day):
        await self._terminal.type_and_expect(self._keys_to_lobby, "LOBBY")
        self._terminal.type_keys(
            {TROVE: "1", TRIPLES: "2"}[game] + (f"c{day:%d}\r" if day else "p")
        )

    async def _expect_hand_screen(self, game, hand):
        free_hand_number = hand.number - HANDS_PER_DAY
        hand_name = (
            f"Free hand {free_hand_number}"
            if free_hand_number > 0
            else f"Hand {hand.number} of {HANDS_PER_DAY}"
        )
        await self._terminal.expect_text(
            f"{hand.day.day} {hand.day:%b} · {hand_name}", _format_score(hand), "redraw"
        )
        self._game = game
        self._typed_moves = []

    def _type_moves(self, moves):
        if self._game == TROVE:
            keys = encode_trove_moves(self._typed_moves + moves).removeprefix(
                encode_trove_moves(self._typed_moves)
            )
        else:
            keys = "".join("o" if move == "over" else move for move in moves)
        self._typed_moves += moves
        self._terminal.type_keys(keys)

    def _count_stored_moves(self, db):
        return sum(db.scalars(select(Hand.move_count).where(Hand.player_id == self._player_id)))


def _format_score(hand):
    """Return the score as the screen shows it. Triple Take's running score may be negative."""
    return f"Score {getattr(hand.game_state, 'score', hand.game_state.points):,}\n"
