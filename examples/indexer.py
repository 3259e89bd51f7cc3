"""Synchronizes a vector index with the gate's topics. See docs/indexing.md.

python examples/indexer.py index.db follow --broker 127.0.0.1:19092 --topic docs.index
python examples/indexer.py postgresql://localhost/rag search "late fees" --where acl=everyone
"""

import hashlib
import json
import math
import time
import uuid
from functools import cache
from itertools import batched
from typing import NamedTuple

import click
import numpy as np
import onnxruntime
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError
from huggingface_hub import hf_hub_download
from semantic_text_splitter import TextSplitter
from tokenizers import Tokenizer
from vector_stores import open_store

from stream_gate.cli.options import field_options
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import get_nested_value

MODEL = "Xenova/all-MiniLM-L6-v2"
# The model was trained on 256 tokens, of which two are special tokens.
CHUNK_TOKENS, OVERLAP_TOKENS = 254, 32
TRANSACTION_RECORDS, PROGRESS_SECONDS = 4, 10
ACTIONS = ("pass", "flag", "quarantine", "reject")
REVISION_HEADERS = ("stream-gate-judged-again", "stream-gate-reopened")


@cache
def _load_model():
    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    splitter = TextSplitter.from_huggingface_tokenizer(tokenizer, CHUNK_TOKENS, OVERLAP_TOKENS)
    tokenizer.enable_truncation(CHUNK_TOKENS + 2)  # For a long query.
    weights_path = hf_hub_download(MODEL, "onnx/model_quantized.onnx")
    model = onnxruntime.InferenceSession(weights_path, providers=["CPUExecutionProvider"])
    return splitter, tokenizer, model


def split_text(text):
    return _load_model()[0].chunks(text)


def embed_text(text):
    """Return the L2-normalized mean of the token embeddings of `text`, as a JSON array."""
    _, tokenizer, model = _load_model()
    token_ids = np.array([tokenizer.encode(text).ids])
    inputs = {
        "input_ids": token_ids,
        "attention_mask": np.ones_like(token_ids),
        "token_type_ids": 0 * token_ids,
    }
    mean = model.run(None, inputs)[0][0].mean(axis=0)
    return json.dumps((mean / np.linalg.norm(mean)).tolist())


class Version(NamedTuple):
    """A document version.

    Offsets are comparable only within one `origin`: a topic name, topic id and partition.
    """

    origin: str
    offset: int
    review_timestamp: int
    write_timestamp: int

    @classmethod
    def from_headers(cls, headers, timestamp, is_reviewed):
        parts = ("topic", "topic-id", "partition")
        origin = b" ".join(headers.get(f"stream-gate-source-{part}", b"") for part in parts)
        offset = int(headers["stream-gate-source-offset"])
        return cls(origin.decode(), offset, timestamp if is_reviewed else 0, timestamp)

    def is_before(self, other):
        if self.origin != other.origin:
            return self.write_timestamp < other.write_timestamp
        return (self.offset, self.review_timestamp) < (other.offset, other.review_timestamp)


