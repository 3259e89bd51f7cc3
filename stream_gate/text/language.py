"""Language identification: the language that a record declares, or else the one CLD2 detects."""

from functools import cache

import numpy as np
import pycld2
from numpy.typing import NDArray

from stream_gate.core.document import DocumentColumns, select_rows
from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.text.english import (
    COMMON_WORD_THRESHOLDS,
    STOPWORD_THRESHOLDS,
    WordSets,
    get_word_sets,
    is_english,
)
from stream_gate.text.language_tags import parse_primary_language
from stream_gate.text.line_roles import (
    CODE,
    FENCED,
    FRONT_MATTER,
    TABLE_ROW,
    classify_line,
    find_block_roles,
    find_line_index,
    is_code,
)
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import (
    ASCII_SPACE,
    LETTER,
    MARK,
    NEWLINE,
    NON_ASCII,
    Bytes,
    decode_char,
)

# Pages start with menus, so the sample is taken from several windows. A longer sample is slower and
# no more accurate.
_WINDOW_COUNT = 6
_WINDOW_CHARS = 90
_SAMPLE_BYTES = _WINDOW_COUNT * (4 * _WINDOW_CHARS + 8)
# A longer word is usually a URL or a hash.
_MAX_WORD_CHARS = 40
_NON_PROSE_ROLES = FENCED | CODE | TABLE_ROW | FRONT_MATTER
# CLD2 can misclassify a few identifiers as Danish, so code and tables need a larger sample and a
# higher confidence.
_NON_PROSE_MIN_BYTES, _NON_PROSE_MIN_CONFIDENCE = 400, 0.95

_ENGLISH_RESULT = "en", 0.99  # CLD2's result for unambiguous English.

# Sampling outcomes.
_IS_ENGLISH, _HAS_PROSE, _HAS_NO_PROSE = range(3)
# (outcome, window count, excluded roles, minimum bytes) for each sampling attempt. If the windows
# land in code, one long window collects any prose in the document.
_SAMPLING_ATTEMPTS = (
    (_HAS_PROSE, _WINDOW_COUNT, _NON_PROSE_ROLES, 300),
    (_HAS_PROSE, 1, _NON_PROSE_ROLES, 100),
    (_HAS_NO_PROSE, _WINDOW_COUNT, 0, 0),
)


# CLD2 returns only a few hundred distinct codes.
_parse_cld2_code = cache(parse_primary_language)


def identify_languages(
    scan: Scan, rows: Indices, documents: DocumentColumns
) -> tuple[list[str | None], list[float]]:
    """Return the language and its confidence for each of `rows`."""
    tags = select_rows(documents.languages, row_list := rows.tolist())
    declared_confidences = select_rows(documents.confidences, row_list)
    languages = [tag and parse_primary_language(tag) for tag in tags]
    confidences = [1.0 if confidence is None else confidence for confidence in declared_confidences]
    if undeclared_indices := [index for index, language in enumerate(languages) if not language]:
        for index, result in zip(
            undeclared_indices, detect_languages(scan, rows[undeclared_indices]), strict=True
        ):
            languages[index], confidences[index] = result
    return languages, confidences


def detect_languages(scan: Scan, rows: Indices) -> list[tuple[str | None, float]]:
    """Return (language, confidence) for each of `rows`.

    Code or a table with no clear language gives `(None, 1.0)`.
    """
    samples, outcomes = _build_samples(scan, rows, get_word_sets())
    results: list[tuple[str | None, float]] = [_ENGLISH_RESULT] * len(rows)
    cld2_indices = np.flatnonzero(outcomes != _IS_ENGLISH).tolist()
    for index, sample in zip(cld2_indices, samples.tobytes().split(b"\n"), strict=False):
        results[index] = _detect_language(sample)
        if outcomes[index] == _HAS_NO_PROSE:
            is_too_short = sample.isascii() and len(sample) < _NON_PROSE_MIN_BYTES
            if is_too_short or results[index][1] < _NON_PROSE_MIN_CONFIDENCE:
                results[index] = None, 1.0
    return results


