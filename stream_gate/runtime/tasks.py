"""Helpers that run coroutines concurrently and cancel the unfinished ones on exit."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any

AnyCoroutine = Coroutine[Any, Any, object]
# Runs a function on the one thread that may access some state, such as an SQLite connection.
type ThreadRunner = Callable[[Callable[[], Any]], Awaitable[Any]]


async def run_until_first_completed(*coroutines: AnyCoroutine) -> None:
    """Run `coroutines` until one returns or raises, then cancel the others."""
    await _wait_and_cancel(coroutines, asyncio.FIRST_COMPLETED)


async def gather_or_cancel(*coroutines: AnyCoroutine) -> None:
    """Run `coroutines` until all return or one raises, then cancel the others.

    Unlike `asyncio.TaskGroup`, raise the exception itself, not an `ExceptionGroup`.
    """
    if coroutines:
        await _wait_and_cancel(coroutines, asyncio.FIRST_EXCEPTION)


async def _wait_and_cancel(coroutines: Collection[AnyCoroutine], return_when: str) -> None:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done_tasks, _ = await asyncio.wait(tasks, return_when=return_when)
    finally:
        if cancelled_tasks := [task for task in tasks if task.cancel()]:
            await asyncio.gather(*cancelled_tasks, return_exceptions=True)
    errors = [task.exception() for task in tasks if task in done_tasks]
    if error := next(filter(None, errors), None):
        raise error
