"""Terminal output of the `demo` command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.status import Status
from rich.table import Table
from rich.text import Text

from stream_gate.cli.terminal import ACTION_STYLES, format_percent
from stream_gate.core.escaping import escape_unprintable
from stream_gate.core.verdict import QualityAction
from stream_gate.demo.client import MAX_DEMO_RECORD_BYTES, OutputRecord, TopicStats
from stream_gate.demo.cluster import TOPICS
from stream_gate.jobs.approve import ApprovalResult
from stream_gate.jobs.thresholds import format_threshold
from stream_gate.sensitive.redaction import mask_id
from stream_gate.sensitive.scanner import ScannerConfig

_MAX_WIDTH, _INDENT, _ID_WIDTH = 110, 3, 24


class DemoScreen:
    def __init__(self) -> None:
        self._console = console = Console(markup=False, emoji=False, highlight=False)
        console.width = min(console.width, _MAX_WIDTH) if console.is_terminal else _MAX_WIDTH
        self._step_counter = count(1)

    def print_title(self, subject: str) -> None:
        self._console.print(
            Text.assemble(("stream-gate demo", "bold"), f": {escape_unprintable(subject)}")
        )

    def print_step(self, name: str, description: str) -> None:
        heading = (f"{next(self._step_counter)}  {name}", "bold cyan")
        self._console.print(Text.assemble("\n", heading, (f"  {description}", "dim")))

    def print_note(self, text: str, style: str = "") -> None:
        self._print_indented(Text(escape_unprintable(text), style))

    def show_spinner(self, text: str) -> Status:
        return self._console.status(Text(f" {text}", "dim"))

    @contextmanager
    def show_kernel_progress(self) -> Iterator[Callable[[str], None]]:
        """Show a spinner, and yield the callback to invoke when a kernel is compiled."""
        compilation_counter = count()

        def on_compile(module: str) -> None:
            if not next(compilation_counter):
                self.print_note("First run: compiling the scoring kernels for this processor.")
                self.print_note(
                    "That takes about a minute, once. Later runs load them from a cache."
                )
            status.update(Text(f" Compiling {module}", "dim"))

        with self.show_spinner("Loading the scoring kernels") as status:
            yield on_compile

    def print_approval(self, approval: ApprovalResult) -> None:
        self.print_note("DEMO APPROVAL: these thresholds come with the demo.", "bold yellow")
        self.print_note(
            "In real use a person reads the profile first, and runs `stream-gate approve`."
        )
        table = Table.grid(padding=(0, 2))
        threshold_stats = approval.retention["thresholds"]
        for threshold, row in zip(approval.policy.thresholds, threshold_stats, strict=True):
            table.add_row(
                format_threshold(threshold),
                Text(f"{format_percent(row['removes_alone'])} fail", "dim"),
            )
        self._print_indented(table)

    def print_topics(
        self, stats_by_action: Mapping[str, TopicStats], oversized_locations: Sequence[str]
    ) -> None:
        total = sum(stats.record_count for stats in stats_by_action.values())
        for action in QualityAction:
            stats = stats_by_action.get(action, TopicStats())
            description, colour = ACTION_STYLES[action]
            name = (f" {TOPICS.get_action_topic(action)} ", f"bold reverse {colour}")
            count_text = f"  {stats.record_count:,} of {total:,}: {description}"
            self._console.print(Text.assemble("\n", name, (count_text, colour)))
            for routed_record in sorted(
                stats.examples, key=lambda routed_record: routed_record.row or 0
            ):
                self._print_record(routed_record)
            if omitted_count := stats.record_count - len(stats.examples):
                issues = ", ".join(
                    f"{code} {issue_count:,}"
                    for code, issue_count in stats.issue_counts.most_common(4)
                )
                self.print_note(
                    f"and {omitted_count:,} more. All issues: {issues or 'none'}.", "dim"
                )
        counts = ", ".join(
            f"{stats_by_action.get(action, TopicStats()).record_count:,} {action}"
            for action in QualityAction
        )
        total_text = f"{total:,}" if oversized_locations else f"All {total:,}"
        self._console.print(f"\n{total_text} records are routed: {counts}.", style="bold")
        if oversized_locations:
            cause = (
                f"over {MAX_DEMO_RECORD_BYTES / 2**20:g} MiB, which the embedded broker cannot hold"
            )
            self.print_note(
                f"Not sent: {len(oversized_locations):,} {cause}. First: {oversized_locations[0]}.",
                "yellow",
            )
            self.print_note(
                "`stream-gate filter`, and `serve` on a real broker, accept records of this size."
            )

    def print_endpoints(self, endpoints: Mapping[str, str]) -> None:
        self._console.print()
        for name, address in endpoints.items():
            line = Text.assemble(" " * _INDENT, (f"{name:<9}", "bold"), escape_unprintable(address))
            # No hard wrap, so that the address can be copied.
            self._console.print(line, soft_wrap=True)
        self._console.print("\nThe gate is still running. Ctrl-C stops it, and removes its files.")

    def print_live_record(self, routed_record: OutputRecord) -> None:
        colour = ACTION_STYLES[routed_record.action][1]
        self._console.print(
            TOPICS.get_action_topic(QualityAction(routed_record.action)), style=f"bold {colour}"
        )
        self._print_record(routed_record)

    def _print_record(self, routed_record: OutputRecord) -> None:
        if not (verdict := routed_record.verdict):
            return
        reasons = [
            Text.assemble((issue.code, "bold"), "  ", escape_unprintable(issue.message))
            for issue in verdict.issues
        ]
        if not reasons:
            summary = f"{verdict.word_count:,.0f} words, {verdict.language}"
            boilerplate = f"{verdict.boilerplate_ratio:.0%} boilerplate"
            if verdict.text_format:
                summary = f"main content of an HTML page: {summary}"
            reasons = [Text(escape_unprintable(f"{summary}, {boilerplate}"), "dim")]
        doc_id = escape_unprintable(
            mask_id(ScannerConfig().get_scanner(), verdict.doc_id)[-_ID_WIDTH * 2 :]
        )
        if len(doc_id) > _ID_WIDTH:  # Keep the suffix, where paths and URLs differ.
            doc_id = f"…{doc_id[1 - _ID_WIDTH :]}"
        row = Table.grid(padding=(0, 2))
        row.add_column(width=_ID_WIDTH, no_wrap=True)
        row.add_column(width=5, no_wrap=True, style=ACTION_STYLES[routed_record.action][1])
        row.add_column(overflow="fold")
        row.add_row(Text(doc_id), f"{verdict.quality_score:.3f}", Text("\n").join(reasons))
        self._print_indented(row)

    def _print_indented(self, content: RenderableType) -> None:
        self._console.print(Padding.indent(content, _INDENT))
