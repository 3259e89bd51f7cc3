import textwrap

import pytest

from tests.support.cleaning import remove_noise
from tests.support.texts import PARAGRAPHS

PAGES = [textwrap.fill(paragraph, 60) for paragraph in PARAGRAPHS[:5]]


def join_pages(template, separator, pages=PAGES):
    return separator.join(
        template.format(body=body, number=number) for number, body in enumerate(pages, 1)
    )


def assert_words_equal(actual, expected):
    assert actual.split() == expected.split()


@pytest.mark.parametrize("separator", ["\f", "\n\f", "\n\n"])
@pytest.mark.parametrize(
    "template",
    [
        "{body}\n{number}",
        "{body}\n- {number} -",
        "{body}\nKiln Works Ltd\nPage {number} of 5",
        "{body}\nSicherheitsdatenblatt Nr. 4410\nSeite {number}/5\nStand: 03.02.2026",
        "{body}\n青山陶瓷有限公司 2025 年年度报告\n第 {number} 页 共 5 页",
        "{body}\nРуководство по эксплуатации печи | {number}",
        "{body}\nدليل تشغيل الفرن الكهربائي {number}",
        "Rev. C | Page {number} of 5\nKX-410 Thermocouple Amplifier\n{body}",
    ],
)
def test_headers_and_footers_are_removed(template, separator):
    cleaned = remove_noise("page_headers", join_pages(template, separator))
    assert_words_equal(cleaned, " ".join(PAGES))
    assert cleaned.count("\f") == separator.count("\f") * (len(PAGES) - 1)


def test_title_is_retained_on_the_first_page():
    cleaned = remove_noise("page_headers", join_pages("Kiln Handbook\n{body}\n", "\f"))
    assert_words_equal(cleaned, " ".join(["Kiln Handbook", *PAGES]))


def test_facing_pages_share_a_header():
    headers = ["Journal of Ceramic Practice {}", "{} Journal of Ceramic Practice"]
    pages = [f"{headers[index % 2].format(index + 41)}\n{body}" for index, body in enumerate(PAGES)]
    assert_words_equal(remove_noise("page_headers", "\n\n".join(pages)), " ".join(PAGES))


def test_unnumbered_header_is_removed_where_it_interrupts_sentences():
    body = "the glaze is applied in two coats and left to dry {}\n" * 4
    pages = [body.format(*(word * count for count in range(1, 5))) for word in "abcd"]
    text = "\nKiln Works Operating Handbook\n".join(pages)
    assert_words_equal(remove_noise("page_headers", text), " ".join(pages))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Part Description Quantity", "K{0} shelf prop {0}4"),
        ("Name\tRole\tSite", "Potter{0}\tglazing\tnorth"),
        ("| Name | Role |", "| Potter{0} | glazing |"),
    ],
)
def test_repeated_table_header_is_retained(header, row):
    pages = [
        "\n".join([header, *(row.format(7 * page + index * 13) for index in range(9))])
        for page in range(4)
    ]
    cleaned = remove_noise("page_headers", join_pages("{body}\nPage {number}\n", "\f", pages))
    assert_words_equal(cleaned, " ".join(pages))


@pytest.mark.parametrize("separator", ["\n\f", "\n\n"])
@pytest.mark.parametrize(
    "template",
    [
        "Chapter {number}\n{body}",
        "Step {number} of 5\n{body}",
        "第{number}条\n{body}",
        "§ {number}\n{body}",
        "## Results for kiln {number}\n{body}",
        "{body}\nFigure {number}: Temperature during the firing",
        "{body}\nTotal carried forward: {number}7{number}.50",
        "Invoice KW-{number}\n{body}",
    ],
)
def test_numbered_content_is_retained(template, separator):
    text = join_pages(template, separator)
    assert remove_noise("page_headers", text) == text


@pytest.mark.parametrize(
    "text",
    [
        join_pages("Minutes of meeting {number}\n\nAttendees\n\n{body}", "\n\n", PARAGRAPHS[:5]),
        join_pages("{body}\n\nSide effects and warnings\n\nNone are known so far.", "\n\n"),
        join_pages("{number}\n00:00:0{number},000 --> 00:00:09,000\n{body}", "\n\n"),
        "\n".join(f"2026-03-01 10:00:00 INFO fetched page {number}" for number in range(200)),
        "\n\n".join(f"Cone\n\n{number}\n\n{1100 + 7 * number}" for number in range(1, 40)),
    ],
    ids=["headings", "repeated section", "subtitles", "log", "table cells"],
)
def test_repetitive_content_is_retained(text):
    assert remove_noise("page_headers", text) == text


def test_header_of_a_table_of_words_is_retained():
    names = iter(
        f"{clay} {finish}" for clay in ("Red", "White", "Black", "Buff") for finish in "ABCDE"
    )
    pages = [
        "Clay Finish Supplier\n" + "\n".join(f"{next(names)} Northern Kilns" for _ in range(5))
        for _ in range(4)
    ]
    text = "Approved materials\n" + "\f".join(pages)
    assert remove_noise("page_headers", text) == text
