import pytest

from stream_gate import DuplicateIndex, Gate, QualityPolicy, RefusalError
from tests.support.articles import generate_article
from tests.support.records import MENU

TEXT = generate_article(1)
HEADER = "Skip to content\nHome\nNews\nSport\nWeather\nSubscribe\nSign in\nSearch"
FOOTER = "Share on Facebook\nShare on Twitter\nAbout us\nContact us\nPrivacy policy\nTerms of use"
CARD = "4539 1488 0343 6467"


def judge_documents(*documents, gates=None, **config):
    policy = QualityPolicy(duplicates={"scope": "none", **config}, gates=gates or {})
    return Gate(policy).judge_batch(documents, DuplicateIndex())


def test_duplicates_reference_their_original():
    original, exact_duplicate, near_duplicate, unrelated = judge_documents(
        {"doc_id": "a", "text": TEXT}, TEXT, generate_article(1, 1), generate_article(2)
    )
    assert [
        (verdict.action, verdict.codes, verdict.duplicate_of)
        for verdict in (original, exact_duplicate, near_duplicate, unrelated)
    ] == [
        ("pass", [], None),
        ("reject", ["duplicate"], "a"),
        ("flag", ["near_duplicate"], "a"),
        ("pass", [], None),
    ]
    assert exact_duplicate.similarity == 1
    assert 0.9 < near_duplicate.similarity < 1
    assert (exact_duplicate.quality_score, near_duplicate.quality_score) == (0.299, 0.699)


@pytest.mark.parametrize(
    "duplicate",
    [TEXT.replace(" ", " \u00a0") + "\n", f"{HEADER}\n\n{TEXT}\n\n{FOOTER}"],
    ids=["white space", "menus that cleaning removes"],
)
def test_exact_duplicate_detection_ignores_formatting(duplicate):
    assert judge_documents(TEXT, duplicate)[1].codes[-1] == "duplicate"


@pytest.mark.parametrize(
    ("first_template", "second_template"),
    [
        ("{} It costs 15 euros.", "{} It costs 16 euros."),
        ("{} It fell to -5 at night.", "{} It fell to 5 at night."),
        ("{} It weighs 3.14 tonnes.", "{} It weighs 31.4 tonnes."),
        ("{} It holds if a < b.", "{} It holds if a > b."),
        ("{} We use C#.", "{} We use C."),
        ("{} So a != b.", "{} So a = b."),
        ("{} It rose by 5%.", "{} It rose by 5."),
        ("{} Ask for POLISH.", "{} Ask for polish."),
        ("CUDA 8 Options\n\n{}", "CUDA 9 Options\n\n{}"),
        ("{}\n\n```\nport = 80\n```", "{}\n\n```\nport = 81\n```"),
        (
            "{}\n\n| Plan | Price |\n|---|---|\n| Pro | 9 |",
            "{}\n\n| Plan | Price |\n|---|---|\n| Pro | 8 |",
        ),
    ],
)
def test_a_small_difference_in_content_is_marked_and_never_dropped(first_template, second_template):
    assert judge_documents(first_template.format(TEXT), second_template.format(TEXT))[1].codes == [
        "near_duplicate"
    ]


def test_pages_with_shared_boilerplate_are_not_duplicates():
    pages = [f"{MENU}\n\n{generate_article(seed)}" for seed in range(20)]
    assert [verdict.duplicate_of for verdict in judge_documents(*pages)] == [None] * 20


def test_previous_versions_and_stopped_documents_are_not_originals():
    versions = [{"doc_id": "a", "text": text} for text in (TEXT, TEXT, generate_article(1, 1))]
    blocked_document = {"text": generate_article(2), "source": "spam.example"}
    verdicts = judge_documents(
        *versions,
        blocked_document,
        generate_article(2),
        gates={"domains": {"block": ["spam.example"]}},
    )
    assert [verdict.action for verdict in verdicts] == ["pass"] * 3 + ["reject", "pass"]


def test_invalid_recrawl_keeps_the_original_in_the_index():
    *_, duplicate = judge_documents({"doc_id": "a", "text": TEXT}, {"doc_id": "a", "text": 5}, TEXT)
    assert duplicate.duplicate_of == "a"


def test_only_documents_of_one_known_scope_are_compared():
    scopes = [
        ("a", ["hr"]),
        ("b", ["hr"]),
        ("a", ["all"]),
        ("a", None),
        ("a", None),
        ("", []),
        ("", []),
    ]
    documents = [
        {"text": TEXT, "org": org, "meta": {"acl": acl}} for org, acl in [*scopes, scopes[0]]
    ]
    verdicts = judge_documents(*documents, scope=["org", "meta.acl"])
    assert [verdict.action for verdict in verdicts] == ["pass"] * len(scopes) + ["reject"]


def test_documents_are_compared_after_redaction():
    gates = {"sensitive_data": {"redact": True, "action": "pass"}}
    text = f"{TEXT} The card was {CARD}."
    assert judge_documents(text, f"{TEXT} The card was [card].", gates=gates)[1].action == "reject"


def test_redacted_scope_is_treated_as_unknown():
    verdicts = judge_documents(*[{"text": TEXT, "owner": "[email]"}] * 2, scope="owner")
    assert [verdict.action for verdict in verdicts] == ["pass", "pass"]


def test_duplicates_config_requires_a_scope_and_changes_the_digest(tmp_path):
    (path := tmp_path / "policy.yaml").write_text("duplicates: {near: {action: reject}}")
    with pytest.raises(RefusalError, match="scope"):
        Gate(path)
    assert Gate(QualityPolicy(duplicates={"scope": "none"})).digest != Gate().digest
