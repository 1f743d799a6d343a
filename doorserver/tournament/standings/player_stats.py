"""Derived statistics: player records, share text, the matchpoint skill table and teams."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import Double, Integer, bindparam, cast, func, select
from sqlalchemy.orm import Session

from doorserver.accounts.boards import HOME_TAG, list_boards
from doorserver.db.json_rows import JsonRowsAggregate
from doorserver.db.models import Board, Hand, Month, Player, StoredDeal
from doorserver.db.models.tournament import IS_COUNTED_HAND
from doorserver.db.month_base import MonthBase
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.tournament.standings.ranking import (
    ENTRY_HANDLE,
    ENTRY_NEGATED_SCORE,
    ENTRY_PLAYER_ID,
    MonthStandings,
    RankInfo,
    RankingEntry,
    read_day_leaders,
)

# Only a team's best players count, so that a board cannot win by size alone.
TEAM_SIZE = 5

_ONE_DAY = timedelta(days=1)


class PlayedHand(NamedTuple):
    month: MonthInfo
    day: int
    number: int
    points: int
    made: int  # in par's unit
    won: bool
    void_reason: str | None
    par: int | None
    proved: bool


class Streak(NamedTuple):
    current: int
    longest: int


class PlayerRecord(NamedTuple):
    """A player's finished hands of one game. Void hands are listed, but not in the statistics."""

    hands: list[PlayedHand]  # newest first
    counted_hand_count: int
    win_count: int
    win_streak: Streak
    day_streak: Streak
    champ_day_count: int
    par_ratio: float | None  # the sum of `made` over the sum of par; None without par


def read_player_record(
    db: Session, tournament: Tournament, player_id: int, now: datetime
) -> PlayerRecord:
    months_query = select(Month).where(Month.game == tournament.game.code)
    months = {month.id: MonthInfo.from_month(month) for month in db.scalars(months_query)}
    query = (
        select(Hand.month_id, Hand.day, Hand.number, Hand.points, Hand.made, Hand.won)
        .add_columns(Hand.void_reason, StoredDeal.par, StoredDeal.proved)
        .join(
            StoredDeal,
            (StoredDeal.month_id == Hand.month_id)
            & (StoredDeal.day == Hand.day)
            & (StoredDeal.number == Hand.number),
        )
        .where(Hand.player_id == player_id, Hand.month_id.in_(months))
        .where(Hand.finished_at.is_not(None))
        .order_by(Hand.id.desc())
    )
    hands = [
        PlayedHand(months[month_id], *columns)
        for month_id, *columns in db.connection().execute(query)
    ]
    counted_hands = [hand for hand in reversed(hands) if hand.void_reason is None]
    par_total = sum(hand.par or 0 for hand in counted_hands)
    made_total = sum(hand.made for hand in counted_hands if hand.par)
    today = now.astimezone(ZoneInfo(tournament.timezone)).date()
    played_dates = {hand.month.get_date(hand.day) for hand in counted_hands}
    champ_day_count = sum(
        champ.player_id == player_id and champ.date <= today
        for month in {hand.month for hand in counted_hands}
        for champ in read_day_leaders(db, month).values()
    )
    return PlayerRecord(
        hands=hands,
        counted_hand_count=len(counted_hands),
        win_count=sum(hand.won for hand in counted_hands),
        win_streak=_compute_streak(hand.won for hand in counted_hands),
        day_streak=_compute_day_streak(played_dates, today),
        champ_day_count=champ_day_count,
        par_ratio=made_total / par_total if par_total else None,
    )


def _compute_streak(outcomes: Iterable[bool]) -> Streak:
    run_lengths = [
        len(list(run)) if is_success else 0 for is_success, run in groupby(outcomes)
    ] or [0]
    return Streak(run_lengths[-1], max(run_lengths))


def _compute_day_streak(played_dates: set[date], today: date) -> Streak:
    """Compute streaks of played days. Made-up days count, and an unplayed `today` is ignored."""
    first_date = min(played_dates, default=today)
    last_date = today if today in played_dates else today - _ONE_DAY
    return _compute_streak(
        first_date + offset * _ONE_DAY in played_dates
        for offset in range((last_date - first_date).days + 1)
    )


def format_share_text(game_name: str, board_name: str, day: date, rank_info: RankInfo) -> str:
    """Format a player's day as one line to share.

    It has only public data from the day's standings: no cards, par or single hand's result.
    """
    result = format_count(rank_info.points, "point")
    if rank_info.player_count > 1:
        result += f", {format_ordinal(rank_info.rank)} of {rank_info.player_count:,}"
    return f"{game_name} at {board_name}, {day.day} {day:%B}: {result}."


class SkillRow(NamedTuple):
    rank: int  # 0 if the player has too few hands
    player_id: int
    player: str
    hand_count: int  # counts only deals that another player has also finished
    percent: float


