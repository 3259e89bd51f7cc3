"""Validators that decide whether a match is real personal data. rules.toml refers to them by name.

Third-party libraries are imported lazily, because most runs do not need them.
"""

import ipaddress
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from stream_gate.sensitive.matches import Match, Span, Validator, get_context, get_value
from stream_gate.sensitive.rules import get_example_suffixes

# Issuer prefixes and lengths: Visa, Mastercard and Mir, American Express, Diners Club, JCB,
# Discover, UnionPay.
_CARD_PATTERN = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?"
    r"|35\d{14}|6(?:011|4[4-9]\d|[25]\d\d)\d{12}(?:\d{3})?"
)
_CARD_KEYWORDS = re.compile(
    "(?i)card|visa|amex|american express|discover|diners|jcb|unionpay|credit|debit|payment|cvv|cvc"
    r"|\b(?:cc|pan)(?:\b|_|num)|karte|carte|tarjeta|cartão|carta|[Кк]арт|卡|カード|카드|thẻ|कार्ड|بطاقة".encode()
)
_SSN_KEYWORDS = re.compile(
    # The lookahead skips most offsets quickly.
    r"(?=[sStT\xe7])(?i:(?<![a-z])(?:ssn|ss#|tin\b)|(?-i:Ssn|SSN)|social.?sec|soc\.? ?sec|taxpayer"
    "|seguro social|社会保障|社会安全|社會安全)".encode()
)
_NON_PII_LABEL = re.compile(
    rb"(?i)(?:(?<![a-z])(?:id|ids|ts|ref|sku|isbn|ean|upc|gtin|imei|doi|pid|tel|fax|part|item|case"
    rb"|seed|rng|size|bytes|hash|model|p/n|cas)|(?-i:Id|ID)|order|invoice|serial|tracking|ticket"
    rb"|phone|time|stamp|nonce|offset|reference|product|catalog|docket|permit)"
    rb"(?:[ _-]?(?:number|num|no|nr|code|is))?[\s\"'`:=#.*(\\]{0,6}$"
)
# Technical documents are numbered in the 3-2-4 format of an SSN, and cited in lists.
_DOCUMENT_NUMBER_KEYWORDS = re.compile(
    rb"(?i)bulletin|\b(?:parts?|p/n|sb|asb|rb|drawings?|revision|rev|manual|assembly|kit)\b"
)
# Adjacent characters that make a number a decimal fraction, negative, or part of a path or longer
# code.
_CONTINUATION_BEFORE = re.compile(rb"(?:\d\.|\w[-/_]|[+~]|[\s(=:,\[]-)$")
_CONTINUATION_AFTER = re.compile(rb"[.-]\d|[-_]\w|%(?!\w\w)")


def validate_card(match: Match) -> bool:
    digits = _extract_digits(match[0])
    # 400000 is the prefix of Stripe's test cards.
    if not _is_card_number(digits) or _is_dummy_number(digits) or digits.startswith("400000"):
        return False
    # One in thirty random long numbers passes these checks, so uncommon lengths need a nearby
    # keyword.
    is_common_format = len(digits) in (14, 15, 16) and match["gap"] != b"."
    return _validate_context(
        match, _CARD_KEYWORDS, _is_card_number, needs_keyword=not is_common_format
    )


def validate_ssn(match: Match) -> bool:
    left_context, right_context = get_context(match)
    needs_keyword = match["gap"] not in (b"-", "\N{NON-BREAKING HYPHEN}".encode()) or bool(
        _DOCUMENT_NUMBER_KEYWORDS.search(left_context[-80:] + b" " + right_context[:24])
    )
    if needs_keyword and not _SSN_KEYWORDS.search(left_context):
        return False
    digits = _extract_digits(match[0])
    if not _is_ssn(digits) or _is_dummy_number(digits):
        return False
    return _validate_context(match, _SSN_KEYWORDS, _is_ssn, needs_keyword=needs_keyword)


