"""Derivation of deals from a month's secret.

docs/player/fair-deals.md specifies the algorithm.
Published months depend on it, so it must not change.
"""

import hashlib
import hmac
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

from doorserver.kit import Deal, DealPolicy, Rules, Solution, Solver
from doorserver.tournament.workers import SolverTimeoutError


class VettedDeal(NamedTuple):
    attempt: int
    cards: tuple[str, ...]
    solution: Solution | None  # None if the game has no solver


def shuffle_pack(
    pack: Iterable[str], secret: bytes, game: str, day: date, number: int, attempt: int
) -> tuple[str, ...]:
    """Sort `pack` by an HMAC of each card's index, which makes every order equally likely."""
    label = f"{game} {day.isoformat()} {number} {attempt}"
    keyed_cards = (
        (hmac.digest(secret, f"{label} {index}".encode(), "sha256"), card)
        for index, card in enumerate(sorted(pack))
    )
    return tuple(card for _, card in sorted(keyed_cards))


def find_vetted_deal(
    rules: Rules[Any],
    solver: Solver[Any] | None,
    variant: str,
    policy: DealPolicy,
    secret: bytes,
    deal_id: tuple[str, date, int],
) -> VettedDeal:
    """Return the first shuffle attempt that `solver` accepts under `policy`.

    `deal_id` is the game code, the date and the hand number. With no solver, return attempt 1.
    """
    game_code, day, number = deal_id
    attempt = 1
    try:
        while True:
            cards = shuffle_pack(rules.pack, secret, game_code, day, number, attempt)
            if solver is None:
                return VettedDeal(attempt, cards, None)
            if solution := solver.vet(rules.start(Deal(cards, variant)), policy):
                return VettedDeal(attempt, cards, solution)
            attempt += 1
    except SolverTimeoutError as error:
        progress_text = (
            f"refused all of {attempt - 1:,} deals" if attempt > 1 else "not solved one deal"
        )
        raise SolverTimeoutError(f"the solver had {progress_text} when {error}") from error


def compute_commitment(
    game: str, month: str, secret: str, deals: Iterable[tuple[date, int, int, Sequence[str]]]
) -> str:
    """Return the hex SHA-256 of `secret` and `deals`, each a (date, number, attempt, cards)."""
    lines = [f"{game} {month} {secret}"]
    lines += [
        f"{day.isoformat()} {number} {attempt} {' '.join(cards)}"
        for day, number, attempt, cards in sorted(deals)
    ]
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
