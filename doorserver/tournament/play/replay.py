"""Replays of finished hands and best lines, and handling of hands that no longer replay.

A hand can stop replaying when its game's rules change.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.db.audit import record_audit_entry
from doorserver.db.models import AuditEntry, Hand, Month, Player, StoredDeal
from doorserver.kit import Deal, Move, Rules, Solution, Solver
from doorserver.tournament.deals.storage import to_deal, to_solution
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.hand_info import HandInfo
from doorserver.tournament.play.hands import (
    PlayerCall,
    UnreplayableHandError,
    check_call_is_current,
    replay_hand,
)
from doorserver.tournament.play.moves import decode_moves
from doorserver.tournament.standings.deal_results import (
    DealHiddenError,
    DealKey,
    authorize_deal_access,
    find_finished_hand,
)
from doorserver.utils.errors import RequestError

UNREPLAYABLE_AUDIT_ACTION = "hand set aside"
# How long the sysop's warnings include a hand that was closed as unreplayable.
UNREPLAYABLE_WARNING_DAYS = 7

log = logging.getLogger(__name__)


class Replay(NamedTuple):
    player: str | None  # None for the best line
    moves: tuple[Move, ...]
    states: tuple[Any, ...]  # before each move, and after the last
    solution: Solution | None  # None without a solver; its line is empty while hidden


class ParLoss(NamedTuple):
    """The first point of a hand after which par could not be made."""

    move_index: int  # equals the move count if the player stopped short of par
    best_move: str | None  # a move that would have kept par, or None if stopping would have
    best_remaining: int  # the best result achievable afterwards
    is_proved: bool  # False if the search hit its limit, so par may have been lost later


def build_replay(
    rules: Rules[Any],
    deal: Deal,
    player: str | None,
    moves: Sequence[Move],
    solution: Solution | None,
) -> Replay:
    """Compute the states of `moves` on `deal`. Raise `DealHiddenError` if `rules` fail."""
    try:
        return Replay(player, tuple(moves), rules.states(deal, moves), solution)
    except Exception as error:  # a game's code may raise anything
        raise DealHiddenError(
            "The game has changed since, so that play cannot be shown."
        ) from error


def build_best_line_replay(rules: Rules[Any], deal: Deal, solution: Solution) -> Replay:
    return build_replay(rules, deal, None, [Move(text) for text in solution.line], solution)


def read_replay(
    db: Session, tournament: Tournament, key: DealKey, viewer_id: int, player_id: int | None
) -> Replay:
    """Return the replay of `player_id`'s hand, or of the best line if that is None.

    Raise `DealHiddenError` if it does not exist or `viewer_id` may not see it.
    """
    month, stored_deal, can_view_replays = authorize_deal_access(db, tournament, key, viewer_id)
    if player_id != viewer_id and not can_view_replays:
        raise DealHiddenError(
            f"Best lines and other players' hands show once {month.first_day:%B} is sealed."
        )
    rules = tournament.game.rules
    deal = to_deal(month, stored_deal)
    solution = to_solution(stored_deal)
    if player_id is None and solution:
        return build_best_line_replay(rules, deal, solution)
    if not (player_id and (hand := find_finished_hand(db, key, player_id))):
        raise DealHiddenError("This deal has no such hand to review.")
    if solution and not can_view_replays:
        solution = solution._replace(line=())
    return build_replay(
        rules, deal, db.get_one(Player, player_id).handle, decode_moves(hand.moves), solution
    )


def find_par_loss(solver: Solver[Any], replay: Replay, par: int) -> ParLoss | None:
    """Find the move after which `par` became unreachable. Return None if the hand made par.

    The achievable result never increases during a hand, so bisection applies. Each step runs
    the solver, so call this in a worker process.
    """
    states = replay.states
    move_texts = [move.text for move in replay.moves]
    made = solver.measure(states[-1])
    if made >= par:
        return None
    # Invariant: `line` makes par from state `low`, and par is unreachable from state `high`.
    # The index `len(states)` represents the decision to stop.
    stop_solution = Solution(made, True, ())
    low = 0
    line = solver.solve(states[0]).line
    high = len(states)
    high_solution = stop_solution
    while True:
        # Moves along `line` keep par, even if a truncated search reported otherwise.
        while line and low < len(move_texts) and move_texts[low] == line[0]:
            low += 1
            line = line[1:]
        if high <= low:
            high = len(states)
            high_solution = stop_solution
        if high == low + 1:
            return ParLoss(low, line[0] if line else None, high_solution.par, high_solution.proved)
        middle = (low + high) // 2
        solution = solver.solve(states[middle])
        if solution.par >= par:
            low = middle
            line = solution.line
        else:
            high = middle
            high_solution = solution


def close_unreplayable_hand(
    db: Session, call: PlayerCall, hand_id: int, now: datetime, reason: str
) -> str:
    """Finish hand `hand_id` at its stored score, and return the message for its player.

    A hand with no moves stays open: otherwise a game that cannot start would consume every deal.
    """
    check_call_is_current(db, call)
    if (hand := db.get(Hand, hand_id)) is None:
        raise RequestError("That hand is no longer open.")
    month = db.get_one(Month, hand.month_id)
    detail = f"hand {hand.id} of {month.game} {month.label} does not replay: {reason}"
    if not hand.move_count:
        log.error("Cannot start a hand: %s", detail)
        return "The game cannot start this hand. It will wait for you: tell the sysop."
    if hand.finished_at is None:
        hand.finished_at = min(now, month.closes_at)
        record_audit_entry(db, now, UNREPLAYABLE_AUDIT_ACTION, detail, call.player_id)
        log.warning("Closed a hand at its stored score: %s", detail)
    return f"Your hand cannot be resumed. Its {hand.points:,} points count, and you can play on."


def read_closed_unreplayable_hand_ids(db: Session) -> set[int]:
    """Parse the hand ids from the audit log, where each detail has the form `hand ID ...`."""
    details = db.scalars(
        select(AuditEntry.detail).where(AuditEntry.action == UNREPLAYABLE_AUDIT_ACTION)
    )
    return {int(detail.split()[1]) for detail in details}


def iter_closed_hand_warnings(db: Session, now: datetime) -> Iterator[str]:
    is_recent = AuditEntry.created_at.between(now - timedelta(days=UNREPLAYABLE_WARNING_DAYS), now)
    if count := db.scalar(
        select(func.count()).where(AuditEntry.action == UNREPLAYABLE_AUDIT_ACTION, is_recent)
    ):
        yield (
            f"Hands set aside in the last {UNREPLAYABLE_WARNING_DAYS} days, as they no longer"
            f" replay: {count:,}. Each counts at its stored score. `doorserver audit` lists them."
        )


def iter_unreplayable_hand_warnings(
    db: Session, tournaments: Mapping[str, Tournament]
) -> Iterator[str]:
    """Replay every open hand, and yield one warning per game in which any fails."""
    open_hands_query = (
        select(Hand, Month, StoredDeal, Player.handle)
        .join(Month, Month.id == Hand.month_id)
        .join(Player, Player.id == Hand.player_id)
        .where(*(getattr(StoredDeal, name) == getattr(Hand, name) for name in DealKey._fields))
        .where(Hand.finished_at.is_(None), Month.reset_at.is_(None))
        .order_by(Hand.id)
    )
    for code, tournament in tournaments.items():
        failures = []
        for hand, month, deal, handle in db.execute(open_hands_query.where(Month.game == code)):
            try:
                replay_hand(tournament.game, to_deal(month, deal), HandInfo.from_row(hand))
            except UnreplayableHandError as error:
                failures.append(f"{handle}'s, number {hand.id} ({error})")
        if failures:
            yield (
                f"Open hands of {tournament.game.name} that no longer replay: {len(failures):,}."
                f" The first is {failures[0]}. Unless the game is put back as it was, each will be"
                " set aside at its stored score when its player returns. One with no move yet is"
                " left open, until `doorserver hand void` strikes it."
            )
