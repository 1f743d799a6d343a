import asyncio
import gc
import mmap
import platform
import subprocess
import sys
import weakref

import pytest

from doorserver.utils import runtime
from tests.support.board import wait_until


class ReferenceCycle:
    def __init__(self):
        self.cycle = self


async def test_old_garbage_is_collected_only_after_many_calls_end(monkeypatch):
    monkeypatch.setattr(runtime, "YOUNG_COLLECTION_SECONDS", 0.001)
    switch_interval = sys.getswitchinterval()
    ended_call_count = 0
    collector_task = asyncio.create_task(
        runtime.run_garbage_collection_loop(lambda: (ended_call_count, 0))
    )
    try:
        await asyncio.sleep(0)
        retained_cycle = ReferenceCycle()
        for _ in range(2):
            young_reference = weakref.ref(ReferenceCycle())
            await wait_until(lambda young_reference=young_reference: young_reference() is None)
            if retained_cycle:
                old_reference = weakref.ref(retained_cycle)
                retained_cycle = None
        assert old_reference() is not None
        ended_call_count = runtime.FULL_COLLECTION_ENDED_CALL_COUNT
        await wait_until(lambda: old_reference() is None)
    finally:
        collector_task.cancel()
        await asyncio.wait([collector_task])
        sys.setswitchinterval(switch_interval)
        gc.unfreeze()
    assert gc.isenabled()


HASHING_SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from doorserver.accounts.passwords import hash_password
from doorserver.utils import runtime

def read_resident_pages():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1])

runtime.use_single_heap_arena()
initial_pages = read_resident_pages()
with ThreadPoolExecutor(2) as executor:
    list(executor.map(hash_password, ["correct horse"] * 6))
    runtime.trim_heap()
    print(read_resident_pages() - initial_pages)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_trimmed_heap_retains_no_memory_of_password_hashes():
    page_count = int(subprocess.check_output([sys.executable, "-c", HASHING_SCRIPT]))
    assert page_count * mmap.PAGESIZE < 10 << 20  # one hash takes 19 MiB
