"""Classification of a value as a password, from its shape and the evidence of its context."""

import re
from enum import IntEnum

from stream_gate.sensitive.randomness import decode_base64_text, is_placeholder, score_randomness
from stream_gate.sensitive.rules import get_pattern


class Evidence(IntEnum):
    """How strongly a context implies a password. Stronger evidence accepts plainer values."""

    ACCOUNT = 1  # Near a word such as "login".
    NEARBY = 2  # In the sentence of a password label.
    STATED = 3  # "The password is VALUE".
    ASSIGNED = 4  # "Password: VALUE".
    LITERAL = 5  # The syntax allows nothing else, as in `IDENTIFIED BY 'VALUE'`.


VARIABLE_PATTERN = re.compile(
    rb"(?:[<\[{(]|&lt;|%3C)[\w .:|/\x80-\xff-]*(?:[>\]})]|&gt;|%3E)\W*$|[<\[{(][A-Za-z_ .-]*$"
    rb"|\$(?:[A-Za-z_:]+|[A-Z_\d]+)\d?(?:$|[.\[/]|->)|\$[{(]|[#%][{(]|\{[{%]|<%|%\w+%$|%[sdv]$"
    rb"|@[A-Za-z_.]+@?$|__[A-Z_]+__$|![A-Za-z]+$|.{0,20}\[(?:secret|card|ssn)\]"
)
# Matches a call or subscript, a dotted name, an identifier with a suffix such as `Key`, a format
# string or a regex.
CODE_PATTERN = re.compile(
    rb"[A-Za-z_$][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$]\w*+)*+[(\[](?:[\w$.,]*+[)\]]|[\w.]*+$)"
    rb"|[a-z_]++(?:\.[a-z_]++)++$|[\w.]*(?:Key|Token|Secret|_key|_token|_KEY|_TOKEN)$|%[ds]\W|\[\^"
)
# Values of other types. A random password can match, so these apply only to non-random values.
_OTHER_TYPE_PATTERN = re.compile(
    rb"""(?x) [~.]{0,2}/ | [A-Za-z]:\\ | \\\\ | --?[A-Za-z] | [^/]*/[^/]*/  # A path or an option.
    | .*\.[a-z]{2,5}(?::\d+)?(?:[/?\#]|$)  # A host, a file or an e-mail address.
    | .*[\[\](){}<>\\] | [\#*.+][^\d]*$ | [^\d]*[*:]\W*$ | [\w.-]+:\d+$  # Markup or a port.
    | .*\d\.\d+\.\d | \D{0,12}\d+[.:]\d+\W?$ | [\d.,:/+-]+[TZ][\d:.+Z-]*$  # A version or a time.
    | \d[\d.,+-]*-?(?:[a-z]++-?)++$ | [A-Z]{2,8}-[\d-]+$  # A quantity or a ticket.
    | .*@[\da-f]{40}$  # A commit.
    | [a-z][a-z_:]+/\d$  # A function and its arity.
    | \w+(?:(?:\??\.|->|::)[A-Za-z_]+)+\W*$ | [A-Z]+\d?(?:_[A-Z]+\d?)+$  # An identifier.
    | (?i:[a-z_.-]*(?:passw|pwd|secret|credential)[a-z_.-]*\d?$|.*[_-](?:passw|secret))
    | (?i:.*(?:sha-?\d|md5|aes-?\d|argon2|pbkdf2|base64|utf-?8|wpa\d|oauth|x509|rfc-?\d|iso-?\d
        |ed25519|fido2|ipv[46]|int(?:32|64)|win(?:dows)?-?\d|office-?365|x86|log4j|2fa))"""
)
_URL_PATTERN = re.compile(rb".{0,60}(?:://|&quot;)|image/|www\.|arn:|op:/|vault:|ENC[(\[]")
_UUID_OR_HEX = re.compile(rb"(?i)(?:0x)?[\da-f-]{7,}")
_CJK_CHARACTER = re.compile("[\u2e80-\ud7ff]")
_SYMBOL = re.compile(r"[!@#$%&*?+^~]")
_PASSWORD_ALPHABET = re.compile(r"[\w!@#$%&*?+^~.=-]+")
# "Harbour2031", "Blue_Heron#7", "H4rb0ur!" or "harbour31!".
_TYPICAL_PASSWORD = re.compile(
    r"(?:[A-Z][a-z]{2,}[_.-]?){1,3}(?:19|20)\d\d"
    r"|(?=.*\d)(?=.*[!@#$%&*?+^~])(?:[A-Z][a-z\d@$]{2}.*|(?=.*[a-z].*[a-z])\w{3}.*[!@#$%&*?+])"
)
_WORD_AND_NUMBER = re.compile(
    r"[^\W\d_]{4,}\d{2,}[^\W\d_]*|(?:[A-Z][a-z]{2,}[_.-]?){1,4}\d{2,}|(?:[^\W\d_]{3,}[.-]){3,}\d+"
    r"|[A-Z](?:[A-Za-z]*+[013457]){2,}[A-Za-z]*+\d*"
)
_PASSPHRASE = re.compile(r"[^\W\d_]{3,}(?:[ .-][^\W\d_]{3,}){2,}(?:[ .-]?\d+)?\W?")
_FUNCTION_WORD = re.compile(
    r"(?i)\b(?:the|and|for|not|your|you|are|must|with|from|see|ask|use|enter|pass\w*|was|has)\b"
)
_SNAKE_CASE = re.compile(r"[a-z]{2,8}(?:_[a-z]{2,8})+")
_CAPITALIZED_WORDS = re.compile(r"(?:[A-Z][a-z]{2,}){3,}")
_MIN_LENGTH, _MIN_STATED_LENGTH, _MIN_NEARBY_LENGTH = 4, 6, 8
_MAX_SHAPE_BYTES = 256  # Several shape patterns take quadratic time in the size of a value.
_MIN_RANDOMNESS, _MIN_UNLABELLED_RANDOMNESS = 0.42, 0.5


