import base64
import hashlib
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import luhn

from stream_gate.sensitive import scanner
from stream_gate.sensitive.redaction import IncompleteRedactionError, redact_texts
from stream_gate.sensitive.rule_matcher import VALIDATORS
from stream_gate.sensitive.rules import ALL_KINDS, get_builtin_rules
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.sensitive.triggers import LITERAL_FIELDS
from tests.support.corpora import generate_prose
from tests.support.sensitive import (
    ALNUM,
    DEFAULT_FORMATS,
    DIGITS,
    HEX,
    OPTIONAL_FORMATS,
    UPPER_ALNUM,
    URL64,
    generate_card_number,
    generate_private_key,
    generate_random_string,
    inject_sample,
    is_value_leaked,
)

DEFAULT_SCANNER, ALL_KINDS_SCANNER = (
    ScannerConfig().get_scanner(),
    ScannerConfig(ALL_KINDS).get_scanner(),
)
RNG = random.Random(0)
RANDOM_TOKEN, CARD_NUMBER = (
    generate_random_string(RNG, ALNUM, 40),
    generate_card_number(random.Random(3)).value.replace(" ", "").replace("-", ""),
)
PRIVATE_KEY = generate_private_key(random.Random(5))


def redact_text(text, value_scanner=DEFAULT_SCANNER):
    return redact_texts(value_scanner, [text])[0]


def generate_string(alphabet, length):
    return generate_random_string(RNG, alphabet, length)


def encode_base64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("format_name", [*DEFAULT_FORMATS, *OPTIONAL_FORMATS])
def test_a_random_value_is_fully_redacted_in_any_context(format_name):
    rng, miss_count = random.Random(format_name), 0
    for _ in range(200):
        sample = (DEFAULT_FORMATS | OPTIONAL_FORMATS)[format_name](rng)
        text = generate_prose(rng, rng.choice(["en", "vi", "zh"]))[:300]
        result = redact_text(
            inject_sample(rng, text, sample),
            DEFAULT_SCANNER if format_name in DEFAULT_FORMATS else ALL_KINDS_SCANNER,
        )
        miss_count += is_value_leaked(sample.value, result) or f"[{sample.kind}]" not in result
    assert miss_count <= 2


def test_optional_kinds_are_disabled_by_default():
    assert not DEFAULT_SCANNER.find_values(
        " and ".join(generator(RNG).value for generator in OPTIONAL_FORMATS.values())
    )


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("Authorization: Bearer {}", RANDOM_TOKEN),
        ("curl -H 'Authorization: Basic {}'", encode_base64(f"billing:{RANDOM_TOKEN[:14]}")),
        ("The password is {}.", "k8#Lm2!pQz"),
        ("<password>{}</password>", RANDOM_TOKEN[:14]),
        ("**API key:** `{}`", RANDOM_TOKEN),
        ("- name: API_KEY\n  value: {}", RANDOM_TOKEN),
        ("token: str = '{}'", RANDOM_TOKEN),
        ("SECRET_KEY = '{}'", "z(" + RANDOM_TOKEN[:20] + "&%^)=" + RANDOM_TOKEN[20:]),
        ("client_secret={}&scope=read", str(uuid.UUID(bytes=RNG.randbytes(16)))),
        ("password      =      {}", RANDOM_TOKEN[:12]),
        ("token：{}。", RANDOM_TOKEN),
        ("postgres://billing:{}@db1.corp.net/orders", "Winter2031"),
        ("postgres://billing:{}@db1.corp.net/orders", f"{RANDOM_TOKEN[:6]}@{RANDOM_TOKEN[6:12]}"),
        ("{}", f"ghp\\_{RANDOM_TOKEN[:36]}"),
        ("client-key-data: {}", encode_base64(PRIVATE_KEY.text_with_context * 2)),
        ("{}", PRIVATE_KEY.text_with_context.replace("\n", "\r\n")),
        ("{}\nwas cut off.", PRIVATE_KEY.text_with_context.rpartition("\n")[0]),
        (
            "{}",
            PRIVATE_KEY.text_with_context.replace(
                "KEY-----\n", "KEY-----\nProc-Type: 4,ENCRYPTED\n\n", 1
            ),
        ),
        ("{}", PRIVATE_KEY.text_with_context.replace(" KEY-", " KEY BLOCK-")),
        ("Private-Lines: 1\n{}\nPrivate-MAC: 00", generate_string(ALNUM, 48)),
        ("Authorization: Bearer {}", str(uuid.UUID(bytes=RNG.randbytes(16)))),
        ("WAREHOUSE_KEY={}", generate_string(HEX, 32)),
        ("datadog: {}", generate_string(HEX, 40)),
        ('{{"auths": {{"r.corp": {{"auth": "{}"}}}}}}', encode_base64("deploy:Harbour2031")),
        ("Cookie: theme=dark; sid={}; lang=en", generate_string(HEX, 32)),
        ("https://b.s3.amazonaws.com/a?X-Amz-Signature={}", generate_string(HEX, 64)),
        ("https://chat.corp.net/hooks/{}", RANDOM_TOKEN[:26]),
        ('{{"kty": "EC", "x": "short", "d": "{}"}}', generate_string(URL64, 43)),
        ("ada:{}", "$2b$12$" + generate_string(ALNUM, 53)),
        ("\x1b[32m{}\x1b[0m", f"ghp_\x1b[1m{RANDOM_TOKEN[:36]}"),
        ("\\033[1;32m{}", f"ghp_{RANDOM_TOKEN[:36]}"),
        ("{}", "AGE-SECRET-" + "KEY-1" + generate_string(UPPER_ALNUM, 58)),
        ("{}", "ABSK" + generate_string(ALNUM, 120)),
        ("{}", "ATATT3" + generate_string(URL64, 150)),
        ("{}", "lin_api_" + generate_string(ALNUM, 40)),
        ("https://a.blob.core.windows.net/b?sv=2&sig={}&sp=r", generate_string(ALNUM, 43) + "%3D"),
        (
            "https://hooks.slack.com/services/{}",
            f"T{generate_string(UPPER_ALNUM, 8)}/B{generate_string(UPPER_ALNUM, 8)}/{RANDOM_TOKEN}",
        ),
        (
            "https://discord.com/api/webhooks/{}",
            f"{generate_string(DIGITS, 18)}/{generate_string(URL64, 68)}",
        ),
    ],
    ids=lambda part: part[:20],
)
def test_only_the_value_is_replaced(template, value):
    assert redact_text(template.format(value)) == template.format("[secret]")


