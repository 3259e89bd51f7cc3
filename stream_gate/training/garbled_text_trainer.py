"""Trains the `garbled_text` classifier: a linear model for words, then an MLP for documents."""

import random
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import regex

from stream_gate.inference.garbled_text import (
    FEATURE,
    FINAL_LETTERS,
    MAX_WORD_KEYS,
    OUTPUT_COUNT,
    VOCABULARY_BYTES,
    append_word_keys,
    compute_garbled_features,
)
from stream_gate.inference.hashed_linear_model import (
    HashedLinearModel,
    build_linear_model,
    hash_pair,
)
from stream_gate.inference.mlp import MLP
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import get_python_function, kernel, to_signed
from stream_gate.text.scan import Scan, scan_texts
from stream_gate.text.unicode import Bytes
from stream_gate.training.augmentation import corruption
from stream_gate.training.augmentation.blocked_pages import load_translated_pages
from stream_gate.training.augmentation.notation import generate_name_table, generate_notation
from stream_gate.training.classifier_examples import sample_chunk
from stream_gate.training.examples import Example, TrainingSets
from stream_gate.training.folds import FOLD_COUNT, get_fold
from stream_gate.training.hashed_linear_trainer import (
    MISSING_TARGET,
    HashedUnits,
    LabelledText,
    compute_out_of_fold_features,
    fit_document_mlp,
    fit_linear_models,
    sample_excerpt,
)

GARBLED_CORPUS_KINDS = ("broken_pdf", "bad_ocr", "mojibake")
_TECHNICAL_KINDS = ("code", "table", "science")
_UNSPACED_PATTERN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Thai}\p{Khmer}\p{Myanmar}\p{Lao}\p{Tibetan}]"
)
_REVERSIBLE_WORD_END_PATTERN = regex.compile(rf"\B[{FINAL_LETTERS}]\b")
# The minimum fraction of words that a corruption must change for the text to be labelled garbled.
_MIN_CHANGED_FRACTION, _MIN_NEURAL_OCR_FRACTION, _MIN_MISDECODED_FRACTION = 0.18, 0.25, 0.04
# The lead-byte range of the common Chinese, Japanese and Korean characters in each encoding.
_COMMON_CJK_LEAD_BYTES = {
    "gb2312": (0xB0, 0xD7),
    "big5": (0xA4, 0xC5),
    "euc_jp": (0xB0, 0xCE),
    "euc_kr": (0xB0, 0xC8),
}


def fit_garbled_text_models(
    training_sets: TrainingSets, good_examples: list[Example], rng: random.Random
) -> tuple[HashedLinearModel, Bytes, MLP]:
    """Return the word model, the vocabulary bitset and the document MLP."""
    documents = [example for example in good_examples if not example.line_labels]
    multilingual_examples = [*_generate_multilingual_examples(rng)]
    negative_examples = [
        LabelledText(example.text[:6000], example.site, (0,), 2)
        for example in good_examples + multilingual_examples
    ]
    negative_examples += (
        LabelledText(example.text[:3000], example.site, (0,))
        for example in training_sets.pages[::4]
        if example.junk
    )
    document_examples = negative_examples + [
        LabelledText(example.text, example.site, (1,))
        for example in training_sets.kinds
        if example.kind in GARBLED_CORPUS_KINDS
    ]
    vocabularies = _build_vocabularies(documents + multilingual_examples)
    word_examples = [*_generate_common_cjk_examples(rng)]
    excerpts = []
    for example in documents + multilingual_examples:
        is_technical = example.kind in _TECHNICAL_KINDS
        text = sample_excerpt(
            example.text, 300 if example.text[:300].isascii() and not is_technical else 600, rng
        )
        excerpts.append(
            LabelledText(
                text,
                example.site,
                (0, 0, MISSING_TARGET if example.kind == "chunk" else is_technical),
            )
        )
        document_examples += _generate_hard_negatives(example, rng)
        document_examples += _generate_reversed_examples(example, rng)
        if rng.random() < 0.07:
            notation_text, mixed_text = generate_notation(text, rng)
            word_examples.append(
                LabelledText(notation_text[:300], example.site, (0, 0, 1, MISSING_TARGET))
            )
            document_examples.append(LabelledText(mixed_text, example.site, (0,), 2))
        if rng.random() < 0.04:
            table = generate_name_table(example.text[:4000], rng)
            document_examples.append(LabelledText(table, example.site, (0,), 1.5))
        if not is_technical and rng.random() < (0.17 if text.isascii() else 0.4):
            text = sample_excerpt(example.text, rng.choice([300, 600, 900]), rng)
            for document_example, word_example in _generate_garbled_examples(
                text, example.site, rng
            ):
                document_examples.append(document_example)
                word_examples.append(word_example)
            document_examples += _generate_neural_ocr_examples(text, example.site, rng)
        if not example.kind and " the " not in text:
            document_examples.append(
                LabelledText(
                    sample_excerpt(text, rng.randint(200, 400), rng), example.site, (0,), 2
                )
            )
    linear_models = fit_linear_models(
        [*word_examples, *_add_oov_targets(excerpts, vocabularies)],
        _extract_word_keys,
        learning_rate=0.15,
    )
    rows = compute_out_of_fold_features(
        document_examples, _build_feature_extractors(linear_models, vocabularies)
    )
    return linear_models[-1], vocabularies[-1], fit_document_mlp(rows, document_examples, 0)


