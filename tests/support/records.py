"""Synthetic texts and records for the stream tests."""

import json
import random
from codecs import BOM_UTF8

from stream_gate import Gate
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields
from tests.support.kafka_client import Message

SENTENCES = [
    "The river drops most of its silt where the valley widens and the current slows.",
    "Farmers on the lower terraces have relied on that soil for many generations.",
    "After the dam was finished, the spring floods became smaller and easier to predict.",
    "Surveys taken over the next twenty years showed that the delta had begun to shrink.",
    "Engineers now release a pulse of water each April to carry some of the sand downstream.",
    "The results are modest, but several islands near the mouth have stopped eroding.",
    "Fish that spawn in shallow gravel have also returned to two of the side channels.",
    "Not everyone is satisfied, because the releases reduce the power sold in summer.",
    "A committee of growers, biologists and town officials reviews the schedule every winter.",
    "Their last report recommends a longer pulse in wet years and none at all during drought.",
    "Similar trials elsewhere suggest that the benefits take at least a decade to appear.",
    "For that reason the agency has promised to keep measuring until the evidence is clear.",
]
PROSE = " ".join(SENTENCES)
MENU = "\n".join(
    f"{entry} {n}"
    for n in range(9)
    for entry in ("Home", "Sign in", "View cart", "Cookie settings")
)


def sample_sentences(rng, sentence_count=10):
    return " ".join(rng.sample(SENTENCES, sentence_count))


def make_page_message(doc_id, text=PROSE, **message_fields):
    return Message({"doc_id": doc_id, "text": text}, key=doc_id.encode(), **message_fields)


def make_page_messages(count, start=0):
    """Return `count` messages, of which the default policy keeps some and stops the rest."""
    texts = [PROSE, PROSE, "Too short.", MENU, PROSE + "\0"]
    return [
        make_page_message(f"d{index}", texts[index % len(texts)])
        for index in range(start, start + count)
    ]


def generate_random_bytes(size, seed=0):
    """Return `size` seeded random bytes, which are incompressible."""
    return random.Random(seed).randbytes(size)


def _encode_record(text=PROSE, **members):
    return json.dumps({"text": text, **members}).encode()


def _encode_with_member(member):
    return _encode_record()[:-1] + b", " + member + b"}"


# Edge-case name -> (record bytes, expected issue code). None means that the record must be kept.
EDGE_CASE_RECORDS = {
    "empty text": (_encode_record(""), "too_short"),
    "white space": (_encode_record(" \n\t "), "too_short"),
    "CRLF": (_encode_record(PROSE.replace(". ", ".\r\n")), None),
    "CR": (_encode_record(PROSE.replace(". ", ".\r")), None),
    "NFD": (_encode_record(PROSE.replace("river", "cafe\u0301")), None),
    "BOM in the text": (_encode_record("\ufeff" + PROSE), None),
    "BOM before the record": (BOM_UTF8 + _encode_record() + b"\r\n", None),
    "U+2028": (_encode_record().replace(b". ", ".\u2028".encode(), 1), None),
    "lone surrogate": (_encode_record(PROSE + "\ud83d"), None),
    "NUL": (_encode_record(PROSE + "\0"), None),
    "tag character": (_encode_record(PROSE + "\U000e0041"), "hidden_text"),
    "mostly U+FFFD": (_encode_record("\ufffd\ufffd\ufffda " * 200), "damaged_text"),
    "Chinese": (
        _encode_record("河流在山谷变宽的地方放慢速度，把泥沙留在两岸的农田里。" * 9),
        "off_target_language",
    ),
    "Hindi": (
        _encode_record("नदी घाटी में धीमी होकर अपनी मिट्टी खेतों में छोड़ देती है। " * 9),
        "off_target_language",
    ),
    "Markdown": (
        _encode_record(f"# Silt\n\n{PROSE}\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n`x = 1`"),
        None,
    ),
    "capitals": (_encode_record(PROSE.upper()), None),
    "one symbol": (_encode_record("#" * 2**20), "too_short"),
    "http://": (_encode_record("http://" * 150_000), "too_short"),
    "one-letter lines": (_encode_record("a\n" * 2**19), "looping_text"),
    "no text": (b'{"body": "words"}', "missing_text"),
    "null text": (b'{"text": null}', "missing_text"),
    "numeric text": (b'{"text": 7}', "missing_text"),
    "not JSON": (b"{not json", "invalid_json"),
    "empty value": (b"", "invalid_json"),
    "array": (b'[{"text": "a"}]', "invalid_json"),
    "scalar": (b"42", "invalid_json"),
    "deep": (_encode_with_member(b'"x": ' + b"[" * 5000 + b"]" * 5000), "invalid_json"),
    "not UTF-8": (b'{"text": "caf\xe9"}', "invalid_encoding"),
    "Schema Registry framing": (b"\0\0\0\0\x07" + _encode_record(), "invalid_json"),
    "NaN": (_encode_with_member(b'"rank": NaN'), None),
    "numeric id": (_encode_with_member(b'"doc_id": 12345678901234567890123'), None),
    "exact numbers": (
        _encode_with_member(b'"n": {"a": [9223372036854775807, 0.12345678901234567890]}'),
        None,
    ),
    "language EN": (_encode_record(language="EN"), None),
    "language en_GB": (_encode_record(language="en_GB"), None),
    "language eng": (_encode_record(language="eng"), None),
    "language und": (_encode_record(language="und"), None),
    "confidence null": (_encode_record(language="en", language_confidence=None), None),
    "confidence no number": (_encode_record(language="en", language_confidence="high"), None),
    "forged verdict": (_encode_record("Short.", stream_gate={"action": "pass"}), "too_short"),
}


def get_expected_outputs(messages, gate=None, **fields):
    """Return the output bytes that the in-process pipeline produces for `messages`."""
    records = decode_records(
        [message.value for message in messages],
        Fields(**fields),
        [message.key for message in messages],
    )
    return (gate or Gate()).pipeline.run(records).encode_records()


def get_source_position(message):
    """Return the input (topic, partition, offset) from the source headers of `message`."""
    names = ("topic", "partition", "offset")
    topic, partition, offset = (message.headers[f"stream-gate-source-{name}"] for name in names)
    return topic.decode(), int(partition), int(offset)


def get_message_position(message):
    return message.topic, message.partition, message.offset
