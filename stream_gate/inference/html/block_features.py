"""Language-independent features of each block: size, punctuation, tags and repetition."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.inference.hash_table import Keys
from stream_gate.inference.html import tags
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.html.tags import extend_key
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel, make_column_enum, to_signed
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text import unicode
from stream_gate.text.hashing import find_first_occurrences, mix_hash
from stream_gate.text.unicode import Bytes, CodePointTable, decode_char

BlockIndices = NDArray[np.uint32]
WordCounts = NDArray[np.int32]

BLOCK_COLUMN = make_column_enum(
    "size", "linked", "bold", "links", "images", "tags", "digits", "capitals", "symbols", "clauses",
    "sentences", "ends_sentence", "ends_clause", "ends_with_ellipsis", "in_title", "in_description",
    "is_repeat", "duplicates", "prefix_duplicates", "depth", "siblings", "sibling_position",
    "page_size", "page_blocks", "from_headline", "headlines_before", "page_has_main",
    "page_has_article",
)  # fmt: skip
BLOCK_FEATURE_COUNT = len(BLOCK_COLUMN) + tags.FEATURE_FLAG_COUNT

MAX_WORD_KEYS = 12
_LETTERS_PER_IDEOGRAPH = 3
_BIGRAM_SLOT_COUNT = 4096
_IN_TITLE, _IN_DESCRIPTION = 1, 2


@pass_by_reference
class BlockFeatures(NamedTuple):
    """The features of a page's blocks that do not depend on model weights."""

    features: Floats  # One column per block.
    sizes: Floats  # The letter count of each block, in units of an average word.
    word_counts: WordCounts
    # One zero-padded row per block: the key of its full text, then the keys of its first words.
    word_keys: Keys
    # For each block, the first block whose ancestors have the same tags and classes.
    path_groups: BlockIndices


@kernel
def compute_block_arrays(
    page: ParsedPage, classes: CodePointTable, normalized_chars: CodePointTable
) -> tuple[Floats, Floats, WordCounts, Keys, BlockIndices]:
    """Return the fields of the `BlockFeatures` of `page`."""
    block_count = len(page.blocks)
    features = np.zeros((BLOCK_FEATURE_COUNT, block_count), np.float32)
    sizes, word_keys = (
        np.zeros(block_count, np.float32),
        np.zeros((block_count, MAX_WORD_KEYS + 1), np.uint32),
    )
    text_hashes, prefix_hashes = np.empty(block_count, np.uint64), np.empty(block_count, np.uint64)
    word_counts = np.empty(block_count, np.int32)
    bigram_flags = np.zeros(_BIGRAM_SLOT_COUNT, np.uint8)
    # The description ends at a quote, so its last UTF-8 sequence is complete.
    _compute_text_features(
        page.description,
        0,
        len(page.description),
        classes,
        normalized_chars,
        bigram_flags,
        _IN_DESCRIPTION,
        np.zeros(BLOCK_FEATURE_COUNT, np.float32),
        np.zeros(MAX_WORD_KEYS + 1, np.uint32),
    )
    feature_row = np.zeros(BLOCK_FEATURE_COUNT, np.float32)
    for row, block in enumerate(page.blocks):
        element = page.elements[block.element]
        source_flag = _IN_TITLE if element.flags & tags.TITLE else 0
        sizes[row], word_counts[row], text_hashes[row] = _compute_text_features(
            page.text,
            block.start,
            block.end,
            classes,
            normalized_chars,
            bigram_flags,
            source_flag,
            feature_row,
            word_keys[row],
        )
        prefix_hashes[row] = mix_hash(mix_hash(np.uint64(word_keys[row, 1]), word_keys[row, 2]), 0)
        block_element, length = page.elements[element.block_element], block.end - block.start
        parent = page.elements[block_element.parent]
        feature_row[BLOCK_COLUMN.linked], feature_row[BLOCK_COLUMN.bold] = (
            block.linked / length,
            block.bold / length,
        )
        feature_row[BLOCK_COLUMN.links], feature_row[BLOCK_COLUMN.images] = (
            approximate_log1p(block.links, 20),
            approximate_log1p(block.images, 10),
        )
        feature_row[BLOCK_COLUMN.tags], feature_row[BLOCK_COLUMN.depth] = (
            approximate_log1p(block.tags, 40),
            approximate_log1p(element.depth, 40),
        )
        feature_row[BLOCK_COLUMN.siblings] = approximate_log1p(parent.children, 100)
        feature_row[BLOCK_COLUMN.sibling_position] = (block_element.child_index + 0.5) / max(
            parent.children, 1
        )
        for bit in range(tags.FEATURE_FLAG_COUNT):
            feature_row[len(BLOCK_COLUMN) + bit] = element.flags >> bit & 1
        for column in range(BLOCK_FEATURE_COUNT):
            features[column, row] = feature_row[column]
    _count_duplicates(
        find_first_occurrences(text_hashes),
        features[BLOCK_COLUMN.duplicates],
        features[BLOCK_COLUMN.is_repeat],
    )
    _count_duplicates(
        find_first_occurrences(prefix_hashes),
        features[BLOCK_COLUMN.prefix_duplicates],
        np.empty_like(sizes),
    )
    _write_page_features(page, sizes, features)
    return features, sizes, word_counts, word_keys, _group_by_tag_path(page)


