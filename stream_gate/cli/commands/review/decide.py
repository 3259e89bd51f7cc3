"""`review release`, `reject` and `remove`."""

from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.commands.review.options import (
    filter_options,
    origin_option,
    request_options,
    settings_options,
)
from stream_gate.cli.commands.review.output import report_results
from stream_gate.cli.commands.review.runner import make_scope, run_with_service

if TYPE_CHECKING:
    from stream_gate.policy.schema import QualityPolicy
    from stream_gate.review.decisions.requests import DecisionVerb
    from stream_gate.review.decisions.results import DecisionResult
    from stream_gate.review.service import ReviewService
    from stream_gate.review.settings import ReviewSettings
    from stream_gate.review.store.queue_query import QueueFilter


def _create_decision_command(verb: DecisionVerb, help_text: str, *origins: str) -> click.Command:
    @click.command(
        verb,
        help=f"{help_text}\n\nChoose the documents by ID (from `review list`, or a doc_id), with "
        "filters, or with --all.",
    )
    @click.argument("identifiers", nargs=-1, metavar="[ID]...")
    @origin_option(*origins, default=origins[0])
    @filter_options
    @click.option(
        "--all", "select_all", is_flag=True, help="Choose every document on the --from topic."
    )
    @click.option("--yes", is_flag=True, help="Do not ask for confirmation with filters or --all.")
    @request_options
    @click.option(
        "--unredacted",
        is_flag=True,
        hidden=verb != "release",
        help="Release without redacting sensitive values.",
    )
    @options.policy_options
    @settings_options
    @options.json_option
    def run_decision(
        settings: ReviewSettings,
        policy: QualityPolicy,
        identifiers: tuple[str, ...],
        queue_filter: QueueFilter,
        select_all: bool,
        yes: bool,
        as_json: bool,
        **request_fields: Any,
    ) -> None:
        from stream_gate.gate import Gate
        from stream_gate.review.decisions.requests import OUTCOME_BY_VERB, DecisionRequest
        from stream_gate.review.record_locator import locate_records
        from stream_gate.review.store.queue_query import QueueFilter

        if [bool(identifiers), queue_filter != QueueFilter(), select_all].count(True) != 1:
            raise click.UsageError("Give exactly one of these: IDs, filters or --all.")
        gate = Gate(policy, purpose="inspect")
        request = DecisionRequest(
            outcome=OUTCOME_BY_VERB[verb], pipeline=gate.pipeline, **request_fields
        )

        async def decide_by_id(queue_service: ReviewService) -> list[DecisionResult]:
            return [
                result
                async for service, item_ids in locate_records(
                    queue_service, request.origin, identifiers
                )
                for result in await service.commit_decisions(item_ids, request)
            ]

        async def decide_by_filter(service: ReviewService) -> list[DecisionResult]:
            item_ids, left_out_count = await service.select_for_bulk_decision(queue_filter, verb)
            if left_out_count:
                click.echo(
                    f"Leaving out {left_out_count:,} that would replace a previous version in the "
                    "index. To release those, give --keeps-previous.",
                    err=True,
                )
            if item_ids and not yes:
                if verb == "release" and not request.unredacted:
                    click.echo(
                        "A document with a sensitive value is rewritten without it.", err=True
                    )
                click.confirm(f"{verb.title()} {len(item_ids):,} documents?", abort=True, err=True)
            return await service.commit_decisions(item_ids, request)

        operation, scope = (
            (decide_by_id, None) if identifiers else (decide_by_filter, make_scope(request.origin))
        )
        report_results(
            run_with_service(settings, operation, scope, gate), request.outcome, as_json=as_json
        )

    return run_decision


release = _create_decision_command(
    "release",
    "Send documents to the pass topic and the index topic. Sensitive values are redacted.",
    *("quarantine", "reject", "flag"),
)
reject = _create_decision_command(
    "reject",
    "Send documents to the reject topic. Any that were indexed are deleted from the index.",
    *("quarantine", "flag", "pass"),
)
remove = _create_decision_command(
    "remove",
    "Delete the previous version of documents from the index. It stays there when a newer record "
    "fails, such as a failed fetch.",
    *("reject", "quarantine"),
)
