"""Benchmarks each kind of input and feature through each interface, in CPU time per record."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import yaml
from langchain_core.documents import Document as LangChainDocument
from llama_index.core import Document as LlamaIndexDocument

from benchmarks import common, peers, stream
from benchmarks.filter import time_filter
from stream_gate import Gate
from stream_gate.integrations.langchain import GateTransformer
from stream_gate.integrations.llamaindex import GateTransform
from stream_gate.jobs.train import load_html_pages
from tests.support.kafka import KafkaCluster

REPEATS = 1
RULE_COUNT = 50


def build_draft_policies(sources):
    rules = [
        {
            "name": f"rule{index}",
            "when": {"source": sources[index::RULE_COUNT]},
            "bands": {"pass": (800 + index) / 1000},
        }
        for index in range(RULE_COUNT)
    ]
    return {
        "default": {},
        "redaction": {"gates": {"sensitive_data": {"redact": True}}},
        "rules": {"rules": rules},
    }


def read_workloads(corpus_directory):
    """Return the policy name and the records of each workload."""

    def read_records(name):
        return [
            {key: record[key] for key in ("doc_id", "text", "source") if key in record}
            for record in common.read_dataset(corpus_directory, name)
        ]

    pages = read_records("dev_crawl")
    documents = sorted(read_records("documents_dev"), key=lambda record: len(record["text"]))
    html_pages = load_html_pages([corpus_directory / "dev_html.jsonl.zst"])[1::8]
    html_records = [{"doc_id": index, "text": page.html} for index, page in enumerate(html_pages)]
    return {
        "Web pages": ("default", pages),
        "PDF text, the shorter half": ("default", documents[: len(documents) // 2]),
        "PDF text, the longer half": ("default", documents[len(documents) // 2 :]),
        "Mail and chat": ("default", read_records("messages_dev")),
        "Raw HTML": ("default", html_records),
        "Web pages, with redaction": ("redaction", pages),
        "Mail and chat, with redaction": ("redaction", read_records("messages_dev")),
        f"Web pages, with {RULE_COUNT} rules": ("rules", pages),
    }


def time_in_process(gate, records):
    """Return the CPU seconds of `filter`, of each adapter, and of Curator's cascade."""
    langchain_documents, llamaindex_documents = [], []
    for record in records:
        doc_id, text = str(record["doc_id"]), record["text"]
        metadata = {"source": record.get("source")}
        langchain_documents.append(LangChainDocument(text, id=doc_id, metadata=metadata))
        llamaindex_documents.append(LlamaIndexDocument(text=text, id_=doc_id, metadata=metadata))
    options = {"gate": gate, "on_stopped": lambda *_: None}
    calls = [
        partial(GateTransformer(**options).transform_documents, langchain_documents),
        partial(GateTransform(**options), llamaindex_documents),
    ]
    cascade = peers.build_curator_cascade()
    return [
        time_filter(gate, records, REPEATS),
        *(common.measure_cpu_seconds(call, REPEATS) for call in calls),
        common.measure_cpu_seconds(lambda: [cascade(record["text"]) for record in records]),
    ]


def main(corpus_directory):
    workloads = read_workloads(corpus_directory)
    sources = sorted({record["source"] for record in workloads["Web pages"][1]})
    rows = []
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(KafkaCluster(directory, jvm_options=stream.JVM_OPTIONS))
        for policy_name, draft in build_draft_policies(sources).items():
            policy = stream.create_approved_policy(
                corpus_directory, directory / policy_name, yaml.dump(draft)
            )
            with (
                stream.create_temporary_topics(kafka) as prefix,
                stream.start_worker(kafka, prefix, policy, ()) as worker,
            ):
                measure = partial(
                    stream.measure_backlog, kafka, prefix, worker.wait_for_readiness()
                )
                for name, (workload_policy_name, records) in workloads.items():
                    if workload_policy_name == policy_name:
                        build_backlog = stream.Workload(records, 1).build_backlog
                        worker_seconds = min(measure(build_backlog(1))[0] for _ in range(2))
                        seconds = time_in_process(Gate(policy), records)
                        rows.append(format_row(name, records, worker_seconds, seconds))
    header = ["CPU µs per record", "KB each", "`serve`", "`filter`", "LangChain", "LlamaIndex"]
    common.print_table([*header, "Curator's cascade"], rows)


def format_row(name, records, worker_seconds, total_seconds):
    kilobytes = sum(len(record["text"].encode()) for record in records) / len(records) / 1000
    seconds = [worker_seconds, *(total / len(records) for total in total_seconds)]
    return [name, f"{kilobytes:.1f}", *(f"{value * 1e6:,.0f}" for value in seconds)]


if __name__ == "__main__":
    main(common.parse_corpus_directory(__doc__))
