from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.kafka_options import connection_options
from stream_gate.cli.terminal import (
    format_percent,
    print_json,
    print_line,
    print_removals,
    track_progress,
)

if TYPE_CHECKING:
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.kafka.connection import Connection
    from stream_gate.pipeline.records import Fields

_PATH_TYPE = click.Path(path_type=Path)


@click.command("profile")
@click.argument("inputs", nargs=-1, metavar="[INPUT...]")
@options.option(
    "--out", required=True, type=_PATH_TYPE, metavar="DIR", help="The output directory."
)
@options.option(
    "--language",
    required=True,
    metavar="TAG",
    help="The language of the corpus, which selects the language pack. With several languages, or "
    "`any`, no pack is used.",
)
@options.option(
    "--langpack-dir",
    type=_PATH_TYPE,
    metavar="DIR",
    help="A directory with your own language pack or packs.",
)
@options.option(
    "--policy",
    type=_PATH_TYPE,
    metavar="FILE",
    help="Start from the settings and thresholds of this policy.",
)
@options.text_format_option
@options.threshold_option(
    "A threshold to preselect on the profile page. Can be repeated. The report shows how the "
    "thresholds overlap."
)
@options.gate_option
@options.cleaning_option
@options.min_words_option
@options.option(
    "--sample-size",
    type=click.IntRange(min=1),
    default=200_000,
    help="The most documents to sample.",
)
@options.option(
    "--min-keep-rate",
    default=0.8,
    help="Suggest only thresholds that keep at least this share of documents.",
)
@options.option(
    "--max-keep-rate",
    default=0.995,
    help="Suggest only thresholds that keep at most this share of documents.",
)
@options.workers_option
@options.overwrite_option
@options.field_options
@options.option("--topic", help="Profile the records in this Kafka topic instead of files.")
@connection_options(required=False)
@options.json_option
def command(
    *,
    inputs: tuple[str, ...],
    out: Path,
    policy: Path | None,
    thresholds: tuple[str, ...],
    min_keep_rate: float,
    max_keep_rate: float,
    fields: Fields,
    topic: str | None,
    connection: Connection | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure a corpus and write a candidate policy.

    The profile shows what each gate and threshold would remove. It reads the same files as
    `filter`, or a topic. It changes no consumer group's offsets.
    """
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.jobs.profile.curves import BandSearch
    from stream_gate.jobs.profile.run import profile_corpus
    from stream_gate.jobs.thresholds import parse_thresholds
    from stream_gate.policy.schema import QualityPolicy

    if bool(inputs) == bool(topic) or (topic and not connection):
        raise click.UsageError("Give either INPUT, or --topic with --broker.")
    settings["base"] = QualityPolicy.load(policy) if policy else None
    settings["thresholds"] = parse_thresholds(thresholds)
    settings["search"] = BandSearch(min_keep_rate, max_keep_rate)
    if topic and connection:
        corpus = _open_topic_corpus(connection, topic, fields)
    else:
        corpus = Corpus.from_files(inputs, fields)
    with track_progress(corpus, "Profiling"):
        report = profile_corpus(corpus, out, **settings)
    if as_json:
        print_json(report)
    else:
        _print_summary(report, out)


def _open_topic_corpus(connection: Connection, topic: str, fields: Fields) -> Corpus:
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.corpus.readers import Row
    from stream_gate.topics.snapshot import TopicSnapshot

    snapshot = TopicSnapshot.capture(connection, topic)

    def iter_rows() -> Iterator[tuple[Row, int]]:
        for message, position in snapshot.iter_records(decode_schemas=True):
            if message.value is not None:  # Skip tombstones, which have no document.
                origin = f"{topic}, partition {message.partition}"
                yield Row(message.value, origin, "offset", message.offset, message.key), position

    return Corpus(f"the topic {topic}", iter_rows, snapshot.size, fields)


def _print_summary(report: dict[str, Any], output_directory: Path) -> None:
    from stream_gate.jobs.profile import files
    from stream_gate.jobs.profile.template_renderer import summarize_report

    print_line(f"Profiled {'; '.join(summarize_report(report))}.")
    for reason in dict.fromkeys(report["skipped"].values()):
        names = [name for name, cause in report["skipped"].items() if cause == reason]
        print_line(f"Skipped {', '.join(names)}: {reason}.", dim=True)
    print_line(f"The built-in gates alone keep {format_percent(report['built_in_gates']['kept'])}.")
    for name, spec in report["inherited_thresholds"].items():
        if reason := report["skipped"].get(name):
            print_line(f"The policy's threshold {spec} was dropped: {reason}.")
        else:
            print_line(f"The page starts with the policy's threshold {spec}.")
    if report["overlap"]["given"]:
        retained_percent = format_percent(report["overlap"]["retained_together"])
        print_line(f"{retained_percent} meet all the given thresholds.")
    print_line(
        f"Open {output_directory / files.PAGE_FILE_NAME} to choose gates and thresholds, or read "
        f"{output_directory / files.SUMMARY_FILE_NAME}."
    )
    print_removals(report["removed"])
