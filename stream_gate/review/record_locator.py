"""Resolution of user-supplied ids to records, on any topic that has a copy."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from stream_gate.core.verdict import QualityAction
from stream_gate.review.scope import Scope, make_position_scope
from stream_gate.review.service import ReviewService, open_service


@asynccontextmanager
async def open_scoped_service(
    queue_service: ReviewService, scope: Scope
) -> AsyncIterator[ReviewService]:
    """Open a service for `scope` with the settings and limit of `queue_service`, and sync it."""
    async with open_service(queue_service.cluster.settings, scope) as service:
        await service.sync_cache()
        yield service.restrict(queue_service.store.field_limit)


async def locate_records(
    queue_service: ReviewService, origin: QualityAction, identifiers: Sequence[str]
) -> AsyncIterator[tuple[ReviewService, list[str]]]:
    """Yield `(service, item_ids)` pairs for the `identifiers` that are on the topic of `origin`.

    The quarantine topic is tried first: it retains a copy of each record routed from it, for longer
    than the other topics.
    """
    if origin is QualityAction.QUARANTINE:
        yield queue_service, list(map(queue_service.store.resolve_item_id, identifiers))
        return
    copy_positions: dict[str, tuple[int, int]] = {}
    unresolved = set(identifiers)
    for identifier in identifiers:
        item_id = queue_service.store.find_item_ids(identifier)[-1:]
        state = queue_service.store.get_state(item_id[0]) if item_id else None
        if state and not state.is_erased and state.history.current_action is origin:
            copy_positions[item_id[0]] = state.position
    if copy_positions:
        async with open_scoped_service(
            queue_service,
            make_position_scope(QualityAction.QUARANTINE, set(copy_positions.values())),
        ) as service:
            states = {item_id: service.store.get_state(item_id) for item_id in copy_positions}
            open_doc_ids = {
                item_id: state.doc_id
                for item_id, state in states.items()
                if state and state.is_open
            }
            unresolved -= {*open_doc_ids, *open_doc_ids.values()}
            yield service, list(open_doc_ids)
    if unresolved:
        scope = Scope(
            origin, lambda record: not unresolved.isdisjoint((record.id, record.verdict.doc_id))
        )
        async with open_scoped_service(queue_service, scope) as service:
            yield (
                service,
                [
                    service.store.resolve_item_id(identifier)
                    for identifier in identifiers
                    if identifier in unresolved
                ],
            )
