"""The board's usage statistics as Prometheus gauges."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.orm import Session

from doorserver.admin.statistics import (
    Statistics,
    UsageTotals,
    read_month_statistics,
    read_statistics,
)
from doorserver.db.models import DailyUsage
from doorserver.hosting.records import get_board_date
from doorserver.services.container import Services
from doorserver.utils.errors import StorageError

# The other metrics matter most when the database is failing, so a scrape waits only this long.
REFRESH_TIMEOUT_SECONDS = 2.0


class UsageCollector(Collector):
    """A collector of today's and this month's statistics, as they were last read."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._query = services.query_cache.get_or_create(
            "usage metrics", self._read_periods, [DailyUsage.__tablename__], is_slow=True
        )

    async def refresh(self) -> None:
        """Reload the statistics, or keep the previous ones if the database is slow or failing."""
        with suppress(StorageError, TimeoutError):
            async with asyncio.timeout(REFRESH_TIMEOUT_SECONDS):
                await self._query.get()

    def collect(self) -> Iterator[Metric]:
        statistics_by_period = self._query.value if self._query.read_at else {}
        for field in UsageTotals._fields:
            total = GaugeMetricFamily(
                f"doorserver_usage_{field}", f"The board's {field}", labels=["period"]
            )
            for period, statistics in statistics_by_period.items():
                total.add_metric([period], getattr(statistics.total, field))
            yield total
            for label in ("game", "door", "board"):
                family = GaugeMetricFamily(
                    f"doorserver_{label}_{field}",
                    f"The {field} of each {label}",
                    labels=[label, "period"],
                )
                for period, statistics in statistics_by_period.items():
                    for code, totals in getattr(statistics, f"{label}s").items():
                        family.add_metric([code, period], getattr(totals, field))
                yield family

    def _read_periods(self, db: Session, now: datetime) -> dict[str, Statistics]:
        today = get_board_date(self._services.settings, now)
        return {"day": read_statistics(db, today, today), "month": read_month_statistics(db, today)}
