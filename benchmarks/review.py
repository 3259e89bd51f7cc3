"""Compares the review server's CPU cost with 100,000 and with 1,000 quarantined pages."""

import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

from benchmarks.common import parse_corpus_directory, print_table, read_dataset
from stream_gate import Gate
from tests.support.kafka import KafkaCluster
from tests.support.review import ReviewProcess, ReviewTopics

QUEUE_SIZES = (1_000, 100_000)
ROUNDS, REQUESTS_PER_ROUND = 5, 8


def generate_quarantined_pages(pages, count):
    """Yield `count` documents with real scores and issues, repeating `pages` under new ids."""
    verdicts = [verdict.to_dict() for verdict in Gate().judge_batch(pages)]
    for index, (page, verdict) in enumerate(
        islice(cycle(zip(pages, verdicts, strict=True)), count)
    ):
        verdict_fields = {name: verdict[name] for name in ("quality_score", "issues", "language")}
        # Use new sources every ten passes, because a longer queue has more distinct sources.
        source = f"{index // len(pages) // 10 or ''}{page['source']}"
        yield {
            "doc_id": f"d{index}",
            "source": source,
            "text": page["text"],
            "verdict": verdict_fields,
        }


def get_server_cpu_seconds(server):
    """Return the CPU time of all `server` threads, at nanosecond resolution. Linux only."""
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def measure_request_cost(server, paths):
    """Request each of `paths`, and return the server's mean CPU milliseconds per request."""
    start_seconds = get_server_cpu_seconds(server)
    for path in paths:
        assert server.request_json(path)[0] == 200
    return 1000 * (get_server_cpu_seconds(server) - start_seconds) / len(paths)


def build_request_paths(small_server):
    """Return the request paths of each user action. Both servers get the same requests."""
    [source, *_] = small_server.fetch_queue_page()["counts"]["source"]
    queries = {
        "Open the queue": "",
        "Order by score": "order=highest",
        "Filter by issue": "issue=low_quality",
        "Filter by language and score": "language=en&min_score=0.2&max_score=0.9",
        "Filter by source": f"source={source}",
        "Filter by a field": f"where=source={source}",
        "Search for a common word": "search=the",
        "Search for a rare word": "search=volcano",
        "Search for a phrase": "search=%22privacy+policy%22",
        "Search within an issue": "search=the&issue=low_quality",
        "Search within a source": f"search=the&source={source}",
    }
    return {name: [f"api/queue?{query}"] * REQUESTS_PER_ROUND for name, query in queries.items()}


def report_request_costs(servers):
    rows = []
    documents = [server.fetch_queue_page()["items"] for server in servers]
    workloads = {name: [paths, paths] for name, paths in build_request_paths(servers[0]).items()}
    workloads["Move to the next document"] = [
        [f"api/documents/{item['id']}" for item in items] for items in documents
    ]
    for name, paths in workloads.items():
        # The minimum over the rounds excludes the server's once-per-second Kafka poll.
        rounds = [
            list(map(measure_request_cost, servers, paths, strict=True)) for _ in range(ROUNDS)
        ]
        small_cost, large_cost = map(min, zip(*rounds, strict=True))
        rows.append(
            [name, f"{small_cost:.2f}", f"{large_cost:.2f}", f"{large_cost / small_cost:.1f}×"]
        )
    print_table(["Server CPU, ms", *(f"{size:,} held" for size in QUEUE_SIZES), "Ratio"], rows)


def measure_bulk_release(server, count):
    ids = server.request_json("api/selection")[1]["ids"][:count]
    start_seconds = get_server_cpu_seconds(server)
    for start in range(0, len(ids), 500):
        assert set(server.post_decision("release", *ids[start : start + 500])) == {"done"}
    return f"{1000 * (get_server_cpu_seconds(server) - start_seconds) / count:.2f}"


def run_benchmark(kafka, pages, directory):
    with ExitStack() as stack:
        servers, startup_costs = [], []
        for size in QUEUE_SIZES:
            review_topics = ReviewTopics(
                kafka, f"held-{size}-{time.time_ns()}", Path(directory, str(size)), 4
            )
            documents = generate_quarantined_pages(pages, size)
            while batch := list(islice(documents, 5000)):
                review_topics.produce_with_verdicts(batch)
            server = stack.enter_context(ReviewProcess(*review_topics.options, fresh=True))
            server.wait_for_condition(
                lambda s=server: s.get("/readyz")[0] == 200, "the cache", 3600
            )
            startup_seconds = get_server_cpu_seconds(server)
            assert server.request_json("api/selection?search=volcano", timeout=3600)[0] == 200
            cache_bytes = sum(
                file.stat().st_size for file in review_topics.cache_directory.iterdir()
            )
            startup_costs.append(
                [
                    f"{startup_seconds:.0f}",
                    f"{get_server_cpu_seconds(server):.0f}",
                    f"{cache_bytes / 1e6:,.0f}",
                ]
            )
            servers.append(server.wait_for_queue_size(size))
        report_request_costs(servers)
        rows = [
            [
                f"{size:,}",
                *startup_cells,
                measure_bulk_release(server, min(size, 2000)),
                f"{server.get_peak_megabytes():.0f}",
            ]
            for size, server, startup_cells in zip(QUEUE_SIZES, servers, startup_costs, strict=True)
        ]
        column_names = [
            "CPU s to start with no cache",
            "And until all is searchable",
            "Cache MB",
            "CPU ms a document, in a bulk release",
            "Peak MB",
        ]
        print_table(["Held", *column_names], rows)


def main():
    pages = read_dataset(parse_corpus_directory(__doc__), "dev_crawl")
    with tempfile.TemporaryDirectory() as directory, KafkaCluster(directory) as kafka:
        run_benchmark(kafka, pages, directory)


if __name__ == "__main__":
    main()
