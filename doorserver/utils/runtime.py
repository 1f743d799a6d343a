"""Interpreter and process tuning for thousands of concurrent calls."""

import asyncio
import ctypes
import gc
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import count

# How long a database thread waits to reacquire the GIL from the event loop. At the default of 5 ms,
# a busy loop starves the thread that stores moves.
THREAD_SWITCH_INTERVAL_SECONDS = 0.0002
YOUNG_COLLECTION_SECONDS = 0.1
# Moves create no reference cycles, and garbage collection costs about 10% of CPU under load. From
# this many active calls, collect once in this many ticks, and then on every tick until no garbage
# is found.
HIGH_LOAD_CALL_COUNT = 200
HIGH_LOAD_SAMPLE_TICKS = 10
# A full collection pauses all calls, for most of a second at 2,000 calls. It frees the objects of
# ended calls, so it runs only after this many have ended, or after this interval.
FULL_COLLECTION_ENDED_CALL_COUNT = 1000
FULL_COLLECTION_SECONDS = 3600
HEAP_TRIM_TICKS = 20

_M_ARENA_MAX = -8  # a parameter of glibc's `mallopt`


def raise_open_file_limit(max_calls: int) -> None:
    """Raise the soft limit on open files, typically 1,024, to accommodate `max_calls`."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        required_limit = (
            2 * max_calls
            if hard_limit == resource.RLIM_INFINITY
            else min(hard_limit, 2 * max_calls)
        )
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, required_limit), hard_limit))


def use_single_heap_arena() -> None:
    """Make threads that start later allocate from glibc's main arena, which `trim_heap` can shrink.

    Otherwise each thread that has hashed a password retains its 19 MiB.
    """
    if glibc := _load_glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Return the free pages of glibc's heap to the system."""
    if glibc := _load_glibc():
        glibc.malloc_trim(ctypes.c_size_t(0))


@cache
def _load_glibc() -> ctypes.CDLL | None:
    """Return the C library, or None if it is not glibc."""
    with suppress(OSError):
        library = ctypes.CDLL("libc.so.6")
        if hasattr(library, "malloc_trim"):
            return library
    return None


async def run_garbage_collection_loop(get_call_counts: Callable[[], tuple[int, int]]) -> None:
    """Run frequent small garbage collections, and trim the heap, until cancelled.

    `get_call_counts` returns the total number of calls so far, and the number that are active.

    Python collects when allocations outnumber deallocations, which is rare in steady play. Every
    caller's newest frame would therefore accumulate and cause one long pause.
    """
    sys.setswitchinterval(THREAD_SWITCH_INTERVAL_SECONDS)
    gc.disable()
    collected_call_count = 0
    last_full_collection_time = time.monotonic()
    garbage_count = 0
    try:
        for tick in count():
            await asyncio.sleep(YOUNG_COLLECTION_SECONDS)
            total_count, active_count = get_call_counts()
            is_overdue = time.monotonic() - last_full_collection_time > FULL_COLLECTION_SECONDS
            newly_ended_count = total_count - active_count - collected_call_count
            if is_overdue or newly_ended_count >= max(
                FULL_COLLECTION_ENDED_CALL_COUNT, active_count
            ):
                gc.unfreeze()
                gc.collect()
                collected_call_count = total_count - active_count
                last_full_collection_time = time.monotonic()
            elif (
                garbage_count
                or active_count < HIGH_LOAD_CALL_COUNT
                or tick % HIGH_LOAD_SAMPLE_TICKS == 0
            ):
                garbage_count = gc.collect(1)
            gc.freeze()  # survivors are skipped until the next full collection
            if tick % HEAP_TRIM_TICKS == 0:
                trim_heap()
    finally:
        gc.unfreeze()
        gc.enable()
