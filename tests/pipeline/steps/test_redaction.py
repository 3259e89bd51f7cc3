"""Tests of quarantining and redacting sensitive data, through `filter` and the Python API."""

import base64
import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_gate import Gate, QualityPolicy
from stream_gate.core.verdict import QualityAction, Review
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.json_parser import MAX_VALUES
from stream_gate.pipeline.records import Fields
from stream_gate.sensitive import scanner
from stream_gate.sensitive.rule_matcher import MAX_VALIDATED_VALUES
from tests.support.commands import get_cli_refusal
from tests.support.corpora import generate_prose
from tests.support.pages import ARTICLE, render_html_page
from tests.support.sensitive import (
    ALNUM,
    DEFAULT_FORMATS,
    generate_card_number,
    generate_private_key,
    generate_random_string,
    generate_ssn,
    inject_sample,
    is_value_leaked,
)

RNG = random.Random(0)
PROSE, TOKEN_BODY = generate_prose(RNG), generate_random_string(RNG, ALNUM, 36)
TOKEN, CARD = f"ghp_{TOKEN_BODY}", generate_card_number(RNG).value


def create_gate(**settings):
    return Gate(QualityPolicy(gates={"sensitive_data": settings}), strip_boilerplate=True)


def process_record(record, gate=None):
    raw_record = record if isinstance(record, bytes) else json.dumps(record).encode()
    gate = gate or create_gate(redact=True)
    return gate.pipeline.run(decode_records([raw_record], Fields())).encode_records()[0]


def test_sensitive_data_is_quarantined_with_its_kind_and_location():
    text = (
        f"Runbook\nCafé key: {TOKEN}\n{PROSE}\nPaid with {CARD}. "
        f"{generate_ssn(RNG).text_with_context}"
    )
    output = json.loads(process_record({"text": text}, Gate()))
    verdict = output["stream_gate"]
    assert (verdict["action"], output["text"]) == ("quarantine", text)
    issues = {
        issue["kind"]: issue for issue in verdict["issues"] if issue["code"] == "sensitive_data"
    }
    assert list(issues) == ["secret", "card", "ssn"]
    assert issues["secret"]["message"].endswith("(secret): GitHub token at line 2, column 11.")
    assert not is_value_leaked(TOKEN, json.dumps(verdict))
    assert "sensitive_search" not in verdict


@pytest.mark.parametrize("action", ["pass", "flag", "quarantine", "reject"])
def test_redaction_does_not_depend_on_the_action(action):
    gate = create_gate(redact=True, action=action)
    output = json.loads(process_record({"text": f"{PROSE} Use {TOKEN} to sign in."}, gate))
    assert output["stream_gate"]["action"] == action
    assert output["text"] == f"{PROSE} Use [secret] to sign in."
    if action != "reject":  # A rejected document never reaches the detector.
        assert output["stream_gate"]["clean_text"].endswith("Use [secret] to sign in.")


def test_every_string_is_redacted_and_no_other_byte_changes():
    card_number = int(CARD.replace(" ", "").replace("-", ""))
    nested_json = json.dumps(json.dumps({"password": TOKEN_BODY[5:25]}))
    template = (
        '{"n": 1.10,\t"x": NaN, "text": "%s", "text": "Too short \\u00e9", "doc_id": %d, '
        '"before": {"rows": ["\\ud800 %s"], "api_key": "%s", "paid": %s}, "%s": %s'
    )
    escaped_token = TOKEN.replace("g", "\\u0067", 1)
    raw_record = template % (
        TOKEN,
        card_number,
        escaped_token,
        TOKEN_BODY[::-1],
        card_number,
        TOKEN,
        nested_json,
    )
    placeholders = ("[secret]", card_number, "[secret]", "[secret]", '"[card]"', "[secret]")
    expected = template % (*placeholders, nested_json.replace(TOKEN_BODY[5:25], "[secret]"))
    output = process_record(f"{raw_record}}}".encode()).decode()
    # The id contains the card's digits, so it is redacted too.
    assert output.startswith(expected.replace(str(card_number), '"[card]"') + ',"stream_gate":')
    assert json.loads(output)["stream_gate"]["action"] == "reject"


def test_long_numeric_id_is_not_detected_as_a_card():
    card_number = int(CARD.replace(" ", "").replace("-", ""))
    output = json.loads(process_record({"doc_id": card_number, "text": PROSE}))
    assert (output["doc_id"], output["stream_gate"]["doc_id"]) == (card_number, str(card_number))


