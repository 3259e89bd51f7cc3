"""Generates valid text that is not prose, such as formulas, configuration and logs.

The corpus has few kinds of notation, and an unseen kind must not be classified as garbled.
"""

import random
import string
from collections.abc import Callable

_GREEK_LETTERS = "αβγδεθλμπρστφϕψωΓΔΣΩ"
_OPERATORS = "===+−-<>≤≥≠≈∼≡∈∉⊂⊆∩∪→⇒⇔↦×·∗◦±∧∨⊗|:/"
_TERM_TEMPLATES = (
    *("{v}", "{v}", "{v}{w}", "{v}{n}", "{v}({w})", "{v}({w},", "{w}))", "({v}", "{w})"),
    *("[{v}{n}]", "|{v}|", "∀{v}", "∃{v}", "∑", "∫", "∂{v}/∂{w}", "√{n}", "{v}′", "{v}²"),
    *("{v}−1", "∠{v}{w}{v}", "{n}", "{n}.{n}", "({n})", "{{", "}}", "{v},", "{v}.", "d{v}"),
    *("{v}_{w}", "${v}^{n}$", "∅", "∞"),
)


def _generate_formula(_: list[str], rng: random.Random) -> str:
    variables, terms = rng.sample(string.ascii_letters + _GREEK_LETTERS * 2, 5), []
    for _term in range(rng.randint(2, 6)):
        first_variable, second_variable = rng.choices(variables, k=2)
        terms += [
            rng.choice(_TERM_TEMPLATES).format(
                v=first_variable, w=second_variable, n=rng.randrange(12)
            )
        ]
        terms += [rng.choice(_OPERATORS)] * (rng.random() < 0.7)
    return " ".join(terms)


def _generate_identifier(words: list[str], rng: random.Random) -> str:
    parts = rng.choices(words, k=rng.randint(2, 4))
    separator, convert_case = rng.choice(
        [("_", str.upper), ("\\_", str.upper), ("_", str.lower), (".", str.lower), ("", str.title)]
    )
    return separator.join(map(convert_case, parts))


def _generate_config_line(words: list[str], rng: random.Random) -> str:
    template = rng.choice(
        ["| {} | {} |", "{}={}", "  {}: {}", "#define {} {}", "\tat {}(x.java:{})"]
    )
    return template.format(_generate_identifier(words, rng), rng.randrange(9999))


def _generate_table_row(words: list[str], rng: random.Random) -> str:
    def generate_cell() -> str:
        letters = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 4)))
        number = rng.randrange(999)
        values = ["Y", "N", "N/A", "✓", "—", "x", f"{number}%", f"{number}µg", f"{number}°C"]
        return rng.choice([letters, f"{letters}-{number}", rng.choice(values), f"{number}.5"])

    return rng.choice([" | ", "\t", " ", ","]).join(
        [rng.choice(words), generate_cell(), generate_cell(), generate_cell()]
    )


def _generate_log_line(words: list[str], rng: random.Random) -> str:
    timestamp = ":".join(f"{rng.randrange(60):02}" for _ in range(3))
    request_id, path_segments = rng.randbytes(rng.choice([4, 8, 16])).hex(), rng.choices(words, k=3)
    return (
        f"{timestamp} [{rng.choice(['INFO', 'WARN'])}] id={request_id} "
        f"/{'/'.join(path_segments).lower()}"
    )


def _generate_symbol_line(words: list[str], rng: random.Random) -> str:
    symbol = rng.choice(["├──", "│   └──", "+--->", "•", "➤", "★★★☆☆", "🎉", "👍🏽", "....." * 4])
    return f"{symbol} {rng.choice(words)} {rng.choice(['│', '─' * 9, '', '', '😂😂', '→'])}"


_LINE_GENERATORS: tuple[Callable[[list[str], random.Random], str], ...] = (
    *[_generate_formula] * 3,
    *[_generate_config_line] * 2,
    _generate_table_row,
    _generate_log_line,
    _generate_symbol_line,
)


def generate_name_table(text: str, rng: random.Random) -> str:
    """Return a table of the names in `text` and short codes, of which few are dictionary words."""
    names = [word for word in text.split() if word.istitle() and word.isalpha()] or ["Name"]
    codes = ["".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 3))) for _ in range(8)]
    cell_templates = ["{name}", "{name} {other}", "{name} ( {code} )", "{code}", "{n}{code}", "{n}"]
    templates = rng.choices([*cell_templates, "{code}{n} {code}", "{n} - {n}"], k=rng.randint(3, 8))
    separator = rng.choice([" | ", "\t", "   "])
    table = "\n".join(
        separator.join(
            template.format(
                name=rng.choice(names),
                other=rng.choice(names),
                code=rng.choice(codes),
                n=rng.randrange(rng.choice([9, 99, 2030])),
            )
            for template in templates
        )
        for _ in range(rng.randint(4, 16))
    )
    return table.lower() if rng.random() < 0.5 else table


def generate_notation(text: str, rng: random.Random) -> tuple[str, str]:
    """Return lines in one random notation, and the same lines mixed with phrases from `text`."""
    words = text.split()
    alphabetic_words = [word for word in words if word.isalpha()] or ["name"]
    generate_line, phrase_length = rng.choice(_LINE_GENERATORS), rng.choice([1, 2, 4, 8])
    lines = [generate_line(alphabetic_words, rng) for _ in range(14)]
    mixed_lines = [
        f"{' '.join(words[index * phrase_length :][:phrase_length])} {line}"
        for index, line in enumerate(lines)
    ]
    return "\n".join(lines), "\n".join(
        mixed_lines if generate_line is _generate_formula else [text[:60], *lines]
    )
