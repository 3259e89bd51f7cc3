"""Features for the garbled-text classifier, from a fixed-size sample of words.

A linear model scores each word by its character n-grams, trained on about 80 languages, and by its
script-independent shape. An MLP then classifies the aggregated scores and layout features. Neural
OCR produces non-words with plausible spelling, which only a vocabulary lookup detects.
"""

import unicodedata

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
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import (
    DAMAGED,
    IDEOGRAPH,
    LETTER,
    LOWER,
    MARK,
    NEWLINE,
    NON_ASCII,
    NUMBER,
    PUNCTUATION,
    SYMBOL,
    UNSPACED,
    UPPER,
    Bytes,
    decode_char,
    get_byte,
)

# The linear model's outputs for each word. `technical` means code, a table or a formula. `oov_rate`
# is the expected out-of-vocabulary (OOV) rate of valid text in the word's language.
OUTPUT = make_column_enum("damaged", "misdecoded", "technical", "oov_rate")
OUTPUT_COUNT = len(OUTPUT)

# The features before `size` are means over the sampled words.
# fmt: off
FEATURE = make_column_enum(
    "damaged", "confident_damaged", "confident_valid", "damaged_pair", "damaged_prose",
    "damaged_chars", "valid_chars", "misdecoded", "confident_misdecoded", "technical",
    "matched_keys", "char_count", "one_letter", "short", "long", "very_long", "ends_line",
    "letters", "upper", "numbers", "symbols", "non_ascii", "unspaced", "candidates", "oov",
    "expected_oov", "size", "oov_fraction", "excess_oov", "reversed_words",
)
# fmt: on
FEATURE_COUNT = len(FEATURE)

# A cascade: the vocabulary pre-filter accepts most documents, and the first pass classifies most of
# the rest. The second pass uses a larger sample.
_PREFILTER_WORDS, FIRST_PASS_WINDOWS, SECOND_PASS_WINDOWS = 48, 4, 24
_WINDOW_WORDS, _MAX_WORD_CHARS = 12, 24
MAX_WORD_KEYS = 5 + 3 * _MAX_WORD_CHARS
_MIN_DOCUMENT_CHARS = 40
VOCABULARY_BYTES = 2**19  # A bitset, indexed by word hash.
_SHAPE_MASK = LETTER | MARK | NUMBER | PUNCTUATION | SYMBOL | UPPER | LOWER | DAMAGED | IDEOGRAPH
_ASCII_SHAPES = np.arange(128, dtype=np.uint8)
_ASCII_SHAPES[0x61:0x7B], _ASCII_SHAPES[0x41:0x5B], _ASCII_SHAPES[0x30:0x3A] = b"aA0"
FINAL_LETTERS = "ךםןףץةےں"  # Hebrew and Arabic letters that occur only at the end of a word.
# By code point: 1 for `FINAL_LETTERS` and for the final forms among Arabic presentation forms.
_IS_FINAL_LETTER = np.zeros(0x10000, np.uint8)
_IS_FINAL_LETTER[list(map(ord, FINAL_LETTERS))] = 1
_IS_FINAL_LETTER[0xFE80:0xFEFD] = [
    unicodedata.name(chr(code_point)).endswith("FINAL FORM") for code_point in range(0xFE80, 0xFEFD)
]


@kernel
def compute_garbled_features(
    linear_model: HashedLinearModel, vocabulary: Bytes, window_count: int, scan: Scan, rows: Indices
) -> Floats:
    """Return one feature row for each of `rows`, all zeros for a short or clearly valid text."""
    features = np.zeros((len(rows), FEATURE_COUNT), np.float32)
    keys = np.empty(_WINDOW_WORDS * MAX_WORD_KEYS, np.uint32)
    buffers = np.zeros(_WINDOW_WORDS + 1, np.intp), keys, np.empty(len(keys), np.uint16)
    probabilities, sums = np.empty(OUTPUT_COUNT, np.float32), np.empty(FEATURE_COUNT, np.float32)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        if doc.char_count < _MIN_DOCUMENT_CHARS or doc.end_word == doc.first_word:
            continue
        if window_count > FIRST_PASS_WINDOWS or not _is_mostly_in_vocabulary(vocabulary, scan, doc):
            sampled_count = _accumulate_features(
                linear_model, vocabulary, scan, doc, window_count, buffers, probabilities, sums
            )
            sums[FEATURE.reversed_words] = max(sums[FEATURE.reversed_words], 0)
            for column in range(FEATURE_COUNT):
                # The square root amplifies small fractions.
                features[index, column] = np.sqrt(sums[column] / sampled_count)
            features[index, FEATURE.size] = np.log(min(sampled_count, 100))
            candidate_count, oov_count = sums[FEATURE.candidates], sums[FEATURE.oov]
            expected_oov_rate = (sums[FEATURE.expected_oov] + 2) / (candidate_count - oov_count + 3)
            features[index, FEATURE.expected_oov] = expected_oov_rate
            features[index, FEATURE.oov_fraction] = oov_count / (candidate_count + 0.01)
            features[index, FEATURE.excess_oov] = (
                oov_count - expected_oov_rate * candidate_count
            ) / (candidate_count + 8)
    return features


