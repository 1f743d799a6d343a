"""The state machine of a match, driven by actions with no database."""

from doorserver.db.match_log import Action
from doorserver.matches.match import (
    COUNTDOWN_SECONDS,
    READY_TIMEOUT_SECONDS,
    RECONNECT_TIMEOUT_SECONDS,
    ActionKind,
    MatchPhase,
)
from doorserver.matches.race import DIFFICULTIES, Claim, PickResult
from doorserver.matches.race_match import RaceMatch, encode_race_deal
from tests.support.matches import RACE_CARDS, RACE_SOLUTION, get_card_indexes

FIRST_CLAIM = Claim(get_card_indexes(RACE_SOLUTION[0]), 0).encode()


def apply_action(match, kind, player_id=None, text="", call_id=1, delay_seconds=0):
    time_ms = round((match.now + delay_seconds) * 1000)
    return match.apply_action(Action(kind, time_ms, player_id, call_id, text), f"P{player_id}")


def advance_time(match, seconds):
    apply_action(match, ActionKind.TICK, delay_seconds=seconds)


def open_match(player_count, ready_count=0, difficulty=None):
    """Return a match that players 1 to `player_count` have joined."""
    match = RaceMatch(1, difficulty)
    for player_id in range(1, player_count + 1):
        apply_action(match, ActionKind.JOIN, player_id)
    for player_id in range(1, ready_count + 1):
        apply_action(match, ActionKind.TOGGLE_READY, player_id)
    return match


def run_countdown(match):
    apply_action(match, ActionKind.DEAL, text=encode_race_deal(RACE_CARDS, 1))
    advance_time(match, COUNTDOWN_SECONDS)
    assert match.phase is MatchPhase.PLAYING
    return match


def list_spectator_ids(match):
    return [spectator.player_id for spectator in match.spectators]


def test_single_ready_player_does_not_start_match():
    match = open_match(1, ready_count=1)
    advance_time(match, 1000)
    assert match.phase is MatchPhase.WAITING


def test_ninth_attendee_is_spectator_until_seat_is_free():
    match = open_match(9)
    apply_action(match, ActionKind.TOGGLE_READY, 9)
    assert list_spectator_ids(match) == [9]
    apply_action(match, ActionKind.LEAVE, 1)
    apply_action(match, ActionKind.TOGGLE_READY, 9)
    assert (match.spectators, match.seats[-1].is_ready) == ([], True)


def test_unready_player_becomes_spectator_after_ready_timeout():
    match = open_match(3, ready_count=2)
    advance_time(match, READY_TIMEOUT_SECONDS - 1)
    assert match.phase is MatchPhase.WAITING
    advance_time(match, 1)
    assert (match.phase, list_spectator_ids(match)) == (MatchPhase.COUNTDOWN, [3])


def test_ready_timeout_and_countdown_are_cancelled_below_minimum_players():
    match = open_match(3, ready_count=2)
    apply_action(match, ActionKind.TOGGLE_READY, 2)
    assert match.next_update_time is None
    apply_action(match, ActionKind.TOGGLE_READY, 2)
    apply_action(match, ActionKind.LEAVE, 3)
    assert match.phase is MatchPhase.COUNTDOWN
    apply_action(match, ActionKind.LEAVE, 2)
    assert (match.phase, match.next_update_time) == (MatchPhase.WAITING, None)


def test_disconnected_ready_player_starts_no_round_and_loses_seat_after_timeout():
    match = open_match(2, ready_count=1)
    apply_action(match, ActionKind.DISCONNECT, 1)
    apply_action(match, ActionKind.TOGGLE_READY, 2)
    advance_time(match, RECONNECT_TIMEOUT_SECONDS - 1)
    assert (match.phase, len(match.seats)) == (MatchPhase.WAITING, 2)
    advance_time(match, 1)
    assert [seat.player_id for seat in match.seats] == [2]


def test_actions_of_superseded_call_are_ignored():
    match = run_countdown(open_match(2, ready_count=2))
    apply_action(match, ActionKind.JOIN, 1, call_id=2)
    for kind in (ActionKind.JOIN, ActionKind.PLAY, ActionKind.DISCONNECT, ActionKind.LEAVE):
        assert apply_action(match, kind, 1, FIRST_CLAIM, call_id=1) is None
    assert not match.seats[0].is_away
    assert apply_action(match, ActionKind.PLAY, 1, FIRST_CLAIM, call_id=2) is PickResult.TAKEN


def test_first_logged_deal_is_played():
    match = open_match(2, ready_count=2)
    apply_action(match, ActionKind.DEAL, text=encode_race_deal(RACE_CARDS, 1))
    apply_action(match, ActionKind.DEAL, text=encode_race_deal(RACE_CARDS[::-1], 1))
    advance_time(match, COUNTDOWN_SECONDS)
    assert apply_action(match, ActionKind.PLAY, 1, FIRST_CLAIM) is PickResult.TAKEN


def test_race_in_which_every_line_dropped_closes_with_no_result():
    match = run_countdown(open_match(2, ready_count=2))
    for player_id in (1, 2):
        apply_action(match, ActionKind.DISCONNECT, player_id)
    advance_time(match, RECONNECT_TIMEOUT_SECONDS)
    apply_action(match, ActionKind.JOIN, 1, call_id=2)
    assert (match.phase, match.results, match.attendees) == (MatchPhase.CLOSED, [], {})


def test_computer_pauses_during_disconnect_and_finishes_after_reconnect():
    match = run_countdown(open_match(1, difficulty=DIFFICULTIES[2]))
    apply_action(match, ActionKind.DISCONNECT, 1)
    apply_action(match, ActionKind.JOIN, 1, call_id=2, delay_seconds=RECONNECT_TIMEOUT_SECONDS - 1)
    assert match.race.takes == ()
    advance_time(match, 1800)
    assert (match.phase, match.results) == (MatchPhase.WAITING, [])
    assert match.race.is_over
    assert match.race.racers[0].triple_count > 20
