"""Features that distinguish a notice, such as an error page or an auto-reply, from a document.

A linear model scores each sentence by its words. An MLP then compares the totals for notice
sentences and content sentences. A document that only quotes an error, or has a cookie banner, is
mostly content.
"""

import numpy as np

from stream_gate.inference.hash_table import Ids, Keys
from stream_gate.inference.hashed_linear_model import (
    BIAS_KEY,
    HashedLinearModel,
    hash_pair,
    lookup_key_ids,
    predict_outputs,
)
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import inline, kernel, make_column_enum, to_signed
from stream_gate.jit.simd import select_branchless
from stream_gate.text.scan import Indices, Records, Row, Scan, make_record_dtype
from stream_gate.text.unicode import (
    IDEOGRAPH,
    LETTER,
    LINK_END,
    NON_ASCII,
    NUMBER,
    SYMBOL,
    TERMINAL,
    UNSPACED,
    decode_char,
    get_byte,
)

# The linear model's outputs for each sentence: these two, then one for each kind of notice that the
# classifier distinguishes. `content` means not boilerplate.
OUTPUT = make_column_enum("notice", "content")
KIND_COUNT = 6
OUTPUT_COUNT = len(OUTPUT) + KIND_COUNT

# fmt: off
_TOTAL_NAMES = (
    "words", "sentences", "prose", "content", "boilerplate", "leading_content", "code", "numbers",
    "matched_keys", "indented", "cues", "cue_words", "sentence_ends",
    "quotations", "links", "headings", "numbered_items", "labels", "quoted_replies",
)
# fmt: on
TOTAL = make_column_enum(*_TOTAL_NAMES)
# Three values per output: the maximum probability, and the probability-weighted sentence and word
# counts.
_MAXIMA_OFFSET, _SENTENCE_SUMS_OFFSET, _WORD_SUMS_OFFSET = (
    len(TOTAL) + index * OUTPUT_COUNT for index in range(3)
)
_SUM_COUNT = _WORD_SUMS_OFFSET + OUTPUT_COUNT
FEATURE_COUNT = 2 * _SUM_COUNT  # Each sum as a logarithm and as a per-word ratio.

# Upper bounds for a notice: on its total word count, and on the word count of its paragraphs.
_MAX_WORDS, _MAX_TOTAL_PARAGRAPH_WORDS, _MIN_PARAGRAPH_WORDS = 5000, 900, 16
_MAX_SENTENCE_WORDS, _MIN_PROSE_WORDS, _MAX_WORD_CHARS = 32, 7, 24
MAX_SENTENCE_KEYS = 2 + _MAX_SENTENCE_WORDS * 2 * _MAX_WORD_CHARS
# Sentences are buffered until they have this many keys, which are then looked up in one batch.
_KEY_BATCH_SIZE = 300
_SENTENCE_DTYPE = make_record_dtype("end_word", "end_key", "indented")
# At or below this `notice` probability, a sentence's per-kind outputs are ignored.
_MIN_NOTICE_PROBABILITY = 0.05
_STEM_LENGTH, _HANGUL_START = 5, 0xAC00
_LINK_TEXT_END, _HEADING_MARK, _REPLY_MARK, _COLON = b"]#>:"
_QUOTATION_MARKS = tuple(map(ord, '"“„«「'))


@kernel
def compute_notice_features(
    linear_model: HashedLinearModel, content_margin: int, scan: Scan, rows: Indices
) -> Floats:
    """Return one feature row for each of `rows`.

    It is all zeros if the text is clearly not a notice. Reading stops with that result once the
    content words exceed twice the notice words by `content_margin`.
    """
    features = np.zeros((len(rows), FEATURE_COUNT), np.float32)
    keys = np.empty(_KEY_BATCH_SIZE + MAX_SENTENCE_KEYS, np.uint32)
    buffers = np.empty(_KEY_BATCH_SIZE, _SENTENCE_DTYPE), keys, np.empty(len(keys), np.uint16)
    probabilities, sums = np.empty(OUTPUT_COUNT, np.float32), np.empty(_SUM_COUNT, np.float32)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        if _is_short(scan, doc) and _accumulate_features(
            linear_model, content_margin, scan, doc, buffers, probabilities, sums
        ):
            for column in range(_SUM_COUNT):
                features[index, column] = np.log1p(sums[column])
                features[index, _SUM_COUNT + column] = sums[column] / sums[TOTAL.words]
    return features


def get_max_kind_probabilities(features: Floats) -> Floats:
    """Return the highest sentence probability in `features`, with one row per kind of notice."""
    return np.expm1(features.T[_MAXIMA_OFFSET + len(OUTPUT) : _SENTENCE_SUMS_OFFSET])


def get_word_counts(features: Floats) -> Floats:
    return np.asarray(np.expm1(features.T[TOTAL.words]))


