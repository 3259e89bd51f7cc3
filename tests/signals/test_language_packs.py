import hashlib
import random
import re
import shutil
import unicodedata

import pytest

from stream_gate import Gate, QualityPolicy, RefusalError
from stream_gate.signals.families import patterns
from stream_gate.signals.language_packs import BUILTIN_PACKS_DIRECTORY, find_pack
from stream_gate.signals.pattern_compiler import compile_patterns
from tests.support.signal_measurement import measure_all_signals
from tests.support.texts import NON_ENGLISH_TEXTS, PROSE

EXPECTED_HASH_PREFIXES = {
    "de": "f8cb46de",
    "en": "d11f0d9a",
    "es": "6f0e14b0",
    "fr": "514231ef",
    "hi": "2088b977",
    "ja": "ba56f976",
    "vi": "401a340d",
    "zh": "a8cbc920",
}


@pytest.fixture
def pack_directory(tmp_path):
    return shutil.copytree(BUILTIN_PACKS_DIRECTORY / "vi", tmp_path / "vi")


def replace_in_file(path, old_text, new_text):
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text))


def test_builtin_pack_hashes_are_unchanged():
    """Approved policies pin these hashes. A changed list must ship as a new pack with a new tag."""
    hashes = {tag: find_pack(tag).content_hash[7:15] for tag in EXPECTED_HASH_PREFIXES}
    assert hashes == EXPECTED_HASH_PREFIXES


@pytest.mark.parametrize("tag", ["en", "de", "vi", "hi", "zh", "ja"])
def test_prose_matches_the_script_of_its_pack(tag):
    pack = find_pack(tag)
    native_row, thai_row = measure_all_signals(
        [NON_ENGLISH_TEXTS.get(tag, PROSE), NON_ENGLISH_TEXTS["th"]], pack
    )
    assert (
        native_row["script_ratio"],
        native_row["foreign_script_ratio"],
        native_row["sentence_end_ratio"],
    ) == (
        1,
        0,
        1,
    )
    assert (thai_row["script_ratio"], thai_row["foreign_script_ratio"]) == (0, 1)
    if "stopword_ratio" in pack.supports:
        assert native_row["stopword_ratio"] > 0.25


@pytest.mark.parametrize(
    ("tag", "text", "signal", "expected"),
    [
        ("vi", "Đi đâu vậy ba", "diacritic_ratio", 4 / 10),
        ("vi", "Đi đâu vậy ba", "latin_ratio", 6 / 10),
        ("vi", "“ĐƯỢC,” duoc mèo —", "stopword_ratio", 1 / 4),
        ("vi", "“ĐƯỢC,” duoc mèo —", "stopword_ratio_folded", 2 / 4),
        ("de", "daß FÜR fur Hund", "stopword_ratio", 2 / 4),
        ("de", "daß FÜR fur Hund", "stopword_ratio_folded", 3 / 4),
        ("hi", "यह घर है।  \n\nनहीं", "sentence_end_ratio", 1 / 2),
        ("en", "PRIVACY Policy. privacy policy, Back to top", "boilerplate_hits", 2),
        ("zh", "京ICP备1号 版权所有", "boilerplate_hits", 2),
    ],
)
def test_pack_signal_has_the_expected_value(tag, text, signal, expected):
    assert measure_all_signals([text], find_pack(tag))[signal][0] == pytest.approx(expected)


def test_boilerplate_hits_match_the_re_module(pack_directory):
    rng = random.Random(1)

    def generate_letters(count):
        return "".join(rng.choices("abÉé ", k=count))

    pattern_sources = [f"(?i)a{generate_letters(rng.randint(1, 4))}b" for _ in range(70)] + [
        "^ab",
        r"É\s+b",
        "aÉ",
    ]
    (pack_directory / "boilerplate.txt").write_text("\n".join(pattern_sources))
    texts = [generate_letters(40) for _ in range(200)]
    expected = [
        sum(bool(re.search(pattern, text)) for pattern in pattern_sources) for text in texts
    ]
    assert (
        measure_all_signals(texts, find_pack("vi", pack_directory))["boilerplate_hits"].tolist()
        == expected
    )


