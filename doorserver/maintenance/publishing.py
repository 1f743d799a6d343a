"""Publishes the deals and secrets that were withheld because a month was sealed late."""

from collections.abc import Callable, Iterator

from doorserver.services.installation import Installation
from doorserver.tournament.months.finalization import list_months_to_publish


def plan_publishing(installation: Installation) -> list[str]:
    with installation.database.read() as db:
        months = list_months_to_publish(db, installation.clock())
    return [
        f"Would publish the deals of {installation.format_month_name(month)}." for month in months
    ]


def publish_months(
    installation: Installation, _on_progress: Callable[[str, int, int], None]
) -> Iterator[str]:
    if not plan_publishing(installation):
        return
    with installation.database.write() as db:
        months = list_months_to_publish(db, installation.clock())
        for month in months:
            month.withheld = False
    for month in months:
        yield f"Published the deals of {installation.format_month_name(month)}."
