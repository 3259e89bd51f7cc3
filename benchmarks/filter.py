"""Benchmarks `filter` and the Python API against NeMo Curator and datatrove, in CPU time.

All of them run on one core.

stream-gate's time includes reading the file, decoding JSON, judging, and writing and syncing the
output. A peer gets texts that are already in memory. Both exclude startup.
"""

import random
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.common import (
    measure_cpu_seconds,
    parse_corpus_directory,
    print_table,
    read_dataset,
    resize_records,
    write_records,
)
from stream_gate import Gate, QualityPolicy
from stream_gate.corpus.corpus import Corpus
from stream_gate.jobs.filter import filter_corpus

REPEATS = 5


def time_filter(gate, records, repeats=REPEATS):
    with tempfile.TemporaryDirectory() as directory:
        corpus = Corpus.from_files([write_records(Path(directory, "input.jsonl"), records)])
        output_directories = (Path(directory, str(run_index)) for run_index in range(repeats))
        return measure_cpu_seconds(
            lambda: filter_corpus(corpus, gate, next(output_directories)), repeats
        )


def time_per_record_calls(judge_text, records, repeats):
    judge_text(records[0]["text"])

    def judge_all():
        for record in records:
            judge_text(record["text"])

    return measure_cpu_seconds(judge_all, repeats)


def compare_with_peers(pages, chunks):
    gate, uncleaned_policy = Gate(), QualityPolicy(cleaning={"remove": []})
    cascade = "Curator's cascade", peers.build_curator_cascade()
    all_filters = "Curator's 28 filters, no early exit", peers.build_curator_without_early_exit()
    time_default_filter = partial(time_filter, gate)
    cases = [
        ("`filter`, 12 KB pages", time_default_filter, pages, cascade),
        ("`filter`, 500-byte chunks", time_default_filter, chunks, cascade),
        (
            "`filter`, 500 KB documents",
            time_default_filter,
            resize_records(pages, 500_000, 20),
            cascade,
        ),
        (
            "`filter`, pages, `remove: []`",
            partial(time_filter, Gate(uncleaned_policy)),
            pages,
            cascade,
        ),
        (
            "`filter --all-signals`, pages, `remove: []`",
            partial(time_filter, Gate(uncleaned_policy, all_signals=True)),
            pages,
            all_filters,
        ),
        # datatrove is slow, so that comparison uses a fifth of the pages.
        (
            "`filter`, a fifth of the pages",
            time_default_filter,
            pages[::5],
            ("datatrove", peers.build_datatrove_cascade()),
        ),
        (
            "`Gate.judge`, one page a call",
            partial(time_per_record_calls, gate.judge, repeats=REPEATS),
            pages,
            cascade,
        ),
    ]
    rows = []
    for name, time_gate, records, (peer_name, peer) in cases:
        gate_micros = time_gate(records) * 1e6 / len(records)
        peer_micros = time_per_record_calls(peer, records, repeats=2) * 1e6 / len(records)
        ratio = f"{peer_micros / gate_micros:.1f}×"
        rows.append([name, f"{gate_micros:,.0f}", peer_name, f"{peer_micros:,.0f}", ratio])
    print_table(["Work", "µs a document", "Peer", "Peer's µs", "Ratio"], rows)


def compare_call_sizes(chunks):
    gate, texts = Gate(), [chunk["text"] for chunk in chunks]
    single_seconds = time_per_record_calls(gate.judge, chunks, REPEATS)
    batch_seconds = measure_cpu_seconds(partial(gate.judge_batch, texts), REPEATS)
    cells = [f"{seconds * 1e6 / len(texts):,.0f}" for seconds in (single_seconds, batch_seconds)]
    header = ["`Gate.judge`, µs a chunk", "`Gate.judge_batch`", "Ratio"]
    print_table(header, [[*cells, f"{single_seconds / batch_seconds:.1f}×"]])


def compare_scripts(corpus_directory):
    """Compare the cost per byte of each language with English prose from the same source."""
    gate, rng = Gate(QualityPolicy().with_languages("any")), random.Random(0)
    dataset, costs = read_dataset(corpus_directory, "multilingual"), {}
    for language in ("en", "ru", "hi", "zh", "ar"):
        texts = [record["text"] for record in dataset if record["language"] == language]
        records = [
            {"doc_id": index, "text": "\n".join(rng.sample(texts, 6))} for index in range(1000)
        ]
        byte_count = sum(len(record["text"].encode()) for record in records)
        costs[language] = time_filter(gate, records) / byte_count
    rows = [
        [language, f"{cost * 1e9:.1f}", f"{cost / costs['en']:.2f}×"]
        for language, cost in costs.items()
    ]
    print_table(["Language", "`filter`, CPU ms per MB of text", "Beside English"], rows)


def main():
    corpus_directory = parse_corpus_directory(__doc__)
    pages = read_dataset(corpus_directory, "dev_crawl")
    chunks = resize_records(pages, 500, 20_000)
    compare_with_peers(pages, chunks)
    compare_call_sizes(chunks[::10])
    compare_scripts(corpus_directory)


if __name__ == "__main__":
    main()
