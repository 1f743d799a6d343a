"""Generation, storage and validation of house hands. Concurrent or interrupted runs are safe."""

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import wait
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.db.models import HouseHand, Month, StoredDeal
from doorserver.games.catalogue import AnyGame
from doorserver.kit import Strength
from doorserver.tournament.deals.storage import list_deals, to_deal
from doorserver.tournament.house.players import (
    HouseHandResult,
    compute_outcome,
    play_deal_at_all_strengths,
)
from doorserver.tournament.play.moves import decode_moves, encode_move
from doorserver.tournament.standings.deal_results import DealKey
from doorserver.tournament.workers import WorkerPool

# The interval between writes of finished hands, and between checks for cancellation.
STORE_INTERVAL_SECONDS = 0.25

_IS_UNPLAYED = ~(
    select(HouseHand.strength)
    .where(*(getattr(HouseHand, name) == getattr(StoredDeal, name) for name in DealKey._fields))
    .exists()
)


def find_nearest_unplayed_day(
    db: Session, game_codes: Collection[str], now: datetime
) -> tuple[Month, int] | None:
    """Return the month and day nearest to `now` with a deal that the house has not played."""
    ready_filters = (
        Month.game.in_(game_codes),
        Month.commitment.is_not(None),
        Month.reset_at.is_(None),
    )
    days = db.execute(
        select(Month, StoredDeal.day)
        .join(StoredDeal)
        .where(*ready_filters, _IS_UNPLAYED)
        .distinct()
    )

    def compute_sort_key(candidate: tuple[Month, int]) -> tuple[int, int, int]:
        month, day = candidate
        days_ahead = (month.get_date(day) - now.astimezone(ZoneInfo(month.timezone)).date()).days
        return abs(days_ahead), -days_ahead, month.id

    return min(((month, day) for month, day in days), key=compute_sort_key, default=None)


def play_day(
    database: Database,
    game: AnyGame,
    month: Month,
    day: int,
    workers: WorkerPool,
    on_progress: Callable[[int, int], None],
) -> None:
    """Play and store the house's missing hands of `day`, in hand order.

    `on_progress` receives the finished and total deal counts, and may raise to cancel.
    """
    with database.read() as db:
        unplayed_query = (
            select(StoredDeal).filter_by(month_id=month.id, day=day).where(_IS_UNPLAYED)
        )
        deals = db.scalars(unplayed_query.order_by(StoredDeal.number)).all()
    keys_by_future = {}
    for deal in deals:
        future = workers.submit(play_deal_at_all_strengths, game, to_deal(month, deal))
        keys_by_future[future] = DealKey(month.id, day, deal.number)
    while keys_by_future:
        on_progress(len(deals) - len(keys_by_future), len(deals))
        if done_futures := wait(keys_by_future, STORE_INTERVAL_SECONDS).done:
            hands_by_key = {keys_by_future.pop(future): future.result() for future in done_futures}
            with database.write(Resource.DEALS) as db:
                for key, hands in hands_by_key.items():
                    store_house_hands(db, key, hands)


def store_house_hands(
    db: Session, deal_key: DealKey, hands: Mapping[Strength, HouseHandResult]
) -> None:
    """Insert `hands` for all strengths, unless the deal is already played or was deleted."""
    if db.scalar(select(StoredDeal.number).filter_by(**deal_key._asdict()).where(_IS_UNPLAYED)):
        for strength, hand in hands.items():
            columns = hand._asdict() | {"moves": "".join(map(encode_move, hand.moves))}
            db.add(HouseHand(**deal_key._asdict(), strength=int(strength), **columns))


def find_invalid_house_hands(db: Session, game: AnyGame, month: Month) -> Iterator[HouseHand]:
    """Yield the house hands of `month` whose moves do not replay to their stored scores."""
    deals = {(deal.day, deal.number): to_deal(month, deal) for deal in list_deals(db, month)}
    for hand in db.scalars(select(HouseHand).filter_by(month_id=month.id)).all():
        try:
            state = game.rules.replay(deals[hand.day, hand.number], decode_moves(hand.moves))
        except Exception:  # a game's code may raise anything
            yield hand
        else:
            if compute_outcome(game, state) != (hand.points, hand.made, hand.won):
                yield hand
