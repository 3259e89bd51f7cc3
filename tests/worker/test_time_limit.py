import time

import pytest

from stream_gate.worker.time_limit import BatchAbandonedError, TimeLimiter, TimeLimitError


def compute_forever():
    while True:
        try:  # noqa: SIM105 (the pipeline isolates errors in this way)
            sum(range(1000))
        except Exception:  # noqa: BLE001
            pass


def test_a_call_over_its_limit_is_interrupted_and_counts_as_progress():
    limiter, started_at = TimeLimiter(0.2), time.monotonic()
    with pytest.raises(TimeLimitError):
        limiter.run_limited(compute_forever, lambda: False)
    assert limiter.last_progress_at > started_at
    assert limiter.run_limited(lambda: 7, lambda: False) == 7


def test_waiting_does_not_count_towards_the_limit():
    assert TimeLimiter(0.1).run_limited(lambda: time.sleep(0.4), lambda: False) is None


def test_an_abandoned_call_is_interrupted():
    with pytest.raises(BatchAbandonedError):
        TimeLimiter(3600).run_limited(compute_forever, lambda: True)