def _detect_language(sample: bytes) -> tuple[str | None, float]:
    is_reliable, _, ((_, code, percent, _), _, _) = pycld2.detect(sample, True)
    language = _parse_cld2_code(code)
    return language, percent / 100 if is_reliable and language else 0.0


@kernel
def _build_samples(
    scan: Scan, rows: Indices, word_sets: WordSets
) -> tuple[Bytes, NDArray[np.uint8]]:
    """Return one sample line per document that needs CLD2, and each document's sampling outcome.

    Samples contain only letters, marks and spaces, because CLD2 raises on many other characters.
    """
    samples, outcomes = np.empty(len(rows) * _SAMPLE_BYTES, np.uint8), np.empty(len(rows), np.uint8)
    size = 0
    for index, row in enumerate(rows):
        doc, start = scan.documents[row], size
        outcomes[index] = _IS_ENGLISH
        if is_english(scan, doc, word_sets.stopwords, word_sets.foreign_words, STOPWORD_THRESHOLDS):
            continue
        for outcome, window_count, excluded_roles, min_bytes in _SAMPLING_ATTEMPTS:
            outcomes[index] = outcome
            size, skipped_lines = _append_sample(
                scan, doc, window_count, excluded_roles, samples, start
            )
            if size - start >= min_bytes or not skipped_lines:
                break
        has_prose = outcomes[index] == _HAS_PROSE
        if has_prose and is_english(
            scan, doc, word_sets.common_words, word_sets.foreign_words, COMMON_WORD_THRESHOLDS
        ):
            outcomes[index], size = _IS_ENGLISH, start
        else:
            samples[size] = NEWLINE
            size += 1
    return samples[:size], outcomes


@callee
def _append_sample(
    scan: Scan, doc: Row, window_count: int, excluded_roles: int, samples: Bytes, size: int
) -> tuple[int, bool]:
    """Append words from the lines without `excluded_roles` to `samples`, starting at `size`.

    Return the new size, and whether any line was skipped.
    """
    lines = scan.lines[doc.first_line : doc.end_line]
    block_roles, skipped_lines = find_block_roles(scan, lines), False
    index, word_count = to_signed(doc.first_word), to_signed(doc.end_word - doc.first_word)
    for window in range(window_count):
        index = max(index, doc.first_word + word_count * window // window_count)
        remaining_chars, line_end = _WINDOW_CHARS * _WINDOW_COUNT // window_count, 0
        while index < doc.end_word and remaining_chars > min(
            scan.words[index].char_count, _MAX_WORD_CHARS
        ):
            if index >= line_end:
                line_index = find_line_index(lines, index)
                line_end = to_signed(lines[line_index].end_word)
                if classify_line(scan, lines, block_roles, line_index) & excluded_roles:
                    index, skipped_lines = line_end, True
                    continue
            word = scan.words[index]
            index += 1
            is_word = word.classes & LETTER and word.char_count <= _MAX_WORD_CHARS
            if is_word and (word.classes & NON_ASCII or not is_code(scan, word)):
                size = _copy_letters(scan, word, samples, size)
                remaining_chars -= word.char_count + 1
    return size, skipped_lines


@inline
def _copy_letters(scan: Scan, word: Row, samples: Bytes, size: int) -> int:
    offset = to_signed(word.start)
    # Also emit a space for the character after the word, unless it is a letter, as in scripts
    # without word spacing.
    while offset <= word.end:
        code_point, next_offset = decode_char(scan.text, offset)
        if not scan.classes[np.uint64(code_point)] & (LETTER | MARK):
            samples[np.uint64(size)] = ASCII_SPACE
            size += 1
        elif offset < word.end:
            for index in range(offset, next_offset):
                samples[np.uint64(size)] = scan.text[np.uint64(index)]
                size += 1
        offset = next_offset
    return size
