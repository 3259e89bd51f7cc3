"""Runs the operation of a `review` subcommand on a synced service."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from stream_gate.core.verdict import QualityAction

if TYPE_CHECKING:
    from stream_gate.gate import Gate
    from stream_gate.review.scope import Scope
    from stream_gate.review.service import ReviewService
    from stream_gate.review.settings import ReviewSettings


def make_scope(origin: QualityAction, predicate: Any = None) -> Scope | None:
    from stream_gate.review.scope import Scope

    return None if origin is QualityAction.QUARANTINE else Scope(origin, predicate)


def run_with_service[Result](
    settings: ReviewSettings,
    operation: Callable[[ReviewService], Awaitable[Result]],
    scope: Scope | None = None,
    gate: Gate | None = None,
) -> Result:
    """Open and sync a `ReviewService` for `scope`, and return the result of `operation` on it."""
    from rich.console import Console

    from stream_gate.review.scope import QUEUE_SCOPE
    from stream_gate.review.service import open_service

    async def run_operation() -> Result:
        async with open_service(settings, scope or QUEUE_SCOPE, gate) as service:
            with Console(stderr=True).status("Reading the topics into the cache"):
                await service.sync_cache()
            return await operation(service)

    return asyncio.run(run_operation())
