"""Storage of match results, rating updates, and the ladders that rank players by rating."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import permutations
from math import lcm
from statistics import fmean
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.db.cached_queries import CachedQuery, QueryCache
from doorserver.db.models import MatchEntry, MatchRating, MatchRecord, Player, PlayerStatus
from doorserver.db.models.matches import RACE_LADDER
from doorserver.games.catalogue import AnyGame
from doorserver.matches.race import MIN_PLAYERS
from doorserver.utils.clock import MAX_CLOCK_SKEW

# A rating is `INITIAL_RATING + RATING_SCALE * ordinal`, where the ordinal is openskill's
# conservative estimate of skill, which starts at 0.
INITIAL_RATING = 1000
RATING_SCALE = 40
# A result's weight is multiplied by this factor for each identical outcome between the same two
# players within the window.
REPEAT_WEIGHT_FACTOR = 2 / 3
REPEAT_WINDOW_DAYS = 30


class LadderRow(NamedTuple):
    rank: int
    player_id: int
    player: str
    rating: int
    races: int
    wins: int
    triples: int


class LadderPage(NamedTuple):
    rows: list[LadderRow]
    total_count: int  # across all pages
    own_row: LadderRow | None


def get_ladder_code(game: AnyGame | None) -> str:
    """Return the code of the ladder for `game`'s duels, or for races if `game` is None."""
    return game.code if game else RACE_LADDER


def get_ladder_page_query(
    query_cache: QueryCache, player_id: int, offset: int, limit: int, ladder: str = RACE_LADDER
) -> CachedQuery[LadderPage]:
    return query_cache.get_or_create(
        ("ladder", (player_id, offset, limit, ladder)),
        lambda db, _: read_ladder_page(db, player_id, offset, limit, ladder),
    )


def read_ladder_page(
    db: Session, player_id: int, offset: int, limit: int, ladder: str = RACE_LADDER
) -> LadderPage:
    """Return `limit` rows from `offset`, and `player_id`'s row. Equal ratings share a rank."""
    ranked = (
        select(
            func.rank().over(order_by=MatchRating.rating.desc()).label("rank"),
            MatchRating.player_id,
            Player.handle,
            MatchRating.rating,
            MatchRating.races,
            MatchRating.wins,
            MatchRating.triples,
        )
        .join(Player, Player.id == MatchRating.player_id)
        .where(MatchRating.ladder == ladder)
        .subquery()
    )
    page_query = (
        select(ranked).order_by(ranked.c.rank, ranked.c.player_id).offset(offset).limit(limit)
    )
    own_row = db.execute(select(ranked).where(ranked.c.player_id == player_id)).first()
    return LadderPage(
        [LadderRow(*row) for row in db.execute(page_query)],
        db.scalar(select(func.count()).where(MatchRating.ladder == ladder)) or 0,
        LadderRow(*own_row) if own_row else None,
    )


class Finisher(NamedTuple):
    player_id: int
    rank: int
    triples: int  # points, in a duel
    misses: int
    has_scored: bool = False  # true if a duel score has ever been positive, since it can fall again


class MatchResult(NamedTuple):
    token: str
    finished_at: datetime
    duration_seconds: int
    finishers: tuple[Finisher, ...]
    ladder: str = RACE_LADDER


class RatingUpdate(NamedTuple):
    rating: int
    change: int


class _PairwiseOutcome(NamedTuple):
    player_id: int
    opponent_id: int
    is_win: bool
    is_tie: bool


def is_result_stored(db: Session, result: MatchResult) -> bool:
    return db.scalar(select(MatchRecord.id).where(MatchRecord.token == result.token)) is not None


def store_match_result(db: Session, result: MatchResult) -> dict[int, RatingUpdate]:
    """Store `result`, and return the new ratings by player id. This is idempotent.

    Deleted players and those who never scored are omitted. If fewer than `MIN_PLAYERS` remain,
    nothing is stored.
    """
    record = db.scalar(select(MatchRecord).where(MatchRecord.token == result.token))
    if record is None:
        finishers = [
            finisher
            for finisher in result.finishers
            if (finisher.triples > 0 or finisher.has_scored)
            and db.get_one(Player, finisher.player_id).status != PlayerStatus.DELETED
        ]
        if len(finishers) < MIN_PLAYERS:
            return {}
        record = MatchRecord(
            token=result.token,
            finished_at=result.finished_at,
            seconds=result.duration_seconds,
            ladder=result.ladder,
        )
        db.add(record)
        db.flush()
        _update_ratings(db, record, finishers)
    entries = db.scalars(select(MatchEntry).where(MatchEntry.race_id == record.id))
    return {entry.player_id: RatingUpdate(entry.rating, entry.change) for entry in entries}


