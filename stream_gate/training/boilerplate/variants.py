"""The detector's training texts, and augmentations that simulate other extraction pipelines."""

import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import regex

from stream_gate.training.augmentation.layout import collapse_whitespace, wrap_lines
from stream_gate.training.examples import Example

# A text with boilerplate is junk if its content is few words and also a small fraction of it. Each
# pair is the value at or below which the label is 1, and the value at or above which it is 0.
_JUNK_CONTENT_WORDS, _JUNK_CONTENT_FRACTIONS = (25, 100), (0.2, 0.7)
_UNSPACED_PATTERN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
_THAI_CODE_POINTS, _HAN_CODE_POINTS = range(0x0E01, 0x0E2F), range(0x4E00, 0x9FA6)


@dataclass(frozen=True, slots=True)
class Variant:
    """An original or augmented example, with one label per word: 1 for boilerplate."""

    text: str
    site: str
    junk: float
    word_labels: list[float]
    has_word_labels: bool  # False if `word_labels` only repeats the document's label.
    is_original: bool = True
    weight: float = 1.0
    # Whether to simulate a language that is not in the training data.
    is_foreign: bool = False


def convert_to_ideographs(text: str) -> str:
    """Replace each word of `text` with two ideographs, which is how the scan tokenizes Chinese."""

    def hash_to_ideographs(word_match: regex.Match[str]) -> str:
        word_hash = zlib.crc32(word_match[0].lower().encode())
        return chr(_HAN_CODE_POINTS[word_hash % len(_HAN_CODE_POINTS)]) + chr(
            _HAN_CODE_POINTS[(word_hash >> 16) % len(_HAN_CODE_POINTS)]
        )

    return regex.sub(r"\p{L}+", hash_to_ideographs, text)


# Simulate another language with letter case, a language without letter case, and Chinese.
_SCRIPT_TRANSFORMS: list[Callable[[str], str]] = [str, str.lower, convert_to_ideographs]


def convert_to_unspaced_script(text: str) -> str:
    """Simulate Thai: use Thai letters, remove spaces, and replace punctuation with spaces."""
    letters = (
        chr(_THAI_CODE_POINTS[ord(char) % len(_THAI_CODE_POINTS)]) if char.isalpha() else char
        for char in text.lower()
    )
    return regex.sub(r"\p{P}+", " ", regex.sub(r"[ \p{M}]", "", "".join(letters)))


def generate_prose_variants(examples: Sequence[Example]) -> list[Variant]:
    """Return a variant of each of `examples`, plus every eighth one in an unspaced script."""
    originals = list(map(build_original_variant, examples))
    return [
        *originals,
        *(
            replace(variant, text=convert_to_unspaced_script(variant.text), is_original=False)
            for variant in originals[::8]
        ),
    ]


def build_original_variant(example: Example) -> Variant:
    """Convert `example` to a variant. Without `line_labels`, each word has the text's label."""
    lines = example.text.split("\n")
    if example.line_labels is None:
        labels = [example.junk or 0.0] * len(lines)
    else:
        labels = [float(label == "0") for label in example.line_labels]
    word_labels = [label for line, label in zip(lines, labels, strict=True) for _ in line.split()]
    junk_label = (
        _compute_junk_label(example.text, word_labels) if example.junk is None else example.junk
    )
    return Variant(
        example.text,
        example.site,
        junk_label,
        word_labels,
        has_word_labels=example.line_labels is not None,
    )


def generate_page_variants(example: Example, rng: random.Random) -> Iterator[Variant]:
    """Yield the original variant of `example`, then random ones with other layouts and lengths."""
    variant = build_original_variant(example)
    yield variant
    variant = replace(variant, is_original=False)
    if rng.random() < 0.65:
        yield replace(variant, text=collapse_whitespace(variant.text))
    if rng.random() < 0.15:
        yield replace(variant, text=wrap_lines(variant.text, rng.randint(60, 120)))
    if rng.random() < 0.3:
        transform_script = rng.choice(_SCRIPT_TRANSFORMS)
        yield replace(
            variant,
            text=_maybe_collapse_whitespace(transform_script(variant.text), rng),
            is_foreign=True,
        )
    # Some extractors preserve the indentation of the HTML source.
    if rng.random() < 0.08:
        lines = (" " * rng.choice([0, 2, 4, 8]) + line for line in variant.text.split("\n"))
        yield replace(variant, text="\n".join(lines))
    if rng.random() < 0.1:
        yield _add_random_markdown(variant, rng)
    if len(variant.word_labels) > 400:
        excerpt_variant = _sample_excerpt(variant, rng)
        yield replace(excerpt_variant, text=_maybe_collapse_whitespace(excerpt_variant.text, rng))


