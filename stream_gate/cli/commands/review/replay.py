"""`review replay`, which judges documents again under another policy."""

from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.commands.review.options import (
    filter_options,
    origin_option,
    request_options,
    settings_options,
)
from stream_gate.cli.commands.review.output import print_dry_run, report_results
from stream_gate.cli.commands.review.runner import make_scope, run_with_service
from stream_gate.cli.terminal import print_json
from stream_gate.core.verdict import QualityAction

if TYPE_CHECKING:
    from stream_gate.policy.schema import QualityPolicy
    from stream_gate.review.service import ReviewService
    from stream_gate.review.settings import ReviewSettings
    from stream_gate.review.store.queue_query import QueueFilter


@click.command()
@options.policy_options
@options.allow_unvalidated_option
@origin_option("quarantine", "reject", "index")
@click.option("--apply", is_flag=True, help="Send the documents. Without it, this is a dry run.")
@filter_options
@request_options
@options.all_signals_option
@options.strip_boilerplate_option
@settings_options
@options.json_option
def replay(
    settings: ReviewSettings,
    policy: QualityPolicy,
    origin: QualityAction | None,
    queue_filter: QueueFilter,
    apply: bool,
    as_json: bool,
    **kwargs: Any,
) -> None:
    """Judge quarantined, rejected or indexed documents again.

    The policy must be approved. With --from reject, --issue is required. --from index judges the
    current version of each document on --index-topic.
    """
    from stream_gate.gate import Gate
    from stream_gate.review.replay import Replay, make_issue_predicate
    from stream_gate.review.scope import INDEX_SCOPE

    if origin is None and not settings.topics.index:
        raise click.UsageError("--from index needs --index-topic.")
    if origin == "reject" and not queue_filter.issue:
        raise click.UsageError("--from reject needs --issue CODE.")
    request_fields = {name: kwargs.pop(name) for name in ("reviewer", "note", "unverified")}
    gate = Gate(policy, purpose="stream", **kwargs)

    async def run_replay(service: ReviewService) -> None:
        replay_job = Replay(service, gate)
        request = replay_job.build_request(**request_fields)
        replay_report = await replay_job.dry_run(queue_filter)
        if not as_json:
            print_dry_run(replay_report, is_dry_run=not apply)
        if apply:
            results = await service.commit_decisions(list(replay_job.new_actions), request)
            report_results(results, request.outcome, as_json=as_json, applied=True, **replay_report)
        elif as_json:
            print_json({"applied": False, **replay_report})

    run_with_service(
        settings,
        run_replay,
        make_scope(origin, make_issue_predicate(queue_filter.issue or ""))
        if origin
        else INDEX_SCOPE,
        gate,
    )