@inline
def approximate_log1p(value: float, max_value: int) -> float:
    """Return a fast approximation of `log1p(min(value, max_value))`.

    The cap keeps the features of a very large page within the training range.
    """
    return 4 * (np.sqrt(np.sqrt(np.float32(1 + min(value, max_value)))) - 1)  # type: ignore[no-any-return]


@callee
def _compute_text_features(
    text: Bytes,
    offset: int,
    end: int,
    classes: CodePointTable,
    normalized_chars: CodePointTable,
    bigram_flags: Bytes,
    source_flag: int,
    feature_row: Floats,
    word_keys: Keys,
) -> tuple[float, int, np.uint64]:
    """Fill `feature_row` and `word_keys` for one block. Return its size, word count and hash.

    Each word bigram is looked up in `bigram_flags`, and then sets `source_flag` there.
    """
    offset, end = to_signed(offset), to_signed(end)
    letter_count = digit_count = uppercase_count = symbol_count = 0
    clause_count = sentence_count = word_count = title_matches = description_matches = 0
    word_key = previous_key = text_key = last_flags = previous_code_point = 0
    text_hash = np.uint64(0)
    while offset <= end:
        code_point, offset = (
            decode_char(text, offset) if offset < end else (unicode.ASCII_SPACE, offset + 1)
        )
        flags, letter = (
            to_signed(classes[np.uint64(code_point)]),
            to_signed(normalized_chars[np.uint64(code_point)]),
        )
        text_hash = text_hash * np.uint64(31) + np.uint64(code_point)
        if letter:
            word_key = extend_key(word_key, letter)
            letter_count += _LETTERS_PER_IDEOGRAPH if flags & unicode.IDEOGRAPH else 1
            digit_count += flags & unicode.NUMBER != 0
            uppercase_count += flags & unicode.UPPER != 0
            last_flags = flags
        elif not flags & unicode.SPACE:
            clause_count += flags & unicode.CLAUSE_END != 0
            sentence_count += flags & unicode.TERMINAL != 0
            symbol_count += not flags & (
                unicode.CLAUSE_END | unicode.TERMINAL | unicode.CLOSING_PUNCTUATION
            )
            if not flags & unicode.CLOSING_PUNCTUATION:
                is_ellipsis = code_point == ord("…") or code_point == previous_code_point == ord(
                    "."
                )
                last_flags = unicode.DAMAGED if is_ellipsis else flags
        previous_code_point = code_point
        if word_key and (not letter or flags & unicode.IDEOGRAPH):
            slot = (extend_key(previous_key, word_key) >> 8) % _BIGRAM_SLOT_COUNT
            title_matches += bigram_flags[slot] & _IN_TITLE != 0
            description_matches += bigram_flags[slot] & _IN_DESCRIPTION != 0
            bigram_flags[slot] |= source_flag
            word_count += 1
            if word_count <= MAX_WORD_KEYS:
                word_keys[word_count] = word_key
            text_key, previous_key, word_key = extend_key(text_key + 1, word_key), word_key, 0
    word_keys[0] = text_key
    size, denominator = letter_count / 5, max(letter_count, 1)
    feature_row[BLOCK_COLUMN.size], feature_row[BLOCK_COLUMN.symbols] = (
        approximate_log1p(size, 300),
        symbol_count / (denominator + symbol_count),
    )
    feature_row[BLOCK_COLUMN.digits], feature_row[BLOCK_COLUMN.capitals] = (
        digit_count / denominator,
        uppercase_count / denominator,
    )
    feature_row[BLOCK_COLUMN.clauses], feature_row[BLOCK_COLUMN.sentences] = (
        approximate_log1p(clause_count, 20),
        approximate_log1p(sentence_count, 15),
    )
    feature_row[BLOCK_COLUMN.ends_sentence] = last_flags & unicode.TERMINAL != 0
    feature_row[BLOCK_COLUMN.ends_clause] = last_flags & unicode.CLAUSE_END != 0
    feature_row[BLOCK_COLUMN.ends_with_ellipsis] = last_flags == unicode.DAMAGED
    feature_row[BLOCK_COLUMN.in_title] = title_matches / (word_count + 1)
    feature_row[BLOCK_COLUMN.in_description] = min(
        description_matches / (min(word_count, 20) + 1), 1
    )
    return size + 0.1, word_count, mix_hash(text_hash, 0)


