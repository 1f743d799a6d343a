"""Export of a sealed month's secret and deals, and verification of such an export."""

from collections import Counter
from datetime import date, timedelta
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, ValidationError
from pydantic_core import from_json
from sqlalchemy.orm import Session

from doorserver.db.models import Month
from doorserver.db.month_base import CLOCK_SUSPICION_PERIOD
from doorserver.games.catalogue import find_game
from doorserver.tournament.deals.shuffle import compute_commitment, shuffle_pack
from doorserver.tournament.deals.storage import list_deals
from doorserver.tournament.months.lifecycle import get_next_month_start
from doorserver.utils.errors import RequestError

HexDigest = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]


class ExportedDeal(BaseModel):
    date: date
    number: int
    attempt: int
    cards: list[str] = Field(fail_fast=True)
    former_secret: HexDigest | None = None  # only on a closed day of a month that was dealt again


class MonthExport(BaseModel):
    game: str
    month: str = Field(pattern="^[12][0-9]{3}-(0[1-9]|1[0-2])$")
    secret: HexDigest
    commitment: HexDigest
    deals_per_day: int = Field(ge=1)
    deals: list[ExportedDeal] = Field(fail_fast=True)  # an error per item would exhaust memory


def export_month(db: Session, month: Month) -> MonthExport:
    """Return the secret and deals of `month`. Raise `RequestError` unless it is published."""
    if month.sealed_at is None or month.commitment is None:
        raise RequestError(f"{month.label} is not sealed yet, so its secret cannot be exported.")
    if month.withheld:
        raise RequestError(
            f"{month.label} was sealed late, perhaps by a wrong clock, so its secret is withheld"
            f" until {month.sealed_at + CLOCK_SUSPICION_PERIOD:%Y-%m-%d %H:%M} UTC."
        )
    return MonthExport(
        game=month.game,
        month=month.label,
        secret=month.secret,
        commitment=month.commitment,
        deals_per_day=month.deals_per_day,
        deals=[
            ExportedDeal(
                date=month.get_date(deal.day),
                number=deal.number,
                attempt=deal.attempt,
                cards=deal.cards.split(),
                former_secret=deal.former_secret,
            )
            for deal in list_deals(db, month)
        ],
    )


def parse_export(text: str, file_name: str) -> MonthExport:
    """Parse the JSON `text`. Raise `RequestError`, naming `file_name`, if it is invalid."""
    try:
        # `model_validate_json` would copy the whole document into each validation error.
        return MonthExport.model_validate(from_json(text))
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        cause = f"{field_path}: {first_error['msg']}" if field_path else first_error["msg"]
    except ValueError as error:
        cause = f"Invalid JSON: {error}"
    raise RequestError(f"{file_name} is not a file from `deals export`: {cause}.")


def verify_export(export: MonthExport, expected_commitment: str | None = None) -> None:
    """Check the deals and the commitment of `export` against its secret.

    `expected_commitment` is the value that a player recorded during the month. Raise
    `RequestError` naming the first deal that differs, or else the commitment.
    """
    _check_deals(export)
    deal_fields = ((deal.date, deal.number, deal.attempt, deal.cards) for deal in export.deals)
    actual_commitment = compute_commitment(export.game, export.month, export.secret, deal_fields)
    for source, claimed_commitment in (
        ("in the file", export.commitment),
        ("that you noted", expected_commitment),
    ):
        if claimed_commitment is not None and claimed_commitment != actual_commitment:
            raise RequestError(
                f"These deals have the commitment {actual_commitment}, not the one {source}."
            )


def _check_deals(export: MonthExport) -> None:
    pack = find_game(export.game).rules.pack
    deals = {(deal.date, deal.number): deal for deal in export.deals}
    unchecked_counts = Counter((deal.date, deal.number) for deal in export.deals)
    first_day = date.fromisoformat(f"{export.month}-01")
    for day_offset in range((get_next_month_start(first_day) - first_day).days):
        day = first_day + timedelta(days=day_offset)
        for number in range(1, export.deals_per_day + 1):
            name = f"Hand {number} of {day}"
            occurrence_count = unchecked_counts.pop((day, number), 0)
            if occurrence_count == 0:
                raise RequestError(f"{name} is missing.")
            if occurrence_count > 1:
                raise RequestError(f"{name} is listed more than once.")
            deal = deals[day, number]
            secret = bytes.fromhex(deal.former_secret or export.secret)
            expected_cards = shuffle_pack(pack, secret, export.game, day, number, deal.attempt)
            if difference := _describe_card_mismatch(deal.cards, expected_cards):
                raise RequestError(f"{name} differs: {difference}.")
    if unchecked_counts:
        day, number = min(unchecked_counts)
        raise RequestError(f"Hand {number} of {day} is not a deal of {export.month}.")


def _describe_card_mismatch(
    exported_cards: list[str], expected_cards: tuple[str, ...]
) -> str | None:
    for position, (card, expected_card) in enumerate(
        zip(exported_cards, expected_cards, strict=False), 1
    ):
        if card != expected_card:
            return f"card {position} is {card!r}, but the secret gives {expected_card!r}"
    if len(exported_cards) != len(expected_cards):
        return f"it has {len(exported_cards)} cards, not {len(expected_cards)}"
    return None