def test_a_pattern_timeout_quarantines_only_its_document(pack_directory, monkeypatch):
    monkeypatch.setattr(patterns, "PATTERN_TIMEOUT_SECONDS", 0.2)
    (pack_directory / "boilerplate.txt").write_text(r"(q|qq)+\1$")
    policy = QualityPolicy(
        langpack={"language_tag": "vi", "path": pack_directory},
        thresholds=[{"signal": "boilerplate_hits", "max": 3}],
    )
    texts = [NON_ENGLISH_TEXTS["vi"], f"{NON_ENGLISH_TEXTS['vi']} {'q' * 80}!"]
    normal_verdict, timeout_verdict = Gate(policy, purpose="inspect").judge_batch(texts)
    assert (normal_verdict.action, timeout_verdict.action) == ("pass", "quarantine")
    assert [issue.code for issue in timeout_verdict.issues] == ["scoring_failed"]


def test_the_hash_covers_the_sorted_lines_of_path_and_file_hash(pack_directory):
    lines = [
        f"{path.name}\t{hashlib.sha256(path.read_bytes()).hexdigest()}"
        for path in pack_directory.iterdir()
    ]
    expected = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()
    assert find_pack("vi-VN", pack_directory.parent).content_hash == f"sha256:{expected}"


def test_lists_with_crlf_bom_and_nfd_load_identically(pack_directory):
    for file in pack_directory.iterdir():
        text = unicodedata.normalize("NFD", f"# a comment\n\n{file.read_text()}")
        file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    converted_pack, builtin_pack = find_pack("vi", pack_directory), find_pack("vi")
    assert (converted_pack.stopwords, converted_pack.charset) == (
        builtin_pack.stopwords,
        builtin_pack.charset,
    )


def test_extra_nemotron_keys_are_accepted(pack_directory):
    replace_in_file(
        pack_directory / "pack.toml",
        'file = "charset.txt"',
        'file = "charset.txt"\nscript = "Latn"\nn = 3',
    )
    assert find_pack("vi", pack_directory).pack_id == "vi-stream-gate"


@pytest.mark.parametrize(
    ("file", "old_text", "new_text", "cause"),
    [
        ("pack.toml", "schema = 1", "schema = 2", "pack.schema"),
        ("pack.toml", "[pack]", "[pack", "pack.toml"),
        ("pack.toml", '"script_ratio"', '"scrip_ratio"', "'scrip_ratio' is not a capability"),
        ("pack.toml", "origin =", "from =", "origin: Field required"),
        ("pack.toml", "stopwords.txt", "gone.txt", "gone.txt"),
        ("pack.toml", "stopwords.txt", "../secret", "outside the pack"),
        ("pack.toml", '"đ" = "d"', '"đđ" = "d"', "one character"),
        ("boilerplate.txt", "(?i)", "# ", "needs entries in sources.boilerplate"),
        ("boilerplate.txt", "xem thêm", "xem (thêm", "does not compile"),
        ("boilerplate.txt", "xem thêm", "(a{999}){999}", "multiply to over"),
        ("boilerplate.txt", "xem thêm", "(?x)(a{999}) {999}", "multiply to over"),
        ("boilerplate.txt", "xem thêm", "(abc){9999}\n" * 99, "repeats are written out"),
        ("boilerplate.txt", "xem thêm", "(" * 40 + r"[)]\)" + ")+" * 40, "repeats are written out"),
        ("boilerplate.txt", "xem thêm", "a" * 1000, "over 1000 characters"),
        ("boilerplate.txt", "xem thêm", "a\n" * 1000, "over 1000 patterns"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_pack_is_refused_with_its_cause(pack_directory, file, old_text, new_text, cause):
    replace_in_file(pack_directory / file, old_text, new_text)
    with pytest.raises(RefusalError, match=f"language_pack_invalid.*{cause}"):
        find_pack("vi", pack_directory)


def test_the_error_for_a_missing_pack_lists_the_available_packs():
    with pytest.raises(RefusalError, match=r"(?s)language_pack_not_found.*de, en, es"):
        find_pack("sw")


def test_counts_that_are_not_nested_do_not_multiply():
    (pattern,) = compile_patterns(["[a-z]{24}_[a-z]{24}_[a-z]{24}"])
    assert pattern.fullmatch("_".join(["a" * 24] * 3))
