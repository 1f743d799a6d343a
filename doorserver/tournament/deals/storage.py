"""Generation and storage of a month's deals. Concurrent or interrupted shuffles are safe."""

import random
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from datetime import datetime
from itertools import product
from typing import cast

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.db.models import Month, StoredDeal
from doorserver.db.month_base import MonthBase
from doorserver.games.catalogue import AnyGame
from doorserver.kit import Deal, DealPolicy, Solution
from doorserver.tournament.deals.deal_info import DealInfo
from doorserver.tournament.deals.shuffle import VettedDeal, compute_commitment, find_vetted_deal
from doorserver.tournament.months.finalization import delete_reset_month
from doorserver.tournament.months.lifecycle import Tournament, find_current_month
from doorserver.tournament.workers import WorkerPool, describe_worker_failure
from doorserver.utils.errors import DoorserverError, StorageError

DealSlot = tuple[int, int]  # a day and a hand number

# The interval between writes of finished deals, and so between progress updates.
STORE_INTERVAL_SECONDS = 0.15
# Enough to keep a worker busy for one interval, and few enough that concurrent processes rarely
# compute the same deal.
QUEUED_DEALS_PER_WORKER = 12


class ShuffleError(DoorserverError):
    """A game's code failed during a shuffle. `__cause__` has the original traceback."""


def shuffle_month(
    database: Database,
    game: AnyGame,
    month: Month,
    workers: WorkerPool,
    on_progress: Callable[[int, int], None],
) -> None:
    """Compute the missing deals of `month` in `workers`, and store them.

    `on_progress` receives the stored and total deal counts, and may raise to cancel. Raise
    `ShuffleError` if the game's code fails.
    """
    if month.reset_at:  # finish an interrupted deletion; the replacement is shuffled later
        delete_reset_month(database, game.name, month)
        return
    total_count = month.day_count * month.deals_per_day
    policy = cast(DealPolicy, month.policy)
    secret = bytes.fromhex(month.secret)
    futures: dict[DealSlot, Future[VettedDeal]] = {}
    while True:
        try:
            done_slots = [slot for slot, future in futures.items() if future.done()]
            vetted_deals = {slot: futures.pop(slot).result() for slot in done_slots}
            with database.write(Resource.DEALS) as db:
                missing_slots = store_deals(db, month.id, vetted_deals)
        except StorageError:
            raise
        except Exception as error:  # the solver failed, or its result cannot be stored
            workers.close()  # otherwise this game's queued tasks would delay the next game's
            raise ShuffleError(f"{describe_worker_failure(error)}.") from error
        on_progress(total_count - len(missing_slots), total_count)
        if not missing_slots:
            return
        # Random order spreads the work over concurrent processes. It does not affect the deals.
        unqueued_slots = list(missing_slots - futures.keys())
        random.shuffle(unqueued_slots)
        free_capacity = QUEUED_DEALS_PER_WORKER * workers.worker_count - len(futures)
        for day, number in unqueued_slots[:free_capacity]:
            deal_id = (game.code, month.get_date(day), number)
            futures[day, number] = workers.submit(
                find_vetted_deal, game.rules, game.solver, month.variant, policy, secret, deal_id
            )
        wait(futures.values(), STORE_INTERVAL_SECONDS)


def store_deals(
    db: Session, month_id: int, vetted_deals: Mapping[DealSlot, VettedDeal]
) -> set[DealSlot]:
    """Insert those of `vetted_deals` that are not stored yet, and return the slots still missing.

    Storing the last deal sets the commitment, which makes the month ready.
    """
    month = db.get(Month, month_id)
    if month is None or month.commitment or month.reset_at:
        return set()
    stored_slots_query = select(StoredDeal.day, StoredDeal.number).where(
        StoredDeal.month_id == month_id
    )
    missing_slots = set(product(range(1, month.day_count + 1), range(1, month.deals_per_day + 1)))
    missing_slots -= {(day, number) for day, number in db.execute(stored_slots_query)}
    for (day, number), (attempt, cards, solution) in vetted_deals.items():
        if (day, number) in missing_slots:
            missing_slots.remove((day, number))
            db.add(
                StoredDeal(
                    month_id=month_id,
                    day=day,
                    number=number,
                    attempt=attempt,
                    cards=" ".join(cards),
                    par=solution.par if solution else None,
                    proved=bool(solution and solution.proved),
                    line=" ".join(solution.line) if solution else "",
                )
            )
    if not missing_slots:
        month.commitment = compute_month_commitment(month, list_deals(db, month))
    return missing_slots


def compute_month_commitment(month: Month, deals: list[StoredDeal]) -> str:
    deal_fields = (
        (month.get_date(deal.day), deal.number, deal.attempt, deal.cards.split()) for deal in deals
    )
    return compute_commitment(month.game, month.label, month.secret, deal_fields)


def list_deals(db: Session, month: Month, day: int | None = None) -> list[StoredDeal]:
    query = select(StoredDeal).where(StoredDeal.month_id == month.id)
    if day is not None:
        query = query.where(StoredDeal.day == day)
    return list(db.scalars(query.order_by(StoredDeal.day, StoredDeal.number)))


def to_deal(month: MonthBase, stored_deal: StoredDeal | DealInfo) -> Deal:
    return Deal(tuple(stored_deal.cards.split()), month.variant)


def to_solution(stored_deal: StoredDeal | DealInfo) -> Solution | None:
    if stored_deal.par is None:
        return None
    return Solution(stored_deal.par, stored_deal.proved, tuple(stored_deal.line.split()))


def get_shuffle_progress(db: Session, tournament: Tournament, now: datetime) -> tuple[int, int]:
    """Return the current month's stored and total deal counts, or (0, 0) before its shuffle."""
    _, month = find_current_month(db, tournament, now)
    if month is None or month.reset_at:
        return 0, 0
    stored_count = db.scalar(select(func.count()).where(StoredDeal.month_id == month.id)) or 0
    return stored_count, month.day_count * month.deals_per_day
