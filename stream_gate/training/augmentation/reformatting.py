"""Reformats good prose in layouts that are rare in labelled corpora."""

import random
import re
import string

from stream_gate.training.augmentation.data_dumps import (
    CellGenerator,
    make_number_generator,
    render_table,
)


def reformat_text(text: str, rng: random.Random) -> str:
    """Reformat the good `text` as a table, lyrics, subtitles or numbered clauses."""
    words = text.split()
    start = rng.randrange(max(len(words) - 400, 1))
    words = words[start : start + rng.randint(100, 400)] or ["word"]
    return rng.choice(
        [
            *[_format_as_table] * 6,
            _format_as_lyrics,
            _format_as_subtitles,
            _format_as_clauses,
            _format_as_clauses,
        ]
    )(words, rng)


def _format_as_table(words: list[str], rng: random.Random) -> str:
    def sample_phrase(max_words: int) -> str:
        start = rng.randrange(len(words))
        phrase_text = " ".join(words[start : start + rng.randint(1, max_words)])
        return phrase_text.strip(string.punctuation).replace(",", "").capitalize()

    def make_text_generator() -> CellGenerator:
        max_words = rng.choice([2, 3, 4, 10])
        choices = [sample_phrase(max_words) for _ in range(rng.choice([3, 8, 200, 200]))]
        return lambda: rng.choice(choices)

    def generate_date() -> str:
        return f"20{rng.randint(10, 29)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"

    def generate_count() -> str:
        return str(rng.randrange(rng.choice([10, 100, 2030])))

    # A table of figures has few words beside its title and its header.
    cell_generators: list[CellGenerator] = rng.choice(
        [[make_text_generator(), lambda: sample_phrase(4)], [make_text_generator()], []]
    )
    cell_generators += [
        rng.choice(
            [
                make_text_generator(),
                make_number_generator(rng),
                make_number_generator(rng),
                generate_date,
                generate_count,
            ]
        )
        for _ in range(rng.randint(3, 8))
    ]
    rng.shuffle(cell_generators)
    rows = [
        [generate_cell() for generate_cell in cell_generators] for _ in range(rng.randint(6, 60))
    ]
    table = render_table([[sample_phrase(2) for _ in cell_generators], *rows], rng)
    table = rng.choice([table, f"{sample_phrase(8)}\n\n{table}"])
    return rng.choice([table, table, table.lower()])


def _format_as_clauses(words: list[str], rng: random.Random) -> str:
    name = rng.choice(words).strip(string.punctuation).capitalize()
    clause_number = rng.randint(1, 30)
    label_template = rng.choice(["{0} {1}", "{0} {1}", "{0} {1}.", "{1}. {0}", "§ {1}"])
    sentences, lines = re.split(r"(?<=[.!?]) ", " ".join(words)), []
    for index, sentence in enumerate(sentences):
        if not index or rng.random() < 0.6:
            lines.append(label_template.format(name, clause_number := clause_number + 1))
        lines.append(sentence)
    return "\n".join(lines)


def _split_into_short_lines(words: list[str], rng: random.Random) -> list[str]:
    lines, start, base_length = [], 0, rng.randint(5, 8)
    while start < len(words):
        lines.append(" ".join(words[start : (start := start + base_length + rng.randint(-1, 2))]))
    return lines


def _format_as_lyrics(words: list[str], rng: random.Random) -> str:
    lines = _split_into_short_lines(words[:200], rng)
    if rng.random() < 0.5:
        lines = [line.capitalize().rstrip(string.punctuation) for line in lines]
    chorus, *verses = ("\n".join(lines[start : start + 4]) for start in range(0, len(lines), 4))
    return "\n\n".join(f"{verse}\n\n{chorus}" for verse in verses[: rng.randint(2, 5)])


def _format_as_subtitles(words: list[str], rng: random.Random) -> str:
    template = rng.choice(
        ["{0}\n{1},000 --> {2},500\n{3}\n", "{1}.000 --> {2}.500\n{3}\n", "[{1}] {3}"]
    )
    lines = _split_into_short_lines(words, rng)
    timestamps = [f"00:{4 * index // 60:02}:{4 * index % 60:02}" for index in range(len(lines) + 1)]
    return "\n".join(
        template.format(index + 1, *timestamps[index : index + 2], line)
        for index, line in enumerate(lines)
    )
