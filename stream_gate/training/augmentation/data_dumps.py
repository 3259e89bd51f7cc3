"""Generates tables of data that have no searchable text."""

import base64
import random
from collections.abc import Callable

CellGenerator = Callable[[], str]


def generate_data_dump(rng: random.Random) -> str:
    """Return random numbers, null cells, drawing commands, encoded bytes or unmapped glyphs."""
    make_generator = rng.choice(
        [
            make_number_generator,
            make_number_generator,
            _make_null_generator,
            _make_path_data_generator,
            _make_encoded_data_generator,
            _make_glyph_generator,
        ]
    )
    generate_cell = make_generator(rng)
    column_count = rng.choice([1, 2, 3, 5, 8, 16, 40, 400])
    rows = [
        [generate_cell() for _ in range(column_count)]
        for _ in range(rng.randint(60, 600) // column_count + 1)
    ]
    # Imitate how pandas prints a spreadsheet.
    if make_generator is _make_null_generator and rng.random() < 0.7:
        header = [f"Unnamed: {column}" for column in range(column_count)]
        rows = [header, *([str(row_index), *row] for row_index, row in enumerate(rows))]
    return render_table(rows, rng) if rng.random() < 0.5 else "\n".join(map(" ".join, rows))


def make_number_generator(rng: random.Random) -> CellGenerator:
    maximum, decimals = 10 ** rng.randint(0, 7), rng.choice([0, 0, 1, 2, 4, 8])
    minimum, format_type = rng.choice([0, 0, -maximum]), rng.choice("ffffe")
    return lambda: f"{rng.uniform(minimum, maximum):.{decimals}{format_type}}"


def _make_null_generator(rng: random.Random) -> CellGenerator:
    null_value = rng.choice(["NaN", "NaN", "nan", "null", "None", "N/A", "#REF!", "0", "NaT"])
    generate_number, number_probability = make_number_generator(rng), rng.choice([0, 0.03, 0.15])
    return lambda: generate_number() if rng.random() < number_probability else null_value


def _make_path_data_generator(rng: random.Random) -> CellGenerator:
    """Return a generator of SVG or PDF drawing commands."""
    generate_number, separator = make_number_generator(rng), rng.choice(" ,")
    pdf_operators = [
        "m",
        "l",
        "re f",
        "Td",
        "0 R",
        "0 obj <<",
        ">> endobj",
        "/Length",
        "Tm",
        "cm",
        "/F1 Tf",
    ]
    if rng.random() < 0.4:
        return lambda: f"{generate_number()} {rng.choice(pdf_operators)}"
    return lambda: (
        rng.choice([*"MLCclhvz", "", "", ""]) + generate_number() + separator + generate_number()
    )


def _make_encoded_data_generator(rng: random.Random) -> CellGenerator:
    byte_count = rng.choice([1, 2, 4, 16, 32, 48, 57])
    encoding = rng.choice(["base64", "base64", "hex", "latin-1", "utf-8"])

    def generate_cell() -> str:
        data = rng.randbytes(byte_count)
        if encoding == "base64":
            return base64.b64encode(data).decode()
        return (
            data.hex() if encoding == "hex" else data.decode(encoding, "replace").replace("\r", "")
        )

    return generate_cell


def _make_glyph_generator(rng: random.Random) -> CellGenerator:
    template = rng.choice(["(cid:{})", "/G{:02X}", "/uni{:04X}", "/C{}", "GLYPH<{}>", "{:c}"])
    first_code = 0xE000 if template == "{:c}" else 0
    return lambda: "".join(
        template.format(first_code + rng.randint(3, 90)) for _ in range(rng.randint(1, 8))
    )


def render_table(rows: list[list[str]], rng: random.Random) -> str:
    separator = rng.choice(["|", "|", "\t", ",", ";", "aligned"])
    if separator == "|":
        markdown_rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
        return "\n".join(f"| {' | '.join(row)} |" for row in markdown_rows)
    if separator == "aligned":
        return "\n".join("  ".join(cell.ljust(14) for cell in row).rstrip() for row in rows)
    return "\n".join(map(separator.join, rows))
