"""A limit on the CPU time of a call on the processor thread."""

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial

_CHECK_INTERVAL_SECONDS = 0.1
# Loading or compiling a kernel on its first use is not part of a record's time.
_LOADER_MODULES = ("numba.core.compiler_lock", "numba.core.dispatcher", "importlib.")


class TimeLimitError(Exception):
    """A call exceeded its CPU time limit."""


class BatchAbandonedError(Exception):
    """The batch's partitions were revoked, or its session ended."""


class _Interrupt(BaseException):
    """Raised asynchronously in the limited thread. `except Exception` does not catch it."""


class TimeLimiter:
    """Runs one call at a time, and interrupts it after `limit_seconds` of CPU time.

    Only Python code can be interrupted, so a running kernel finishes first. `last_progress_at` is
    the last monotonic time at which a call was running within its limit.
    """

    def __init__(self, limit_seconds: float) -> None:
        self.limit_seconds = limit_seconds
        self.last_progress_at = 0.0
        self._lock = threading.Lock()

    def run_limited[T](self, function: Callable[[], T], is_abandoned: Callable[[], bool]) -> T:
        """Return `function()`. Raise `BatchAbandonedError` once `is_abandoned` returns True."""
        thread_id, finished_event = threading.get_ident(), threading.Event()
        arguments = thread_id, _create_cpu_clock(thread_id), finished_event, is_abandoned
        threading.Thread(target=self._monitor_call, args=arguments, daemon=True).start()
        try:
            try:
                return function()
            finally:
                self._finish_call(thread_id, finished_event)
        except _Interrupt:
            self._finish_call(thread_id, finished_event)  # The interrupt may have skipped it.
        raise BatchAbandonedError if is_abandoned() else TimeLimitError

    def _finish_call(self, thread_id: int, finished_event: threading.Event) -> None:
        with self._lock:
            finished_event.set()
            _set_async_exception(thread_id, None)

    def _monitor_call(
        self,
        thread_id: int,
        read_clock: Callable[[], float],
        finished_event: threading.Event,
        is_abandoned: Callable[[], bool],
    ) -> None:
        used_seconds, previous_reading = 0.0, read_clock()
        while not finished_event.wait(_CHECK_INTERVAL_SECONDS):
            elapsed_seconds = (reading := read_clock()) - previous_reading
            previous_reading = reading
            if elapsed_seconds:
                self.last_progress_at = time.monotonic()
            if _is_loading_code(thread_id):
                continue
            used_seconds += elapsed_seconds
            if used_seconds > self.limit_seconds or is_abandoned():
                with self._lock:
                    if not finished_event.is_set():
                        _set_async_exception(thread_id, _Interrupt)
                return


def _create_cpu_clock(thread_id: int) -> Callable[[], float]:
    if not hasattr(time, "pthread_getcpuclockid"):  # macOS has no clock for another thread.
        return time.process_time
    return partial(time.clock_gettime, time.pthread_getcpuclockid(thread_id))


def _is_loading_code(thread_id: int) -> bool:
    frame = sys._current_frames().get(thread_id)  # noqa: SLF001 (it is documented)
    return frame is not None and any(
        caller.f_globals.get("__name__", "").startswith(_LOADER_MODULES)
        for caller, _ in traceback.walk_stack(frame)
    )


def _set_async_exception(thread_id: int, exception: type[BaseException] | None) -> None:
    argument = None if exception is None else ctypes.py_object(exception)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), argument)
