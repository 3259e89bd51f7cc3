"""Simulates crawler output: all of a page's visible text, as plain text or Markdown."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import regex
from selectolax.lexbor import LexborHTMLParser, LexborNode

from stream_gate.training.examples import Example

_INVISIBLE_TAGS = ["head", "script", "style", "noscript", "svg", "template", "iframe"]
_BLOCK_TAGS = frozenset(
    "address article aside blockquote br dd details div dl dt fieldset figcaption figure footer "  # noqa: SIM905
    "form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p section summary table tr ul".split()
)
_BLOCK_PREFIXES = {f"h{level}": "#" * level for level in range(1, 7)} | {"blockquote": ">"}
_INLINE_DELIMITERS = {"b": "**", "strong": "**", "em": "_", "i": "_", "code": "`"}

_LINK_TARGET_PATTERN = regex.compile(r"!\[[^\]\n]{0,300}\]\([^)\n]*\)|\]\([^)\n]*\)")
_WORD_PATTERN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}\p{N}]+")
# Vertical tabs are placeholders for the spaces that must not be removed when whitespace is
# collapsed.
_INDENT, _MAX_INDENT_LENGTH = "\v\v", 12
NGRAM_SIZE = 4
_MIN_EXAMPLE_WORDS = 50


class RenderOptions(NamedTuple):
    """Options for converting HTML to text. The defaults produce plain text."""

    use_markdown: bool = False
    include_links: bool = False
    include_images: bool = False
    # Whether a link that contains several blocks is written on one line.
    flatten_links: bool = False
    bullet: str = "*"


def sample_markdown_options(rng: random.Random) -> RenderOptions:
    include_links, include_images, flatten_links = (
        rng.random() < probability for probability in (0.85, 0.7, 0.4)
    )
    return RenderOptions(True, include_links, include_images, flatten_links, rng.choice("*-"))


def render_lines(html: str, options: RenderOptions) -> list[str]:
    """Convert `html` to text, with one line per block element."""
    tree = LexborHTMLParser(html)
    tree.strip_tags(_INVISIBLE_TAGS)
    fragments: list[str] = []
    stack: list[tuple[LexborNode | str, str]] = [(tree.body or "", "\n")]
    while stack:
        node, newline = stack.pop()
        if isinstance(node, str):
            fragments.append(node.replace("\n", newline))
        elif node.is_text_node:
            fragments.append((node.text_content or "").replace("\n", " "))
        elif node.tag == "pre":
            code = node.text().replace("  ", _INDENT if options.use_markdown else " ")
            fence = "```" * options.use_markdown
            fragments.append(f"\n{fence}\n{code}\n{fence}\n")
        elif node.is_element_node:
            prefix, suffix = _get_delimiters(node, options)
            inner_newline = _get_inner_newline(node.tag or "", newline, options)
            children = [(child, inner_newline) for child in node.iter(include_text=True)]
            stack += [(suffix, newline), *reversed(children), (prefix, newline)]
    text = regex.sub(r"[^\S\n\v]+", " ", "".join(fragments))
    # Join each Markdown marker to the line of text that follows it.
    text = regex.sub(r"(?m)^(\v*) ?([-*>|]|#+) ?\n\s*", r"\1\2 ", text).replace("[ ", "[")
    text = regex.sub(r"\[\n\s*", "[", text)
    lines = (line.strip(" ").replace("\v", " ") for line in text.split("\n"))
    return [line for line in lines if line.strip()]


def _get_inner_newline(tag: str, newline: str, options: RenderOptions) -> str:
    """Return the line separator inside `tag`. List items are indented, and a cell is one line."""
    if options.use_markdown and (
        tag in ("td", "th") or (tag == "a" and options.include_links and options.flatten_links)
    ):
        return " "
    return newline + _INDENT * (
        options.use_markdown and tag == "li" and len(newline) < _MAX_INDENT_LENGTH
    )


def _get_delimiters(node: LexborNode, options: RenderOptions) -> tuple[str, str]:
    tag = node.tag or ""
    if not options.use_markdown:
        separator = "\n" if tag in _BLOCK_TAGS else " " * (tag in ("td", "th"))
        return separator, separator
    if tag in _BLOCK_TAGS:
        prefix = {"li": options.bullet, "tr": "|"}.get(tag) or _BLOCK_PREFIXES.get(tag, "")
        return f"\n{prefix} ", "\n"
    if tag == "a" and options.include_links and node.attributes.get("href"):
        return "[", "](/address) "
    if tag == "img" and options.include_images:
        return f"![{' '.join((node.attributes.get('alt') or '').split())}](/image.png)", ""
    if tag in ("td", "th"):
        return " ", " |"
    delimiter = _INLINE_DELIMITERS.get(tag, "") if node.first_child else ""
    return delimiter, delimiter


def extract_visible_words(line: str) -> list[str]:
    return _WORD_PATTERN.findall(
        (_LINK_TARGET_PATTERN.sub(" ", line) if "](" in line else line).lower()
    )


def label_lines(lines: list[str], main_text: str) -> str:
    """Return a label per line: "1" if 4-grams of `main_text` cover half its words, else "0"."""
    main_ngrams = set(iter_ngrams(extract_visible_words(main_text)))
    words_by_line = list(map(extract_visible_words, lines))
    words = [word for line in words_by_line for word in line]
    is_matched = [False] * len(words)
    for start, ngram in enumerate(iter_ngrams(words)):
        if ngram in main_ngrams:
            is_matched[start : start + NGRAM_SIZE] = [True] * NGRAM_SIZE
    labels, start, label = [], 0, "0"
    for line in words_by_line:
        if line:  # A line without words inherits the previous label.
            label = "01"[2 * sum(is_matched[start : start + len(line)]) >= len(line)]
        labels.append(label)
        start += len(line)
    return "".join(labels)


def iter_ngrams(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(NGRAM_SIZE)), strict=False)


def generate_page_examples(lines: list[str], main_text: str, site: str) -> Iterator[Example]:
    """Yield examples of the full page, of its content only, and of its boilerplate only.

    Yield nothing if `lines` does not contain `main_text`.
    """
    labels = label_lines(lines, main_text)
    content, boilerplate = (
        "\n".join(
            line for line, label in zip(lines, labels, strict=True) if label == expected_label
        )
        for expected_label in "10"
    )
    if 2 * len(extract_visible_words(content)) > len(extract_visible_words(main_text)):
        yield Example("\n".join(lines), site, line_labels=labels)
        for text, junk_label in ((content, 0.0), (boilerplate, 1.0)):
            if len(extract_visible_words(text)) >= _MIN_EXAMPLE_WORDS:
                yield Example(text, site, junk_label)
