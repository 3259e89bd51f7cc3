"""Measures the recall of `blocked_page` and `garbled_text` on kinds of junk held out of training.

Each of two folds holds out half of the sites, half of the corruption generators, one kind of
blocked page, the synthetic blocked pages of half of the languages, and all of the corpus's garbled
texts.
"""

import random
from unittest.mock import patch

import numpy as np

from benchmarks.common import parse_corpus_directory, print_table
from benchmarks.folds import load_training_sets
from stream_gate.inference.classifiers import CLASSIFIERS_PART
from stream_gate.signals.measure_functions import create_signal_table
from stream_gate.text.scan import scan_texts
from stream_gate.training import blocked_page_trainer, garbled_text_trainer
from stream_gate.training.augmentation import corruption
from stream_gate.training.augmentation.blocked_pages import load_synthetic_pages
from stream_gate.training.classifier_trainer import fit_classifiers
from stream_gate.training.folds import get_fold

HELD_OUT_CORRUPTIONS = (
    (
        corruption.add_ocr_errors,
        corruption.remove_spaces,
        corruption.remap_glyphs,
        corruption.repeat_characters,
        corruption.interleave_or_reverse,
    ),
    (
        corruption.insert_letter_spacing,
        corruption.split_words,
        corruption.shift_code_points,
        corruption.replace_with_glyph_names,
        corruption.replace_with_ocr_noise,
    ),
)
HELD_OUT_BLOCKED_KINDS = ("paywall", "bot")


def measure_recall(measure, signal, texts):
    table = create_signal_table(len(texts))
    measure(scan_texts(texts), np.arange(len(texts)), table)
    return len(texts), f"{np.mean(table[signal] > 0.5):.0%}"


def evaluate_fold(datasets, fold):
    def is_held_out(page):
        return page.language != "en" and get_fold(page.language) % 2 == fold

    def get_training_pages(kind):
        return [
            page
            for page in load_synthetic_pages(kind)
            if kind != HELD_OUT_BLOCKED_KINDS[fold] and not is_held_out(page)
        ]

    def exclude_held_out(corruptions):
        return tuple(
            corruption for corruption in corruptions if corruption not in HELD_OUT_CORRUPTIONS[fold]
        )

    training_data = datasets.select_examples(
        lambda example: (
            get_fold(example.site) % 2 != fold
            and getattr(example, "kind", None) not in garbled_text_trainer.GARBLED_CORPUS_KINDS
        )
    )
    with (
        patch.object(blocked_page_trainer, "load_synthetic_pages", get_training_pages),
        patch.multiple(
            corruption,
            WORD_CORRUPTIONS=exclude_held_out(corruption.WORD_CORRUPTIONS),
            CHARACTER_CORRUPTIONS=exclude_held_out(corruption.CHARACTER_CORRUPTIONS),
        ),
    ):
        model = CLASSIFIERS_PART.load(fit_classifiers(training_data))

    rng = random.Random(0)
    held_out_examples = [
        example for example in datasets.kinds if get_fold(example.site) % 2 == fold
    ]
    prose_texts = [
        example.text[:1500]
        for example in held_out_examples
        if example.kind in ("docs", "legal", "email")
    ][:200]
    garbled_sets = {
        **{
            f"`{corrupt.__name__}`": [corrupt(text, rng) for text in prose_texts]
            for corrupt in HELD_OUT_CORRUPTIONS[fold]
        },
        "The corpus's garbled texts": [
            example.text
            for example in held_out_examples
            if example.kind in garbled_text_trainer.GARBLED_CORPUS_KINDS
        ],
    }
    for name, texts in garbled_sets.items():
        yield name, *measure_recall(model.measure_garbled, "garbled_text_probability", texts)
    blocked_sets = {
        f"Written `{HELD_OUT_BLOCKED_KINDS[fold]}` pages": list(
            load_synthetic_pages(HELD_OUT_BLOCKED_KINDS[fold])
        ),
        "Other languages' written walls": [
            page
            for kind in blocked_page_trainer.BLOCKED_PAGE_KINDS
            for page in load_synthetic_pages(kind)
            if is_held_out(page)
        ],
    }
    for name, pages in blocked_sets.items():
        texts = ["\n".join(page.lines) for page in pages]
        yield name, *measure_recall(model.measure_blocked, "blocked_page_probability", texts)


def main():
    datasets = load_training_sets(parse_corpus_directory(__doc__))
    rows = [row for fold in (0, 1) for row in evaluate_fold(datasets, fold)]
    print_table(["Never shown", "Texts", "Caught by its gate"], rows)


if __name__ == "__main__":
    main()
