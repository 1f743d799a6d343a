"""The sysop's reports on played hands, including indicators of unfair play.

Every indicator also has legitimate causes, so these reports apply no penalty.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from itertools import pairwise
from math import sqrt
from statistics import fmean
from typing import Any, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased, defer

from doorserver.accounts.addresses import compute_rate_limit_key
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import Call, Hand, Month, Player, StoredDeal
from doorserver.games.catalogue import AnyGame
from doorserver.kit import Move
from doorserver.services.installation import Installation
from doorserver.tournament.deals.storage import to_deal
from doorserver.tournament.play.moves import decode_moves
from doorserver.utils.errors import RequestError

# With fewer moves, an anomaly could be chance or type-ahead.
MIN_SCORING_MOVE_COUNT = 15
MIN_MOVE_COUNT = 20
# The shortest plausible mean time per scoring move over a hand. Drawing cards is not counted,
# because a human can repeat that key quickly.
MIN_SCORING_INTERVAL_MS = 1000
# The lowest plausible coefficient of variation of move intervals. Humans pause; scripts do not.
MIN_INTERVAL_VARIATION = 0.15
# An address with more players than this is probably a proxy, a campus or another BBS.
MAX_HOUSEHOLD_SIZE = 8
_FETCH_BATCH_SIZE = 1000


class HandFilter(NamedTuple):
    """Criteria for `list_hands`. A field that is None matches every hand."""

    player_id: int | None = None
    game: str | None = None
    first_day: date | None = None
    day: int | None = None


def list_hands(
    db: Session, now: datetime, hand_filter: HandFilter, limit: int
) -> list[dict[str, Any]]:
    """Return up to `limit` matching hands, newest first, without their cards, moves or par."""
    columns = (Hand.player_id, Month.game, Month.first_day, Hand.day)
    conditions = [
        column == value for column, value in zip(columns, hand_filter, strict=True) if value
    ]
    query = select(Hand, Month, Player.handle).select_from(Hand).join(Month).join(Player)
    query = (
        query.where(*conditions).options(defer(Hand.moves)).order_by(Hand.id.desc()).limit(limit)
    )
    return [
        _build_hand_summary(hand, month, handle, now) for hand, month, handle in db.execute(query)
    ]


def get_hand(db: Session, hand_id: int) -> Hand:
    """Return the hand with `hand_id`, or raise `RequestError` naming the nearest ID."""
    if hand := db.get(Hand, hand_id):
        return hand
    previous_id = db.scalar(select(func.max(Hand.id)).where(Hand.id < hand_id))
    next_id = db.scalar(select(func.min(Hand.id)).where(Hand.id > hand_id))
    nearest_id = min(
        filter(None, (previous_id, next_id)),
        key=lambda other_id: abs(other_id - hand_id),
        default=0,
    )
    hint = f"The nearest is {nearest_id}; `doorserver hand list` gives their IDs."
    raise RequestError(
        f"There is no hand {hand_id}. {hint if nearest_id else 'None has been dealt.'}"
    )


def summarize_hand(db: Session, now: datetime, hand: Hand) -> dict[str, Any]:
    month = db.get_one(Month, hand.month_id)
    player = db.get_one(Player, hand.player_id)
    return _build_hand_summary(hand, month, player.handle, now)


def inspect_hand(db: Session, now: datetime, hand: Hand) -> dict[str, Any]:
    """Return the hand's summary with its cards, par and moves.

    `db` must be a write session: in an unsealed month other players may still get this deal, so
    the access is audited.
    """
    month = db.get_one(Month, hand.month_id)
    deal = db.get_one(StoredDeal, (month.id, hand.day, hand.number))
    if not month.is_published:
        audit_detail = f"#{hand.id}, {month.game} {month.get_date(hand.day)} hand {hand.number}"
        record_audit_entry(db, now, "hand show", audit_detail, hand.player_id)
    return summarize_hand(db, now, hand) | {
        "finished": hand.finished_at,
        "made": hand.made,
        "par": deal.par,
        "proved": deal.proved,
        "cards": deal.cards.split(),
        "moves": [
            {"move": move.text, "milliseconds": move.elapsed} for move in decode_moves(hand.moves)
        ],
    }


def find_shared_addresses(db: Session, months: Sequence[Month]) -> list[dict[str, Any]]:
    """Return the addresses that several players called from during `months` or signed up from."""
    start = min(month.get_day_start(1) for month in months)
    end = max(month.closes_at for month in months)
    call_addresses = select(Call.address, Call.player_id).where(
        Call.address.is_not(None),
        Call.started_at < end,
        func.coalesce(Call.ended_at, Call.started_at) >= start,
    )
    active_player_ids = select(Hand.player_id).where(
        Hand.month_id.in_([month.id for month in months])
    )
    signup_addresses = select(Player.joined_from, Player.id).where(
        Player.joined_from.is_not(None), Player.id.in_(active_player_ids)
    )
    player_ids_by_address: defaultdict[str | None, set[int]] = defaultdict(set)
    for address, player_id in db.execute(call_addresses.distinct()):
        player_ids_by_address[compute_rate_limit_key(address, ())].add(player_id)
    for address_key, player_id in db.execute(signup_addresses):
        player_ids_by_address[address_key].add(player_id)
    handles = dict(db.execute(select(Player.id, Player.handle)).all())
    rows = [
        {
            "address": address_key,
            "players": sorted((handles[player_id] for player_id in player_ids), key=str.casefold),
            "followed": _count_repeated_deals(db, months, player_ids, handles)
            if len(player_ids) <= MAX_HOUSEHOLD_SIZE
            else [],
        }
        for address_key, player_ids in player_ids_by_address.items()
        if len(player_ids) > 1
    ]
    return sorted(rows, key=lambda row: str(row["address"]))


def find_timing_anomalies(
    db: Session, installation: Installation, month: Month
) -> list[dict[str, Any]]:
    """Return the month's non-void hands whose moves are too fast or too regular for a human."""
    tournament = installation.tournaments.get(month.game)
    query = (
        select(Hand, Player.handle)
        .join(Player)
        .where(Hand.month_id == month.id, Hand.void_reason.is_(None), Hand.points > 0)
        .order_by(Hand.player_id, Hand.id)
        .execution_options(yield_per=_FETCH_BATCH_SIZE)
    )
    rows = []
    for hand, handle in db.execute(query):
        moves = decode_moves(hand.moves)
        anomalies = [
            _detect_fast_scoring(db, tournament.game, month, hand, moves) if tournament else None,
            _detect_uniform_timing(moves),
        ]
        signs = [anomaly for anomaly in anomalies if anomaly]
        if signs:
            rows.append(
                _build_hand_identity(hand, month, handle) | {"points": hand.points, "signs": signs}
            )
    return rows


