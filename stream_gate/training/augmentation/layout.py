"""Simulates the differences between parsers' output for one readable document."""

import random
import re
import textwrap
import unicodedata
from collections.abc import Callable

_LIGATURES = {"ffi": "ﬃ", "ffl": "ﬄ", "ff": "ﬀ", "fi": "ﬁ", "fl": "ﬂ"}
# Maps combining accents to the spacing accents that TeX draws as separate glyphs.
_SPACING_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`´ˆ˜¨ˇ¸", strict=True))


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def wrap_lines(text: str, width: int) -> str:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) if len(line) > width else line for line in text.split("\n"))


def add_typesetting_artifacts(text: str, rng: random.Random) -> str:
    """Simulate a PDF made by TeX, which has ligatures and detached accents."""
    # English has few accents, so some are added to names, as in a list of references.
    text = re.sub(
        r"\b[A-Z][a-z]*?[aeiou]",
        lambda match: match[0] + rng.choice([*_SPACING_ACCENTS]) * (rng.random() < 0.5),
        text,
    )
    text = re.sub("|".join(_LIGATURES), lambda match: _LIGATURES[match[0]], text)
    template = rng.choice(["{accent}{letter}", "{letter}{accent}", " {accent}{letter}"])
    return re.sub(
        rf"(\w)([{''.join(_SPACING_ACCENTS)}])",
        lambda match: template.format(
            letter=match[1].replace("i", "ı"), accent=_SPACING_ACCENTS[match[2]]
        ),
        unicodedata.normalize("NFD", text),
    )


def hyphenate_words(text: str, rng: random.Random) -> str:
    """Split some long words, as at the line ends of a narrow column."""
    hyphen = rng.choice(["-\n", "-\n", "- ", "\u00ad", "\u00ad\n", "\ufffe"])
    return re.sub(
        r"\b(\w{3,6})(\w{4,})",
        lambda match: match[1] + hyphen * (rng.random() < 0.2) + match[2],
        text,
    )


_LAYOUT_TRANSFORMS: tuple[Callable[[str, random.Random], str], ...] = (
    add_typesetting_artifacts,
    add_typesetting_artifacts,
    hyphenate_words,
    lambda text, rng: wrap_lines(text, rng.randint(20, 45)),
    lambda text, rng: wrap_lines(text, rng.randint(60, 100)),
    lambda text, _: collapse_whitespace(text),
    lambda text, _: text.lower(),
    lambda text, _: text.replace(" ", "\u200c\u200c"),  # As in PDFs from Google Docs.
)


def change_layout(text: str, rng: random.Random) -> str:
    """Return `text` as a random other parser might emit it."""
    return rng.choice(_LAYOUT_TRANSFORMS)(text, rng)