def test_redacted_ids_stay_distinct():
    ids = [f"https://wiki.internal/?token={generate_random_string(RNG, ALNUM, 30)}" for _ in "ab"]
    first_verdict, second_verdict = (
        json.loads(process_record({"doc_id": doc_id, "text": PROSE}))["stream_gate"]
        for doc_id in ids
    )
    assert first_verdict["doc_id"].startswith("https://wiki.internal/?token=[secret]#")
    assert first_verdict["doc_id"] != second_verdict["doc_id"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_invalid_json_record_is_redacted(encoding):
    output = json.loads(process_record(f'{{"text": "café {TOKEN} and'.encode(encoding)))
    assert base64.b64decode(output["raw_base64"]).endswith(b"caf\xe9 [secret] and")


def test_record_without_text_is_redacted():
    assert not is_value_leaked(TOKEN, process_record({"body": TOKEN, TOKEN: 1}).decode())


def test_tags_cannot_hide_a_value_in_another_field():
    html = f"<p>Use <b>{TOKEN[:12]}</b>{TOKEN[12:]}</p>"
    output = json.loads(
        process_record({"text": PROSE, "before": html, "whole": f"<p>{TOKEN}x</p>"})
    )
    assert output["before"].strip() == "Use [secret]"
    assert output["whole"] == "<p>[secret]</p>"


@given(st.randoms(use_true_random=True), st.booleans())
def test_no_substring_of_a_detected_value_is_written(rng, ascii_only):
    sample = rng.choice(list(DEFAULT_FORMATS.values()))(rng)
    text = inject_sample(rng, PROSE, sample)
    raw_record = json.dumps({"text": text, "before": {"text": text}}, ensure_ascii=ascii_only)
    output = process_record(raw_record.encode())
    if b'"sensitive_data"' in output:
        assert not is_value_leaked(sample.value, json.dumps(json.loads(output), ensure_ascii=False))


@pytest.mark.parametrize("redact", [False, True])
def test_failed_scan_quarantines_the_document(redact, monkeypatch, caplog):
    monkeypatch.setattr(scanner, "PATTERN_TIMEOUT_SECONDS", 0.05)
    gate = create_gate(patterns={"slow": "(a|aa)+$"}, redact=redact, action="pass")
    output = process_record({"doc_id": TOKEN, "text": f"{PROSE} {TOKEN} {'a' * 80}b"}, gate)
    verdict = json.loads(output)["stream_gate"]
    assert (verdict["action"], verdict["issues"][0]["code"]) == ("quarantine", "scoring_failed")
    assert is_value_leaked(TOKEN, output.decode()) != redact
    assert "TimeoutError" in caplog.text
    assert not is_value_leaked(TOKEN, caplog.text)


def test_a_record_is_redacted_when_its_scoring_fails(monkeypatch):
    monkeypatch.setattr("stream_gate.signals.measurements.identify_languages", lambda *_: 1 / 0)
    output = json.loads(process_record({"text": f"{PROSE} {TOKEN}"}))
    assert output["stream_gate"]["issues"][0]["code"] == "scoring_failed"
    assert output["text"] == f"{PROSE} [secret]"


def test_python_api_detects_and_redacts_custom_patterns():
    gate = create_gate(find=["card"], patterns={"staff_id": r"EMP-\d{6}"})
    text = f"{PROSE} EMP-204817 has {TOKEN}."
    verdict = gate.judge(text)
    assert [(issue.code, issue.kind) for issue in verdict.issues] == [
        ("sensitive_data", "staff_id")
    ]
    assert verdict.sensitive_search.startswith("card#")
    assert gate.redact(text) == f"{PROSE} [staff_id] has {TOKEN}."


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ("find: [passport]", "is not one of secret, card"),
        ("patterns: {a: '('}", "does not compile"),
        ("patterns: {a: '(x{500}){500}'}", "multiply"),
        ("patterns: {'a b': x}", "patterns"),
    ],
)
def test_invalid_config_is_refused(config, expected_message, tmp_path):
    (tmp_path / "p.yaml").write_text(f"gates: {{sensitive_data: {{{config}}}}}")
    (tmp_path / "a.txt").write_text(PROSE)
    assert expected_message in get_cli_refusal(
        "explain", tmp_path / "a.txt", "--policy", tmp_path / "p.yaml"
    )


def test_record_with_many_strings_is_redacted():
    record = {
        "text": f"token={TOKEN_BODY}",
        "rows": ["a"] * 25_000 + [TOKEN_BODY, TOKEN.swapcase(), CARD],
    }
    rows = json.loads(process_record(record))["rows"]
    assert rows[-4:] == ["a", "[secret]", TOKEN.swapcase(), "[card]"]


