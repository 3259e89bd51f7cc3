from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.terminal import (
    format_percent,
    print_json,
    print_line,
    print_removals,
    print_table,
    print_warnings,
    track_progress,
)
from stream_gate.core.verdict import QualityAction

if TYPE_CHECKING:
    from stream_gate.pipeline.records import Fields
    from stream_gate.policy.schema import QualityPolicy


@click.command("filter")
@options.inputs_argument
@options.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The output directory.",
)
@options.policy_options
@options.allow_unvalidated_option
@options.all_signals_option
@options.strip_boilerplate_option
@options.workers_option
@options.overwrite_option
@options.field_options
@options.json_option
def command(
    *,
    inputs: tuple[str, ...],
    out: Path,
    policy: QualityPolicy,
    workers: int,
    overwrite: bool,
    fields: Fields,
    as_json: bool,
    **gate_settings: Any,
) -> None:
    """Route documents in files to pass, flag, quarantine or reject.

    INPUT is a file, a glob or a directory. It can hold JSON Lines, JSON, Parquet, CSV, TSV, WARC,
    HTML, Markdown, plain text, PDF, Word, PowerPoint, Excel or mail, uncompressed or compressed
    with gzip, zstd, xz or bzip2. The output is one JSON Lines file for each action, and
    run_manifest.json.
    """
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.gate import Gate
    from stream_gate.jobs.filter import filter_corpus

    corpus = Corpus.from_files(inputs, fields)
    gate = Gate(policy, **gate_settings)
    with track_progress(corpus, "Filtering"):
        manifest = filter_corpus(corpus, gate, out, workers=workers, overwrite=overwrite)
    if as_json:
        print_json(manifest)
    else:
        _print_summary(manifest, out)
    print_warnings(manifest["warnings"])


def _print_summary(manifest: dict[str, Any], output_directory: Path) -> None:
    counts = manifest["counts"]
    rows = []
    for action in QualityAction:
        top_issues = list(manifest["issues"][action].items())[:3]
        issues = ", ".join(f"{name} {count:,}" for name, count in top_issues)
        percentage = format_percent(counts[action] / counts["input"])
        rows.append((action, f"{counts[action]:,}", percentage, issues))
    print_table(None, ["Action", ">Records", ">Share", "Most common issues"], rows)
    print_line(
        f"Wrote {counts['input']:,} records to {output_directory}. "
        f"Policy: {manifest['policy']['status']}."
    )
    print_removals(manifest["removed"])