def _build_feature_extractors(
    linear_models: list[HashedLinearModel], vocabularies: list[Bytes]
) -> list[partial[Floats]]:
    return [
        partial(compute_garbled_features, *fold_models, 14)
        for fold_models in zip(linear_models, vocabularies, strict=True)
    ]


def _build_vocabularies(examples: list[Example]) -> list[Bytes]:
    """Return word bitsets of `examples`: one with each fold held out, then one of all."""
    fold_bitsets = np.zeros((FOLD_COUNT, 8 * VOCABULARY_BYTES), bool)
    for fold in range(FOLD_COUNT):
        texts = [example.text for example in examples if get_fold(example.site) == fold]
        scan = scan_texts([*texts, ""])
        tokens = scan.words["token"][: scan.documents["end_word"][-1]]
        fold_bitsets[fold, get_python_function(hash_pair)(1, tokens) % fold_bitsets.shape[1]] = True
    fold_masks = [np.arange(FOLD_COUNT) != fold for fold in range(FOLD_COUNT + 1)]
    return [
        np.packbits(fold_bitsets[fold_mask].any(axis=0), bitorder="little")
        for fold_mask in fold_masks
    ]


def _add_oov_targets(
    examples: list[LabelledText], vocabularies: list[Bytes]
) -> Iterator[LabelledText]:
    """Yield `examples` with a final target: the out-of-fold out-of-vocabulary rate of each text."""
    empty_model = build_linear_model(np.zeros(0, np.uint32), np.zeros((0, OUTPUT_COUNT)))
    rows = compute_out_of_fold_features(
        examples, _build_feature_extractors([empty_model] * len(vocabularies), vocabularies)
    )
    for example, row in zip(examples, rows, strict=True):
        oov_rate = row[FEATURE.oov_fraction] if row[FEATURE.candidates] > 0.4 else MISSING_TARGET
        yield example._replace(targets=(*example.targets, oov_rate))


def _generate_multilingual_examples(rng: random.Random) -> Iterator[Example]:
    for page in load_translated_pages("other"):
        for _ in range(10):
            yield Example(" ".join(rng.sample(page.lines, 12)), page.group, 0)


def _generate_common_cjk_examples(rng: random.Random) -> Iterator[LabelledText]:
    """Yield negative examples of the common CJK characters, many of which the corpus lacks.

    Mojibake consists mostly of rare characters.
    """
    for encoding, (low, high) in [*_COMMON_CJK_LEAD_BYTES.items()] * 8:
        byte_pairs = [
            bytes([lead_byte, trail_byte])
            for lead_byte in range(low, high)
            for trail_byte in range(0x40, 0xFF)
        ]
        characters = regex.findall(
            r"[\p{Han}\p{Hangul}]", b" ".join(byte_pairs).decode(encoding, "ignore")
        )
        rng.shuffle(characters)
        text = " ".join(map("".join, zip(characters[::2], characters[1::2], strict=False)))
        yield LabelledText(text, str(rng.random()), (0, 0, 0, MISSING_TARGET), 0.3)


