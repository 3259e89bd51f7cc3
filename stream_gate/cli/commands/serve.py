"""The `stream-gate serve` command."""

import re
from pathlib import Path
from typing import Any

import click

from stream_gate.cli.kafka_options import (
    connection_options,
    group_option,
    http_option,
    log_options,
    topic_options,
    volatile_fields_option,
)
from stream_gate.cli.options import (
    all_signals_option,
    allow_unvalidated_option,
    field_options,
    languages_option,
    min_words_option,
    option,
    strip_boilerplate_option,
    text_format_option,
)

_FILE_OPTION_KWARGS: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}
_TIMEOUT_OPTION_KWARGS: dict[str, Any] = {"type": click.FloatRange(1, 86_400), "metavar": "SECONDS"}
_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "": 86_400}


def _parse_duration(_context: click.Context, _option: click.Parameter, text: str) -> float:
    """Return the duration `text` in seconds."""
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhd]?)", text)):
        raise click.BadParameter("give a duration such as 14d, 36h or 90m.")
    return float(match[1]) * _SECONDS_BY_UNIT[match[2]]


@click.command()
@option(
    "--policy",
    **_FILE_OPTION_KWARGS,
    help="An approved policy. Changes to the file take effect without a restart.",
)
@allow_unvalidated_option
@min_words_option
@option(
    "--shadow-policy",
    **_FILE_OPTION_KWARGS,
    help="A second policy to try. It routes nothing, and metrics count where it disagrees.",
)
@languages_option
@text_format_option
@topic_options
@group_option
@option(
    "--exactly-once/--at-least-once",
    default=None,
    help="Whether to write outputs and offsets in Kafka transactions. [default: exactly-once with "
    "--index-topic, otherwise at-least-once]",
)
@http_option("127.0.0.1:6066", "The address for /metrics, /healthz and /readyz.")
@connection_options(include_producer=True)
@field_options
@volatile_fields_option
@option(
    "--max-stale",
    default="14d",
    callback=_parse_duration,
    metavar="DURATION",
    help="How long a version stays in the index while its updates fail. Give a number with s, m, "
    "h or d. A bare number is in days.",
)
@all_signals_option
@strip_boilerplate_option
@option(
    "--accept-unusable-start",
    is_flag=True,
    help="Start a new consumer group even if none of the first records is a usable document.",
)
@option(
    "--session-timeout",
    **_TIMEOUT_OPTION_KWARGS,
    default=15,
    help="How long a worker can miss heartbeats before its partitions are reassigned.",
)
@option(
    "--stall-timeout",
    **_TIMEOUT_OPTION_KWARGS,
    default=120,
    help="How long a worker with lag can deliver nothing before /healthz fails.",
)
@option(
    "--record-timeout",
    **_TIMEOUT_OPTION_KWARGS,
    default=10,
    help="How much CPU time a record may take to judge before it is quarantined.",
)
@option(
    "--drain-timeout",
    **_TIMEOUT_OPTION_KWARGS,
    default=20,
    help="How long to keep delivering in-flight records after SIGTERM.",
)
@log_options
def command(**options: Any) -> None:
    """Route records from Kafka to pass, flag, quarantine or reject."""
    import asyncio

    from stream_gate.runtime import allocator
    from stream_gate.worker.settings import WorkerSettings
    from stream_gate.worker.worker import Worker

    if options["exactly_once"] is None:
        # Only transactional fencing keeps a zombie worker's stale write out of the index topic.
        options["exactly_once"] = options["topics"].index is not None
    allocator.configure_malloc_thresholds()
    asyncio.run(Worker(WorkerSettings(**options)).run())