@callee
def _count_duplicates(
    first_occurrences: BlockIndices, duplicate_counts: Floats, is_repeat: Floats
) -> None:
    for row in range(len(first_occurrences)):
        duplicate_counts[first_occurrences[row]] += 1
        is_repeat[row] = first_occurrences[row] != row
    for row in range(len(first_occurrences) - 1, -1, -1):
        duplicate_counts[row] = approximate_log1p(duplicate_counts[first_occurrences[row]] - 1, 10)


@callee
def _write_page_features(page: ParsedPage, sizes: Floats, features: Floats) -> None:
    """Write the page-level features, and each block's distance from the headline.

    The headline is the block that best matches the title, with a bonus for `h1`.
    """
    headline_row = page_flags = headline_count = 0
    best_score = total_size = 0.0
    for row, block in enumerate(page.blocks):
        flags = page.elements[block.element].flags
        headline_score = features[BLOCK_COLUMN.in_title, row] * (2 if flags & tags.HEADING else 1)
        headline_score += (flags & tags.HEADLINE != 0) * 0.7 - features[
            BLOCK_COLUMN.linked, row
        ] * 0.4
        if headline_score > best_score and not flags & tags.TITLE:
            headline_row, best_score = row, headline_score
        headline_count += flags & tags.HEADLINE != 0
        features[BLOCK_COLUMN.headlines_before, row] = min(headline_count, 3)
        page_flags |= flags
        total_size += sizes[row]
    for row in range(len(sizes)):
        distance = approximate_log1p(abs(row - headline_row), 300)
        features[BLOCK_COLUMN.from_headline, row] = (
            distance if row >= headline_row else -distance - 2
        )
        features[BLOCK_COLUMN.page_size, row] = approximate_log1p(total_size, 8000)
        features[BLOCK_COLUMN.page_blocks, row] = approximate_log1p(len(sizes), 1000)
        features[BLOCK_COLUMN.page_has_main, row] = page_flags & tags.MAIN != 0
        features[BLOCK_COLUMN.page_has_article, row] = page_flags & tags.ARTICLE != 0


@callee
def _group_by_tag_path(page: ParsedPage) -> BlockIndices:
    path_hashes = np.zeros(len(page.elements), np.uint64)
    for row, element in enumerate(page.elements):
        path_hash = mix_hash(path_hashes[element.parent], element.key)
        if element.end_name > element.first_name + 1:
            path_hash = mix_hash(path_hash, page.names[element.first_name + 1])
        path_hashes[row] = path_hash
    keys = np.empty(len(page.blocks), np.uint64)
    for row, block in enumerate(page.blocks):
        keys[row] = path_hashes[page.elements[block.element].block_element]
    return find_first_occurrences(keys)
