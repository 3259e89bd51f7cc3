"""Builds the detector's training set: the input examples and their augmentations, by group."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from stream_gate.training.augmentation import crawled_pages
from stream_gate.training.augmentation.data_dumps import generate_data_dump
from stream_gate.training.augmentation.reformatting import reformat_text
from stream_gate.training.augmentation.spam import generate_spam
from stream_gate.training.boilerplate.samples import Sample
from stream_gate.training.boilerplate.variants import (
    Variant,
    build_original_variant,
    generate_document_variants,
    generate_page_variants,
    generate_prose_variants,
    sample_snippet,
    truncate_content,
)
from stream_gate.training.examples import BLOCKED_KIND_BY_CORPUS_KIND, Example, TrainingSets

# The detector's features cannot distinguish these kinds. Other gates detect them.
_EXCLUDED_KINDS = {"bad_ocr", "loop", "mojibake"}
# If a site has more documents of one kind than this, each is down-weighted.
_MAX_FULL_WEIGHT_DOCUMENTS = 30
# Real pages with little content are rare in the corpus, so some are made from longer ones.
_TRUNCATED_CONTENT_WORDS = (5, 15, 120, 150, 200, 250)


class SampleGroup(Enum):
    PAGES = auto()  # Web pages: full, content only and boilerplate only.
    PROSE = auto()  # Natural and unnatural text in many languages.
    DOCUMENTS = auto()  # Good documents other than web pages.
    REFORMATTED = auto()  # Good text reformatted as tables, lyrics and subtitles.
    SNIPPETS = auto()  # Excerpts of good text or boilerplate, under 50 words.
    BLOCKED_PAGES = auto()
    GARBLED = auto()  # All other junk documents.
    SYNTHETIC_JUNK = auto()  # Spam, gibberish and data dumps.


SamplesByGroup = dict[SampleGroup, list[Sample]]

# Maps each group that snippets are extracted from to the group that they are added to.
_SNIPPET_GROUPS = {
    SampleGroup.PAGES: SampleGroup.SNIPPETS,
    SampleGroup.PROSE: SampleGroup.SNIPPETS,
    SampleGroup.DOCUMENTS: SampleGroup.SNIPPETS,
    SampleGroup.SYNTHETIC_JUNK: SampleGroup.SYNTHETIC_JUNK,
}


def build_dataset(training_sets: TrainingSets) -> dict[SampleGroup, list[Variant]]:
    """Return the training variants of each group. The result is deterministic."""
    rng = random.Random(0)
    groups: dict[SampleGroup, list[Variant]] = {group: [] for group in SampleGroup}
    for page in training_sets.pages:
        # Line labels show how much content a page has, whatever its own label says.
        example = replace(page, junk=None) if page.line_labels else page
        groups[SampleGroup.PAGES] += generate_page_variants(example, rng)
    groups[SampleGroup.PAGES] += _generate_crawled_variants(training_sets, rng)
    groups[SampleGroup.PAGES] += [
        truncate_content(variant, rng.choice(_TRUNCATED_CONTENT_WORDS))
        for variant in groups[SampleGroup.PAGES]
        if variant.has_word_labels and variant.text.count("\n") > 20 and rng.random() < 0.3
    ]
    groups[SampleGroup.PROSE] += generate_prose_variants(
        [example for example in training_sets.prose if example.junk is not None]
    )

    documents = [example for example in training_sets.kinds if example.kind not in _EXCLUDED_KINDS]
    kind_counts = Counter((example.site, example.kind) for example in documents)
    for example in documents:
        group = (
            SampleGroup.BLOCKED_PAGES
            if example.kind in BLOCKED_KIND_BY_CORPUS_KIND
            else SampleGroup.GARBLED
        )
        weight = min(
            1.0, (_MAX_FULL_WEIGHT_DOCUMENTS / kind_counts[example.site, example.kind]) ** 0.5
        )
        variants = (
            replace(variant, weight=weight) for variant in generate_document_variants(example, rng)
        )
        groups[group if example.junk else SampleGroup.DOCUMENTS] += variants

    good_pages = [page for page in training_sets.pages if page.junk == 0]
    natural_prose = [example for example in training_sets.prose if example.junk == 0]
    for group, junk_label, generate, sources in (
        (
            SampleGroup.REFORMATTED,
            0,
            reformat_text,
            good_pages + natural_prose[::2],
        ),
        (
            SampleGroup.SYNTHETIC_JUNK,
            1,
            generate_spam,
            good_pages + natural_prose[::5],
        ),
        (
            SampleGroup.SYNTHETIC_JUNK,
            1,
            lambda _, rng: generate_data_dump(rng),
            good_pages[::2],
        ),
    ):
        groups[group] += [
            build_original_variant(
                Example(generate(source_example.text, rng), source_example.site, junk_label)
            )
            for source_example in sources
        ]
    for source_group, group in _SNIPPET_GROUPS.items():
        long_variants = [
            candidate
            for candidate in groups[source_group]
            if candidate.is_original and len(candidate.word_labels) >= 50
        ]
        # Skip unnatural prose, because a short excerpt of it is usually natural.
        snippet_sources = [
            candidate
            for candidate in long_variants
            if not candidate.junk or (candidate.junk == 1 and source_group is not SampleGroup.PROSE)
        ]
        groups[group] += [sample_snippet(variant, rng) for variant in snippet_sources]
    return groups


def _generate_crawled_variants(
    training_sets: TrainingSets, rng: random.Random
) -> Iterator[Variant]:
    """Yield each HTML page as Markdown, and as plain text if its site has no labelled page."""
    labelled_sites = {page.site for page in training_sets.pages}
    for page in training_sets.html:
        lines = crawled_pages.render_lines(page.html, crawled_pages.sample_markdown_options(rng))
        for example in crawled_pages.generate_page_examples(lines, page.main_text, page.site):
            if example.line_labels or rng.random() < 0.6:
                yield replace(build_original_variant(example), is_original=False, weight=2)
        if page.site not in labelled_sites:
            lines = crawled_pages.render_lines(page.html, crawled_pages.RenderOptions())
            for example in crawled_pages.generate_page_examples(lines, page.main_text, page.site):
                yield from generate_page_variants(example, rng)
