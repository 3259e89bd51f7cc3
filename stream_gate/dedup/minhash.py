"""Sketches of a document's main content: an exact digest and a MinHash signature.

Different pages of one site share most of their lines, and copies of one article on different sites
share few. So the sketch excludes the boilerplate that the detector finds.
"""

import unicodedata
from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from stream_gate.dedup.shingles import compute_shingles, hash_word
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.inference.boilerplate.scoring import DetectorWeights, score_segments
from stream_gate.inference.boilerplate.segmentation import FULL_TEXT_SAMPLE, segment_document
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.jit.simd import count_set_bits
from stream_gate.text.hashing import Hashes, mix_hash
from stream_gate.text.line_roles import CODE, FENCED, TABLE_ROW
from stream_gate.text.scan import BoolArray, Indices, Records, Scan
from stream_gate.text.unicode import NUMBER, SYMBOL

# A signature stores four bits of each of this many MinHash values. The standard error of the
# estimate is 0.038 at similarity 0.7, and 0.025 at 0.9.
MINHASH_COUNT = 160
SIGNATURE_WORDS = MINHASH_COUNT // 16
# A zero `digest` means that the document has no sketch. `word_digest` is the looser digest that
# release 0.2.0 stored, and is compared only with the entries that it wrote.
SKETCH_DTYPE = np.dtype(
    [("digest", "<u8"), ("word_digest", "<u8"), ("signature", "<u8", SIGNATURE_WORDS)]
)

_CONFIDENT_BOILERPLATE_PROBABILITY = 0.9
_TRANSITION_PENALTY = 2.0
# Less content than this cannot distinguish documents, so the full text is used instead.
_MIN_CONTENT_WORDS, _MIN_CONTENT_FRACTION = 25, 0.25
_EMPTY_BIN = np.uint64(2**64 - 1)
_NIBBLE_LOW_BITS = np.uint64(0x1111111111111111)


def compute_sketches(
    detector: Detector, scan: Scan, rows: Indices, seeds: Hashes, indexed_texts: Sequence[str]
) -> Records:
    """Return one sketch per document in `scan`. Those outside `rows` are all zero.

    `seeds` and `indexed_texts` have one item for each of `rows`. Sketches with different seeds
    never match.
    """
    sketches = np.zeros(len(scan.documents), SKETCH_DTYPE)
    _fill_sketches(detector.weights, detector.metadata.strip_cutoff, scan, rows, seeds, sketches)
    digests = np.array(
        list(map(_compute_text_digest, indexed_texts, seeds.tolist(), strict=True)), np.uint64
    )
    sketches["digest"][rows] = np.where(sketches["word_digest"][rows], digests, 0)
    return sketches


def _compute_text_digest(text: str, seed: int) -> int:
    """Return a non-zero digest of `text` that ignores only its white space and Unicode form."""
    normalized_text = " ".join(unicodedata.normalize("NFC", text).split())
    digest = sha256(seed.to_bytes(8) + normalized_text.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) | 1


@inline
def estimate_similarity(left: Hashes, right: Hashes) -> float:
    """Estimate the Jaccard similarity of two shingle sets from their signatures."""
    mismatch_count = 0
    for index in range(SIGNATURE_WORDS):
        bits = left[index] ^ right[index]
        bits |= bits >> np.uint64(2)
        mismatch_count += count_set_bits((bits | bits >> np.uint64(1)) & _NIBBLE_LOW_BITS)
    # Correct for 4-bit collisions, which hide one in 16 mismatches.
    return 1 - mismatch_count / MINHASH_COUNT * 16 / 15


@kernel
def _fill_sketches(
    weights: DetectorWeights,
    cutoff: float,
    scan: Scan,
    rows: Indices,
    seeds: Hashes,
    sketches: Records,
) -> None:
    for seed_index, row in enumerate(rows):
        terms, segments = segment_document(scan, scan.documents[row], FULL_TEXT_SAMPLE)
        if not len(segments):
            continue
        boilerplate_probabilities = score_segments(weights, scan, terms, segments, 1.0)[2]
        _average_by_block(segments, boilerplate_probabilities)
        is_content, content_words = _select_content(segments, boilerplate_probabilities, cutoff), 0
        for index, segment in enumerate(segments):
            content_words += to_signed(segment.end - segment.first) * is_content[index]
        if content_words < max(_MIN_CONTENT_WORDS, _MIN_CONTENT_FRACTION * len(terms)):
            is_content[:] = True
        digest = _compute_word_digest(
            scan, terms, segments, boilerplate_probabilities, is_content, seeds[seed_index]
        )
        term_count = 0
        for index, segment in enumerate(segments):
            if is_content[index]:
                for term_index in range(segment.first, segment.end):
                    terms[term_count] = terms[term_index]
                    term_count += 1
        shingles = compute_shingles(scan, terms[:term_count], seeds[seed_index])
        if len(shingles):
            sketches[row].word_digest = digest | np.uint64(1)
            compute_signature(shingles, sketches[row].signature)


