"""Measuring a server under load, and formatting the results."""

import gc
import statistics
from typing import NamedTuple

from benchmarks.callers.load import LoadStats, run_load


class LoadResult(NamedTuple):
    stats: LoadStats
    cpu_seconds_per_move: float

    @property
    def p99_seconds(self):
        return compute_percentile(self.stats.move_latencies, 0.99)

    def __str__(self):
        stats = self.stats
        latencies = stats.move_latencies
        text = (
            f"{len(latencies):,} answered, {stats.unanswered_count} not,"
            f" {stats.dropped_count} dropped; p50 {format_ms(compute_percentile(latencies, 0.5))},"
            f" p99 {format_ms(self.p99_seconds)}, worst {format_ms(max(latencies))};"
            f" CPU {self.cpu_seconds_per_move * 1e6:.0f} µs each"
        )
        if stats.hand_change_latencies:
            median_seconds = compute_percentile(stats.hand_change_latencies, 0.5)
            text += f"; between hands p50 {format_ms(median_seconds)}"
        return text


async def measure_load(servers, players, duration_seconds):
    """Run `players` for `duration_seconds`, and measure the CPU time of `servers`."""
    gc.collect()
    gc.disable()  # a collection in this process would count as server latency
    start_cpu_seconds = sum(server.get_cpu_seconds() for server in servers)
    stats = await run_load(players, duration_seconds)
    cpu_seconds = sum(server.get_cpu_seconds() for server in servers) - start_cpu_seconds
    gc.enable()
    return LoadResult(stats, cpu_seconds / len(stats.move_latencies))


def compute_percentile(values, fraction):
    return sorted(values)[int(fraction * (len(values) - 1))]


def format_ms(seconds):
    return f"{seconds * 1000:,.1f} ms"


def format_timings(timings):
    """Format the median and the maximum of `timings`, which are in seconds."""
    return f"median {format_ms(statistics.median(timings))}, worst {format_ms(max(timings))}"