class VectorIndex:
    def __init__(self, location):
        self._store = open_store(location)
        self._execute = self._store.execute

    def search(self, query, count, conditions=()):
        """Return the id, action and text of the `count` chunks that are nearest to `query`.

        `conditions` are (field, value) pairs. A document must match one value of each field.
        """
        alternatives_by_field = {}
        for field, value in conditions:
            condition = self._store.build_condition(field, value)
            alternatives_by_field.setdefault(field, []).append(condition)
        where_sql, parameters = "true", []
        for alternatives in alternatives_by_field.values():
            where_sql += f" AND ({' OR '.join(sql for sql, _ in alternatives)})"
            parameters += [value for _, values in alternatives for value in values]
        sql = f"""SELECT doc_id, action, text FROM chunks JOIN documents USING (key)
            WHERE {where_sql} ORDER BY {self._store.distance_sql} LIMIT ?"""
        return self._execute(sql, *parameters, embed_text(query), count)

    def __len__(self):
        return self._execute("SELECT count(*) FROM documents")[0][0]

    def get_next_offset(self, topic, partition):
        sql = "SELECT next_offset FROM next_offsets WHERE topic = ? AND part = ?"
        rows = self._execute(sql, topic, partition)
        return rows[0][0] if rows else OFFSET_BEGINNING

    def apply_messages(self, messages, fields, *, is_ordered):
        """Apply `messages` and save their offsets in one transaction.

        A crash then neither skips nor repeats a record, and a search never sees half a document.
        """
        sql = """INSERT INTO next_offsets VALUES (?, ?, ?) ON CONFLICT (topic, part)
            DO UPDATE SET next_offset = excluded.next_offset"""
        with self._store.begin_transaction():
            for message in messages:
                self._apply_message(message, fields, is_ordered)
                self._execute(sql, message.topic(), message.partition(), message.offset() + 1)

    def _apply_message(self, message, fields, is_ordered):
        record = json.loads(message.value()) if message.value() else {}  # Empty for a tombstone.
        verdict = record.get("stream_gate", {})
        headers = dict(message.headers())
        if verdict.get("keeps_previous") or headers.keys() & {
            "stream-gate-keeps-previous",
            "stream-gate-erased",
            "stream-gate-copy-of",
        }:
            return  # This record must not change the index.
        key = headers.get("stream-gate-index-key") or headers.get("stream-gate-id")
        key = key or headers.get("stream-gate-key", message.key())
        key = key or _sanitize_text(verdict.get("doc_id", "")).encode()
        key = hashlib.sha256(key).hexdigest()  # A Kafka key may be binary, or too long to index.
        if not is_ordered:
            is_revised = "review" in verdict or not headers.keys().isdisjoint(REVISION_HEADERS)
            version = Version.from_headers(headers, message.timestamp()[1], is_revised)
            if not self._advance_version(key, version):
                return

        chunks = []
        self._execute("DELETE FROM documents WHERE key = ?", key)
        if verdict.get("action") in ("pass", "flag"):
            text, metadata = _extract_document(message, verdict, fields)
            chunks = split_text(_sanitize_text(text))
            values = (_sanitize_text(verdict["doc_id"]), verdict["action"], json.dumps(metadata))
            self._execute("INSERT INTO documents VALUES (?, ?, ?, ?)", key, *values)
        self._replace_chunks(key, chunks)

    def _advance_version(self, key, version):
        """Store `version` and return True, unless the stored version of `key` is later."""
        sql = "SELECT origin, source_offset, reviewed, written FROM document_versions WHERE key = ?"
        if any(version.is_before(Version(*row)) for row in self._execute(sql, key)):
            return False
        self._execute("DELETE FROM document_versions WHERE key = ?", key)
        self._execute("INSERT INTO document_versions VALUES (?, ?, ?, ?, ?)", key, *version)
        return True

    def _replace_chunks(self, key, chunks):
        rows = self._execute("SELECT text FROM chunks WHERE key = ? ORDER BY number", key)
        if [text for (text,) in rows] == chunks:
            return  # Only the metadata changed, so the embeddings are still valid.
        self._execute("DELETE FROM chunks WHERE key = ?", key)
        sql = f"INSERT INTO chunks VALUES (?, ?, ?, {self._store.vector_sql})"
        for number, chunk in enumerate(chunks):
            self._execute(sql, key, number, chunk, embed_text(chunk))


def _extract_document(message, verdict, fields):
    """Return the text to embed, and the record's other fields."""
    records = decode_records([message.value()], fields)
    (text,) = records.get_column(fields.text)
    if not isinstance(text, str):
        cause = f"{message.topic()}, offset {message.offset()}: {records.errors[0].message}"
        raise click.ClickException(f"{cause} Use the gate's --format and --text-field.")
    metadata = _sanitize_json(records.rows[0])
    for path in (
        "stream_gate",
        fields.text,
        *fields.record_format.fallback_paths.get(fields.text, ()),
    ):
        metadata.pop(path, None)
        parent_path, _, name = path.rpartition(".")
        if isinstance(parent := get_nested_value(metadata, parent_path), dict):
            parent.pop(name, None)
    metadata["quality_score"] = verdict.get("quality_score")
    # Never embed HTML markup.
    return verdict.get("clean_text", "" if "text_format" in verdict else text), metadata


