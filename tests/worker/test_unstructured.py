import json

from tests.support.kafka_client import Message
from tests.support.records import PROSE
from tests.support.worker import WorkerProcess

HEADER = "Riverbank Farms handbook"


def build_elements(filename, *texts):
    return [
        {"type": kind, "element_id": f"e{index}", "text": text, "metadata": {"filename": filename}}
        for index, (kind, text) in enumerate(
            [("Header", HEADER), *(("NarrativeText", text) for text in texts)]
        )
    ]


def test_the_elements_of_a_file_are_one_document_in_the_index(kafka, prefix):
    input_topic, index_topic = f"{prefix}.raw", f"{prefix}.index"
    elements = build_elements("a.pdf", PROSE, "The last paragraph is short.")
    kafka.create_topic(input_topic)
    kafka.produce(
        input_topic,
        [
            Message(json.dumps(elements).encode()),
            Message({"elements": build_elements("b.pdf", PROSE), "acl": "staff"}),
            Message({"elements": [*elements, *build_elements("c.pdf", PROSE)]}),
            Message({"elements": build_elements("b.pdf", "Too short."), "acl": "hr"}),
        ],
    )
    options = "--format", "unstructured", "--index-topic", index_topic
    with WorkerProcess(kafka.address, prefix, *options) as worker:
        worker.wait_until_caught_up(kafka, prefix)
    messages = kafka.read(index_topic)
    assert [(message.key, bool(message.value)) for message in messages] == [
        (b"a.pdf", True),
        (b"b.pdf", True),
        (b"b.pdf", False),
    ]
    assert messages[0].json["elements"] == elements
    assert (
        messages[0].json["stream_gate"]["clean_text"] == f"{PROSE}\n\nThe last paragraph is short."
    )
    assert kafka.read(f"{prefix}.reject")[0].headers["stream-gate-issues"] == b"missing_text"
