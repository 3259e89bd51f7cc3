"""The fraction of words that are in a language pack's stopword list."""

from typing import NamedTuple

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.signals.families.words import load_word_key, make_word_key
from stream_gate.signals.language_packs import LanguagePack, cache_per_pack
from stream_gate.signals.ratios import safe_divide
from stream_gate.text import unicode
from stream_gate.text.hashing import Hashes, build_hash_set, has_key, mix_hash
from stream_gate.text.scan import Indices, Records, Row, Scan, count_words, scan_texts
from stream_gate.text.unicode import (
    CODE_POINT_BITS,
    NON_ASCII,
    PUNCTUATION,
    PackedStrings,
    decode_char,
    decode_previous_char,
)

_CODE_POINT_MASK = np.uint64((1 << CODE_POINT_BITS) - 1)
_TOKEN_SLOT_COUNT = 2**13
_NEEDS_FULL_LOOKUP = _LOWERCASE_BIT = np.uint64(0x20)


@pass_by_reference
class _StopwordTable(NamedTuple):
    """A stopword set. Stopwords and document words are both hashed after mapping by `fold_table`.

    `token_table` is a fast path for most ASCII words, indexed by the low bits of a word's token. An
    entry is zero if no stopword has those bits, and otherwise a stopword's key or
    `_NEEDS_FULL_LOOKUP`.
    """

    fold_table: PackedStrings
    hashes: Hashes
    token_table: Hashes


def measure_stopwords(pack: LanguagePack, scan: Scan, rows: Indices, table: Records) -> None:
    for signal, stopword_table in _get_stopword_tables(pack).items():
        table[signal][rows] = _compute_stopword_ratios(scan, rows, stopword_table)


@cache_per_pack
def _get_stopword_tables(pack: LanguagePack) -> dict[str, _StopwordTable]:
    signals = pack.supports & {"stopword_ratio", "stopword_ratio_folded"}
    return {
        signal: _build_stopword_table(pack, fold_diacritics=signal.endswith("folded"))
        for signal in signals
    }


def _build_stopword_table(pack: LanguagePack, *, fold_diacritics: bool) -> _StopwordTable:
    replacements = _load_replacements("casefold")
    if fold_diacritics:
        diacritic_folds = _load_replacements("without_marks") | str.maketrans(pack.fold_map)
        replacements = diacritic_folds | {
            code_point: replacement.translate(diacritic_folds)
            for code_point, replacement in replacements.items()
        }
    fold_table = np.arange(unicode.CODE_POINT_COUNT, dtype=np.uint64)
    fold_table[list(replacements)] = list(map(unicode.pack_string, replacements.values()))
    scan = scan_texts(pack.stopwords)
    # A multi-word entry can never match a single word.
    single_word_entries = scan.documents[count_words(scan) == 1]
    hashes = _hash_words(scan, scan.words[single_word_entries["first_word"]], fold_table)
    token_table = np.full(_TOKEN_SLOT_COUNT, _NEEDS_FULL_LOOKUP)
    if not (fold_diacritics and pack.fold_map):  # `fold_map` may also change ASCII characters.
        token_table = _build_token_table([word.translate(replacements) for word in pack.stopwords])
    return _StopwordTable(fold_table, build_hash_set(hashes), token_table)


def _build_token_table(folded_words: list[str]) -> Hashes:
    scan, table = scan_texts(folded_words), np.zeros(_TOKEN_SLOT_COUNT, np.uint64)
    table[scan.words["token"][: scan.documents["end_word"][-1]] % _TOKEN_SLOT_COUNT] = (
        _NEEDS_FULL_LOOKUP
    )
    for word, first_word in zip(folded_words, scan.documents["first_word"].tolist(), strict=True):
        if word.isascii() and word.isalpha() and len(word) < 8:
            table[scan.words["token"][first_word] % _TOKEN_SLOT_COUNT] = make_word_key(word)
    return table


def _load_replacements(name: unicode.MappingName) -> dict[int, str]:
    code_points, packed_strings = unicode.load_mapping(name).tolist()
    return dict(zip(code_points, map(unicode.unpack_string, packed_strings), strict=True))


@kernel
def _compute_stopword_ratios(scan: Scan, rows: Indices, stopword_table: _StopwordTable) -> Records:
    ratios = np.empty(len(rows))
    for output_index, row in enumerate(rows):
        doc = scan.documents[row]
        words = scan.words[doc.first_word : doc.end_word]
        unresolved_indices = np.empty(len(words), np.uint32)
        stopword_count = unresolved_count = 0
        for index, word in enumerate(words):
            entry = stopword_table.token_table[word.token % np.uint32(_TOKEN_SLOT_COUNT)]
            is_stopword = entry == load_word_key(scan.text, word) | _LOWERCASE_BIT
            stopword_count += is_stopword
            unresolved_indices[np.uint64(unresolved_count)] = index
            unresolved_count += ((entry != 0) | (word.classes & NON_ASCII != 0)) & (not is_stopword)
        for index in unresolved_indices[:unresolved_count]:
            stopword_count += has_key(
                stopword_table.hashes, _hash_word(scan, words[index], stopword_table.fold_table)
            )
        ratios[output_index] = safe_divide(stopword_count, doc.end_word - doc.first_word, 0.0)
    return ratios


@kernel
def _hash_words(scan: Scan, words: Records, fold_table: PackedStrings) -> Hashes:
    hashes = np.empty(len(words), np.uint64)
    for index, word in enumerate(words):
        hashes[index] = _hash_word(scan, word, fold_table)
    return hashes


@inline
def _hash_word(scan: Scan, word: Row, fold_table: PackedStrings) -> np.uint64:
    offset, end = to_signed(word.start), to_signed(word.end)
    if word.classes & PUNCTUATION:
        while offset < end and scan.classes[decode_char(scan.text, offset)[0]] & PUNCTUATION:
            offset = decode_char(scan.text, offset)[1]
        while offset < end and scan.classes[decode_previous_char(scan.text, end)[0]] & PUNCTUATION:
            end = decode_previous_char(scan.text, end)[1]
    state = np.uint64(0)
    while offset < end:
        code_point, offset = decode_char(scan.text, offset)
        packed_string = fold_table[np.uint64(code_point)]
        while packed_string:
            state = mix_hash(state, packed_string & _CODE_POINT_MASK)
            packed_string >>= np.uint64(CODE_POINT_BITS)
    return state
