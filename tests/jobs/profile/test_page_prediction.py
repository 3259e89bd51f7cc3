"""Tests that the page's action counts match `filter` under the policy that its command approves."""

import random

import numpy as np
import pytest

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile.page import data
from stream_gate.jobs.profile.page.columns import encode_column
from tests.support.corpora import generate_crawl, generate_prose
from tests.support.noisy_texts import generate_duplicated_records
from tests.support.pages import render_html_page as html_page
from tests.support.profile_page import (
    assert_counts_agree,
    open_profile_report,
    run_profile,
)
from tests.support.texts import PROSE, REFUSAL

RULES_POLICY = """
gates: {domains: {block: [blocked.example], action: quarantine}}
rules:
  - name: shop
    when: {source: shop.example}
    gates: {too_short: {action: flag}, high_boilerplate: {max_boilerplate_ratio: 0.21234567}}
    thresholds: [{signal: numbers_ratio, max: 0.0512345, action: quarantine}]
  - name: forum
    when: {source: forum.example}
    gates:
      too_short: {min_word_count: 20}
      garbled_text: {reject_probability: 1}
      off_target_language: {target_languages: [en, vi]}
      sensitive_data: {action: quarantine}
    bands: {pass: 0.95}
    penalties: {detector: 0.5}
"""
DUPLICATES_POLICY = f"""{RULES_POLICY}
  - {{name: blog, when: {{source: blog.example}}, cleaning: {{remove: [quoted_replies]}}}}
duplicates: {{scope: none}}
"""
VERSIONS_POLICY = """
cleaning: {remove: [signatures, page_headers]}
duplicates:
  scope: source
  exact: {action: quarantine}
  near: {action: reject, min_similarity: 0.7}
"""
COMMON_CHECKS = ["too_short", "too_long", "word_count", "numbers_ratio", "boilerplate_ratio"]

# Each step selects a gate or signal, and sets its visible controls.
APPLY_STEPS_SCRIPT = """(steps) => {
  const $ = (id) => document.getElementById(id);
  const setInput = (input, value, ...events) => {
    if (!input.checkVisibility()) return;
    input.value = value;
    for (const type of events) input.dispatchEvent(new Event(type));
  };
  const pickItem = (items, fraction) => items[Math.floor(fraction * items.length)];
  for (const { name, action, scale, ...positions } of steps) {
    document.querySelector(`nav button[name="${name}"]`).click();
    for (const [bound, position] of Object.entries(positions)) {
      setInput($(bound), Math.round(position * $(bound).max), "input", "change");
      setInput($(`${bound}-value`), $(`${bound}-value`).value * scale, "change");
    }
    const enabledOptions = [...$("action").options].filter((option) => !option.disabled);
    setInput($("action"), pickItem(enabledOptions, action)?.value, "change");
  }
}"""


def generate_edge_cases(rng):
    """Return records that trigger each built-in gate."""
    texts = [
        generate_prose(rng) + "\0",
        generate_prose(rng) + "\0\x01" * 600,
        "\n\n".join([generate_prose(rng)[:400].replace("\n", " ")] * 3),
        generate_prose(rng) + " and then the tide came in" * 60,
        generate_prose(rng) + " " + rng.randbytes(900).hex(),
        generate_prose(rng) + " The card is 4556 7375 8689 9855.",
        generate_prose(rng, "vi"),
        generate_prose(rng, "vi")[:150],
        generate_prose(rng, "zh").encode().decode("latin-1"),
        "Access denied. Please verify that you are human, and enable cookies to continue.",
        *(" ".join(REFUSAL.split(" ")[:count]) + f"\n{PROSE[:200]}" for count in range(20, 60, 4)),
        html_page(),
        html_page(""),
        "",
    ]
    sources = ["news.example", "shop.example", "forum.example", "blocked.example"]
    records = [{"text": text, "source": source} for text in texts for source in sources]
    language_hints = [{"language": "de", "language_confidence": rng.random()} for _ in range(8)]
    records.append({"text": generate_prose(rng), "unreadable_pages": [2]})
    return records + [
        {"text": generate_prose(rng), **language_hint} for language_hint in language_hints
    ]