def _generate_hard_negatives(example: Example, rng: random.Random) -> Iterator[LabelledText]:
    """Yield a chunk of `example`, and sometimes a truncated or slightly corrupted copy of it."""
    text, group = sample_chunk(example.text, rng), example.site
    yield LabelledText(text, group, (0,), 1.5)
    transforms: Sequence[corruption.TextCorruption] = (
        lambda text, rng: text[: rng.randint(40, 450)],
        lambda text, rng: text[: rng.randint(40, 200)],
        lambda text, _: text.upper(),
        lambda text, _: "\n".join(text.split()),
        lambda text, rng: f"{corruption.insert_letter_spacing(text[:15], rng)}\n{text}",
        partial(corruption.add_ocr_errors, error_rate=0.008),
        corruption.append_encoded_data,
    )
    if rng.random() < 0.25:
        yield LabelledText(rng.choice(transforms)(text, rng), group, (0,), 0.7)


def _generate_reversed_examples(example: Example, rng: random.Random) -> Iterator[LabelledText]:
    """Yield an Arabic or Hebrew `example` in logical order (negative) and in visual order."""
    text = sample_excerpt(example.text, rng.choice([300, 600, 2000]), rng)
    if len(_REVERSIBLE_WORD_END_PATTERN.findall(text)) > max(3, len(text.split()) / 12):
        if rng.random() < 0.25:
            text = corruption.convert_to_presentation_forms(text)
        yield LabelledText(text, example.site, (0,), 2)
        yield LabelledText(corruption.convert_to_visual_order(text, rng), example.site, (1,), 2)


def _generate_neural_ocr_examples(
    text: str, group: str, rng: random.Random
) -> Iterator[LabelledText]:
    is_english = text.count(" the ") > 1
    if is_english or rng.random() < 0.2:
        ocr_text = corruption.add_neural_ocr_errors(text, rng, is_english=is_english)
        if _compute_changed_fraction(text, ocr_text) > _MIN_NEURAL_OCR_FRACTION:
            yield LabelledText(ocr_text, group, (1,), 2 if is_english else 1)


def _compute_changed_fraction(text: str, corrupt_text: str) -> float:
    original_words, words = set(text.split()), corrupt_text.split()
    return sum(word not in original_words for word in words) / max(len(words), 1)


def _generate_garbled_examples(
    text: str, group: str, rng: random.Random
) -> Iterator[tuple[LabelledText, LabelledText]]:
    """Yield pairs of positive examples: a corrupted copy of `text`, and its changed words."""
    is_unspaced = len(_UNSPACED_PATTERN.findall(text)) > len(text) / 10
    corruptions = [
        rng.choice(
            corruption.CHARACTER_CORRUPTIONS + (() if is_unspaced else corruption.WORD_CORRUPTIONS)
        )
    ]
    if not text.isascii() and rng.random() < (1 if is_unspaced else 0.4):
        corruptions += [corruption.apply_wrong_encoding] * (1 + 3 * is_unspaced)
    original_words = set(text.split())
    for corrupt in corruptions:
        corrupt_text, is_misdecoded = corrupt(text, rng), corrupt is corruption.apply_wrong_encoding
        changed_words = [word for word in corrupt_text.split() if word not in original_words]
        min_fraction = _MIN_MISDECODED_FRACTION if is_misdecoded else _MIN_CHANGED_FRACTION
        if corrupt is corruption.shift_code_points and is_unspaced:
            continue
        if _compute_changed_fraction(text, corrupt_text) > min_fraction:
            # Simulate a document in which some fonts are intact.
            if not is_misdecoded and rng.random() < 0.15:
                corrupt_text = f"{text[: len(text) // 4]}\n{corrupt_text}"
            changed_text = " ".join(word[:30] for word in changed_words[:40])[
                : 90 if is_unspaced else 300
            ]
            targets = 1, float(is_misdecoded), MISSING_TARGET, MISSING_TARGET
            yield (
                LabelledText(corrupt_text, group, (1,)),
                LabelledText(changed_text, group, targets),
            )


@kernel
def _extract_word_keys(scan: Scan) -> HashedUnits:
    word_count = to_signed(scan.documents[-1].end_word)
    keys = np.empty(5 * word_count + 3 * len(scan.text) + MAX_WORD_KEYS, np.uint32)
    key_offsets, text_indices = np.zeros(word_count + 1, np.intp), np.empty(word_count, np.intp)
    for row, doc in enumerate(scan.documents):
        for index in range(to_signed(doc.first_word), to_signed(doc.end_word)):
            key_offsets[index + 1] = append_word_keys(
                scan, scan.words[index], keys, key_offsets[index]
            )
            text_indices[index] = row
    return HashedUnits(keys[: key_offsets[word_count]], key_offsets, text_indices)