@inline
def _is_short(scan: Scan, doc: Row) -> bool:
    if doc.end_word - doc.first_word > _MAX_WORDS:
        return False
    paragraph_word_count = 0
    for line_index in range(doc.first_line, doc.end_line):
        word_count = to_signed(scan.lines[line_index].end_word - scan.lines[line_index].first_word)
        paragraph_word_count += word_count * (word_count >= _MIN_PARAGRAPH_WORDS)
    return paragraph_word_count <= _MAX_TOTAL_PARAGRAPH_WORDS


@inline
def _accumulate_features(
    linear_model: HashedLinearModel,
    content_margin: int,
    scan: Scan,
    doc: Row,
    buffers: tuple[Records, Keys, Ids],
    probabilities: Floats,
    sums: Floats,
) -> bool:
    """Sum the sentence features of `doc` into `sums`. Return False if it is not a notice."""
    sentences, keys, ids = buffers
    for column in range(_SUM_COUNT):
        sums[column] = 0
    line_index, word_index = to_signed(doc.first_line), to_signed(doc.first_word)
    while word_index < doc.end_word:
        line_index, sentence_count = _read_sentence_batch(
            scan, doc, line_index, word_index, sentences, keys
        )
        lookup_key_ids(linear_model, keys, to_signed(sentences[sentence_count - 1].end_key), ids)
        key_start = 0
        for sentence_index in range(sentence_count):
            sentence = sentences[sentence_index]
            first_word = word_index
            word_index = to_signed(sentence.end_word)
            key_end = to_signed(sentence.end_key)
            match_count, cue_score = predict_outputs(
                linear_model, ids, key_start, key_end, probabilities
            )
            sums[TOTAL.indented] += sentence.indented
            sums[TOTAL.cues] += cue_score
            sums[TOTAL.cue_words] += (
                min(cue_score, 1) * probabilities[OUTPUT.notice] * (word_index - first_word)
            )
            _add_sentence_features(
                scan,
                first_word,
                word_index,
                match_count / (key_end - key_start),
                probabilities,
                sums,
            )
            if sums[TOTAL.content] > content_margin + 2 * sums[_WORD_SUMS_OFFSET + OUTPUT.notice]:
                return False
            key_start = key_end
    return bool(sums[_MAXIMA_OFFSET + OUTPUT.notice] > 0.1)


@inline
def _read_sentence_batch(
    scan: Scan, doc: Row, line_index: int, word_index: int, sentences: Records, keys: Keys
) -> tuple[int, int]:
    """Fill `sentences` and `keys` from `word_index`. Return the line index and sentence count."""
    sentence_count = key_count = 0
    while word_index < doc.end_word and key_count < _KEY_BATCH_SIZE:
        while scan.lines[np.uint64(line_index)].end_word <= word_index:
            line_index += 1
        line, sentence = scan.lines[np.uint64(line_index)], sentences[np.uint64(sentence_count)]
        is_indented = scan.words[np.uint64(word_index)].start > line.start + 2
        sentence.indented = is_indented & (word_index == line.first_word)
        word_index, key_count = append_sentence_keys(
            scan, word_index, to_signed(line.end_word), keys, key_count
        )
        sentence.end_word, sentence.end_key = word_index, key_count
        sentence_count += 1
    return line_index, sentence_count


@inline
def _add_sentence_features(
    scan: Scan,
    first_word: int,
    end_word: int,
    match_fraction: float,
    probabilities: Floats,
    sums: Floats,
) -> None:
    word_count = end_word - first_word
    other_words = word_count * (1 - probabilities[OUTPUT.notice])
    sums[TOTAL.words] += word_count
    sums[TOTAL.sentences] += 1
    sums[TOTAL.matched_keys] += word_count * match_fraction
    sums[TOTAL.prose] += other_words * (word_count >= _MIN_PROSE_WORDS)
    sums[TOTAL.content] += other_words * probabilities[OUTPUT.content]
    sums[TOTAL.boilerplate] += other_words * (1 - probabilities[OUTPUT.content])
    sums[TOTAL.sentence_ends] += scan.words[end_word - 1].ending_class & TERMINAL != 0
    if sums[_MAXIMA_OFFSET + OUTPUT.notice] < 0.5:
        sums[TOTAL.leading_content] += other_words * probabilities[OUTPUT.content]
    for index in range(first_word, end_word):
        classes = scan.words[np.uint64(index)].classes
        sums[TOTAL.code] += classes & (SYMBOL | LINK_END) == SYMBOL
        sums[TOTAL.numbers] += classes & NUMBER != 0
        sums[TOTAL.links] += classes & LINK_END != 0
    _add_markup_features(scan, first_word, end_word, probabilities[OUTPUT.notice], sums)
    for output_index in range(
        OUTPUT_COUNT if probabilities[OUTPUT.notice] > _MIN_NOTICE_PROBABILITY else len(OUTPUT)
    ):
        squared_probability = probabilities[output_index] * probabilities[output_index]
        sums[_MAXIMA_OFFSET + output_index] = max(
            sums[_MAXIMA_OFFSET + output_index], probabilities[output_index]
        )
        sums[_SENTENCE_SUMS_OFFSET + output_index] += squared_probability
        sums[_WORD_SUMS_OFFSET + output_index] += squared_probability * word_count