def _validate_context(
    match: Match,
    keywords: re.Pattern[bytes],
    is_valid: Callable[[str], bool],
    *,
    needs_keyword: bool,
) -> bool:
    """Return whether the context of `match` rules out an id, a fraction or a table cell."""
    left_context, right_context = get_context(match)
    if keywords.search(left_context[-32:]) and not re.search(rb"\d\.$", left_context[-2:]):
        return not _NON_PII_LABEL.search(left_context[-32:]) or bool(
            keywords.search(left_context[-16:])
        )
    if _CONTINUATION_BEFORE.search(left_context[-2:]) or _CONTINUATION_AFTER.match(right_context):
        return False
    if _NON_PII_LABEL.search(left_context[-32:]):
        return False
    is_in_table_row = re.search(rb"\b\d{4} $", left_context[-6:]) and re.match(
        rb" \d", right_context
    )
    if match["gap"] == b" " and is_in_table_row:
        return False
    if keywords.search(left_context) or keywords.search(right_context[:40]):
        return True
    format_pattern = rb"(?<!\d)%b(?!\d)" % re.sub(rb"\d", rb"\\d", re.escape(match[0]))
    neighbour_results = [
        is_valid(_extract_digits(neighbour))
        for neighbour in re.findall(format_pattern, left_context + b"\n" + right_context)
    ]
    return not needs_keyword and neighbour_results.count(False) <= neighbour_results.count(True) / 2


def _extract_digits(value: bytes) -> str:
    return re.sub(rb"\D", b"", value).decode()


def _is_card_number(digits: str) -> bool:
    if not _CARD_PATTERN.fullmatch(digits):
        return False
    from stdnum import luhn

    return luhn.is_valid(digits)


def _is_ssn(digits: str) -> bool:
    from stdnum.us import ssn

    return ssn.is_valid(digits)


def _is_dummy_number(digits: str) -> bool:
    pattern_match = re.search(r"(\d)\1{6}|(\d\d\d?)\2{3}|1234567|^(\d)\3\3(\d)\4(\d)\5{3}$", digits)
    return bool(pattern_match) or digits.encode() in get_example_suffixes()


def validate_iban(match: Match) -> list[Span]:
    from stdnum import iban

    for end in range(len(match[0]), 14, -1):  # The match may extend into the next word.
        number = re.sub(rb"[^A-Z0-9]", b"", match[0][:end])
        next_byte = match.string[match.start() + end : match.start() + end + 1]
        if (
            match[0][end - 1 : end].isalnum()
            and not next_byte.isalnum()
            and iban.is_valid(number.decode())
        ):
            is_example = number.endswith(get_example_suffixes())
            return [] if is_example else [(match.start(), match.start() + end)]
    return []


def validate_email(match: Match) -> bool:
    host = match["host"].decode().lower()
    if (
        re.search(r"(?:^|\.)(?:example|(?:your|my)?domain|your\w+)\.\w+$", host)
        or match["value"] == b"git"
    ):
        return False
    if re.search(rb"://[^\s/]*$", get_context(match)[0]):  # The userinfo and host of a URL.
        return False
    return _load_public_suffix_list().privatesuffix(host) is not None


@cache
def _load_public_suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList

    # Rejecting unknown suffixes excludes logo@2x.png.
    return PublicSuffixList(accept_unknown=False)


def validate_phone(match: Match) -> bool:
    """Accept valid international and North American numbers, and any number with a phone label."""
    number = match[0].decode()
    # 555-01xx is reserved for fictional use.
    if re.search(r"555\W?01\d\d$", number) or _is_dummy_number(_extract_digits(match[0])):
        return False
    label_pattern = (
        r"(?i)(?:\btel|phone|mobile|\bcell\b|\bfax|telefon|teléfono|电话|電話|전화)\D{0,12}$"
    )
    if re.search(label_pattern.encode(), get_context(match)[0][-32:]):
        return True
    if not re.match(r"\+|(?:1\W)?\(?\d{3}\W{1,2}\d{3}[.-]\d{4}$", number):
        return False
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, "US"))
    except phonenumbers.NumberParseException:
        return False


_NON_PERSONAL_IP_PATTERN = re.compile(
    rb"(?i)(?:0|127|22[4-9]|2[3-5]\d|192\.0\.2|198\.51\.100|203\.0\.113)\.|2001:0?db8:|.*\.0$|\d(?:\.\d){3}$"
)


def validate_ip(match: Match) -> bool:
    try:
        ipaddress.ip_address(get_value(match).decode())
    except ValueError:
        return False
    is_version = re.search(
        rb"(?i)(?:version|release|build|section|==)\W{0,3}$", get_context(match)[0]
    )
    return not is_version and not _NON_PERSONAL_IP_PATTERN.match(get_value(match))


VALIDATORS: tuple[Validator, ...] = (
    validate_card,
    validate_ssn,
    validate_iban,
    validate_email,
    validate_phone,
    validate_ip,
)
