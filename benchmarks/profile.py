"""Benchmarks `profile` against NeMo Curator's filters.

It also times `profile` and `filter` with one and two workers.

stream-gate's time includes reading, decoding, hashing, every signal, the analysis and writing all
files. Curator gets texts that are already in memory. Both exclude startup. The second table is in
wall-clock time, so it needs two idle cores.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.common import (
    measure_cpu_seconds,
    parse_corpus_directory,
    print_table,
    read_dataset,
    write_records,
)
from stream_gate import Gate
from stream_gate.corpus.corpus import Corpus
from stream_gate.jobs.filter import filter_corpus
from stream_gate.jobs.profile.run import profile_corpus

COPY_COUNT = 20
REPEATS = 2


def measure_wall_seconds(run_job, worker_count):
    # A new directory keeps the deletion of old output out of the timing.
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        run_job(output_directory=Path(directory, "out"), workers=worker_count)
        return time.perf_counter() - start


def measure_speedup(name, run_job, round_count):
    # Interleave the runs, so that background load affects both equally.
    pairs = [
        [measure_wall_seconds(run_job, worker_count) for worker_count in (1, 2)]
        for _ in range(round_count)
    ]
    one_worker_seconds, two_worker_seconds = map(min, zip(*pairs, strict=True))
    return [
        name,
        f"{one_worker_seconds:.2f}",
        f"{two_worker_seconds:.2f}",
        f"{one_worker_seconds / two_worker_seconds:.2f}×",
    ]


def main():
    pages = read_dataset(parse_corpus_directory(__doc__), "dev_crawl")
    with tempfile.TemporaryDirectory() as directory:
        small_corpus, large_corpus = (
            Corpus.from_files(
                [write_records(Path(directory, f"{copy_count}.jsonl"), pages * copy_count)]
            )
            for copy_count in (1, COPY_COUNT)
        )
        run_profile = partial(
            profile_corpus, output_directory=Path(directory, "p"), language="en", overwrite=True
        )
        signal_count = len(run_profile(small_corpus)["signals"])

        peer = peers.build_curator_without_early_exit()
        peer_seconds = measure_cpu_seconds(lambda: [peer(page["text"]) for page in pages]) / len(
            pages
        )
        rows = []
        for corpus, count in ((small_corpus, len(pages)), (large_corpus, COPY_COUNT * len(pages))):
            gate_seconds = measure_cpu_seconds(partial(run_profile, corpus), REPEATS) / count
            timing_cells = (
                f"{gate_seconds * 1e6:,.0f}",
                f"{peer_seconds * 1e6:,.0f}",
                f"{peer_seconds / gate_seconds:.1f}×",
            )
            rows.append([f"`profile`, {signal_count} signals, {count:,} pages", *timing_cells])
        print_table(["Work", "µs a page", "Curator's 28 filters, no early exit", "Ratio"], rows)

        run_filter = partial(filter_corpus, large_corpus, Gate())
        rows = [
            measure_speedup("`profile`", partial(run_profile, large_corpus), 2),
            measure_speedup("`filter`", run_filter, 4),
        ]
        print_table(
            [f"{COPY_COUNT * len(pages):,} pages", "One worker, s", "Two, s", "Ratio"], rows
        )


if __name__ == "__main__":
    main()