@inline
def _add_markup_features(
    scan: Scan, first_word: int, end_word: int, notice_probability: float, sums: Floats
) -> None:
    """Count the markup of a sentence that suggests an article, a dialogue or a reply."""
    word = scan.words[np.uint64(first_word)]
    first_byte, last_byte = get_byte(scan.text, word.start), get_byte(scan.text, word.end - 1)
    is_one_word = end_word - first_word == 1
    sums[TOTAL.headings] += first_byte == _HEADING_MARK
    sums[TOTAL.quoted_replies] += first_byte == _REPLY_MARK
    sums[TOTAL.labels] += (last_byte == _COLON) & (not is_one_word)
    sums[TOTAL.numbered_items] += (
        is_one_word
        & (word.classes & (NUMBER | LETTER) == NUMBER)
        & (word.ending_class & TERMINAL != 0)
    )
    if notice_probability > _MIN_NOTICE_PROBABILITY:
        offset = to_signed(word.start)
        while offset < scan.words[np.uint64(end_word - 1)].end:
            code_point, offset = decode_char(scan.text, offset)
            for quotation_mark in _QUOTATION_MARKS:
                sums[TOTAL.quotations] += notice_probability * (code_point == quotation_mark)


@inline
def append_sentence_keys(
    scan: Scan, first_word: int, end_word: int, keys: Keys, key_count: int
) -> tuple[int, int]:
    """Append the hashed features of the sentence at `first_word` to `keys` at `key_count`.

    Return the sentence's end word index and the new key count.
    """
    keys[key_count], key_count, previous_stem, index = BIAS_KEY, key_count + 1, 0, first_word
    while index < min(end_word, first_word + _MAX_SENTENCE_WORDS):
        word = scan.words[np.uint64(index)]
        index += 1
        if word.classes & (IDEOGRAPH | UNSPACED):
            key_count, previous_stem = _append_character_keys(
                scan, word, previous_stem, keys, key_count
            )
        elif word.classes & LETTER or (word.token and word.char_count <= 5):
            token, stem = _hash_token_and_stem(scan, word)
            keys[np.uint64(key_count)] = hash_pair(1, token)
            keys[np.uint64(key_count + 1)] = hash_pair(2, stem)
            keys[np.uint64(key_count + 2)] = hash_pair(previous_stem, stem)
            key_count, previous_stem = key_count + 3 * (stem != previous_stem), stem
        if word.ending_class & TERMINAL:
            break
    keys[key_count] = hash_pair(3, min(index - first_word, 12))
    return index, key_count + 1


@inline
def _hash_token_and_stem(scan: Scan, word: Row) -> tuple[int, int]:
    """Return the hashes of `word` and of its stem, a prefix that inflections and cognates share.

    Digits are not normalized, so that "404" is a feature. The URL of a Markdown link is ignored.
    """
    position, stem, stem_length = to_signed(word.start), 0, 0
    # ASCII fast path, with no branch on the word length.
    if not word.classes & (NON_ASCII | LINK_END):
        for offset in range(_STEM_LENGTH):
            code_point = get_byte(scan.text, position + offset)
            is_stem_char = (offset < word.char_count) & (
                scan.token_codes[np.uint64(code_point)] != 0
            )
            stem = select_branchless(
                is_stem_char,
                to_signed(hash_pair(stem, scan.lowercase[np.uint64(code_point)])),
                stem,
            )
            stem_length += is_stem_char
        position += _STEM_LENGTH
    while min(word.end - position, _STEM_LENGTH - stem_length) > 0:
        code_point, position = decode_char(scan.text, position)
        if code_point == _LINK_TEXT_END:
            break
        if scan.token_codes[np.uint64(code_point)]:
            stem = to_signed(hash_pair(stem, scan.lowercase[np.uint64(code_point)]))
            stem_length += 3 if code_point >= _HANGUL_START else 1
    return (stem if word.classes & LINK_END else to_signed(word.token)), stem


@inline
def _append_character_keys(
    scan: Scan, word: Row, previous_code: int, keys: Keys, key_count: int
) -> tuple[int, int]:
    """Append character bigram keys, because word boundaries are arbitrary in unspaced scripts."""
    offset = to_signed(word.start)
    for _ in range(min(word.char_count, _MAX_WORD_CHARS)):
        code_point, offset = decode_char(scan.text, offset)
        if code_point == _LINK_TEXT_END:
            break
        flags = scan.classes[np.uint64(code_point)]
        if flags & (LETTER | NUMBER):
            keys[key_count] = hash_pair(previous_code, code_point)
            keys[key_count + 1] = hash_pair(4, code_point)
            key_count, previous_code = key_count + 1 + (flags & IDEOGRAPH != 0), code_point
    return key_count, previous_code