def generate_chunks(rng):
    word_lists = [record["text"].split(" ") for record in generate_crawl(120, seed=3)]
    return [{"text": " ".join(words[: rng.randint(30, 120)])} for words in word_lists]


def generate_chinese_chunks(rng):
    return [
        record | {"text": record["text"][: rng.randint(40, 200)]}
        for record in generate_crawl(120, "zh")
    ]


def generate_versions(rng):
    """Return duplicated records, most of which are replaced by a later one with the same id."""
    return [
        record | {"doc_id": f"d{rng.randrange(70)}", "source": f"s{index % 2}"}
        for index, record in enumerate(generate_duplicated_records(rng, 150))
    ]


CASES = {
    "duplicates": (lambda rng: generate_duplicated_records(rng, 100), "en", DUPLICATES_POLICY),
    "versions": (generate_versions, "en", VERSIONS_POLICY),
    "pages": (lambda rng: generate_crawl(80) + generate_edge_cases(rng), "en", "{}"),
    "rules": (lambda rng: generate_crawl(100) + generate_edge_cases(rng), "en", RULES_POLICY),
    "chunks": (generate_chunks, "en", "{}"),
    "chinese": (generate_chinese_chunks, "zh", "{}"),
    "another language": (generate_chinese_chunks, "en", "{}"),
}
ROUND_COUNT = 6


@pytest.mark.parametrize("case", CASES)
def test_page_action_counts_match_filter(page, tmp_path, monkeypatch, case):
    generate_records, language, policy = CASES[case]
    rng = random.Random(case)
    monkeypatch.chdir(tmp_path)
    # Force quantization of some values, as in a large corpus.
    monkeypatch.setattr(data, "MAX_TOTAL_TEXT_CHARS", 0)
    monkeypatch.setattr(data, "_EXAMPLES_PER_STEP", 0)
    run_profile(tmp_path, generate_records(rng), policy=policy, language=language)
    distinct_counts = set()
    for round_index in range(ROUND_COUNT):
        open_profile_report(page, tmp_path / "profile")
        gates, signals = (
            page.locator(f"#{list_id} button").evaluate_all("all => all.map((b) => b.name)")
            for list_id in ("gates", "signals")
        )
        common_names = [name for name in COMMON_CHECKS if name in gates + signals]
        names = rng.sample(gates, 6) + rng.sample(common_names, 2) + rng.sample(signals, 1)
        steps = [
            {"name": name, "min": rng.random() / 2, "max": 1 - rng.random() ** 2}
            | {"action": rng.random() ** 0.5, "scale": rng.choice([1, rng.uniform(0.8, 1.2)])}
            for name in (names if round_index else ())
        ]
        page.evaluate(APPLY_STEPS_SCRIPT, steps)
        if round_index % 2:  # Loosen gates, so that documents that the profile stopped are kept.
            page.goto(f"{page.url}&gate=too_short:min={rng.randrange(40)}&gate=too_long:max=9999")
        page.evaluate(
            "(kinds) => kinds.forEach((kind) => document.getElementById(`switch-${kind}`).click())",
            rng.sample(list(NoiseKind), round_index),
        )
        distinct_counts.add(tuple(assert_counts_agree(page).values()))
    assert len(distinct_counts) > 1


def test_quantization_preserves_bound_comparisons():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.random(5000) / 50, rng.integers(0, 200, 500) / 10_000])
    high_precision_bounds = values[:5].tolist()
    column = encode_column(values, high_precision_bounds)
    decoded_values = column["levels"][column["codes"]]
    assert len(column["levels"]) < 1000
    for bound in [
        *high_precision_bounds,
        *(float(f"0.{numerator:04}") for numerator in range(201)),
    ]:
        assert np.array_equal(np.sign(decoded_values - bound), np.sign(values - bound))