def is_password(value: bytes, evidence: Evidence) -> bool:
    """Return whether `value` is a password, given the `evidence` of its context."""
    if len(value) < (_MIN_LENGTH if evidence >= Evidence.ASSIGNED else _MIN_STATED_LENGTH):
        return False
    has_shape = _has_required_shape(value[:_MAX_SHAPE_BYTES], evidence)
    return has_shape and not is_reference(decode_base64_text(value) or value)


def is_reference(value: bytes) -> bool:
    """Return whether `value` is a variable, a URL or a placeholder that stands for a secret."""
    return bool(
        VARIABLE_PATTERN.match(value)
        or _URL_PATTERN.match(value)
        or is_placeholder(value)
        or get_pattern("placeholder_value").fullmatch(value)
    )


def _has_required_shape(value: bytes, evidence: Evidence) -> bool:
    """Return whether the shape of `value` is that of a password under `evidence`."""
    text = value.decode(errors="replace")
    if evidence < Evidence.STATED and not _has_password_shape(text):
        return False
    if evidence <= Evidence.STATED and value.isalpha() and value[1:].islower():
        return False
    if " " in text or _CJK_CHARACTER.search(text):
        return evidence >= Evidence.LITERAL and _is_passphrase(text) and text[1:].islower()
    if not any(map(str.isalpha, text)):
        return evidence >= Evidence.STATED and text.isdigit() and len(text) >= _MIN_STATED_LENGTH
    if CODE_PATTERN.match(value) or _is_option_list(value):
        return False
    if _UUID_OR_HEX.fullmatch(value):  # Without a label, it is a digest or an id.
        return evidence >= Evidence.STATED
    randomness = (
        score_randomness(value) if len(value) >= _MIN_NEARBY_LENGTH and value.isascii() else 0
    )
    is_mixed_case = text[1:] not in (text[1:].lower(), text[1:].upper())
    if is_mixed_case and randomness >= _MIN_UNLABELLED_RANDOMNESS:
        return evidence >= Evidence.NEARBY or (len(text) >= 10 and sum(map(str.isupper, text)) >= 3)
    required_evidence = _get_required_evidence(text, is_random=randomness >= _MIN_RANDOMNESS)
    return evidence >= required_evidence and not _OTHER_TYPE_PATTERN.match(value)


def _is_option_list(value: bytes) -> bool:
    """Return whether `value` lists a command's options in alphabetical order, as in `-aBcdDv`."""
    letters = value[1:].lower()
    return value.startswith(b"-") and letters.isalpha() and letters == bytes(sorted(letters))


def _has_password_shape(text: str) -> bool:
    return len(text) >= _MIN_NEARBY_LENGTH and bool(_PASSWORD_ALPHABET.fullmatch(text))


def _get_required_evidence(text: str, *, is_random: bool) -> Evidence:
    """Return the evidence that `text` needs. It is higher if it resembles an ordinary word."""
    has_digit, has_symbol = any(map(str.isdigit, text)), bool(_SYMBOL.search(text))
    if _has_password_shape(text):
        if _TYPICAL_PASSWORD.fullmatch(text):
            return Evidence.ACCOUNT
        if has_digit and (has_symbol or is_random or _WORD_AND_NUMBER.fullmatch(text)):
            return Evidence.NEARBY
    if has_digit or _is_passphrase(text) or _SYMBOL.search(text.rstrip("!?*")):
        return Evidence.STATED
    if (
        has_symbol
        or (is_random and not _SNAKE_CASE.fullmatch(text))
        or _CAPITALIZED_WORDS.fullmatch(text)
    ):
        return Evidence.ASSIGNED
    return Evidence.LITERAL


def _is_passphrase(text: str) -> bool:
    return bool(_PASSPHRASE.fullmatch(text)) and not _FUNCTION_WORD.search(text)
