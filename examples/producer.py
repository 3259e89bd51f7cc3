"""Sends files of documents to the gate's input topic. See docs/tutorial.md.

python examples/producer.py examples/documents --broker 127.0.0.1:19092
"""

import hashlib
import json
import os
from pathlib import Path

import click
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from file_access import get_file_acl

from stream_gate.cli.options import field_options, inputs_argument
from stream_gate.core.errors import GateError
from stream_gate.corpus.corpus import Corpus
from stream_gate.corpus.readers.paths import has_documents_extra, make_absolute
from stream_gate.pipeline.decoding.decoder import MAX_RECORD_BYTES

# The gate's record size limit, plus space for the key.
MAX_MESSAGE_BYTES = MAX_RECORD_BYTES + 2**16
# Together, these keep the producer's queue below its limit of 1 GiB.
MAX_QUEUED_RECORDS, MAX_QUEUED_RECORD_BYTES = 1000, 2**19


def create_topic(broker, topic):
    admin = AdminClient({"bootstrap.servers": broker, "log_level": 0})
    if topic not in admin.list_topics(timeout=10).topics:
        new_topic = NewTopic(topic, config={"max.message.bytes": MAX_MESSAGE_BYTES})
        admin.create_topics([new_topic])[topic].result()


def iter_messages(corpus, root_directories):
    """Yield the id and the value of each record. A file that is one document gets an `acl`."""
    for batch in corpus.map(lambda batch: batch):
        records = batch.records
        for row, json_object, doc_id in zip(
            batch.rows, records.json_objects, records.documents.declared_ids, strict=True
        ):
            if json_object and doc_id == row.origin and row.unit is None:
                acl = json.dumps(get_file_acl(row.origin, root_directories))
                yield doc_id, b'{"acl": %b, %b' % (acl.encode(), row.raw[1:])
            else:
                yield doc_id, row.raw


def send_corpus(corpus, root_directories, producer, topic, previous_digests):
    """Produce each record of `corpus` whose digest differs from that in `previous_digests`.

    Return the number of records produced, and the digest of each id in `corpus`.
    """
    digests, sent_count, repeated_count = {}, 0, 0
    for doc_id, value in iter_messages(corpus, root_directories):
        digest = hashlib.sha256(value).hexdigest()
        if digest != digests.get(doc_id, previous_digests.get(doc_id)):
            send_record(producer, topic, doc_id, value)
            sent_count += 1
        if doc_id:
            repeated_count += doc_id in digests
            digests[doc_id] = digest
    if repeated_count:
        print_warning(f"{repeated_count:,} records replace an earlier record with the same id.")
    if message := corpus.stats.describe_generated_ids():
        print_warning(message)
    return sent_count, digests


def send_record(producer, topic, doc_id, value):
    def on_delivery(error, _message):
        if error:
            raise KafkaException(error)

    # The id is the key, so a new version of a document replaces the old one in the index.
    key = doc_id and doc_id.encode(errors="surrogatepass")
    producer.produce(topic, value, key, on_delivery=on_delivery)
    if len(producer) >= MAX_QUEUED_RECORDS or len(value or b"") > MAX_QUEUED_RECORD_BYTES:
        producer.flush()


def find_deleted_ids(corpus, missing_ids):
    """Return those of `missing_ids` whose document is certainly gone."""
    if missing_ids and corpus.stats.unusable_counts.keys() & {"invalid_json", "invalid_encoding"}:
        print_warning("Deleted nothing, because an unreadable record may be a missing document.")
        return []
    return [doc_id for doc_id in missing_ids if not is_skipped_file(doc_id)]


def is_skipped_file(doc_id):
    """Return whether `doc_id` is a file that was skipped because its parser is not installed."""
    return not has_documents_extra() and os.path.isfile(doc_id)  # noqa: PTH113 (never raises)


def load_digests(state_path, scope):
    """Return the digests in the file `state_path`, which must have been saved with `scope`."""
    if not (state_path and state_path.exists()):
        return {}
    state = json.loads(state_path.read_text())
    if state["scope"] != scope:  # Every document of the other inputs would be deleted.
        raise click.ClickException(
            f"{state_path} belongs to {state['scope']}. Use another --state."
        )
    return state["digests"]


def save_digests(state_path, scope, digests):
    temporary_path = state_path.with_name(f".{state_path.name}.partial")
    temporary_path.write_text(json.dumps({"scope": scope, "digests": digests}))
    temporary_path.replace(state_path)


def print_warning(message):
    click.echo(f"Warning: {message}", err=True)


@click.command(help=__doc__.splitlines()[0])
@inputs_argument
@click.option("--broker", required=True)
@click.option("--topic", default="docs.raw", help="It is created if it does not exist.")
@click.option(
    "--state",
    "state_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file that records what was sent. The next run sends only changes and deletions.",
)
@field_options
def main(inputs, broker, topic, state_path, fields):
    scope = {
        "topic": topic,
        "inputs": sorted(os.path.normpath(make_absolute(name)) for name in inputs),
    }
    previous_digests = load_digests(state_path, scope)
    # A glob has no single root, so every parent directory of its files counts.
    root_directories = [Path(name if Path(name).exists() else "/").resolve() for name in inputs]
    settings = {"enable.idempotence": True, "message.max.bytes": MAX_MESSAGE_BYTES, "log_level": 3}
    try:
        corpus = Corpus.from_files(inputs, fields)
        create_topic(broker, topic)
        producer = Producer({"bootstrap.servers": broker, **settings})
        sent_count, digests = send_corpus(
            corpus, root_directories, producer, topic, previous_digests
        )
        deleted_ids = find_deleted_ids(corpus, previous_digests.keys() - digests.keys())
        for doc_id in deleted_ids:
            send_record(producer, topic, doc_id, None)
            del previous_digests[doc_id]
        producer.flush()
    except GateError as error:
        raise click.ClickException(str(error)) from error
    except KafkaException as error:
        raise click.ClickException(f"{broker}: {error.args[0].str()}") from error
    if state_path:
        save_digests(state_path, scope, previous_digests | digests)
    deletions = f" and {len(deleted_ids):,} deletions" if deleted_ids else ""
    print(f"Sent {sent_count:,} records{deletions} to {topic}.")


if __name__ == "__main__":
    main()