@inline
def _is_mostly_in_vocabulary(vocabulary: Bytes, scan: Scan, doc: Row) -> bool:
    """Return whether a sample of `doc` is mostly complete words that are in `vocabulary`."""
    word_count = to_signed(doc.end_word - doc.first_word)
    sampled_count = min(word_count & ~3, _PREFILTER_WORDS)
    long_match_count = 0
    oov_score = 0
    fragment_count = 0
    for index in range(sampled_count):
        # Sample runs of four consecutive words, which share a CPU cache line.
        word = scan.words[
            np.uint64(doc.first_word + (index & ~3) * word_count // sampled_count + index % 4)
        ]
        has_letter = word.classes & LETTER != 0
        in_vocabulary = _is_in_vocabulary(vocabulary, word.token)
        long_match_count += has_letter & in_vocabulary & (word.char_count > 3)
        fragment_count += has_letter & (word.char_count < 3)
        oov_score += (has_letter & (not in_vocabulary)) * (1 + 3 * (word.classes & NON_ASCII != 0))
    return (
        5 * long_match_count > 2 * sampled_count
        and 14 * oov_score <= sampled_count
        and 3 * fragment_count <= sampled_count
    )


@inline
def _is_in_vocabulary(vocabulary: Bytes, token: int) -> bool:
    bit_index = np.uint64(hash_pair(1, token)) % np.uint64(8 * VOCABULARY_BYTES)
    return bool(vocabulary[bit_index >> np.uint64(3)] >> (bit_index & np.uint64(7)) & np.uint64(1))


@inline
def _accumulate_features(
    linear_model: HashedLinearModel,
    vocabulary: Bytes,
    scan: Scan,
    doc: Row,
    window_count: int,
    buffers: tuple[Indices, Keys, Ids],
    probabilities: Floats,
    sums: Floats,
) -> int:
    """Sum the features of `window_count` windows of `doc` into `sums`. Return the word count."""
    # `key_offsets` has the index in `keys` of each word's first key.
    key_offsets, keys, ids = buffers
    for column in range(FEATURE_COUNT):
        sums[column] = 0
    word_index = to_signed(doc.first_word)
    word_count = to_signed(doc.end_word - doc.first_word)
    sampled_count = 0
    for window_index in range(window_count):
        word_index = max(word_index, doc.first_word + word_count * window_index // window_count)
        window_size, previous_damaged = min(_WINDOW_WORDS, doc.end_word - word_index), 0.0
        for position in range(window_size):
            key_offsets[position + 1] = append_word_keys(
                scan, scan.words[np.uint64(word_index + position)], keys, key_offsets[position]
            )
        lookup_key_ids(linear_model, keys, key_offsets[window_size], ids)
        for position in range(window_size):
            word = scan.words[np.uint64(word_index)]
            start = key_offsets[position]
            end = key_offsets[position + 1]
            sums[FEATURE.matched_keys] += predict_outputs(
                linear_model, ids, start, end, probabilities
            )[0] / (end - start)
            sums[FEATURE.damaged_pair] += previous_damaged * probabilities[OUTPUT.damaged]
            sums[FEATURE.ends_line] += get_byte(scan.text, word.end) == NEWLINE
            _add_word_features(word, probabilities, sums)
            if word.classes & NON_ASCII:
                sums[FEATURE.reversed_words] += _get_reversal_evidence(scan, word)
            if _is_dictionary_candidate(word.classes, word.char_count):
                in_vocabulary = _is_in_vocabulary(vocabulary, word.token)
                sums[FEATURE.candidates] += 1
                sums[FEATURE.oov] += not in_vocabulary
                sums[FEATURE.expected_oov] += in_vocabulary * probabilities[OUTPUT.oov_rate]
            previous_damaged = probabilities[OUTPUT.damaged]
            word_index += 1
            sampled_count += 1
    return sampled_count


@inline
def _get_reversal_evidence(scan: Scan, word: Row) -> int:
    """Return 1 if `word` only starts with a final letter, -1 if it only ends with one, else 0.

    A PDF parser that emits right-to-left text in visual order moves final letters to the start.
    """
    offset, first_letter, last_letter = to_signed(word.start), 0, 0
    for _ in range(min(word.char_count, _MAX_WORD_CHARS)):
        code_point, offset = decode_char(scan.text, offset)
        if scan.classes[np.uint64(code_point)] & LETTER and code_point < len(_IS_FINAL_LETTER):
            first_letter, last_letter = first_letter or code_point, code_point
    return to_signed(_IS_FINAL_LETTER[first_letter]) - to_signed(_IS_FINAL_LETTER[last_letter])


@inline
def _is_dictionary_candidate(classes: int, char_count: int) -> bool:
    """Return whether a vocabulary should contain the word: it is not a name, code or a number."""
    return bool(char_count >= 3 and classes & (_SHAPE_MASK | UNSPACED) & ~(MARK | LOWER) == LETTER)


@inline
def _add_word_features(word: Row, probabilities: Floats, sums: Floats) -> None:
    damage_probability = probabilities[OUTPUT.damaged]
    char_count = min(word.char_count, 2 * _MAX_WORD_CHARS)
    has_letter = word.classes & LETTER != 0
    sums[FEATURE.damaged] += damage_probability
    sums[FEATURE.confident_damaged] += damage_probability > 0.8
    sums[FEATURE.confident_valid] += (damage_probability < 0.1) & has_letter & (char_count > 2)
    sums[FEATURE.damaged_prose] += (
        damage_probability * damage_probability * has_letter * (1 - probabilities[OUTPUT.technical])
    )
    sums[FEATURE.damaged_chars] += damage_probability * char_count
    sums[FEATURE.valid_chars] += (1 - damage_probability) * char_count
    sums[FEATURE.misdecoded] += probabilities[OUTPUT.misdecoded]
    sums[FEATURE.confident_misdecoded] += probabilities[OUTPUT.misdecoded] > 0.8
    sums[FEATURE.technical] += probabilities[OUTPUT.technical]
    sums[FEATURE.char_count] += char_count
    sums[FEATURE.one_letter] += has_letter & (char_count == 1)
    sums[FEATURE.short] += has_letter & (char_count <= 3)
    sums[FEATURE.long] += char_count >= 12
    sums[FEATURE.very_long] += char_count >= _MAX_WORD_CHARS
    sums[FEATURE.letters] += has_letter
    sums[FEATURE.upper] += word.classes & UPPER != 0
    sums[FEATURE.numbers] += word.classes & NUMBER != 0
    sums[FEATURE.symbols] += word.classes & SYMBOL != 0
    sums[FEATURE.non_ascii] += word.classes & NON_ASCII != 0
    sums[FEATURE.unspaced] += word.classes & (IDEOGRAPH | UNSPACED) != 0


@inline
def append_word_keys(scan: Scan, word: Row, keys: Keys, key_count: int) -> int:
    """Append the hashed features of `word` to `keys` at `key_count`, and return the new count."""
    keys[key_count], keys[key_count + 1] = BIAS_KEY, hash_pair(1, word.token)
    keys[key_count + 2] = hash_pair(2, min(word.char_count, 30))
    offset, key_count = to_signed(word.start), key_count + 3
    previous_letter = second_previous_letter = shape_ngram = 0
    for _ in range(min(word.char_count, _MAX_WORD_CHARS)):
        code_point, offset = decode_char(scan.text, offset)
        flags = scan.classes[np.uint64(code_point)]
        letter = 0x30 if flags & NUMBER else to_signed(scan.lowercase[np.uint64(code_point)])
        shape = _get_shape_code(code_point, flags) + 128 * (
            (letter == previous_letter) & (flags & LETTER != 0)
        )
        shape_ngram = (shape_ngram << 8 | shape) & 0xFFFFFFFF
        keys[np.uint64(key_count)] = hash_pair(3, shape_ngram)
        keys[np.uint64(key_count + 1)] = hash_pair(
            second_previous_letter * 2039 + previous_letter + 8, letter
        )
        keys[np.uint64(key_count + 2)] = hash_pair(4, code_point)
        key_count += 2 + (code_point > 0x7F)
        second_previous_letter, previous_letter = previous_letter, letter
    keys[key_count] = hash_pair(5, shape_ngram)
    keys[key_count + 1] = hash_pair(second_previous_letter * 2039 + previous_letter + 8, 0)
    return key_count + 2


@inline
def _get_shape_code(code_point: int, flags: int) -> int:
    """Return a shape code from 1 to 127: the character for ASCII punctuation, else its class."""
    if code_point < 0x80:
        return to_signed(_ASCII_SHAPES[np.uint64(code_point)])
    return 1 + to_signed(hash_pair(0, flags & _SHAPE_MASK)) % 31
