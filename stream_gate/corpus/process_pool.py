"""A process pool that applies a function to tasks and preserves their order.

This pool passes tasks and results in shared memory. `ProcessPoolExecutor` uses two threads and a
pipe: with two workers on web pages, `filter` then takes 9% more CPU time in total, and a third more
in the parent process, which limits scaling.
"""

import gc
import mmap
import multiprocessing
import os
import pickle
import resource
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import cycle
from multiprocessing.process import BaseProcess
from tempfile import TemporaryFile
from threading import Thread
from typing import Any

from stream_gate.core.errors import GateError

# The prefetch depth: large enough that no worker waits for the reader, and small enough to bound
# memory.
_SLOTS_PER_WORKER = 4
_SLOT_BYTES = 4 * 2**20
_INDEX_BYTES = 4
_LIVENESS_POLL_SECONDS = 0.1
_RESERVED_FILE_DESCRIPTORS = 256
_FORK = multiprocessing.get_context("fork")


class _SharedMemorySlot:
    """A shared buffer for one task and then its result. An oversized value overflows to a file."""

    def __init__(self, exit_stack: ExitStack) -> None:
        self.result_ready = _FORK.Semaphore(0)
        self._memory = exit_stack.enter_context(mmap.mmap(-1, _SLOT_BYTES))
        self._overflow_file = exit_stack.enter_context(
            os.fdopen(os.memfd_create("slot"), "r+b", 0)
            if hasattr(os, "memfd_create")
            else TemporaryFile(buffering=0)  # noqa: SIM115
        )

    def write_value(self, value: object) -> None:
        self._memory.seek(0)
        self._overflow_file.truncate(self._overflow_file.seek(0))
        try:
            pickle.dump(value, self._memory, pickle.HIGHEST_PROTOCOL)
        except ValueError:
            pickle.dump(value, self._overflow_file, pickle.HIGHEST_PROTOCOL)

    def read_value(self) -> Any:
        if not self._overflow_file.tell():  # The processes share the file offset.
            return pickle.loads(self._memory)
        self._overflow_file.seek(0)
        return pickle.loads(self._overflow_file.read())


def map_ordered[Task, Result](
    job: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    """Yield `job(task)` for each of `tasks` in order, using `workers` processes.

    The workers are forked, so they share the compiled kernels and the models.
    """
    # Numba leaves a large heap, which each full garbage collection would traverse and each worker
    # would copy on write.
    gc.freeze()
    try:
        yield from map(job, tasks) if workers == 1 else _map_in_processes(job, tasks, workers)
    finally:
        gc.unfreeze()


def _map_in_processes[Task, Result](
    job: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    # Each worker needs one descriptor for each slot, and two for its process.
    _raise_open_file_limit((_SLOTS_PER_WORKER + 2) * workers)
    with ExitStack() as exit_stack:
        slots = [_SharedMemorySlot(exit_stack) for _ in range(_SLOTS_PER_WORKER * workers)]
        # A pipe that queues the indices of filled slots. Any idle worker reads the next one.
        read_fd, write_fd = os.pipe()
        exit_stack.callback(os.close, read_fd)
        exit_stack.callback(os.close, write_fd)
        processes: list[BaseProcess] = []
        exit_stack.callback(_kill_processes, processes)
        for _ in range(workers):
            process = _FORK.Process(target=_run_worker, args=(job, slots, read_fd), daemon=True)
            process.start()
            processes.append(process)
        pending_slots: deque[_SharedMemorySlot] = deque()
        for task, (index, slot) in zip(tasks, cycle(enumerate(slots)), strict=False):
            slot.write_value(task)
            os.write(write_fd, index.to_bytes(_INDEX_BYTES))
            pending_slots.append(slot)
            if len(pending_slots) == len(slots):
                yield _wait_for_result(pending_slots.popleft(), processes)
        for slot in pending_slots:
            yield _wait_for_result(slot, processes)


def _raise_open_file_limit(file_count: int) -> None:
    """Raise the soft `RLIMIT_NOFILE` to fit `file_count`.

    The usual 1,024 is too low for many cores.
    """
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # The value exceeds the hard limit.
        resource.setrlimit(
            resource.RLIMIT_NOFILE,
            (max(soft_limit, file_count + _RESERVED_FILE_DESCRIPTORS), hard_limit),
        )


def _wait_for_result(slot: _SharedMemorySlot, processes: Sequence[BaseProcess]) -> Any:
    while not slot.result_ready.acquire(timeout=_LIVENESS_POLL_SECONDS):
        if not all(process.is_alive() for process in processes):
            remedy = "Run again, with fewer --workers if memory ran out."
            raise GateError("worker_died", "a worker process was killed.", remedy)
    result, error = slot.read_value()
    if error:
        raise error
    return result


def _kill_processes(processes: Sequence[BaseProcess]) -> None:
    for process in processes:
        process.kill()
    for process in processes:
        process.join()


def _run_worker(job: Callable[[Any], Any], slots: list[_SharedMemorySlot], read_fd: int) -> None:
    # On Ctrl-C the parent kills its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        slot = slots[int.from_bytes(os.read(read_fd, _INDEX_BYTES))]
        try:
            slot.write_value((job(slot.read_value()), None))
        except BaseException as error:  # noqa: BLE001 (the parent raises it)
            error.add_note(traceback.format_exc())
            slot.write_value((None, error))
        slot.result_ready.release()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