def build_html_page(script="", article=""):
    paragraphs = "".join(f"<p>{line}</p>" for line in PROSE.splitlines())
    head = f"<head><title>Harbour</title><script>{script}</script></head>"
    return (
        f"<!DOCTYPE html><html>{head}<body><article>{paragraphs}{article}</article></body></html>"
    )


def test_key_in_a_script_tag_is_redacted_in_place():
    template = build_html_page(script="const key = 'VALUE';")
    output = json.loads(process_record({"text": template.replace("VALUE", TOKEN)}, Gate()))
    assert output["text"] == template.replace("VALUE", "[secret]")
    assert output["stream_gate"]["action"] == "pass"


@pytest.mark.parametrize(
    ("template", "location"),
    [
        ('"title": "Use VALUE"', "column 5 of the field `title`"),
        ('"url": "https://wiki.internal/?t=VALUE"', "of the field `url`"),
        ('"meta": {"tags": [1.5, ["VALUE"]]}', "of the field `tags`"),
        ('"note": "VALUE", "note": "a duplicate key"', "of the field `note`"),
        ('"VALUE": null', "in a key of the record"),
    ],
)
def test_a_value_in_another_field_is_redacted_and_the_document_passes(template, location):
    record = f'{{"text": {json.dumps(PROSE)}, {template}'
    output = process_record(f"{record}}}".replace("VALUE", TOKEN).encode(), Gate())
    assert output.decode().startswith(record.replace("VALUE", "[secret]"))
    verdict = json.loads(output)["stream_gate"]
    (issue,) = verdict["issues"]
    assert (verdict["action"], issue["code"], issue["value"]) == (
        "pass",
        "sensitive_data_redacted",
        1,
    )
    assert location in issue["message"]


def test_ids_in_other_fields_are_not_redacted():
    fields = dict.fromkeys(
        ["user_id", "allowed_users", "account", "file_key", "etag"], TOKEN_BODY[:28]
    )
    output = json.loads(process_record({"text": PROSE, **fields}, Gate()))
    assert output.items() >= fields.items()


def test_a_value_found_by_its_field_name_is_removed_from_the_text():
    record = {"text": f"{PROSE} Send {TOKEN_BODY}.", "api_key": TOKEN_BODY}
    assert not is_value_leaked(TOKEN_BODY, process_record(record, Gate()).decode())


def test_a_policy_that_only_reports_does_not_rewrite_a_document_with_a_finding():
    record = {"text": f"{PROSE} {TOKEN}", "title": TOKEN}
    assert json.loads(process_record(record, create_gate(action="flag"))).items() >= record.items()


def test_a_reapplied_release_redacts_the_other_fields():
    pipeline = Gate().pipeline
    records = decode_records([json.dumps({"text": "Short", "title": TOKEN}).encode()], Fields())
    (verdict,) = pipeline.run(records).verdicts
    review = Review(verdict.action, "ada", "2031-04-09", reapplied=True)
    released_verdict = replace(verdict, action=QualityAction.PASS, review=review)
    (output,) = pipeline.apply_manual_verdicts(records, [released_verdict]).encode_records()
    assert json.loads(output)["title"] == "[secret]"


@given(st.integers(0, 2**32), st.booleans())
def test_a_search_of_a_kept_record_finds_nothing(seed, redact):
    rng = random.Random(seed)
    record = {"text": PROSE, "title": "Pumps", "rows": "None"}
    for name in rng.choices(list(record), k=3):
        record[name] = inject_sample(
            rng, record[name], rng.choice(list(DEFAULT_FORMATS.values()))(rng)
        )
    gate = create_gate(redact=True, action="pass") if redact else Gate()
    output = json.loads(process_record(record, gate))
    verdict = output.pop("stream_gate")
    assert "scoring_failed" not in [issue["code"] for issue in verdict["issues"]]
    if redact or verdict["action"] in ("pass", "flag"):
        assert not gate.pipeline.scanner.find_in_texts(
            [*output.values(), verdict.get("clean_text", "")]
        )


@pytest.mark.parametrize("redact", [False, True])
def test_a_record_that_cannot_be_fully_redacted_is_not_kept(redact):
    gate = create_gate(patterns={"digit": r"(?<=#|\])\d"}, redact=redact)
    output = json.loads(process_record({"text": PROSE, "title": "#123456789"}, gate))
    assert output["stream_gate"]["action"] == "quarantine"
    assert output.get("withheld", False) == redact