@inline
def _average_by_block(segments: Records, boilerplate_probabilities: Floats) -> None:
    """Replace each segment's boilerplate probability with the weighted mean of its block."""
    block_start, weighted_sum = 0, 0.0
    for index, segment in enumerate(segments):
        weighted_sum += boilerplate_probabilities[index] * (segment.end - segment.first)
        if segment.end == segment.block_end:
            for member_index in range(block_start, index + 1):
                boilerplate_probabilities[member_index] = min(
                    weighted_sum / (segment.block_end - segment.block_first), 1.0
                )
            block_start, weighted_sum = index + 1, 0.0


@callee
def _select_content(
    segments: Records, boilerplate_probabilities: Floats, cutoff: float
) -> BoolArray:
    """Return which `segments` are content, by Viterbi decoding with a transition penalty.

    The penalty gives an ambiguous line the label of its neighbours, so that duplicates are
    segmented consistently.
    """
    # The score of keeping a segment, minus the score of dropping it.
    margins, previous_margin = np.empty(len(segments)), 0.0
    for index, segment in enumerate(segments):
        margins[index] = previous_margin + (cutoff - boilerplate_probabilities[index]) * (
            segment.end - segment.first
        )
        previous_margin = min(max(margins[index], -_TRANSITION_PENALTY), _TRANSITION_PENALTY)
    is_content, keep_segment = np.empty(len(segments), np.bool_), previous_margin >= 0
    for index in range(len(segments) - 1, -1, -1):
        keep_segment = is_content[index] = (
            keep_segment if abs(margins[index]) < _TRANSITION_PENALTY else margins[index] >= 0
        )
    return is_content


@callee
def _compute_word_digest(
    scan: Scan,
    terms: Records,
    segments: Records,
    boilerplate_probabilities: Floats,
    is_content: BoolArray,
    seed: np.uint64,
) -> np.uint64:
    """Return a digest of the words, numbers and symbols of a document.

    It skips only high-confidence boilerplate before the content, and everything from the first such
    line after it. Code and tables are always included. So are symbols, to distinguish `a < b` from
    `a > b`.
    """
    first_index, last_index = 0, len(segments) - 1
    while not is_content[first_index]:
        first_index += 1
    while not is_content[last_index]:
        last_index -= 1
    while (
        last_index + 1 < len(segments)
        and boilerplate_probabilities[last_index + 1] < _CONFIDENT_BOILERPLATE_PROBABILITY
    ):
        last_index += 1
    digest = seed
    for index, segment in enumerate(segments):
        may_be_content = index <= last_index and (
            index >= first_index
            or boilerplate_probabilities[index] < _CONFIDENT_BOILERPLATE_PROBABILITY
        )
        if may_be_content or segment.roles & (FENCED | CODE | TABLE_ROW):
            for term_index in range(segment.first, segment.end):
                word_hash = hash_word(scan, terms[term_index], NUMBER | SYMBOL)
                digest = mix_hash(digest, word_hash) if word_hash else digest
    return digest


@callee
def compute_signature(shingles: Hashes, signature: Hashes) -> None:
    """Write the one-permutation MinHash of `shingles` to `signature`.

    Each shingle is assigned to one bin, and each bin keeps its minimum. While any bin is empty, the
    shingles are rehashed to fill it. This is the fast similarity sketch of Dahlgaard, Knudsen and
    Thorup (2017).
    """
    bin_minima = np.full(MINHASH_COUNT, _EMPTY_BIN)
    round_index, empty_count = np.uint64(0), MINHASH_COUNT
    while empty_count:
        for shingle in shingles:
            value = mix_hash(mix_hash(shingle, round_index), 0) if round_index else shingle
            bin_index = (value >> np.uint64(32)) * np.uint64(MINHASH_COUNT) >> np.uint64(32)
            empty_count -= bin_minima[bin_index] == _EMPTY_BIN
            bin_minima[bin_index] = min(
                bin_minima[bin_index], round_index << np.uint64(32) | value & np.uint64(2**32 - 1)
            )
        round_index += np.uint64(1)
    for index in range(MINHASH_COUNT):
        signature[index // 16] |= (bin_minima[index] & np.uint64(15)) << np.uint64(index % 16 * 4)
