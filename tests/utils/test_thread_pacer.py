from types import SimpleNamespace

import pytest

from doorserver.utils import thread_pacer
from doorserver.utils.thread_pacer import SLEEP_FACTOR, SLICE_SECONDS, ThreadPacer


def test_pacer_sleeps_in_proportion_to_each_full_slice_of_cpu_time(monkeypatch):
    sleep_durations = []
    cpu_seconds = 0
    fake_time = SimpleNamespace(thread_time=lambda: cpu_seconds, sleep=sleep_durations.append)
    monkeypatch.setattr(thread_pacer, "time", fake_time)
    pacer = ThreadPacer()
    for slice_count in (0.6, 0.6, 0.6, 5):
        cpu_seconds += slice_count * SLICE_SECONDS
        pacer.sleep_if_due()
    expected_durations = [count * SLICE_SECONDS * SLEEP_FACTOR for count in (1.2, 5.6)]
    assert sleep_durations == pytest.approx(expected_durations)