def _sanitize_json(value):
    """Return a copy of `value` without the strings and numbers that PostgreSQL refuses."""
    match value:
        case dict():
            return {_sanitize_text(name): _sanitize_json(item) for name, item in value.items()}
        case list():
            return list(map(_sanitize_json, value))
        case str():
            return _sanitize_text(value)
        case float() if not math.isfinite(value):
            return None
    return value


def _sanitize_text(text):
    """Remove NULs from `text` and replace lone surrogates.

    A document flagged as damaged_text may contain either.
    """
    return text.encode(errors="replace").decode().replace("\0", "")


@click.group(help=__doc__.splitlines()[0])
@click.argument("database", metavar="FILE_OR_URL")
@click.pass_context
def main(context, database):
    context.obj = VectorIndex(database)


@main.command()
@click.option("--broker", required=True)
@click.option("--topic", help="The gate's --index-topic.")
@click.option("--prefix", default="docs", help="Without --topic: read these four topics.")
@click.option("--once", is_flag=True, help="Stop at the end of the topics.")
@field_options
@click.pass_obj
def follow(index, broker, topic, prefix, once, fields):
    """Store what is kept, and delete what is stopped or deleted."""
    pending_partitions = {None}

    def on_assign(consumer, partitions):
        for partition in partitions:
            partition.offset = index.get_next_offset(partition.topic, partition.partition)
        consumer.assign(partitions)
        pending_partitions.clear()
        pending_partitions.update(
            (partition.topic, partition.partition) for partition in partitions
        )

    settings = {
        "bootstrap.servers": broker,
        "group.id": f"indexer-{uuid.uuid4()}",  # Offsets are stored in the index.
        "enable.auto.commit": False,
        "max.poll.interval.ms": 86_400_000,  # Embedding a few long manuals takes minutes.
        "enable.partition.eof": True,
        # Skipping expired records would miss their deletions.
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
    }
    consumer, progress_time = Consumer(settings), time.monotonic() + PROGRESS_SECONDS
    consumer.subscribe(
        [topic] if topic else [f"{prefix}.{action}" for action in ACTIONS], on_assign=on_assign
    )
    try:
        while pending_partitions or not once:
            events = consumer.consume(200, timeout=0.2)
            messages = [event for event in events if not event.error()]
            for batch in batched(messages, TRANSACTION_RECORDS, strict=False):
                index.apply_messages(batch, fields, is_ordered=bool(topic))
                if time.monotonic() > progress_time:
                    click.echo(f"Embedding: {len(index):,} documents so far.", err=True)
                    progress_time = time.monotonic() + PROGRESS_SECONDS
            for event in filter(lambda event: event.error(), events):
                if event.error().code() != KafkaError._PARTITION_EOF:
                    raise click.ClickException(event.error().str())
                pending_partitions.discard((event.topic(), event.partition()))
    finally:
        consumer.close()
    print(f"The index holds {len(index):,} documents.")


@main.command()
@click.argument("query")
@click.option("--count", default=5)
@click.option("--where", multiple=True, metavar="FIELD=VALUE", help="Filter by a record's field.")
@click.pass_obj
def search(index, query, count, where):
    """Print the nearest chunks, as JSON Lines."""
    conditions = [condition.split("=", 1) for condition in where]
    if any(len(condition) != 2 for condition in conditions):
        raise click.BadParameter("expected FIELD=VALUE", param_hint="--where")
    for doc_id, action, text in index.search(query, count, conditions):
        print(json.dumps({"doc_id": doc_id, "action": action, "text": text}))


if __name__ == "__main__":
    main()
