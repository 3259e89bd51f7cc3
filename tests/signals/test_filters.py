"""Tests of Curator filters as signals, and of filters registered through entry points."""

import json
import subprocess
import sys

import pytest
import yaml
from nemo_curator.stages.text.filters.heuristic.code import code

from stream_gate import Gate, QualityPolicy
from stream_gate.core.errors import RefusalError
from stream_gate.signals.registry import SIGNALS
from tests.support.commands import get_cli_refusal, run_cli, run_cli_json
from tests.support.corpora import SENTENCES, generate_crawl, read_filter_output, write_jsonl
from tests.support.programs import skip_or_fail_in_ci

PROSE = SENTENCES["en"]
PLUGIN_SOURCE = """
from nemo_curator.stages.text.filters import DocumentFilter

class Mentions(DocumentFilter):
    direction, units, description = "max", "count", "Uses of a word"

    def __init__(self, word: str = "marsh", weight: int = 1):
        self.word, self.weight = word, weight

    def score_document(self, text):
        if "crash" in text:
            raise RuntimeError(text)
        return float("nan") if "undefined" in text else text.count(self.word) * self.weight

    def keep_document(self, score):
        return True
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "own_filters.py").write_text(PLUGIN_SOURCE)
    dist_info = tmp_path / "own_filters-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: own-filters\nVersion: 1.0\n")
    entry_points = "mentions = own_filters:Mentions\nbroken = no_such_module:Filter\n"
    (dist_info / "entry_points.txt").write_text(f"[stream_gate.filters]\n{entry_points}")
    monkeypatch.syspath_prepend(tmp_path)


def make_gate(*thresholds, all_signals=False, **filters):
    policy = QualityPolicy(thresholds=thresholds, filters=filters or None)
    return Gate(policy, purpose="inspect", all_signals=all_signals)


def measure_filter(name, texts, **filter_config):
    return make_gate(**{name: filter_config}).measure(texts, [name])[name].tolist()


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("python_comment_ratio", None, code.PythonCommentToCodeFilter()),
        ("comment_ratio", {"language": "text/x-c"}, code.GeneralCommentToCodeFilter("text/x-c")),
        ("lines_of_code", None, code.NumberOfLinesOfCodeFilter()),
        ("xml_header", None, code.XMLHeaderFilter()),
        ("alpha_ratio", None, code.AlphaFilter()),
        ("html_text_ratio", None, code.HTMLBoilerplateFilter()),
    ],
)
def test_a_code_filter_matches_the_curator_score(name, options, reference):
    texts = ["# Adds.\nx = 1 + 2\n", "int x; // Counts.\n", '<?xml version="1.0"?>', f"<p>{PROSE}"]
    values = measure_filter(name, texts, options=options)
    assert values == list(map(reference.score_document, texts))
    assert len(set(values)) > 1


def test_string_filters_match_urls_and_substrings():
    texts = ["See https://porn.example.com/a", "Draft: a note"]
    assert measure_filter("pornographic_urls", texts) == [1, 0]
    options = {"substring": "Draft", "position": "prefix"}
    assert measure_filter("substring", texts, options=options) == [0, 1]


def test_filters_load_a_csv_file_or_a_tokenizer_from_path(tmp_path):
    import sentencepiece

    csv_path = tmp_path / "rules.csv"
    header = "language,extension,Include,Long_line_threshold,Alphanum_threshold,Alpha filter"
    csv_path.write_text(f"{header}\npython,py,1,20,,\n")
    options = {"lang": "python", "extension": "py"}
    assert measure_filter("per_extension", ["x = 1", "x" * 30], path=csv_path, options=options) == [
        1,
        0,
    ]

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE.splitlines()), model_prefix=tmp_path / "m", vocab_size=150
    )
    common_score, rare_score = measure_filter(
        "tokenizer_fertility", ["the river", "qzxjqz"], path=tmp_path / "m.model"
    )
    assert common_score > rare_score


def test_the_histogram_filter_reads_local_files_only(tmp_path):
    with pytest.raises(RefusalError, match="unpacked `histograms` directory"):
        make_gate(histogram={"path": tmp_path})
    histogram_directory = tmp_path / "histograms/checkpoint/edunov/cc60_multilingual/clean_hists"
    histogram_directory.mkdir(parents=True)
    (histogram_directory / "en").write_text("a 9\nb 5\n] 1\n")
    filter_config = {"path": tmp_path / "histograms", "options": {"threshold": "0.5"}}
    assert measure_filter("histogram", ["abax", "axyz"], **filter_config) == [1, 0]


def test_a_fasttext_model_is_profiled_pinned_and_applied(tmp_path, monkeypatch):
    try:
        import fasttext
    except ImportError:
        skip_or_fail_in_ci("fasttext is not installed: `make dev` installs it")
    monkeypatch.chdir(tmp_path)
    records = generate_crawl(80)
    labels = {"good": "hq", "junk": "lq"}
    lines = [
        f"__label__{labels.get(record['label'], 'hq')} {' '.join(record['text'].split())}"
        for record in records
    ]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    # With fewer threads, fastText leaves part of its weight matrix uninitialised.
    model = fasttext.train_supervised("train.txt", dim=10, epoch=50, lr=1, thread=11, verbose=0)
    model.save_model("model.bin")
    assert (
        measure_filter("fasttext_language", [PROSE], path="model.bin", options={"lang": "hq"})[0]
        > 0.8
    )
    assert measure_filter(
        "fasttext_language", [PROSE], path="model.bin", options={"lang": "lq"}
    ) == [0]

    write_jsonl(tmp_path / "crawl.jsonl", records)
    (tmp_path / "base.yaml").write_text("filters: {fasttext_quality: {path: model.bin}}")
    run_cli("profile", "crawl.jsonl", "--out", "p", "--language", "en", "--policy", "base.yaml")
    approve_arguments = [
        "--approver",
        "a",
        "--evidence",
        "e",
        "--threshold",
        "fasttext_quality:min=0.5",
    ]
    approval_report = run_cli_json(
        "approve", "p/candidate_policies.yaml", "--out", "a/ok.yaml", *approve_arguments
    )
    junk_count = sum(record["label"] == "junk" for record in records)
    assert approval_report["retention"]["retained_together"] == pytest.approx(
        1 - junk_count / len(records)
    )
    filter_config = yaml.safe_load((tmp_path / "a/ok.yaml").read_text())["filters"][
        "fasttext_quality"
    ]
    assert filter_config["path"] == "../model.bin"

    run_cli("filter", "crawl.jsonl", "--out", "out", "--policy", "a/ok.yaml", "--workers", 2)
    assert "fasttext_quality" in json.dumps(read_filter_output(tmp_path / "out"))
    with (tmp_path / "model.bin").open("ab") as file:
        file.write(b"changed")
    message = get_cli_refusal("filter", "crawl.jsonl", "--out", "again", "--policy", "a/ok.yaml")
    assert message.startswith("policy_filter_mismatch")


def test_registered_filter_options_are_typed_and_included_in_the_digest(plugin):
    threshold = {"signal": "mentions", "max": 3, "action": "flag"}
    default_gate = make_gate(threshold)
    weighted_gate = make_gate(threshold, mentions={"options": {"weight": "2"}})
    assert default_gate.judge(PROSE).issues == ()
    [issue] = weighted_gate.judge(PROSE).issues
    assert (issue.signal, issue.value) == ("mentions", 2 * PROSE.count("marsh"))
    assert default_gate.digest != weighted_gate.digest


@pytest.mark.parametrize("word", ["crash", "undefined"])
def test_a_filter_that_fails_quarantines_that_document_only(plugin, word):
    texts = [PROSE, f"{PROSE} It was a {word}.", PROSE, word]
    for all_signals in (False, True):
        gate = make_gate({"signal": "mentions", "max": 9}, all_signals=all_signals)
        verdicts = gate.judge_batch(texts)
        assert [verdict.action for verdict in verdicts] == ["pass", "quarantine", "pass", "reject"]
        assert [issue.code for issue in verdicts[1].issues] == ["scoring_failed"]
        assert "mentions" not in (verdicts[0].signals or {})


def test_a_profile_measures_a_filter_only_if_named_and_counts_its_failures(plugin, tmp_path):
    corpus = write_jsonl(tmp_path / "crawl.jsonl", [*generate_crawl(20), {"text": "crash"}])
    profile_arguments = ["profile", corpus, "--language", "en", "--out"]
    default_report = run_cli_json(*profile_arguments, tmp_path / "default")
    assert {*default_report["signals"], *default_report["skipped"]} == set(SIGNALS)
    filter_report = run_cli_json(
        *profile_arguments, tmp_path / "named", "--threshold", "mentions:max=1"
    )
    assert filter_report["signals"].keys() - default_report["signals"].keys() == {"mentions"}
    assert (filter_report["sample"]["documents"], filter_report["sample"]["unscored"]) == (20, 1)


@pytest.mark.parametrize(
    ("thresholds", "filters", "expected"),
    [
        ([{"signal": "own_filters:Mentions", "max": 1}], {}, "unknown_signal_in_policy"),
        ([], {"own_filters.Mentions": {}}, "unknown_signal_in_policy"),
        ([], {"word_count": {}}, "unknown_signal_in_policy"),
        ([{"signal": "mentions", "min": 1}], {}, "direction_mismatch"),
        ([{"signal": "broken", "max": 1}], {}, "signal_requirements_unmet"),
        ([{"signal": "fasttext_quality", "min": 0.5}], {}, "it needs a path"),
        ([], {"fasttext_quality": {"options": {"model_path": "x"}}}, "no option 'model_path'"),
        ([], {"mentions": {"options": {"weight": "much"}}}, "signal_requirements_unmet"),
    ],
)
def test_a_filter_that_cannot_be_used_is_refused(plugin, thresholds, filters, expected):
    with pytest.raises(RefusalError, match=expected):
        make_gate(*thresholds, **filters)


def test_curator_is_not_imported_unless_a_filter_is_named():
    program = "import sys, stream_gate; stream_gate.Gate(); sys.exit('nemo_curator' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