def test_an_aws_secret_is_detected_by_the_adjacent_key_id():
    assert (
        redact_text(f"deploy,AKIA{generate_string(UPPER_ALNUM, 16)},{RANDOM_TOKEN}")
        == "deploy,[secret],[secret]"
    )


def test_a_value_is_also_found_where_it_occurs_without_its_label():
    texts = [f"Send {RANDOM_TOKEN} with it.", f"é token = {RANDOM_TOKEN}"]
    assert redact_texts(DEFAULT_SCANNER, texts) == ["Send [secret] with it.", "é token = [secret]"]


@pytest.mark.parametrize("separator", ["\xa0", "\u2011", "\u2013"])
def test_a_card_number_with_unicode_separators_is_redacted(separator):
    assert redact_text(
        separator.join(CARD_NUMBER[offset : offset + 4] for offset in range(0, 16, 4)) + " 12/31"
    ) == ("[card] 12/31")


@pytest.mark.parametrize(
    "text",
    [
        "AKIAIOSFODNN7EXAMPLE and aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "sk_test_" + "4eC39HqLyjWDa" + "rjtT1zdp7dc",
        "ghp_" + "x" * 36,
        "sk-" + "1234567890abcdef" * 3,
        "api_key = 'YOUR_API_KEY_GOES_HERE' or token: <your-token> or secret: ${CLIENT_SECRET}",
        "token = getAccessTokenFromCache(user2); password = os.environ['DB_PASSWORD2']",
        "secret: my-tls-secret-2024-prod\npassword: process.env.DB_PASSWORD",
        "password: " + encode_base64("changeme-password"),
        "xfr_login,xfr_open,xfr_pwd,xfr_quit\nxfr_put,xfr_size,xfr_mdtm,xfr_rename",
        "If it is password protected, see keys:load_engine/3",
        'pwd [ -abcDfgHknNqQrsStz ] prints it, with password = "++User++"',
        "self.pwd = other.pwd; names = ['X25519PrivateKey', 'MLKEM768X25519PublicKey']",
        "redis://jo:p%40ssw0rd@cache.corp.net",
        f"publicKeyToken='{generate_string(HEX, 16)}', token={RANDOM_TOKEN}...",
        "Authorization: Basic " + encode_base64("Aladdin:open sesame"),
        "postgres://user:password@localhost/db and amqp://guest:guest@rabbit.corp.net",
        "mysql://app:${DB_PASS}@db.corp.net redis://:<password>@cache.corp.net",
        "https://registry.corp.net:8443/scope/@name/pkg and git@github.com:a/b.git",
        "-----BEGIN RSA " + "PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----",
        PRIVATE_KEY.text_with_context.replace("PRIVATE", "PUBLIC"),
        f"commit {hashlib.sha1(b'').hexdigest()} sha256: {hashlib.sha256(b'').hexdigest()}",
        f"chunk_key: {uuid.UUID(bytes=RNG.randbytes(16))}, CACHE_KEY={generate_string(HEX, 32)}",
        f"Checkout({{apiKey: 'pk_live_{RANDOM_TOKEN[:24]}'}})",
        "Do the work in Alert Service Bulletin 737-27-1318. It replaces 737\u201327\u20131289.",
        (
            f'"next_page_token": "{RANDOM_TOKEN}", "token_id": "{RANDOM_TOKEN}", '
            f'"public_key": "{RANDOM_TOKEN}"'
        ),
        f"token: 0x{generate_string(HEX, 40)}",
        "Pay with 4242 4242 4242 4242, 4111111111111111, 5555-5555-5555-4444 or 378282246310005.",
        "Use card 4000 0027 6000 3184, or 5105105105105100.",
        f"order_id={CARD_NUMBER}",
        f"The ratio is 0.{CARD_NUMBER}, see /status/{CARD_NUMBER}",
        "SSN: 123-45-6789, 000-12-3456, 078-05-1120 or XXX-XX-1234. Part no. 412-58-3391.",
        "It had 412583391 rows, in cells 412 58 3391.",
        "Write to ada@example.com about logo@2x.png, on 127.0.0.1, version 10.2.14.33.",
        "Call (212) 555-0142 before 2024-01-15 10:30, about GB82 WEST 1234 5698 7654 32.",
    ],
    ids=lambda text: text[:30],
)
def test_documentation_examples_and_placeholders_have_no_findings(text):
    assert ALL_KINDS_SCANNER.find_values(text) == []


