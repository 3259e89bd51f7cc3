"""Properties that hold for every remover."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_gate import Gate, QualityPolicy
from stream_gate.cleaning.lines import MAX_LINES
from stream_gate.cleaning.prefilters import pack_substrings, select_rows_containing
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.text.scan import scan_texts
from tests.support.cleaning import REMOVERS, remove_noise
from tests.support.sensitive import ALNUM, generate_random_string, is_value_leaked
from tests.support.texts import NON_ENGLISH_TEXTS, PROSE

SUBSTRINGS = ["a", "é b", "ab" * 4]


@given(
    st.lists(st.lists(st.sampled_from([*SUBSTRINGS, "é", " b", "x" * 61])).map("".join)),
    st.sampled_from(SUBSTRINGS),
)
def test_substring_prefilter_is_exact(texts, substring):
    rows = select_rows_containing(
        scan_texts(texts), np.arange(len(texts)), pack_substrings(substring)
    )
    assert rows.tolist() == [row for row, text in enumerate(texts) if substring in text]


@pytest.mark.parametrize("kind", REMOVERS)
def test_clean_text_is_unchanged(kind):
    for text in ["", "\n", "\f", PROSE, *NON_ENGLISH_TEXTS.values()]:
        assert remove_noise(kind, text) == text


@pytest.mark.parametrize(
    "unit",
    [
        "Page 1\n\n",
        "1\f",
        "Contents\n",
        "Scope .... 3\n",
        "-- \n",
        "> a\nb:\n",
        "<!--\n",
        "<think>",
        ".",
    ],
)
def test_repetitive_input_is_processed(unit):
    """A quadratic remover would exceed the suite's timeout on this input."""
    text = "Contents\n\fFrom: a\nTo: b\n<!-- -->\n" + unit * 20_000
    for kind in REMOVERS:
        assert len(remove_noise(kind, text)) <= len(text)


def test_line_removers_skip_a_text_over_the_line_limit():
    mail = "Hi,\n{}Sent from my iPhone\nOn 4 May 2026, Noor <noor@kiln.example> wrote:\n> When?"
    assert "When?" not in remove_noise("quoted_replies", mail.format("a\n"))
    assert "When?" in remove_noise("quoted_replies", mail.format("a\n" * MAX_LINES))


@pytest.mark.parametrize(
    "template",
    [
        "{prose}\n\nkey\0{token}",
        "{prose}\n\nkey\U000e0041{token}",
        "{prose}\n\nkey\xad{token}",
        "{prose}\n\n{head}\xad{tail}",
        "{prose}\n\n{head}\U000e0041{tail}",
        "<think>\nThe token is {token}\n</think>\n{prose}",
        "{prose}\n\n-- \nIda\n{token}",
    ],
)
def test_cleaning_does_not_hide_a_secret(template):
    secret = generate_random_string(random.Random(1), ALNUM, 36)
    token = f"ghp_{secret}"
    text = template.format(prose=PROSE, token=token, head=token[:20], tail=token[20:])
    assert "sensitive_data" in Gate().judge(text).codes
    policy = QualityPolicy(
        gates={"sensitive_data": {"redact": True, "action": "flag"}},
        cleaning={"remove": list(NoiseKind)},
    )
    assert not is_value_leaked(secret, Gate(policy).judge(text).clean_text)
