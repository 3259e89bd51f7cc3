"""Labelled HTML pages, and augmentations that simulate pages unlike those in the training set."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from stream_gate.inference.html import tags
from stream_gate.inference.html.block_features import BlockFeatures
from stream_gate.inference.html.block_model import compute_block_features
from stream_gate.inference.html.parser import ParsedPage, get_block_texts, parse_html
from stream_gate.inference.html.tags import hash_name
from stream_gate.inference.model_parts import Floats
from stream_gate.training.examples import HtmlPage
from stream_gate.training.html.labels import label_blocks, split_words
from stream_gate.training.html.plain_markup import render_plain_html

# A page must contain this fraction of its reference text. Otherwise a script probably loaded the
# text.
_MIN_MATCHED_FRACTION = 0.4
_WEIGHT_SMOOTHING_WORDS = 60  # Pages with less content than this get a lower weight.
_SECTION_FLAGS = tags.NAV | tags.HEADER | tags.FOOTER | tags.ASIDE | tags.MAIN | tags.ARTICLE
_HTML5_FLAGS = _SECTION_FLAGS | tags.FIGURE | tags.TIME
_HTML5_TAGS = "nav header footer aside main article section figure figcaption time"


class LabelledPage(NamedTuple):
    site: str
    page: ParsedPage
    block_features: BlockFeatures
    labels: Floats  # The fraction of each block's words that are main content.
    sample_weights: Floats  # One weight per block. The total is about equal for every page.


def label_page(html_page: HtmlPage) -> LabelledPage | None:
    """Label the blocks of `html_page`, or return None if it does not contain its reference text."""
    page = parse_html(html_page.html)
    if not len(page.blocks):
        return None
    # Each array is a view of a much larger buffer. Copy it to free the buffer.
    page = deepcopy(page)
    labels, word_counts = label_blocks(get_block_texts(page, page.blocks), html_page.main_text)
    if labels @ word_counts <= _MIN_MATCHED_FRACTION * len(split_words(html_page.main_text)):
        return None
    sample_weights = (word_counts + 1) ** 0.85
    sample_weights /= max(
        labels @ sample_weights + _WEIGHT_SMOOTHING_WORDS, sample_weights.sum() / 3
    )
    return LabelledPage(html_page.site, page, compute_block_features(page), labels, sample_weights)


def generate_variants(original: LabelledPage, rng: np.random.Generator) -> list[LabelledPage]:
    """Return `original` and a random set of down-weighted augmentations of it."""
    variants = [original]
    is_content = original.labels >= 0.5
    if rng.random() < 0.7:
        variants.append(
            _scale_weights(
                _simulate_foreign_language(_simulate_legacy_markup(original, rng), rng), 0.5
            )
        )
    if rng.random() < 0.3:
        variants.append(_scale_weights(_simulate_foreign_language(original, rng), 0.5))
    if rng.random() < 0.4 and (plain_variant := _simulate_plain_markup(original, rng)):
        variants.append(
            _scale_weights(
                _simulate_foreign_language(plain_variant, rng)
                if rng.random() < 0.4
                else plain_variant,
                0.4,
            )
        )
    if rng.random() < 0.15 and not is_content.all():
        variants.append(_scale_weights(_filter_blocks(original, ~is_content), 0.2))
    return variants


def _scale_weights(example: LabelledPage, factor: float) -> LabelledPage:
    return example._replace(sample_weights=example.sample_weights * factor)


def _filter_blocks(example: LabelledPage, mask: np.ndarray) -> LabelledPage:
    """Return `example` with only the blocks in `mask`, to simulate a page without content."""
    page = example.page._replace(blocks=example.page.blocks[mask])
    labels, sample_weights = example.labels[mask], example.sample_weights[mask]
    return LabelledPage(example.site, page, compute_block_features(page), labels, sample_weights)


def _simulate_plain_markup(example: LabelledPage, rng: np.random.Generator) -> LabelledPage | None:
    html, main_text = render_plain_html(example.page, example.labels, rng)
    return label_page(HtmlPage(html, main_text, example.site))


def _simulate_foreign_language(example: LabelledPage, rng: np.random.Generator) -> LabelledPage:
    """Simulate another language by making most word keys out of vocabulary."""
    word_keys = _randomize_keys(example.block_features.word_keys, 0.95, rng)
    return example._replace(block_features=example.block_features._replace(word_keys=word_keys))


def _simulate_legacy_markup(example: LabelledPage, rng: np.random.Generator) -> LabelledPage:
    """Simulate a page without HTML5 tags or a description, and with custom class names."""
    page = example.page
    elements, blocks = page.elements.copy(), page.blocks.copy()
    elements["flags"] &= ~_HTML5_FLAGS
    names = _randomize_keys(page.names, rng.uniform(0.3, 1), rng)
    tag_name_indices = elements["first_name"][elements["end_name"] > elements["first_name"]]
    is_html5 = np.isin(page.names[tag_name_indices], list(map(hash_name, _HTML5_TAGS.split())))
    names[tag_name_indices] = np.where(is_html5, hash_name("div"), page.names[tag_name_indices])
    if rng.random() < 0.4:  # Simulate a table-based layout.
        elements["flags"] |= tags.CELL
        div_indices = tag_name_indices[
            (names[tag_name_indices] == hash_name("div"))
            & (rng.random(len(tag_name_indices)) < 0.6)
        ]
        names[div_indices] = rng.choice(
            [hash_name(name) for name in ("table", "tr", "td")], len(div_indices)
        )
    if rng.random() < 0.4:  # Simulate paragraphs that are separated by `br`.
        block_parents = elements[blocks["element"]]
        in_paragraph = elements["key"][block_parents["block_element"]] == hash_name("p")
        blocks["element"][in_paragraph] = elements["parent"][block_parents["block_element"]][
            in_paragraph
        ]
    description = page.description[: 0 if rng.random() < 0.5 else None]
    page = ParsedPage(page.text, blocks, elements, names, description)
    return example._replace(page=page, block_features=compute_block_features(page))


def _randomize_keys(keys: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Replace `fraction` of the distinct `keys` with random out-of-vocabulary keys."""
    random_keys = keys * np.uint32(rng.integers(2**31) * 2 + 1)
    return np.where(random_keys < fraction * 2**32, random_keys, keys)
