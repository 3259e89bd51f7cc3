import pytest

from stream_gate.cleaning import table_of_contents
from tests.support.cleaning import remove_noise
from tests.support.texts import PARAGRAPHS

TITLES = ["Scope", "Safety", "Loading", "Firing", "Cooling", "Glazes", "Faults", "Spare parts"]
CHINESE_TITLES = [
    "释义",
    "公司简介",
    "经营情况",
    "公司治理",
    "重要事项",
    "股份变动",
    "债券",
    "财务报告",
]
BODY = "\n\n".join(f"{title}\n\n{PARAGRAPHS[index % 3]}" for index, title in enumerate(TITLES))


def format_entries(template, titles=TITLES):
    return "".join(
        template.format(index=index, title=title, page=3 * index) + "\n"
        for index, title in enumerate(titles, 1)
    )


@pytest.mark.parametrize(
    ("heading", "entries"),
    [
        ("Table of Contents\n", format_entries("{index} {title} ................ {page}")),
        ("CONTENTS\n", format_entries("{title}\t{page}")),
        ("Inhaltsverzeichnis\n", format_entries("{index}. {title} . . . . . . . . {page}")),
        ("Оглавление\n", format_entries("{title}\n{page}")),
        ("目 录\n", format_entries("第{index}节 {title}……………………{page}", CHINESE_TITLES)),
        ("Contents\n", format_entries("{title}") + format_entries("{page}")),
        ("## Contents\n", format_entries("- [{title}](#section-{index})")),
        ("Contents\n", format_entries("{title}")),
        ("Yaliyomo\n", format_entries("{title} ........................ {page}")),
        ("", format_entries("[{title} {page}](#_Toc1800{index})")),
    ],
)
def test_entries_are_removed(heading, entries):
    cleaned = remove_noise("table_of_contents", f"Kiln Handbook\n{heading}{entries}\n{BODY}")
    assert cleaned == f"Kiln Handbook\n{heading}\n{BODY}"


def test_chunk_of_numbered_entries_is_removed():
    entries = format_entries("4.{index} {title} .................... {page}")
    assert not remove_noise("table_of_contents", entries)


def test_form_after_the_entries_is_retained():
    form = f"Name ____________________\nSignature ____________________\nKiln number 2\n\n{BODY}"
    entries = format_entries("{title} ........ {page}")
    assert remove_noise("table_of_contents", f"Contents\n{entries}{form}") == f"Contents\n{form}"


@pytest.mark.parametrize(
    "text",
    [
        "Prices\n" + format_entries("{title} .................... {page}"),
        "Prices\n" + format_entries("{index}. {title} .................... {page}.50"),
        format_entries("{index} {title} . . . . . . . . . . . . {index}"),
        "Contents\nShelves 4\nProps 12\nCones 6\nGloves 2\nManual 1\nHinges 2\nScrews 16\nKey 1",
        "Contents\n" + format_entries("{title} .................... {page}"),
        "Contents\nWater, kaolin, feldspar\nSilica\nWhiting\nKeep away from children.",
        "Contents\n" + "\n".join(PARAGRAPHS),
        "Table of Contents\nThree Months Ended\nRevenue\nCost of sales\nGross margin\nUnaudited\n"
        * 4,
    ],
    ids=[
        "ascending prices",
        "numbered prices",
        "form",
        "packing list",
        "ascending packing list",
        "ingredients",
        "prose",
        "filing",
    ],
)
def test_other_lists_are_retained(text):
    assert remove_noise("table_of_contents", text) == text


def test_many_tables_are_read_a_bounded_number_of_times(monkeypatch):
    # The filler cancels the score of its table, so reading continues to the end of the text.
    text = "".join(
        "Contents\n"
        + format_entries(f"Kiln {table} {{title}} ..... {{page}}", TITLES[:6])
        + "".join(f"Note {table} {index} here\n" for index in range(17))
        for table in range(200)
    )
    score_entry, scored_lines = table_of_contents._score_entry, []

    def record_score(entry, line_text, **options):
        scored_lines.append(line_text)
        return score_entry(entry, line_text, **options)

    monkeypatch.setattr(table_of_contents, "_score_entry", record_score)
    assert remove_noise("table_of_contents", text).count(" here") == 200 * 17
    assert len(scored_lines) < 10 * text.count("\n")
