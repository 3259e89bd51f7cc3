"""Benchmarks `filter` on HTML pages, including file I/O, against trafilatura's extraction alone."""

from functools import partial

import trafilatura

from benchmarks.common import (
    measure_cpu_seconds,
    parse_corpus_directory,
    print_table,
)
from benchmarks.filter import time_filter
from stream_gate import Gate, QualityPolicy
from stream_gate.jobs.train import load_html_pages

SAMPLE_STRIDE = 4  # Use a quarter of the pages, because trafilatura is slow.
ROUNDS = 5  # Interleave both tools, so that background load affects them equally.


def extract_all(pages):
    return [trafilatura.extract(page) for page in pages]


def build_records(pages):
    return [{"doc_id": index, "text": page} for index, page in enumerate(pages)]


def main():
    corpus_path = parse_corpus_directory(__doc__) / "dev_html.jsonl.zst"
    pages = [page.html for page in load_html_pages([corpus_path])[::SAMPLE_STRIDE]]
    policies = {
        "The defaults": QualityPolicy(),
        "No search for sensitive data": QualityPolicy(gates={"sensitive_data": {"find": []}}),
    }
    gates = {name: Gate(policy.with_languages("any")) for name, policy in policies.items()}
    for gate in gates.values():
        time_filter(gate, build_records(pages[:20]), repeats=1)
    extract_all(pages[:1])
    gate_seconds, peer_seconds = dict.fromkeys(gates, 0.0), 0.0
    for round_index in range(ROUNDS):
        batch = pages[round_index::ROUNDS]
        peer_seconds += measure_cpu_seconds(partial(extract_all, batch))
        for name, gate in gates.items():
            gate_seconds[name] += time_filter(gate, build_records(batch), repeats=1)
    scale = 1e3 / len(pages)
    rows = [
        [
            name,
            f"{seconds * scale:.2f}",
            f"{peer_seconds * scale:.1f}",
            f"{peer_seconds / seconds:.1f}×",
        ]
        for name, seconds in gate_seconds.items()
    ]
    print_table(["Policy", "`filter`, CPU ms a page", "trafilatura's extraction", "Ratio"], rows)


if __name__ == "__main__":
    main()
