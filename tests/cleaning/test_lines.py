"""The kernels behind the line removers, compared with regular expressions."""

import re

from hypothesis import given
from hypothesis import strategies as st

from stream_gate.cleaning.lines import Line, Lines
from stream_gate.cleaning.numbered_lines import group_by_template
from stream_gate.cleaning.spans import collect_edits
from stream_gate.text.scan import decode_span, scan_texts

LINE = re.compile(r"([^\n\f]++\n?)((?:[^\S\n\f]*+\n)*+)")
PIECES = [*"a1 \n\f\t\xa0é河😀", "word " * 13]
texts = st.lists(st.sampled_from(PIECES)).map("".join)


@given(texts)
def test_lines_match_the_reference_pattern(text):
    expected = [
        Line(" ".join(match[1].split()), match.start(), match.end(1), match.end())
        for match in LINE.finditer(text)
        if match[1].strip()
    ]
    lines = Lines(text)
    assert list(lines) == [lines[index] for index in range(len(lines))] == expected


@given(texts, st.data())
def test_character_spans_become_byte_offsets(text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    scan = scan_texts(["é first", text])
    rows = scan.documents["start"].nonzero()[0]
    (edit,) = collect_edits(scan, {lambda _: [(start, end, "")]: rows})
    assert decode_span(scan, edit["start"], edit["end"]) == text[start:end]


def get_groups(text, page_starts=()):
    groups = group_by_template(Lines(text), page_starts)
    return {template: [number for _, number in items] for template, items in groups}


def test_numbers_at_either_end_share_a_template():
    assert get_groups("Kiln | 9\n10 | Kiln\nKiln ١١") == {"Kiln | \0": [9, 10, 11]}


def test_parts_of_decimals_dates_and_identifiers_are_not_numbers():
    templates = ["Rate 1.{}", "At {}:30", "ISO-{}", "A{}", "{}%", "On 3/{}", "Lot 1234{}"]
    text = "\n".join(template.format(number) for template in templates for number in (1, 2))
    assert get_groups(text) == {}


def test_numbers_out_of_step_with_the_pages_are_omitted():
    text = "Kiln 4\nKiln 5\nKiln 90\nKiln 7"
    assert get_groups(text, [1, 2, 3]) == {"Kiln \0": [4, 5, 7]}