def _build_hand_identity(hand: Hand, month: Month, handle: str) -> dict[str, Any]:
    """Return the leading columns that all hand reports share."""
    return {"id": hand.id, "player": handle, "game": month.game, "date": month.get_date(hand.day)}


def _build_hand_summary(hand: Hand, month: Month, handle: str, now: datetime) -> dict[str, Any]:
    if hand.void_reason is not None:
        state = "void"
    elif hand.finished_at is None and now < month.closes_at:
        state = "open"
    else:
        state = "won" if hand.won else "finished"
    return _build_hand_identity(hand, month, handle) | {
        "number": hand.number,
        "free": hand.earned_by is not None,
        "points": hand.points,
        "state": state,
        "dealt": hand.dealt_at,
        "void_reason": hand.void_reason,
    }


def _count_repeated_deals(
    db: Session, months: Sequence[Month], player_ids: set[int], handles: dict[int, str]
) -> list[dict[str, Any]]:
    """Count, for each pair of `player_ids`, the deals that one played after the other.

    Also count those in which the later player scored more, which suggests that the earlier
    account was used to preview the deal.
    """
    earlier_hand = aliased(Hand)
    later_hand = aliased(Hand)
    same_deal = (
        (later_hand.month_id == earlier_hand.month_id)
        & (later_hand.day == earlier_hand.day)
        & (later_hand.number == earlier_hand.number)
    )
    query = (
        select(
            later_hand.player_id,
            earlier_hand.player_id,
            func.count(),
            func.count().filter(later_hand.points > earlier_hand.points),
        )
        .join_from(
            earlier_hand, later_hand, same_deal & (later_hand.dealt_at > earlier_hand.dealt_at)
        )
        .where(earlier_hand.month_id.in_([month.id for month in months]))
        .where(earlier_hand.player_id.in_(player_ids), later_hand.player_id.in_(player_ids))
        .group_by(later_hand.player_id, earlier_hand.player_id)
        .order_by(later_hand.player_id, earlier_hand.player_id)
    )
    return [
        {
            "player": handles[later_id],
            "after": handles[earlier_id],
            "deals": deal_count,
            "did_better": better_count,
        }
        for later_id, earlier_id, deal_count, better_count in db.execute(query)
    ]


def _detect_fast_scoring(
    db: Session, game: AnyGame, month: Month, hand: Hand, moves: list[Move]
) -> str | None:
    """Describe the hand's scoring rate if it is implausibly fast. Otherwise return None.

    Timing starts at the first move, so running a solver before that does not lower the rate.
    """
    if len(moves) < MIN_SCORING_MOVE_COUNT:
        return None
    duration_ms = moves[-1].elapsed - moves[0].elapsed
    if duration_ms >= MIN_SCORING_INTERVAL_MS * len(moves):
        return None  # slow even if every move scored, so most hands need no replay
    deal = to_deal(month, db.get_one(StoredDeal, (month.id, hand.day, hand.number)))
    state = game.rules.start(deal)
    scoring_move_count = 0
    for move in moves:
        previous_points = state.points
        state = game.rules.play(state, move)
        if state.points > previous_points:
            scoring_move_count += 1
    if (
        scoring_move_count < MIN_SCORING_MOVE_COUNT
        or duration_ms >= MIN_SCORING_INTERVAL_MS * scoring_move_count
    ):
        return None
    return f"{scoring_move_count} scoring moves in {duration_ms / 1000:.1f} s"


def _detect_uniform_timing(moves: list[Move]) -> str | None:
    """Describe the intervals between `moves` if they are too regular. Otherwise return None."""
    if len(moves) < MIN_MOVE_COUNT:
        return None
    intervals_ms = [after.elapsed - before.elapsed for before, after in pairwise(moves)]
    mean_ms = fmean(intervals_ms)
    standard_deviation = sqrt(fmean([(interval - mean_ms) ** 2 for interval in intervals_ms]))
    if standard_deviation >= MIN_INTERVAL_VARIATION * mean_ms:
        return None
    return f"{len(moves)} moves evenly {mean_ms / 1000:.1f} s apart"
