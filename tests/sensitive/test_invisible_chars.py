"""Tests values that invisible characters split, and values in the lines that cleaning removes."""

import json
import random
import string

import pytest

from stream_gate import Gate
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields
from stream_gate.sensitive.invisible_chars import REGION_BYTES
from stream_gate.sensitive.scanner import ScannerConfig
from tests.support.records import PROSE

INVISIBLE_CHARS = "\xad\u200b\u200c\u200d\u2060\ufeff\ufffe"


def generate_card_number(rng):
    digits = [4, *rng.choices(range(10), k=14)]
    total = sum(digits[1::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[::2])
    return "".join(map(str, [*digits, -total % 10]))


TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
CARD_NUMBER = generate_card_number(random.Random(2))


@pytest.fixture(scope="module")
def gate():
    return Gate()


def process_record(gate, record):
    batch = gate.pipeline.run(decode_records([json.dumps(record).encode()], Fields()))
    return json.loads(batch.values[0]), batch.verdicts[0]


@pytest.mark.parametrize("char", INVISIBLE_CHARS, ids=ascii)
@pytest.mark.parametrize(
    ("value", "kind"), [(TOKEN, "secret"), (CARD_NUMBER, "card")], ids=["token", "card"]
)
def test_a_split_value_is_found_at_every_offset(gate, char, value, kind):
    for offset in range(1, len(value)):
        sentence = f"Zoë used {value[:offset]}{char}{value[offset:]} today."
        verdict = gate.judge(f"{PROSE}\n{sentence}")
        assert (verdict.action, verdict.codes) == ("quarantine", ["sensitive_data"])
        record, verdict = process_record(gate, {"text": PROSE, "title": sentence})
        assert (verdict.action, record["title"]) == ("pass", f"Zoë used [{kind}] today.")


def test_an_invisible_character_still_delimits_a_value(gate):
    assert gate.redact(f"Use\u200b{TOKEN}\u200bnow") == "Use\u200b[secret]\u200bnow"


def test_a_value_in_a_removed_line_is_redacted_in_place(gate):
    text = (
        f"Skip to content\nHome\nSign in\nContact us\n{PROSE}\nPrivacy policy\n"
        f"https://x.org/?token={TOKEN}\nTerms of use\nAll rights reserved"
    )
    record, verdict = process_record(gate, {"text": text})
    assert (verdict.action, verdict.codes) == ("pass", ["sensitive_data_redacted"])
    assert (record["text"], verdict.clean_text) == (text.replace(TOKEN, "[secret]"), PROSE)


@pytest.mark.parametrize("offset", [0, REGION_BYTES - 10, 3 * REGION_BYTES])
def test_a_split_value_is_found_across_the_boundary_of_a_region(offset):
    text = f"{' ' * offset}ghp_Zq8vN2xKd7LmT4\u200bwYb9RfHc3JpU6sEg5AoXi1"
    assert [finding[:2] for finding in ScannerConfig().get_scanner().find_values(text)] == [
        (offset, len(text))
    ]