def _update_ratings(db: Session, record: MatchRecord, finishers: list[Finisher]) -> None:
    from openskill.models import PlackettLuce  # slow to import; see `MatchReplica._store_result`

    model = PlackettLuce()
    rows = [
        db.get(MatchRating, (finisher.player_id, record.ladder))
        or MatchRating(
            player_id=finisher.player_id,
            mu=model.mu,
            sigma=model.sigma,
            ladder=record.ladder,
            rating=INITIAL_RATING,
            races=0,
            wins=0,
            triples=0,
        )
        for finisher in finishers
    ]
    # Average over the ways to break the ties. Given a tie, openskill divides its gain among the
    # tied players, who can then gain less than a player below them.
    outcomes = [
        model.rate([[model.rating(row.mu, row.sigma)] for row in rows], ranks=[*ranks])
        for ranks in _list_tie_breaks([finisher.rank for finisher in finishers])
    ]
    weights = _compute_repeat_weights(db, record, finishers)
    for index, (finisher, row) in enumerate(zip(finishers, rows, strict=True)):
        skills = [outcome[index][0] for outcome in outcomes]
        weight = weights[finisher.player_id]
        row.mu += weight * (fmean(skill.mu for skill in skills) - row.mu)
        row.sigma += weight * (fmean(skill.sigma for skill in skills) - row.sigma)
        rating = INITIAL_RATING + round(RATING_SCALE * model.rating(row.mu, row.sigma).ordinal())
        db.add(
            MatchEntry(
                race_id=record.id,
                player_id=finisher.player_id,
                rank=finisher.rank,
                triples=finisher.triples,
                misses=finisher.misses,
                rating=rating,
                change=rating - row.rating,
            )
        )
        row.rating = rating
        row.races += 1
        if finisher.rank == 1:
            row.wins += 1
        row.triples += finisher.triples
        db.add(row)


def _list_tie_breaks(ranks: list[int]) -> list[list[int]]:
    """Return versions of `ranks` with no ties. Tied players take each position equally often."""
    tie_sizes = Counter(ranks)
    return [
        [
            sum(other_rank < rank for other_rank in ranks)
            + (ranks[:index].count(rank) + rotation) % tie_sizes[rank]
            for index, rank in enumerate(ranks)
        ]
        for rotation in range(lcm(*tie_sizes.values()))
    ]


def _compute_repeat_weights(
    db: Session, record: MatchRecord, finishers: list[Finisher]
) -> dict[int, float]:
    """Return the weight, from 0 to 1, of each finisher's rating change, by player id.

    It falls with each recent identical outcome against the same opponents.
    """
    rank_by_player = {finisher.player_id: finisher.rank for finisher in finishers}
    recent_entries = (
        select(MatchEntry.race_id, MatchEntry.player_id, MatchEntry.rank)
        .join(MatchRecord)
        .where(
            MatchEntry.player_id.in_(rank_by_player),
            MatchRecord.ladder == record.ladder,
            MatchRecord.finished_at > record.finished_at - timedelta(days=REPEAT_WINDOW_DAYS),
            MatchRecord.finished_at < record.finished_at + MAX_CLOCK_SKEW,
        )
    )
    ranks_by_match: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for match_id, player_id, rank in db.execute(recent_entries):
        ranks_by_match[match_id][player_id] = rank
    repeat_counts = Counter(
        outcome for ranks in ranks_by_match.values() for outcome in _list_pairwise_outcomes(ranks)
    )
    return {
        player_id: fmean(
            REPEAT_WEIGHT_FACTOR ** repeat_counts[outcome]
            for outcome in _list_pairwise_outcomes(rank_by_player)
            if outcome.player_id == player_id
        )
        for player_id in rank_by_player
    }


def _list_pairwise_outcomes(rank_by_player: dict[int, int]) -> list[_PairwiseOutcome]:
    return [
        _PairwiseOutcome(
            player_id, opponent_id, is_win=rank < opponent_rank, is_tie=rank == opponent_rank
        )
        for (player_id, rank), (opponent_id, opponent_rank) in permutations(
            rank_by_player.items(), 2
        )
    ]
