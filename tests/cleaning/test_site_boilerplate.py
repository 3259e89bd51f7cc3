"""Site boilerplate removal with the bundled model. The texts are model-written."""

import random

import pytest

from stream_gate import Gate, QualityPolicy
from stream_gate.inference.model_file import BUNDLED_MODELS_DIRECTORY
from tests.support.corpora import SENTENCES, generate_menu
from tests.support.texts import PARAGRAPHS

ARTICLE = "\n".join(SENTENCES["en"].splitlines())
MENU, FOOTER = generate_menu(random.Random(0)), generate_menu(random.Random(1))
PAGE = f"{MENU}\n{ARTICLE}\n{FOOTER}"
DATA_SHEET = """\
SAFETY DATA SHEET
Product name: Brightwell Descaler 40
Section 2. Hazards
Signal word: Warning
H315 Causes skin irritation
H319 Causes serious eye irritation
Section 4. First aid
Eyes: rinse with water for 15 minutes
Skin: remove wet clothing and wash
Section 7. Storage
Keep upright, between 5 and 30 °C
Section 9. Properties
Appearance: clear liquid
Odour: citrus
pH: 2.1
Density: 1.08 g/cm3
Flash point: none
Section 14. Transport
Not classified as dangerous goods"""


@pytest.fixture(scope="module")
def gate():
    return Gate(QualityPolicy().with_languages("any"))


def test_a_page_keeps_its_article_and_loses_its_menus(gate):
    verdict = gate.judge(PAGE)
    assert (verdict.action, verdict.clean_text) == ("pass", ARTICLE)
    assert verdict.word_count == len(ARTICLE.split())
    assert verdict.removed == {"site_boilerplate": len(f"{MENU} {FOOTER}".split())}
    assert verdict.boilerplate_ratio > 0.2


def test_a_page_is_kept_however_long_its_menu_is(gate):
    menus = "\n".join(generate_menu(random.Random(seed)) for seed in range(30))
    verdict = gate.judge(f"{menus}\n{ARTICLE}\n{FOOTER}")
    assert verdict.boilerplate_ratio > 0.7
    assert (verdict.action, verdict.clean_text) == ("pass", ARTICLE)


@pytest.mark.parametrize("language", ["vi", "zh"])
def test_a_page_in_another_language_keeps_its_article(gate, language):
    verdict = gate.judge(f"{MENU}\n{SENTENCES[language]}\n{FOOTER}")
    assert (verdict.action.kept, verdict.clean_text) == (True, SENTENCES[language])


def test_a_markdown_page_loses_its_images_and_link_targets(gate):
    menu = "\n".join(f"* [{item}](/{len(item)})" for item in MENU.splitlines())
    article = ARTICLE.replace("salt marsh", "[salt marsh](https://wiki.example/marsh)")
    article = article.replace("October.", "October.![](/tide.png)")
    assert gate.judge(f"{menu}\n\n{article}\n\n{menu}").clean_text == ARTICLE


@pytest.mark.parametrize(
    "text", [ARTICLE, DATA_SHEET, f"# Notes\n\n{PARAGRAPHS[0]} See [the map](/map).\n\n{ARTICLE}"]
)
def test_a_text_that_is_not_a_web_page_is_unchanged(gate, text):
    verdict = gate.judge(text)
    assert (verdict.action.kept, verdict.clean_text, verdict.removed) == (True, None, None)


def test_a_page_without_content_is_stopped_whole(gate):
    verdict = gate.judge(f"{MENU}\n{FOOTER}")
    assert (verdict.action, verdict.clean_text) == ("reject", None)
    assert "too little content" in verdict.issues[-1].message


def test_a_rule_sets_what_is_removed():
    rule = {"name": "raw", "when": {"source": "raw.example"}, "cleaning": {"remove": []}}
    verdicts = Gate(QualityPolicy(rules=[rule])).judge_batch(
        [{"text": PAGE, "source": source} for source in ("raw.example", "news.example")]
    )
    assert [verdict.clean_text for verdict in verdicts] == [None, ARTICLE]


def test_strip_boilerplate_gives_every_verdict_its_clean_text():
    for cleaning in ({}, {"remove": []}):
        gate = Gate(QualityPolicy(cleaning=cleaning), strip_boilerplate=True)
        assert [verdict.clean_text for verdict in gate.judge_batch([PAGE, ARTICLE])] == [
            ARTICLE
        ] * 2


def test_a_model_that_cannot_detect_web_pages_removes_nothing(caplog):
    model_path = BUNDLED_MODELS_DIRECTORY / "detector-2.safetensors"
    assert Gate(QualityPolicy(detector={"path": model_path})).judge(PAGE).clean_text is None
    assert "removes no site boilerplate" in caplog.text


def test_a_verdict_does_not_depend_on_the_rest_of_its_batch(gate):
    texts = [PAGE, DATA_SHEET, MENU, "", f"{ARTICLE}\n{FOOTER}"]
    assert gate.judge_batch(texts) == list(map(gate.judge, texts))


def test_a_paginated_text_has_no_site_boilerplate(gate):
    assert gate.judge(PAGE.replace("\n", "\n\f", 1)).removed is None


def test_a_short_page_of_sentences_is_kept(gate):
    content = (
        "A late book costs 20 cents a day, up to $5. Children's books have no fee. "
        "If you owe more than $10, you cannot borrow.\n"
        "A book that is 60 days late counts as lost, and we charge you for a new copy. "
        "Return it, and we refund that charge."
    )
    verdict = gate.judge(
        "[Home](/) | [Catalogue](/search) | [Help](/help) | [Sign in](/login)\n"
        "We use cookies to improve your experience. [Accept all](/cookies)\n"
        f"# Late fees\n{content}\n"
        "[Privacy policy](/privacy) | [Terms of use](/terms) | © 2027 Harbour Library. "
        "All rights reserved."
    )
    assert verdict.action.kept
    assert content in verdict.clean_text
