import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_gate.sensitive.json_scalars import read_scalars
from stream_gate.sensitive.text_buffer import TextBuffer, decode_text

STRINGS = st.lists(
    st.text(max_size=40) | st.sampled_from(['"', "\\", "\\u", "\ud800.", "😀", "<b>", "x" * 31])
).map("".join)


def read_lines(values, skipped_text=""):
    skipped_rows = np.zeros(len(values), np.intp)
    return [
        (record, decode_text(lines[start:end].data))
        for lines, scalars in read_scalars(
            values, TextBuffer.from_texts([skipped_text]), skipped_rows
        )
        for record, start, end in scalars[["record", "line_start", "text_end"]].tolist()
    ]


@given(st.lists(STRINGS.filter(bool), min_size=1, max_size=3), st.booleans())
def test_strings_are_unescaped_as_by_the_standard_library(texts, ascii_only):
    values = [
        json.dumps({"é": [text]}, ensure_ascii=ascii_only).encode(errors="backslashreplace")
        for text in texts
    ]
    assert read_lines(values) == [
        (record, line) for record, text in enumerate(texts) for line in (": é", f"é: {text}")
    ]


def test_only_long_integers_are_read():
    value = b'{"n": [12345678, 123456789, -123456789, 0.123456789, 123456789e1, true, 987654321]}'
    assert read_lines([value]) == [(0, ": n"), (0, "n: 123456789"), (0, "n: 987654321")]


def test_the_skipped_text_has_an_empty_line():
    assert read_lines([b'{"a": "b\\n", "c": "b "}'], "b\n") == [
        (0, line) for line in (": a", "", ": c", "c: b ")
    ]


def test_a_key_labels_the_scalars_of_later_batches_but_not_of_the_next_record():
    values = [json.dumps({"k" * 128: ["v"] * 25_000}).encode(), b'["w"]']
    assert read_lines(values)[1:] == [(0, f"{'k' * 128}: v")] * 25_000 + [(1, ": w")]


@given(st.lists(st.sampled_from([b'"', b"\\", b"\\ud83d", b"\\u", b":", b"1" * 9, b"a" * 33])))
def test_invalid_json_does_not_affect_the_next_record(fragments):
    values = [b"".join(fragments), b'{"a": 1}']
    ((lines, scalars),) = read_scalars(values, TextBuffer.from_texts([""]), np.zeros(2, np.intp))
    assert lines[scalars[-1]["line_start"] : scalars[-1]["text_end"]].tobytes() == b": a"