def generate_document_variants(example: Example, rng: random.Random) -> Iterator[Variant]:
    """Yield the original variant of a non-web document, then random simulated conversions of it."""
    variant = replace(build_original_variant(example), has_word_labels=not example.junk)
    yield variant
    plain_text = _strip_markdown(example.text)
    if plain_text != example.text and rng.random() < 0.6:
        variant = replace(
            build_original_variant(replace(example, text=plain_text)),
            has_word_labels=variant.has_word_labels,
        )
        yield replace(variant, is_original=False)
    variant = replace(variant, is_original=False)
    if rng.random() < 0.1:
        yield replace(variant, text=collapse_whitespace(variant.text))
    if rng.random() < 0.25:
        yield replace(variant, text=rng.choice(_SCRIPT_TRANSFORMS)(variant.text), is_foreign=True)
    # Sample more excerpts of legal documents, because an isolated contract clause resembles a web
    # page's legal boilerplate.
    word_count = len(variant.word_labels)
    excerpt_count = word_count // 150 if example.kind == "legal" else 1 + word_count // 500
    for _ in range(min(excerpt_count, 12) * (word_count > 300)):
        yield _sample_excerpt(variant, rng)


def _strip_markdown(text: str) -> str:
    """Return an approximation of the rendered text of the Markdown `text`."""
    markup_pattern = (
        r"(?m)^[ \t]*(?:#+ |[-*+] |```.*)?|\]\([^)\n]{0,500}\)|[`\[]|\*\*|\\(?=[-._()])"
    )
    return "\n".join(filter(None, regex.sub(markup_pattern, "", text).split("\n")))


def _add_random_markdown(variant: Variant, rng: random.Random) -> Variant:
    """Add Markdown syntax to short lines of both classes, so that it does not predict the label."""
    templates = ["### {}", "* {}", "- [{}](/address)", "[{}](/address)", "**{}**", "{}"]
    templates = rng.choices(templates, k=6)
    lines, labels, word_offset = [], [], 0
    for line in variant.text.split("\n"):
        word_count = len(line.split())
        line_word_labels = variant.word_labels[
            word_offset : (word_offset := word_offset + word_count)
        ]
        lines.append(rng.choice(templates).format(line.strip()) if 0 < word_count < 12 else line)
        labels += line_word_labels[: len(lines[-1].split()) - word_count] + line_word_labels
    return replace(variant, text="\n\n".join(lines), word_labels=labels)


def _maybe_collapse_whitespace(text: str, rng: random.Random) -> str:
    return collapse_whitespace(text) if rng.random() < 1 / 3 else text


def sample_snippet(variant: Variant, rng: random.Random) -> Variant:
    """Return a short excerpt of `variant`, like a ticket, a chat message or a final chunk."""
    excerpt_variant = _sample_excerpt(variant, rng, min_words=8)
    return replace(
        excerpt_variant,
        text=_maybe_collapse_whitespace(excerpt_variant.text, rng),
        is_original=False,
    )


def _sample_excerpt(variant: Variant, rng: random.Random, min_words: int = 50) -> Variant:
    length = int(min_words * 6 ** rng.random())
    first_word = rng.randrange(len(variant.word_labels) - length)
    lines, word_offset = [], 0
    for line in variant.text.split("\n"):
        words = line.split()
        selected_words = words[
            max(first_word - word_offset, 0) : max(first_word + length - word_offset, 0)
        ]
        lines.append(
            line if selected_words and selected_words == words else " ".join(selected_words)
        )
        word_offset += len(words)
    labels = variant.word_labels[first_word : first_word + length]
    text = "\n".join(filter(None, lines))
    return replace(variant, text=text, junk=_compute_junk_label(text, labels), word_labels=labels)


def truncate_content(variant: Variant, max_words: int) -> Variant:
    """Return the page `variant` with all its boilerplate, and `max_words` of its content."""
    lines, labels, word_offset, remaining_words = [], [], 0, max_words
    for line in variant.text.split("\n"):
        words = line.split()
        line_labels = variant.word_labels[word_offset : (word_offset := word_offset + len(words))]
        if not any(line_labels):
            words = words[:remaining_words]
            remaining_words -= len(words)
        if words:
            lines.append(" ".join(words))
            labels += line_labels[: len(words)]
    text = "\n".join(lines)
    return replace(
        variant,
        text=text,
        junk=_compute_junk_label(text, labels),
        word_labels=labels,
        is_original=False,
    )


def _compute_junk_label(text: str, word_labels: list[float]) -> float:
    word_counts = np.ones(len(word_labels))
    if not text.isascii() and _UNSPACED_PATTERN.search(text):
        # One label covers a whole run of such a script, which has about two characters per word.
        word_counts += [len(_UNSPACED_PATTERN.findall(word)) / 2 for word in text.split()]
    content_words = word_counts @ (1 - np.array(word_labels))
    content_fraction = content_words / max(word_counts.sum(), 1)
    return float(
        min(
            np.interp(content_words, _JUNK_CONTENT_WORDS, (1, 0)),
            np.interp(content_fraction, _JUNK_CONTENT_FRACTIONS, (1, 0)),
        )
    )
