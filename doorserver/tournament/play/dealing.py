"""The guarded statement that deals hands.

The calendar's rules are applied in memory. The statement then inserts a hand only if the call is
current and the stored calendar still matches the one from which the hand was chosen.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple, Self

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Insert,
    Select,
    and_,
    case,
    exists,
    false,
    func,
    insert,
    literal,
    select,
    type_coerce,
)

from doorserver.db.json_rows import JsonRowsAggregate, JsonRowsStatement, build_json_rows_subquery
from doorserver.db.models import DayScore, Disqualification, Hand, Month, Player, Registration
from doorserver.db.models.base import to_epoch_ms
from doorserver.tournament.play.calendar import Calendar
from doorserver.tournament.play.moves import refresh_totals
from doorserver.tournament.standings.score_changes import ScoreKey

# Larger than any hand number, so that each hand of a month adds a distinct value to a checksum.
_CHECKSUM_DAY_FACTOR = 1000


class NewHand(NamedTuple):
    """A pending write of a new hand. The fields up to `win_count` are the statement's input."""

    call_id: int
    month_id: int
    player_id: int
    day: int
    number: int
    earned_by: int | None
    dealt_at: int  # in Unix milliseconds; a later time is stored if the clock was set back
    boot_id: str | None
    dealt_monotonic_ms: int | None
    # The expected state of the player's calendar.
    is_registered: bool
    hand_count: int
    open_count: int
    void_checksum: int
    win_count: int
    score_key: ScoreKey | None  # set if the hand gives the player a total for its day

    @classmethod
    def from_calendar(
        cls, calendar: Calendar, player_id: int, call_id: int, day: int, now: datetime
    ) -> Self:
        """Build the write of the next hand of `day`, which must have one."""
        month_id = calendar.month.id
        next_hand = calendar.find_next_hand(day)
        assert next_hand
        number, earned_by = next_hand
        hand_count = open_count = void_checksum = win_count = 0
        for hand in chain.from_iterable(calendar.hands_by_day.values()):
            hand_count += 1
            open_count += hand.finished_at is None
            win_count += hand.won
            if hand.void_reason is not None:
                void_checksum += hand.day * _CHECKSUM_DAY_FACTOR + hand.number
        has_total = any(hand.void_reason is None for hand in calendar.hands_by_day.get(day, ()))
        score_key = ScoreKey(month_id, player_id, day, calendar.today, number)
        return cls(
            call_id=call_id,
            month_id=month_id,
            player_id=player_id,
            day=day,
            number=number,
            earned_by=earned_by,
            dealt_at=to_epoch_ms(now) or 0,
            boot_id=None,
            dealt_monotonic_ms=None,
            is_registered=bool(calendar.is_registered),
            hand_count=hand_count,
            open_count=open_count,
            void_checksum=void_checksum,
            win_count=win_count,
            score_key=None if has_total else score_key,
        )


class InsertedHand(NamedTuple):
    id: int
    dealt_at: int  # in Unix milliseconds


def store_new_hands(
    connection: Connection, new_hands: Sequence[NewHand]
) -> list[InsertedHand | None]:
    """Insert `new_hands`, and return each one's row, or None for one that was rejected."""
    _INSERT_STATEMENT.execute(connection, new_hands)
    hands_by_call = {
        call_id: InsertedHand(hand_id, dealt_at)
        for call_id, hand_id, dealt_at in _ID_QUERY.fetch_rows(connection, new_hands)
        if hand_id is not None
    }
    if day_keys := {new_hand.score_key.day_key for new_hand in new_hands if new_hand.score_key}:
        refresh_totals(connection, day_keys)
    return [hands_by_call.get(new_hand.call_id) for new_hand in new_hands]


def _sum_where(condition: ColumnElement[bool], value: Any = 1) -> ColumnElement[int]:
    return func.coalesce(func.sum(case((condition, value))), 0)


def _build_statements(dialect: str) -> tuple[Insert, Select[Any]]:
    """Build the guarded INSERT for `NewHand` rows, and a query for their `InsertedHand`s."""
    column_types = dict.fromkeys(NewHand._fields[:-1], "int")
    column_types |= dict.fromkeys(("dealt_at", "dealt_monotonic_ms"), "bigint")
    column_types |= {"boot_id": "text", "is_registered": "boolean"}
    input_rows = build_json_rows_subquery(dialect, **column_types)
    inputs = input_rows.c
    is_call_current = exists().where(
        Player.id == inputs.player_id, Player.call_id == inputs.call_id
    )
    is_disqualified = (
        exists()
        .where(Disqualification.player_id == inputs.player_id)
        .where(Disqualification.first_day == Month.first_day)
        .correlate_except(Disqualification)
    )
    is_month_playable = exists().where(
        Month.id == inputs.month_id,
        Month.commitment.is_not(None),
        Month.sealed_at.is_(None),
        ~is_disqualified,
    )
    month_filters = (Hand.player_id == inputs.player_id, Hand.month_id == inputs.month_id)
    hand_checksum = Hand.day * _CHECKSUM_DAY_FACTOR + Hand.number
    do_hands_match = select(
        and_(
            func.count() == inputs.hand_count,
            _sum_where(Hand.finished_at.is_(None)) == inputs.open_count,
            _sum_where(Hand.void_reason.is_not(None), hand_checksum) == inputs.void_checksum,
            _sum_where(Hand.won.expression) == inputs.win_count,
        )
    ).where(*month_filters)
    copied_names = (
        "month_id",
        "player_id",
        "day",
        "number",
        "earned_by",
        "boot_id",
        "dealt_monotonic_ms",
    )
    values: dict[str, ColumnElement[Any]] = {name: inputs[name] for name in copied_names}
    # Ties go to the earlier score, so a hand is never dated before a score of its day.
    after_later_scores = select(func.max(type_coerce(DayScore.changed_at, BigInteger)) + 1).where(
        DayScore.month_id == inputs.month_id,
        DayScore.day == inputs.day,
        DayScore.changed_at > inputs.dealt_at,
    )
    values["dealt_at"] = func.coalesce(after_later_scores.scalar_subquery(), inputs.dealt_at)
    values |= dict.fromkeys(("points", "made", "move_count"), literal(0))
    values |= {"won": false(), "moves": literal("")}
    guarded_rows = select(*(value.label(name) for name, value in values.items())).where(
        is_call_current,
        is_month_playable,
        select(Registration.bbs).exists() == inputs.is_registered,
        do_hands_match.scalar_subquery(),
    )
    is_inserted_hand = and_(
        *month_filters,
        Hand.day == inputs.day,
        Hand.number == inputs.number,
        Hand.dealt_at >= inputs.dealt_at,
        Hand.dealt_monotonic_ms.is_not_distinct_from(inputs.dealt_monotonic_ms),
        Hand.move_count == 0,
        Hand.finished_at.is_(None),
    )
    hand_columns = (
        select(column).where(is_inserted_hand).scalar_subquery()
        for column in (Hand.id, Hand.dealt_at)
    )
    id_query = (
        select(JsonRowsAggregate(inputs.call_id, *hand_columns))
        .select_from(input_rows)
        .where(is_call_current)
    )
    return insert(Hand).from_select(list(values), guarded_rows), id_query


_INSERT_STATEMENT = JsonRowsStatement(lambda dialect: _build_statements(dialect)[0])
_ID_QUERY = JsonRowsStatement(lambda dialect: _build_statements(dialect)[1])