def test_a_dump_of_card_numbers_is_fully_redacted():
    rng = random.Random(0)
    text = "\n".join(generate_card_number(rng).value for _ in range(3 * MAX_VALIDATED_VALUES))
    # A few of the first numbers look like test cards, which are not redacted.
    assert json.loads(process_record({"text": text}))["text"].endswith("\n[card]" * 1500)


def test_a_page_with_a_split_value_is_replaced_by_its_redacted_content():
    split_token_html = (
        f"<p>The crew signs in with <span>{TOKEN[:9]}</span>{TOKEN[9:]} every morning.</p>"
    )
    output = process_record(
        {
            "text": build_html_page(article=split_token_html),
            "before": build_html_page(article=split_token_html * 2),
        }
    )
    record = json.loads(output)
    assert record["stream_gate"]["action"] == "quarantine"
    assert record["text"] == record["stream_gate"]["clean_text"]
    assert record["text"].endswith("signs in with [secret] every morning.")
    assert not is_value_leaked(TOKEN, output.decode())


@pytest.mark.parametrize("tag", ["</div>", "<br>"])
def test_redacted_plain_text_with_a_tag_keeps_the_lines_that_cleaning_removes(tag):
    text = (
        f"{PROSE}\nEnd the template with {tag} and use {TOKEN} to sign in.\n\nSent from my iPhone"
    )
    output = json.loads(process_record({"text": text}))
    assert "iPhone" not in output["stream_gate"]["clean_text"]
    assert output["text"] == text.replace(TOKEN, "[secret]")


def test_integer_card_number_in_a_list_of_floats_is_redacted():
    card_number = int(CARD.replace(" ", "").replace("-", ""))
    output = json.loads(process_record({"text": PROSE, "paid": [1.5, card_number, 2.5]}, Gate()))
    assert (output["stream_gate"]["action"], output["paid"]) == ("pass", [1.5, "[card]", 2.5])


def test_integer_card_number_in_an_array_that_parsing_skips_is_redacted():
    card_number = int(CARD.replace(" ", "").replace("-", ""))
    output = json.loads(
        process_record({"text": PROSE, "paid": [*[10] * MAX_VALUES, card_number]}, Gate())
    )
    assert (output["stream_gate"]["action"], output["paid"][-2:]) == ("pass", [10, "[card]"])


def test_a_page_with_no_finding_keeps_its_markup():
    assert json.loads(process_record({"text": build_html_page()}))["text"] == build_html_page()


def test_private_key_in_a_page_is_detected_despite_resembling_base64():
    key = generate_private_key(RNG)
    html = render_html_page(f"{ARTICLE}<pre>{key.text_with_context}</pre>")
    assert "sensitive_data" in Gate().judge(html).codes
    assert not is_value_leaked(key.value, process_record({"text": html}).decode())


def test_nul_separated_token_is_detected_and_redacted():
    verdict = create_gate(redact=True).judge(f"{PROSE} The key is {chr(0).join(TOKEN)} for now.")
    assert "sensitive_data" in verdict.codes
    assert TOKEN_BODY not in verdict.clean_text


def test_missing_text_hint_leaks_no_sensitive_value():
    assert TOKEN_BODY not in json.dumps(
        json.loads(process_record({TOKEN: PROSE}, Gate()))["stream_gate"]
    )


def test_reports_mask_the_patterns_of_every_rule_even_under_one_name():
    rules = [
        {
            "name": prefix,
            "when": {"kind": prefix},
            "gates": {"sensitive_data": {"patterns": {"staff": prefix + r"-\d+"}}},
        }
        for prefix in ("EMP", "CON")
    ]
    assert Gate(QualityPolicy(rules=rules)).redact("EMP-482913 CON-482913") == "[staff] [staff]"


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_secret_in_the_previous_text_of_a_change_event_is_redacted(is_wrapped):
    event = {
        "op": "u",
        "before": {"id": 1, "text": f"Key: {TOKEN}\n{PROSE}"},
        "after": {"id": 1, "text": PROSE},
    }
    raw_record = json.dumps({"payload": event} if is_wrapped else event).encode()
    batch = Gate().pipeline.run(decode_records([raw_record], Fields(format="debezium")))
    (verdict,) = batch.verdicts
    assert (verdict.action, verdict.codes) == ("pass", ["sensitive_data_redacted"])
    assert batch.values == [raw_record.replace(TOKEN.encode(), b"[secret]")]
