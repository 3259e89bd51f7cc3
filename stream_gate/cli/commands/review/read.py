"""`review list`, `show` and `export`, which change nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.commands.review.options import (
    filter_options,
    origin_option,
    settings_options,
    where_option,
)
from stream_gate.cli.commands.review.output import print_document, print_queue
from stream_gate.cli.commands.review.runner import make_scope, run_with_service
from stream_gate.cli.terminal import print_json, print_line, print_warnings
from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction

if TYPE_CHECKING:
    from stream_gate.policy.schema import QualityPolicy
    from stream_gate.review.field_filter import FieldFilter
    from stream_gate.review.service import ReviewService
    from stream_gate.review.settings import ReviewSettings
    from stream_gate.review.store.queue_query import QueueFilter


@click.command("list")
@origin_option()
@filter_options
@options.option(
    "--order",
    type=click.Choice(["oldest", "newest", "highest", "lowest"]),
    default="oldest",
    help="Sort by age or by score.",
)
@options.option(
    "--limit", type=click.IntRange(min=1), default=50, help="The most documents to list."
)
@options.policy_options
@settings_options
@options.json_option
def list_(
    settings: ReviewSettings,
    origin: QualityAction,
    queue_filter: QueueFilter,
    order: Any,
    limit: int,
    as_json: bool,
    **_: Any,
) -> None:
    """List quarantined documents.

    It also counts them by issue, source and language. Use --from to list the documents on another
    output topic.
    """

    async def fetch_listing(service: ReviewService) -> dict[str, Any]:
        if queue_filter.search:
            await service.build_index()
        queue_query = service.store.query_items(queue_filter)
        match_count, facet_counts = queue_query.count_matches()
        items = [row.summary for row in queue_query.fetch_page(order, limit)]
        return {
            "held": len(service.store),
            "matching": match_count,
            "counts": facet_counts,
            "items": items,
        }

    (print_json if as_json else print_queue)(
        run_with_service(settings, fetch_listing, make_scope(origin))
    )


@click.command()
@click.argument("identifier", metavar="ID")
@origin_option()
@options.policy_options
@settings_options
@options.json_option
def show(
    settings: ReviewSettings,
    identifier: str,
    origin: QualityAction,
    policy: QualityPolicy,
    as_json: bool,
) -> None:
    """Show a document with its issues and review decisions.

    ID is an id from `review list`, or a doc_id.
    """
    from stream_gate.gate import Gate
    from stream_gate.review.record_locator import locate_records
    from stream_gate.review.serializers import build_detail

    gate = Gate(policy, purpose="inspect")

    async def fetch_detail(queue_service: ReviewService) -> dict[str, Any]:
        details = [
            build_detail(record, settings.searches, gate.pipeline) | status
            async for service, item_ids in locate_records(queue_service, origin, [identifier])
            for item_id in item_ids
            if (record := service.store.get_record(item_id))
            and (status := service.get_document_status(item_id))
        ]
        if not details:
            cause = f"{identifier!a} was deleted or replaced, and its text is erased."
            raise RefusalError(
                "document_erased", cause, "Run `stream-gate audit --doc-id ID` to see its history."
            )
        return details[0]

    (print_json if as_json else print_document)(run_with_service(settings, fetch_detail))


@click.command()
@options.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The JSON Lines file to write.",
)
@where_option
@options.overwrite_option
@options.policy_options
@settings_options
@options.json_option
def export(
    settings: ReviewSettings,
    out: Path,
    field_filter: FieldFilter,
    overwrite: bool,
    as_json: bool,
    **_: Any,
) -> None:
    """Export reviewed documents with their labels.

    Each is labelled good or junk, for `evaluate` and `train`.
    """
    from stream_gate.corpus.atomic_output import check_output_paths
    from stream_gate.review.export import export_labels

    async def run_export(service: ReviewService) -> dict[str, Any]:
        return await export_labels(service.restrict(field_filter), out, overwrite=overwrite)

    check_output_paths([out], overwrite=overwrite)
    result = run_with_service(settings, run_export)
    if as_json:
        print_json(result)
    else:
        print_line(f"Wrote {result['good']:,} good and {result['junk']:,} junk documents to {out}.")
        if result["left_out"]:
            print_line(
                f"Left out {result['left_out']:,} that were deleted, have expired or have no text."
            )
    print_warnings(result["warnings"])
