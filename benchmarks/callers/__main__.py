"""Measure a real server under bounded load on loopback. Linux only, as it reads /proc.

python -m benchmarks.callers [MEASURE ...] [--callers N] [--seconds N]
"""

import argparse
import asyncio
import resource
import tempfile
from pathlib import Path

from benchmarks.callers.abusive_clients import measure_abusive_clients
from benchmarks.callers.commands import measure_commands
from benchmarks.callers.door_menu import measure_door_menu
from benchmarks.callers.door_watchers import measure_door_watchers
from benchmarks.callers.hosted_doors import measure_hosted_doors
from benchmarks.callers.logins_and_pages import measure_logins, measure_web_pages
from benchmarks.callers.measures import (
    measure_capacity,
    measure_churn,
    measure_hand_ends,
    measure_moves,
    measure_startup,
)
from benchmarks.callers.postgresql import measure_postgresql
from benchmarks.callers.race_claims import measure_race_claims
from benchmarks.callers.score_menu import measure_score_menu
from benchmarks.callers.screen_keys import measure_other_moves, measure_screen_keys

# The name `interfaces` selects all of these.
INTERFACE_MEASURES = {
    "keys": measure_screen_keys,
    "other_moves": measure_other_moves,
    "logins": measure_logins,
    "web_pages": measure_web_pages,
    "commands": measure_commands,
}
MEASURES = {
    "moves": measure_moves,
    "hand_ends": measure_hand_ends,
    "starting": measure_startup,
    "score_menu": measure_score_menu,
    "hostile": measure_abusive_clients,
    "hosted": measure_hosted_doors,
    "watchers": measure_door_watchers,
    "door_menu": measure_door_menu,
    "churn": measure_churn,
    "capacity": measure_capacity,
    "postgresql": measure_postgresql,
    "claims": measure_race_claims,
    **INTERFACE_MEASURES,
}


async def run_measures(options):
    # The system's temporary directory may be in memory, where a commit needs no disk flush.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as temp_directory:
        for name in options.measures or MEASURES:
            print(name, flush=True)
            async for line in MEASURES[name](Path(temp_directory).absolute(), options):
                print(f"  {line}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "measures", nargs="*", help=f"any of {', '.join(MEASURES)}, or interfaces; default: all"
    )
    parser.add_argument(
        "--callers", type=int, default=2000, help="callers; other sizes are derived from it"
    )
    parser.add_argument("--seconds", type=int, default=30, help="duration of each load")
    options = parser.parse_args()
    if "interfaces" in options.measures:
        options.measures.remove("interfaces")
        options.measures = list(dict.fromkeys([*options.measures, *INTERFACE_MEASURES]))
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"unknown measure {unknown.pop()!r}; choose from {', '.join(MEASURES)}")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    asyncio.run(run_measures(options))


if __name__ == "__main__":
    main()
