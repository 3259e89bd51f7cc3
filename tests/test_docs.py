"""Checks that the documentation matches the code."""

import re
from pathlib import Path

import pytest
import yaml

from stream_gate import Gate, QualityPolicy
from stream_gate.signals.registry import SIGNALS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), ROOT / "models/README.md", *ROOT.glob("docs/*.md")])


def extract_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def render_signal_table():
    rows = [
        f"| `{signal.name}`{' *' * signal.needs_pack} | {signal.direction} | "
        f"{signal.description} | {f'`{signal.capability}`' if signal.capability else ''} |"
        for signal in SIGNALS.values()
    ]
    return "\n".join(
        ["| Signal | Direction | Definition | Capability |", "|---|---|---|---|", *rows]
    )


def test_signal_table_matches_the_registry():
    assert render_signal_table() in (ROOT / "docs/signals.md").read_text()


def test_documented_defaults_match_the_default_policy():
    assert (
        QualityPolicy(**yaml.safe_load(extract_code_blocks("docs/policy.md", "yaml")[0]))
        == QualityPolicy()
    )


@pytest.mark.parametrize(
    ("page", "index", "expected_output"),
    [
        ("README.md", 0, "reject"),
        ("docs/python.md", 0, "The text has 2 words. The minimum is 5."),
        ("docs/python.md", 1, "'is_boilerplate_heavy': True"),
    ],
)
def test_python_examples(page, index, expected_output, capsys):
    exec(extract_code_blocks(page, "python")[index], {})
    assert expected_output in capsys.readouterr().out


def test_the_readme_shows_what_the_gate_indexes():
    lines = extract_code_blocks("README.md", "diff")[0].splitlines()
    verdict = Gate().judge("\n".join(line[1:] for line in lines))
    assert verdict.action == "pass"
    assert verdict.clean_text == "\n".join(line[1:] for line in lines if not line.startswith("-"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
