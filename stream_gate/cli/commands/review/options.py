"""Options shared by the `review` commands."""

import getpass
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli.kafka_options import (
    Callback,
    connection_options,
    topic_options,
    volatile_fields_option,
)
from stream_gate.cli.options import field_options, option
from stream_gate.core.verdict import QualityAction

if TYPE_CHECKING:
    from stream_gate.review.field_filter import FieldFilter


def _get_login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"


def combine_options(*decorators: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    def add_options(command: Callback) -> Callback:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add_options


def settings_options(command: Callback) -> Callback:
    """Add the connection, topic, field and cache options. The command receives `settings`.

    Apply it below `policy_options`, so that it can read the policy's sensitive data searches.
    """

    @connection_options(include_producer=True)
    @topic_options
    @field_options
    @volatile_fields_option
    @option(
        "--cache-dir",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The directory for the SQLite cache, which is safe to delete. [default: your user "
        "cache directory]",
    )
    @option(
        "--held-under",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="An earlier policy with custom sensitive_data patterns. Needed to mask and redact "
        "the documents it judged. Can be repeated.",
    )
    @wraps(command)
    def invoke_with_settings(held_under: tuple[Path, ...], **kwargs: Any) -> Any:
        from stream_gate.policy.schema import QualityPolicy
        from stream_gate.review.masking import collect_custom_searches
        from stream_gate.review.settings import ReviewSettings

        option_values = {
            name: kwargs.pop(name)
            for name in ("connection", "topics", "fields", "volatile_fields", "cache_dir")
        }
        policies = filter(None, [kwargs.get("policy"), *map(QualityPolicy.load, held_under)])
        settings = ReviewSettings(**option_values, searches=collect_custom_searches(policies))
        return command(settings=settings, **kwargs)

    return invoke_with_settings


def _parse_conditions(
    _context: click.Context, _option: click.Parameter, conditions: tuple[str, ...]
) -> FieldFilter:
    from stream_gate.review.field_filter import FieldFilter

    return FieldFilter.from_conditions(conditions)


where_option = click.option(
    "--where",
    "field_filter",
    multiple=True,
    metavar="FIELD=VALUE",
    callback=_parse_conditions,
    help="Only records with this value in this field, which may be a dotted path. Can be repeated: "
    "each field must have one of its values.",
)


def filter_options(command: Callback) -> Callback:
    """Add the filter options. The command receives `queue_filter`, a `QueueFilter`.

    They have no environment variables, because a stale variable would silently change which
    documents a bulk decision affects.
    """
    score_type = click.FloatRange(0, 1)

    @click.option("--issue", metavar="CODE", help="Only documents with this issue.")
    @click.option("--source", help="Only documents from this source.")
    @where_option
    @click.option("--language", metavar="TAG", help="Only documents in this language.")
    @click.option(
        "--judged-by",
        metavar="DIGEST",
        help="Only documents judged by the policy whose digest starts with this.",
    )
    @click.option("--min-score", type=score_type, default=0.0, help="Only scores at or above this.")
    @click.option("--max-score", type=score_type, default=1.0, help="Only scores at or below this.")
    @click.option(
        "--search", metavar="TEXT", help='Only documents with all these whole words and "phrases".'
    )
    @click.option(
        "--keeps-previous",
        is_flag=True,
        help="Only records that left the previous version in the index, such as failed fetches.",
    )
    @wraps(command)
    def invoke_with_filter(
        judged_by: str | None, keeps_previous: bool, field_filter: FieldFilter, **kwargs: Any
    ) -> Any:
        from stream_gate.review.store.queue_query import KEEPS_PREVIOUS_FACET_VALUE, QueueFilter

        names = ("issue", "source", "language", "min_score", "max_score", "search")
        option_values = {name: kwargs.pop(name) for name in names}
        if any(
            isinstance(value, str) and not value.strip()
            for value in (judged_by, *option_values.values())
        ):
            raise click.UsageError("A filter is empty, and would match every document.")
        index_facet = KEEPS_PREVIOUS_FACET_VALUE if keeps_previous else None
        return command(
            queue_filter=QueueFilter(
                policy=judged_by, index=index_facet, fields=field_filter, **option_values
            ),
            **kwargs,
        )

    return invoke_with_filter


def origin_option(*choices: str, default: str = "quarantine") -> Callable[[Callback], Callback]:
    """Add --from, which like the filters has no environment variable.

    The command receives `origin`, a `QualityAction`, or None for the index topic.
    """
    return click.option(
        "--from",
        "origin",
        type=click.Choice(choices or ("quarantine", "reject", "flag", "pass")),
        default=default,
        show_default=True,
        callback=lambda _context, _option, name: None if name == "index" else QualityAction(name),
        help="The topic that the documents are on now.",
    )


reviewer_option = option(
    "--reviewer",
    default=_get_login_name,
    show_default="your login",
    metavar="WHO",
    help="The reviewer's name, recorded with each decision.",
)
request_options = combine_options(
    reviewer_option,
    option("--note", default="", show_default=False, help="A reason, recorded with each decision."),
    click.option(
        "--unverified",
        is_flag=True,
        help="Also send documents that may have a newer version. That cannot be checked once "
        "later input records have expired.",
    ),
)