@pytest.mark.parametrize("separator", [" ", "\n", ", ", " | "])
def test_a_table_of_numbers_has_no_findings(separator):
    rng = random.Random(separator)
    for digit_count in (4, 16):
        cells = [str(rng.randrange(10 ** (digit_count - 1), 10**digit_count)) for _ in range(2000)]
        assert DEFAULT_SCANNER.find_values(separator.join(cells)) == []
    assert any(cell[0] == "4" and luhn.is_valid(cell) for cell in cells)


def test_a_list_of_card_numbers_is_not_classified_as_a_table():
    rng = random.Random(1)
    assert redact_text("\n".join(generate_card_number(rng).value for _ in range(40))) == "\n".join(
        ["[card]"] * 40
    )


def test_a_policy_adds_patterns_and_allows_values():
    config = ScannerConfig(
        patterns=(("staff", r"Nº (?P<value>\d{5})"),),
        allowlist=(f"{CARD_NUMBER[:4]} {CARD_NUMBER[4:]}",),
    )
    assert (
        redact_text(f"Nº 48151 paid {CARD_NUMBER}", config.get_scanner())
        == f"Nº [staff] paid {CARD_NUMBER}"
    )


def test_a_slow_pattern_raises_timeout_error(monkeypatch):
    monkeypatch.setattr(scanner, "PATTERN_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(TimeoutError):
        ScannerConfig(patterns=(("slow", r"(a|aa)+$"),)).get_scanner().find_values("a" * 80 + "b")


def test_every_rule_compiles_and_has_a_validator():
    for rule in get_builtin_rules():
        assert rule.compiled_pattern.pattern
        assert rule.check in VALIDATORS
        for field_name in LITERAL_FIELDS:
            assert all(len(prefix) >= 3 for prefix in rule.list_prefixes(field_name))


def test_every_provider_prefix_is_found_by_the_prefilter():
    token_rules = [rule for rule in get_builtin_rules() if rule.pattern.endswith("{url64}*+")]
    tokens = [prefix + generate_string(HEX, 150) for rule in token_rules for prefix in rule.anchors]
    assert len(tokens) > 300
    assert {token: redact_text(f"Use {token} now") for token in tokens} == dict.fromkeys(
        tokens, "Use [secret] now"
    )


def test_redaction_repeats_until_a_search_finds_nothing():
    """Each pass of this pattern exposes one more digit."""
    digit_scanner = ScannerConfig((), (("digit", r"(?<=#|\])\d"),)).get_scanner()
    assert redact_text("#12", digit_scanner) == "#[digit][digit]"
    with pytest.raises(IncompleteRedactionError):
        redact_text("#123456789", digit_scanner)


def test_a_pattern_does_not_match_its_own_marker():
    name_scanner = ScannerConfig((), (("heron", "(?i)heron"),)).get_scanner()
    assert redact_text("Project Heron", name_scanner) == "Project [heron]"


@pytest.mark.timeout(120)
def test_repeats_of_an_anchor_do_not_take_quadratic_time():
    """A rule that scanned from each anchor to the end of the text would take hours."""
    fragments = [
        "-eyJaaaaaaaa1",
        "token=",
        "a://b:c@",
        "1234 ",
        "pwd='",
        "sk-a1",
        "xoxb-1-",
        "a.b@",
        "password ",
        "|user|password|\n",
        "mysql -p ",
        "kind: Secret\ndata:\n",
        "-----END " + "PRIVATE KEY-----",
        "\x1b[0mkey=",
    ]
    for fragment in [*fragments, "-----BEGIN " + "PRIVATE KEY-----", "Server=a;Pwd=", "AB12", "1:"]:
        assert len(ALL_KINDS_SCANNER.find_values(fragment * (60_000 // len(fragment)))) < 10_000


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    ("prefix", "fragment", "suffix"),
    [
        ("kind: Secret\ndata:\n  url: a://", ":", ""),
        ('{"kind": "Secret", "data": {', " ", "x}}"),
        ("", "-----END PGP " + "PRIVATE KEY BLOCK-----\n", ""),
        ("user | password\nbob | ", "pwd", "1!x"),
        ("user | password\nbob | a", "*:", "a"),
    ],
)
def test_a_long_value_does_not_take_quadratic_time(prefix, fragment, suffix):
    text = prefix + fragment * (500_000 // len(fragment)) + suffix
    assert len(ALL_KINDS_SCANNER.find_values(text)) <= 1


@given(st.lists(st.text(max_size=40) | st.sampled_from(["\ud800", "1234", "@", "=", "\0"])))
def test_offsets_are_in_characters_for_any_prefix(fragments):
    prefix = "".join(fragments)
    assert redact_text(f"{prefix}\n\n. So ghp_{RANDOM_TOKEN[:36]}").endswith("\n\n. So [secret]")
    assert all(
        0 <= finding.start < finding.end <= len(prefix)
        for finding in ALL_KINDS_SCANNER.find_values(prefix)
    )


def test_a_result_does_not_depend_on_the_next_text():
    texts = ["password: qzxkvjwqpfz", "B2B-sales2"]
    assert DEFAULT_SCANNER.find_in_texts(texts).get(0, []) == DEFAULT_SCANNER.find_values(texts[0])


@pytest.mark.parametrize("value", ["qwbtitwfmbyr", "Erdabpwjxohtw", "PFFXGBVNJNTEQSV"])
def test_a_short_alphabetic_password_is_found_at_every_offset(value):
    for offset in range(70):
        text = f"{' ' * offset}password: {value}"
        assert [
            text[finding.start : finding.end]
            for finding in ScannerConfig().get_scanner().find_values(text)
        ] == [value]


@pytest.mark.timeout(60)
def test_a_long_word_after_a_digit_does_not_take_exponential_time():
    assert redact_text(f"The password is 4{'harbourlights' * 5}_") == "The password is [secret]"


def test_a_marker_is_not_a_cue_for_the_next_id():
    ids = " ".join(generate_string(ALNUM, 20) for _ in range(30))
    assert redact_text(f"ghp_{RANDOM_TOKEN[:36]} {ids}") == f"[secret] {ids}"


def test_a_hash_is_an_example_only_with_a_placeholder_account_in_an_elided_listing():
    line = f"$6${RANDOM_TOKEN[:8]}${RANDOM_TOKEN}:19000:0:99999:7:::"
    assert not DEFAULT_SCANNER.find_values(f"It has:\n...\nuser1:{line}\nuser2:{line}\n...\n")
    assert DEFAULT_SCANNER.find_values(f"It has:\n...\nada:{line}\n...\n")
    assert DEFAULT_SCANNER.find_values(f"It has:\nuser1:{line}\n")


def test_a_text_may_have_more_candidates_than_the_first_capacity():
    tokens = [f"ghp_{generate_string(ALNUM, 36)}" for _ in range(200)]
    assert redact_text(" ".join(tokens)) == " ".join(["[secret]"] * 200)


def test_a_literal_is_found_at_every_offset_around_a_block_boundary():
    texts = [f"{' ' * offset}ghp_{RANDOM_TOKEN[:36]}" for offset in range(3020, 3130)]
    assert all(DEFAULT_SCANNER.find_values(text) for text in texts)


@pytest.mark.parametrize("value", ["EMP-20\xad4817", "Проект\u200b-204817", "EMP-\x1b[1m204817"])
def test_a_custom_pattern_skips_invisible_characters(value):
    config = ScannerConfig((), (("staff_id", r"(?:EMP|Проект)-\d{6}"),))
    assert redact_text(f"Ask é {value} now", config.get_scanner()) == "Ask é [staff_id] now"
