import unicodedata

from hypothesis import example, given
from hypothesis import strategies as st

from stream_gate.text.scan import get_document_text, scan_texts
from stream_gate.text.unicode import MAYBE_NOT_NFC, get_class_table

# Marks that compose, reorder or decompose, Hangul jamo, Indic vowel signs, and their bases.
PIECES = [*"eA \n河жΩ\u212b\u0301\u0323\u0344\u0958\u0928\u093c\u094d\u09c7\u09be\uf900\ud800"]
PIECES += [*"\u1100\u1161\u11a8가\U0001d15e", "x" * 61]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)))
@example(["\u0301", "", "e\u0301" * 300, "\u0958" * 100, "e"])
def test_scanned_texts_equal_their_nfc_form(texts):
    scan = scan_texts(texts)
    actual = [get_document_text(scan, row) for row in range(len(texts))]
    assert actual == [unicodedata.normalize("NFC", text) for text in texts]


def test_skipped_ranges_have_no_character_that_nfc_changes():
    classes = get_class_table()
    for start, end in ((0, 0x300), (0x400, 0x480), (0x4000, 0xA000)):
        assert not (classes[start:end] & MAYBE_NOT_NFC).any()
