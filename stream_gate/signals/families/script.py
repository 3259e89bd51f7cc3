"""Signals for the fraction of letters in a language pack's script, and with diacritics."""

import string

import numpy as np

from stream_gate.jit.decorators import kernel, to_signed
from stream_gate.signals.families.characters import count_ascii_classes
from stream_gate.signals.language_packs import LanguagePack, cache_per_pack
from stream_gate.signals.ratios import safe_divide
from stream_gate.text import unicode
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import LETTER, MARK, NON_ASCII, Bytes, decode_char

# Character flags. The five bits together index a histogram.
_LETTER, _MARK, _ASCII, _IN_CHARSET, _HAS_DIACRITIC = 1, 2, 4, 8, 16
_HISTOGRAM_SIZE = 32
_ASCII_LETTERS = np.array(list(string.ascii_letters.encode()))


def measure_script(pack: LanguagePack, scan: Scan, rows: Indices, table: Records) -> None:
    _measure_script(scan, rows, table, _build_flag_table(pack))


@cache_per_pack
def _build_flag_table(pack: LanguagePack) -> Bytes:
    flag_table = np.zeros(unicode.CODE_POINT_COUNT, np.uint8)
    class_table = unicode.get_class_table()
    flag_table[class_table & LETTER != 0] |= _LETTER
    flag_table[class_table & MARK != 0] |= _MARK
    flag_table[class_table & NON_ASCII == 0] |= _ASCII
    flag_table[list(map(ord, pack.charset))] |= _IN_CHARSET
    flag_table[unicode.load_mapping("without_marks")[0]] |= _HAS_DIACRITIC
    flag_table[list(map(ord, pack.fold_map))] |= _HAS_DIACRITIC
    return flag_table


@kernel
def _measure_script(scan: Scan, rows: Indices, table: Records, flag_table: Bytes) -> None:
    # In most packs all ASCII letters have the same flags, so they can be counted with SIMD.
    is_ascii_uniform = True
    for letter in _ASCII_LETTERS:
        is_ascii_uniform &= flag_table[letter] == flag_table[_ASCII_LETTERS[0]]
    histogram = np.empty(_HISTOGRAM_SIZE, np.int64)
    for row in rows:
        doc, output = scan.documents[row], table[row]
        histogram[:] = 0
        for word in scan.words[doc.first_word : doc.end_word]:
            offset = to_signed(word.start)
            while (word.classes & NON_ASCII or not is_ascii_uniform) and offset < word.end:
                code_point, offset = decode_char(scan.text, offset)
                histogram[flag_table[np.uint64(code_point)]] += 1
        if is_ascii_uniform:
            histogram[flag_table[_ASCII_LETTERS[0]]] = count_ascii_classes(
                scan.text[doc.start : doc.end]
            )[0]
        letter_count = mark_count = charset_count = 0
        latin_count = foreign_count = diacritic_count = 0
        for flags in range(_HISTOGRAM_SIZE):
            count = histogram[flags]
            if flags & (_LETTER | _MARK) and flags & _IN_CHARSET:
                charset_count += count
            if flags & _LETTER:
                letter_count += count
                latin_count += count * bool(flags & _ASCII)
                foreign_count += count * (not flags & (_ASCII | _IN_CHARSET))
                diacritic_count += count * bool(flags & _HAS_DIACRITIC)
            elif flags & _MARK:
                mark_count += count
        output.script_ratio = safe_divide(charset_count, letter_count + mark_count, 0.0)
        output.latin_ratio = safe_divide(latin_count, letter_count, 0.0)
        output.foreign_script_ratio = safe_divide(foreign_count, letter_count, 0.0)
        output.diacritic_ratio = safe_divide(diacritic_count, letter_count, 0.0)