_PERCENT_PER_HALF_MATCHPOINT = 50  # against one opponent
_MONTH_PARAM = bindparam("month", type_=Integer)
# Matchpoints are computed once per distinct score on a deal, not once per hand.
_score_counts = (
    select(Hand.day, Hand.number, Hand.points, func.count().label("tied_count"))
    .where(Hand.month_id == _MONTH_PARAM, IS_COUNTED_HAND)
    .where(Hand.day <= bindparam("today"), Hand.number <= bindparam("hands_per_day"))
    .group_by(Hand.day, Hand.number, Hand.points)
    .subquery()
)
_deal_columns = (_score_counts.c.day, _score_counts.c.number)
_cumulative_count = func.sum(_score_counts.c.tied_count).over(
    partition_by=_deal_columns, order_by=_score_counts.c.points
)
_matchpoints = select(
    *_deal_columns,
    _score_counts.c.points,
    cast(2 * _cumulative_count - _score_counts.c.tied_count - 1, Double).label("half_matchpoints"),
    cast(func.sum(_score_counts.c.tied_count).over(partition_by=_deal_columns) - 1, Double).label(
        "opponent_count"
    ),
).subquery()
_player_averages = (
    select(
        Hand.player_id,
        func.count().label("hands"),
        func.avg(
            _PERCENT_PER_HALF_MATCHPOINT
            * _matchpoints.c.half_matchpoints
            / _matchpoints.c.opponent_count
        ).label("percent"),
    )
    .join(
        _matchpoints,
        (Hand.day == _matchpoints.c.day)
        & (Hand.number == _matchpoints.c.number)
        & (Hand.points == _matchpoints.c.points),
    )
    .where(Hand.month_id == _MONTH_PARAM, IS_COUNTED_HAND, _matchpoints.c.opponent_count > 0)
    .group_by(Hand.player_id)
    .subquery()
)
_SKILLS_QUERY = select(
    JsonRowsAggregate(
        Player.id, Player.handle, _player_averages.c.hands, _player_averages.c.percent
    )
).join_from(Player, _player_averages, _player_averages.c.player_id == Player.id)


def read_skill_table(
    db: Session, month: MonthBase, now: datetime, min_hand_count: int
) -> list[SkillRow]:
    """Rank players by mean matchpoint percentage on the regular hands of days up to `now`.

    Players with fewer than `min_hand_count` hands come last, with rank 0.
    """
    parameters = {
        "month": month.id,
        "today": month.get_current_day(now),
        "hands_per_day": month.hands_per_day,
    }
    unranked = [
        # Round to the displayed precision, so that percentages that look equal share a rank.
        SkillRow(0, player_id, handle, hand_count, round(percent, 2))
        for player_id, handle, hand_count, percent in db.connection()
        .scalars(_SKILLS_QUERY, parameters)
        .one()
    ]
    unranked.sort(key=lambda row: (row.hand_count < min_hand_count, -row.percent, row.player_id))
    table: list[SkillRow] = []
    for position, row in enumerate(unranked, 1):
        rank = table[-1].rank if table and table[-1].percent == row.percent else position
        table.append(row._replace(rank=rank if row.hand_count >= min_hand_count else 0))
    return table


class Team(NamedTuple):
    rank: int
    tag: str  # HOME for the home board and local players together
    name: str | None  # the board's full name, if the sysop has set one
    best_player: str
    player_count: int  # includes players outside the best `TEAM_SIZE`
    total: int


def read_team_tags(db: Session, _now: datetime) -> dict[int, str | None]:
    """Return board tags by player id, for players from a board; None if it was removed."""
    query = select(JsonRowsAggregate(Player.id, Board.tag, Board.removed_at)).join_from(
        Board, Player
    )
    return {
        player_id: None if removed_at else tag
        for player_id, tag, removed_at in db.scalars(query).one()
    }


def read_team_names(db: Session, _now: datetime) -> dict[str, str | None]:
    return {board.tag: board.name for board in list_boards(db)}


def rank_teams(
    standings: MonthStandings, tags: dict[int, str | None], names: dict[str, str | None]
) -> list[Team]:
    """Group the month's players by board, and return the teams, best first."""
    members: defaultdict[str | None, list[RankingEntry]] = defaultdict(list)
    for entry in standings.ranking.entries:
        members[tags.get(entry[ENTRY_PLAYER_ID], HOME_TAG)].append(entry)
    totals = {
        tag: -sum(entry[ENTRY_NEGATED_SCORE] for entry in entries[:TEAM_SIZE])
        for tag, entries in members.items()
        if tag
    }
    return sorted(
        Team(
            rank=1 + sum(other_total > total for other_total in totals.values()),
            tag=tag,
            name=names.get(tag),
            best_player=members[tag][0][ENTRY_HANDLE],
            player_count=len(members[tag]),
            total=total,
        )
        for tag, total in totals.items()
    )
